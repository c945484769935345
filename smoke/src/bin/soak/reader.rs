//! A subscriber that misbehaves, and keeps its own account of what it got.

use std::time::{Duration, Instant};
use std::{mem, thread};

use fastrand::Rng;
use serde::de::IgnoredAny;
use streamfence::OverflowAction::{Coalesce, Disconnect, SnapshotOnly};
use streamfence::client::{Client, Event, Subscription, Transport};
use streamfence::{ErrorCode, LaneSnapshot, Ledger, Server, Snapshot};
use streamfence_smoke::{Proxy, wait_until};

use crate::feed::{Feed, KEYS, NS, TOPICS, Topic};

pub struct Reader {
    topic: &'static Topic,
    client: Client,
    proxy: Proxy,
    rng: Rng,
    /// The number after the highest that has come or been announced as lost.
    next: u64,
    /// The number after the latest of each key.
    latest: [u64; KEYS as usize],
    round: Account,
    /// The lane's ledger and the feed's count when the round began.
    opening: (Ledger, u64),
}

#[derive(Debug, Default)]
struct Account {
    /// First copies.
    received: u64,
    /// The sum of the gaps.
    lost: u64,
    /// A gap of unknown size came.
    uncertain: bool,
    /// The session ended, so the lane is a new one.
    ejected: bool,
}

impl Reader {
    /// The slot chooses the topic, the transport and whether there is a window.
    pub fn new(server: &Server, slot: usize, feed: &Feed, mut rng: Rng) -> Reader {
        let (topic, kind) = (&TOPICS[slot % TOPICS.len()], slot / TOPICS.len());
        let proxy = Proxy::start(server.local_addr());
        let mut client = Client::builder(format!("http://{}{NS}", proxy.address()))
            .transport(if kind == 1 { Transport::Polling } else { Transport::WebSocket })
            .receive_buffer(64 * 1024)
            .timeout(Duration::from_secs(8))
            .backoff(Duration::from_millis(20), Duration::from_millis(200))
            .connect()
            .unwrap();
        let plain = Subscription::new(topic.name);
        let subscription = match kind {
            2 => plain.window(rng.u32(8..32)),
            3 if topic.action != Disconnect => plain.consumer(rng.u64(..).to_string()),
            _ => plain,
        };
        client.subscribe(subscription).unwrap();
        let (next, latest, round) = (feed.published, Default::default(), Account::default());
        Reader { topic, client, proxy, rng, next, latest, round, opening: (Ledger::default(), next) }
    }

    pub fn misbehave(&mut self, end: Instant) {
        // Rounds with a sound link are the ones that a best-effort ledger can be checked against exactly.
        let choices = if self.rng.u8(..3) == 0 { 10 } else { 7 };
        while Instant::now() < end {
            let time = Duration::from_millis(self.rng.u64(100..1200));
            match self.rng.u8(..choices) {
                0 | 1 => thread::sleep(time),
                2 => self.pause(time),
                3 => self.proxy.throttle(if self.rng.bool() { 100_000 } else { 0 }),
                7 => self.proxy.cut(),
                8 => self.client.drop_connection(),
                9 => {
                    self.proxy.blackhole();
                    self.read(3 * time);
                }
                _ => self.read(time),
            }
        }
        self.proxy.throttle(0);
    }

    pub fn read(&mut self, time: Duration) {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            if let Some(event) = self.client.recv_timeout(left).unwrap() {
                self.take(event);
            }
        }
    }

    /// Reads until the lane is empty and all that was written has come.
    pub fn catch_up(&mut self, server: &Server) {
        wait_until(&format!("{} to catch up on {}", self.client.id(), self.topic.name), || {
            self.read(Duration::from_millis(100));
            let empty = self.lane(&crate::balanced(server)).is_some_and(|lane| lane.ledger.waiting == 0);
            // An answer comes after all that was written before it, and two leave room for a last gap.
            let answered = empty && (0..2).all(|_| self.client.resume(self.topic.name).is_ok());
            let mut quiet = true;
            while let Some(event) = self.client.recv_timeout(Duration::ZERO).unwrap() {
                quiet = false;
                self.take(event);
            }
            answered && quiet
        });
    }

    /// Checks the round's part of the lane's ledger against what came.
    pub fn audit(&mut self, snapshot: &Snapshot, feed: &Feed) {
        let lane = self.lane(snapshot).expect("a reader has a lane");
        let (before, published) = mem::replace(&mut self.opening, (lane.ledger, feed.published));
        let account = mem::take(&mut self.round);
        let next = mem::replace(&mut self.next, feed.published);
        if account.ejected {
            return;
        }
        let context = format!("{account:?} after {before:?} against {lane:?}");
        let (delivered, lost) = (lane.ledger.delivered - before.delivered, lane.ledger.lost - before.lost);
        assert_eq!(lane.ledger.offered - before.offered, feed.published - published, "{context}");
        assert!(lost == 0 || !matches!(self.topic.name, "reliable" | "spill" | "snapshot" | "coalesce"), "{context}");
        if account.uncertain {
            assert!(account.received <= delivered && account.lost <= lost, "{context}");
        } else {
            assert_eq!((account.received, account.lost, next), (delivered, lost, feed.published), "{context}");
        }
    }

    pub fn leave(mut self) {
        if self.rng.bool() {
            self.client.drop_connection();
        }
    }

    fn pause(&mut self, time: Duration) {
        // Either may fail with the link. Catching up resumes the lane in any case.
        let _ = self.client.pause(self.topic.name);
        self.read(time);
        let _ = self.client.resume(self.topic.name);
    }

    fn take(&mut self, event: Event) {
        let name = self.topic.name;
        match event {
            Event::Message(message) => {
                message.done();
                self.count(message.payload.parse::<(u64, IgnoredAny)>().unwrap().0);
            }
            Event::Gap(gap) => {
                assert!(!self.topic.reliable, "{gap}");
                self.round.uncertain |= gap.count.is_none();
                self.round.lost += gap.count.unwrap_or(0);
                self.next += gap.count.unwrap_or(0);
            }
            Event::Reconnected { recovered: false, .. } => {
                assert_eq!(self.topic.action, Disconnect, "a session on {name} was not recovered");
                self.round.ejected = true;
            }
            Event::Error(refusal) => assert_eq!(refusal.code, Some(ErrorCode::SlowConsumer), "{name}: {refusal}"),
            _ => {}
        }
    }

    fn count(&mut self, number: u64) {
        let (name, next) = (self.topic.name, self.next);
        if self.topic.reliable && number < next {
            return;
        }
        let latest = &mut self.latest[(number % KEYS) as usize];
        assert!(mem::replace(latest, number + 1) <= number, "{name}: {number} came twice or after a newer value");
        let may_skip = self.round.uncertain || matches!(self.topic.action, Coalesce | SnapshotOnly);
        assert!(number == next || may_skip, "{name}: {number} came where {next} was due");
        self.next = next.max(number + 1);
        self.round.received += 1;
    }

    fn lane<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a LaneSnapshot> {
        snapshot.lanes.iter().find(|lane| lane.client_id == self.client.id())
    }
}
