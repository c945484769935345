//! From a lane to its transport.

use std::rc::Weak;

use super::lane::Lane;
use super::policy::coalesces;
use super::queue::Entry;
use super::window::{Item, Sent, Timer};
use super::{Context, Delivery, Gap, LaneId, Run};
use crate::model::{GapReason, LaneInfo, Notice, RetryEvent};

/// A connection with some room.
pub(crate) trait Sink {
    /// Takes messages from the front of the offer, and tells how many.
    fn messages(&mut self, offer: Offer) -> u32;

    /// Tells whether it took the gap.
    fn gap(&mut self, topic: &str, gap: Gap) -> bool;

    /// How many pings the connection has written, and how many of them are answered.
    fn heartbeats(&self) -> (u64, u64);
}

pub(crate) struct Offer<'a> {
    pub topic: &'a str,
    pub run: &'a Run,
    /// How many of the run's messages may be taken.
    pub count: u32,
    pub ack_required: bool,
    /// Which of a windowed lane's messages the first one is, from 1.
    pub ordinal: u64,
    /// Nothing can follow these until the client acknowledges, or more is published.
    pub last: bool,
}

impl Delivery {
    /// Gives `sink` what it takes from a woken lane, and tells whether the lane has more.
    pub fn take(&mut self, id: LaneId, owner: usize, sink: &mut impl Sink) -> bool {
        let spilled = self.with_lane(id, |lane, context| {
            if lane.owner != Some(owner) {
                return (false, false);
            }
            while lane.can_send() && lane.send_next(sink, context) {
                lane.promote(context);
            }
            lane.awake = lane.can_send();
            (lane.awake, lane.backlog.is_some())
        });
        let (more, spilled) = spilled.unwrap_or_default();
        if spilled {
            self.refill(id);
        }
        more
    }
}

impl Lane {
    /// Sends one run or gap, or the front of a run. It is false once the sink is full.
    fn send_next(&mut self, sink: &mut impl Sink, context: &mut Context) -> bool {
        if self.window.as_ref().is_some_and(|window| window.timer == Timer::Due) {
            self.send_retry(sink, context)
        } else if self.window.as_ref().is_some_and(|window| window.next_again().is_some()) {
            self.send_again(sink, context)
        } else if let Some(seq) = self.reconnect {
            let sent = self.send_gap(Gap { seq, count: 0, reason: GapReason::Reconnect }, sink, context);
            self.reconnect.take_if(|_| sent).is_some()
        } else if !self.replay.is_empty() {
            self.send_retained(sink, context)
        } else {
            self.send_waiting(sink, context)
        }
    }

    fn send_retry(&mut self, sink: &mut impl Sink, context: &mut Context) -> bool {
        let Some(window) = &mut self.window else { return false };
        let Some(Sent { run: Some(run), first, ordinal, .. }) = window.oldest() else { return false };
        let (topic, first) = (&context.topic.name, *first);
        if sink.messages(Offer { topic, run, count: 1, ack_required: true, ordinal: *ordinal, last: true }) == 0 {
            return false;
        }
        (window.timer, window.attempts) = (Timer::Stopped, window.attempts.saturating_add(1));
        // Nothing may start the timer again until this copy is written.
        window.unwritten = window.in_flight;
        self.cold.retries += 1;
        context.family.stats.retries += 1;
        let (lane, attempt): (&LaneInfo, _) = (&self.cold.info, window.attempts);
        context.out.notify(|| Notice::Retry(RetryEvent { lane: lane.clone(), message_id: first.to_string(), attempt }));
        true
    }

