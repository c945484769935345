//! A random run: clients, publishers and faults, and then calm.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};

use fastrand::Rng;
use serde_json::{Value, json};

use super::draw::{OUTCOMES, TOPICS, draw_config, draw_dial, pick};
use super::link::Dial;
use super::peer::{Acks, Peer, Want};
use super::world::{Crash, Post, World};
use crate::engine::Command;
use crate::model::{Outcome, Payload};
use crate::store::Faults;

const STEPS: usize = 400;

pub(super) struct Run {
    pub world: World,
    pub config: Value,
    /// The first one is never disturbed. It takes the outcomes and the best-effort topics.
    pub peers: Vec<Peer>,
    /// Each peer that has sent an `unsubscribe`, with the topic.
    pub quitters: BTreeSet<(usize, &'static str)>,
    /// A spill file has rotted.
    pub damaged: bool,
    publishes: Vec<Publish>,
    /// What a payload is padded by at most.
    padding: usize,
    disk_fails: bool,
    /// Every topic is durable, and the server crashes now and then.
    durable: bool,
}

struct Publish {
    at: u64,
    posts: Vec<Post>,
    outcomes: Option<Receiver<Vec<Outcome>>>,
}

impl Run {
    pub fn play(seed: u64, durable: bool) -> Run {
        let mut run = Run::new(seed, durable);
        (0..STEPS).for_each(|_| run.step());
        run.calm_down();
        run
    }

    /// Each message with when it was published, and its outcome unless none was asked for or a crash took it.
    pub fn take_posts(&mut self) -> Vec<(u64, Post, Option<Outcome>)> {
        let mut all = Vec::new();
        for Publish { at, posts, outcomes } in self.publishes.drain(..) {
            let answer = outcomes.map(|outcomes| outcomes.try_recv());
            assert!(!matches!(answer, Some(Err(TryRecvError::Empty))), "{posts:?} got no answer");
            let mut outcomes = answer.into_iter().flatten().flatten();
            all.extend(posts.into_iter().map(|post| (at, post, outcomes.next())));
        }
        all
    }

    fn new(seed: u64, durable: bool) -> Run {
        let rng = &mut Rng::with_seed(seed);
        let config = draw_config(rng, durable);
        let mut world = World::new(rng.u64(..), &config);
        let want =
            |(namespace, topic)| Want { namespace, topic, consumer: durable.then(|| "watcher".into()), window: None };
        let best_effort = |&(path, topic): &(&str, &str)| world.policy(path, topic).delivery_mode == Default::default();
        let watched = TOPICS.into_iter().filter(best_effort).chain([("/a", OUTCOMES)]).map(want).collect();
        let mut peers = vec![Peer::new(&mut world, Dial::FAST, watched, Some("watcher-token"))];
        world.settle();
        peers[0].read(&mut world);
        world.settle();
        world.network.extra_writers = pick(rng, &[0, 8]);
        world.network.splits_input = rng.bool();
        // Clients that share a consumer take it from each other, and agree on its window.
        let shared = TOPICS.map(|name| Want { consumer: Some("shared".into()), window: Some(2), ..want(name) });
        for number in 0..rng.usize(1..5) {
            let mut wants = Vec::new();
            for (name, shared) in TOPICS.into_iter().zip(&shared) {
                let own = Want { window: pick(rng, &[None, None, Some(1), Some(5)]), ..want(name) };
                let named = Want { consumer: Some(format!("peer{number}")), ..own.clone() };
                let own = if durable { &named } else { &own };
                wants.extend(pick(rng, &[None, Some(own), Some(own), Some(&named), Some(shared)]).cloned());
            }
            wants.extend(wants.is_empty().then(|| want(TOPICS[0])));
            peers.push(Peer::new(&mut world, draw_dial(rng), wants, Some(pick(rng, &["ann-token", "bob-token"]))));
        }
        let (padding, disk_fails) = (pick(rng, &[1, 300, 1500]), rng.u8(..3) == 0);
        Run {
            world,
            config,
            peers,
            quitters: BTreeSet::new(),
            damaged: false,
            publishes: Vec::new(),
            padding,
            disk_fails,
            durable,
        }
    }

