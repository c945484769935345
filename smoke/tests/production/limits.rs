//! The limits that settings choose. Each refusal names its limit and harms no other client.

use std::io::Write;

use serde_json::json;
use streamfence::{Message, PublishError};
use streamfence_smoke::{Peer, PollingPeer, WsPeer, http, wait_until};

use crate::support::*;

const ANY: &str = "topicPolicies: [{namespace: /feed, topic: '*', allowClientPublish: true}]";

#[track_caller]
fn assert_refused(peer: &mut WsPeer, event: &str, body: serde_json::Value, limit: &str) {
    peer.emit(FEED, event, body);
    let answer = peer.recv();
    assert!(answer.contains(r#"["error""#) && answer.contains(limit), "{answer}");
}

#[test]
fn max_connections() {
    let server = start(&[NEWS, "maxConnections: 2"]);
    let (mut stays, mut leaves) = (subscriber(server.local_addr(), "news"), guest(server.local_addr()));
    let (status, body) = http("GET", &format!("http://{}{POLLING}", server.local_addr()), &[], "");
    assert!(status == 503 && body.contains("maxConnections"), "{status} {body}");
    publish(&server, "news", 1);
    assert_eq!(stays.payload(), 1);
    leaves.send("1");
    drop(leaves);
    wait_until("room", || dial(server.local_addr(), WEBSOCKET, &[]).is_ok());
}

#[test]
fn max_subscriptions_per_client() {
    let server = start(&[ANY, "maxSubscriptionsPerClient: 2"]);
    let mut peer = guest(server.local_addr());
    assert_eq!(["a", "b", "a"].map(|topic| peer.subscribe(topic)), ["subscribed"; 3]);
    assert_refused(&mut peer, "subscribe", json!({ "topic": "c" }), "maxSubscriptionsPerClient");
    peer.ask("unsubscribe", json!({ "topic": "a" }));
    assert_eq!(peer.subscribe("c"), "subscribed");
}

#[test]
fn max_consumers_holds_for_a_whole_family() {
    let server = start(&["topicPolicies: [{namespace: /feed, topic: '*', maxConsumers: 1}]"]);
    let [mut first, mut second] = [(); 2].map(|()| guest(server.local_addr()));
    assert_eq!(first.ask("subscribe", json!({ "topic": "a", "consumer": "one" })), "subscribed");
    assert_refused(&mut second, "subscribe", json!({ "topic": "b", "consumer": "two" }), "maxConsumers");
    assert_eq!(second.ask("subscribe", json!({ "topic": "a", "consumer": "one" })), "subscribed");
}

#[test]
fn max_retained_bytes_refuses_new_keys_only() {
    let server = start(&["topicPolicies: [{namespace: /feed, topic: state, retain: true, maxRetainedBytes: 15000}]"]);
    let put =
        |key, value: Option<&str>| server.publish_message(&Message::json(FEED, "state", &value).unwrap().key(key));
    let large = "x".repeat(10_000);
    put("a", Some(&large)).unwrap();
    assert!(matches!(put("b", Some(&large)), Err(PublishError::Limit(why)) if why.contains("maxRetainedBytes")));
    put("a", Some(&large)).unwrap();
    put("a", None).unwrap();
    put("b", Some(&large)).unwrap();
}

#[test]
fn names_have_at_most_255_bytes() {
    let server = start(&[ANY]);
    let mut peer = guest(server.local_addr());
    let (longest, too_long) = ("n".repeat(255), "n".repeat(256));
    assert_refused(&mut peer, "subscribe", json!({ "topic": too_long }), "255");
    assert_refused(&mut peer, "subscribe", json!({ "topic": "a", "consumer": too_long }), "255");
    assert_refused(&mut peer, "publish", json!({ "topic": "a", "key": too_long, "payload": 1 }), "255");
    assert_eq!(peer.ask("subscribe", json!({ "topic": longest, "consumer": longest })), "subscribed");
}

#[test]
fn a_client_cannot_publish_what_no_lane_could_hold() {
    let server = start(&[ANY]);
    let mut peer = subscriber(server.local_addr(), "a");
    assert_refused(
        &mut peer,
        "publish",
        json!({ "topic": "a", "payload": "x".repeat(512 << 10) }),
        "maxQueuedBytesPerClient",
    );
    assert_eq!(server.snapshot(0).unwrap().topics[0].published, 0);
}

#[test]
fn max_packets_per_poll() {
    let server = start(&[NEWS, "maxPacketsPerPoll: 3"]);
    let mut peer = PollingPeer::connect(server.local_addr());
    peer.join(FEED);
    peer.subscribe("news");
    (0..7).for_each(|number| drop(publish(&server, "news", number)));
    assert_eq!([(); 3].map(|()| http("GET", &peer.url, &[], "").1.split('\x1e').count()), [3, 3, 1]);
}

#[test]
fn max_inbound_buffer_bytes_closes_the_largest_holder() {
    let limits = "maxInboundBufferBytes: 2000000\nmaxFramePayloadLength: 900000\nmaxHttpContentLength: 900000";
    let server = start(&[NEWS, limits]);
    let request = format!(r#"42/feed,["subscribe",{{"topic":"news"}}{}]"#, " ".repeat(800_000));
    let frame = [&[0x81, 0xff][..], &(request.len() as u64).to_be_bytes(), &[0; 4], request.as_bytes()].concat();
    let state = || server.snapshot(0).map(|it| (it.inbound_bytes, it.namespaces[0].closed)).unwrap();
    let hold = |bytes: usize| {
        let (mut peer, before) = (guest(server.local_addr()), state());
        peer.socket.get_mut().write_all(&frame[..bytes]).unwrap();
        wait_until("the input to be held", || state() >= (before.0 + bytes as u64, 0) || state().1 > 0);
        peer
    };
    let mut large = hold(790_000);
    let mut small: Vec<_> = (0..20).take_while(|_| state().1 == 0).map(|_| hold(100_000)).collect();
    assert!(close_reason(&mut large).contains("maxInboundBufferBytes"));
    assert_eq!(state().1, 1);
    for mut peer in small.split_off(1) {
        peer.socket.get_mut().shutdown(std::net::Shutdown::Both).unwrap();
    }
    wait_until("room", || state().0 < 300_000);
    small[0].socket.get_mut().write_all(&frame[100_000..]).unwrap();
    assert_eq!(small[0].outcome(), "subscribed");
}

#[test]
fn the_handshakes_of_clients_without_a_token_count_as_input() {
    let server = start(&[TOKENS, NEWS]);
    let mut stranger = WsPeer::connect(server.local_addr());
    assert_eq!(stranger.enter(json!({ "padding": "x".repeat(100_000) })), "admitted");
    assert!(server.snapshot(0).unwrap().inbound_bytes >= 100_000);
    assert_eq!(stranger.ask("authenticate", json!({ "token": "s3cret-bob" })), "authenticated");
    assert_eq!(server.snapshot(0).unwrap().inbound_bytes, 0);
}

#[test]
fn max_outbound_buffer_bytes_ends_those_away_and_then_the_largest_holder() {
    let topics = "topicPolicies: [{namespace: /feed, topic: '*', maxQueuedBytesPerClient: 1000000}]";
    let server = start(&[topics, "maxOutboundBufferBytes: 1000000"]);
    let [away, mut large, mut small] = ["away", "large", "small"].map(|topic| subscriber(server.local_addr(), topic));
    drop(away);
    wait_until_away(&server, 1);
    for peer in [&mut large, &mut small] {
        peer.ask("control", json!({ "action": "pause" }));
    }
    let fill = |topic, messages| (0..messages).for_each(|_| drop(publish(&server, topic, "x".repeat(100_000))));
    let wait_for_lanes = |topics: &[&str]| {
        wait_until(&format!("only {topics:?} to be left"), || {
            let snapshot = server.snapshot(3).unwrap();
            snapshot.lanes.len() == topics.len() && snapshot.lanes.iter().all(|lane| topics.contains(&&*lane.topic))
        });
    };
    fill("away", 3);
    fill("large", 6);
    fill("small", 2);
    wait_for_lanes(&["large", "small"]);
    fill("small", 2);
    wait_for_lanes(&["small"]);
    assert!(large.recv().contains("maxOutboundBufferBytes"));
    assert!(server.snapshot(0).unwrap().topics[0].ledger.balances());
}
