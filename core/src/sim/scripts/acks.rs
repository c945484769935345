//! The ack timer, retries, giving up, and outcomes.

use serde_json::json;

use super::{Script, reliable};
use crate::sim::link::Dial;

#[test]
fn only_the_oldest_is_resent_with_a_timeout_that_grows_up_to_a_minute() {
    let mut script = Script::new(reliable(json!({ "retryBackoff": 10.0, "maxRetries": 3 })));
    let client = script.subscriber(json!({}));
    script.publish("...");
    let expected = "1@0 2@0 1@1000 1@11000 1@71000 RETRY_EXHAUSTED(1,1)@131000 3@131000 2@132000";
    assert_eq!(script.got_within(client, 132_000), expected);
}

#[test]
fn the_timer_runs_from_when_a_message_became_the_oldest() {
    let mut script = Script::new(reliable(json!({ "maxInFlight": 4 })));
    let client = script.subscriber(json!({}));
    script.publish("....");
    script.packets(client);
    for seq in [1, 2, 4] {
        assert_eq!(script.got_within(client, if seq == 4 { 500 } else { 999 }), "");
        script.ack(client, seq);
    }
    assert_eq!(script.got_within(client, 600), "3@2998");
}

#[test]
fn the_timer_runs_from_the_write() {
    let mut script = Script::new(reliable(json!({})));
    let client = script.connect(Dial { buffer: 100, ..Dial::FAST }, json!({}));
    script.emit(client, "subscribe", json!({}));
    script.allow(client, Some(0));
    script.send(&script.bulk(1, 1000));
    script.world.run(5000);
    script.allow(client, None);
    assert_eq!(script.got_within(client, 1000), "1@5000 1@6000");
}

#[test]
fn the_timer_of_a_retry_runs_from_its_write_too() {
    let mut script = Script::new(reliable(json!({})));
    let client = script.connect(Dial { buffer: 100, ..Dial::FAST }, json!({}));
    script.emit(client, "subscribe", json!({}));
    script.send(&script.bulk(2, 1000));
    script.packets(client);
    script.allow(client, Some(0));
    script.world.run(1000);
    script.control(client, "resume");
    script.world.run(4000);
    script.allow(client, None);
    assert_eq!(script.got_within(client, 1000), "1@5000 1@6000");
}

#[test]
fn a_pause_stops_the_timer_and_a_retransmit_resends_the_window() {
    let mut script = Script::new(reliable(json!({})));
    let client = script.subscriber(json!({}));
    script.publish("...");
    script.world.run(900);
    script.control(client, "pause");
    assert_eq!(script.got_within(client, 9100), "1@0 2@0");
    script.control(client, "resume");
    assert_eq!(script.got_within(client, 1500), "1@11000");
    script.control(client, "retransmit");
    assert_eq!(script.got(client), "1 2");
}

#[test]
fn a_message_is_given_up_only_when_its_client_proves_to_be_alive() {
    for legacy in [false, true] {
        let mut script = Script::new(reliable(json!({})));
        let client = script.connect(Dial { legacy, ..Dial::FAST }, json!({}));
        script.emit(client, "subscribe", json!({}));
        script.link(client).keeps_heartbeat = false;
        script.publish(".");
        assert_eq!(script.got_within(client, 10_000), "1@0 1@1000 1@2000");
        assert_eq!(script.link(client).pings, if legacy { &[][..] } else { &[3000] });
        script.link(client).outbox.push(if legacy { "2" } else { "3" }.into());
        assert_eq!(script.got_within(client, 0), "RETRY_EXHAUSTED(1,1)@10000");
    }
}

#[test]
fn the_answer_to_an_earlier_ping_proves_nothing() {
    let mut script = Script::on(json!({ "pingIntervalMs": 1500 }), &[reliable(json!({}))]);
    let client = script.subscriber(json!({}));
    script.link(client).keeps_heartbeat = false;
    script.publish(".");
    script.world.run(4000);
    script.link(client).outbox.push("3".into());
    assert_eq!(script.got_within(client, 0), "1@0 1@1000 1@2000");
}

#[test]
fn a_dead_connection_never_uses_up_a_lane() {
    let mut script = Script::new(reliable(json!({})));
    let client = script.subscriber(json!({}));
    script.link(client).vanish();
    script.publish("...");
    script.world.run(100_000);
    let again = script.recover(client);
    assert_eq!(script.drain(again), "1 2 3");
}

#[test]
fn a_gap_that_was_never_sent_is_not_confirmed_by_an_ack() {
    let mut script = Script::new(reliable(json!({})));
    let client = script.subscriber(json!({}));
    script.publish("..");
    script.link(client).keeps_heartbeat = false;
    script.emit(client, "control", json!({ "action": "window", "window": 1 }));
    script.control(client, "retransmit");
    assert_eq!(script.got_within(client, 3000), "1@0 2@0 1@0 1@1000 1@2000");
    script.link(client).outbox.push("3".into());
    script.ack(client, 2);
    assert_eq!(script.got(client), "RETRY_EXHAUSTED(1,1)");
}

#[test]
fn the_outcome_topic_tells_each_fate() {
    let mut script = Script::on(json!({}), &[reliable(json!({ "outcomeTopic": "o" })), json!({ "topic": "o" })]);
    let (client, back_end) =
        (script.subscriber(json!({ "consumer": "c" })), script.subscriber(json!({ "topic": "o" })));
    script.publish("...");
    script.packets(client);
    script.ack(client, 1);
    assert_eq!(script.got_within(client, 3000), "3@0 2@1000 2@2000 RETRY_EXHAUSTED(2,1)@3000");
    script.emit(client, "unsubscribe", json!({}));
    let expected = [(1, "ACKED"), (2, "RETRY_EXHAUSTED"), (3, "CLOSED")].map(|(seq, outcome)| {
        json!({ "topic": "t", "messageId": script.ids[&seq], "principal": null, "consumer": "c", "outcome": outcome })
    });
    let heard: Vec<_> = script.packets(back_end)[1..].iter().map(|packet| packet.body["payload"].clone()).collect();
    assert_eq!((&heard[..], script.undelivered()), (&expected[..], vec![(3000, 1)]));
}
