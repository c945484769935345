//! What works across nodes.

use std::thread;
use std::time::Duration;

use streamfence::client::{Client, Event, Subscription};
use streamfence::{ErrorCode, Message, PublishError, Server, ServerBuilder};
use streamfence_smoke::wait_until;

use crate::redis::Redis;
use crate::support::{DURABLE, Home, NS, connect, consume, event, expect, message, send, wait_for_backlogs};

const ROOMY: &str = "topic: \"*\", maxQueuedMessagesPerClient: 10000";

pub fn subscribe(server: &Server, topic: &str) -> Client {
    let mut client = connect(server.local_addr());
    client.subscribe(topic).unwrap();
    client
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn every_node_sees_one_order_and_the_same_ids() {
    let redis = Redis::start(&[]);
    let nodes = [(); 3].map(|()| redis.home().start(&[ROOMY]));
    let mut clients = nodes.each_ref().map(|node| subscribe(node, "news"));
    let mut receipts = thread::scope(|scope| {
        let publishers = nodes.each_ref().map(|node| {
            let node = node.handle();
            scope.spawn(move || {
                (0..50).flat_map(|round| send(&node, "news", round * 4..round * 4 + 4)).collect::<Vec<_>>()
            })
        });
        publishers.into_iter().flat_map(|publisher| publisher.join().unwrap()).collect::<Vec<_>>()
    });
    let [first, second, third] = clients.each_mut().map(|client| {
        (0..600)
            .map(|_| message(client))
            .map(|message| (message.seq, message.id, message.payload.json))
            .collect::<Vec<_>>()
    });
    assert!(first == second && second == third && first.iter().map(|(seq, ..)| *seq).eq(1..=600));
    assert!(receipts.iter().all(|receipt| receipt.admitted == 1));
    receipts.retain(|receipt| first.iter().all(|(_, id, _)| *id != receipt.message_id));
    assert_eq!(receipts, []);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn publish_to_finds_a_client_on_any_node() {
    let redis = Redis::start(&[]);
    let [here, there] = [(); 2].map(|()| redis.home().start(&[ROOMY]));
    let [mut one, mut other] = [(); 2].map(|()| subscribe(&there, "news"));
    here.publish_to(NS, one.id(), "news", &1).unwrap();
    send(&here, "news", 2..3);
    expect(&mut one, 1..3);
    expect(&mut other, 2..3);

    let refused = |id: &str, topic| here.publish_to(NS, id, topic, &0) == Err(PublishError::NotSubscribed(id.into()));
    assert!(refused("nobody", "news") && refused(one.id(), "sport"));
    one.unsubscribe("news").unwrap();
    wait_until("the lane to be forgotten", || refused(one.id(), "news"));
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn retained_values_outlive_every_node() {
    let (redis, policy) = (Redis::start(&[]), "topic: \"prices.*\", retain: true");
    let [first, second] = [(); 2].map(|()| redis.home().start(&[policy]));
    let updates = [("a", "1"), ("b", "2"), ("c", "3"), ("a", "4"), ("b", "null")];
    let updates = updates.map(|(key, json)| Message::raw_json(NS, "prices.eu", json).unwrap().key(key));
    first.publish_batch(&updates[..2], Duration::ZERO).unwrap();
    first.publish_batch(&updates[2..], Duration::ZERO).unwrap();
    send(&second, "prices.us", 0..1);
    let ids = expect(&mut subscribe(&second, "prices.eu"), 3..5);
    drop((first, second));

    let late = redis.home().start(&[policy]);
    let mut client = subscribe(&late, "prices.eu");
    assert_eq!(expect(&mut client, 3..5), ids);
    send(&late, "prices.eu", 5..6);
    expect(&mut client, 5..6);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_takeover_fences_the_old_node_out() {
    let (redis, policies) = (Redis::start(&[]), [&format!("topic: jobs, {DURABLE}"), "topic: news"]);
    let [here, there] = [(); 2].map(|()| redis.home().start(&policies));
    let replaced = |client: &mut Client| matches!(event(client), Event::Error(error) if error.code == Some(ErrorCode::ConsumerReplaced));
    let mut old = consume(here.local_addr(), "jobs", "a");
    send(&there, "jobs", 0..3);
    expect(&mut old, 0..1);
    let held = [message(&mut old), message(&mut old)];
    wait_for_backlogs(&there, &[("a", 2)]);

    let mut new = connect(there.local_addr());
    assert!(new.subscribe(Subscription::new("jobs").consumer("a")).unwrap().resumed);
    held[1].done_cumulative();
    assert!(replaced(&mut old));
    wait_for_backlogs(&here, &[("a", 2)]);
    expect(&mut new, 1..3);

    let mut old = consume(here.local_addr(), "news", "a");
    let _new = consume(there.local_addr(), "news", "a");
    assert!(replaced(&mut old));
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn connections_do_not_grow_and_a_left_topic_leaves_no_keys() {
    let redis = Redis::start(&[]);
    let node = redis.home().start(&[&format!("topic: \"*\", {DURABLE}")]);
    let mut clients: Vec<_> = (0..100).map(|index| consume(node.local_addr(), &index.to_string(), "a")).collect();
    for (index, client) in clients.iter_mut().enumerate() {
        send(&node, &index.to_string(), 0..2);
        expect(client, 0..1);
    }
    // The third is the one that asks.
    assert_eq!(redis.figure("connected_clients"), 3);
    clients.iter_mut().enumerate().for_each(|(index, client)| client.unsubscribe(&index.to_string()).unwrap());
    wait_until("the keys to go", || redis.ask(&["DBSIZE"]).trim().parse::<u64>().unwrap() <= 4);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn a_prefix_keeps_clusters_apart() {
    let redis = Redis::start(&[]);
    let home = |prefix| Home(format!("cluster: {{redisUrl: \"redis://{}\", keyPrefix: {prefix}}}", redis.address()));
    let [one, other] = ["one", "other"].map(|prefix| home(prefix).start(&[ROOMY]));
    let mut client = subscribe(&one, "news");
    send(&other, "news", 0..1);
    send(&one, "news", 1..2);
    expect(&mut client, 1..2);
}

#[test]
#[ignore = "needs redis-server: run by make interop"]
fn the_sample_configuration_runs() {
    let redis = Redis::start(&[]);
    let yaml =
        include_str!("../../../config/cluster.yaml").replace("${REDIS_URL}", &format!("redis://{}", redis.address()));
    let node = ServerBuilder::from_yaml(&yaml.replace("managementPort: 9093", "port: 0")).unwrap().start().unwrap();
    assert!(node.publish("/app", "jobs", &1).unwrap().is_some());
}
