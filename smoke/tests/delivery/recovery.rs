//! Lost connections, and recovery by the session's private id.

use std::time::{Duration, Instant};

use serde_json::json;
use streamfence::GapReason::{Dropped, Reconnect, Rejected};
use streamfence::OverflowAction::{DropOldest, RejectNew, SpillToDisk};
use streamfence::Server;
use streamfence::client::{Event, Subscription, Transport};
use streamfence_smoke::{PATIENCE, Peer, WsPeer, wait_until};

use crate::support::*;

#[test]
fn unacknowledged_messages_come_again_and_the_lane_fills_meanwhile() {
    for transport in TRANSPORTS {
        let rig = Rig::new(reliable(4));
        let mut client = subscribe(rig.dialer().transport(transport), TOPIC);
        let id = client.id().to_owned();
        rig.send(0..3);
        client.hold(0..3)[1].done();
        wait_until("the ack", || rig.stats().ledger.delivered == 1);
        client.drop_connection();
        rig.send(3..6);
        assert!(client.reconnected());
        assert_eq!(client.id(), id);
        client.expect(&[0, 2, 3, 4, 5].map(Got));
        assert_eq!(rig.settled(), [6, 0, 0]);
        rig.log.wait("connect recovered=true");
    }
}

#[test]
fn a_best_effort_lane_follows_its_policy_while_away() {
    let rig = Rig::new(best_effort(DropOldest, 2));
    let mut client = rig.subscriber(TOPIC);
    rig.send(0..1);
    client.expect(&[Got(0)]);
    rig.lose(&mut client);
    rig.send(1..6);
    assert!(client.reconnected());
    // The server cannot know that the first message arrived.
    client.expect(&[Lost(None, Reconnect), Lost(Some(3), Dropped), Got(4), Got(5)]);
}

#[test]
fn a_client_recovers_before_its_first_message_and_before_its_old_link_is_missed() {
    let rig = Rig::new(reliable(4));
    let proxy = rig.proxy();
    let mut client = subscribe(dialer(proxy.address()), TOPIC);
    proxy.blackhole();
    rig.send(0..6);
    client.drop_connection();
    assert!(client.reconnected());
    client.expect_run(0..6);
    assert_eq!(rig.settled(), [6, 0, 0]);
}

#[test]
fn a_blackholed_link_is_noticed_and_uses_up_no_message() {
    for transport in TRANSPORTS {
        let policy = reliable(4).ack_timeout_ms(150).max_retries(1);
        let rig = Rig::with(Server::builder().ping_interval_ms(100).ping_timeout_ms(600).namespace(policy));
        let proxy = rig.proxy();
        let mut client = subscribe(dialer(proxy.address()).transport(transport), TOPIC);
        proxy.blackhole();
        rig.send(0..6);
        assert!(client.reconnected());
        client.expect(&[Got(0)]);
        assert_eq!(rig.stats().ledger.lost, 0);
    }
}

#[test]
fn an_unconfirmed_gap_is_repeated_and_the_client_counts_it_once() {
    let rig = Rig::new(reliable(2).max_queued_messages_per_client(2));
    let (mut client, mut other) = (rig.subscriber(TOPIC), rig.subscriber(TOPIC));
    for number in 0..4 {
        rig.send(number..number + 1);
        other.expect(&[Got(number)]);
        other.expect_silence();
    }
    client.hold(0..2)[1].done_cumulative();
    client.expect(&[Lost(Some(2), Rejected)]);
    rig.lose(&mut client);
    rig.send(4..5);
    assert!(client.reconnected());
    client.expect(&[Got(4)]);
}

#[test]
fn a_gap_that_died_with_the_link_comes_again() {
    let rig = Rig::new(best_effort(RejectNew, 1));
    let mut peer = WsPeer::connect(rig.local_addr());
    let pid = peer.join(NS)["pid"].clone();
    peer.emit(NS, "subscribe", json!({ "topic": TOPIC, "window": 1 }));
    peer.recv();
    for number in 0..4 {
        rig.publish_message(&numbered(TOPIC, number, 0)).unwrap();
    }
    wait_until("the overflow", || rig.stats().ledger.lost == 2);
    let gap = loop {
        let event = peer.recv_json();
        if event[0] == "gap" {
            break event;
        }
        peer.emit(NS, "ack", event[1]["metadata"].clone());
    };
    drop(peer);

    let mut peer = WsPeer::connect(rig.local_addr());
    peer.send(&format!("40{NS},{}", json!({ "pid": pid, "offset": "ignored" })));
    assert_eq!(peer.recv_json()["pid"], pid);
    let repeated = std::iter::repeat_with(|| peer.recv_json()).find(|event| event[1]["reason"] != "RECONNECT");
    assert_eq!(repeated, Some(gap));
}

