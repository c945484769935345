//! Acks, the ack timer, retries, giving up, and the client's controls.

use super::ending::Fate;
use super::lane::Lane;
use super::window::{Item, Sent, Timer, Window};
use super::{Context, Delivery, Gap, LaneId, Signal};
use crate::config::TopicPolicy;
use crate::model::{AckEvent, ControlAction, ControlEvent, GapReason, MessageId, Notice, QueuedMessage};

const MAX_BACKOFF_MS: u64 = 60_000;

impl Delivery {
    /// Takes the acks of `count` consecutive messages, from `first`.
    pub fn acknowledge(&mut self, id: LaneId, first: MessageId, count: u64, cumulative: bool) {
        self.note_progress(id);
        let has_backlog = self.with_lane(id, |lane, context| {
            let (mut next, end) = (first, first.seq.saturating_add(count));
            while next.seq < end {
                // Acks of the oldest messages come to one cumulative ack.
                let oldest = lane.window.as_ref().and_then(|window| window.oldest()).filter(|sent| sent.first == next);
                let acks = oldest.map_or(1, |sent| (end - next.seq).min(sent.count.into()));
                let last = MessageId { seq: next.seq + acks - 1, ..next };
                let count = lane.acknowledge(last, cumulative || acks > 1, context) / acks;
                if let Some(notices) = context.out.notices.as_mut().filter(|_| count > 0) {
                    notices.extend((next.seq..=last.seq).map(|seq| {
                        let message_id = MessageId { seq, ..next }.to_string();
                        Notice::Ack(AckEvent { lane: lane.info(), message_id, seq, count })
                    }));
                }
                next.seq += acks;
            }
            lane.backlog.is_some()
        });
        if has_backlog == Some(true) {
            self.refill(id);
        }
    }

    /// Everything that was taken from the lane has been written, which starts its ack timer.
    pub fn written(&mut self, id: LaneId, owner: usize) {
        self.with_lane(id, |lane, context| {
            if let Some(window) = lane.window.as_mut().filter(|_| lane.owner == Some(owner)) {
                window.unwritten = 0;
                lane.start_timer(context);
            }
        });
    }

    /// Acts on the ack timers that are due.
    pub fn fire_timers(&mut self) {
        while let Some(id) = self.out.timers.due(self.now) {
            self.with_lane(id, Lane::ring);
        }
    }

    /// Answers [`Signal::Probe`]: the lane's client is alive if it comes to have answered `pongs` pings.
    pub fn probe(&mut self, id: LaneId, pongs: u64) {
        self.with_lane(id, |lane, _| {
            if let Some(Timer::Probing(needed)) = lane.window.as_mut().map(|window| &mut window.timer) {
                *needed = pongs;
            }
        });
    }

    /// The lane's client has answered `pongs` pings. Tells whether the lane waits for more.
    pub fn confirm_alive(&mut self, id: LaneId, owner: usize, pongs: u64) -> bool {
        let waits = self.with_lane(id, |lane, context| match lane.window.as_ref().map(|window| window.timer) {
            Some(Timer::Probing(needed)) if lane.owner == Some(owner) => {
                if needed <= pongs {
                    lane.give_up(context);
                }
                needed > pongs
            }
            _ => false,
        });
        self.note_progress(id);
        self.refill(id);
        waits == Some(true)
    }

    /// Carries out a `control` request. `window` goes with [`ControlAction::Window`].
    pub fn control(&mut self, id: LaneId, action: ControlAction, window: Option<u32>) {
        self.with_lane(id, |lane, context| {
            match (action, &mut lane.window) {
                (ControlAction::Pause, window) => {
                    lane.paused = true;
                    window.iter_mut().for_each(|window| window.timer = Timer::Stopped);
                }
                (ControlAction::Resume, _) => lane.paused = false,
                (ControlAction::Retransmit, Some(window)) if context.family.reliable => window.rewind(),
                (ControlAction::Retransmit, _) => {}
                (ControlAction::Window, _) => lane.set_window(window, context),
            }
            lane.start_timer(context);
            lane.wake(context);
            let window = lane.window.as_ref().map(|window| window.size);
            context.out.notify(|| Notice::Control(ControlEvent { lane: lane.info(), action, window }));
        });
    }
}

