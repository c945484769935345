//! What a listener is told, and that it cannot harm delivery.

use std::net::SocketAddr;
use std::sync::mpsc;

use serde_json::json;
use streamfence::*;
use streamfence_smoke::{PATIENCE, Peer};

use crate::support::*;

/// Hands a line for each event to a function.
struct Lines<F>(F);

impl<F: FnMut(String) + Send + 'static> Listener for Lines<F> {
    fn on_started(&mut self, _: SocketAddr) {
        self.0("started".into());
    }
    fn on_stopped(&mut self, report: ShutdownReport) {
        self.0(format!("stopped with {}", report.undelivered));
    }
    fn on_connect(&mut self, client: &ClientInfo) {
        self.0(format!("connect {:?} from {}", client.principal, client.address.ip()));
    }
    fn on_disconnect(&mut self, _: &ClientInfo, reason: DisconnectReason) {
        self.0(format!("disconnect {reason:?}"));
    }
    fn on_subscribe(&mut self, lane: &LaneInfo) {
        self.0(format!("subscribe {}", lane.topic));
    }
    fn on_unsubscribe(&mut self, lane: &LaneInfo) {
        self.0(format!("unsubscribe {}", lane.topic));
    }
    fn on_publish(&mut self, event: &PublishEvent) {
        self.0(format!("publish {} of {} bytes", event.count, event.bytes));
    }
    fn on_publish_rejected(&mut self, event: &PublishRejection) {
        self.0(format!("rejected: {}", event.error));
    }
    fn on_overflow(&mut self, event: &OverflowEvent) {
        self.0(format!("overflow {:?}", event.action));
    }
    fn on_auth_failure(&mut self, event: &AuthFailure) {
        self.0(format!("auth failure: {}", event.reason));
    }
    fn on_ack(&mut self, event: &AckEvent) {
        self.0(format!("ack {}", event.count));
    }
    fn on_control(&mut self, event: &ControlEvent) {
        self.0(format!("control {:?}", event.action));
    }
    fn on_retry(&mut self, event: &RetryEvent) {
        self.0(format!("retry {}", event.attempt));
    }
    fn on_retry_exhausted(&mut self, _: &LaneInfo, message: &QueuedMessage) {
        self.0(format!("gave up {}", message.payload.json));
    }
    fn on_undelivered(&mut self, _: &LaneInfo, messages: &Undelivered) {
        let payloads: Vec<_> = messages.messages().map(|message| message.unwrap().payload.json).collect();
        self.0(format!("undelivered {}", payloads.join(" ")));
    }
}

const TOPICS: &str = "
topicPolicies:
  - {namespace: /feed, topic: news}
  - {namespace: /feed, topic: jobs, deliveryMode: AT_LEAST_ONCE, maxRetries: 1, ackTimeoutMs: 60000, maxQueuedMessagesPerClient: 1}
  - {namespace: /feed, topic: hasty, deliveryMode: AT_LEAST_ONCE, maxRetries: 1, ackTimeoutMs: 10}
";

#[test]
fn it_hears_every_kind_of_event() {
    let (lines, heard) = mpsc::channel();
    let server = builder(&[TOKENS, TOPICS]).listener(Lines(move |line| lines.send(line).unwrap())).start().unwrap();
    try_token(&server, "s3cret-wrong");
    let mut peer = member(&server, "s3cret-alice");
    peer.subscribe("hasty");
    publish(&server, "hasty", 1);
    while peer.recv_json()[0] != "gap" {}
    peer.ask("unsubscribe", json!({ "topic": "hasty" }));

    peer.subscribe("jobs");
    publish(&server, "jobs", 22);
    let message = peer.message();
    peer.ack(&message);
    peer.ask("control", json!({ "action": "pause" }));
    publish(&server, "jobs", 333);
    server.publish(FEED, "jobs", &4444).unwrap_err();
    peer.send("41/feed,");
    peer.join(FEED);
    server.shutdown();
    insta::assert_snapshot!(heard.iter().collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_stuck_listener_loses_counted_events_but_no_undelivered_message() {
    let ((lines, heard), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let stuck = Lines(move |line| {
        let _ = (released.recv_timeout(PATIENCE), lines.send(line));
    });
    let server = builder(&[TOPICS]).listener(stuck).start().unwrap();
    let mut peer = subscriber(server.local_addr(), "news");
    let dropped = || metric(&server, "wsserver_listener_events_dropped_total");
    let deadline = std::time::Instant::now() + PATIENCE;
    while dropped() == 0.0 {
        assert!(std::time::Instant::now() < deadline, "the listener's queue has no bound");
        (0..200).for_each(|_| peer.send(r#"42/feed,["control",{"action":"resume"}]"#));
        (0..200).for_each(|_| drop(peer.recv()));
    }
    peer.subscribe("jobs");
    publish(&server, "jobs", 7);
    assert_eq!(peer.payload(), 7);
    assert_eq!(peer.ask("unsubscribe", json!({ "topic": "jobs" })), "unsubscribed");
    drop(release);
    server.shutdown();
    assert!(heard.iter().any(|line| line == "undelivered 7"));
}

#[test]
fn a_panicking_listener_harms_neither_delivery_nor_the_next_listener() {
    let (lines, heard) = mpsc::channel();
    let builder = builder(&[TOPICS]).listener(Lines(|line| panic!("a bug on {line}")));
    let server = builder.listener(Lines(move |line| lines.send(line).unwrap())).start().unwrap();
    let mut peer = subscriber(server.local_addr(), "news");
    publish(&server, "news", 1);
    assert_eq!(peer.payload(), 1);
    server.shutdown();
    assert!(heard.iter().any(|line| line == "publish 1 of 1 bytes"));
}
