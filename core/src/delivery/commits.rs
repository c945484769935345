//! Batches of durable and clustered topics, which go to the journal when sealed and are offered when they come back.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::intake::Tally;
use super::log::Shelf;
use super::retained::Retained;
use super::{Admission, Delivery, LaneId, Room};
use crate::model::{
    Batch, Commit, Content, JournalReply, JournalRequest, LogName, MessageId, PublishError, StoreRequest, record_size,
};

/// A lane's position is moved past others' messages once they come to this many bytes for each lane of the topic.
const PASSED_OVER_BYTES: u64 = 1024;

/// What delivery keeps for its dealings with the journal.
#[derive(Debug, Default)]
pub(super) struct JournalState {
    pub clustered: bool,
    /// Why Redis cannot be used, while it cannot.
    pub outage: Option<String>,
    /// Whether what is being staged is outcomes.
    pub outcomes: bool,
    /// Durable lanes whose position may have moved in this turn.
    pub moved: BTreeSet<LaneId>,
    /// Requests that are sent after this turn's outcomes.
    pub later: Vec<JournalRequest>,
    /// The backlogs of ended consumers, each as a segment that lasts while it is being reported.
    pub estates: Rc<Shelf>,
    pending: HashMap<u64, Pending>,
}

/// A batch that the journal has not answered.
#[derive(Debug)]
struct Pending {
    topic: usize,
    tally: Option<Rc<Tally>>,
    size: Size,
    footprint: u64,
}

/// An amount of a topic's messages.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub messages: u32,
    pub bytes: u64,
}

impl JournalState {
    /// How many requests the next seal will send, at most.
    pub fn unsent(&self) -> usize {
        self.moved.len() + self.later.len() + self.estates.freed.borrow().len()
    }
}

impl Size {
    pub fn taken_from(self, mut room: Room) -> Room {
        room.spend(self.messages, self.bytes);
        room
    }
}

impl Delivery {
    /// In a cluster, every topic passes through the journal.
    pub fn clustered(mut self, clustered: bool) -> Delivery {
        self.journal.clustered = clustered;
        self.families.iter_mut().for_each(|family| family.journaled |= clustered);
        self
    }

    /// Whether publishes can be taken, as they cannot while Redis is away.
    pub fn is_ready(&self) -> bool {
        self.journal.outage.is_none()
    }

    /// Publishes to a client that another node of the cluster may have.
    pub fn stage_remote(
        &mut self,
        family: usize,
        name: &str,
        client: &str,
        content: Content,
    ) -> Result<Admission, PublishError> {
        self.check_journal()?;
        let index = self.open_topic(family, name);
        self.seal_topic(index);
        let (mut batch, tally) = (Batch::new(0, 0, self.now, None), Rc::<Tally>::default());
        batch.push(content);
        self.commit(index, batch, Some(client.into()), Some(tally.clone()), false);
        Ok(Admission::new(0, tally))
    }

    pub(super) fn check_journal(&self) -> Result<(), PublishError> {
        let outage = self.journal.outage.as_ref().filter(|_| !self.journal.outcomes);
        outage.map_or(Ok(()), |why| Err(PublishError::Unavailable(why.clone())))
    }

    pub(super) fn commit(
        &mut self,
        index: usize,
        batch: Batch,
        client: Option<Arc<str>>,
        tally: Option<Rc<Tally>>,
        is_outcome: bool,
    ) {
        let (ticket, log, topic) = (self.next_serial(), self.log_name(index), &mut *self.topics[index]);
        let (size, footprint) =
            (Size { messages: batch.len() as u32, bytes: batch.size(0..batch.len()) }, batch.footprint() as u64);
        topic.committing.messages += size.messages;
        topic.committing.bytes += size.bytes;
        self.families[topic.family].unwritten += footprint;
        self.journal.pending.insert(ticket, Pending { topic: index, tally, size, footprint });
        self.ask_journal(JournalRequest::Commit(Commit { ticket, log, batch, client, is_outcome }));
    }

