//! The management port: who may use it, and what it shows.

use std::net::TcpListener;

use serde_json::json;
use streamfence::config::ManagementPort;
use streamfence::{Server, Snapshot};
use streamfence_smoke::{Peer, wait_until};

use crate::support::*;

const JOBS: &str = "topicPolicies:
  - {namespace: /feed, topic: jobs, deliveryMode: AT_LEAST_ONCE, maxRetries: 1, ackTimeoutMs: 60000}";

/// The status of every guarded route, which must agree, with 200 for any that got past the guard.
fn guarded(server: &Server, headers: &[(&str, &str)]) -> u16 {
    for open in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(manage(server, "GET", open, headers, "").0, 200, "{open}");
    }
    let routes = [
        ("GET", "/lanes"),
        ("GET", "/snapshot"),
        ("GET", "/consumers"),
        ("DELETE", "/consumers"),
        ("POST", "/publish"),
    ];
    let statuses = routes.map(|(method, path)| match manage(server, method, path, headers, "").0 {
        400 => 200,
        status => status,
    });
    assert_eq!(statuses, [statuses[0]; 5]);
    statuses[0]
}

#[test]
fn with_a_token_every_other_route_needs_it() {
    let server = start(&[NEWS, "managementToken: s3cret-token"]);
    assert_eq!(guarded(&server, &[]), 401);
    for wrong in ["Bearer s3cret", "Bearer s3cret-token2", "Basic s3cret-token", "s3cret-token"] {
        assert_eq!(guarded(&server, &[("Authorization", wrong)]), 401, "{wrong}");
    }
    assert_eq!(guarded(&server, &[("Authorization", "bearer s3cret-token"), ("Host", "feed.example")]), 200);
}

#[test]
fn without_a_token_web_pages_are_kept_out() {
    let server = start(&[NEWS]);
    assert_eq!(guarded(&server, &[]), 200);
    assert_eq!(guarded(&server, &[("Host", "localhost:8000")]), 200);
    assert_eq!(guarded(&server, &[("Origin", "http://localhost")]), 403);
    assert_eq!(guarded(&server, &[("Host", "rebound.example")]), 403);
}

#[test]
fn without_a_token_a_public_port_serves_only_metrics_and_health() {
    assert_eq!(guarded(&start(&[NEWS, "managementHost: 0.0.0.0"]), &[]), 403);
}

#[test]
fn a_wrong_path_method_or_parameter_is_explained() {
    let server = start(&[NEWS]);
    for (method, target, status, hint) in [
        ("GET", "/", 404, "/metrics"),
        ("GET", "/publish", 405, "POST"),
        ("POST", "/metrics", 405, "GET"),
        ("GET", "/lanes?limit=-1", 400, "limit"),
        ("POST", "/publish?waitMs=soon", 400, "waitMs"),
        ("DELETE", "/consumers?namespace=/feed&topic=news", 400, "consumer"),
    ] {
        let (got, body) = manage(&server, method, target, &[], "");
        assert!(got == status && body["error"]["message"].as_str().unwrap().contains(hint), "{target}: {got} {body}");
    }
}

#[test]
fn lanes_come_worst_first_and_hold_no_payload() {
    let server = start(&[NEWS]);
    let _healthy = subscriber(server.local_addr(), "news");
    let mut paused = subscriber(server.local_addr(), "news");
    paused.ask("control", json!({ "action": "pause" }));
    for _ in 0..3 {
        publish(&server, "news", "s3cret");
    }
    let (_, answer) = manage(&server, "GET", "/lanes?limit=1", &[], "");
    assert_eq!((&answer["total"], answer["lanes"].as_array().unwrap().len()), (&json!(2), 1));
    let fields = ["namespace", "topic", "queued", "queuedBytes", "inFlight", "spilled", "paused"];
    assert_eq!(json!(fields.map(|field| &answer["lanes"][0][field])), json!(["/feed", "news", 3, 24, 0, 0, true]));

    let (_, whole) = manage(&server, "GET", &format!("/snapshot?limit={}", u64::MAX), &[], "");
    assert!(!whole.to_string().contains("s3cret"));
    let snapshot: Snapshot = serde_json::from_value(whole).unwrap();
    assert_eq!((snapshot.lanes.len(), snapshot.topics[0].published), (2, 3));
}

#[test]
fn a_consumer_is_listed_with_its_backlog_and_removed() {
    let server = start(&[TOKENS, JOBS]);
    let mut peer = member(&server, "s3cret-alice");
    assert_eq!(peer.ask("subscribe", json!({ "topic": "jobs", "consumer": "night & day" })), "subscribed");
    peer.send("1");
    peer.recv_to_end();
    publish(&server, "jobs", 1);
    let listed = json!({
        "namespace": "/feed", "topic": "jobs", "principal": "alice", "consumer": "night & day", "connected": false, "backlog": 1,
    });
    assert_eq!(manage(&server, "GET", "/consumers", &[], ""), (200, json!({ "total": 1, "consumers": [listed] })));

    let target = "/consumers?namespace=%2Ffeed&topic=jobs&consumer=night+%26+day&principal=";
    let statuses =
        ["", "bob", "alice", "alice"].map(|who| manage(&server, "DELETE", &format!("{target}{who}"), &[], "").0);
    assert_eq!(statuses, [404, 404, 200, 404]);
    assert_eq!(manage(&server, "GET", "/consumers", &[], "").1["total"], 0);
}

#[test]
fn a_draining_server_is_alive_but_not_ready() {
    let server = builder(&[JOBS]).shutdown_drain_ms(60_000).start().unwrap();
    let mut peer = subscriber(server.local_addr(), "jobs");
    publish(&server, "jobs", 1);
    let message = peer.message();
    server.stop();
    wait_until("readiness to end", || manage(&server, "GET", "/readyz", &[], "").0 == 503);
    assert_eq!(manage(&server, "GET", "/healthz", &[], "").0, 200);
    let (status, body) =
        manage(&server, "POST", "/publish", &[], r#"{"namespace":"/feed","topic":"jobs","payload":2}"#);
    assert_eq!((status, &body["error"]["code"]), (503, &json!("UNAVAILABLE")));
    peer.ack(&message);
    assert_eq!(server.wait().undelivered, 0);
}

#[test]
fn stuck_clients_delay_neither_a_health_check_nor_a_stop() {
    let server = start(&[NEWS]);
    let address = server.management_addr().unwrap();
    let heads = ["GET /healthz HT", "POST /publish HTTP/1.1\r\nContent-Length: 5000\r\n\r\n{"];
    let mut stuck: Vec<_> = (0..60).map(|_| Raw::connect(address)).collect();
    for (raw, head) in stuck.iter_mut().zip(heads.iter().cycle()) {
        raw.send(head);
    }
    assert_eq!(manage(&server, "GET", "/healthz", &[], ""), (200, json!("ok\n")));
    server.shutdown();
}

#[test]
fn a_port_that_is_taken_stops_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let error = builder(&[NEWS]).management_port(ManagementPort::Fixed(port)).start().unwrap_err().to_string();
    assert!(error.contains(&format!("{port} (managementPort)")), "{error}");
}
