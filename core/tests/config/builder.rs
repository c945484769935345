//! Settings made in code.

use serde_json::json;
use streamfence::{AuthDecision, AuthMode, DeliveryMode, Namespace, OverflowAction, Server, ServerBuilder, WireFormat};

use crate::{effective, fault};

fn with_tokens() -> ServerBuilder {
    Server::builder().auth_mode(AuthMode::Token).static_token("alice", "a")
}

fn reliable(path: &str) -> Namespace {
    Namespace::new(path).topic("t").delivery_mode(DeliveryMode::AtLeastOnce)
}

#[test]
fn the_defaults_are_safe_and_as_documented() {
    let mut spec = effective(Ok(Server::builder().namespace(Namespace::new("/a").topic("t"))));
    let spec = spec.as_object_mut().unwrap();
    let mut policy = spec.remove("topicPolicies").unwrap()[0].take();
    spec.retain(|_, value| !value.is_null());
    policy.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let server = json!({
        "host": "127.0.0.1", "port": 9092, "path": "/socket.io/", "transportMode": "WS",
        "managementHost": "127.0.0.1", "managementPort": 0, "pingIntervalMs": 20000, "pingTimeoutMs": 40000,
        "connectTimeoutMs": 45000, "maxFramePayloadLength": 5242880, "maxHttpContentLength": 5242880,
        "compressionEnabled": cfg!(feature = "deflate"), "shutdownDrainMs": 10000, "senderThreads": 0,
        "authMode": "NONE", "staticTokens": {}, "authRejectWindowMs": 60000, "authRejectMaxPerWindow": 20,
        "origin": [], "enableCors": true, "trustedProxies": [], "spillRootPath": ".streamfence-spill",
        "resumeWindowMs": 120000, "maxConnections": 100000, "maxSubscriptionsPerClient": 1000,
        "maxInboundBufferBytes": 268435456, "maxOutboundBufferBytes": 1073741824, "maxPacketsPerPoll": 16,
        "namespaces": { "/a": { "authRequired": null, "wireFormat": "ENVELOPE" } },
    });
    let topic = json!({
        "namespace": "/a", "topics": ["t"], "deliveryMode": "BEST_EFFORT", "overflowAction": "REJECT_NEW",
        "maxQueuedMessagesPerClient": 64, "maxQueuedBytesPerClient": 524288, "ackTimeoutMs": 1000, "maxRetries": 0,
        "retryBackoff": 1.0, "maxInFlight": 1, "coalesce": false, "allowPolling": true, "allowClientPublish": false,
        "retain": false, "maxRetainedBytes": 67108864, "maxSpillBytes": 1073741824, "durable": false,
        "consumerTtlMs": 604800000, "maxConsumers": 100000,
    });
    assert_eq!((json!(spec), policy), (server, topic));
}

#[cfg(all(feature = "jwt", feature = "management", feature = "redis", feature = "tls"))]
#[test]
fn every_key_means_the_same_in_code_and_in_a_file() {
    use streamfence::TransportMode;
    use streamfence::config::{ClusterSpec, JwtSpec, TlsSpec, TlsVersion};

    let tls = TlsSpec::new("c.pem", "k.pem").private_key_password("p").protocol(TlsVersion::Tls13);
    let jobs = Namespace::new("/a")
        .topic("jobs")
        .topics(["inbox.{principal}"])
        .wire_format(WireFormat::TopicEvent)
        .delivery_mode(DeliveryMode::AtLeastOnce)
        .overflow_action(OverflowAction::SpillToDisk)
        .max_queued_messages_per_client(30)
        .max_queued_bytes_per_client(20)
        .ack_timeout_ms(21)
        .max_retries(22)
        .retry_backoff(1.5)
        .max_in_flight(23)
        .subscribers(["zoë"])
        .publishers([""; 0])
        .allow_polling(false)
        .auth_required(true)
        .allow_client_publish(true)
        .max_spill_bytes(24)
        .durable(true)
        .consumer_ttl_ms(25)
        .max_consumers(26)
        .outcome_topic("fates");
    let fates = Namespace::new("/a").topic("fates").coalesce(true).retain(true).max_retained_bytes(27);
    let code = Server::builder()
        .host("0.0.0.0")
        .port(1)
        .path("ws")
        .transport_mode(TransportMode::Wss)
        .tls(tls.reload_interval_ms(2))
        .management_host("::1")
        .management_port(3)
        .management_token("m")
        .ping_interval_ms(4)
        .ping_timeout_ms(5)
        .connect_timeout_ms(6)
        .max_frame_payload_length(7)
        .max_http_content_length(8)
        .compression_enabled(false)
        .shutdown_drain_ms(9)
        .sender_threads(10)
        .auth_mode(AuthMode::Token)
        .static_tokens([("zoë", "z")])
        .jwt(JwtSpec::default().secret("j".repeat(32)).issuer("login").audience("feeds"))
        .auth_reject_window_ms(11)
        .auth_reject_max_per_window(12)
        .origin("HTTPS://A.example:443/")
        .origin("null")
        .enable_cors(false)
        .trusted_proxies(["10.0.0.0/8"])
        .spill_root_path("spill")
        .durable_path("data")
        .resume_window_ms(13)
        .max_connections(14)
        .max_subscriptions_per_client(15)
        .max_inbound_buffer_bytes(17)
        .max_outbound_buffer_bytes(18)
        .max_packets_per_poll(19)
        .cluster(ClusterSpec::new("redis://127.0.0.1").key_prefix("eu"))
        .namespace(jobs)
        .namespace(fates.auth_required(true));

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/config/every-key.json");
    let expected = effective(Ok(code));
    assert_eq!(effective(ServerBuilder::from_file(path)), expected);
    let builder = ServerBuilder::from_json(&std::fs::read_to_string(path).unwrap()).unwrap();
    let spec = builder.spec().unwrap();
    assert_eq!(json!(spec), expected);
    assert_eq!(spec.static_tokens["zoë"].expose(), "hunter2-static");
    assert!(!format!("{builder:?} {spec:#?} {}", json!(spec)).contains("hunter2"));
}

