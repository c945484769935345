//! A client's own record of its stream, kept with no help from the server's figures.

use std::collections::BTreeMap;

use serde::Serialize;
use streamfence::GapReason;

/// How many of the latest positions have their fate remembered.
const REMEMBERED: u64 = 256;

/// What became of one message, as far as the client can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Received,
    /// Received more than once.
    Resent,
    Lost,
    /// Passed over for a newer value.
    Replaced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Distinct messages.
    pub received: u64,
    /// Further copies.
    pub duplicates: u64,
    /// First copies that came after a later message.
    pub out_of_order: u64,
    /// The sum of the gaps' counts.
    pub told_lost: u64,
    /// The part of `told_lost` that was received and never acknowledged.
    pub given_up: u64,
    /// Gaps with no count: messages may have died with a connection.
    pub uncounted_gaps: u64,
    pub reconnects: u64,
    /// The highest of the publisher's own numbers.
    pub newest: u64,
    /// How old the last message was when it came.
    pub late_ms: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub counts: Counts,
    /// By `seq`.
    fates: BTreeMap<u64, Fate>,
    highest: u64,
}

impl Tally {
    pub fn message(&mut self, seq: u64, number: u64, late_ms: u64) {
        let forgotten = self.fates.len() as u64 >= REMEMBERED && self.fates.range(..=seq).next().is_none();
        if self.fates.contains_key(&seq) || (forgotten && seq <= self.highest) {
            self.counts.duplicates += 1;
            if let Some(fate @ Fate::Received) = self.fates.get_mut(&seq) {
                *fate = Fate::Resent;
            }
            return;
        }
        self.counts.received += 1;
        self.counts.out_of_order += u64::from(seq < self.highest);
        (self.counts.newest, self.counts.late_ms) = (self.counts.newest.max(number), late_ms);
        self.highest = self.highest.max(seq);
        self.mark(seq, Fate::Received);
    }

    pub fn gap(&mut self, seq: Option<u64>, count: Option<u64>, reason: GapReason) {
        let Some(count) = count else {
            self.counts.uncounted_gaps += 1;
            return;
        };
        self.counts.told_lost += count;
        if reason == GapReason::RetryExhausted {
            self.counts.given_up += count;
        }
        if let Some(first) = seq {
            (first + count.saturating_sub(REMEMBERED)..first + count).for_each(|seq| self.mark(seq, Fate::Lost));
        }
    }

    /// The latest messages in publish order. One that the client never heard of has the fate `unheard`.
    pub fn fates(&self, unheard: Fate) -> Vec<Fate> {
        let (Some(first), Some(last)) = (self.fates.keys().next(), self.fates.keys().next_back()) else {
            return Vec::new();
        };
        let from = last.saturating_sub(REMEMBERED - 1).max(*first);
        (from..=*last).map(|seq| self.fates.get(&seq).copied().unwrap_or(unheard)).collect()
    }

    fn mark(&mut self, seq: u64, fate: Fate) {
        self.fates.insert(seq, fate);
        if self.fates.len() as u64 > REMEMBERED {
            self.fates.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::*;

    #[test]
    fn each_message_has_one_fate() {
        let mut tally = Tally::default();
        for seq in [1, 2, 2, 3, 3] {
            tally.message(seq, seq, 0);
        }
        tally.gap(Some(3), Some(1), GapReason::RetryExhausted);
        tally.gap(Some(4), Some(2), GapReason::Dropped);
        tally.message(8, 8, 0);
        tally.message(7, 7, 0);
        assert_eq!(tally.fates(Replaced), [Received, Resent, Lost, Lost, Lost, Replaced, Received, Received]);
        let Counts { received, duplicates, out_of_order, told_lost, given_up, newest, .. } = tally.counts;
        assert_eq!([received, duplicates, out_of_order, told_lost, given_up, newest], [5, 2, 1, 3, 1, 8]);
    }

    #[test]
    fn a_copy_of_a_forgotten_message_is_still_a_copy() {
        let mut tally = Tally::default();
        (1..=1000).chain([5]).for_each(|seq| tally.message(seq, seq, 0));
        assert_eq!((tally.counts.received, tally.counts.duplicates, tally.fates(Lost).len()), (1000, 1, 256));
    }
}
