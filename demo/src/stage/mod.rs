//! Runs one scenario: two real servers, a publisher, and a thread with a real socket for each client.

mod actor;
mod feed;
mod servers;
mod tally;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use streamfence::Server;
use streamfence_top::meter::Flow;
use streamfence_top::widgets::Lane;
use tempfile::TempDir;

pub use self::actor::{Account, Actor};
use self::feed::Feed;
pub use self::servers::Ports;
pub use self::tally::{Counts, Fate};
use crate::Error;
use crate::scenario::{Cue, Scenario, Side};

/// The servers' and the clients' figures at one moment.
#[derive(Debug, Default)]
pub struct Sample {
    /// Since the stage was set.
    pub at_ms: u64,
    /// In the order of the cast. A client has no lane until it has subscribed.
    pub clients: Vec<(Account, Option<Lane>)>,
    /// The totals of the scenario's topics.
    pub totals: Flow,
    pub spill_bytes: u64,
    /// The memory that waiting messages pin.
    pub queued_bytes: u64,
    /// Connected lanes that belong to no simulated client.
    pub outsiders: usize,
}

/// Dropping it stops every thread, closes the ports and deletes the spill files.
#[derive(Debug)]
pub struct Stage {
    pub actors: Vec<Actor>,
    pub feed: Feed,
    pub ports: [Ports; 2],
    scenario: &'static Scenario,
    servers: Vec<Server>,
    shared: Arc<Shared>,
    _spill: TempDir,
}

/// What the threads have in common.
#[derive(Debug)]
pub struct Shared {
    epoch: Instant,
    cast_size: usize,
    joined: AtomicUsize,
    over: AtomicBool,
    failure: OnceLock<String>,
}

impl Shared {
    fn all_joined(&self) -> bool {
        self.joined.load(Ordering::Relaxed) == self.cast_size
    }

    fn is_over(&self) -> bool {
        self.over.load(Ordering::Relaxed)
    }

    /// Keeps the first failure, which is the likely cause of the others.
    fn fail(&self, why: String) {
        self.failure.get_or_init(|| why);
    }
}

impl Stage {
    /// Returns once the servers listen. The clients join in their own time.
    pub fn set(scenario: &'static Scenario, swarm: usize, wanted: [Ports; 2]) -> Result<Stage, Error> {
        let cast = (scenario.cast)(swarm.min(room_for_clients()));
        let spill = tempfile::Builder::new().prefix("streamfence-demo-").tempdir()?;
        let start = |side| servers::start(scenario, side, wanted[side as usize], spill.path());
        let servers = [start(Side::Feed)?, start(Side::Control)?];
        let shared = Arc::new(Shared {
            epoch: Instant::now(),
            cast_size: cast.len(),
            joined: AtomicUsize::new(0),
            over: AtomicBool::new(false),
            failure: OnceLock::new(),
        });
        let feed = Feed::start(scenario, servers.each_ref().map(Server::handle), shared.clone())?;
        let ports = servers.each_ref().map(Ports::of);
        let mut stage =
            Stage { actors: Vec::new(), feed, ports, scenario, servers: servers.into(), shared, _spill: spill };
        for (index, part) in cast.into_iter().enumerate() {
            let url = ports[part.topic.side as usize].url(part.topic.side);
            let delay = Duration::from_micros(300) * index as u32;
            let actor = Actor::start(part, url, delay, stage.shared.clone());
            stage.actors.push(actor.map_err(|error| format!("cannot start client {}: {error}", index + 1))?);
        }
        Ok(stage)
    }

    pub fn all_joined(&self) -> bool {
        self.shared.all_joined()
    }

    pub fn cue(&self, cue: Cue) {
        let (role, fault, on) = match cue {
            Cue::Start(role, fault) => (role, fault, true),
            Cue::Stop(role, fault) => (role, fault, false),
            Cue::Burst => return self.feed.burst(),
        };
        for actor in self.actors.iter().filter(|actor| actor.part.role == role) {
            actor.direct(|conduct| conduct.with(fault, on));
        }
    }

    /// Asks the clients first and the servers second, so that no client can know more than its server.
    pub fn sample(&self, with_fates: impl Fn(usize) -> bool) -> Result<Sample, Error> {
        if let Some(failure) = self.shared.failure.get() {
            return Err(failure.as_str().into());
        }
        let accounts = self.actors.iter().enumerate().map(|(index, actor)| actor.account(with_fates(index)));
        let accounts: Vec<_> = accounts.collect();
        let mut sample = Sample { at_ms: self.shared.epoch.elapsed().as_millis() as u64, ..Sample::default() };
        let mut lanes = HashMap::new();
        for server in &self.servers {
            let snapshot = server.snapshot(usize::MAX)?;
            let ours = |name: &str| self.scenario.topics.iter().any(|topic| topic.name == name);
            sample.totals += Flow::of(snapshot.topics.iter().filter(|topic| ours(&topic.topic)));
            sample.spill_bytes += snapshot.topics.iter().map(|topic| topic.spill_bytes).sum::<u64>();
            sample.queued_bytes += snapshot.outbound_bytes;
            for lane in snapshot.lanes {
                let owner = lane.consumer.clone().unwrap_or_else(|| lane.client_id.clone());
                lanes.insert((owner, lane.topic.clone()), Lane::new(lane, &snapshot.topics));
            }
        }
        for (Actor { part, .. }, account) in self.actors.iter().zip(accounts) {
            let owner = if part.consumer { &part.name } else { &account.id };
            let lane = lanes.remove(&(owner.clone(), part.topic.name.to_owned()));
            sample.clients.push((account, lane));
        }
        if sample.clients.iter().all(|(_, lane)| lane.is_some()) {
            sample.outsiders = lanes.values().filter(|lane| lane.now.connected).count();
        }
        Ok(sample)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.feed.stop();
        self.shared.over.store(true, Ordering::Relaxed);
        self.actors.iter().for_each(Actor::wake);
        // Closing the sockets ends the clients' reads.
        self.servers.clear();
        self.actors.drain(..).for_each(Actor::join);
    }
}

/// How many clients the limit on open files allows, once it is raised. Both ends of each socket are in this process.
fn room_for_clients() -> usize {
    let files = rlimit::increase_nofile_limit(1 << 16).unwrap_or(256);
    (files.saturating_sub(100) / 2).max(1) as usize
}

/// The data behind these locks is whole after any single write, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
