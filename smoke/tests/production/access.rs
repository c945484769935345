//! No path gives a message to a client without a valid token.

use std::sync::mpsc;

use serde_json::{Value, json};
use streamfence::{Args, Server};
use streamfence_smoke::{PATIENCE, Peer, PollingPeer, WsPeer, wait_until};

use crate::support::*;

const TOPICS: &str = "
topicPolicies:
  - {namespace: /feed, topic: news, allowClientPublish: true}
  - {namespace: /feed, topic: state, retain: true}
  - {namespace: /feed, topic: jobs, deliveryMode: AT_LEAST_ONCE, maxRetries: 1, ackTimeoutMs: 60000}
  - {namespace: /feed, topic: audit, allowClientPublish: true, subscribers: [root], publishers: [alice]}
  - {namespace: /feed, topic: 'cmd.{principal}', subscribers: [root]}
";

#[test]
fn a_token_is_taken_from_each_of_its_four_places() {
    let server = start(&[TOKENS, TOPICS]);
    let dialled = |target: &str, headers: &[_]| {
        let (mut peer, _) = dial(server.local_addr(), target, headers).unwrap();
        peer.recv();
        peer.join(FEED);
        (peer, Value::Null)
    };
    let mut peers = [
        (member(&server, "s3cret-alice"), Value::Null),
        dialled(&format!("{WEBSOCKET}&token=s3cret%2Dalice"), &[]),
        dialled(WEBSOCKET, &[("Authorization", "bearer s3cret-alice")]),
        (guest(server.local_addr()), json!("s3cret-alice")),
    ];
    for (peer, token) in &mut peers {
        assert_eq!(peer.ask("subscribe", json!({ "topic": "news", "token": token })), "subscribed");
    }
    assert_eq!(publish(&server, "news", 1).admitted, 4);
    for (peer, _) in &mut peers {
        assert_eq!(peer.payload(), 1);
    }
    assert!(server.snapshot(4).unwrap().lanes.iter().all(|lane| lane.principal.as_deref() == Some("alice")));
}

