//! A consumer's life: claimed, advanced, released, ended and forgotten.

use std::sync::Arc;

use super::Journal;
use super::topics::{Cursor, State};
use crate::model::{Claim, ConsumerSnapshot, JournalReply, JournalRequest, LogName, Position, Time};
use crate::store::backlog::{UNCLAIMED, answer_list, consumer_limit_error, describe, expired_prefix};

/// How many cursors expire at a time, so that publishes go on meanwhile.
const EXPIRY_BATCH: usize = 256;
const EXPIRY_RETRY_MS: u64 = 1000;

impl Journal {
    pub(super) fn apply(&mut self, request: JournalRequest) {
        self.refusals.clear();
        match request {
            JournalRequest::Claim { hold, log, address } => {
                let result = self.claim(hold, &log, address);
                // One that is on disk must not wait for a sync: on a full disk, it is the one who will make room.
                let is_new = self.holds.get(&hold).is_some_and(|id| self.newcomers.contains(id));
                let replies = if is_new { &mut self.unsynced_replies } else { &mut self.replies };
                replies.push(JournalReply::Claimed { hold, result });
            }
            JournalRequest::Advance { hold, position } => {
                self.holds
                    .get(&hold)
                    .into_iter()
                    .for_each(|id| self.topics.update(*id, |cursor| cursor.position = position.clone()));
            }
            JournalRequest::Presence { hold, connected: true } => drop(self.absent.remove(&hold)),
            JournalRequest::Presence { hold, connected: false } => drop(self.absent.insert(hold)),
            JournalRequest::Release { hold, away_since } => {
                self.absent.remove(&hold);
                if let Some(id) = self.holds.remove(&hold) {
                    self.topics.update(id, |cursor| cursor.state = State::Away(away_since));
                }
            }
            JournalRequest::End { hold } => {
                self.absent.remove(&hold);
                self.holds.remove(&hold).into_iter().for_each(|id| self.end(id));
            }
            JournalRequest::Forget { ended } => self.topics.set(ended, None),
            JournalRequest::Remove { log, address, reply } => {
                let id = self.find(&log, &address);
                id.into_iter().for_each(|id| self.end(id));
                if self.sync_if_urgent().is_ok() {
                    let _ = reply.try_send(id.is_some());
                }
            }
            JournalRequest::List { mut others, reply } => {
                others.extend(self.list());
                answer_list(others, &reply);
            }
            // Commits take another way, and the rest concerns a cluster.
            JournalRequest::Commit(_) | JournalRequest::Assign { .. } | JournalRequest::More => {}
        }
    }

    pub(super) fn find(&self, log: &LogName, address: &str) -> Option<u64> {
        self.topics.topics[self.topics.find(log)?].names.get(address).copied()
    }

    pub(super) fn expire(&mut self, now: Time) {
        let due = self.topics.expiry.iter().take_while(|(at, _)| *at <= now).take(EXPIRY_BATCH);
        for id in due.map(|(_, id)| *id).collect::<Vec<_>>() {
            if &*self.topics.cursors[&id].address == UNCLAIMED { self.expire_unclaimed(id, now) } else { self.end(id) }
        }
    }

    /// Tells delivery of a cursor that has ended, once that is stored.
    pub(super) fn announce_end(&mut self, id: u64) {
        let cursor = &self.topics.cursors[&id];
        let (log, backlog) = (self.topics.topics[cursor.topic].log.clone(), self.topics.backlog(cursor));
        let address = Some(cursor.address.clone()).filter(|address| &**address != UNCLAIMED);
        self.unsynced_replies.push(JournalReply::Ended { ended: id, log, address, backlog });
        self.urgent = true;
    }

    fn claim(&mut self, hold: u64, log: &Arc<LogName>, address: Arc<str>) -> Result<Claim, String> {
        let (known, family) = (self.find(log, &address), &self.routes.families[log.family]);
        if known.is_none() && self.topics.families[log.family].consumers >= family.policy.max_consumers {
            return Err(consumer_limit_error(family));
        }
        let state = State::Held(hold);
        let id = match known.or_else(|| self.find(log, UNCLAIMED)) {
            Some(id) => {
                self.revoke(id, true);
                self.topics.update(id, |cursor| (cursor.address, cursor.state) = (address, state));
                id
            }
            None => {
                let topic = self.topics.find_or_add(log);
                let position = Position::at(self.topics.topics[topic].next_seq);
                self.topics.add(Cursor { topic, address, position, state }, &mut self.last_id)
            }
        };
        self.holds.insert(hold, id);
        self.newcomers.extend(known.is_none().then_some(id));
        self.urgent = true;
        let cursor = &self.topics.cursors[&id];
        Ok(Claim { resumed: known.is_some(), position: cursor.position.clone(), backlog: self.topics.backlog(cursor) })
    }

    fn revoke(&mut self, id: u64, replaced: bool) {
        if let State::Held(hold) = self.topics.cursors[&id].state
            && self.holds.remove(&hold).is_some()
        {
            self.unsynced_replies.push(JournalReply::Revoked { hold, replaced });
        }
    }

    fn end(&mut self, id: u64) {
        self.revoke(id, false);
        let end_seq = self.topics.topics[self.topics.cursors[&id].topic].next_seq;
        self.topics.update(id, |cursor| cursor.state = State::Ended(end_seq));
        self.announce_end(id);
    }

    /// Each message waits its own time for a first consumer, so only the old ones are split off and ended.
    fn expire_unclaimed(&mut self, id: u64, now: Time) {
        let cursor = self.topics.cursors[&id].clone();
        let topic = &self.topics.topics[cursor.topic];
        let (seqs, ttl_ms) =
            (cursor.position.next..topic.next_seq, self.routes.families[topic.log.family].policy.consumer_ttl_ms);
        let found =
            expired_prefix(&topic.log, seqs.clone(), now, ttl_ms, |span| self.segments.read(&self.topics, span));
        let (cut, again) = found.unwrap_or((seqs.start, now.after_ms(EXPIRY_RETRY_MS)));
        if cut >= seqs.end {
            return self.end(id);
        }
        if cut > seqs.start {
            let ended = self.topics.add(Cursor { state: State::Ended(cut), ..cursor }, &mut self.last_id);
            self.announce_end(ended);
        }
        let since = Time(again.0.saturating_sub(ttl_ms.saturating_mul(1000)));
        self.topics.update(id, |cursor| (cursor.position, cursor.state) = (Position::at(cut), State::Away(since)));
    }

    fn list(&self) -> impl Iterator<Item = ConsumerSnapshot> {
        let cursors = self.topics.cursors.values().filter(|cursor| !matches!(cursor.state, State::Ended(_)));
        cursors.filter_map(|cursor| {
            let topic = Some(&self.topics.topics[cursor.topic]).filter(|topic| topic.is_declared())?;
            let connected = matches!(cursor.state, State::Held(hold) if !self.absent.contains(&hold));
            describe(&topic.log, &cursor.address, connected, &self.topics.backlog(cursor))
        })
    }
}
