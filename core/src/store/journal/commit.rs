//! Group commit: all publishes that arrived during the last sync share the next one.

use std::collections::BTreeMap;

use super::Journal;
use super::segments::put_messages;
use super::topics::{Cursor, State};
use crate::model::{Commit, JournalReply, Position, PublishError, Time, record_size};
use crate::store::backlog::{UNCLAIMED, outcome_family, quota_error};

/// What is kept of the write buffer after a large group.
const BUFFER_BYTES: usize = 1 << 20;

impl Journal {
    /// Stores the waiting commits. If the disk fails, publishes are refused and outcomes go on waiting.
    pub(super) fn commit(&mut self, now: Time) {
        let mut group = Vec::new();
        // The next position of each topic, and the bytes that each family gains.
        let (mut next_seqs, mut gains) = (BTreeMap::new(), BTreeMap::new());
        self.records.clear();
        for mut commit in std::mem::take(&mut self.commits) {
            let gain: &mut u64 = gains.entry(commit.log.family).or_default();
            if let Err(error) = self.check(&commit, *gain) {
                self.replies.push(JournalReply::Refused { ticket: commit.ticket, error });
                continue;
            }
            let topic = self.topic_for(&commit, now);
            let next_seq = next_seqs.entry(topic).or_insert(self.topics.topics[topic].next_seq);
            (commit.batch.epoch, commit.batch.first_seq) = (self.epoch, *next_seq);
            *next_seq = commit.batch.end_seq();
            let before = self.records.len();
            put_messages(&mut self.records, &commit.log, &commit.batch);
            *gain += (self.records.len() - before) as u64;
            group.push((topic, commit));
        }
        if group.is_empty() {
            return;
        }
        // Messages are only as safe as the cursors that need them.
        let stored = self.sync_if_urgent().and_then(|()| self.segments.commit(&self.records, &mut self.topics));
        self.records.clear();
        self.records.shrink_to(BUFFER_BYTES);
        let stored = self.report(stored);
        for (topic, commit) in group {
            match &stored {
                Ok(()) => self.arrive(topic, commit),
                Err(_) if commit.is_outcome => self.commits.push(commit),
                Err(why) => {
                    let error = PublishError::Unavailable(why.clone());
                    self.replies.push(JournalReply::Refused { ticket: commit.ticket, error });
                }
            }
        }
    }

    fn check(&mut self, commit: &Commit, gain: u64) -> Result<(), PublishError> {
        if commit.is_outcome {
            return Ok(());
        }
        if let Some(address) = &commit.batch.audience
            && self.find(&commit.log, address).is_none()
        {
            return Err(PublishError::NotSubscribed(address.to_string()));
        }
        self.check_quota(commit.log.family, gain, record_size(&commit.batch))?;
        // Outcomes pass their own quota, so it is their source that has to stop.
        outcome_family(&self.routes, commit.log.family).map_or(Ok(()), |family| self.check_quota(family, 0, 0))
    }

    fn check_quota(&mut self, family: usize, gain: u64, size: u64) -> Result<(), PublishError> {
        let (used, declared) = (self.topics.families[family].bytes + gain, &self.routes.families[family]);
        if used == 0 || used + size <= declared.policy.max_spill_bytes {
            return Ok(());
        }
        let error = self.refusals.entry(family).or_insert_with(|| {
            let (topic, address) = self.topics.furthest_behind(family).unwrap_or((&declared.declared, UNCLAIMED));
            quota_error(declared, topic, address)
        });
        Err(error.clone())
    }

    /// The commit's topic, with a cursor that keeps its messages if it has no consumer.
    fn topic_for(&mut self, commit: &Commit, now: Time) -> usize {
        let topic = self.topics.find_or_add(&commit.log);
        if self.topics.topics[topic].names.is_empty() {
            let position = Position::at(self.topics.topics[topic].next_seq);
            let cursor = Cursor { topic, address: UNCLAIMED.into(), position, state: State::Away(now) };
            self.topics.add(cursor, &mut self.last_id);
            self.urgent = true;
        }
        topic
    }

    fn arrive(&mut self, topic: usize, Commit { ticket, log, batch, .. }: Commit) {
        let names = &self.topics.topics[topic].names;
        let consumers =
            if batch.audience.is_some() { 1 } else { names.len() - usize::from(names.contains_key(UNCLAIMED)) };
        let audience = batch.audience.as_ref().and_then(|address| names.get(address));
        let target = audience
            .and_then(|id| if let State::Held(hold) = self.topics.cursors[id].state { Some(hold) } else { None });
        let (ticket, consumers) = (Some(ticket), Some(consumers as u64));
        self.replies.push(JournalReply::Arrived { log, batch: batch.into(), ticket, target, consumers });
    }
}
