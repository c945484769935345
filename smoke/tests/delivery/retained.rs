//! Retained values and topic patterns.

use std::collections::BTreeMap;

use streamfence::GapReason::Reconnect;
use streamfence::OverflowAction::{DropOldest, RejectNew};
use streamfence::client::{Client, Subscription};
use streamfence::{ErrorCode, Message, Namespace, PublishError, Server};
use streamfence_smoke::wait_until;

use crate::support::*;

fn set(rig: &Rig, key: &str, number: u64) {
    rig.offer(numbered(TOPIC, number, 0).key(key.to_owned()));
}

fn values(client: &mut Client, count: usize) -> Vec<(String, u64)> {
    let messages = (0..count).map(|_| client.message()).inspect(|message| message.done());
    let values: BTreeMap<_, _> = messages.map(|message| (message.key.clone().unwrap(), number(&message))).collect();
    values.into_iter().collect()
}

#[test]
fn a_new_subscriber_first_gets_the_latest_value_of_each_key() {
    let rig = Rig::new(best_effort(RejectNew, 64).retain(true));
    let other = rig.subscriber(TOPIC);
    for (number, key) in ["a", "b", "a", "gone"].into_iter().enumerate() {
        set(&rig, key, number as u64);
    }
    rig.offer(Message::json(NS, TOPIC, &()).unwrap().key("gone"));
    rig.offer(numbered(TOPIC, 9, 0).key("private").to(other.id().to_owned()));
    other.close().unwrap();

    let mut client = rig.subscriber(TOPIC);
    assert_eq!(values(&mut client, 2), [("a".into(), 2), ("b".into(), 1)]);
    client.expect_silence();
    set(&rig, "b", 4);
    client.expect(&[Got(4)]);
}

#[test]
fn the_replay_obeys_the_window_and_does_not_fill_the_lane() {
    for policy in [best_effort(RejectNew, 4), reliable(2).max_queued_messages_per_client(4)] {
        let rig = Rig::new(policy.retain(true));
        (0..100).for_each(|number| set(&rig, &number.to_string(), number));
        let mut client = rig.subscriber(Subscription::new(TOPIC).window(2));
        let held = [client.message(), client.message()];
        client.expect_silence();
        set(&rig, "live", 100);
        held[1].done_cumulative();
        let mut numbers: Vec<_> = values(&mut client, 99).into_iter().map(|(_, number)| number).collect();
        numbers.extend(held.iter().map(number));
        numbers.sort();
        assert_eq!(numbers, (0..=100).collect::<Vec<_>>());
        client.expect_silence();
        assert_eq!(rig.settled()[2], 0);
    }
}

#[test]
fn a_key_that_changes_during_the_replay_ends_on_its_newest_value() {
    let rig = Rig::new(best_effort(RejectNew, 64).retain(true));
    let keys = ["a", "b", "c", "d"];
    keys.iter().for_each(|key| set(&rig, key, 0));
    let mut client = rig.subscriber(Subscription::new(TOPIC).window(1));
    keys.iter().for_each(|key| set(&rig, key, 1));
    rig.offer(numbered(TOPIC, 2, 0).key("end"));
    let mut latest = BTreeMap::new();
    while !latest.contains_key("end") {
        latest.extend(values(&mut client, 1));
    }
    client.expect_silence();
    assert_eq!(keys.map(|key| latest[key]), [1; 4]);
}

#[test]
fn the_values_come_again_after_a_reconnect_gap() {
    let rig = Rig::new(best_effort(RejectNew, 64).retain(true));
    let mut client = rig.subscriber(TOPIC);
    set(&rig, "a", 1);
    client.expect(&[Got(1)]);
    rig.lose(&mut client);
    assert!(client.reconnected());
    client.expect(&[Lost(None, Reconnect), Got(1)]);
}

#[test]
fn a_new_key_fails_at_the_retained_limit() {
    let rig = Rig::new(best_effort(RejectNew, 64).retain(true).max_retained_bytes(10_000));
    let publish = |key| rig.publish_message(&numbered(TOPIC, 0, 4000).key(key));
    assert!(publish("a").is_ok() && publish("b").is_ok());
    assert!(matches!(publish("c"), Err(PublishError::Limit(why)) if why.contains("maxRetainedBytes")));
    publish("a").unwrap();
    rig.offer(Message::json(NS, TOPIC, &()).unwrap().key("a"));
    publish("c").unwrap();
}

#[test]
fn an_exact_name_wins_over_a_pattern_and_a_longer_pattern_over_a_shorter() {
    let limits = [("*", 1), ("orders.*", 2), ("orders.eu.*", 3), ("orders.eu.big", 4)];
    let policy = |(topic, limit)| Namespace::new(NS).topic(topic).max_queued_messages_per_client(limit);
    let rig = Rig::with(limits.map(policy).into_iter().fold(Server::builder(), |builder, it| builder.namespace(it)));
    let mut client = rig.client();
    for (topic, limit) in [("other", 1), ("orders.us", 2), ("orders.eu.small", 3), ("orders.eu.big", 4)] {
        assert_eq!(client.subscribe(Subscription::new(topic).window(9)).unwrap().window, Some(limit), "{topic}");
    }
    rig.offer(numbered("orders.uk", 0, 0));
    rig.offer(numbered("orders.us", 1, 0));
    assert_eq!(client.message().topic, "orders.us");
    let metrics = rig.metrics().unwrap();
    assert!(metrics.contains(r#"wsserver_messages_published_total{namespace="/feed",topic="orders.*"} 2"#));
    assert!(!metrics.contains("orders.us"));
}

#[test]
fn a_concrete_topic_that_nothing_refers_to_is_freed_and_its_ids_do_not_repeat() {
    let rig = Rig::new(Namespace::new(NS).topic("t.*").overflow_action(DropOldest));
    let mut client = rig.client();
    let mut ids = Vec::new();
    for round in 0..2 {
        for topic in (0..100).map(|number| format!("t.{number}")) {
            client.subscribe(&topic).unwrap();
            rig.offer(numbered(&topic, round, 0));
            ids.push((topic, client.message().id));
        }
        rig.offer(numbered("t.unheard", 0, 0));
        assert_eq!(rig.stats().concrete_topics, 100);
        (0..100).for_each(|number| client.unsubscribe(&format!("t.{number}")).unwrap());
        wait_until("the topics to go", || rig.stats().concrete_topics == 0);
    }
    assert_eq!(ids.iter().collect::<std::collections::HashSet<_>>().len(), 200);
}

#[test]
fn subscriptions_are_limited() {
    let rig = Rig::with(Server::builder().max_subscriptions_per_client(2).namespace(Namespace::new(NS).topic("*")));
    let mut client = rig.subscriber("a");
    assert!(matches!(refusal(client.subscribe("x".repeat(256))), ErrorCode::LimitExceeded | ErrorCode::BadRequest));
    client.subscribe("b").unwrap();
    assert_eq!(refusal(client.subscribe("c")), ErrorCode::LimitExceeded);
    client.subscribe("b").unwrap();
}
