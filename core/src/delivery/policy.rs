//! What a lane does with messages that it could not pass on: the six overflow actions.

use super::key::Key;
use super::lane::Lane;
use super::{Context, Gap, Run, Signal};
use crate::config::TopicPolicy;
use crate::model::{GapReason, Notice, OverflowAction, OverflowEvent};

/// How much more a lane can hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub messages: u32,
    pub bytes: u64,
}

impl Room {
    pub const NONE: Room = Room { messages: 0, bytes: 0 };
    pub const ANY: Room = Room { messages: u32::MAX, bytes: u64::MAX };

    pub fn fits(self, bytes: u64) -> bool {
        self.messages > 0 && bytes <= self.bytes
    }

    pub fn spend(&mut self, messages: u32, bytes: u64) {
        *self = Room { messages: self.messages.saturating_sub(messages), bytes: self.bytes.saturating_sub(bytes) };
    }
}

impl Lane {
    /// What the lane's memory has left.
    pub fn room(&self, policy: &TopicPolicy) -> Room {
        let mut room =
            Room { messages: policy.max_queued_messages_per_client, bytes: policy.max_queued_bytes_per_client };
        let (messages, bytes) = self.load();
        room.spend(messages, bytes);
        room
    }

    /// What the lane can be offered without its policy acting, whatever the transport takes.
    pub fn safe_room(&self, policy: &TopicPolicy) -> Room {
        let mut room = if self.backlog.is_some() { Room::NONE } else { self.room(policy) };
        if replaces(policy) {
            room.messages = room.messages.min(1u32.saturating_sub(self.queue.count));
        }
        self.fresh.iter().for_each(|run| room.spend(run.len(), run.bytes()));
        room
    }

    /// Takes in messages that have been offered, as the policy says.
    pub fn admit(&mut self, mut run: Run, context: &mut Context) {
        let (policy, mut acted) = (context.policy, 0);
        if policy.overflow_action == OverflowAction::SnapshotOnly {
            acted = u64::from(run.len() - 1);
            self.ledger.superseded += acted;
            run.skip(run.len() - 1);
        }
        while run.len() > 0 {
            acted += if replaces(policy) && self.backlog.is_none() && !self.doomed {
                self.admit_by_key(run.split_front(1), context)
            } else {
                self.append(&mut run, None, context)
            };
        }
        if acted > 0 {
            context.family.stats.overflows += acted;
            let action = policy.overflow_action;
            context.out.notify(|| Notice::Overflow(OverflowEvent { lane: self.info(), action, count: acted }));
        }
    }

    /// Takes in one message that may replace another, and tells whether the overflow action acted.
    fn admit_by_key(&mut self, mut run: Run, context: &mut Context) -> u64 {
        let policy = context.policy;
        let key = run.key(coalesces(policy));
        let limit = if drops_oldest(policy) { u64::MAX } else { policy.max_queued_bytes_per_client };
        if !self.queue.replace(&key, &run, limit) {
            return self.append(&mut run, Some(key), context);
        }
        self.ledger.superseded += 1;
        let dropped = self.drop_excess(context);
        (dropped > 0 || matches!(policy.overflow_action, OverflowAction::Coalesce | OverflowAction::SnapshotOnly))
            .into()
    }

    /// Takes at least one message from the front of `run`, and tells for how many the overflow action acted.
    fn append(&mut self, run: &mut Run, key: Option<Key>, context: &mut Context) -> u64 {
        let policy = context.policy;
        let room = if self.backlog.is_some() || self.doomed { Room::NONE } else { self.room(policy) };
        let (offered, fitting) = (run.len(), run.fitting(room));
        if drops_oldest(policy) {
            self.keep(run.split_front(offered), key);
            self.drop_excess(context);
            return (offered - fitting).into();
        }
        if fitting > 0 {
            self.keep(run.split_front(fitting), key);
            return 0;
        }
        // While only bytes are short, a later and smaller message may still fit.
        let only_first = policy.overflow_action == OverflowAction::RejectNew && room.messages > 0;
        let excess = run.split_front(if only_first { 1 } else { offered });
        match policy.overflow_action {
            OverflowAction::SpillToDisk => self.spill(&excess, context),
            OverflowAction::Disconnect => {
                self.refuse(&excess, None, context);
                let first = !std::mem::replace(&mut self.doomed, true);
                context.out.signals.extend(first.then_some(Signal::Overflowed(self.id)));
                return first.into();
            }
            _ => self.refuse(&excess, Some(GapReason::Rejected), context),
        }
        excess.len().into()
    }

    /// Queues a run. A small part of a chunk is copied out, so that a slow lane pins about what it holds.
    fn keep(&mut self, mut run: Run, mut key: Option<Key>) {
        if key.is_none() && !run.is_sliver() {
            return self.queue.push(run, None);
        }
        while run.len() > 0 {
            self.queue.push(run.first_alone(), key.take());
            run.skip(1);
        }
    }

    fn drop_excess(&mut self, context: &mut Context) -> u64 {
        let policy = context.policy;
        let dropped = self.queue.trim(policy.max_queued_messages_per_client, policy.max_queued_bytes_per_client);
        self.count_lost(dropped, Some(GapReason::Dropped), context);
        dropped
    }

    fn spill(&mut self, run: &Run, context: &mut Context) {
        let Some(segment) = context.log(run) else { return self.refuse(run, Some(GapReason::SpillLimit), context) };
        self.backlog.get_or_insert_default().push(segment, run);
        context.family.stats.spilled += u64::from(run.len());
    }

    fn refuse(&mut self, run: &Run, reason: Option<GapReason>, context: &mut Context) {
        self.count_lost(run.len().into(), reason, context);
        if let Some(tally) = run.chunk.tally.upgrade() {
            tally.refuse(run.seq()..run.end_seq(), self.cold.info.client_id.clone());
        }
        reason.into_iter().for_each(|reason| self.push_gap(Gap { seq: run.seq(), count: run.len().into(), reason }));
    }

    pub fn push_gap(&mut self, gap: Gap) {
        match &mut self.backlog {
            Some(backlog) => backlog.push_gap(gap),
            None => self.queue.push_gap(gap),
        }
    }
}

/// Whether a message takes the place of the waiting one with its key.
pub(super) fn coalesces(policy: &TopicPolicy) -> bool {
    match policy.overflow_action {
        OverflowAction::Coalesce => true,
        OverflowAction::SnapshotOnly => false,
        _ => policy.coalesce,
    }
}

fn replaces(policy: &TopicPolicy) -> bool {
    coalesces(policy) || policy.overflow_action == OverflowAction::SnapshotOnly
}

fn drops_oldest(policy: &TopicPolicy) -> bool {
    use OverflowAction::{Coalesce, DropOldest, SnapshotOnly};
    matches!(policy.overflow_action, DropOldest | Coalesce | SnapshotOnly)
}
