//! The ways to publish.

use std::thread;
use std::time::{Duration, Instant};

use streamfence::GapReason::Rejected;
use streamfence::OverflowAction::{DropOldest, RejectNew};
use streamfence::client::Subscription;
use streamfence::{ErrorCode, Message, Namespace, Payload, PublishError, Server};
use streamfence_smoke::{PATIENCE, wait_until};

use crate::support::*;

/// JSON that would not survive being parsed and written again.
const AWKWARD: &str = r#"{"z": 123456789012345678901234567890,"a":[1.10,"\ud800 \u0000 \u001e 😀"],"z":null}"#;

#[test]
fn the_waiting_publish_loses_nothing_however_fast_it_goes() {
    const TOTAL: u64 = 3000;
    for transport in TRANSPORTS {
        let rig = Rig::new(best_effort(DropOldest, 32));
        let mut client = subscribe(rig.dialer().transport(transport).receive_buffer(64 * 1024), TOPIC);
        let handle = rig.handle();
        let publisher = thread::spawn(move || {
            for number in 0..TOTAL {
                handle.publish_wait(&numbered(TOPIC, number, 500), PATIENCE).unwrap();
            }
        });
        client.expect_run(0..TOTAL);
        publisher.join().unwrap();
        assert_eq!(rig.settled(), [TOTAL, 0, 0]);
    }
}

#[test]
fn a_waiting_batch_may_be_larger_than_a_lane() {
    let rig = Rig::new(reliable(4).max_queued_messages_per_client(4));
    let mut client = rig.subscriber(TOPIC);
    let batch: Vec<_> = (0..200).map(|number| numbered(TOPIC, number, 0)).collect();
    thread::scope(|scope| {
        scope.spawn(|| client.expect_run(0..200));
        let receipts = rig.publish_batch(&batch, PATIENCE).unwrap();
        assert!(receipts.len() == 200 && receipts.iter().all(|receipt| receipt.as_ref().unwrap().admitted == 1));
    });
}

#[test]
fn a_wait_ends_at_its_timeout_and_the_policy_acts() {
    let rig = Rig::new(best_effort(RejectNew, 1));
    let (mut slow, _fast) = (rig.paused(TOPIC), rig.subscriber(TOPIC));
    rig.send(0..1);
    let (start, timeout) = (Instant::now(), Duration::from_millis(100));
    let receipt = rig.publish_wait(&numbered(TOPIC, 1, 0), timeout).unwrap();
    assert!(start.elapsed() >= timeout);
    assert_eq!((receipt.admitted, receipt.refused), (1, vec![slow.id().to_owned()]));
    slow.resume(TOPIC).unwrap();
    slow.expect(&[Got(0), Lost(Some(1), Rejected)]);
}

#[test]
fn a_wait_holds_up_no_other_topic_and_ends_when_its_client_goes_away() {
    let rig = Rig::new(best_effort(DropOldest, 1).topic("u"));
    let (mut slow, mut other) = (rig.paused(TOPIC), rig.subscriber("u"));
    rig.send(0..1);
    let handle = rig.handle();
    let waiter = thread::spawn(move || handle.publish_wait(&numbered(TOPIC, 1, 0), Duration::MAX));
    for number in 0..20 {
        rig.offer(numbered("u", number, 0));
        other.expect(&[Got(number)]);
    }
    assert!(!waiter.is_finished());
    slow.drop_connection();
    wait_until("the publish", || waiter.is_finished());
    assert_eq!(waiter.join().unwrap().unwrap().admitted, 1);
}

#[test]
fn a_batch_with_an_invalid_message_publishes_nothing() {
    let rig = Rig::new(best_effort(RejectNew, 64));
    let mut client = rig.subscriber(TOPIC);
    let outcome = rig.publish_batch(&[numbered(TOPIC, 0, 0), numbered("other", 1, 0)], Duration::ZERO);
    assert!(matches!(outcome, Err(PublishError::UnknownTopic { .. })));
    assert_eq!(rig.publish_batch(&[], Duration::ZERO), Ok(vec![]));
    client.expect_silence();
}

#[test]
fn a_batch_gives_each_message_its_own_result() {
    let rig = Rig::new(reliable(1).max_queued_messages_per_client(2));
    let _client = rig.subscriber(TOPIC);
    let mut batch: Vec<_> = (0..4).map(|number| numbered(TOPIC, number, 0)).collect();
    batch[1] = numbered(TOPIC, 1, 0).to("nobody");
    let results = rig.publish_batch(&batch, Duration::ZERO).unwrap();
    assert!(
        matches!(results[..], [Ok(_), Err(PublishError::NotSubscribed(_)), Ok(_), Err(PublishError::Refused(_))]),
        "{results:?}"
    );
}