    fn step(&mut self) {
        match self.world.rng.u8(..100) {
            0..25 => self.publish(),
            25..40 => self.disturb_client(),
            40..42 => self.disturb_server(),
            42 if self.durable => self.crash(),
            43..56 => {
                let ms = pick(&mut self.world.rng, &[1, 1, 10, 10, 40, 250]);
                self.world.skip(ms);
            }
            _ => {}
        }
        for peer in &mut self.peers {
            let (most, trickle) = (pick(&mut self.world.rng, &[0, 0, 1, 100]), self.world.rng.usize(..400));
            self.world.links[peer.link].allowance.iter_mut().filter(|left| **left % 2 == 1).for_each(|left| {
                *left += trickle * 2;
            });
            peer.read(&mut self.world);
            peer.acknowledge(&mut self.world, most);
        }
        if self.world.rng.u8(..4) > 0 {
            self.world.step();
        }
    }

    fn publish(&mut self) {
        let rng = &mut self.world.rng.fork();
        let (mut name, mut posts) = (pick(rng, &TOPICS), Vec::new());
        for _ in 0..pick(rng, &[1, 1, 1, 2, 5, 20]) {
            name = if rng.u8(..10) == 0 { pick(rng, &TOPICS) } else { name };
            let (number, padding) = (rng.u32(..), rng.usize(..self.padding));
            let (json, attachments) = match rng.u8(..20) {
                0 => ("null".into(), vec![]),
                1 | 2 => (Payload::BYTES.into(), vec![number.to_be_bytes().repeat(padding / 4)]),
                _ => (format!(r#"[{number},"é😀{}"]"#, "x".repeat(padding)), vec![]),
            };
            let client = self.peers[rng.usize(..self.peers.len())].ids.get(name.0).filter(|_| rng.u8(..8) == 0);
            let key = pick(rng, &[None, Some("a"), Some("b"), Some("c"), Some("d")]).map(str::to_owned);
            let payload = Payload { json, attachments };
            posts.push(Post { namespace: name.0, topic: name.1, client: client.cloned(), key, payload });
        }
        let is_plain = |post: &Post| {
            let policy = self.world.policy(post.namespace, post.topic);
            post.client.is_none() && !policy.retain && policy.delivery_mode == Default::default()
        };
        let wait_ms = pick(rng, &[None, None, Some(0), Some(100)]).or((!posts.iter().all(is_plain)).then_some(0));
        let outcomes = self.world.publish(&posts, wait_ms);
        self.publishes.push(Publish { at: self.world.clock(), posts, outcomes: wait_ms.map(|_| outcomes) });
    }

    fn disturb_client(&mut self) {
        let (rng, world) = (&mut self.world.rng.fork(), &mut self.world);
        let number = rng.usize(1..self.peers.len());
        let peer = &mut self.peers[number];
        let (link, Want { namespace, topic, window, .. }) = (&mut world.links[peer.link], pick(rng, &peer.wants));
        if link.closed.is_some() {
            return peer.connect(world, draw_dial(rng), rng.u8(..5) > 0);
        }
        let mut control = |action: &str, window: Option<u32>| {
            link.emit(namespace, "control", json!({ "topic": topic, "action": action, "window": window }));
        };
        match rng.u8(..40) {
            0..2 => control("pause", None),
            2..6 => control("resume", None),
            6 => control("retransmit", None),
            7 if window.is_some() => control("window", window.map(|most| rng.u32(1..=most))),
            8..12 => link.allowance = Some(rng.usize(..2)),
            12..18 => link.allowance = None,
            18..20 => link.cut(&mut world.network),
            20..22 => link.vanish(),
            22..27 => link.begin_upgrade(&mut world.network),
            27..29 => link.abort_upgrade(&mut world.network),
            29 if rng.bool() => {
                link.emit(namespace, "unsubscribe", json!({ "topic": topic }));
                self.quitters.insert((number, topic));
            }
            30 if rng.bool() => link.outbox.push(format!("41{namespace},")),
            31 if rng.bool() => link.outbox.push("1".into()),
            32 if rng.u8(..4) == 0 => {
                let dismiss =
                    |id: &String| Command::Disconnect { client: id.as_str().into(), reply: sync_channel(1).0 };
                world.commands.extend(peer.ids.get(namespace).map(dismiss));
            }
            33..38 => peer.acks = pick(rng, &[Acks::InOrder, Acks::Shuffled, Acks::Cumulative, Acks::Withheld]),
            _ => {}
        }
        // A connection that ends here must not take with it what the client has read from it.
        peer.read(world);
    }

    fn disturb_server(&mut self) {
        let (rng, storage) = (&mut self.world.rng, &mut self.world.storage);
        match rng.u8(..if self.disk_fails { 8 } else { 2 }) {
            0 => storage.delay_ms = pick(rng, &[0, 5, 200]),
            1 => self.world.validator_delay_ms = pick(rng, &[0, 5, 200]),
            2 => storage.disk.set_faults(Faults { capacity: Some(rng.usize(..20_000)), ..Faults::default() }),
            3 => storage.disk.set_faults(Faults { writes: true, ..Faults::default() }),
            4 if self.durable => storage.disk.set_faults(Faults { syncs: true, ..Faults::default() }),
            5 if self.durable => storage.disk.set_faults(Faults { reads: true, ..Faults::default() }),
            4 => {
                let Some((path, size @ 1..)) = rng.choice(storage.segments()) else { return };
                storage.disk.damage(&path, rng.usize(..size));
                self.damaged = true;
            }
            _ => storage.disk.set_faults(Faults::default()),
        }
    }

    fn crash(&mut self) {
        let (rng, world) = (&mut self.world.rng.fork(), &mut self.world);
        world.crash(if rng.u8(..4) == 0 { Crash::Kill } else { Crash::PowerCut });
        world.step();
        for (number, peer) in self.peers.iter_mut().enumerate() {
            peer.read(world);
            if number == 0 || rng.bool() {
                peer.connect(world, if number == 0 { Dial::FAST } else { draw_dial(rng) }, true);
            }
        }
    }

    /// Ends every fault and pause, and lets the clients take all that there is.
    fn calm_down(&mut self) {
        let world = &mut self.world;
        world.storage.disk.set_faults(Faults::default());
        (world.storage.delay_ms, world.validator_delay_ms) = (0, 0);
        for round in 0..12 {
            for peer in &mut self.peers {
                peer.read(world);
                // Every durable consumer must be there at the end, whatever its client has left.
                if self.durable && round == 0 {
                    world.links[peer.link].cut(&mut world.network);
                }
                if world.links[peer.link].closed.is_some() && round < 3 {
                    peer.connect(world, Dial::FAST, true);
                }
                let link = &mut world.links[peer.link];
                link.allowance = None;
                link.begin_upgrade(&mut world.network);
                let wants = peer.wants.iter().filter(|_| round >= 3);
                wants.for_each(|want| link.emit(want.namespace, "control", json!({ "action": "resume" })));
                peer.acks = Acks::InOrder;
            }
            // The journal tries a failed disk again once a second.
            world.run(if round >= 8 {
                0
            } else if self.durable {
                300
            } else {
                100
            });
            let mut busy = true;
            while std::mem::take(&mut busy) {
                for peer in &mut self.peers {
                    peer.read(world);
                    busy |= peer.acknowledge(world, usize::MAX);
                }
                world.settle();
            }
        }
    }
}
