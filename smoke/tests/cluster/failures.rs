//! Nodes that die or fall behind, and a Redis that goes away.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use streamfence::client::{Client, Event};
use streamfence::{ConsumerError, GapReason, Handle, Message, PublishError};
use streamfence_smoke::{PATIENCE, Peer, Proxy, Serve, WsPeer, wait_for, wait_until};

use crate::load::{Reader, try_send};
use crate::redis::{ALWAYS_SYNC, Redis, home_at};
use crate::sharing::subscribe;
use crate::support::{DURABLE, NS, consume, event, expect, message, send, wait_for_backlogs};

#[track_caller]
fn wait_for_readiness(node: &Handle, ready: bool) {
    wait_until(&format!("readiness to be {ready}"), || node.health(PATIENCE) == Some(ready));
}

#[track_caller]
fn gap(client: &mut Client) -> (Option<u64>, GapReason) {
    match event(client) {
        Event::Gap(gap) => (gap.count, gap.reason),
        other => panic!("expected a gap, got {other:?}"),
    }
}

/// Publishes 2,000 numbers through `management`, with `trouble` along the way, and gives those that were confirmed.
fn publish_through(management: std::net::SocketAddr, trouble: impl FnOnce() + Send) -> BTreeSet<u64> {
    let (mut published, mut next, mut trouble) = (BTreeSet::new(), 0, Some(trouble));
    thread::scope(|scope| {
        let mut troubled = None;
        while published.len() < 2000 || !troubled.as_ref().is_some_and(thread::ScopedJoinHandle::is_finished) {
            published.extend(wait_for("a publish to work", || {
                next += 5;
                try_send(management, next - 5..next).then_some(next - 5..next)
            }));
            troubled = troubled.or_else(|| Some(scope.spawn(trouble.take_if(|_| published.len() >= 500)?)));
        }
    });
    wait_until("the last publish to work", || try_send(management, LAST..LAST + 1));
    published.insert(LAST);
    published
}

