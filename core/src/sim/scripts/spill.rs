//! The spill log, its quota, and a slow or failing disk.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Script, reliable, span, with};
use crate::engine::Command;
use crate::model::{Batch, Content, DisconnectReason, JournalReply, LogName, Notice, StoreReply, Time};
use crate::sim::link::Dial;
use crate::sim::world::Crash;
use crate::store::Faults;

fn spilling(changes: Value) -> Value {
    with(json!({ "overflowAction": "SPILL_TO_DISK", "maxQueuedMessagesPerClient": 2 }), changes)
}

fn paused(script: &mut Script) -> usize {
    let client = script.subscriber(json!({}));
    script.control(client, "pause");
    client
}

#[test]
fn a_message_is_written_once_and_its_segment_goes_with_the_last_lane() {
    let mut script = Script::new(spilling(json!({})));
    let clients = [paused(&mut script), paused(&mut script)];
    script.send(&script.bulk(10, 1000));
    for client in clients {
        let [(path, 8000..11_000)] = &script.world.storage.segments()[..] else { panic!("one copy is on disk") };
        assert!(path.ends_with("t/00000001.spill"), "{path:?}");
        script.control(client, "resume");
        assert_eq!(script.got(client), span(1..=10));
    }
    assert_eq!(script.world.storage.segments(), []);
}

#[test]
fn a_new_value_never_overtakes_an_older_one_that_has_been_on_disk() {
    let mut script = Script::new(spilling(json!({ "coalesce": true, "maxQueuedMessagesPerClient": 4 })));
    let client = script.subscriber(json!({ "window": 1 }));
    script.publish("zbcdaea");
    for seq in 1..=3 {
        script.packets(client);
        script.ack(client, seq);
    }
    script.publish("a");
    assert_eq!(script.drain(client), "4d 5a 6e 8a");
}

#[test]
fn a_gap_from_the_cluster_does_not_let_one_lane_spill_ahead_of_another() {
    const FIRST_LANE: u64 = 1 << 32;
    let mut script = Script::new(spilling(json!({})));
    let (empty, full) = (script.subscriber(json!({})), paused(&mut script));
    script.publish("..");
    script.control(empty, "pause");
    let arrived = |first_seq| {
        let mut batch = Batch::new(0, first_seq, Time::default(), None);
        (0..2).for_each(|_| batch.push(Content { json: "0", ..Content::default() }));
        let log = Arc::new(LogName { family: 0, namespace: super::PATH.into(), topic: "t".into() });
        JournalReply::Arrived { log, batch: batch.into(), ticket: None, target: None, consumers: None }
    };
    let replies = [arrived(3), arrived(5), JournalReply::Missed { hold: FIRST_LANE, seq: 7, count: Some(1) }];
    script.world.commands.push(Command::Store(replies.map(StoreReply::Journal).into()));
    script.world.settle();
    [empty, full].into_iter().for_each(|client| script.control(client, "resume"));
    assert_eq!([script.got(empty), script.got(full)], [span(1..=6) + " DROPPED(7,1)", span(1..=6)]);
}

#[test]
fn the_leftovers_of_a_crash_go_at_the_next_start() {
    let mut script = Script::new(spilling(json!({})));
    paused(&mut script);
    script.publish("...");
    let before = script.world.storage.segments().len();
    script.world.crash(Crash::Kill);
    assert_eq!((before, script.world.storage.segments().len()), (1, 0));
}

#[test]
fn at_the_quota_a_best_effort_lane_loses_its_oldest_and_a_reliable_one_refuses() {
    let policy = spilling(json!({ "maxSpillBytes": 3500 }));
    for (policy, expected) in
        [(policy.clone(), "1 2 SPILL_LIMIT(3,3) 6 7 8"), (reliable(policy), "1 2 3 4 5 SPILL_LIMIT(6,3)")]
    {
        let mut script = Script::new(policy);
        let client = paused(&mut script);
        script.send(&script.bulk(8, 1000));
        script.control(client, "resume");
        assert_eq!(script.drain(client), expected);
    }
}

#[test]
fn a_failing_disk_loses_nothing_that_a_reliable_lane_took() {
    let mut script = Script::new(reliable(spilling(json!({}))));
    let client = paused(&mut script);
    script.world.storage.disk.set_faults(Faults { writes: true, ..Faults::default() });
    assert!(script.publish("...").iter().all(Result::is_ok) && script.publish(".")[0].is_err());
    script.world.storage.disk.set_faults(Faults::default());
    script.world.run(100);
    script.publish(".");
    script.control(client, "resume");
    assert_eq!(script.drain(client), "1 2 3 SPILL_LIMIT(4,1) 5");
}

#[test]
fn a_slow_disk_holds_up_the_publishers_of_that_topic_alone() {
    let mut script = Script::on(json!({}), &[json!({ "topic": "other" }), spilling(json!({}))]);
    paused(&mut script);
    script.world.storage.delay_ms = 100;
    script.send(&script.bulk(12, 500_000));
    assert_eq!(script.world.engine.take_congestion(), Some(vec![1]));
    script.world.run(100);
    assert_eq!(script.world.engine.take_congestion(), Some(vec![]));
}

#[test]
fn a_publisher_that_was_held_for_the_disk_still_times_out() {
    let policy = spilling(json!({ "allowClientPublish": true, "maxQueuedBytesPerClient": 1 << 21 }));
    let mut script = Script::on(json!({ "pingIntervalMs": 100, "pingTimeoutMs": 100 }), &[policy]);
    paused(&mut script);
    let publisher = script.connect(Dial::FAST, json!({}));
    script.world.storage.delay_ms = 50;
    script.send(&script.bulk(7, 1 << 20));
    script.emit(publisher, "publish", json!({ "payload": 0 }));
    script.link(publisher).vanish();
    script.world.run(1000);
    let timed_out =
        |(_, notice): &(u64, Notice)| matches!(notice, Notice::Disconnect(_, DisconnectReason::PingTimeout));
    assert!(script.world.notices.iter().any(timed_out));
}