#[test]
fn a_wrong_token_is_refused_in_the_handshake_and_not_echoed() {
    let server = start(&[TOKENS, TOPICS]);
    let peers: [Box<dyn Peer>; 2] =
        [Box::new(WsPeer::connect(server.local_addr())), Box::new(PollingPeer::connect(server.local_addr()))];
    for mut peer in peers {
        peer.send(r#"40/feed,{"token":"s3cret-alic"}"#);
        let refusal = peer.recv();
        assert!(refusal.starts_with("44/feed,") && refusal.contains("AUTH_REJECTED"), "{refusal}");
        assert!(!refusal.contains("s3cret"));
    }
}

#[test]
fn a_client_without_a_valid_token_can_neither_subscribe_nor_publish_nor_see_retained_values() {
    let server = start(&[TOKENS, TOPICS]);
    publish(&server, "state", "retained");
    let mut alice = member(&server, "s3cret-alice");
    alice.subscribe("news");
    for token in [Value::Null, json!(""), json!("wrong")] {
        let mut stranger = guest(server.local_addr());
        for topic in ["news", "state", "cmd.alice"] {
            assert_eq!(stranger.ask("subscribe", json!({ "topic": topic, "token": token })), "AUTH_REJECTED");
        }
        assert_eq!(stranger.ask("publish", json!({ "topic": "news", "payload": 1, "token": token })), "AUTH_REJECTED");
        assert_eq!(publish(&server, "state", "retained").admitted, 0);
        stranger.assert_got_nothing();
    }
    alice.assert_got_nothing();
    assert_eq!(alice.subscribe("state"), "subscribed");
    assert_eq!(alice.payload(), "retained");
}

#[test]
fn the_queue_format_subscribes_nobody_without_a_token() {
    let queue = "namespaces: {/feed: {wireFormat: SOCKET_IO_QUEUE}}
topicPolicies: [{namespace: /feed, topic: jobs, deliveryMode: AT_LEAST_ONCE}]";
    let server = start(&[TOKENS, queue]);
    let mut stranger = WsPeer::connect(server.local_addr());
    stranger.enter(json!({}));
    let mut alice = member(&server, "s3cret-alice");
    assert_eq!(publish(&server, "jobs", 1).admitted, 1);
    assert_eq!(alice.recv_json()[0], "data");
}

#[test]
fn a_client_without_a_token_reaches_no_handler_and_gets_no_plain_event() {
    let (calls, called) = mpsc::channel();
    let connects = calls.clone();
    let server = builder(&[TOKENS, TOPICS])
        .on_connect(FEED, move |socket, _| connects.send(("connect", socket.info().principal.clone())).unwrap())
        .on_event(FEED, "hello", move |socket, _| calls.send(("hello", socket.info().principal.clone())).unwrap())
        .start()
        .unwrap();
    let mut peer = WsPeer::connect(server.local_addr());
    let id = peer.join(FEED)["sid"].as_str().unwrap().to_owned();
    assert!(server.emit(&id, "private", Args::new()).is_err());
    assert_eq!(peer.ask("hello", json!(1)), "AUTH_REJECTED");

    assert_eq!(peer.ask("authenticate", json!({ "token": "s3cret-bob" })), "authenticated");
    peer.emit(FEED, "hello", json!(2));
    for call in ["connect", "hello"] {
        assert_eq!(called.recv_timeout(PATIENCE).unwrap(), (call, Some("bob".into())));
    }
    server.emit(&id, "private", Args::new()).unwrap();
    assert_eq!(peer.outcome(), "private");
}

#[test]
fn a_client_that_never_shows_a_token_is_closed() {
    let server = start(&[TOKENS, TOPICS, "connectTimeoutMs: 1000"]);
    let mut alice = member(&server, "s3cret-alice");
    guest(server.local_addr()).recv_to_end();
    assert_eq!(alice.subscribe("news"), "subscribed");
}

#[test]
fn a_token_for_one_namespace_of_a_connection_does_not_open_another() {
    let server = start(&[TOKENS, "topicPolicies: [{namespace: /feed, topic: news}, {namespace: /other, topic: news}]"]);
    let mut peer = member(&server, "s3cret-alice");
    peer.join("/other");
    peer.emit("/other", "subscribe", json!({ "topic": "news" }));
    assert_eq!(peer.outcome(), "AUTH_REJECTED");
}

/// Leaves one job unacknowledged in a lane of alice's, and gives the `pid` of her lost connection.
fn abandon_a_job(server: &Server, consumer: Option<&str>) -> Value {
    let mut alice = WsPeer::connect(server.local_addr());
    alice.send(r#"40/feed,{"token":"s3cret-alice"}"#);
    let pid = alice.recv_json()["pid"].take();
    assert_eq!(alice.ask("subscribe", json!({ "topic": "jobs", "consumer": consumer })), "subscribed");
    publish(server, "jobs", "for alice");
    assert_eq!(alice.payload(), "for alice");
    drop(alice);
    wait_until_away(server, 1);
    pid
}

#[test]
fn only_the_same_principal_resumes_a_lane() {
    let server = start(&[TOKENS, TOPICS]);
    let pid = abandon_a_job(&server, None);
    let resume = |token: Option<&str>| {
        let mut peer = WsPeer::connect(server.local_addr());
        (peer.enter(json!({ "pid": pid, "offset": "", "token": token })), peer)
    };
    assert_eq!(resume(Some("wrong")).0, "AUTH_REJECTED");
    for token in [None, Some("s3cret-bob")] {
        let (_, mut thief) = resume(token);
        thief.emit(FEED, "control", json!({ "topic": "jobs", "action": "retransmit" }));
        let outcome = thief.outcome();
        assert!(["NOT_SUBSCRIBED", "AUTH_REJECTED"].contains(&&*outcome), "{token:?} got {outcome}");
        thief.ask("authenticate", json!({ "token": "s3cret-bob" }));
        thief.assert_got_nothing();
    }
    assert_eq!(resume(Some("s3cret-alice")).1.payload(), "for alice");
}

#[test]
fn a_pid_without_a_token_cannot_end_a_protected_lane() {
    let server = start(&[TOKENS, TOPICS]);
    let pid = abandon_a_job(&server, None);
    let mut thief = WsPeer::connect(server.local_addr());
    thief.enter(json!({ "pid": pid }));
    assert_eq!(thief.ask("unsubscribe", json!({ "topic": "jobs" })), "AUTH_REJECTED");
    thief.send("41/feed,");
    thief.join(FEED);
    assert_eq!(server.snapshot(0).unwrap().topics.iter().map(|topic| topic.ledger.waiting).sum::<u64>(), 1);
}

#[test]
fn a_pid_without_a_token_does_not_pass_for_its_principal_in_an_open_namespace() {
    let (calls, called) = mpsc::channel();
    let server = builder(&[TOKENS, NEWS, "namespaces: {/feed: {authRequired: false}}"])
        .on_event(FEED, "hello", move |socket, event| {
            calls.send((socket.info().principal.clone(), event.args.parse::<String>(0).unwrap())).unwrap();
        })
        .start()
        .unwrap();
    let mut alice = WsPeer::connect(server.local_addr());
    alice.send(r#"40/feed,{"token":"s3cret-alice"}"#);
    let session = alice.recv_json();
    drop(alice);
    wait_until_away(&server, 1);

    let mut peer = WsPeer::connect(server.local_addr());
    peer.enter(json!({ "pid": session["pid"] }));
    assert!(server.emit(session["sid"].as_str().unwrap(), "for alice", Args::new()).is_err());
    assert_eq!(peer.ask("hello", json!("unproved")), "AUTH_REJECTED");
    assert_eq!(peer.ask("authenticate", json!({ "token": "s3cret-alice" })), "authenticated");
    peer.emit(FEED, "hello", json!("proved"));
    assert_eq!(called.recv_timeout(PATIENCE).unwrap(), (Some("alice".into()), "proved".into()));
}

#[test]
fn clients_without_a_token_cannot_crowd_out_one_that_is_away() {
    let server = start(&[TOKENS, TOPICS, "maxConnections: 3"]);
    let pid = abandon_a_job(&server, None);
    for strangers in 1..=5 {
        drop(guest(server.local_addr()));
        wait_until("the stranger to go", || server.snapshot(0).unwrap().namespaces[0].closed == 1 + strangers);
    }
    let mut alice = WsPeer::connect(server.local_addr());
    alice.send(&format!("40/feed,{}", json!({ "pid": pid, "token": "s3cret-alice" })));
    assert_eq!(alice.recv_json()["pid"], pid);
    assert_eq!(alice.payload(), "for alice");
}

#[test]
fn only_the_same_principal_takes_a_consumer_over() {
    let server = start(&[TOKENS, TOPICS]);
    abandon_a_job(&server, Some("worker"));
    let request = json!({ "topic": "jobs", "consumer": "worker" });
    assert_eq!(guest(server.local_addr()).ask("subscribe", request.clone()), "AUTH_REJECTED");

    let mut bob = member(&server, "s3cret-bob");
    bob.emit(FEED, "subscribe", request.clone());
    assert_eq!(bob.recv_json()[1]["resumed"], false);
    bob.assert_got_nothing();

    let mut alice = member(&server, "s3cret-alice");
    alice.emit(FEED, "subscribe", request);
    assert_eq!(alice.recv_json()[1]["resumed"], true);
    assert_eq!(alice.payload(), "for alice");
}

#[test]
fn lists_and_private_topics_admit_only_their_principals() {
    let server = start(&[TOKENS, TOPICS]);
    let [mut alice, mut bob, mut root] =
        ["s3cret-alice", "s3cret-bob", "s3cret-root"].map(|token| member(&server, token));
    assert_eq!([alice.subscribe("audit"), root.subscribe("audit")], ["AUTH_REJECTED", "subscribed"]);
    assert_eq!(
        [&mut alice, &mut bob, &mut root].map(|peer| peer.subscribe("cmd.alice") == "subscribed"),
        [true, false, true]
    );

    assert_eq!(bob.ask("publish", json!({ "topic": "audit", "payload": "by bob" })), "AUTH_REJECTED");
    alice.emit(FEED, "publish", json!({ "topic": "audit", "payload": "by alice" }));
    let message = root.message();
    assert_eq!([&message["payload"], &message["metadata"]["from"]], ["by alice", "alice"]);
}

#[test]
fn an_explicit_true_wins_over_an_open_namespace() {
    let open = "namespaces: {/feed: {authRequired: false}}
topicPolicies: [{namespace: /feed, topic: news}, {namespace: /feed, topic: paid, authRequired: true}]";
    let server = start(&[TOKENS, open]);
    let mut peer = subscriber(server.local_addr(), "news");
    assert_eq!(peer.subscribe("paid"), "AUTH_REJECTED");
    assert_eq!(peer.ask("subscribe", json!({ "topic": "paid", "token": "s3cret-bob" })), "subscribed");
}

/// What a connection through a proxy that wrote `forwarded` is told.
fn try_from(server: &Server, forwarded: &str, token: &str) -> String {
    let Ok((mut peer, _)) = dial(server.local_addr(), WEBSOCKET, &[("X-Forwarded-For", forwarded)]) else {
        return "closed".into();
    };
    peer.recv();
    peer.enter(json!({ "token": token }))
}

#[test]
fn an_address_that_failed_too_often_is_shut_out_but_its_established_clients_are_not() {
    let server = start(&[TOKENS, TOPICS, "authRejectMaxPerWindow: 3"]);
    let mut alice = member(&server, "s3cret-alice");
    assert_eq!(try_token(&server, "wrong"), "AUTH_REJECTED");
    assert_eq!(guest(server.local_addr()).ask("subscribe", json!({ "topic": "news", "token": "x" })), "AUTH_REJECTED");
    let mut early = guest(server.local_addr());
    assert_eq!(early.ask("authenticate", json!({ "token": "wrong" })), "AUTH_REJECTED");

    // A right guess must look like a wrong one, and a header from an untrusted peer changes nothing.
    assert_eq!([try_token(&server, "wrong"), try_token(&server, "s3cret-bob")], ["closed", "closed"]);
    assert_eq!(early.ask("authenticate", json!({ "token": "s3cret-bob" })), "closed");
    assert_eq!(try_from(&server, "192.0.2.1", "s3cret-bob"), "closed");
    assert_eq!(alice.subscribe("news"), "subscribed");
}

#[test]
fn one_valid_token_is_no_licence_to_guess_others() {
    let server = start(&[TOKENS, TOPICS, "authRejectMaxPerWindow: 1"]);
    let [mut first, mut second] = [(); 2].map(|()| member(&server, "s3cret-bob"));
    assert_eq!(try_token(&server, "wrong"), "AUTH_REJECTED");
    assert_eq!(first.ask("subscribe", json!({ "topic": "news", "token": "s3cret-bob" })), "subscribed");
    assert_eq!(first.ask("subscribe", json!({ "topic": "audit", "token": "wrong" })), "closed");
    assert_eq!(second.ask("subscribe", json!({ "topic": "audit", "token": "s3cret-root" })), "closed");
}

#[test]
fn an_address_is_heard_again_when_its_window_has_passed() {
    let server = start(&[TOKENS, TOPICS, "authRejectMaxPerWindow: 1\nauthRejectWindowMs: 300"]);
    wait_until("the address to be limited", || try_token(&server, "wrong") == "closed");
    wait_until("the window to pass", || try_token(&server, "s3cret-bob") == "admitted");
}

#[test]
fn behind_a_trusted_proxy_each_client_has_its_own_count() {
    let server = start(&[TOKENS, TOPICS, "authRejectMaxPerWindow: 1\ntrustedProxies: [127.0.0.0/8]"]);
    assert_eq!(try_from(&server, "192.0.2.1", "wrong"), "AUTH_REJECTED");
    assert_eq!(try_from(&server, "192.0.2.2, 192.0.2.1", "s3cret-bob"), "closed");
    assert_eq!(try_from(&server, "192.0.2.1, 192.0.2.2", "s3cret-bob"), "admitted");
}