#[test]
fn try_publish_gives_a_ticket_for_the_receipt() {
    let rig = Rig::new(reliable(8));
    let mut client = rig.subscriber(TOPIC);
    let tickets: Vec<_> = (0..8).map(|number| rig.try_publish(&numbered(TOPIC, number, 0)).unwrap()).collect();
    for (ticket, message) in tickets.into_iter().zip(client.hold(0..8)) {
        assert_eq!(ticket.wait().unwrap().unwrap().message_id, message.id);
    }
}

#[test]
fn a_private_message_reaches_one_client_in_order() {
    let rig = Rig::new(best_effort(RejectNew, 64));
    let (mut one, mut other, bystander) = (rig.subscriber(TOPIC), rig.subscriber(TOPIC), rig.client());
    rig.publish(NS, TOPIC, &(0, "")).unwrap();
    assert_eq!(rig.publish_to(NS, one.id(), TOPIC, &(1, "")).unwrap().admitted, 1);
    rig.publish(NS, TOPIC, &(2, "")).unwrap();
    one.expect_run(0..3);
    other.expect(&[Got(0), Got(2)]);
    assert!(matches!(rig.publish_to(NS, bystander.id(), TOPIC, &0), Err(PublishError::NotSubscribed(_))));
}

#[test]
fn a_message_that_could_never_be_delivered_is_an_error() {
    let rig = Rig::new(best_effort(DropOldest, 64).max_queued_bytes_per_client(1000));
    let bytes = |size| rig.publish_message(&Message::bytes(NS, TOPIC, vec![0; size]));
    assert!(bytes(900).is_ok() && matches!(bytes(1001), Err(PublishError::TooLarge { limit: 1000, .. })));
    assert!(matches!(rig.publish("/other", TOPIC, &0), Err(PublishError::UnknownTopic { .. })));
    let deep = Message::raw_json(NS, TOPIC, "[".repeat(129) + &"]".repeat(129)).unwrap();
    for message in [deep, numbered(TOPIC, 0, 0).key("k".repeat(256))] {
        assert!(matches!(rig.publish_message(&message), Err(PublishError::Invalid(_))));
    }
}

#[test]
fn payloads_pass_byte_for_byte_in_both_directions() {
    for transport in TRANSPORTS {
        let rig = Rig::new(best_effort(RejectNew, 64).allow_client_publish(true));
        let mut client = subscribe(rig.dialer().transport(transport), TOPIC);
        let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
        rig.offer(Message::raw_json(NS, TOPIC, AWKWARD).unwrap().key("é\"\n"));
        rig.offer(Message::bytes(NS, TOPIC, bytes.clone()));
        let (text, binary) = (client.message(), client.message());
        assert_eq!((text.payload.json.as_str(), text.key.as_deref()), (AWKWARD, Some("é\"\n")));
        assert_eq!(binary.payload.as_bytes(), Some(&bytes[..]));

        let mut mixed = Payload::default();
        mixed.json = r#"{"b":{"_placeholder":true,"num":1},"a":[{"_placeholder":true,"num":0}]}"#.into();
        mixed.attachments = vec![vec![], vec![0x1e, 0]];
        for payload in [text.payload, binary.payload, mixed] {
            let id = client.publish_payload(TOPIC, Some("k"), &payload).unwrap();
            let echo = client.message();
            assert_eq!((echo.id, echo.key.as_deref(), echo.payload), (id, Some("k"), payload));
        }
    }
}

#[test]
fn a_client_publishes_only_where_it_may_and_where_there_is_room() {
    let open = reliable(1).max_queued_messages_per_client(1).allow_client_publish(true);
    let rig = Rig::with(Server::builder().namespace(open).namespace(Namespace::new(NS).topic("closed")));
    let (mut publisher, mut subscriber) = (rig.client(), rig.subscriber(Subscription::new(TOPIC)));
    assert_eq!(refusal(publisher.publish("closed", &0)), ErrorCode::PublishRejected);
    assert_eq!(refusal(publisher.publish("unknown", &0)), ErrorCode::UnknownTopic);
    publisher.publish_bytes(TOPIC, [7]).unwrap();
    assert_eq!(refusal(publisher.publish(TOPIC, &1)), ErrorCode::PublishRejected);
    assert_eq!(subscriber.message().payload.as_bytes(), Some(&[7][..]));
    publisher.expect_silence();
}

#[test]
fn each_thread_s_messages_keep_their_order() {
    const EACH: u64 = 1000;
    let rig = Rig::new(best_effort(RejectNew, 10_000));
    let mut client = rig.subscriber(TOPIC);
    for thread in 0..4 {
        let handle = rig.handle();
        thread::spawn(move || {
            (0..EACH).try_for_each(|at| handle.publish(NS, TOPIC, &(thread * EACH + at, "")).map(drop))
        });
    }
    let (mut next, mut last_seq) = ([0; 4], None);
    for message in (0..4 * EACH).map(|_| client.message()) {
        let (thread, at) = ((number(&message) / EACH) as usize, number(&message) % EACH);
        assert_eq!(at, next[thread]);
        next[thread] += 1;
        assert!(last_seq.replace(message.seq) < Some(message.seq));
    }
}
