//! Lanes that the journal knows: those of durable consumers, and in a cluster, all.
//!
//! A durable consumer lives in the journal. Its lane only borrows it, so when the lane ends nothing is lost: what it
//! held goes back. The consumer's own end comes from the journal, whatever caused it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::backlog::{Part, Stored};
use super::ending::Estate;
use super::lane::Lane;
use super::log::Segment;
use super::{Context, Delivery, Gap, LaneId, Signal};
use crate::model::{
    Claim, ConsumerSnapshot, GapReason, JournalRequest, LaneInfo, LogName, Notice, Position, Remains, Reply,
    StoreRequest, Stretch, Time, consumer_address, parse_consumer_address,
};

/// What a durable lane remembers of its consumer.
#[derive(Debug)]
pub(super) struct Hold {
    /// What the journal last heard.
    position: Position,
    /// Whether the consumer ends with the lane.
    ends: bool,
    /// Since when its client has been gone.
    away_since: Option<Time>,
}

impl LaneId {
    fn hold(self) -> u64 {
        u64::from(self.serial) << 32 | u64::from(self.index)
    }

    pub(super) fn of_hold(hold: u64) -> LaneId {
        LaneId { index: hold as u32, serial: (hold >> 32) as u32 }
    }
}

impl Delivery {
    /// Whether a lane that was opened waits for its entry in `Outputs::claimed`. Until then it is offered nothing.
    pub fn is_claiming(&self, id: LaneId) -> bool {
        self.lane(id).is_some_and(|lane| lane.claiming)
    }

    /// Has the end of this lane also end its durable consumer.
    pub fn end_consumer_with(&mut self, id: LaneId) {
        self.with_lane(id, |lane, _| lane.cold.hold.iter_mut().for_each(|hold| hold.ends = true));
    }

    /// Answers with every named consumer, now or when the journal has added its own.
    pub fn list_consumers(&mut self, reply: Reply<Vec<ConsumerSnapshot>>) {
        let others = self.consumers();
        if self.routes.families.iter().any(|family| family.policy.durable) {
            self.journal.later.push(JournalRequest::List { others, reply });
        } else {
            let _ = reply.try_send(others);
        }
    }

    pub fn remove_durable_consumer(&mut self, family: usize, consumer: &ConsumerSnapshot, reply: Reply<bool>) {
        let log =
            LogName { family, namespace: consumer.namespace.as_str().into(), topic: consumer.topic.as_str().into() };
        let address = consumer_address(consumer.principal.as_deref(), &consumer.consumer);
        self.journal.later.push(JournalRequest::Remove { log: Arc::new(log), address, reply });
    }

    /// Tells the journal of a lane that has just been opened.
    pub(super) fn claim(&mut self, id: LaneId) {
        let (ready, lane) = (self.is_ready(), &mut self.lanes[id.index as usize]);
        let (index, address, family) = (lane.topic, lane.cold.address.clone(), self.topics[lane.topic].family);
        if !self.families[family].journaled {
            return;
        }
        let durable = self.routes.families[family].policy.durable;
        lane.claiming = durable || ready;
        lane.cold.hold =
            durable.then(|| Box::new(Hold { position: Position::default(), ends: false, away_since: None }));
        // The consumer's last lane may have ended in this very turn, and the journal must hear of that first.
        if !self.journal.later.is_empty() {
            self.seal();
        }
        let log = self.log_name(index);
        self.ask_journal(JournalRequest::Claim { hold: id.hold(), log, address });
    }

    pub(super) fn announce_client(&mut self, id: LaneId, client: &Arc<str>) {
        if self.journal.clustered {
            self.ask_journal(JournalRequest::Assign { hold: id.hold(), client: client.clone() });
        }
    }

    /// Notes that a lane may have settled messages.
    pub(super) fn note_progress(&mut self, id: LaneId) {
        if self.lane(id).is_some_and(|lane| self.families[self.topics[lane.topic].family].durable) {
            self.journal.moved.insert(id);
        }
    }

    /// Tells the journal of a lane that is about to end.
    pub(super) fn let_go(&mut self, id: LaneId) {
        let lane = &self.lanes[id.index as usize];
        if !self.families[self.topics[lane.topic].family].journaled {
            return;
        }
        let request = match lane.cold.hold.as_deref() {
            Some(Hold { ends: true, .. }) => JournalRequest::End { hold: id.hold() },
            hold => {
                let away_since = hold.and_then(|hold| hold.away_since).unwrap_or(self.now);
                JournalRequest::Release { hold: id.hold(), away_since }
            }
        };
        let advance = self.advance(id);
        self.journal.later.extend(advance.into_iter().chain([request]));
    }

    /// Sends what had to wait until this turn's outcomes were on their way.
    pub(super) fn follow_outcomes(&mut self) {
        while let Some(id) = self.journal.moved.pop_first() {
            self.advance(id).into_iter().for_each(|request| self.ask_journal(request));
        }
        std::mem::take(&mut self.journal.later).into_iter().for_each(|request| self.ask_journal(request));
        for (_, segment) in self.journal.estates.freed.take() {
            self.ask_journal(JournalRequest::Forget { ended: segment.number });
        }
    }

    pub(super) fn claimed(&mut self, id: LaneId, result: Result<Claim, String>) {
        if !self.is_claiming(id) {
            return;
        }
        if let Ok(claim) = &result {
            self.extend(id, &claim.backlog);
            self.with_lane(id, |lane, context| {
                lane.claiming = false;
                lane.cold.hold.iter_mut().for_each(|hold| hold.position = claim.position.clone());
                // Retained values come before the backlog, so only those that are older than it. A known consumer gets
                // them again, since its position does not say how far its last lane came.
                let end_seq = claim.backlog.first().map_or(context.topic.next_seq, |first| first.first_seq);
                lane.replay = 0..if context.topic.retained.is_some() { end_seq } else { 0 };
            });
        }
        self.out.claimed.push((id, result.map(|claim| claim.resumed)));
    }

