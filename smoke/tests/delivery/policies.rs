//! Each overflow action: against a client that really stops reading, and exactly, against one that pauses.

use std::collections::HashMap;

use streamfence::GapReason::{Dropped, Reconnect, Rejected};
use streamfence::OverflowAction::{self, Coalesce, Disconnect, DropOldest, RejectNew, SnapshotOnly, SpillToDisk};
use streamfence::client::{Client, Event, Transport};
use streamfence::{ErrorCode, Server};
use streamfence_smoke::{Peer, WsPeer};

use crate::support::*;

const TOTAL: u64 = 400;
const KEYS: u64 = 4;
const SIZE: usize = 2048;

/// Publishes far more than sockets hold to a client that reads nothing, beside one that must get every message.
fn stall(action: OverflowAction, transport: Transport) -> (Rig, Client) {
    let rig = Rig::new(best_effort(action, 16));
    let stalled = subscribe(rig.dialer().transport(transport).receive_buffer(16 * 1024), TOPIC);
    let mut fast = rig.subscriber(TOPIC);
    for number in 0..TOTAL {
        rig.publish_message(&numbered(TOPIC, number, SIZE).key((number % KEYS).to_string())).unwrap();
        fast.expect(&[Got(number)]);
    }
    let ledger = rig.lane(&fast).ledger;
    assert_eq!((ledger.offered, ledger.lost, ledger.superseded), (TOTAL, 0, 0));
    rig.log.wait(&format!("overflow {} {}", action.as_str(), stalled.id()));
    if action != Disconnect {
        let lane = rig.lane(&stalled);
        assert!(lane.queued <= 16, "{lane:?}");
        assert!(lane.ledger.delivered * SIZE as u64 <= 200 * 1024, "too much waits below the lane: {lane:?}");
    }
    (rig, stalled)
}

#[test]
fn a_stalled_client_is_told_what_it_lost() {
    for (action, reason) in [(RejectNew, Rejected), (DropOldest, Dropped)] {
        for transport in TRANSPORTS {
            let (rig, mut stalled) = stall(action, transport);
            let gaps = stalled.account_for(0..TOTAL);
            let lost: u64 = gaps.iter().map(|(count, _)| count).sum();
            assert!(lost > TOTAL / 2 && gaps.iter().all(|gap| gap.1 == reason), "{gaps:?}");
            assert_eq!(rig.settled(), [2 * TOTAL - lost, 0, lost]);
            stalled.expect_silence();
        }
    }
}

#[test]
fn a_stalled_client_ends_on_the_newest_values() {
    for (action, kept) in [(Coalesce, KEYS), (SnapshotOnly, 1)] {
        for transport in TRANSPORTS {
            let (rig, mut stalled) = stall(action, transport);
            let (mut latest, mut received) = (HashMap::new(), 0);
            while (TOTAL - kept..TOTAL).any(|newest| latest.get(&(newest % KEYS)) != Some(&newest)) {
                let number = number(&stalled.message());
                assert!(latest.insert(number % KEYS, number) < Some(number), "{number} came after a newer value");
                received += 1;
            }
            assert!(received < TOTAL / 2);
            assert_eq!(rig.settled(), [TOTAL + received, TOTAL - received, 0]);
            stalled.expect_silence();
        }
    }
}

#[test]
fn a_stalled_client_gets_everything_back_from_disk() {
    for transport in TRANSPORTS {
        let (rig, mut stalled) = stall(SpillToDisk, transport);
        assert!(rig.lane(&stalled).spilled > TOTAL / 2);
        stalled.expect_run(0..TOTAL);
        assert_eq!(rig.settled(), [2 * TOTAL, 0, 0]);
        rig.wait_for_no_spill();
    }
}

#[test]
fn a_stalled_client_is_disconnected_and_cannot_resume() {
    for transport in TRANSPORTS {
        let (rig, mut stalled) = stall(Disconnect, transport);
        rig.log.wait("disconnect SlowConsumer");
        let recovered = std::iter::repeat_with(|| stalled.event()).find_map(|event| match event {
            Event::Reconnected { recovered, .. } => Some(recovered),
            _ => None,
        });
        assert_eq!(recovered, Some(false));
        stalled.expect(&[Lost(None, Reconnect)]);
        assert!(rig.stats().losses.closed >= 16);
    }
}

#[test]
fn a_client_that_can_hear_is_told_why_it_is_disconnected() {
    let rig = Rig::new(best_effort(Disconnect, 2));
    let mut client = rig.paused(TOPIC);
    rig.send(0..2);
    client.expect_silence();
    let _ = rig.publish_message(&numbered(TOPIC, 2, 0));
    assert_eq!(client.error().code, Some(ErrorCode::SlowConsumer));
    assert!(!client.reconnected());
}

