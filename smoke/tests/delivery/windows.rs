//! Windows, acks and `control` requests.

use streamfence::ErrorCode;
use streamfence::OverflowAction::{RejectNew, SnapshotOnly};
use streamfence::client::Subscription;

use crate::support::*;

#[test]
fn a_window_holds_messages_back_in_both_modes() {
    for transport in TRANSPORTS {
        for policy in [best_effort(RejectNew, 64), reliable(8)] {
            let rig = Rig::new(policy);
            let mut client = subscribe(rig.dialer().transport(transport), Subscription::new(TOPIC).window(3));
            rig.send(0..10);
            let held = client.hold(0..3);
            assert!(held.iter().all(|message| message.ack_required));
            client.expect_silence();
            let lane = rig.lane(&client);
            assert_eq!((lane.window, lane.in_flight, lane.queued, lane.waiting_for_ack), (Some(3), 3, 7, true));

            // Out of order, and twice.
            held[1].done();
            held[1].done();
            let fourth = client.hold(3..4);
            client.expect_silence();
            fourth[0].done_cumulative();
            client.expect_run(4..10);
            assert_eq!(rig.settled(), [10, 0, 0]);
        }
    }
}

#[test]
fn without_a_window_no_ack_is_asked_for() {
    let rig = Rig::new(best_effort(RejectNew, 64));
    let mut client = rig.client();
    assert_eq!(client.subscribe(TOPIC).unwrap().window, None);
    rig.send(0..1);
    assert!(!client.message().ack_required);
}

#[test]
fn the_policy_caps_a_window() {
    for (policy, cap) in [(best_effort(RejectNew, 5), 5), (reliable(4), 4)] {
        let rig = Rig::new(policy);
        let mut client = rig.client();
        assert_eq!(client.subscribe(Subscription::new(TOPIC).window(100)).unwrap().window, Some(cap));
        assert_eq!(client.set_window(TOPIC, 2).unwrap(), 2);
        assert_eq!(client.set_window(TOPIC, u32::MAX).unwrap(), cap);
        assert_eq!(refusal(client.set_window(TOPIC, 0)), ErrorCode::BadRequest);
    }
}

#[test]
fn a_window_can_grow_and_shrink() {
    let rig = Rig::new(reliable(8));
    let mut client = rig.subscriber(Subscription::new(TOPIC).window(1));
    rig.send(0..8);
    client.hold(0..1);
    client.set_window(TOPIC, 4).unwrap();
    let held = client.hold(1..4);
    client.set_window(TOPIC, 2).unwrap();
    held[0].done_cumulative();
    client.expect_silence();
    held[2].done_cumulative();
    client.hold(4..6);
    client.expect_silence();
    rig.log.wait("control Window");
}

#[test]
fn a_window_of_one_gives_a_slow_viewer_the_newest_value() {
    let rig = Rig::new(best_effort(SnapshotOnly, 64));
    let mut client = rig.subscriber(Subscription::new(TOPIC).window(1));
    rig.send(0..1);
    let first = client.message();
    rig.send(1..50);
    first.done();
    client.expect(&[Got(49)]);
    assert_eq!(rig.settled(), [2, 48, 0]);
}

#[test]
fn a_pause_holds_one_lane_and_not_the_others() {
    let rig = Rig::new(best_effort(RejectNew, 64).topic("u"));
    let mut client = rig.paused(TOPIC);
    client.subscribe("u").unwrap();
    rig.send(0..3);
    rig.offer(numbered("u", 7, 0));
    client.expect(&[Got(7)]);
    client.expect_silence();
    client.resume(TOPIC).unwrap();
    client.expect_run(0..3);
}

#[test]
fn a_control_without_a_topic_covers_every_lane() {
    let rig = Rig::new(best_effort(RejectNew, 64).topic("u"));
    let mut client = rig.subscriber(TOPIC);
    client.subscribe("u").unwrap();
    let pause = streamfence::Args::new().raw_json(r#"{"action":"pause"}"#).unwrap();
    client.emit_with_ack("control", &pause).unwrap();
    let paused: Vec<_> = rig.snapshot(10).unwrap().lanes.iter().map(|lane| lane.paused).collect();
    assert_eq!(paused, [true, true]);
}

#[test]
fn a_retransmit_repeats_what_is_unacknowledged_on_a_reliable_lane_only() {
    let rig = Rig::new(reliable(3));
    let mut client = rig.subscriber(TOPIC);
    rig.send(0..3);
    let held = client.hold(0..3);
    held[1].done();
    client.retransmit(TOPIC).unwrap();
    assert_eq!([client.message().id, client.message().id], [held[0].id.clone(), held[2].id.clone()]);
    client.expect_silence();

    let rig = Rig::new(best_effort(RejectNew, 64));
    let mut client = rig.subscriber(Subscription::new(TOPIC).window(3));
    rig.send(0..3);
    client.hold(0..3);
    client.retransmit(TOPIC).unwrap();
    client.expect_silence();
}

#[test]
fn subscribing_again_keeps_the_lane_and_unsubscribing_ends_it() {
    let rig = Rig::new(best_effort(RejectNew, 64));
    let mut client = rig.client();
    assert_eq!(refusal(client.pause(TOPIC)), ErrorCode::NotSubscribed);
    assert!(!client.subscribe(TOPIC).unwrap().resumed);
    client.pause(TOPIC).unwrap();
    rig.send(0..3);
    client.subscribe(TOPIC).unwrap();
    assert_eq!((rig.stats().lanes, rig.lane(&client).ledger.offered), (1, 3));
    client.unsubscribe(TOPIC).unwrap();
    assert_eq!((rig.settled(), rig.stats().losses.closed), ([0, 0, 3], 3));
    assert_eq!(rig.send(3..4)[0].admitted, 0);
    client.expect_silence();
}
