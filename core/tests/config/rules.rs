//! Each rule of validation, with the key that it blames.

use serde_json::{Value, json};
use streamfence::ServerBuilder;

use crate::{effective, fault};

#[track_caller]
fn refused(file: Value, key: &str, words: &str) {
    let error = fault(ServerBuilder::from_json(&file.to_string()));
    assert_eq!((error.key(), error.line()), (Some(key), Some(1)), "{error}");
    assert!(error.message().contains(words), "{error}");
}

#[track_caller]
fn accepted(file: Value) {
    effective(ServerBuilder::from_json(&file.to_string()));
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A policy for the topic `t` of `/a`, with these keys.
fn policy(keys: Value) -> Value {
    merged(json!({ "namespace": "/a", "topics": ["t"] }), keys)
}

fn reliable(keys: Value) -> Value {
    merged(policy(json!({ "deliveryMode": "AT_LEAST_ONCE", "maxRetries": 1 })), keys)
}

fn only(policy: Value) -> Value {
    json!({ "topicPolicies": [policy] })
}

fn with_tokens(file: Value) -> Value {
    merged(json!({ "authMode": "TOKEN", "staticTokens": { "alice": "a" } }), file)
}

fn in_format(wire_format: &str, policies: Value) -> Value {
    json!({ "namespaces": { "/a": { "wireFormat": wire_format } }, "topicPolicies": policies, "durablePath": "d" })
}

#[test]
fn every_number_has_bounds() {
    let zero_has_a_meaning =
        ["port", "managementPort", "shutdownDrainMs", "senderThreads", "resumeWindowMs", "maxRetries"];
    let spec = effective(ServerBuilder::from_json(&only(policy(json!({}))).to_string()));
    let mut checked = 0;
    for (section, prefix) in [(&spec, ""), (&spec["topicPolicies"][0], "topicPolicies[0].")] {
        for (name, _) in section.as_object().unwrap().iter().filter(|(_, value)| value.is_number()) {
            let file = |n: Value| if prefix.is_empty() { json!({ name: n }) } else { only(policy(json!({ name: n }))) };
            let key = format!("{prefix}{name}");
            refused(file(json!(u64::MAX)), &key, "");
            refused(file(json!(-1)), &key, "");
            if zero_has_a_meaning.contains(&name.as_str()) {
                accepted(file(json!(0)))
            } else {
                refused(file(json!(0)), &key, "1")
            }
            checked += 1;
        }
    }
    assert_eq!(checked, 27);
    refused(only(policy(json!({ "retryBackoff": "NaN" }))), "topicPolicies[0].retryBackoff", "from 1.0");
}

#[test]
fn addresses_and_directories_must_be_usable() {
    refused(json!({ "host": "0.0.0.0:80" }), "host", "no scheme, port");
    refused(json!({ "managementHost": "" }), "managementHost", "not an address");
    refused(json!({ "path": "/a?b" }), "path", "not a URL path");
    refused(json!({ "spillRootPath": "" }), "spillRootPath", "empty");
    refused(json!({ "spillRootPath": "data", "durablePath": "./data/" }), "durablePath", "its own directory");
    refused(json!({ "trustedProxies": ["::1", "10.0.0.0/33"] }), "trustedProxies[1]", "prefix length");
    for origin in ["example.com", "https://*.example.com", "https://a.example/app", "https://a, https://b", ""] {
        refused(json!({ "origin": origin }), "origin[0]", "not an origin");
    }
    accepted(json!({ "host": "::", "origin": ["*", "null", "http://[::1]:3000", "capacitor://localhost"] }));
}

#[test]
fn a_reliable_topic_may_not_lose_messages() {
    for action in ["DROP_OLDEST", "COALESCE", "SNAPSHOT_ONLY"] {
        refused(only(reliable(json!({ "overflowAction": action }))), "topicPolicies[0].overflowAction", action);
    }
    for action in ["REJECT_NEW", "SPILL_TO_DISK", "DISCONNECT"] {
        accepted(only(reliable(json!({ "overflowAction": action, "maxInFlight": 64 }))));
    }
    refused(only(reliable(json!({ "maxRetries": 0 }))), "topicPolicies[0].maxRetries", "1 or more");
    refused(only(reliable(json!({ "coalesce": true }))), "topicPolicies[0].coalesce", "false");
    refused(only(reliable(json!({ "maxInFlight": 65 }))), "topicPolicies[0].maxInFlight", "from 64");
}

#[test]
fn a_durable_topic_is_reliable_and_has_a_place() {
    let stored = |policy| merged(only(policy), json!({ "durablePath": "d" }));
    refused(only(reliable(json!({ "durable": true }))), "topicPolicies[0].durable", "durablePath");
    refused(stored(policy(json!({ "durable": true }))), "topicPolicies[0].durable", "AT_LEAST_ONCE");
    let rejecting = reliable(json!({ "durable": true, "overflowAction": "REJECT_NEW" }));
    refused(stored(rejecting), "topicPolicies[0].overflowAction", "SPILL_TO_DISK");
    refused(stored(reliable(json!({ "durable": true, "maxRetries": 0 }))), "topicPolicies[0].maxRetries", "1 or more");
}

#[test]
fn names_must_fit_the_wire() {
    let long = "é".repeat(128);
    for (topic, words) in [("", "empty"), (&*long, "256 bytes"), ("a\nb", "control"), ("a, b", "as a list")] {
        refused(only(policy(json!({ "topics": topic }))), "topicPolicies[0].topics[0]", words);
    }
    for pattern in ["*.eu", "a.**", "a.{user}", "{principal}.inbox", "{principal}.*"] {
        refused(only(policy(json!({ "topics": pattern }))), "topicPolicies[0].topics[0]", "at its end");
    }
    for (path, words) in [("feed", "\"/feed\""), ("/a,b", "comma"), ("/a?b", "comma"), ("", "empty")] {
        refused(only(policy(json!({ "namespace": path }))), "topicPolicies[0].namespace", words);
    }
    refused(json!({ "namespaces": { "feed": {} } }), "namespaces.feed", "slash");
    refused(only(json!({ "topic": "t" })), "topicPolicies[0].namespace", "missing");
    refused(only(policy(json!({ "topics": [] }))), "topicPolicies[0].topics", "missing");
    accepted(only(policy(
        json!({ "namespace": "/", "topics": ["x".repeat(255), "*", "a.*", "a.", "a/b c", "error"] }),
    )));
    for reserved in ["disconnect", "gap"] {
        let policies = json!([policy(json!({ "topics": reserved }))]);
        refused(in_format("TOPIC_EVENT", policies), "topicPolicies[0].topics[0]", "rename");
    }
}

#[test]
fn a_topic_has_one_policy() {
    let two = |first: Value, second: Value| with_tokens(json!({ "topicPolicies": [policy(first), policy(second)] }));
    refused(two(json!({}), json!({ "topics": ["u", "t"] })), "topicPolicies[1].topics[1]", "topicPolicies[0]");
    let (public, private) = (json!({ "topics": "in.*" }), json!({ "topics": "in.{principal}" }));
    refused(two(public, private), "topicPolicies[1].topics[0]", "\"in.*\"");
    accepted(two(json!({}), json!({ "namespace": "/b" })));
}

#[test]
fn a_queue_has_one_exact_reliable_topic() {
    let queue = |policies| in_format("SOCKET_IO_QUEUE", policies);
    refused(queue(json!([])), "namespaces./a.wireFormat", "has 0");
    refused(queue(json!([reliable(json!({ "topics": ["t", "u"] }))])), "namespaces./a.wireFormat", "has 2");
    refused(queue(json!([reliable(json!({ "topics": "t.*" }))])), "topicPolicies[0].topics", "exact");
    refused(queue(json!([policy(json!({}))])), "topicPolicies[0].deliveryMode", "AT_LEAST_ONCE");
    refused(queue(json!([reliable(json!({ "durable": true }))])), "topicPolicies[0].durable", "consumer");
}

#[test]
fn outcomes_go_to_a_declared_topic_and_end() {
    let key = "topicPolicies[0].outcomeTopic";
    let to =
        |topic: &str, second: Value| json!({ "topicPolicies": [reliable(json!({ "outcomeTopic": topic })), second] });
    accepted(to("fates.t", policy(json!({ "topics": "fates.*" }))));
    refused(to("fates.*", policy(json!({ "topics": "fates.*" }))), key, "exact");
    refused(to("u", policy(json!({ "namespace": "/b", "topics": "u" }))), key, "declare it");
    refused(to("t", policy(json!({ "topics": "u" }))), key, "without end");
    refused(to("u", reliable(json!({ "topics": "u", "outcomeTopic": "t" }))), key, "without end");
    refused(only(reliable(json!({ "topics": "*", "outcomeTopic": "fates" }))), key, "without end");
    refused(only(policy(json!({ "outcomeTopic": "t" }))), key, "AT_LEAST_ONCE");
}

#[test]
fn what_looks_like_protection_must_protect() {
    for (key, value) in [("topics", "in.{principal}"), ("subscribers", "alice"), ("publishers", "alice")] {
        let blamed = format!("topicPolicies[0].{key}");
        refused(only(policy(json!({ key: value }))), &blamed, "authMode: TOKEN");
        refused(with_tokens(only(policy(json!({ key: value, "authRequired": false })))), &blamed, "authRequired: true");
        accepted(with_tokens(only(policy(json!({ key: value })))));
    }
    refused(only(policy(json!({ "authRequired": true }))), "topicPolicies[0].authRequired", "authMode: TOKEN");
    refused(json!({ "namespaces": { "/a": { "authRequired": true } } }), "namespaces./a.authRequired", "TOKEN");
    refused(with_tokens(only(policy(json!({ "subscribers": "*" })))), "topicPolicies[0].subscribers[0]", "wildcard");
    refused(json!({ "authMode": "TOKEN" }), "authMode", "staticTokens or jwt");
    refused(json!({ "tls": { "certChainPemPath": "c", "privateKeyPemPath": "k" } }), "tls", "WSS");
}

#[test]
fn each_token_is_usable_and_proves_one_principal() {
    for (token, words) in [("", "empty"), ("***", "mask"), ("abc\n", "line break"), ("a", "staticTokens.alice")] {
        refused(json!({ "staticTokens": { "alice": "a", "bob": token } }), "staticTokens.bob", words);
        refused(with_tokens(json!({ "managementToken": token })), "managementToken", words);
    }
}

#[test]
fn a_setting_works_or_names_the_feature_that_it_lacks() {
    let tls = json!({ "transportMode": "WSS", "tls": { "certChainPemPath": "c", "privateKeyPemPath": "k" } });
    for (file, key, feature, built) in [
        (json!({ "compressionEnabled": true }), "compressionEnabled", "`deflate`", cfg!(feature = "deflate")),
        (json!({ "managementPort": "auto" }), "managementPort", "`management`", cfg!(feature = "management")),
        (tls, "transportMode", "`tls`", cfg!(feature = "tls")),
        (with_tokens(json!({ "jwt": { "jwksPath": "j" } })), "jwt", "`jwt`", cfg!(feature = "jwt")),
        (json!({ "cluster": { "redisUrl": "redis://r" } }), "cluster", "`redis`", cfg!(feature = "redis")),
    ] {
        if built { accepted(file) } else { refused(file, key, feature) }
    }
    let yaml = ServerBuilder::from_yaml("port: 1").err().map(|error| error.message().contains("`yaml`"));
    assert_eq!(yaml, (!cfg!(feature = "yaml")).then_some(true));
}

#[cfg(all(feature = "jwt", feature = "management", feature = "redis", feature = "tls"))]
#[test]
fn optional_parts_must_be_whole() {
    refused(json!({ "managementPort": 9092 }), "managementPort", "also the port");
    refused(json!({ "transportMode": "WSS" }), "transportMode", "certChainPemPath");
    refused(json!({ "transportMode": "WSS", "tls": { "certChainPemPath": "c" } }), "tls.privateKeyPemPath", "missing");
    refused(json!({ "jwt": { "jwksPath": "j" } }), "jwt", "authMode: TOKEN");
    refused(with_tokens(json!({ "jwt": {} })), "jwt", "exactly one");
    refused(with_tokens(json!({ "jwt": { "secret": "s", "jwksPath": "j" } })), "jwt", "exactly one");
    refused(with_tokens(json!({ "jwt": { "secret": "" } })), "jwt.secret", "empty");
    refused(json!({ "cluster": { "redisUrl": "localhost:6379" } }), "cluster.redisUrl", "redis://");
    accepted(merged(only(reliable(json!({ "durable": true }))), json!({ "cluster": { "redisUrl": "rediss://r" } })));
}