/// Offers `(number, key)` pairs to a paused lane of three, and checks what comes out.
#[track_caller]
fn behind(policy: streamfence::Namespace, keys: &[Option<&str>], expected: &[Item]) {
    let rig = Rig::new(policy);
    let mut client = rig.paused(TOPIC);
    for (number, key) in keys.iter().enumerate() {
        let message = numbered(TOPIC, number as u64, 0);
        rig.publish_message(&if let Some(key) = *key { message.key(key.to_owned()) } else { message }).unwrap();
    }
    assert_eq!(rig.stats().ledger.offered, keys.len() as u64);
    client.resume(TOPIC).unwrap();
    client.expect(expected);
    client.expect_silence();
}

#[test]
fn each_action_keeps_what_it_promises() {
    let six = [None; 6];
    behind(best_effort(RejectNew, 3), &six, &[Got(0), Got(1), Got(2), Lost(Some(3), Rejected)]);
    behind(best_effort(DropOldest, 3), &six, &[Lost(Some(3), Dropped), Got(3), Got(4), Got(5)]);
    behind(best_effort(SnapshotOnly, 3), &[Some("a"), Some("b"), None], &[Got(2)]);
    behind(best_effort(SpillToDisk, 3), &six, &[0, 1, 2, 3, 4, 5].map(Got));
}

#[test]
fn coalescing_replaces_in_place() {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(Some);
    behind(best_effort(Coalesce, 3), &[a, b, a, None, None], &[Got(2), Got(1), Got(4)]);
    behind(best_effort(Coalesce, 3), &[a, b, c, d, b], &[Lost(Some(1), Dropped), Got(4), Got(2), Got(3)]);
    let refusing = best_effort(RejectNew, 3).coalesce(true);
    behind(refusing, &[a, b, c, d, a], &[Got(4), Got(1), Got(2), Lost(Some(1), Rejected)]);
    // Nothing is replaced once the lane has messages on disk.
    behind(best_effort(SpillToDisk, 2).coalesce(true), &[a, a, b, c, a], &[1, 2, 3, 4].map(Got));
}

#[test]
fn a_broadcast_and_a_private_message_never_replace_each_other() {
    for action in [Coalesce, SnapshotOnly] {
        let rig = Rig::new(best_effort(action, 8));
        let mut client = rig.paused(TOPIC);
        for number in 0..4 {
            let message = numbered(TOPIC, number, 0).key("k");
            rig.offer(if number % 2 == 0 { message } else { message.to(client.id().to_owned()) });
        }
        client.resume(TOPIC).unwrap();
        client.expect(&[Got(2), Got(3)]);
    }
}

#[test]
fn the_byte_limit_fills_a_lane_too() {
    let rig = Rig::new(best_effort(DropOldest, 100).max_queued_bytes_per_client(1000));
    let mut client = rig.paused(TOPIC);
    rig.send_sized(0..3, 300);
    rig.send_sized(3..4, 600);
    client.resume(TOPIC).unwrap();
    client.expect(&[Lost(Some(2), Dropped), Got(2), Got(3)]);
}

#[test]
fn a_burst_that_the_socket_takes_is_whole_under_every_policy() {
    for action in [RejectNew, DropOldest, Coalesce, SnapshotOnly, SpillToDisk, Disconnect] {
        let rig = Rig::new(best_effort(action, 2));
        let mut client = rig.subscriber(TOPIC);
        rig.send(0..50);
        client.expect_run(0..50);
    }
}

#[test]
fn answers_overtake_a_backlog_and_lanes_take_turns() {
    let rig = Rig::new(best_effort(RejectNew, 1000).topic("u").max_queued_bytes_per_client(8 << 20));
    let mut client = subscribe(rig.dialer().receive_buffer(16 * 1024), TOPIC);
    rig.send_sized(0..1000, SIZE);
    client.subscribe("u").unwrap();
    assert!(rig.lane(&client).queued > 500, "the answer waited for the backlog");
    rig.offer(numbered("u", 0, 0));
    let place = std::iter::repeat_with(|| client.message()).position(|message| message.topic == "u");
    assert!(place < Some(500), "the other lane waited until {place:?}");
}

#[test]
fn the_largest_holder_goes_at_the_memory_limit() {
    let policy = best_effort(RejectNew, 10_000).max_queued_bytes_per_client(512 << 10);
    let rig = Rig::with(Server::builder().namespace(policy.topic("u.*")).max_outbound_buffer_bytes(1 << 20));
    let mut fast = rig.subscriber(TOPIC);
    let mut hoarder = WsPeer::connect_narrow(rig.local_addr());
    hoarder.join(NS);
    for topic in ["u.0", "u.1", "u.2", "u.3"] {
        hoarder.emit(NS, "subscribe", serde_json::json!({ "topic": topic }));
        hoarder.recv();
    }
    for number in 0..200 {
        rig.publish_message(&numbered(&format!("u.{}", number % 4), number, 10_000)).unwrap();
        rig.send(number..number + 1);
        fast.expect(&[Got(number)]);
    }
    rig.log.wait("disconnect SlowConsumer");
    assert!(rig.snapshot(0).unwrap().outbound_bytes <= 1 << 20);
}