#[test]
fn some_defaults_follow_other_settings_unless_they_are_written() {
    let policy = |namespace| {
        let policy = Server::builder().durable_path("d").namespace(namespace).spec().unwrap().topic_policies.remove(0);
        (policy.overflow_action, policy.max_retries)
    };
    let queue = || reliable("/q").wire_format(WireFormat::SocketIoQueue);
    assert_eq!(policy(reliable("/d").durable(true)), (OverflowAction::SpillToDisk, u32::MAX));
    assert_eq!(policy(reliable("/d").max_retries(3).durable(true)), (OverflowAction::SpillToDisk, 3));
    assert_eq!(policy(queue()), (OverflowAction::Disconnect, 0));
    assert_eq!(policy(queue().overflow_action(OverflowAction::RejectNew)), (OverflowAction::RejectNew, 0));
}

#[test]
fn opening_one_policy_opens_nothing_else() {
    let protection = |builder: ServerBuilder| {
        let spec = builder.spec().unwrap();
        let topics: Vec<bool> = spec.topic_policies.iter().map(|policy| spec.protects_topic(policy)).collect();
        (spec.protects_namespace("/a"), topics)
    };
    let open = || Namespace::new("/a").topic("open").auth_required(false);
    let other = || Namespace::new("/a").topic("other");
    let whole = |required| Namespace::new("/a").auth_required(required);
    assert_eq!(protection(with_tokens().namespace(other())), (true, vec![true]));
    assert_eq!(protection(with_tokens().namespace(open())), (false, vec![false]));
    assert_eq!(protection(with_tokens().namespace(open()).namespace(other())), (true, vec![false, true]));
    assert_eq!(protection(with_tokens().namespace(whole(false)).namespace(other())), (false, vec![false]));
    assert_eq!(protection(with_tokens().namespace(whole(true)).namespace(open())), (true, vec![true]));
    // A handler names its namespace, and says nothing of its protection.
    assert_eq!(protection(with_tokens().namespace(open()).on_connect("/a", |_, _| {})), (false, vec![false]));

    let file = r#"{"authMode": "TOKEN", "topicPolicies": [{"namespace": "/a", "topic": "private"}]}"#;
    let seeded = ServerBuilder::from_json(file).unwrap().static_token("alice", "a");
    assert_eq!(protection(seeded.namespace(open())), (true, vec![true, false]));
}

#[test]
fn a_namespace_with_no_topic_is_plain_unless_it_has_a_policy() {
    let spec = Server::builder().namespace(Namespace::new("/chat")).spec().unwrap();
    assert!(spec.namespaces.contains_key("/chat") && spec.topic_policies.is_empty());
    let error = fault(Ok(Server::builder().namespace(Namespace::new("/chat").retain(true))));
    assert_eq!(error.to_string(), "topicPolicies[0].topics: missing; name at least one topic");
}

#[test]
fn a_namespace_has_one_wire_format() {
    let part = |wire_format| Namespace::new("/a").wire_format(wire_format);
    let builder = Server::builder().namespace(part(WireFormat::TopicEvent)).namespace(part(WireFormat::Envelope));
    assert_eq!(fault(Ok(builder)).key(), Some("namespaces./a.wireFormat"));
}

#[test]
fn a_validator_completes_a_file_and_is_never_left_unused() {
    let validated = |builder: ServerBuilder| builder.token_validator(|_| AuthDecision::accept("alice"));
    let file = || ServerBuilder::from_json(r#"{"authMode": "TOKEN"}"#);
    assert_eq!(fault(file()).line(), Some(1));
    assert_eq!(effective(file().map(validated))["authMode"], "TOKEN");
    assert_eq!(fault(Ok(validated(Server::builder()))).key(), Some("authMode"));
}

#[test]
fn code_overrides_a_file_and_takes_the_blame_for_its_own_values() {
    let file = || ServerBuilder::from_json("{\"port\": 1,\n\"trustedProxies\": [\"x\"]}").unwrap();
    assert_eq!(fault(Ok(file())).line(), Some(2));
    assert_eq!(fault(Ok(file().trusted_proxies(["y"]))).line(), None);
    assert_eq!(effective(Ok(file().trusted_proxies(["::1"]).port(2)))["port"], 2);
}