const LAST: u64 = 1 << 40;

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn killing_one_of_three_nodes_loses_nothing() {
    let redis = Redis::start(&[]);
    let yaml = redis.home().yaml(&[&format!("topic: jobs, {DURABLE}")]);
    let [mut doomed, second, third] = [(); 3].map(|()| Serve::start(Some(&yaml)));
    let mut readers = ["a", "b"].map(Reader::new);
    readers.iter().for_each(|reader| drop(consume(second.address, "jobs", reader.name)));
    let published = thread::scope(|scope| {
        for (reader, refuge) in readers.iter_mut().zip([second.address, third.address]) {
            let route = [doomed.address, refuge];
            scope.spawn(move || route.into_iter().for_each(|address| reader.read(address, LAST)));
        }
        publish_through(third.management, || doomed.process.kill())
    });
    readers.iter().for_each(|reader| reader.assert_has(&published));
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn restarting_a_redis_that_syncs_loses_nothing() {
    let mut redis = Redis::start(ALWAYS_SYNC);
    let yaml = redis.home().yaml(&[&format!("topic: jobs, {DURABLE}")]);
    let nodes = [(); 3].map(|()| Serve::start(Some(&yaml)));
    let mut readers = ["a", "b", "c"].map(Reader::new);
    readers.iter().for_each(|reader| drop(consume(nodes[0].address, "jobs", reader.name)));
    let published = thread::scope(|scope| {
        // Each connects once: it must stay connected throughout, and see no gap.
        for (reader, address) in readers.iter_mut().zip(nodes.each_ref().map(|node| node.address)) {
            scope.spawn(move || reader.read(address, LAST));
        }
        publish_through(nodes[0].management, || redis.restart())
    });
    readers.iter().for_each(|reader| reader.assert_has(&published));
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn while_redis_is_away_publishes_fail_and_clients_stay() {
    let mut redis = Redis::start(ALWAYS_SYNC);
    redis.process.kill();
    let node = redis.home().start(&["topic: news", &format!("topic: jobs, {DURABLE}")]);
    for number in 0..2 {
        wait_for_readiness(&node, false);
        assert_eq!(node.consumers(), Err(ConsumerError::Unavailable));
        assert_eq!(node.remove_consumer(NS, "jobs", None, "a"), Err(ConsumerError::Unavailable));
        let error = node.publish(NS, "news", &9).unwrap_err();
        assert!(matches!(&error, PublishError::Unavailable(why) if why.contains("Redis")), "{error}");
        let mut client = subscribe(&node, "news");
        redis.restart();
        wait_for_readiness(&node, true);
        node.publish_to(NS, client.id(), "news", &number).unwrap();
        expect(&mut client, [number]);
        redis.process.kill();
    }
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_redis_that_hangs_is_away_too() {
    let redis = Redis::start(&[]);
    let node = redis.home().start(&["topic: news"]);
    let mut client = subscribe(&node, "news");
    redis.process.signal("STOP");
    wait_for_readiness(&node, false);
    redis.process.signal("CONT");
    wait_for_readiness(&node, true);
    send(&node, "news", 0..1);
    expect(&mut client, 0..1);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_node_that_was_cut_off_gets_what_it_missed_or_a_gap() {
    let redis = Redis::start(&[]);
    let proxy = Proxy::start(redis.address());
    let policies = [
        "topic: news",
        "topic: quiet",
        "topic: bulk",
        "topic: prices, retain: true",
        &format!("topic: jobs, {DURABLE}"),
    ];
    let (near, far) =
        (redis.home().start(&policies), home_at(&format!("redis://{}", proxy.address())).start(&policies));
    let [mut news, mut quiet, mut prices] = ["news", "quiet", "prices"].map(|topic| subscribe(&far, topic));
    let [mut stays, mut moves] = ["stays", "moves"].map(|name| consume(far.local_addr(), "jobs", name));
    let cut_off = |meanwhile: &mut dyn FnMut()| {
        proxy.refuse(true);
        proxy.cut();
        wait_for_readiness(&far, false);
        meanwhile();
        proxy.refuse(false);
    };
    cut_off(&mut || drop(send(&near, "news", 0..5)));
    expect(&mut news, 0..5);

    let mut moved = None;
    cut_off(&mut || {
        ["news", "prices", "jobs"].into_iter().for_each(|topic| drop(send(&near, topic, 5..12)));
        moved = Some(consume(near.local_addr(), "jobs", "moves"));
        let bulk = Message::bytes(NS, "bulk", vec![0; 500_000]);
        (0..150).for_each(|_| drop(near.publish_wait(&bulk, Duration::ZERO).unwrap()));
        assert!(redis.figure("used_memory") < 90 << 20);
    });
    assert_eq!(gap(&mut news), (Some(7), GapReason::Dropped));
    assert_eq!(gap(&mut prices), (Some(6), GapReason::Dropped));
    expect(&mut prices, [11]);
    expect(&mut stays, 5..12);
    assert!(matches!(event(&mut moves), Event::Error(_)));
    for (topic, client) in [("news", &mut news), ("quiet", &mut quiet), ("jobs", &mut stays)] {
        send(&near, topic, 12..13);
        expect(client, [12]);
    }
    assert_eq!(far.snapshot(0).unwrap().topics[0].losses.dropped, 7);
    wait_for_backlogs(&far, &[("moves", 8), ("stays", 0)]);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_redis_that_forgets_everything_causes_a_gap_and_no_repeated_id() {
    let (mut redis, policies) = (Redis::start(&[]), ["topic: news", &format!("topic: jobs, {DURABLE}")]);
    let [here, there] = [(); 2].map(|()| redis.home().start(&policies));
    let mut clients = [("news", subscribe(&there, "news")), ("jobs", consume(there.local_addr(), "jobs", "a"))];
    let mut seen = Vec::new();
    for round in 0..3 {
        for (topic, client) in &mut clients {
            wait_until("a publish to work", || here.publish(NS, topic, &round).is_ok());
            let message = message(client);
            message.done();
            assert_eq!(message.payload.json, round.to_string());
            seen.push((*topic, message.seq, message.id));
        }
        wait_for_backlogs(&here, &[("a", 0)]);
        if round == 0 {
            redis.restart()
        } else {
            drop(redis.ask(&["FLUSHALL"]))
        }
        clients.iter_mut().for_each(|(_, client)| assert_eq!(gap(client), (None, GapReason::Reconnect)));
        wait_until("both nodes to be back", || here.consumers().is_ok_and(|consumers| consumers.len() == 1));
    }
    assert!(seen.iter().zip(&seen[2..]).all(|(before, after)| before.1 < after.1 && before.2 != after.2), "{seen:?}");
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn consumers_make_room_in_a_full_redis() {
    let redis = Redis::start(&[]);
    let node = redis.home().start(&[&format!("topic: jobs, {DURABLE}")]);
    send(&node, "jobs", 0..2000);
    redis.ask(&["CONFIG", "SET", "maxmemory", "1"]);
    let address = node.local_addr();
    thread::scope(|scope| {
        // The acks share their calls of the script with the publishes, and must not let those in.
        let consumer = scope.spawn(|| expect(&mut consume(address, "jobs", "a"), 0..2000));
        loop {
            let error = node.publish(NS, "jobs", &0).unwrap_err();
            assert!(matches!(&error, PublishError::Unavailable(why) if why.contains("maxmemory")), "{error}");
            if consumer.is_finished() {
                break;
            }
        }
    });
    wait_until("the log to empty", || node.snapshot(0).unwrap().topics[0].spill_bytes == 0);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn the_consumers_of_a_dead_node_expire() {
    let redis = Redis::start(&[]);
    let policy = format!("topic: jobs, {DURABLE}, consumerTtlMs: 200");
    let (mut doomed, node) = (Serve::start(Some(&redis.home().yaml(&[&policy]))), redis.home().start(&[&policy]));
    let _client = consume(doomed.address, "jobs", "a");
    send(&node, "jobs", 0..3);
    wait_for_backlogs(&node, &[("a", 3)]);
    doomed.process.kill();
    wait_until("the backlog to be reported", || node.snapshot(0).unwrap().topics[0].losses.closed == 3);
    wait_for_backlogs(&node, &[]);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_node_with_many_consumers_catches_up_and_lists_them_in_short_calls() {
    const CLIENTS: usize = 5;
    const TOPICS: usize = 1000;
    let redis = Redis::start(&["--slowlog-log-slower-than", "1000", "--slowlog-max-len", "10000"]);
    let policy = format!("topic: \"*\", {DURABLE}, maxConsumers: 1000000");
    let [node, other] = [(); 2].map(|()| redis.home().start(&[&policy]));
    let subscribe_to_all = |client| {
        let mut peer = WsPeer::connect(node.local_addr());
        peer.join(NS);
        for topic in 0..TOPICS {
            peer.emit(NS, "subscribe", json!({"topic": format!("{client}.{topic}"), "consumer": "a"}));
        }
        (0..TOPICS).for_each(|_| assert_eq!(peer.recv_json()[0], "subscribed"));
        peer
    };
    let _peers: Vec<_> = (0..CLIENTS).map(subscribe_to_all).collect();
    let mut last = consume(node.local_addr(), "jobs", "a");
    redis.ask(&["FLUSHALL"]);

    // What is published between two of those calls comes once, and in order.
    let (mut published, start) = (0, Instant::now());
    while last.recv_timeout(Duration::ZERO).unwrap().inspect(|gap| assert!(matches!(gap, Event::Gap(_)))).is_none() {
        assert!(start.elapsed() < PATIENCE, "the node does not catch up");
        published += u64::from(other.publish(NS, "jobs", &published).is_ok());
    }
    wait_until("a publish to work", || other.publish(NS, "jobs", &published).is_ok());
    expect(&mut last, 0..=published);
    assert_eq!(node.consumers().unwrap().len(), CLIENTS * TOPICS + 1);

    let slow = redis.ask(&["SLOWLOG", "GET", "10000"]);
    let arguments = slow.lines().filter_map(|line| line.strip_prefix("... (")?.split(' ').next()?.parse().ok());
    assert!(arguments.max().is_some_and(|most: usize| most < 4 * CLIENTS * TOPICS));
}
