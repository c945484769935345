//! From a publish to the lanes: staging, sealing and settling, and the receipts for all three.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::log::segment_size;
use super::{Delivery, LaneId, Room, Run};
use crate::model::{Batch, Content, MessageId, Notice, Outcome, OverflowAction, PublishError, PublishEvent, Receipt};

/// A batch is sealed at this size. It is small because a stalled lane pins all of it.
const MAX_BATCH: u64 = 32 << 10;

/// A topic's open batch.
#[derive(Debug)]
pub(super) struct Staged {
    batch: Batch,
    bytes: u64,
    target: Option<LaneId>,
    tally: Option<Rc<Tally>>,
    is_outcome: bool,
}

/// How the lanes took one batch.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub lanes: Cell<u64>,
    /// The id of its first message, or why the journal refused it.
    first: OnceCell<Result<MessageId, PublishError>>,
    /// Positions, each with the client that refused them.
    refusals: RefCell<Vec<(Range<u64>, Arc<str>)>>,
    settled: Cell<bool>,
}

impl Tally {
    pub fn identify(&self, first: Result<MessageId, PublishError>) {
        let _ = self.first.set(first);
    }

    pub fn refuse(&self, seqs: Range<u64>, client: Arc<str>) {
        let mut refusals = self.refusals.borrow_mut();
        // Each receipt searches these, so a lane that refuses one by one must not add one for each.
        match refusals.last_mut() {
            Some((last, same)) if last.end == seqs.start && *same == client => last.end = seqs.end,
            _ => refusals.push((seqs, client)),
        }
    }
}

/// A staged message, whose fate is known once its turn has settled.
#[derive(Debug)]
pub(crate) struct Admission {
    /// Its place in its batch.
    index: u64,
    tally: Rc<Tally>,
}

impl Admission {
    pub(super) fn new(index: usize, tally: Rc<Tally>) -> Admission {
        Admission { index: index as u64, tally }
    }

    pub fn is_settled(&self) -> bool {
        self.tally.settled.get()
    }

    /// Whether no lane refused any message of its batch, which is cheaper to learn than the outcome.
    pub fn is_clean(&self) -> bool {
        self.tally.refusals.borrow().is_empty() && self.tally.first.get().is_some_and(Result::is_ok)
    }

    pub fn outcome(&self) -> Outcome {
        let first = self.tally.first.get().cloned().unwrap_or(Err(PublishError::Stopped))?;
        let (id, refusals) = (MessageId { seq: first.seq + self.index, ..first }, self.tally.refusals.borrow());
        let refused = refusals.iter().filter(|(seqs, _)| seqs.contains(&id.seq));
        let refused: Vec<String> = refused.map(|(_, client)| client.to_string()).collect();
        let admitted = self.tally.lanes.get() - refused.len() as u64;
        let receipt = Receipt { message_id: id.to_string(), admitted, refused };
        if admitted == 0 && !receipt.refused.is_empty() { Err(PublishError::Refused(receipt)) } else { Ok(receipt) }
    }
}

impl Delivery {
    /// Adds a message to its topic's open batch, for every lane or for `target` alone.
    pub fn stage(
        &mut self,
        family: usize,
        name: &str,
        target: Option<LaneId>,
        content: Content,
        receipt: bool,
    ) -> Result<Option<Admission>, PublishError> {
        self.check_journal()?;
        let (index, is_outcome) = (self.open_topic(family, name), self.journal.outcomes);
        let id = MessageId { epoch: self.epoch, seq: self.topics[index].next_seq };
        if target.is_none() && !self.retain(index, content) {
            self.release_topic(index);
            return Err(PublishError::Limit("the retained values have reached maxRetainedBytes".into()));
        }
        let limit = MAX_BATCH.min(segment_size(&self.routes.families[family].policy));
        // Small messages cost more in metadata than in payload.
        let cost = content.size() + 64;
        let fits = |staged: &Staged| {
            staged.target == target && staged.is_outcome == is_outcome && staged.bytes + cost <= limit
        };
        if !self.topics[index].staged.as_ref().is_some_and(fits) {
            let last = self.topics[index].staged.as_ref().map(|staged| (staged.batch.len(), staged.bytes));
            if !self.seal_topic(index) {
                self.staged.push(index);
            }
            let audience = target.and_then(|lane| self.lane(lane)).map(|lane| lane.cold.address.clone());
            let mut batch = Batch::new(id.epoch, id.seq, self.now, audience);
            // In a burst it will be like the last, and growing to that would copy it several times.
            if let Some((messages, bytes)) = last.filter(|(messages, _)| *messages > 1) {
                batch.reserve(messages, bytes as usize);
            }
            self.topics[index].staged = Some(Staged { batch, bytes: 0, target, tally: None, is_outcome });
        }
        let topic = &mut *self.topics[index];
        // The journal numbers its own topics' messages.
        topic.next_seq += u64::from(!self.families[family].journaled);
        Ok(topic.staged.as_mut().and_then(|staged| {
            staged.batch.push(content);
            staged.bytes += cost;
            receipt.then(|| Admission::new(staged.batch.len() - 1, staged.tally.get_or_insert_default().clone()))
        }))
    }

    /// Counts a publish that came from a client.
    pub fn count_received(&mut self, family: usize, bytes: u64) {
        let stats = &mut self.families[family].stats;
        (stats.received, stats.bytes_received) = (stats.received + 1, stats.bytes_received + bytes);
    }

