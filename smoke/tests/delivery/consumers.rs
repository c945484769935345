//! Lanes that belong to a name and outlive their clients.

use streamfence::GapReason::Reconnect;
use streamfence::client::Subscription;
use streamfence::{AuthMode, ErrorCode, Server};
use streamfence_smoke::wait_until;

use crate::support::*;

fn worker() -> Subscription {
    Subscription::new(TOPIC).consumer("worker")
}

#[test]
fn a_consumer_survives_a_goodbye_and_ends_on_unsubscribe() {
    let rig = Rig::new(reliable(2));
    let mut first = rig.subscriber(worker());
    rig.send(0..2);
    first.hold(0..2)[0].done();
    first.close().unwrap();
    rig.send(2..4);
    wait_until("the consumer to be away", || {
        rig.consumers().unwrap().iter().any(|it| !it.connected && it.backlog == 3)
    });

    let mut second = rig.client();
    assert!(second.subscribe(worker()).unwrap().resumed);
    second.expect_run(1..4);
    second.unsubscribe(TOPIC).unwrap();
    assert_eq!((rig.settled(), rig.consumers().unwrap().len()), ([4, 0, 0], 0));
    assert!(!second.subscribe(worker()).unwrap().resumed);
}

#[test]
fn the_newer_connection_takes_a_consumer_over_for_good() {
    let rig = Rig::new(reliable(2));
    let mut old = rig.subscriber(worker());
    rig.send(0..3);
    let stale = old.hold(0..2);
    let mut new = rig.subscriber(worker());
    let told = old.error();
    assert_eq!((told.code, told.topic.as_deref()), (Some(ErrorCode::ConsumerReplaced), Some(TOPIC)));

    stale[1].done_cumulative();
    old.expect_silence();
    old.drop_connection();
    old.reconnected();
    old.expect_silence();
    assert_eq!(rig.stats().ledger.delivered, 0);
    new.expect_run(0..3);
}

#[test]
fn a_consumer_is_found_again_after_a_lost_connection() {
    let rig = Rig::new(reliable(2));
    let mut client = rig.subscriber(worker());
    rig.lose(&mut client);
    rig.send(0..3);
    client.reconnected();
    client.expect_run(0..3);
    client.expect_silence();
    assert_eq!((rig.settled(), rig.stats().lanes), ([3, 0, 0], 1));
}

#[test]
fn a_consumer_expires() {
    let rig = Rig::with(Server::builder().resume_window_ms(50).namespace(reliable(1)));
    let mut client = rig.subscriber(worker());
    rig.send(0..2);
    client.hold(0..1);
    client.drop_connection();
    assert_eq!(rig.log.wait("undelivered"), "undelivered 2 [0, 1]");
    assert!(rig.consumers().unwrap().is_empty());
    client.reconnected();
    client.expect(&[Lost(None, Reconnect)]);
}

#[test]
fn a_consumer_belongs_to_its_principal() {
    let tokens = [("alice", "alice's token"), ("bob", "bob's token")];
    let rig = Rig::with(Server::builder().auth_mode(AuthMode::Token).static_tokens(tokens).namespace(reliable(1)));
    let alice = subscribe(rig.dialer().token("alice's token"), worker());
    rig.send(0..1);
    alice.close().unwrap();

    let mut bob = rig.client();
    assert_eq!(refusal(bob.subscribe(worker())), ErrorCode::AuthRejected);
    assert!(!bob.subscribe(worker().token("bob's token")).unwrap().resumed);
    bob.expect_silence();
    let mut alice = rig.client();
    alice.authenticate("alice's token").unwrap();
    assert!(alice.subscribe(worker()).unwrap().resumed);
    alice.hold(0..1);

    // The token that `authenticate` brought serves for the next connection too.
    alice.drop_connection();
    assert!(alice.reconnected());
    alice.expect(&[Got(0)]);
}

#[test]
fn consumers_are_limited_and_can_be_removed() {
    let rig = Rig::new(reliable(1).max_consumers(1));
    rig.subscriber(worker()).close().unwrap();
    rig.send(0..1);
    let mut client = rig.client();
    let other = Subscription::new(TOPIC).consumer("other");
    assert_eq!(refusal(client.subscribe(other.clone())), ErrorCode::LimitExceeded);
    assert_eq!([(); 2].map(|()| rig.remove_consumer(NS, TOPIC, None, "worker").unwrap()), [true, false]);
    assert_eq!(rig.log.wait("undelivered"), "undelivered 1 [0]");
    client.subscribe(other).unwrap();
}
