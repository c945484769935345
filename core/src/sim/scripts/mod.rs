//! Short scenarios for the rules of exact order and timing, which a random run can only bound.

mod acks;
mod durable;
mod policies;
mod resuming;
mod spill;
mod topics;

use std::collections::HashMap;
use std::sync::mpsc::Receiver;

use serde_json::{Value, json};

use super::link::{Dial, Link};
use super::wire::{Packet, outline};
use super::world::{Post, World};
use crate::model::{Notice, Outcome, Payload, TopicStats};

const PATH: &str = "/a";

/// A world with the topic `t`. Each action lets it come to rest. A client is its link's index.
struct Script {
    world: World,
    /// The topic that actions are about.
    topic: &'static str,
    /// Each client's connect reply.
    greetings: HashMap<usize, Value>,
    /// The id of each position that a client has read.
    ids: HashMap<u64, Value>,
}

/// `base`, with the fields of `changes`.
fn with(mut base: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { panic!("{changes} has no fields") };
    base.as_object_mut().unwrap().extend(changes);
    base
}

fn reliable(changes: Value) -> Value {
    with(json!({ "deliveryMode": "AT_LEAST_ONCE", "maxRetries": 2, "maxInFlight": 2 }), changes)
}

impl Script {
    fn new(policy: Value) -> Script {
        Script::on(json!({}), &[policy])
    }

    fn on(server: Value, policies: &[Value]) -> Script {
        let place = |policy: &Value| with(json!({ "namespace": PATH, "topic": "t" }), policy.clone());
        let config = with(server, json!({ "topicPolicies": policies.iter().map(place).collect::<Vec<_>>() }));
        Script { world: World::new(0, &config), topic: "t", greetings: HashMap::new(), ids: HashMap::new() }
    }

    fn connect(&mut self, dial: Dial, auth: Value) -> usize {
        let client = self.world.dial(dial);
        self.link(client).join(PATH, &auth);
        self.world.settle();
        let greeting = self.link(client).inbox.remove(0).body;
        self.greetings.insert(client, greeting);
        client
    }

    /// Connects a client that subscribes with these options.
    fn subscriber(&mut self, options: Value) -> usize {
        let client = self.connect(Dial::FAST, json!({}));
        self.emit(client, "subscribe", options);
        client
    }

    /// Connects with an earlier client's `pid`.
    fn recover(&mut self, earlier: usize) -> usize {
        self.connect(Dial::FAST, json!({ "pid": self.greetings[&earlier]["pid"] }))
    }

    fn is_same(&self, client: usize, earlier: usize) -> bool {
        self.greetings[&client]["sid"] == self.greetings[&earlier]["sid"]
    }

    fn link(&mut self, client: usize) -> &mut Link {
        &mut self.world.links[client]
    }

    fn cut(&mut self, client: usize) {
        self.world.links[client].cut(&mut self.world.network);
        self.world.settle();
    }

    /// Sets how many more bytes a client reads.
    fn allow(&mut self, client: usize, bytes: Option<usize>) {
        self.link(client).allowance = bytes;
        self.world.settle();
    }

    fn emit(&mut self, client: usize, event: &str, fields: Value) {
        self.world.links[client].emit(PATH, event, with(json!({ "topic": self.topic }), fields));
        self.world.settle();
    }

    fn control(&mut self, client: usize, action: &str) {
        self.emit(client, "control", json!({ "action": action }));
    }

    fn ack(&mut self, client: usize, seq: u64) {
        self.emit(client, "ack", json!({ "messageId": self.ids[&seq] }));
    }

    /// A message for each letter, which is its key. A dot has none.
    fn posts(&self, keys: &str, json: &str) -> Vec<Post> {
        let payload = Payload { json: json.into(), attachments: Vec::new() };
        let post = Post { namespace: PATH, topic: self.topic, payload, ..Post::default() };
        keys.chars().map(|key| Post { key: (key != '.').then(|| key.into()), ..post.clone() }).collect()
    }

    /// `count` messages of `size` bytes.
    fn bulk(&self, count: usize, size: usize) -> Vec<Post> {
        self.posts(&".".repeat(count), &format!("{:?}", "x".repeat(size - 2)))
    }

    fn submit(&mut self, posts: &[Post], wait_ms: u64) -> Receiver<Vec<Outcome>> {
        let outcomes = self.world.publish(posts, Some(wait_ms));
        self.world.settle();
        outcomes
    }

    fn send(&mut self, posts: &[Post]) -> Vec<Outcome> {
        self.submit(posts, 0).try_recv().expect("the publish is answered")
    }

    fn publish(&mut self, keys: &str) -> Vec<Outcome> {
        self.send(&self.posts(keys, "0"))
    }

    fn publish_to(&mut self, client: usize, key: &str) -> Outcome {
        let client = self.greetings[&client]["sid"].as_str().map(str::to_owned);
        self.send(&[Post { client, ..self.posts(key, "0").remove(0) }]).remove(0)
    }

    /// What a client has received since this was last asked.
    fn packets(&mut self, client: usize) -> Vec<Packet> {
        let packets = std::mem::take(&mut self.link(client).inbox);
        let metadata = packets.iter().map(|packet| &packet.body["metadata"]);
        self.ids.extend(metadata.filter_map(|it| Some((it["seq"].as_u64()?, it["messageId"].clone()))));
        packets
    }

    fn got(&mut self, client: usize) -> String {
        outline(&self.packets(client))
    }

    /// Lets time pass, and tells what the client has received and when, as in `3@1000`.
    fn got_within(&mut self, client: usize, ms: u64) -> String {
        self.world.run(ms);
        let timed = |packet: &Packet| format!("{}@{}", outline(std::slice::from_ref(packet)), packet.at);
        self.packets(client).iter().map(timed).filter(|word| !word.starts_with('@')).collect::<Vec<_>>().join(" ")
    }

    /// Has a client acknowledge all that comes, and tells what that was.
    fn drain(&mut self, client: usize) -> String {
        let mut all = Vec::new();
        while let packets @ [_, ..] = &*self.packets(client) {
            let seqs = packets.iter().filter_map(|packet| packet.body["metadata"]["seq"].as_u64());
            seqs.for_each(|seq| self.ack(client, seq));
            all.extend_from_slice(packets);
        }
        outline(&all)
    }

    /// The figures of the first policy.
    fn stats(&self) -> &TopicStats {
        &self.world.snapshot.topics[0]
    }

    /// When each lane that held messages has ended, and how many the listener could read.
    fn undelivered(&self) -> Vec<(u64, usize)> {
        let read = |(at, notice): &(u64, Notice)| match notice {
            Notice::Undelivered { claim, .. } => Some((*at, self.world.storage.undelivered[claim].len())),
            _ => None,
        };
        self.world.notices.iter().filter_map(read).collect()
    }
}

/// The outline of a range of messages without keys.
fn span(seqs: std::ops::RangeInclusive<u64>) -> String {
    seqs.map(|seq| seq.to_string()).collect::<Vec<_>>().join(" ")
}
