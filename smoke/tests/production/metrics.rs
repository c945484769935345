//! Each counter, moved to a known value.

use serde_json::json;
use streamfence::Server;
use streamfence_smoke::{Peer, WsPeer, wait_until};

use crate::support::*;

fn of_feed(server: &Server, name: &str) -> f64 {
    metric(server, &format!(r#"wsserver_{name}{{namespace="/feed"}}"#))
}

fn of_news(server: &Server, name: &str) -> f64 {
    metric(server, &format!(r#"wsserver_{name}{{namespace="/feed",topic="news"}}"#))
}

fn by_reason(server: &Server, name: &str, reason: &str) -> f64 {
    metric(server, &format!(r#"wsserver_{name}{{namespace="/feed",topic="news",reason="{reason}"}}"#))
}

#[test]
fn every_series_is_there_from_the_start() {
    let server = start(&[NEWS]);
    let mut scrape = Raw::connect(server.management_addr().unwrap());
    let (status, head, text) = scrape.send("GET /metrics HTTP/1.1\r\n\r\n").response();
    assert!(status == 200 && head.contains("content-type: text/plain; version=0.0.4"), "{head}");
    assert_eq!(text.contains("\nprocess_resident_memory_bytes "), cfg!(target_os = "linux"));
    insta::assert_snapshot!(text.split("# HELP process_").next().unwrap());
}

#[test]
fn connections_are_counted() {
    let server = start(&[NEWS]);
    let [mut leaves, breaks, _stays] = [(); 3].map(|()| subscriber(server.local_addr(), "news"));
    leaves.send("41/feed,");
    drop(breaks);
    wait_until("two to close", || of_feed(&server, "connections_closed_total") == 2.0);
    let names = ["connections_opened_total", "connections_active", "connections_away"];
    assert_eq!(names.map(|name| of_feed(&server, name)), [3.0, 1.0, 1.0]);
    assert_eq!(of_news(&server, "lane_count"), 2.0);
}

#[test]
fn messages_and_bytes_are_counted_in_both_directions() {
    let server = start(&["topicPolicies: [{namespace: /feed, topic: news, allowClientPublish: true}]"]);
    let mut peers = [(); 2].map(|()| subscriber(server.local_addr(), "news"));
    publish(&server, "news", 12345);
    publish(&server, "news", "é");
    peers[0].emit(FEED, "publish", json!({ "topic": "news", "payload": [1, 2, 3] }));
    wait_until("six deliveries", || of_news(&server, "messages_delivered_total") == 6.0);
    let names =
        ["messages_published_total", "bytes_published_total", "messages_received_total", "bytes_received_total"];
    assert_eq!(names.map(|name| of_news(&server, name)), [3.0, 16.0, 1.0, 7.0]);
    assert_eq!(of_news(&server, "delivery_lag_seconds_count"), 6.0);
}

/// Publishes five messages of three bytes to a paused lane with room for two.
fn overflow(action: &str, more: &str) -> (Server, WsPeer) {
    let topic = format!("{{namespace: /feed, topic: news, overflowAction: {action}, maxQueuedMessagesPerClient: 2}}");
    let server = start(&[&format!("topicPolicies: [{topic}]"), more]);
    let mut peer = subscriber(server.local_addr(), "news");
    assert_eq!(peer.ask("control", json!({ "action": "pause" })), "control");
    for number in 100..105 {
        server.publish(FEED, "news", &number).unwrap();
    }
    (server, peer)
}

#[test]
fn each_policy_counts_what_it_did() {
    let directory = tempfile::tempdir().unwrap();
    let spill = format!("spillRootPath: {}", json!(directory.path()));
    for (action, expected) in [
        ("REJECT_NEW", [3, 0, 0, 0, 2, 3]),
        ("DROP_OLDEST", [3, 3, 0, 0, 2, 0]),
        ("COALESCE", [4, 0, 4, 0, 1, 0]),
        ("SNAPSHOT_ONLY", [4, 0, 4, 0, 1, 0]),
        ("SPILL_TO_DISK", [3, 0, 0, 3, 5, 0]),
    ] {
        let (server, _peer) = overflow(action, &spill);
        let counts = [
            by_reason(&server, "queue_overflow_total", action),
            of_news(&server, "messages_dropped_total"),
            of_news(&server, "messages_coalesced_total"),
            of_news(&server, "messages_spilled_total"),
            of_news(&server, "messages_waiting"),
            by_reason(&server, "messages_lost_total", "REJECTED"),
        ];
        assert_eq!(counts, expected.map(f64::from), "{action}");
        if action == "SPILL_TO_DISK" {
            wait_until("bytes on disk", || of_news(&server, "spill_bytes") > 0.0);
        }
    }
}

#[test]
fn gauges_show_the_worst_lane_and_its_end_counts_as_loss() {
    let (server, mut peer) = overflow("DROP_OLDEST", "");
    let gauges = || ["lanes_behind", "lane_depth_max", "lane_bytes_max"].map(|name| of_news(&server, name));
    assert_eq!(gauges(), [1.0, 2.0, 6.0]);
    assert_eq!(peer.ask("unsubscribe", json!({ "topic": "news" })), "unsubscribed");
    assert_eq!(gauges(), [0.0; 3]);
    assert_eq!(["DROPPED", "CLOSED"].map(|reason| by_reason(&server, "messages_lost_total", reason)), [3.0, 2.0]);
}

#[test]
fn retries_and_exhaustion_are_counted() {
    let topic = "{namespace: /feed, topic: news, deliveryMode: AT_LEAST_ONCE, maxRetries: 2, ackTimeoutMs: 20}";
    let server = start(&[&format!("topicPolicies: [{topic}]")]);
    let mut peer = subscriber(server.local_addr(), "news");
    publish(&server, "news", 1);
    assert_eq!([(); 4].map(|()| peer.recv_json()[0] == "gap"), [false, false, false, true]);
    assert_eq!(["retry_count_total", "retry_exhausted_total"].map(|name| of_news(&server, name)), [2.0, 1.0]);
}

#[test]
fn refused_and_limited_attempts_are_counted_apart() {
    let server = start(&[TOKENS, NEWS, "authRejectMaxPerWindow: 2"]);
    for _ in 0..5 {
        try_token(&server, "wrong");
    }
    let names = ["auth_rejected_total", "auth_rate_limited_total", "connections_opened_total"];
    assert_eq!(names.map(|name| of_feed(&server, name)), [2.0, 3.0, 0.0]);
}

#[test]
fn no_label_takes_a_clients_text() {
    let server = start(&["topicPolicies: [{namespace: /feed, topic: 'room.*'}]"]);
    let mut peer = subscriber(server.local_addr(), "room.chosen");
    assert_eq!(peer.subscribe("chosen"), "UNKNOWN_TOPIC");
    peer.send("40/chosen,");
    peer.recv();
    publish(&server, "room.chosen", 1);
    assert_eq!(metric(&server, r#"wsserver_messages_published_total{namespace="/feed",topic="room.*"}"#), 1.0);
    assert!(!server.metrics().unwrap().contains("chosen"));
}
