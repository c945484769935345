//! What a durable topic promises, whether it is kept on files or in Redis.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use serde_json::{Value, json};
use streamfence::client::{Client, Error, Event, Subscription};
use streamfence::{ErrorCode, LaneInfo, Listener, Message, PublishError, Undelivered};
use streamfence_smoke::{PATIENCE, wait_until};

use crate::support::{DURABLE, Home, NS, connect, consume, event, expect, message, send, wait_for_backlogs};

crate::cases!(
    a_restart_brings_back_exactly_what_was_not_acknowledged,
    early_messages_wait_for_the_first_consumer_only,
    a_subscriber_needs_a_name_and_room,
    a_newer_connection_takes_the_consumer_over,
    a_message_for_one_consumer_is_kept_for_it_alone,
    the_quota_names_the_consumer_that_is_furthest_behind,
    an_ended_consumer_has_its_backlog_reported,
    consumers_and_unclaimed_messages_expire,
    a_message_that_is_given_up_is_settled,
    keys_and_bytes_survive,
    a_lower_limit_does_not_strand_what_is_stored,
);

fn jobs(more: &str) -> String {
    format!("topic: jobs, {DURABLE}, {more}")
}

fn outcomes() -> String {
    format!("topic: outcomes, {DURABLE}")
}

/// The next outcomes, as each message's consumer and fate.
fn fates(backend: &mut Client, count: usize) -> BTreeMap<String, Value> {
    let next = |_| {
        let message = message(backend);
        message.done();
        let outcome: Value = message.payload.parse().unwrap();
        (outcome["messageId"].as_str().unwrap().to_owned(), json!([outcome["consumer"], outcome["outcome"]]))
    };
    (0..count).map(next).collect()
}

fn a_restart_brings_back_exactly_what_was_not_acknowledged(home: &Home) {
    let server = home.start(&[&jobs("")]);
    let mut client = consume(server.local_addr(), "jobs", "a");
    let receipts = send(&server, "jobs", 0..500);
    assert_eq!(receipts[0].admitted, 1);
    expect(&mut client, 0..100);
    let held: Vec<_> = (100..110).map(|_| message(&mut client)).collect();
    [1, 2, 5, 9].into_iter().for_each(|index| held[index].done());
    wait_for_backlogs(&server, &[("a", 396)]);
    assert_eq!(server.shutdown().undelivered, 0);

    // A lane that ends before it has sent them all must not forget the later acks.
    let server = home.start(&[&jobs("")]);
    let mut client = connect(server.local_addr());
    assert!(client.subscribe(Subscription::new("jobs").consumer("a").window(1)).unwrap().resumed);
    assert_eq!(expect(&mut client, [100]), [&*receipts[100].message_id]);
    wait_for_backlogs(&server, &[("a", 395)]);
    drop(server);

    let server = home.start(&[&jobs("")]);
    let later = send(&server, "jobs", 500..501);
    assert!(receipts.iter().all(|receipt| receipt.message_id != later[0].message_id));
    expect(&mut consume(server.local_addr(), "jobs", "a"), [103, 104, 106, 107, 108].into_iter().chain(110..501));
    wait_for_backlogs(&server, &[("a", 0)]);
    wait_until("the log to empty", || server.snapshot(0).unwrap().topics[0].spill_bytes == 0);
}

fn early_messages_wait_for_the_first_consumer_only(home: &Home) {
    let policy = format!("topic: \"cmd.*\", {DURABLE}");
    assert_eq!(send(&home.start(&[&policy]), "cmd.x", 0..3)[0].admitted, 0);
    let server = home.start(&[&policy]);
    let (mut first, mut second) =
        (consume(server.local_addr(), "cmd.x", "a"), consume(server.local_addr(), "cmd.x", "b"));
    send(&server, "cmd.x", 3..4);
    expect(&mut first, 0..4);
    expect(&mut second, 3..4);
}

