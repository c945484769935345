//! The overflow actions, windows, the waiting publish, and sharing a connection.

use std::sync::mpsc::sync_channel;

use serde_json::{Value, json};

use super::{Script, reliable, span};
use crate::engine::{Command, EmitKind};
use crate::model::{Args, PublishError};
use crate::sim::link::Dial;

const ACTIONS: [&str; 6] = ["REJECT_NEW", "DROP_OLDEST", "COALESCE", "SNAPSHOT_ONLY", "SPILL_TO_DISK", "DISCONNECT"];

fn three(action: &str, coalesce: bool) -> Value {
    json!({ "overflowAction": action, "coalesce": coalesce, "maxQueuedMessagesPerClient": 3 })
}

#[test]
fn each_action_acts_on_the_lane_that_is_behind_and_on_no_other() {
    for (action, coalesce, expected) in [
        ("REJECT_NEW", false, "1a 2b 3a REJECTED(4,3)"),
        ("REJECT_NEW", true, "3a 6b 4c REJECTED(5,1)"),
        ("DROP_OLDEST", false, "DROPPED(1,3) 4c 5d 6b"),
        ("COALESCE", false, "DROPPED(3,1) 6b 4c 5d"),
        ("SNAPSHOT_ONLY", false, "6b"),
        ("SPILL_TO_DISK", false, "1a 2b 3a 4c 5d 6b"),
        ("SPILL_TO_DISK", true, "3a 2b 4c 5d 6b"),
        ("DISCONNECT", false, "SLOW_CONSUMER"),
    ] {
        let mut script = Script::new(three(action, coalesce));
        let (slow, fast) = (script.subscriber(json!({})), script.subscriber(json!({})));
        script.control(slow, "pause");
        script.publish("abacdb");
        assert_eq!(script.got(fast), "1a 2b 3a 4c 5d 6b", "{action}");
        script.control(slow, "resume");
        assert_eq!(script.got(slow), expected, "{action}");
        let again = script.recover(slow);
        assert_eq!(script.is_same(again, slow), action != "DISCONNECT");
    }
}

#[test]
fn a_broadcast_and_a_message_for_one_client_never_replace_each_other() {
    for action in ["COALESCE", "SNAPSHOT_ONLY"] {
        let mut script = Script::new(three(action, false));
        let (client, other) = (script.subscriber(json!({})), script.subscriber(json!({})));
        script.control(client, "pause");
        for _ in 0..2 {
            script.publish("a");
            script.publish_to(client, "a").unwrap();
        }
        script.control(client, "resume");
        assert_eq!([script.got(client), script.got(other)], ["3a 4a", "1a 3a"], "{action}");
        script.emit(client, "unsubscribe", json!({}));
        assert!(matches!(script.publish_to(client, "a"), Err(PublishError::NotSubscribed(_))));
    }
}

#[test]
fn a_stalled_client_has_little_below_its_lane_and_replies_overtake_the_rest() {
    let mut script = Script::new(json!({ "maxQueuedMessagesPerClient": 500 }));
    let client = script.connect(Dial { buffer: 1000, ..Dial::FAST }, json!({}));
    script.emit(client, "subscribe", json!({}));
    script.allow(client, Some(0));
    script.send(&script.bulk(500, 1000));
    let below = script.stats().ledger.delivered;
    assert!((1..128).contains(&below), "{below} KB have left the lane");
    script.control(client, "resume");
    script.packets(client);
    script.allow(client, None);
    let packets = script.packets(client);
    assert_eq!(packets.iter().position(|packet| packet.event == "control"), Some(below as usize));
    assert_eq!(packets.len(), 501);
}

#[test]
fn the_lanes_of_one_connection_take_turns() {
    let mut script = Script::new(json!({ "topic": "*", "maxQueuedMessagesPerClient": 100 }));
    let (client, mut posts) = (script.connect(Dial::FAST, json!({})), Vec::new());
    for topic in ["x", "y"] {
        script.topic = topic;
        script.emit(client, "subscribe", json!({}));
        posts.extend(script.bulk(100, 4000));
    }
    script.packets(client);
    script.send(&posts);
    let packets = script.packets(client);
    let turns = packets.chunk_by(|one, next| one.body["metadata"]["topic"] == next.body["metadata"]["topic"]);
    // The last turn has no rival.
    assert_eq!((packets.len(), turns.rev().skip(1).map(<[_]>::len).max()), (200, Some(4)));
}

#[test]
fn a_plain_event_gets_its_turn_among_messages_that_each_fill_a_write() {
    let mut script = Script::new(json!({}));
    let client = script.connect(Dial { buffer: 1000, ..Dial::FAST }, json!({}));
    script.emit(client, "subscribe", json!({}));
    script.packets(client);
    script.allow(client, Some(0));
    script.send(&script.bulk(6, 70_000));
    let (id, kind) = (script.greetings[&client]["sid"].as_str().unwrap().into(), EmitKind::Event("plain".into()));
    let args = Args::new().json(&0).unwrap();
    script.world.commands.push(Command::Emit { client: id, args, kind, reply: sync_channel(1).0 });
    script.allow(client, None);
    assert_eq!(script.packets(client).iter().position(|packet| packet.event == "plain"), Some(1));
}

#[test]
fn a_best_effort_window_is_capped_and_never_causes_a_resend() {
    let mut script = Script::new(three("DROP_OLDEST", false));
    let client = script.subscriber(json!({ "window": 9 }));
    script.publish(".....");
    script.control(client, "retransmit");
    assert_eq!(script.got_within(client, 100_000), "1@0 2@0 3@0");
    script.ack(client, 2);
    assert_eq!(script.got(client), "4");
}

#[test]
fn a_waiting_publish_loses_nothing_under_any_action() {
    for action in ACTIONS {
        let mut script = Script::new(three(action, false));
        let client = script.subscriber(json!({ "window": 1 }));
        let outcomes = script.submit(&script.bulk(20, 10), 1000);
        assert!(outcomes.try_recv().is_err(), "{action} did not wait");
        assert_eq!(script.drain(client), span(1..=20), "{action}");
        assert_eq!((outcomes.try_recv().unwrap().len(), script.stats().overflows), (20, 0), "{action}");
    }
}

#[test]
fn a_waiting_publish_waits_until_its_timeout_and_only_for_connected_clients() {
    let mut script = Script::new(three("REJECT_NEW", false));
    let client = script.subscriber(json!({}));
    script.control(client, "pause");
    let outcomes = script.submit(&script.bulk(4, 10), 500);
    script.world.run(499);
    assert!(outcomes.try_recv().is_err());
    script.world.run(1);
    assert!(matches!(&outcomes.try_recv().unwrap()[..], [Ok(_), Ok(_), Ok(_), Err(PublishError::Refused(_))]));
    let outcomes = script.submit(&script.bulk(1, 10), 500);
    script.cut(client);
    assert!(outcomes.try_recv().is_ok());
}

#[test]
fn a_receipt_names_who_refused_and_unacknowledged_messages_fill_a_lane() {
    let mut script = Script::new(reliable(json!({ "maxQueuedMessagesPerClient": 2 })));
    let (idle, busy) = (script.subscriber(json!({})), script.subscriber(json!({})));
    script.publish("..");
    assert_eq!(script.got(busy), "1 2");
    script.ack(busy, 1);
    let [Ok(receipt), Err(PublishError::Refused(_))] = &script.publish("..")[..] else { panic!("one fits") };
    assert_eq!((receipt.admitted, json!(receipt.refused)), (1, json!([script.greetings[&idle]["sid"]])));
}
