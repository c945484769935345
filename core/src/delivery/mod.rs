//! Topics, lanes, policies, windows, retries and the ledger. Nothing here does I/O or reads a clock.
//!
//! A turn has four steps, in this order:
//!
//! 1. [`stage`](Delivery::stage) adds each publish to its topic's open batch.
//! 2. [`seal`](Delivery::seal) shares each batch among the topic's lanes, at one pointer for each lane.
//! 3. [`take`](Delivery::take) gives the transport what it has room for.
//! 4. [`settle`](Delivery::settle) lets the policies act on what the transport left.

mod acks;
mod backlog;
mod chunk;
mod commits;
mod ending;
mod holds;
mod intake;
mod key;
mod lane;
mod log;
mod policy;
mod queue;
mod report;
mod retained;
mod sending;
mod spill;
mod subscriptions;
mod topic;
mod window;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use slab::Slab;

pub(crate) use self::chunk::{Gap, Run};
pub(crate) use self::intake::Admission;
use self::lane::Lane;
use self::log::Segment;
pub(crate) use self::policy::Room;
pub(crate) use self::sending::{Offer, Sink};
use self::spill::Reader;
use self::topic::{FamilyState, Topic};
use crate::config::{Routes, TopicPolicy};
use crate::model::{Meter, Notice, StoreRequest, Time, Timers};

#[derive(Debug)]
pub(crate) struct Delivery {
    pub out: Outputs,
    pub now: Time,
    routes: Arc<Routes>,
    epoch: u64,
    families: Vec<FamilyState>,
    topics: Slab<Box<Topic>>,
    lanes: Slab<Lane>,
    /// Numbers lanes, reads and claims, so that a late word about one is never taken for another.
    serial: u64,
    /// Topics with an open batch.
    staged: Vec<usize>,
    /// Lanes and receipts that wait for this turn's `settle`.
    unsettled: Vec<LaneId>,
    tallies: Vec<Rc<intake::Tally>>,
    readers: HashMap<u64, Reader>,
    /// Segments that the listener may still read.
    claims: HashMap<u64, Vec<Rc<Segment>>>,
    journal: commits::JournalState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaneId {
    index: u32,
    serial: u32,
}

/// What delivery has for the engine, which drains it.
#[derive(Debug)]
pub(crate) struct Outputs {
    /// Lanes that have something to send, each with its client.
    pub woken: Vec<(usize, LaneId)>,
    pub signals: Vec<Signal>,
    /// Lanes that the journal has answered: whether the consumer was there before, or the limit that refuses it.
    pub claimed: Vec<(LaneId, Result<bool, String>)>,
    pub store: Vec<StoreRequest>,
    /// Absent if nobody listens, so that no event is built in vain.
    pub notices: Option<Vec<Notice>>,
    /// The memory that waits to be sent.
    pub meter: Meter,
    timers: Timers<LaneId>,
    /// Each with the family of the topic whose message it tells of.
    outcomes: Vec<(usize, String)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    /// The lane overflowed under `DISCONNECT`. It refuses everything until the engine ends it.
    Overflowed(LaneId),
    /// The lane's retries are used up. It needs to know whether its client is alive.
    Probe(LaneId),
    /// The set of families whose disk is behind has changed.
    Congestion,
    /// The lane's consumer was taken over on another node, or else it was removed or has expired.
    Revoked { lane: LaneId, replaced: bool },
}

/// What a lane needs from its surroundings.
struct Context<'a> {
    policy: &'a TopicPolicy,
    family: &'a mut FamilyState,
    topic: &'a mut Topic,
    out: &'a mut Outputs,
    now: Time,
}

impl Outputs {
    pub fn notify(&mut self, notice: impl FnOnce() -> Notice) {
        if let Some(notices) = &mut self.notices {
            notices.push(notice());
        }
    }
}

impl Delivery {
    pub fn new(routes: Arc<Routes>, epoch: u64, listening: bool, now: Time) -> Delivery {
        Delivery {
            out: Outputs {
                woken: Vec::new(),
                signals: Vec::new(),
                claimed: Vec::new(),
                store: Vec::new(),
                notices: listening.then(Vec::new),
                meter: Meter::default(),
                timers: Timers::new(),
                outcomes: Vec::new(),
            },
            now,
            families: (0..routes.families.len()).map(|family| FamilyState::new(&routes, family)).collect(),
            routes,
            epoch,
            topics: Slab::new(),
            lanes: Slab::new(),
            serial: 0,
            staged: Vec::new(),
            unsettled: Vec::new(),
            tallies: Vec::new(),
            readers: HashMap::new(),
            claims: HashMap::new(),
            journal: commits::JournalState::default(),
        }
    }

    /// When there is next something to do. It is now if a turn's steps are not finished.
    pub fn deadline(&self) -> Option<Time> {
        let Outputs { woken, signals, outcomes, timers, .. } = &self.out;
        let queued = woken.len() + signals.len() + outcomes.len() + self.journal.unsent();
        let unfinished = queued + self.staged.len() + self.unsettled.len() + self.tallies.len() > 0;
        if unfinished { Some(self.now) } else { timers.next() }
    }

    /// Gives back the memory of tables that were once larger.
    pub fn shrink(&mut self) {
        self.lanes.shrink_to_fit();
        self.topics.shrink_to_fit();
        self.families.iter_mut().for_each(|family| family.topics.shrink_to_fit());
    }

    /// How many topics and lanes there are.
    pub fn population(&self) -> usize {
        self.lanes.len() + self.topics.len()
    }

    fn lane(&self, id: LaneId) -> Option<&Lane> {
        self.lanes.get(id.index as usize).filter(|lane| lane.id == id)
    }

    fn with_lane<T>(&mut self, id: LaneId, act: impl FnOnce(&mut Lane, &mut Context) -> T) -> Option<T> {
        let lane = self.lanes.get_mut(id.index as usize).filter(|lane| lane.id == id)?;
        let topic = &mut *self.topics[lane.topic];
        let (policy, family) = (&self.routes.families[topic.family].policy, &mut self.families[topic.family]);
        Some(act(lane, &mut Context { policy, family, topic, out: &mut self.out, now: self.now }))
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