fn a_subscriber_needs_a_name_and_room(home: &Home) {
    let server = home.start(&[&jobs("maxConsumers: 1")]);
    consume(server.local_addr(), "jobs", "a").close().unwrap();
    drop(server);

    let server = home.start(&[&jobs("maxConsumers: 1")]);
    let mut client = connect(server.local_addr());
    let mut refusal = |subscription: Subscription| match client.subscribe(subscription) {
        Err(Error::Refused(refusal)) => refusal.code.unwrap(),
        other => panic!("{other:?}"),
    };
    assert_eq!(refusal(Subscription::new("jobs")), ErrorCode::ConsumerRequired);
    assert_eq!(refusal(Subscription::new("jobs").consumer("b")), ErrorCode::LimitExceeded);
    client.subscribe(Subscription::new("jobs").consumer("a")).unwrap();
}

fn a_newer_connection_takes_the_consumer_over(home: &Home) {
    let server = home.builder(&[&jobs("")]).resume_window_ms(0).start().unwrap();
    let mut old = consume(server.local_addr(), "jobs", "a");
    send(&server, "jobs", 0..1);
    message(&mut old);
    let mut new = consume(server.local_addr(), "jobs", "a");
    assert!(matches!(event(&mut old), Event::Error(refusal) if refusal.code == Some(ErrorCode::ConsumerReplaced)));
    assert_eq!(message(&mut new).payload.json, "0");

    // With no resume window the lane ends at once, and the consumer does not.
    new.close().unwrap();
    wait_until("the lane to end", || server.snapshot(0).unwrap().topics[0].lanes == 0);
    send(&server, "jobs", 1..2);
    wait_for_backlogs(&server, &[("a", 2)]);
    expect(&mut consume(server.local_addr(), "jobs", "a"), 0..2);
    assert_eq!(server.snapshot(0).unwrap().topics[0].ledger.lost, 0);
}

fn a_message_for_one_consumer_is_kept_for_it_alone(home: &Home) {
    let server = home.start(&[&jobs("maxSpillBytes: 4096")]);
    let [mut a, b] = ["a", "b"].map(|name| consume(server.local_addr(), "jobs", name));
    // The other consumer acknowledges nothing, and must not use up the quota for that.
    for number in 0..100 {
        server.publish_to(NS, a.id(), "jobs", &number).unwrap();
        expect(&mut a, [number]);
    }
    server.publish_to(NS, b.id(), "jobs", &1).unwrap();
    send(&server, "jobs", 2..4);
    server.publish_to(NS, b.id(), "jobs", &4).unwrap();
    wait_for_backlogs(&server, &[("b", 4), ("a", 2)]);
    drop(server);

    let server = home.start(&[&jobs("")]);
    let [mut a, mut b] = ["a", "b"].map(|name| consume(server.local_addr(), "jobs", name));
    send(&server, "jobs", 5..6);
    expect(&mut a, [2, 3, 5]);
    expect(&mut b, 1..6);
}

fn the_quota_names_the_consumer_that_is_furthest_behind(home: &Home) {
    let server = home.start(&[&jobs("maxSpillBytes: 2000")]);
    let [mut fast, mut slow] = ["fast", "slow"].map(|name| consume(server.local_addr(), "jobs", name));
    let mut taken = 0;
    let error = loop {
        match server.publish(NS, "jobs", &taken) {
            Ok(_) => expect(&mut fast, [taken]),
            Err(error) => break error,
        };
        taken += 1;
    };
    assert!(
        matches!(&error, PublishError::Limit(why) if why.contains("maxSpillBytes") && why.contains("\"slow\"")),
        "{error}"
    );
    expect(&mut slow, 0..taken);
    wait_until("room", || server.publish(NS, "jobs", &taken).is_ok());
    expect(&mut fast, [taken]);
}

struct Remains(Sender<(Option<String>, Vec<String>)>);

impl Listener for Remains {
    fn on_undelivered(&mut self, lane: &LaneInfo, undelivered: &Undelivered) {
        let payloads = undelivered.messages().map(|message| message.unwrap().payload.json).collect();
        self.0.send((lane.consumer.as_deref().map(str::to_owned), payloads)).unwrap();
    }
}

