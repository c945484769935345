//! Runs one scenario: two real servers, a publisher, and a thread with a real socket for each client.

mod actor;
mod feed;
mod servers;
mod tally;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use streamfence_top::meter::Flow;
use streamfence_top::widgets::Lane;

pub use self::actor::{Account, Actor};
use self::feed::Feed;
pub use self::servers::Ports;
use self::servers::Servers;
pub use self::tally::{Counts, Fate};
use crate::scenario::{Cue, Scenario, Side};
use crate::{Error, Options};

/// The servers' and the clients' figures at one moment.
#[derive(Debug, Default)]
pub struct Sample {
    /// Since the stage was set.
    pub at_ms: u64,
    /// In the order of the cast. A client has no lane before it subscribes, or while its node is down.
    pub clients: Vec<(Account, Option<Lane>)>,
    /// The totals of the scenario's topics.
    pub totals: Flow,
    /// How many messages each of them has had.
    pub published: u64,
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
    pub servers: Servers,
    scenario: &'static Scenario,
    shared: Arc<Shared>,
}

/// What the threads have in common.
#[derive(Debug)]
pub struct Shared {
    epoch: Instant,
    cast_size: usize,
    ports: Mutex<[Ports; 2]>,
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
    pub fn set(scenario: &'static Scenario, options: &Options, wanted: [Ports; 2]) -> Result<Stage, Error> {
        let cast = (scenario.cast)(room_for_clients().min(options.clients.into()));
        let servers = Servers::start(scenario, wanted, options.redis.as_ref())?;
        let shared = Arc::new(Shared {
            epoch: Instant::now(),
            cast_size: cast.len(),
            ports: Mutex::new(servers.ports),
            joined: AtomicUsize::new(0),
            over: AtomicBool::new(false),
            failure: OnceLock::new(),
        });
        let feed = Feed::start(scenario, servers.publishers(), shared.clone())?;
        let mut stage = Stage { actors: Vec::new(), feed, servers, scenario, shared };
        for (index, part) in cast.into_iter().enumerate() {
            let delay = Duration::from_micros(300) * index as u32;
            let actor = Actor::start(part, delay, stage.shared.clone());
            stage.actors.push(actor.map_err(|error| format!("cannot start client {}: {error}", index + 1))?);
        }
        Ok(stage)
    }

    pub fn all_joined(&self) -> bool {
        self.shared.all_joined()
    }

    pub fn cue(&mut self, cue: Cue) {
        let (role, fault, on) = match cue {
            Cue::Start(role, fault) => (role, fault, true),
            Cue::Stop(role, fault) => (role, fault, false),
            Cue::Burst => return self.feed.burst(),
            Cue::StopNode => return self.servers.stop(Side::Control),
            Cue::StartNode => {
                if let Err(error) = self.servers.run(Side::Control) {
                    self.shared.fail(format!("node 2 did not start again: {error}"));
                }
                return *lock(&self.shared.ports) = self.servers.ports;
            }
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
        for side in Side::BOTH {
            let Some(server) = self.servers.get(side) else { continue };
            let snapshot = server.snapshot(usize::MAX)?;
            let ours = |name: &str| self.scenario.topics.iter().any(|topic| topic.name == name);
            sample.totals += Flow::of(snapshot.topics.iter().filter(|topic| ours(&topic.topic)));
            sample.spill_bytes += snapshot.topics.iter().map(|topic| topic.spill_bytes).sum::<u64>();
            sample.queued_bytes += snapshot.outbound_bytes;
            for lane in snapshot.lanes {
                let owner = lane.consumer.clone().unwrap_or_else(|| lane.client_id.clone());
                lanes.insert((side, owner, lane.topic.clone()), Lane::new(lane, &snapshot.topics));
            }
        }
        for (Actor { part, .. }, account) in self.actors.iter().zip(accounts) {
            let (owner, topic) = (if part.consumer { &part.name } else { &account.id }, part.topic.name);
            let lane = lanes.remove(&(account.server, owner.clone(), topic.to_owned()));
            sample.clients.push((account, lane));
        }
        if sample.clients.iter().all(|(_, lane)| lane.is_some()) {
            sample.outsiders = lanes.values().filter(|lane| lane.now.connected).count();
        }
        sample.published = self.feed.published();
        Ok(sample)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.feed.stop();
        self.shared.over.store(true, Ordering::Relaxed);
        self.actors.iter().for_each(Actor::wake);
        // Closing the sockets ends the clients' reads.
        Side::BOTH.into_iter().for_each(|side| self.servers.stop(side));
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