    fn send_again(&mut self, sink: &mut impl Sink, context: &mut Context) -> bool {
        let Some(window) = &mut self.window else { return false };
        let topic = &context.topic.name;
        let taken = match window.next_again() {
            Some(Item::Gap(gap)) => sink.gap(topic, *gap).into(),
            Some(Item::Sent(Sent { run: Some(run), count, ordinal, .. })) => {
                let count = window.room().min(*count);
                let left = window.unacked - window.in_flight + self.queue.count;
                let last = count == window.room() || count == left;
                let taken = sink.messages(Offer { topic, run, count, ack_required: true, ordinal: *ordinal, last });
                if taken > 0 {
                    window.unmarked = context.family.by_callback && !(last && taken == count);
                }
                taken
            }
            _ => 0,
        };
        if taken > 0 {
            window.advance_again(taken);
        }
        taken > 0
    }

    fn send_retained(&mut self, sink: &mut impl Sink, context: &mut Context) -> bool {
        let Some(value) = context.topic.retained.as_ref().and_then(|values| values.first_in(self.replay.clone()))
        else {
            self.replay = 0..0;
            return true;
        };
        let run = Run::whole(value.clone(), Weak::new(), &context.out.meter);
        if !(coalesces(context.policy) && self.queue.has_key_of(&run)) {
            if self.send_run(&run, true, sink, context) == 0 {
                return false;
            }
            self.ledger.offered += 1;
        }
        self.replay.start = run.end_seq();
        true
    }

    fn send_waiting(&mut self, sink: &mut impl Sink, context: &mut Context) -> bool {
        let taken = match self.queue.front() {
            Some(Entry::Gap(gap)) => self.send_gap(*gap, sink, context).into(),
            Some(Entry::Run(run, _)) => self.send_run(&run.clone(), false, sink, context),
            None => {
                let Some(mut run) = self.fresh.pop_front() else { return false };
                let taken = self.send_run(&run, false, sink, context);
                run.skip(taken);
                if run.len() > 0 {
                    self.fresh.push_front(run);
                }
                return taken > 0;
            }
        };
        if taken > 0 {
            self.queue.advance(taken);
        }
        taken > 0
    }

    fn send_gap(&mut self, gap: Gap, sink: &mut impl Sink, context: &mut Context) -> bool {
        let sent = sink.gap(&context.topic.name, gap);
        match &mut self.window {
            Some(window) if sent => window.push_gap(gap),
            None if sent => self.in_transit(gap.seq, sink),
            _ => {}
        }
        sent
    }

    /// Sends the front of a run for the first time, and tells how many messages that was.
    fn send_run(&mut self, run: &Run, replayed: bool, sink: &mut impl Sink, context: &mut Context) -> u32 {
        let (reliable, allowance) = (context.family.reliable, self.allowance());
        let (count, ordinal) = (allowance.min(run.len()), self.window.as_ref().map_or(0, |window| window.sent + 1));
        let last = replayed || count == allowance || count == self.queue.count;
        let (topic, ack_required) = (&context.topic.name, self.window.is_some());
        let taken = sink.messages(Offer { topic, run, count, ack_required, ordinal, last });
        if taken == 0 {
            return 0;
        }
        match &mut self.window {
            Some(window) => {
                let (first, run) =
                    (run.batch().id(run.range().start), reliable.then(|| run.clone().split_front(taken)));
                window.push(Sent { first, count: taken, ordinal, run, replayed });
                window.unmarked = context.family.by_callback && !(last && taken == count);
            }
            None => self.in_transit(run.seq(), sink),
        }
        if !reliable {
            self.count_delivered(run, taken, replayed, context);
        }
        taken
    }

    fn in_transit(&mut self, seq: u64, sink: &impl Sink) {
        let (pings, pongs) = sink.heartbeats();
        self.transit.sent(seq, pings, pongs);
    }

    /// A retained value's age says nothing of delivery, so it counts as no delay.
    pub fn count_delivered(&mut self, run: &Run, count: u32, replayed: bool, context: &mut Context) {
        self.ledger.delivered += u64::from(count);
        let published = if replayed { context.now } else { run.batch().published };
        context.family.stats.record_lag(context.now.since(published), count.into());
    }
}
