//! Keeping lanes and the store in step: reading ahead, the quota, a slow or failing disk, and removing segments.

use super::ending::Estate;
use super::lane::Lane;
use super::policy::coalesces;
use super::{Context, Delivery, LaneId, Signal};
use crate::model::{GapReason, Page, StoreReply, StoreRequest};

/// With this much unwritten, a family's publishers wait for the disk.
const MAX_UNWRITTEN: u64 = 4 << 20;
/// With this much unwritten to a failing disk, best-effort lanes lose their backlog.
const MAX_UNWRITABLE: u64 = 32 << 20;

/// Who waits for a read.
#[derive(Debug)]
pub(super) enum Reader {
    Lane(LaneId),
    Ended(Box<Estate>),
}

impl Delivery {
    pub fn store_reply(&mut self, reply: StoreReply) {
        match reply {
            StoreReply::Written { family, bytes } => self.families[family].unwritten -= bytes,
            StoreReply::Health { family, failing } => {
                let family = &mut self.families[family];
                family.ceiling = failing.then(|| family.ceiling.unwrap_or(family.shelf.bytes.get()));
            }
            StoreReply::Loaded { reader, page } => match self.readers.remove(&reader) {
                Some(Reader::Lane(id)) => {
                    self.with_lane(id, |lane, context| lane.load_page(page.ok(), context));
                    self.refill(id);
                }
                Some(Reader::Ended(estate)) => self.wind_up(estate, page.ok()),
                None => {}
            },
            StoreReply::Journal(reply) => self.journal_reply(reply),
        }
    }

    /// The listener is done with an ended lane's stored messages.
    pub fn release_claim(&mut self, claim: u64) {
        self.claims.remove(&claim);
    }

    pub fn is_congested(&self, family: usize) -> bool {
        self.families[family].congested
    }

    /// Moves a lane's backlog into its memory as far as there is room, and reads on if the lane is moving.
    pub(super) fn refill(&mut self, id: LaneId) {
        if self.lane(id).is_none_or(|lane| lane.backlog.is_none()) {
            return;
        }
        let reader = self.next_serial();
        let span = self.with_lane(id, |lane, context| {
            lane.promote(context);
            lane.wake(context);
            let moving = lane.online && lane.queue.count * 2 <= context.policy.max_queued_messages_per_client;
            let backlog = lane.backlog.as_mut().filter(|_| moving)?;
            let span = backlog.wanted()?.span(&lane.cold.address);
            backlog.reading = Some(span.first_seq);
            Some(span)
        });
        if let Some(span) = span.flatten() {
            self.readers.insert(reader, Reader::Lane(id));
            self.out.store.push(StoreRequest::Read { reader, span });
        }
    }

    /// Enforces each family's quota, and removes the segments that nothing refers to.
    pub(super) fn tend_logs(&mut self) {
        for index in 0..self.families.len() {
            self.enforce_quota(index);
            let family = &mut self.families[index];
            let threshold = if family.congested { MAX_UNWRITTEN / 2 } else { MAX_UNWRITTEN };
            let congested = family.ceiling.is_none() && family.unwritten > threshold;
            if std::mem::replace(&mut family.congested, congested) != congested {
                self.out.signals.push(Signal::Congestion);
            }
            for (topic, segment) in family.shelf.freed.take() {
                self.out.store.push(StoreRequest::Remove { segment });
                self.topics[topic].log.iter_mut().for_each(|log| log.segments -= 1);
                self.release_topic(topic);
            }
        }
    }

    /// Takes best-effort lanes' oldest segments until the family fits. Reliable lanes have refused instead.
    fn enforce_quota(&mut self, index: usize) {
        let family = &self.families[index];
        if family.reliable || family.shelf.bytes.get() == 0 {
            return;
        }
        let (shelf, quota) = (family.shelf.clone(), self.routes.families[index].policy.max_spill_bytes);
        let quota = match family.ceiling {
            Some(_) if family.unwritten > MAX_UNWRITABLE => 0,
            ceiling => quota.min(ceiling.unwrap_or(quota)),
        };
        while shelf.bytes.get() > quota {
            let Some((age, topic)) = shelf.segments.borrow().first_key_value().map(|(age, topic)| (*age, *topic))
            else {
                return;
            };
            for id in self.topics[topic].lanes.clone() {
                self.with_lane(id, |lane, context| {
                    let lost = lane.backlog.as_mut().map_or(0, |backlog| backlog.lose_segment(age));
                    lane.count_lost(lost, Some(GapReason::SpillLimit), context);
                });
                self.refill(id);
            }
        }
    }
}

impl Lane {
    pub fn promote(&mut self, context: &Context) {
        if self.backlog.is_some() {
            let (room, empty, by_key) = (self.room(context.policy), self.load().0 == 0, coalesces(context.policy));
            self.backlog.iter_mut().for_each(|backlog| backlog.promote(&mut self.queue, room, empty, by_key));
            // A read that is under way must find the backlog that asked for it.
            self.backlog.take_if(|backlog| backlog.parts.is_empty() && backlog.reading.is_none());
        }
    }

    fn load_page(&mut self, page: Option<Page>, context: &mut Context) {
        let lost = self.backlog.as_mut().map_or(0, |backlog| backlog.load(page, &context.out.meter));
        self.count_lost(lost, Some(GapReason::SpillLimit), context);
    }
}