    pub(super) fn revoked(&mut self, id: LaneId, replaced: bool) {
        self.out.signals.push(Signal::Revoked { lane: id, replaced });
    }

    /// Adds messages that wait in the journal to a durable lane.
    pub(super) fn extend(&mut self, id: LaneId, stretches: &[Stretch]) {
        self.with_lane(id, |lane, context| {
            for stretch in stretches {
                let (segment, backlog) = (context.journal_segment(), lane.backlog.get_or_insert_default());
                backlog.parts.push_back(Part::Stored(Stored::of(segment, stretch, context.now)));
                backlog.closed = true;
                backlog.count += stretch.count;
                backlog.bytes += stretch.bytes;
                lane.ledger.offered += stretch.count;
                context.topic.next_seq = context.topic.next_seq.max(stretch.end_seq);
            }
        });
        self.refill(id);
    }

    pub(super) fn missed(&mut self, id: LaneId, seq: u64, count: Option<u64>) {
        // The gap goes after everything that the lane was offered before.
        if self.lane(id).is_some_and(|lane| !lane.fresh.is_empty()) {
            self.admit_fresh();
        }
        self.with_lane(id, |lane, context| {
            let reason = if count.is_some() { GapReason::Dropped } else { GapReason::Reconnect };
            let gap = Gap { seq, count: count.unwrap_or(0), reason };
            lane.ledger.offered += gap.count;
            lane.count_lost(gap.count, Some(reason), context);
            lane.push_gap(gap);
            lane.wake(context);
        });
        self.refill(id);
    }

    /// Reports the backlog of a durable consumer that has ended, or messages for which none ever came.
    pub(super) fn ended(&mut self, ended: u64, log: Arc<LogName>, address: Option<Arc<str>>, backlog: &[Stretch]) {
        let segment = Segment::in_journal(log.clone(), ended, Some(&self.journal.estates));
        let stored: VecDeque<Stored> =
            backlog.iter().map(|stretch| Stored::of(segment.clone(), stretch, self.now)).collect();
        let count = backlog.iter().map(|stretch| stretch.count).sum();
        if count == 0 {
            return;
        }
        let stats = &mut self.families[log.family].stats;
        stats.ledger.offered += count;
        stats.ledger.lost += count;
        *stats.losses.of(None) += count;

        let address = address.unwrap_or_default();
        let (principal, consumer) = parse_consumer_address(&address).unzip();
        let (principal, consumer) = (principal.flatten().map(Arc::from), consumer.map(Arc::from));
        let (namespace, topic) = (log.namespace.clone(), log.topic.clone());
        let info = LaneInfo { namespace, topic, client_id: Arc::default(), principal, consumer };
        let claim = self.next_serial();
        self.out.notify(|| {
            let remains = stored.iter().map(|stored| Remains::Stored(stored.span(&address))).collect();
            Notice::Undelivered { lane: info.clone(), count, remains, claim }
        });
        self.administer(claim, Box::new(Estate { family: log.family, info, address, stored }));
    }

    /// The request that moves a durable lane's consumer, if it has moved.
    fn advance(&mut self, id: LaneId) -> Option<JournalRequest> {
        self.with_lane(id, |lane, context| {
            let position = lane.position(context.topic.next_seq).filter(|_| !lane.claiming)?;
            let told = &mut lane.cold.hold.as_mut()?.position;
            (*told != position).then(|| {
                told.clone_from(&position);
                JournalRequest::Advance { hold: id.hold(), position }
            })
        })?
    }
}

impl Lane {
    /// Tells the journal that a durable lane's client has gone or is back.
    pub fn note_presence(&mut self, context: &mut Context) {
        let Some(hold) = self.cold.hold.as_mut().filter(|hold| hold.away_since.is_some() == self.online) else {
            return;
        };
        hold.away_since = (!self.online).then_some(context.now);
        let request = JournalRequest::Presence { hold: self.id.hold(), connected: self.online };
        context.out.store.push(StoreRequest::Journal(request));
        self.watch_absence(context);
    }

    /// A lane must not keep its consumer past `consumerTtlMs`, which may be shorter than the time to resume.
    pub fn watch_absence(&mut self, context: &mut Context) {
        let since = self.cold.hold.as_ref().and_then(|hold| hold.away_since);
        match since.map(|since| since.after_ms(context.policy.consumer_ttl_ms)) {
            Some(due) if due > context.now => context.out.timers.arm(&mut self.cold.alarm, self.id, due),
            Some(_) => context.out.signals.push(Signal::Revoked { lane: self.id, replaced: false }),
            None => {}
        }
    }

    /// What a durable lane has settled, in a topic that ends at `end_seq`.
    fn position(&self, end_seq: u64) -> Option<Position> {
        let told = &self.cold.hold.as_ref()?.position;
        let stored = self.backlog.iter().flat_map(|backlog| &backlog.parts).filter_map(Part::first_seq);
        let unsent = self.queue.runs().map(|run| run.seq()).chain(stored).next().unwrap_or(end_seq);
        // An earlier lane of the consumer may have settled messages beyond those that this one has sent.
        let known = told.open.iter().filter(|seq| **seq >= unsent).map(|seq| *seq..seq + 1);
        let mut open: Vec<_> = self.window.iter().flat_map(|window| window.unsettled()).chain(known).collect();
        let mut next = unsent.max(told.next);
        while let Some(last) = open.pop_if(|last| last.end == next) {
            next = last.start;
        }
        Some(Position { next, open: open.into_iter().flatten().collect() })
    }
}