impl Lane {
    /// Sets the window that the client asks for, within the policy's bounds.
    pub fn set_window(&mut self, wanted: Option<u32>, context: &Context) {
        let TopicPolicy { max_in_flight, max_queued_messages_per_client: max_queued, .. } = *context.policy;
        let size = match wanted {
            Some(wanted) if context.family.reliable && !context.family.by_callback => Some(wanted.min(max_in_flight)),
            Some(wanted) => Some(wanted.min(max_queued)),
            None => context.family.reliable.then_some(max_in_flight),
        };
        match (size, &mut self.window) {
            (Some(size), window) => window.get_or_insert_default().size = size,
            // Gaps that wait to be sent again outlast the window that remembered them.
            (None, window) => {
                let Some(mut window) = window.take() else { return };
                while let Some(Item::Gap(gap)) = window.next_again() {
                    self.reconnect = Some(self.reconnect.map_or(gap.seq, |seq| seq.min(gap.seq)));
                    window.advance_again(1);
                }
            }
        }
    }

    /// Tells how many messages that settled.
    fn acknowledge(&mut self, message: MessageId, cumulative: bool, context: &mut Context) -> u64 {
        let Some(mut window) = self.window.take() else { return 0 };
        let (oldest, mut count) = (window.oldest().map(|sent| sent.first), 0);
        window.acknowledge(message, cumulative, |sent| {
            count += u64::from(sent.count);
            if let Some(run) = &sent.run {
                self.count_delivered(run, sent.count, sent.replayed, context);
                context.report(&self.cold.info, run, Fate::Acked);
            }
        });
        if window.oldest().map(|sent| sent.first) != oldest {
            (window.timer, window.attempts) = (Timer::Stopped, 0);
        }
        self.window = Some(window);
        if count > 0 {
            self.start_timer(context);
            self.wake(context);
        }
        count
    }

    fn start_timer(&mut self, context: &mut Context) {
        let timed = context.family.reliable && !context.family.by_callback && self.online && !self.paused;
        let runs = |window: &&mut Box<Window>| window.timer == Timer::Stopped && window.in_flight > window.unwritten;
        if let Some(window) = self.window.as_mut().filter(|window| timed && runs(window)) {
            let deadline = context.now.after_ms(timeout_ms(context.policy, window.attempts));
            window.timer = Timer::Running(deadline);
            context.out.timers.arm(&mut self.cold.alarm, self.id, deadline);
        }
    }

    fn ring(&mut self, context: &mut Context) {
        context.out.timers.cancel(&mut self.cold.alarm, self.id);
        self.watch_absence(context);
        let Some(window) = &mut self.window else { return };
        let max_retries = context.policy.max_retries;
        match window.timer {
            Timer::Running(deadline) if deadline > context.now => {
                context.out.timers.arm(&mut self.cold.alarm, self.id, deadline);
            }
            Timer::Running(_) if window.attempts < max_retries || max_retries == u32::MAX => {
                window.timer = Timer::Due;
                self.wake(context);
            }
            Timer::Running(_) => {
                window.timer = Timer::Probing(u64::MAX);
                context.out.signals.push(Signal::Probe(self.id));
            }
            _ => {}
        }
    }

    fn give_up(&mut self, context: &mut Context) {
        let Some(window) = &mut self.window else { return };
        let given_up = window.give_up(|sent| Gap { seq: sent.first.seq, count: 1, reason: GapReason::RetryExhausted });
        (window.timer, window.attempts) = (Timer::Stopped, 0);
        if let Some(Sent { run: Some(run), .. }) = given_up {
            self.count_lost(1, Some(GapReason::RetryExhausted), context);
            context.report(&self.cold.info, &run, Fate::RetryExhausted);
            context
                .out
                .notify(|| Notice::RetryExhausted(self.info(), QueuedMessage::of(run.batch(), run.range().start)));
        }
        self.start_timer(context);
        self.wake(context);
    }
}

fn timeout_ms(policy: &TopicPolicy, attempts: u32) -> u64 {
    if attempts == 0 {
        return policy.ack_timeout_ms;
    }
    let backed_off = policy.ack_timeout_ms as f64 * policy.retry_backoff.powf(attempts.into());
    (backed_off as u64).min(MAX_BACKOFF_MS).max(policy.ack_timeout_ms)
}
