//! What a lane has sent and its client has not acknowledged.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Gap, Run};
use crate::model::{GapReason, MessageId, Time};

/// Past this many unconfirmed gaps, a new one is remembered as part of the last.
const MAX_GAPS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Window {
    pub size: u32,
    /// Sent on this connection, oldest first.
    flight: VecDeque<Item>,
    /// Sent before, and to be sent again after all of `flight`.
    again: VecDeque<Item>,
    /// How many messages are in `flight`, and how many of the newest wait for a write to start their timer.
    pub in_flight: u32,
    pub unwritten: u32,
    /// Reliable messages in either list, and the part of them that counts toward the lane's limits.
    pub unacked: u32,
    pub held: u32,
    pub held_bytes: u64,
    /// How many messages the lane has sent for the first time.
    pub sent: u64,
    /// The client acknowledges only marked messages, and the last one sent had no mark.
    pub unmarked: bool,
    pub timer: Timer,
    /// How often the oldest message has been sent again for a late ack.
    pub attempts: u32,
    gaps: usize,
}

/// The one ack timer, which is for the oldest message in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Timer {
    /// Nothing is in flight, the message is not written yet, or the lane is paused.
    #[default]
    Stopped,
    Running(Time),
    /// The message waits to be sent again.
    Due,
    /// Retries are used up. The message is given up when the client has answered this many pings.
    Probing(u64),
}

#[derive(Debug)]
pub(super) enum Item {
    Sent(Sent),
    /// It stays until the ack of a later message confirms it.
    Gap(Gap),
}

/// Consecutive messages that were sent together.
#[derive(Clone, Debug)]
pub(super) struct Sent {
    pub first: MessageId,
    pub count: u32,
    /// Which of the lane's messages the first one was, from 1.
    pub ordinal: u64,
    /// The messages, if they may be needed again.
    pub run: Option<Run>,
    /// Retained values, which do not fill the lane.
    pub replayed: bool,
}

impl Sent {
    fn offset_of(&self, id: MessageId) -> Option<u32> {
        let offset = id.seq.wrapping_sub(self.first.seq);
        (offset < self.count.into() && id.epoch == self.first.epoch).then_some(offset as u32)
    }

    pub fn split_front(&mut self, count: u32) -> Sent {
        let front = Sent { count, run: self.run.as_mut().map(|run| run.split_front(count)), ..*self };
        self.first.seq += u64::from(count);
        self.ordinal += u64::from(count);
        self.count -= count;
        front
    }
}

impl Item {
    fn sent(&self) -> Option<&Sent> {
        if let Item::Sent(sent) = self { Some(sent) } else { None }
    }
}

impl Window {
    /// How many more messages may be sent.
    pub fn room(&self) -> u32 {
        self.size.saturating_sub(self.in_flight).max(self.unmarked.into())
    }

    /// The oldest messages in flight.
    pub fn oldest(&self) -> Option<&Sent> {
        self.flight.iter().find_map(Item::sent)
    }

