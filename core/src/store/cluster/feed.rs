//! Passing the feed on to delivery.

use std::sync::Arc;

use super::Cluster;
use super::codec::{log_name, stored};
use super::follower::{Entry, Follower, Place};
use super::link::Fault;
use crate::model::{Claim, JournalReply, LogName, MessageId};

/// Delivery gets about this much for one turn of its loop.
const TURN_BYTES: usize = 256 << 10;
const FOLLOWER_GRACE_MS: u64 = 2000;

/// An answer that must be in order with the feed.
pub(super) enum Waiting {
    Commit { ticket: u64, first: MessageId },
    Claim { hold: u64, claim: Claim },
}

impl Cluster {
    pub(super) fn pass_on_feed(&mut self) -> Result<(), Fault> {
        loop {
            if let Some(lost) = self.missed {
                self.catch_up(lost)?;
            }
            self.release_waiting();
            if self.turn_bytes >= TURN_BYTES {
                return Ok(());
            }
            match self.entries.pop_front() {
                Some(entry) if entry.place > self.cursor => self.pass_on(entry),
                Some(_) => {}
                None => match self.follower.as_ref().and_then(Follower::next) {
                    Some(Ok(entries)) => self.entries = entries.into(),
                    // The follower finds its own way back, which may take it a little longer.
                    Some(Err(_)) if self.connection.is_err() || self.now < self.joined.after_ms(FOLLOWER_GRACE_MS) => {}
                    Some(Err(fault)) => return Err(fault),
                    None => return Ok(()),
                },
            }
        }
    }

    /// Gives the receipts of publishes that Redis has, without waiting for them to come back.
    pub(super) fn settle_commits(&mut self) {
        for (place, waiting) in std::mem::take(&mut self.waiting) {
            match waiting {
                Waiting::Commit { ticket, first } => self.tell(JournalReply::Stored { ticket, first }),
                claim => self.waiting.push_back((place, claim)),
            }
        }
    }

    pub(super) fn release_waiting(&mut self) {
        while let Some((_, waiting)) = self.waiting.pop_front_if(|(place, _)| *place <= self.cursor) {
            match waiting {
                Waiting::Commit { ticket, first } => self.tell(JournalReply::Stored { ticket, first }),
                Waiting::Claim { hold, claim } => self.answer_claim(hold, Ok(claim)),
            }
        }
    }

    fn pass_on(&mut self, entry: Entry) {
        let follows = match entry.kind.as_str() {
            "start" => entry.to.parse() == Ok(self.cursor.generation) && entry.seq == self.cursor.posts,
            _ => entry.place == Place { posts: self.cursor.posts + 1, ..self.cursor },
        };
        if !follows || entry.kind == "lost" {
            self.missed = Some(entry.kind == "lost");
            return;
        }
        self.cursor = entry.place;
        if entry.place.generation == self.known.generation {
            self.known = self.known.max(entry.place);
        }
        let Some(log) = log_name(&self.routes, &entry.topic) else { return };
        let hold = self.holds.topic(&log).and_then(|topic| topic.holds.get(entry.to.as_str()).copied());
        if entry.kind == "batch" {
            self.arrive(log, &entry, hold);
        } else if let Some(hold) =
            hold.filter(|hold| self.holds.all[hold].since.is_some_and(|since| since < entry.place))
        {
            self.tell(JournalReply::Revoked { hold, replaced: entry.kind == "claim" });
        }
    }

    fn arrive(&mut self, log: Arc<LogName>, entry: &Entry, target: Option<u64>) {
        let Some(batch) = stored(&entry.batch, entry.place.generation, entry.seq, &entry.to) else {
            self.missed = Some(false);
            return;
        };
        self.highest_seq = self.highest_seq.max(batch.end_seq());
        let followed = self.holds.topic(&log).map(|topic| topic.next_seq = batch.end_seq()).is_some();
        let ticket = match self.waiting.pop_front_if(|(place, _)| *place == entry.place) {
            Some((_, Waiting::Commit { ticket, .. })) => Some(ticket),
            _ => None,
        };
        if (followed || ticket.is_some() || self.routes.families[log.family].policy.retain)
            && let Some(batch) = batch.decode(0..u64::MAX)
        {
            self.turn_bytes += batch.footprint() + batch.len() * 32;
            self.tell(JournalReply::Arrived { log, batch: batch.into(), ticket, target, consumers: None });
            if self.turn_bytes >= TURN_BYTES {
                self.tell(JournalReply::Turn);
            }
        }
    }
}