fn an_ended_consumer_has_its_backlog_reported(home: &Home) {
    let (sender, remains) = mpsc::channel();
    let builder = home.builder(&[&jobs("outcomeTopic: outcomes"), &outcomes()]);
    let server = builder.listener(Remains(sender)).start().unwrap();
    let mut backend = consume(server.local_addr(), "outcomes", "backend");
    for name in ["leaves", "is removed"] {
        let mut client = consume(server.local_addr(), "jobs", name);
        let receipts = send(&server, "jobs", 0..200);
        message(&mut client);
        expect(&mut client, [1]);
        wait_for_backlogs(&server, &[(name, 199), ("backend", 1)]);
        match name {
            "leaves" => client.unsubscribe("jobs").unwrap(),
            _ => assert!(server.remove_consumer(NS, "jobs", None, name).unwrap()),
        }
        let fate = |index| json!([name, if index == 1 { "ACKED" } else { "CLOSED" }]);
        let expected = receipts.into_iter().enumerate().map(|(index, receipt)| (receipt.message_id, fate(index)));
        assert_eq!(fates(&mut backend, 200), expected.collect());
        let payloads = (0..200).filter(|number| *number != 1).map(|number| number.to_string()).collect();
        assert_eq!(remains.recv_timeout(PATIENCE), Ok((Some(name.to_owned()), payloads)));
        wait_for_backlogs(&server, &[("backend", 0)]);
        assert!(!server.remove_consumer(NS, "jobs", None, name).unwrap());
    }
    assert_eq!(server.snapshot(0).unwrap().topics[0].losses.closed, 398);
    wait_until("the log to empty", || server.snapshot(0).unwrap().topics[0].spill_bytes == 0);
}

fn consumers_and_unclaimed_messages_expire(home: &Home) {
    let policy = format!("topic: \"cmd.*\", {DURABLE}, consumerTtlMs: 200, outcomeTopic: outcomes");
    let server = home.start(&[&policy, &outcomes()]);
    let [mut stays, goes] = ["stays", "goes"].map(|name| consume(server.local_addr(), "cmd.x", name));
    let [claimed, unclaimed] = ["cmd.x", "cmd.y"].map(|topic| send(&server, topic, 0..1).remove(0).message_id);
    goes.close().unwrap();

    let mut backend = consume(server.local_addr(), "outcomes", "backend");
    let mut ends: Vec<_> = (0..2).flat_map(|_| fates(&mut backend, 1)).collect();
    ends.sort_by_key(|(_, fate)| fate[0].is_null());
    assert_eq!(ends, [(claimed, json!(["goes", "CLOSED"])), (unclaimed, json!([null, "CLOSED"]))]);
    wait_for_backlogs(&server, &[("stays", 1), ("backend", 0)]);
    expect(&mut stays, [0]);
}

fn a_message_that_is_given_up_is_settled(home: &Home) {
    let policy = "topic: jobs, deliveryMode: AT_LEAST_ONCE, durable: true, maxRetries: 1, ackTimeoutMs: 10";
    let server = home.start(&[policy]);
    let mut client = consume(server.local_addr(), "jobs", "a");
    send(&server, "jobs", 0..1);
    while !matches!(event(&mut client), Event::Gap(_)) {}
    wait_for_backlogs(&server, &[("a", 0)]);
}

fn keys_and_bytes_survive(home: &Home) {
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let sent = Message::bytes(NS, "jobs", bytes.clone()).key("ключ\n");
    home.start(&[&jobs("")]).publish_wait(&sent, Duration::ZERO).unwrap();
    let server = home.start(&[&jobs("")]);
    let got = message(&mut consume(server.local_addr(), "jobs", "a"));
    assert_eq!((got.key.as_deref(), got.payload.as_bytes()), (Some("ключ\n"), Some(&*bytes)));
}

fn a_lower_limit_does_not_strand_what_is_stored(home: &Home) {
    let numbers = 10_000_000..10_000_003;
    send(&home.start(&[&jobs("")]), "jobs", numbers.clone());
    let server = home.start(&[&jobs("maxQueuedBytesPerClient: 4")]);
    send(&server, "jobs", 0..1);
    expect(&mut consume(server.local_addr(), "jobs", "a"), numbers.chain(0..1));
}
