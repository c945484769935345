//! `AT_LEAST_ONCE`: admission, the ack timer, giving up, and how the application learns each fate.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use streamfence::GapReason::{Rejected, RetryExhausted};
use streamfence::OverflowAction::SpillToDisk;
use streamfence::client::Subscription;
use streamfence::{Namespace, PublishError, Server};
use streamfence_smoke::{Peer, WsPeer, wait_until};

use crate::support::*;

#[test]
fn a_receipt_names_the_clients_that_refused() {
    let rig = Rig::new(reliable(2).max_queued_messages_per_client(2));
    let (mut full, mut free) = (rig.subscriber(TOPIC), rig.subscriber(TOPIC));
    let receipts = rig.send(0..2);
    let held = full.hold(0..2);
    assert_eq!((receipts[1].admitted, &receipts[1].message_id), (2, &held[1].id));

    // Unacknowledged messages fill a lane too.
    let Err(PublishError::Refused(nobody)) = rig.publish_message(&numbered(TOPIC, 99, 0)) else { panic!("admitted") };
    assert_eq!((nobody.admitted, nobody.refused.len()), (0, 2));

    free.hold(0..2)[1].done_cumulative();
    wait_until("room", || rig.lane(&free).ledger.waiting == 0);
    let receipt = rig.publish_message(&numbered(TOPIC, 2, 0)).unwrap().unwrap();
    assert_eq!((receipt.admitted, receipt.refused), (1, vec![full.id().to_owned()]));
    held[1].done_cumulative();
    assert!(matches!(full.item(), Lost(Some(_), Rejected)));
    rig.log.wait("rejected every lane is full");
}

#[test]
fn a_slow_client_that_acknowledges_in_order_sees_no_duplicate() {
    let timeout = Duration::from_millis(600);
    let rig = Rig::new(reliable(64).ack_timeout_ms(timeout.as_millis() as u64));
    let mut client = rig.subscriber(TOPIC);
    rig.send(0..64);
    for message in client.hold(0..64) {
        thread::sleep(timeout * 5 / 64);
        message.done();
    }
    assert_eq!((rig.settled(), rig.stats().retries), ([64, 0, 0], 0));
    client.expect_silence();
}

#[test]
fn a_client_that_sticks_on_one_message_gets_only_that_one_again() {
    let rig = Rig::new(reliable(8).ack_timeout_ms(300).max_retries(1000));
    let mut client = rig.subscriber(TOPIC);
    rig.send(0..8);
    let held = client.hold(0..8);
    held[2].done_cumulative();
    assert_eq!([client.message().id, client.message().id], [held[3].id.clone(), held[3].id.clone()]);
    rig.log.wait(&format!("retry {} 2", held[3].id));
    held[7].done_cumulative();
    assert_eq!(rig.settled(), [8, 0, 0]);
}

#[test]
fn retries_back_off() {
    let rig = Rig::new(reliable(1).ack_timeout_ms(20).retry_backoff(3.0).max_retries(10));
    let mut client = rig.subscriber(TOPIC);
    let start = Instant::now();
    rig.send(0..1);
    for earliest in [0, 20, 20 + 60, 20 + 60 + 180] {
        client.hold(0..1);
        assert!(start.elapsed() >= Duration::from_millis(earliest), "{:?} is before {earliest} ms", start.elapsed());
    }
}

#[test]
fn a_pause_stops_the_ack_timer() {
    let rig = Rig::new(reliable(1).ack_timeout_ms(20).max_retries(1_000_000));
    let mut client = rig.subscriber(TOPIC);
    rig.send(0..1);
    client.pause(TOPIC).unwrap();
    let retries = rig.stats().retries;
    thread::sleep(Duration::from_millis(200));
    assert_eq!(rig.stats().retries, retries);
    client.resume(TOPIC).unwrap();
    wait_until("a retry", || rig.stats().retries > retries);
}

#[test]
fn a_live_client_that_never_acknowledges_loses_the_message() {
    for transport in TRANSPORTS {
        let rig =
            Rig::with(Server::builder().ping_interval_ms(100).namespace(reliable(1).ack_timeout_ms(30).max_retries(2)));
        let mut client = subscribe(rig.dialer().transport(transport), TOPIC);
        rig.send(0..2);
        for _ in 0..3 {
            client.hold(0..1);
        }
        client.expect(&[Lost(Some(1), RetryExhausted), Got(1)]);
        assert_eq!(rig.log.wait("exhausted"), r#"exhausted [0,""]"#);
        assert_eq!((rig.settled(), rig.stats().losses.retry_exhausted), ([1, 0, 1], 1));
    }
}

#[test]
fn a_message_is_given_up_only_after_a_later_ping_is_answered() {
    let rig =
        Rig::with(Server::builder().ping_interval_ms(200).namespace(reliable(1).ack_timeout_ms(10).max_retries(1)));
    let mut peer = WsPeer::connect(rig.local_addr());
    peer.join(NS);
    peer.emit(NS, "subscribe", json!({ "topic": TOPIC }));
    peer.recv();
    rig.send(0..1);
    assert_eq!(peer.recv(), peer.recv());
    assert_eq!(peer.recv_raw().unwrap(), "2");
    thread::sleep(Duration::from_millis(200));
    assert_eq!((rig.stats().ledger.waiting, rig.stats().retries), (1, 1));
    peer.send("3");
    assert_eq!(peer.recv_json()[1]["reason"], "RETRY_EXHAUSTED");
}

#[test]
fn an_ended_lane_hands_over_its_messages_from_memory_and_disk() {
    let rig = Rig::new(reliable(2).max_queued_messages_per_client(4).overflow_action(SpillToDisk));
    let mut client = rig.subscriber(TOPIC);
    rig.send_sized(0..300, 4000);
    client.hold(0..2)[0].done();
    client.close().unwrap();
    assert_eq!(rig.log.wait("undelivered"), format!("undelivered 299 {:?}", (1..300).collect::<Vec<_>>()));
    assert_eq!(rig.settled(), [1, 0, 299]);
    rig.wait_for_no_spill();
}

#[test]
fn the_outcome_topic_tells_each_fate() {
    let jobs = reliable(1).ack_timeout_ms(300).max_retries(1).outcome_topic("fates");
    let builder = Server::builder().ping_interval_ms(100).namespace(jobs);
    let rig = Rig::with(builder.namespace(Namespace::new(NS).topic("fates")));
    let mut back_end = rig.subscriber("fates");
    let mut worker = rig.subscriber(Subscription::new(TOPIC).consumer("w"));
    let receipts = rig.send(0..3);
    worker.expect(&[Got(0)]);
    worker.hold(1..2);
    worker.hold(1..2);
    worker.expect(&[Lost(Some(1), RetryExhausted)]);
    worker.unsubscribe(TOPIC).unwrap();
    for (receipt, outcome) in receipts.iter().zip(["ACKED", "RETRY_EXHAUSTED", "CLOSED"]) {
        let id = &receipt.message_id;
        let fate = json!({ "topic": TOPIC, "messageId": id, "principal": null, "consumer": "w", "outcome": outcome });
        assert_eq!(back_end.message().payload.parse::<Value>().unwrap(), fate);
    }
    back_end.expect_silence();
}