    /// The unacknowledged reliable messages, in order.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.flight.iter().chain(&self.again).filter_map(|item| item.sent()?.run.as_ref())
    }

    /// The positions of the unacknowledged messages, in order, but for retained values.
    pub fn unsettled(&self) -> impl Iterator<Item = Range<u64>> {
        let sent = self.flight.iter().chain(&self.again).filter_map(Item::sent).filter(|sent| !sent.replayed);
        sent.map(|sent| sent.first.seq..sent.first.seq + u64::from(sent.count))
    }

    pub fn next_again(&self) -> Option<&Item> {
        self.again.front()
    }

    /// Records a first sending.
    pub fn push(&mut self, sent: Sent) {
        self.sent += u64::from(sent.count);
        if let Some(run) = &sent.run {
            self.unacked += sent.count;
            if !sent.replayed {
                self.held += sent.count;
                self.held_bytes += run.bytes();
            }
        }
        self.launch(sent);
    }

    pub fn push_gap(&mut self, gap: Gap) {
        let mut earlier = self.flight.iter_mut().rev();
        if self.gaps < MAX_GAPS
            || !earlier.any(|item| if let Item::Gap(last) = item { last.absorb(gap) } else { false })
        {
            self.gaps += 1;
            self.flight.push_back(Item::Gap(gap));
        }
    }

    /// Records that the front of what was to be sent again has been: a gap, or `count` messages.
    pub fn advance_again(&mut self, count: u32) {
        match self.again.pop_front() {
            Some(Item::Sent(mut sent)) => {
                self.launch(sent.split_front(count));
                if sent.count > 0 {
                    self.again.push_front(Item::Sent(sent));
                }
            }
            Some(Item::Gap(gap)) => self.push_gap(gap),
            None => {}
        }
    }

    /// Sets everything in flight to be sent again, but for best-effort messages, which are forgotten.
    pub fn rewind(&mut self) {
        while let Some(item) = self.flight.pop_back() {
            if item.sent().is_none_or(|sent| sent.run.is_some()) {
                self.again.push_front(item);
            }
        }
        (self.in_flight, self.unwritten, self.gaps, self.attempts) = (0, 0, 0, 0);
        (self.timer, self.unmarked) = (Timer::Stopped, false);
    }

    /// Removes a message, or with `cumulative` all up to it, and gives each removed piece to `settled`.
    pub fn acknowledge(&mut self, id: MessageId, cumulative: bool, mut settled: impl FnMut(&Sent)) {
        let find = |(index, item): (usize, &Item)| Some((index, item.sent()?.offset_of(id)?));
        let Some((mut index, offset)) = self.flight.iter().chain(&self.again).enumerate().find_map(find) else {
            return;
        };
        let mut at = 0;
        while at < index {
            match self.item(at) {
                Item::Sent(_) if !cumulative => at += 1,
                // It may have been set in front of messages that the client already had, and never been sent.
                Item::Gap(gap) if at >= self.flight.len() && gap.reason == GapReason::RetryExhausted => at += 1,
                item => {
                    self.cut(at, 0, item.sent().map_or(0, |sent| sent.count)).inspect(&mut settled);
                    index -= 1;
                }
            }
        }
        let from = if cumulative { 0 } else { offset };
        self.cut(index, from, offset + 1 - from).inspect(&mut settled);
    }

    /// Removes the oldest message in flight, and sets a gap to be sent in its place.
    pub fn give_up(&mut self, gap: impl FnOnce(&Sent) -> Gap) -> Option<Sent> {
        let index = self.flight.iter().position(|item| item.sent().is_some())?;
        let sent = self.cut(index, 0, 1)?;
        let (gap, gaps) = (gap(&sent), self.again.iter().take_while(|item| item.sent().is_none()).count());
        self.again.insert(gaps, Item::Gap(gap));
        Some(sent)
    }

    fn launch(&mut self, sent: Sent) {
        self.in_flight += sent.count;
        self.unwritten += sent.count;
        self.flight.push_back(Item::Sent(sent));
    }

    fn item(&self, index: usize) -> &Item {
        self.flight.get(index).unwrap_or_else(|| &self.again[index - self.flight.len()])
    }

    /// Removes the gap at `index` of both lists together, or `count` messages at `from` in that item.
    fn cut(&mut self, index: usize, from: u32, count: u32) -> Option<Sent> {
        let flying = index < self.flight.len();
        let (index, list) =
            if flying { (index, &mut self.flight) } else { (index - self.flight.len(), &mut self.again) };
        let Item::Sent(rest) = &mut list[index] else {
            list.remove(index);
            self.gaps -= usize::from(flying);
            return None;
        };
        let before = (from > 0).then(|| rest.split_front(from));
        let cut = rest.split_front(count);
        if rest.count == 0 {
            list.remove(index);
        }
        if let Some(before) = before {
            list.insert(index, Item::Sent(before));
        }
        if flying {
            self.in_flight -= count;
        }
        if let Some(run) = &cut.run {
            self.unacked -= count;
            if !cut.replayed {
                self.held -= count;
                self.held_bytes -= run.bytes();
            }
        }
        Some(cut)
    }
}
