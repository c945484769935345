//! Passing the feed on to delivery, and catching up after missing some of it.

use std::collections::HashMap;
use std::sync::Arc;

use super::Cluster;
use super::codec::{View, family_name, log_name, retained_value, stored};
use super::follower::{Entry, Follower, Place};
use super::link::{Answer, Fault, Op};
use crate::model::{Claim, JournalReply, LogName, MessageId, Position};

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

    fn release_waiting(&mut self) {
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

    /// Skips to the end of the feed, and learns in the same instant what each lane and retained value has missed.
    fn catch_up(&mut self, lost: bool) -> Result<(), Fault> {
        // A lane that began while Redis was away has been told that it is subscribed, though Redis has not.
        let claimed = self.holds.all.iter().filter(|(_, held)| {
            held.since.is_some() || (held.answered && !self.routes.families[held.log.family].policy.durable)
        });
        let (holds, mut ops): (Vec<u64>, Vec<Op>) =
            claimed.map(|(hold, held)| (*hold, self.claim_op(held, Some(lost)))).unzip();
        let retaining: Vec<usize> =
            (0..self.routes.families.len()).filter(|at| self.routes.families[*at].policy.retain).collect();
        ops.extend(retaining.iter().map(|family| Op::new("retained").arg(family_name(&self.routes, *family))));
        ops.push(Op::new("locate"));
        let mut answers = self.run(&ops)?;
        answers.pop().ok_or_else(Fault::unreadable)?.value::<()>()?;
        if self.cursor != Place::default() {
            let cause = if lost { "Redis has lost writes" } else { "this node fell behind the feed in Redis" };
            log::warn!("{cause}; clients are told of what they missed by a gap");
        }
        (self.cursor, self.missed) = (self.known, None);
        self.release_waiting();

        let mut values = Vec::new();
        for mut answer in answers.split_off(holds.len()) {
            let fields: Vec<(String, Vec<u8>)> = answer.value()?;
            values.extend(fields.iter().filter_map(|(field, value)| retained_value(&self.routes, field, value)));
        }
        values.sort_by_key(|(_, value)| value.first_seq);
        let mut retained: HashMap<Arc<LogName>, Vec<u64>> = HashMap::new();
        values.iter().for_each(|(log, value)| retained.entry(log.clone()).or_default().push(value.first_seq));
        let mut heads = Vec::new();
        for (hold, answer) in holds.into_iter().zip(answers) {
            let log = self.holds.all[&hold].log.clone();
            let end_seq = self.report_missed(hold, answer, lost, retained.get(&log).map_or(&[], Vec::as_slice))?;
            heads.push((log, end_seq));
        }
        for (log, end_seq) in heads {
            self.highest_seq = self.highest_seq.max(end_seq);
            self.holds.topic(&log).into_iter().for_each(|topic| topic.next_seq = topic.next_seq.max(end_seq));
        }
        if !retaining.is_empty() {
            self.tell(JournalReply::Retained(values));
        }
        match &self.follower {
            Some(follower) => follower.skip_to(self.cursor),
            None => self.follower = Some(Follower::start(self.endpoint.clone(), self.cursor, self.wake.clone())?),
        }
        Ok(())
    }

    /// Tells delivery what one lane has missed, and gives the end of its topic. `retained` values still come.
    fn report_missed(&mut self, hold: u64, mut answer: Answer, lost: bool, retained: &[u64]) -> Result<u64, Fault> {
        let held = &self.holds.all[&hold];
        let (seq, durable) = (self.holds.next_seq(held), held.token > 0);
        if let status @ ("replaced" | "removed") = answer.status.as_str() {
            self.tell(JournalReply::Revoked { hold, replaced: status == "replaced" });
            return Ok(0);
        }
        if durable {
            let mut view = View::parse(answer.value::<(u64, _)>()?.1)?;
            view.position = Position::at(seq.max(view.position.floor()));
            if lost {
                self.tell(JournalReply::Missed { hold, seq, count: None });
            }
            self.tell(JournalReply::Extended { hold, backlog: view.backlog() });
            return Ok(view.end_seq);
        }
        // From `plain` on there were only broadcasts, so positions count messages.
        let (end_seq, plain): (u64, u64) = answer.value()?;
        let resent = (retained.len() - retained.partition_point(|value| *value < seq)) as u64;
        let count = (!lost && plain <= seq).then(|| end_seq.saturating_sub(seq + resent));
        if count != Some(0) && (lost || end_seq > 1) {
            self.tell(JournalReply::Missed { hold, seq, count });
        }
        Ok(end_seq)
    }
}