    pub(super) fn journal_reply(&mut self, reply: JournalReply) {
        match reply {
            JournalReply::Arrived { log, batch, ticket, target, consumers } => {
                let index = self.open_topic(log.family, &log.topic);
                let tally =
                    ticket.and_then(|ticket| self.resolve(ticket, Ok(batch.id(0)))).and_then(|pending| pending.tally);
                self.arrive(index, batch, target.map(LaneId::of_hold), tally.clone());
                tally.zip(consumers).into_iter().for_each(|(tally, consumers)| tally.lanes.set(consumers));
                self.release_topic(index);
            }
            JournalReply::Stored { ticket, first } => self.resolve_unoffered(ticket, Ok(first)),
            JournalReply::Refused { ticket, error } => self.resolve_unoffered(ticket, Err(error)),
            JournalReply::Claimed { hold, result } => self.claimed(LaneId::of_hold(hold), result),
            JournalReply::Revoked { hold, replaced } => self.revoked(LaneId::of_hold(hold), replaced),
            JournalReply::Missed { hold, seq, count } => self.missed(LaneId::of_hold(hold), seq, count),
            JournalReply::Extended { hold, backlog } => self.extend(LaneId::of_hold(hold), &backlog),
            JournalReply::Ended { ended, log, address, backlog } => self.ended(ended, log, address, &backlog),
            JournalReply::Usage { family, bytes } => self.families[family].journal_bytes = bytes,
            JournalReply::Retained(values) => self.replace_retained(values),
            JournalReply::Turn => self.journal.later.push(JournalRequest::More),
            JournalReply::Outage(why) => self.journal.outage = why,
        }
    }

    pub(super) fn ask_journal(&mut self, request: JournalRequest) {
        self.out.store.push(StoreRequest::Journal(request));
    }

    pub(super) fn log_name(&mut self, index: usize) -> Arc<LogName> {
        let topic = &mut *self.topics[index];
        topic.log(&self.families[topic.family]).name.clone()
    }

    fn resolve(&mut self, ticket: u64, result: Result<MessageId, PublishError>) -> Option<Pending> {
        let pending = self.journal.pending.remove(&ticket)?;
        let topic = &mut *self.topics[pending.topic];
        topic.committing.messages -= pending.size.messages;
        topic.committing.bytes -= pending.size.bytes;
        self.families[topic.family].unwritten -= pending.footprint;
        if let Ok(first) = &result {
            self.count_published(pending.topic, first.seq, pending.size.messages.into(), pending.size.bytes);
        }
        pending.tally.iter().for_each(|tally| tally.identify(result.clone()));
        Some(pending)
    }

    fn resolve_unoffered(&mut self, ticket: u64, result: Result<MessageId, PublishError>) {
        if let Some(pending) = self.resolve(ticket, result) {
            self.tallies.extend(pending.tally);
            self.release_topic(pending.topic);
        }
    }

    fn arrive(&mut self, index: usize, batch: Arc<Batch>, target: Option<LaneId>, tally: Option<Rc<Tally>>) {
        let topic = &mut *self.topics[index];
        let policy = &self.routes.families[topic.family].policy;
        topic.next_seq = batch.end_seq();
        if batch.audience.is_none() {
            if policy.retain {
                self.keep_retained(index, &batch);
            }
            return self.offer(index, batch, None, tally);
        }
        // A lane that gets nothing acknowledges nothing, and yet must not hold the log back.
        topic.passed_over += record_size(&batch);
        if policy.durable
            && topic.passed_over > (PASSED_OVER_BYTES * topic.lanes.len() as u64).min(policy.max_spill_bytes / 16)
        {
            topic.passed_over = 0;
            self.journal.moved.extend(&topic.lanes);
        }
        match target {
            Some(_) => self.offer(index, batch, target, tally),
            None => self.tallies.extend(tally),
        }
    }

    /// The quota was checked where the batch was published.
    fn keep_retained(&mut self, index: usize, batch: &Batch) {
        let topic = &mut *self.topics[index];
        let (retained, used): (&mut Retained, _) =
            (topic.retained.get_or_insert_default(), &mut self.families[topic.family].stats.retained_bytes);
        for at in 0..batch.len() {
            retained.put(
                batch.get(at),
                Batch::new(batch.epoch, batch.id(at).seq, batch.published, None),
                used,
                u64::MAX,
            );
        }
    }

    /// Lanes get the values that this node has missed as they would any message.
    fn replace_retained(&mut self, values: Vec<(Arc<LogName>, Batch)>) {
        let old: Vec<usize> =
            self.topics.iter_mut().filter_map(|(index, topic)| topic.retained.take().map(|_| index)).collect();
        self.families.iter_mut().for_each(|family| family.stats.retained_bytes = 0);
        for (log, value) in values {
            let index = self.open_topic(log.family, &log.topic);
            self.keep_retained(index, &value);
            let next_seq = self.topics[index].next_seq;
            self.topics[index].next_seq = next_seq.max(value.end_seq());
            if value.first_seq >= next_seq && !self.routes.families[log.family].policy.durable {
                self.offer(index, Arc::new(value), None, None);
            }
        }
        old.into_iter().for_each(|index| self.release_topic(index));
    }
}
