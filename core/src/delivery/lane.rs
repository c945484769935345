//! The one lane type. Policies, windows and reliability are its parameters.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::backlog::{Backlog, Part};
use super::holds::Hold;
use super::queue::Queue;
use super::window::{Timer, Window};
use super::{Context, LaneId, Run};
use crate::model::{Alarm, GapReason, LaneInfo, Ledger, Time};

/// One client's messages of one topic. They leave in the order of the fields, from `window` to `fresh`.
#[derive(Debug)]
pub(super) struct Lane {
    pub id: LaneId,
    pub topic: usize,
    /// Its place in the topic's list of lanes.
    pub slot: usize,
    /// The engine's key for its client.
    pub owner: Option<usize>,
    pub online: bool,
    pub paused: bool,
    /// The engine knows that it has something to send.
    pub awake: bool,
    /// It has overflowed under `DISCONNECT`.
    pub doomed: bool,
    /// It waits for the journal to say where it starts.
    pub claiming: bool,
    /// All but `waiting`, which is counted from the fields below.
    pub ledger: Ledger,
    pub transit: Transit,
    pub window: Option<Box<Window>>,
    /// The position of a `RECONNECT` gap that is yet to be sent.
    pub reconnect: Option<u64>,
    /// The positions of the retained values that are yet to be sent.
    pub replay: Range<u64>,
    pub queue: Queue,
    pub backlog: Option<Box<Backlog>>,
    /// Offered in this turn. No policy has acted on these, because the transport is tried first.
    pub fresh: VecDeque<Run>,
    pub cold: Box<Cold>,
}

/// What a lane that keeps up does not touch.
#[derive(Debug)]
pub(super) struct Cold {
    pub info: LaneInfo,
    /// What marks a message in the log as being for this lane alone.
    pub address: Arc<str>,
    pub alarm: Alarm,
    pub retries: u64,
    /// Present on a durable topic.
    pub hold: Option<Box<Hold>>,
}

/// What a lane has sent that no pong has shown to have arrived.
///
/// Each entry is a position, and how many pongs prove the arrival of everything from there to the next entry.
#[derive(Debug, Default)]
pub(super) struct Transit([Option<(u64, u64)>; 2]);

impl Transit {
    pub fn sent(&mut self, seq: u64, pings: u64, pongs: u64) {
        let [older, newer] = &mut self.0;
        match newer {
            Some((_, proof)) if *proof > pings => {}
            Some((_, proof)) if older.is_some_and(|(_, proof)| proof > pongs) => *proof = pings + 1,
            _ => *older = newer.replace((seq, pings + 1)),
        }
    }

    /// The first position that may not have arrived.
    pub fn first_in_doubt(self, pongs: u64) -> Option<u64> {
        self.0.into_iter().flatten().find(|(_, proof)| *proof > pongs).map(|(seq, _)| seq)
    }
}

impl Lane {
    /// Tells the engine if the lane has come to have something to send.
    pub fn wake(&mut self, context: &mut Context) {
        if let Some(owner) = self.owner.filter(|_| !self.awake && self.can_send()) {
            self.awake = true;
            context.out.woken.push((owner, self.id));
        }
    }

    pub fn can_send(&self) -> bool {
        let window = self.window.as_deref();
        let due = window.is_some_and(|window| window.timer == Timer::Due);
        let waits = || {
            (self.backlog.is_none() && !self.fresh.is_empty())
                || !self.queue.is_empty()
                || self.reconnect.is_some()
                || !self.replay.is_empty()
                || window.is_some_and(|window| window.next_again().is_some())
        };
        self.online && !self.paused && (due || (self.allowance() > 0 && waits()))
    }

    /// How many messages the window lets through.
    pub fn allowance(&self) -> u32 {
        self.window.as_ref().map_or(u32::MAX, |window| window.room())
    }

    /// Messages in memory that have not been sent.
    pub fn queued(&self) -> u64 {
        u64::from(self.queue.count) + self.fresh.iter().map(|run| u64::from(run.len())).sum::<u64>()
    }

    pub fn waiting(&self) -> u64 {
        let unacked = self.window.as_ref().map_or(0, |window| window.unacked);
        self.queued() + u64::from(unacked) + self.backlog.as_ref().map_or(0, |backlog| backlog.count)
    }

    /// The messages and bytes that count toward the limits.
    pub fn load(&self) -> (u32, u64) {
        let (held, held_bytes) = self.window.as_ref().map_or((0, 0), |window| (window.held, window.held_bytes));
        (self.queue.count + held, self.queue.bytes + held_bytes)
    }

    /// When the oldest message that is not delivered was published.
    pub fn oldest(&self) -> Option<Time> {
        let in_memory = self.window.iter().flat_map(|window| window.runs()).chain(self.queue.runs()).next();
        in_memory.map(|run| run.batch().published).or_else(|| {
            self.backlog.as_ref()?.parts.iter().find_map(|part| match part {
                Part::Loaded(run) => Some(run.batch().published),
                Part::Stored(stored) => Some(stored.since),
                Part::Gap(_) => None,
            })
        })
    }

    /// Enters a loss in the books. With no reason, it is that of an ending lane.
    pub fn count_lost(&mut self, count: u64, reason: Option<GapReason>, context: &mut Context) {
        self.ledger.lost += count;
        *context.family.stats.losses.of(reason) += count;
    }

    pub fn info(&self) -> LaneInfo {
        self.cold.info.clone()
    }
}