#[test]
fn a_session_expires_and_the_client_starts_afresh_with_its_window_and_pause() {
    let rig = Rig::with(Server::builder().resume_window_ms(50).namespace(reliable(8)));
    let mut client = rig.subscriber(Subscription::new(TOPIC).window(4));
    let id = client.id().to_owned();
    client.set_window(TOPIC, 2).unwrap();
    client.pause(TOPIC).unwrap();
    rig.send(0..3);
    client.drop_connection();
    assert_eq!(rig.log.wait("undelivered"), "undelivered 3 [0, 1, 2]");
    assert!(!client.reconnected());
    assert_ne!(client.id(), id);
    client.expect(&[Lost(None, Reconnect)]);
    client.expect_silence();
    let lane = rig.lane(&client);
    assert_eq!((lane.window, lane.paused), (Some(2), true));
}

#[test]
fn a_goodbye_ends_the_lanes_at_once() {
    for transport in TRANSPORTS {
        let rig = Rig::new(reliable(1));
        let client = subscribe(rig.dialer().transport(transport), TOPIC);
        rig.send(0..2);
        client.close().unwrap();
        rig.log.wait("disconnect ClientLeft");
        assert_eq!((rig.settled(), rig.stats().lanes), ([0, 0, 2], 0));
    }
}

#[test]
fn the_longest_away_makes_room_for_a_new_connection() {
    let rig = Rig::with(Server::builder().max_connections(3).namespace(reliable(1)));
    let [mut first, mut second, _present] = [(); 3].map(|()| rig.subscriber(TOPIC));
    rig.lose(&mut first);
    rig.lose(&mut second);
    let newcomer = rig.subscriber(TOPIC);
    let lanes = rig.snapshot(10).unwrap().lanes;
    let has_lane = |id: &str| lanes.iter().any(|lane| lane.client_id == id);
    assert_eq!([first.id(), second.id(), newcomer.id()].map(has_lane), [false, true, true]);
    // Its own place must serve for a client that returns to a full server.
    assert!(second.reconnected());
    assert!(rig.dialer().connect().is_err());
}

#[test]
fn every_reliable_message_arrives_through_cuts_and_blackholes() {
    const TOTAL: u64 = 3000;
    for transport in TRANSPORTS {
        let policy = reliable(64).overflow_action(SpillToDisk);
        let rig = Rig::with(Server::builder().ping_interval_ms(50).ping_timeout_ms(300).namespace(policy));
        let proxy = rig.proxy();
        let mut client = subscribe(dialer(proxy.address()).transport(transport).timeout(Duration::from_secs(2)), TOPIC);
        proxy.cut();
        rig.send(0..TOTAL);
        let (mut next, mut reconnects, start) = (0, 0, Instant::now());
        while next < TOTAL || rig.stats().ledger.waiting > 0 {
            assert!(start.elapsed() < 2 * PATIENCE, "stuck at {next}");
            match client.recv_timeout(Duration::from_millis(10)).unwrap() {
                Some(Event::Message(message)) => {
                    let number = number(&message);
                    assert!(number <= next, "{number} came before {next}");
                    message.done();
                    if number == next {
                        next += 1;
                        match number {
                            1234 => proxy.blackhole(),
                            _ if number % 251 == 250 => proxy.cut(),
                            _ => {}
                        }
                    }
                }
                Some(Event::Reconnected { recovered, .. }) => reconnects += u32::from(recovered),
                Some(Event::Disconnected(_)) | None => {}
                Some(other) => panic!("{other:?}"),
            }
        }
        // A polling session outlives a cut that falls between its requests.
        assert!(reconnects >= if transport == Transport::WebSocket { 12 } else { 1 }, "{reconnects}");
        assert_eq!(rig.settled(), [TOTAL, 0, 0]);
        rig.wait_for_no_spill();
    }
}
