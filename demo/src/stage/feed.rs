//! The publisher: a made-up price feed, at a rate that can change.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use streamfence::{Handle, Message, PublishError};

use super::{Shared, lock};
use crate::scenario::{OPEN_TOPICS, Scenario, Topic};

const SYMBOLS: [&str; 8] = ["ALDER", "BIRCH", "CEDAR", "ELM", "FIR", "HAZEL", "LARCH", "OAK"];
const BURST: Duration = Duration::from_secs(1);
const OPEN_TOPIC_PERIOD: Duration = Duration::from_millis(500);

/// The part of a payload that the simulated clients read.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    /// Counts from 1.
    pub number: u64,
    /// Since the stage was set.
    sent_micros: u64,
}

impl Stamp {
    pub fn age(&self, shared: &Shared) -> Duration {
        shared.epoch.elapsed().saturating_sub(Duration::from_micros(self.sent_micros))
    }
}

#[derive(Serialize)]
struct Quote<'a> {
    symbol: &'a str,
    price: f64,
    #[serde(flatten)]
    stamp: Stamp,
    #[serde(skip_serializing_if = "str::is_empty")]
    padding: &'a str,
}

#[derive(Debug)]
pub struct Feed {
    dials: Arc<Dials>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Dials {
    /// Messages a second, and when the last burst began.
    pace: Mutex<(u32, Option<Instant>)>,
    published: AtomicU64,
    stopped: AtomicBool,
}

impl Feed {
    /// Publishes from when all the clients have joined, so that every lane is offered every message.
    pub fn start(scenario: &'static Scenario, servers: Vec<Handle>, shared: Arc<Shared>) -> std::io::Result<Feed> {
        let dials = Arc::new(Dials { pace: Mutex::new((scenario.rate, None)), ..Dials::default() });
        let publisher = Publisher { scenario, servers, dials: dials.clone(), shared };
        let thread = thread::Builder::new().name("feed".into()).spawn(move || {
            if let Err(error) = publisher.run() {
                publisher.shared.fail(format!("publishing failed: {error}"));
            }
        })?;
        Ok(Feed { dials, thread: Some(thread) })
    }

    pub fn rate(&self) -> u32 {
        lock(&self.dials.pace).0
    }

    pub fn set_rate(&self, rate: u32) {
        lock(&self.dials.pace).0 = rate.max(1);
    }

    pub fn burst(&self) {
        lock(&self.dials.pace).1 = Some(Instant::now());
    }

    /// How many messages each of the scenario's topics has had.
    pub fn published(&self) -> u64 {
        self.dials.published.load(Ordering::Relaxed)
    }

    pub fn stop(&mut self) {
        self.dials.stopped.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            // The panic hook has already reported a panic.
            let _ = thread.join();
        }
    }
}

struct Publisher {
    scenario: &'static Scenario,
    /// By side.
    servers: Vec<Handle>,
    dials: Arc<Dials>,
    shared: Arc<Shared>,
}

impl Publisher {
    fn run(&self) -> Result<(), PublishError> {
        const NAP: Duration = Duration::from_millis(20);
        let padding = ".".repeat(self.scenario.padding);
        let (mut last, mut last_open, mut open_number) = (Instant::now(), Instant::now(), 0);
        while !self.dials.stopped.load(Ordering::Relaxed) {
            if last_open.elapsed() >= OPEN_TOPIC_PERIOD {
                (last_open, open_number) = (Instant::now(), open_number + 1);
                self.publish(&OPEN_TOPICS, open_number, "")?;
            }
            let (rate, burst) = *lock(&self.dials.pace);
            let factor = if burst.is_some_and(|began| began.elapsed() < BURST) { self.scenario.burst } else { 1 };
            let due = last + Duration::from_secs(1) / (rate * factor);
            if !self.shared.all_joined() {
                thread::sleep(NAP);
            } else if let Some(wait) = due.checked_duration_since(Instant::now()) {
                thread::sleep(wait.min(NAP));
            } else {
                // Time lost to a busy machine is not made up, since that would be a burst that nobody asked for.
                last = if due.elapsed() > NAP { Instant::now() } else { due };
                self.publish(self.scenario.topics, self.dials.published.load(Ordering::Relaxed) + 1, &padding)?;
                self.dials.published.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    fn publish(&self, topics: &[Topic], number: u64, padding: &str) -> Result<(), PublishError> {
        let symbol = SYMBOLS[number as usize % SYMBOLS.len()];
        let price = (10_000.0 + 500.0 * (number as f64 / 40.0).sin()).round() / 100.0;
        for topic in topics {
            let stamp = Stamp { number, sent_micros: self.shared.epoch.elapsed().as_micros() as u64 };
            let message = Message::json(topic.side.namespace(), topic.name, &Quote { symbol, price, stamp, padding })?;
            match self.servers[topic.side as usize].publish_message(&message.key(symbol)) {
                // The ledgers count a message that every lane refused.
                Ok(_) | Err(PublishError::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
