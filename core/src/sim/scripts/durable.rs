//! When a durable consumer starts and ends, and what waits for the disk.

use std::sync::mpsc::sync_channel;

use serde_json::{Value, json};

use super::{Script, with};
use crate::engine::Command;
use crate::model::{ConsumerSnapshot, PublishError};
use crate::sim::world::Crash;

fn durable(changes: Value) -> Script {
    let policy = json!({ "deliveryMode": "AT_LEAST_ONCE", "durable": true, "maxInFlight": 4, "consumerTtlMs": 5000 });
    Script::on(json!({ "durablePath": "/journal" }), &[with(policy, changes)])
}

fn named(script: &mut Script, name: &str) -> usize {
    script.subscriber(json!({ "consumer": name }))
}

#[test]
fn a_subscriber_needs_a_name_and_each_answer_waits_for_the_disk() {
    let mut script = durable(json!({}));
    let nameless = script.subscriber(json!({}));
    assert_eq!(script.got(nameless), "CONSUMER_REQUIRED");
    script.world.storage.delay_ms = 50;
    let client = named(&mut script, "c");
    let outcomes = script.submit(&script.posts(".", "0"), 0);
    script.world.run(49);
    assert!(outcomes.try_recv().is_err() && script.packets(client).is_empty());
    assert_eq!(script.got_within(client, 1), "1@50");
    assert!(outcomes.try_recv().is_ok());
}

#[test]
fn after_a_power_cut_a_consumer_gets_what_it_had_not_acknowledged() {
    let mut script = durable(json!({}));
    let client = named(&mut script, "c");
    script.publish(".....");
    script.packets(client);
    [1, 3].into_iter().for_each(|seq| script.ack(client, seq));
    script.world.run(200);
    let id = script.ids[&2].clone();
    script.world.crash(Crash::PowerCut);
    let again = named(&mut script, "c");
    assert_eq!((&*script.drain(again), &script.ids[&2]), ("2 4 5", &id));
}

#[test]
fn retries_have_no_end() {
    let mut script = durable(json!({}));
    let client = named(&mut script, "c");
    script.publish(".");
    script.world.run(99_000);
    assert_eq!(script.got(client), ["1"; 100].join(" "));
}

#[test]
fn messages_wait_their_time_for_the_first_consumer_and_for_no_other() {
    let mut script = durable(json!({}));
    for _ in 0..2 {
        script.publish(".");
        script.world.run(3000);
    }
    let (first, second) = (named(&mut script, "first"), named(&mut script, "second"));
    script.publish(".");
    assert_eq!([script.got(first), script.got(second)], ["2 3", "3"]);
}

#[test]
fn a_consumer_ends_when_it_is_away_too_long() {
    for (away_ms, expected) in [(4999, "1"), (5200, "")] {
        let mut script = durable(json!({}));
        let client = named(&mut script, "c");
        script.publish(".");
        script.cut(client);
        script.world.run(away_ms);
        let again = named(&mut script, "c");
        assert_eq!((&*script.got(again), script.undelivered().len()), (expected, usize::from(expected.is_empty())));
    }
}

#[test]
fn a_consumer_that_unsubscribes_or_is_removed_stays_ended() {
    for by_operator in [false, true] {
        let mut script = durable(json!({}));
        let client = named(&mut script, "c");
        script.publish("..");
        if by_operator {
            let [namespace, topic, consumer] = [super::PATH, "t", "c"].map(String::from);
            let consumer = ConsumerSnapshot { namespace, topic, consumer, ..ConsumerSnapshot::default() };
            script.world.commands.push(Command::RemoveConsumer { consumer, reply: sync_channel(1).0 });
            script.world.settle();
        } else {
            script.emit(client, "unsubscribe", json!({}));
        }
        assert_eq!(script.undelivered(), [(0, 2)]);
        script.world.crash(Crash::PowerCut);
        let again = named(&mut script, "c");
        assert_eq!(script.got(again), "");
    }
}

#[test]
fn at_the_quota_a_publish_names_the_consumer_that_is_furthest_behind() {
    let mut script = durable(json!({ "maxSpillBytes": 2500 }));
    let (quick, laggard) = (named(&mut script, "quick"), named(&mut script, "laggard"));
    script.send(&script.bulk(2, 1000));
    script.drain(quick);
    let refusal = script.send(&script.bulk(1, 1000)).remove(0);
    assert!(matches!(&refusal, Err(PublishError::Limit(why)) if why.contains("laggard")), "{refusal:?}");
    script.drain(laggard);
    assert!(script.send(&script.bulk(1, 1000))[0].is_ok());
}

#[test]
fn a_consumer_that_lost_its_lane_amid_the_retained_values_gets_them_all() {
    let policy = json!({ "deliveryMode": "AT_LEAST_ONCE", "durable": true, "retain": true });
    let mut script = Script::on(json!({ "durablePath": "/journal", "resumeWindowMs": 0 }), &[policy]);
    named(&mut script, "first");
    script.publish("abc");
    let client = named(&mut script, "late");
    assert_eq!(script.got(client), "1a");
    script.cut(client);
    let again = named(&mut script, "late");
    assert_eq!(script.drain(again), "1a 2b 3c");
}
