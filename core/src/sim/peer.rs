//! A model client. It subscribes on every connect, acknowledges in its own way, and notes all that it receives.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::link::Dial;
use super::wire::{Packet, outline};
use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Acks {
    InOrder,
    Shuffled,
    Cumulative,
    Withheld,
}

#[derive(Clone, Debug)]
pub(super) struct Want {
    pub namespace: &'static str,
    pub topic: &'static str,
    pub consumer: Option<String>,
    pub window: Option<u32>,
}

/// What one connection received of one topic.
#[derive(Default)]
pub(super) struct Reception {
    /// Messages and gaps. Those before `subscribed` are of a lane that a `pid` resumed.
    pub packets: Vec<Packet>,
    pub subscribed_at: Option<usize>,
    /// When the first `subscribed` came.
    pub since: Option<u64>,
    /// The ids that it has acknowledged.
    pub acked: BTreeSet<String>,
    seen: BTreeSet<u64>,
    /// Each message that awaits an ack: its position, its id, and whether it is the first copy.
    unacked: Vec<(u64, Value, bool)>,
}

/// A session's port, a namespace and a topic.
pub(super) type Channel = (usize, String, String);

pub(super) struct Peer {
    pub link: usize,
    pub wants: Vec<Want>,
    pub acks: Acks,
    pub receptions: BTreeMap<Channel, Reception>,
    /// Its id in each namespace that it has joined.
    pub ids: BTreeMap<String, String>,
    pub token: Option<&'static str>,
    pids: BTreeMap<String, Value>,
    /// It gives its token with each `subscribe`, and none in the handshake.
    late_token: bool,
    /// What it has acknowledged on a later connection, so that a copy may take no place in the window.
    late_acks: BTreeSet<(String, u64)>,
}

impl Reception {
    fn take_last(&mut self) -> Option<(u64, Value)> {
        let (seq, id, _) = std::mem::take(&mut self.unacked).pop()?;
        self.acked.insert(id.as_str()?.into());
        Some((seq, id))
    }
}

impl Peer {
    pub fn new(world: &mut World, dial: Dial, wants: Vec<Want>, token: Option<&'static str>) -> Peer {
        let (receptions, ids, pids, late_acks) = Default::default();
        let mut peer =
            Peer { link: 0, wants, acks: Acks::InOrder, receptions, ids, pids, token, late_token: false, late_acks };
        peer.connect(world, dial, false);
        peer
    }

    /// Starts a new session, whatever has become of the last.
    pub fn connect(&mut self, world: &mut World, dial: Dial, with_pid: bool) {
        (self.link, self.late_token) = (world.dial(dial), world.rng.u8(..4) == 0);
        for namespace in self.wants.iter().map(|want| want.namespace).collect::<BTreeSet<_>>() {
            let (pid, token) = (self.pids.get(namespace).filter(|_| with_pid), self.token.filter(|_| !self.late_token));
            world.links[self.link].join(namespace, &json!({ "pid": pid, "token": token }));
        }
    }

    /// Handles what has arrived.
    pub fn read(&mut self, world: &mut World) {
        for packet in std::mem::take(&mut world.links[self.link].inbox) {
            let topic = packet.body["topic"].as_str().or(packet.body["metadata"]["topic"].as_str());
            let port = world.links[self.link].port;
            let channel = (port, packet.namespace.clone(), topic.unwrap_or_default().to_owned());
            match (packet.kind, &*packet.event) {
                (0, _) => self.greet(world, packet),
                (_, "subscribed") => {
                    let reception = self.receptions.entry(channel).or_default();
                    reception.subscribed_at.get_or_insert(reception.packets.len());
                    reception.since.get_or_insert(packet.at);
                    // A takeover starts the window afresh.
                    reception.unacked.iter_mut().for_each(|(_, _, first)| *first = false);
                }
                (_, "topic-message" | "gap") => self.receive(world, channel, packet),
                (_, "error") => {
                    let expected = ["CONSUMER_REPLACED", "SLOW_CONSUMER", "NOT_SUBSCRIBED", "AUTH_REJECTED"];
                    let code = packet.body["code"].as_str().unwrap();
                    assert!(expected.contains(&code) || code == "TRANSPORT_REJECTED", "{packet:?}");
                }
                _ => {}
            }
        }
    }

