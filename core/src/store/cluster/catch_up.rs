//! Skipping to the end of the feed, after missing some of it, and telling each lane what that has cost it.

use std::collections::HashMap;
use std::sync::Arc;

use super::Cluster;
use super::codec::{View, family_name, retained_value, topic_name};
use super::follower::{Follower, Place};
use super::link::{Answer, Fault, Op};
use crate::model::{JournalReply, LogName, Position};

impl Cluster {
    /// One call learns where the feed, each topic and the retained values stand in the same instant. Claiming the
    /// durable consumers again is slow, so it follows in short calls. Nothing changes here until all have succeeded.
    pub(super) fn catch_up(&mut self, lost: bool) -> Result<(), Fault> {
        let (mut holds, mut ops, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for (hold, held) in &self.holds.all {
            if held.token > 0 {
                ops.push(Op::new("head").arg(topic_name(&held.log)));
                claims.push(self.claim_op(held, Some(lost)));
            } else if held.answered && !self.routes.families[held.log.family].policy.durable {
                // Even one that began while Redis was away has been told that it is subscribed.
                ops.push(self.claim_op(held, Some(lost)));
            } else {
                continue;
            }
            holds.push(*hold);
        }
        let retaining: Vec<usize> =
            (0..self.routes.families.len()).filter(|at| self.routes.families[*at].policy.retain).collect();
        ops.extend(retaining.iter().map(|family| Op::new("retained").arg(family_name(&self.routes, *family))));
        ops.push(Op::new("locate"));
        let mut answers = self.run(&ops)?;
        answers.pop().ok_or_else(Fault::unreadable)?.value::<()>()?;
        let place = self.known;
        let mut claims = self.run_all(&claims)?.into_iter();
        if self.cursor != Place::default() {
            let cause = if lost { "Redis has lost writes" } else { "this node fell behind the feed in Redis" };
            log::warn!("{cause}; clients are told of what they missed by a gap");
        }
        (self.cursor, self.missed) = (place, None);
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
        for (hold, mut answer) in holds.into_iter().zip(answers) {
            let log = self.holds.all[&hold].log.clone();
            let end_seq = if self.holds.all[&hold].token > 0 {
                let (end_seq,) = answer.value()?;
                self.extend_backlog(hold, end_seq, claims.next().ok_or_else(Fault::unreadable)?, lost)?;
                end_seq
            } else {
                self.report_missed(hold, answer, lost, retained.get(&log).map_or(&[], Vec::as_slice))?
            };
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

    /// Gives a durable lane what waits in the log before `end_seq`. The feed brings the rest.
    fn extend_backlog(&mut self, hold: u64, end_seq: u64, mut claim: Answer, lost: bool) -> Result<(), Fault> {
        if let status @ ("replaced" | "removed") = claim.status.as_str() {
            self.tell(JournalReply::Revoked { hold, replaced: status == "replaced" });
            return Ok(());
        }
        let (seq, mut view) = (self.holds.next_seq(&self.holds.all[&hold]), View::parse(claim.value::<(u64, _)>()?.1)?);
        (view.position, view.end_seq) = (Position::at(seq.max(view.position.floor())), end_seq);
        if lost {
            self.tell(JournalReply::Missed { hold, seq, count: None });
        }
        self.tell(JournalReply::Extended { hold, backlog: view.backlog() });
        Ok(())
    }

    /// Tells any other lane what it has missed, and gives the end of its topic. `retained` values still come.
    fn report_missed(&mut self, hold: u64, mut answer: Answer, lost: bool, retained: &[u64]) -> Result<u64, Fault> {
        let seq = self.holds.next_seq(&self.holds.all[&hold]);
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
