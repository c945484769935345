//! The application's token validator.

use std::sync::{Mutex, mpsc};

use serde_json::json;
use streamfence::{AuthDecision, Server, TokenRequest};
use streamfence_smoke::{PATIENCE, Peer, WsPeer};

use crate::support::*;

fn validated_by(validator: impl Fn(&TokenRequest) -> AuthDecision + Send + Sync + 'static) -> Server {
    let topics = "topicPolicies: [{namespace: /feed, topics: [news, paid], allowClientPublish: true}]";
    builder(&[TOKENS, topics]).token_validator(validator).start().unwrap()
}

#[test]
fn it_decides_by_token_namespace_and_topic() {
    let server = validated_by(|request| match (request.token, request.namespace, request.topic) {
        ("ticket", "/feed", None | Some("news")) => AuthDecision::accept("carol"),
        _ => AuthDecision::reject("the database says no"),
    });
    assert_eq!(try_token(&server, "other"), "AUTH_REJECTED");
    let mut carol = member(&server, "ticket");
    assert_eq!(carol.subscribe("news"), "subscribed");
    assert_eq!(server.snapshot(1).unwrap().lanes[0].principal.as_deref(), Some("carol"));
    assert_eq!(carol.ask("publish", json!({ "topic": "paid", "payload": 1 })), "AUTH_REJECTED");
    carol.emit(FEED, "subscribe", json!({ "topic": "paid" }));
    let refusal = carol.recv();
    assert!(refusal.contains("AUTH_REJECTED") && !refusal.contains("database"), "{refusal}");
}

#[test]
fn while_it_blocks_its_client_gets_nothing_and_others_are_served() {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let server = validated_by(move |request| {
        if request.token == "slow" && request.topic == Some("news") {
            enter.send(()).unwrap();
            let _ = released.lock().unwrap().recv_timeout(PATIENCE);
        }
        AuthDecision::accept(request.token)
    });
    let mut slow = member(&server, "slow");
    slow.emit(FEED, "subscribe", json!({ "topic": "news" }));
    slow.emit(FEED, "unsubscribe", json!({ "topic": "news" }));
    entered.recv_timeout(PATIENCE).unwrap();

    for token in ["quick", "s3cret-alice"] {
        let mut other = member(&server, token);
        assert_eq!(other.subscribe("news"), "subscribed");
        assert_eq!(publish(&server, "news", token).admitted, 1);
        assert_eq!(other.payload(), token);
        assert_eq!(other.ask("unsubscribe", json!({ "topic": "news" })), "unsubscribed");
    }
    drop(release);
    assert_eq!([slow.outcome(), slow.outcome()], ["subscribed", "unsubscribed"]);
}

#[test]
fn a_panic_refuses_the_client_and_the_next_is_still_asked() {
    let server = validated_by(|request| {
        assert_ne!(request.token, "poison");
        AuthDecision::accept("carol")
    });
    for _ in 0..10 {
        assert_eq!(try_token(&server, "poison"), "AUTH_REJECTED");
    }
    assert_eq!(try_token(&server, "ticket"), "admitted");
}

#[test]
fn a_late_answer_does_not_admit_the_next_client() {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let server = validated_by(move |_| {
        enter.send(()).unwrap();
        let _ = released.lock().unwrap().recv_timeout(PATIENCE);
        AuthDecision::accept("carol")
    });
    let mut peer = WsPeer::connect(server.local_addr());
    peer.send(r#"40/feed,{"token":"ticket"}"#);
    entered.recv_timeout(PATIENCE).unwrap();
    peer.send("1");
    peer.recv_to_end();

    let mut stranger = guest(server.local_addr());
    drop(release);
    assert_eq!(try_token(&server, "ticket"), "admitted");
    assert_eq!(stranger.subscribe("news"), "AUTH_REJECTED");
}

#[test]
fn an_answer_counts_for_its_own_question_only() {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let topics = "topicPolicies: [{namespace: /feed, topic: news}, {namespace: /admin, topic: news}]";
    let validator = move |request: &TokenRequest| {
        if request.topic.is_some() {
            enter.send(()).unwrap();
            let _ = released.lock().unwrap().recv_timeout(PATIENCE);
        }
        if request.namespace == FEED { AuthDecision::accept("carol") } else { AuthDecision::reject("no admin") }
    };
    let server = builder(&[TOKENS, topics]).token_validator(validator).start().unwrap();
    let mut carol = WsPeer::connect(server.local_addr());
    carol.join("/admin");
    carol.send(r#"40/feed,{"token":"ticket"}"#);
    let pid = carol.recv_json()["pid"].take();
    carol.emit(FEED, "subscribe", json!({ "topic": "news" }));
    carol.emit("/admin", "authenticate", json!({ "token": "ticket" }));
    entered.recv_timeout(PATIENCE).unwrap();

    // Another connection takes over the client that asked, so its request is never tried again.
    let mut successor = WsPeer::connect(server.local_addr());
    assert_eq!(successor.enter(json!({ "pid": pid, "token": "ticket" })), "admitted");
    assert_eq!(carol.recv(), "41/feed,");
    drop(release);
    assert_eq!(carol.outcome(), "AUTH_REJECTED");
}