    /// What every connected lane of a topic, or `target` alone, can take without its policy acting.
    ///
    /// A message of `bytes` that does not fit gives the lane in its way, which is the one to ask next time.
    pub fn room(&mut self, family: usize, name: &str, target: Option<LaneId>, bytes: u64) -> Result<Room, LaneId> {
        let Some(index) = self.find_topic(family, name) else { return Ok(Room::ANY) };
        self.seal_topic(index);
        let lanes = if target.is_some() { target.as_slice() } else { &self.topics[index].lanes };
        lanes.iter().try_fold(Room::ANY, |least, id| match self.lane(*id).filter(|lane| lane.online) {
            None => Ok(least),
            Some(lane) => match self.topics[index]
                .committing
                .taken_from(lane.safe_room(&self.routes.families[family].policy))
            {
                room if !room.fits(bytes) => Err(*id),
                room => Ok(Room { messages: least.messages.min(room.messages), bytes: least.bytes.min(room.bytes) }),
            },
        })
    }

    /// Offers every open batch to its lanes.
    pub fn seal(&mut self) {
        self.stage_outcomes();
        let mut staged = std::mem::take(&mut self.staged);
        for index in staged.drain(..) {
            if self.topics.contains(index) {
                self.seal_topic(index);
                self.release_topic(index);
            }
        }
        self.staged = staged;
        self.follow_outcomes();
    }

    /// Lets the policies act on what the transport has left of this turn's messages.
    pub fn settle(&mut self) {
        self.admit_fresh();
        self.tallies.drain(..).for_each(|tally| tally.settled.set(true));
        self.tend_logs();
    }

    pub(super) fn admit_fresh(&mut self) {
        let (mut unsettled, mut spilling) = (std::mem::take(&mut self.unsettled), Vec::new());
        for id in unsettled.drain(..) {
            self.with_lane(id, |lane, context| {
                while let Some(run) = lane.fresh.pop_front() {
                    match context.policy.overflow_action {
                        OverflowAction::SpillToDisk => spilling.push((id, run)),
                        _ => lane.admit(run, context),
                    }
                }
                lane.fresh.shrink_to(8);
            });
        }
        self.unsettled = unsettled;
        // Lanes share a log, which takes its batches in order.
        spilling.sort_by_key(|(_, run)| run.batch().first_seq);
        for (id, run) in spilling {
            self.with_lane(id, |lane, context| lane.admit(run, context));
            self.refill(id);
        }
    }

    /// Offers a topic's open batch, and tells whether it had one.
    pub(super) fn seal_topic(&mut self, index: usize) -> bool {
        let Some(Staged { mut batch, target, tally, is_outcome, .. }) = self.topics[index].staged.take() else {
            return false;
        };
        batch.shrink_to_fit();
        if self.families[self.topics[index].family].journaled {
            self.commit(index, batch, None, tally, is_outcome);
        } else {
            tally.iter().for_each(|tally| tally.identify(Ok(batch.id(0))));
            self.count_published(index, batch.first_seq, batch.len() as u64, batch.size(0..batch.len()));
            self.offer(index, Arc::new(batch), target, tally);
        }
        true
    }

    pub(super) fn count_published(&mut self, index: usize, seq: u64, count: u64, bytes: u64) {
        let topic = &self.topics[index];
        let family = &mut self.families[topic.family];
        family.stats.published += count;
        family.stats.bytes_published += bytes;
        self.out.notify(|| {
            let (namespace, topic) = (family.namespace.clone(), topic.name.clone());
            Notice::Publish(PublishEvent { namespace, topic, seq, count, bytes })
        });
    }

    pub(super) fn offer(&mut self, index: usize, batch: Arc<Batch>, target: Option<LaneId>, tally: Option<Rc<Tally>>) {
        let run = Run::whole(batch, tally.as_ref().map_or_else(Weak::new, Rc::downgrade), &self.out.meter);
        let (topic, count) = (&mut *self.topics[index], u64::from(run.len()));
        let family = &self.families[topic.family];
        let (lanes, reliable, mut offered) = (std::mem::take(&mut topic.lanes), family.reliable, 0);
        for &id in if target.is_some() { target.as_slice() } else { &lanes } {
            let first_fresh = self.with_lane(id, |lane, context| {
                if lane.claiming {
                    return false;
                }
                offered += 1;
                lane.ledger.offered += count;
                // A reliable lane holds what it has sent, so the transport makes no difference to its room.
                if reliable {
                    lane.admit(run.clone(), context)
                } else {
                    lane.fresh.push_back(run.clone())
                }
                lane.wake(context);
                lane.fresh.len() == 1
            });
            if reliable {
                self.refill(id);
            } else if first_fresh == Some(true) {
                self.unsettled.push(id);
            }
        }
        self.topics[index].lanes = lanes;
        self.tallies.extend(tally.inspect(|tally| tally.lanes.set(offered)));
    }

    /// Keeps a topic's next message as its key's value, if the topic retains. It is false at the quota.
    fn retain(&mut self, index: usize, content: Content) -> bool {
        let topic = &mut *self.topics[index];
        let policy = &self.routes.families[topic.family].policy;
        !policy.retain || {
            let holder = Batch::new(self.epoch, topic.next_seq, self.now, None);
            let journaled = self.families[topic.family].journaled;
            let used = &mut self.families[topic.family].stats.retained_bytes;
            let (retained, limit) = (topic.retained.get_or_insert_default(), policy.max_retained_bytes);
            // A value of the journal's is kept when it comes back.
            if journaled { retained.admits(content, *used, limit) } else { retained.put(content, holder, used, limit) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_clients_neighbouring_refusals_merge() {
        let tally = Tally::default();
        for (seq, client) in [(1, "a"), (2, "a"), (3, "a"), (5, "a"), (6, "b")] {
            tally.refuse(seq..seq + 1, client.into());
        }
        assert_eq!(*tally.refusals.borrow(), [(1..4, "a".into()), (5..6, "a".into()), (6..7, "b".into())]);
    }
}
