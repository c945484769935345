//! The messages that wait in a lane's memory, in order, with the gaps among them.

use std::collections::{VecDeque, hash_map};

use super::key::{Key, KeyMap};
use super::{Gap, Run};
use crate::model::GapReason;

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub count: u32,
    pub bytes: u64,
    entries: VecDeque<Entry>,
    /// The position of the first entry. Positions let `places` outlast changes at the front.
    head: usize,
    /// Where each replaceable message waits.
    places: Option<Box<KeyMap<usize>>>,
}

#[derive(Debug)]
pub(super) enum Entry {
    /// With a key, it is one message that a newer one may replace.
    Run(Run, Option<Key>),
    Gap(Gap),
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn front(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.entries.iter().filter_map(|entry| if let Entry::Run(run, _) = entry { Some(run) } else { None })
    }

    pub fn push(&mut self, run: Run, key: Option<Key>) {
        self.count += run.len();
        self.bytes += run.bytes();
        if let Some(key) = &key {
            let place = self.head.wrapping_add(self.entries.len());
            self.places.get_or_insert_default().insert(key.clone(), place);
        }
        self.entries.push_back(Entry::Run(run, key));
    }

    /// Queues each message of a run under its own key. Of those that share one, only the last can be replaced.
    pub fn push_keyed(&mut self, mut run: Run) {
        while run.len() > 0 {
            self.push(run.first_alone(), Some(run.key(true)));
            run.skip(1);
        }
    }

    /// Whether a message waits that the first of `run` could replace.
    pub fn has_key_of(&self, run: &Run) -> bool {
        self.places.as_ref().is_some_and(|places| places.contains_key(&run.key(true)))
    }

    pub fn push_gap(&mut self, gap: Gap) {
        if !matches!(self.entries.back_mut(), Some(Entry::Gap(last)) if last.reason == gap.reason) {
            self.entries.push_back(Entry::Gap(Gap { count: 0, ..gap }));
        }
        if let Some(Entry::Gap(last)) = self.entries.back_mut() {
            last.absorb(gap);
        }
    }

    /// Puts the first message of `run` in place of the one with its key, if that leaves at most `limit` bytes.
    pub fn replace(&mut self, key: &Key, run: &Run, limit: u64) -> bool {
        let place = self.places.as_ref().and_then(|places| places.get(key));
        let Some(Entry::Run(old, _)) = place.map(|place| &mut self.entries[place.wrapping_sub(self.head)]) else {
            return false;
        };
        let bytes = self.bytes - old.bytes() + run.bytes_of(1);
        if bytes <= limit {
            (*old, self.bytes) = (run.first_alone(), bytes);
        }
        bytes <= limit
    }

    /// Removes the first entry if it is a gap, or else `count` messages from it.
    pub fn advance(&mut self, count: u32) {
        if let Some(Entry::Run(run, key)) = self.entries.front_mut() {
            self.count -= count;
            self.bytes -= run.bytes_of(count);
            run.skip(count);
            if run.len() > 0 {
                return;
            }
            if let (Some(key), Some(places)) = (key.take(), &mut self.places)
                && let hash_map::Entry::Occupied(place) = places.entry(key)
                && *place.get() == self.head
            {
                place.remove();
            }
        }
        self.entries.pop_front();
        self.head = self.head.wrapping_add(1);
        if self.entries.is_empty() && self.entries.capacity() > 16 {
            *self = Queue::default();
        }
    }

    /// Drops the oldest messages until the limits hold, leaves a gap in their place, and tells how many went.
    pub fn trim(&mut self, max_count: u32, max_bytes: u64) -> u64 {
        let (mut gap, before) = (None::<Gap>, self.count);
        while self.count > max_count || self.bytes > max_bytes {
            let (part, count) = match &self.entries[0] {
                Entry::Gap(earlier) => (*earlier, 0),
                Entry::Run(run, _) => {
                    let least = self.count.saturating_sub(max_count).clamp(1, run.len());
                    let enough = |count: &u32| self.bytes - run.bytes_of(*count) <= max_bytes;
                    let count = (least..run.len()).find(enough).unwrap_or(run.len());
                    (Gap { seq: run.seq(), count: count.into(), reason: GapReason::Dropped }, count)
                }
            };
            gap.get_or_insert(Gap { count: 0, ..part }).count += part.count;
            self.advance(count);
        }
        if let Some(gap) = gap {
            self.entries.push_front(Entry::Gap(gap));
            self.head = self.head.wrapping_sub(1);
        }
        (before - self.count).into()
    }
}