    /// Acknowledges up to `most` messages of each topic, and tells whether there were any.
    pub fn acknowledge(&mut self, world: &mut World, most: usize) -> bool {
        let link = &mut world.links[self.link];
        let (port, before) = (link.port, link.outbox.len());
        for ((_, namespace, topic), reception) in self.receptions.range_mut((port, String::new(), String::new())..) {
            let (unacked, cumulative) = (&mut reception.unacked, self.acks == Acks::Cumulative);
            let count = if self.acks == Acks::Withheld { 0 } else { most.min(unacked.len()) };
            let mut next = |left: usize| if self.acks == Acks::Shuffled { world.rng.usize(..left) } else { 0 };
            let due: Vec<_> = (0..count).map(|_| unacked.remove(next(unacked.len()))).collect();
            unacked.iter_mut().for_each(|(seq, _, first)| *first &= due.iter().all(|it| it.0 != *seq));
            reception.acked.extend(due.iter().map(|(_, id, _)| id.as_str().unwrap().to_owned()));
            // An ack covers what was sent before its message, which is not so of a copy.
            let covered = |index: usize| cumulative && due[index + 1..].iter().any(|later| later.2) && due[index].2;
            for (_, (_, id, _)) in due.iter().enumerate().filter(|(index, _)| !covered(*index)) {
                link.emit(namespace, "ack", json!({ "topic": topic, "messageId": id, "cumulative": cumulative }));
            }
        }
        link.outbox.len() > before
    }

    fn greet(&mut self, world: &mut World, packet: Packet) {
        let token = self.token.filter(|_| self.late_token);
        for Want { namespace, topic, consumer, window } in &self.wants {
            if *namespace == packet.namespace {
                let request = json!({ "topic": topic, "consumer": consumer, "window": window, "token": token });
                world.links[self.link].emit(namespace, "subscribe", request);
            }
        }
        if world.rng.bool() {
            self.acknowledge_late(world, &packet.namespace);
        }
        self.ids.extend(packet.body["sid"].as_str().map(|id| (packet.namespace.clone(), id.into())));
        self.pids.insert(packet.namespace, packet.body["pid"].clone());
    }

    /// Acknowledges the last message that earlier connections left open, as a handler that outlasts them does.
    fn acknowledge_late(&mut self, world: &mut World, namespace: &str) {
        let port = world.links[self.link].port;
        let earlier = self.receptions.iter_mut().filter(|((old, path, _), _)| *old < port && path == namespace);
        // A retained value may come again on a new lane, where this ack would be ahead of it.
        let earlier = earlier.filter(|((_, _, topic), _)| !world.policy(namespace, topic).retain);
        let late: Vec<_> = earlier.filter_map(|((_, _, topic), it)| Some((topic.clone(), it.take_last()?))).collect();
        for (topic, (seq, id)) in late {
            world.links[self.link].emit(namespace, "ack", json!({ "topic": topic, "messageId": id }));
            self.late_acks.insert((topic, seq));
        }
    }

    fn receive(&mut self, world: &World, channel: Channel, packet: Packet) {
        let want = self.wants.iter().find(|want| (want.namespace, want.topic) == (&*channel.1, &*channel.2));
        let (want, policy) = (want.expect("only wanted topics come"), world.policy(&channel.1, &channel.2));
        let reliable = policy.delivery_mode == crate::DeliveryMode::AtLeastOnce;
        let window = want.window.into_iter().chain(reliable.then_some(policy.max_in_flight)).min();
        let (reception, metadata) = (self.receptions.entry(channel).or_default(), &packet.body["metadata"]);
        if packet.body["reason"] == "RETRY_EXHAUSTED" {
            reception.unacked.retain(|(seq, ..)| packet.body["seq"] != *seq);
        } else if let Some(seq) = metadata["seq"].as_u64() {
            assert_eq!(metadata["ackRequired"], window.is_some(), "{packet:?}");
            let first = reception.seen.insert(seq) && !self.late_acks.contains(&(want.topic.into(), seq));
            reception.unacked.extend(window.map(|_| (seq, metadata["messageId"].clone(), first)));
            let in_flight = reception.unacked.iter().filter(|(_, _, first)| *first).count();
            let fits = in_flight <= window.unwrap_or(0) as usize;
            assert!(fits, "{seq} is past the window of {window:?}, after {}", outline(&reception.packets));
        }
        reception.packets.push(packet);
    }
}
