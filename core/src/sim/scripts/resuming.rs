//! Coming back by `pid` or by a consumer's name, and not being able to.

use serde_json::json;

use super::{PATH, Script, reliable};
use crate::sim::link::Dial;

#[test]
fn a_lane_waits_for_the_resume_window_and_no_longer() {
    for (consumer, away_ms, expected) in
        [(None, 4999, "1 2"), (None, 5000, ""), (Some("c"), 4999, "1 2"), (Some("c"), 5000, "")]
    {
        let mut script = Script::on(json!({ "resumeWindowMs": 5000 }), &[reliable(json!({}))]);
        let client = script.subscriber(json!({ "consumer": consumer }));
        script.publish(".");
        script.cut(client);
        script.publish(".");
        script.world.run(away_ms);
        let again =
            if consumer.is_some() { script.subscriber(json!({ "consumer": "c" })) } else { script.recover(client) };
        assert_eq!(script.got(again), expected);
        assert_eq!(script.undelivered(), if expected.is_empty() { &[(5000, 2)][..] } else { &[] });
    }
}

#[test]
fn a_deliberate_disconnect_ends_all_lanes_but_the_named() {
    for (consumer, closed, expected) in [(None, 1, ""), (Some("c"), 0, "1")] {
        let mut script = Script::new(reliable(json!({})));
        let client = script.subscriber(json!({ "consumer": consumer }));
        script.publish(".");
        script.link(client).outbox.push(format!("41{PATH},"));
        script.world.settle();
        assert_eq!(script.stats().losses.closed, closed);
        let again = script.recover(client);
        script.emit(again, "subscribe", json!({ "consumer": consumer }));
        assert_eq!((script.is_same(again, client), &*script.got(again)), (false, expected));
    }
}

#[test]
fn what_no_pong_has_confirmed_becomes_a_gap_without_a_count() {
    let mut script = Script::new(json!({}));
    let client = script.subscriber(json!({}));
    script.publish(".");
    script.world.run(20_000);
    script.publish(".");
    script.cut(client);
    script.publish(".");
    let again = script.recover(client);
    assert_eq!(script.got(again), "RECONNECT(2,null) 3");
}

#[test]
fn a_gap_comes_again_until_a_later_ack_confirms_it() {
    let mut script = Script::new(reliable(json!({ "maxQueuedMessagesPerClient": 2 })));
    let first = script.subscriber(json!({}));
    script.publish("...");
    assert_eq!(script.drain(first), "1 2 REJECTED(3,1)");
    script.publish("..");
    let second = script.recover(first);
    assert_eq!(script.got(second), "REJECTED(3,1) 4 5");
    script.ack(second, 4);
    let third = script.recover(second);
    assert_eq!(script.got(third), "5");
}

#[test]
fn the_newer_connection_takes_a_consumer_over() {
    let mut script = Script::new(reliable(json!({})));
    let older = script.subscriber(json!({ "consumer": "c" }));
    script.publish(".");
    let newer = script.subscriber(json!({ "consumer": "c" }));
    script.publish(".");
    assert_eq!([script.got(older), script.got(newer)], ["1 CONSUMER_REPLACED", "1 2"]);
}

#[test]
fn a_protected_lane_is_held_until_a_token_proves_its_principal() {
    let mut script = Script::on(json!({ "authMode": "TOKEN" }), &[reliable(json!({}))]);
    let ann = script.subscriber(json!({ "consumer": "c", "token": "ann-token" }));
    script.publish(".");
    script.cut(ann);
    let bob = script.subscriber(json!({ "consumer": "c", "token": "bob-token" }));
    let unproven = script.recover(ann);
    script.emit(unproven, "subscribe", json!({ "token": "bob-token" }));
    assert_eq!([script.got(bob), script.got(unproven)], ["", "AUTH_REJECTED"]);
    script.emit(unproven, "subscribe", json!({ "token": "ann-token" }));
    assert_eq!(script.got(unproven), "1");
}

#[test]
fn the_pid_of_a_client_that_has_no_token_yet_starts_a_new_session() {
    let mut script = Script::on(json!({ "authMode": "TOKEN" }), &[json!({})]);
    let client = script.connect(Dial::FAST, json!({}));
    let again = script.recover(client);
    assert!(!script.is_same(again, client));
}

#[test]
fn at_either_limit_the_client_that_is_longest_away_goes_first() {
    for limit in [json!({ "maxConnections": 2 }), json!({ "maxOutboundBufferBytes": 100_000 })] {
        let mut script = Script::on(limit, &[json!({ "topic": "*" })]);
        let clients = ["x", "y"].map(|topic| script.subscriber(json!({ "topic": topic })));
        for (client, topic) in [(clients[1], "y"), (clients[0], "x")] {
            script.cut(client);
            script.topic = topic;
            script.send(&script.bulk(1, 60_000));
            script.world.run(10);
        }
        script.connect(Dial::FAST, json!({}));
        let left: Vec<_> = script.world.snapshot.lanes.iter().map(|lane| &*lane.topic).collect();
        assert_eq!(left, ["x"]);
    }
}
