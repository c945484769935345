//! Retained values and patterns.

use serde_json::json;

use super::Script;
use crate::model::PublishError;

#[test]
fn a_replay_obeys_the_window_and_does_not_fill_the_lane() {
    let mut script = Script::new(json!({ "retain": true, "maxQueuedMessagesPerClient": 1 }));
    let other = script.subscriber(json!({}));
    script.publish("abcda");
    script.send(&script.posts("b", "null"));
    script.publish_to(other, "c").unwrap();
    let client = script.subscriber(json!({ "window": 1 }));
    script.publish("ef");
    assert_eq!(script.got(client), "3c");
    script.ack(client, 3);
    assert_eq!(script.drain(client), "4d 5a 8e REJECTED(9,1)");
}

#[test]
fn retained_values_follow_a_reconnect_gap() {
    let mut script = Script::new(json!({ "retain": true }));
    let client = script.subscriber(json!({}));
    script.publish("aba");
    script.cut(client);
    script.publish("c");
    let again = script.recover(client);
    assert_eq!(script.got(again), "RECONNECT(1,null) 2b 3a 4c");
}

#[test]
fn a_value_that_overtook_others_and_was_lost_in_transit_is_replayed() {
    let mut script = Script::new(json!({ "retain": true, "overflowAction": "COALESCE" }));
    let client = script.subscriber(json!({ "window": 1 }));
    script.control(client, "pause");
    script.publish("abca");
    script.control(client, "resume");
    assert_eq!(script.got(client), "4a");
    let again = script.recover(client);
    assert_eq!(script.drain(again), "RECONNECT(4,null) 4a 2b 3c");
}

#[test]
fn at_the_quota_only_a_new_key_fails() {
    let mut script = Script::new(json!({ "retain": true, "maxRetainedBytes": 150 }));
    assert!(matches!(&script.publish("abca")[..], [Ok(_), Ok(_), Err(PublishError::Limit(_)), Ok(_)]));
    script.send(&script.posts("b", "null"));
    assert!(script.publish("c")[0].is_ok());
}

#[test]
fn the_most_exact_declaration_rules_and_an_unused_topic_costs_nothing() {
    let declared = [("a*", 1), ("ab*", 2), ("abc", 3)];
    let policies = declared.map(|(topic, most)| json!({ "topic": topic, "maxQueuedMessagesPerClient": most }));
    let mut script = Script::on(json!({}), &policies);
    for (topic, expected) in [("abc", "1 2 3"), ("abcd", "1 2"), ("ax", "1")] {
        script.topic = topic;
        let client = script.subscriber(json!({ "window": 9 }));
        script.publish("...");
        assert_eq!(script.got(client), expected);
        script.emit(client, "unsubscribe", json!({}));
    }
    assert_eq!(script.stats().concrete_topics, 0);
    assert!(script.publish(".")[0].as_ref().unwrap().message_id.ends_with("-4"), "an id is given twice");
}
