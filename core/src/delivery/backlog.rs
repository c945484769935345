//! The part of a lane that is in its topic's log: a cursor, with a little read ahead.

use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::log::Segment;
use super::queue::Queue;
use super::{Gap, Room, Run};
use crate::model::{GapReason, Meter, Page, Span, Stretch, Time};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub count: u64,
    pub bytes: u64,
    pub parts: VecDeque<Part>,
    /// Where the read that is under way starts.
    pub reading: Option<u64>,
    /// The last part must not grow, since messages that are already settled may follow it.
    pub closed: bool,
}

#[derive(Debug)]
pub(super) enum Part {
    Loaded(Run),
    Stored(Stored),
    Gap(Gap),
}

/// The lane's messages in one segment. Counting them by segment keeps a loss exact without a read.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub segment: Rc<Segment>,
    pub first_seq: u64,
    pub end_seq: u64,
    pub count: u64,
    pub bytes: u64,
    /// No message in it is older.
    pub since: Time,
}

impl Stored {
    pub fn of(segment: Rc<Segment>, &Stretch { first_seq, end_seq, count, bytes }: &Stretch, since: Time) -> Stored {
        Stored { segment, first_seq, end_seq, count, bytes, since }
    }

    pub fn span(&self, audience: &Arc<str>) -> Span {
        let (segment, audience) = (self.segment.id.clone(), audience.clone());
        Span { segment, first_seq: self.first_seq, end_seq: self.end_seq, audience }
    }

    /// Moves past a page of its messages.
    pub fn advance(&mut self, page: &Page) {
        for batch in &page.batches {
            self.count = self.count.saturating_sub(batch.len() as u64);
            self.bytes = self.bytes.saturating_sub(batch.size(0..batch.len()));
            (self.first_seq, self.since) = (batch.end_seq(), batch.published);
        }
    }
}

impl Backlog {
    pub fn push(&mut self, segment: Rc<Segment>, run: &Run) {
        let (count, bytes, end_seq) = (u64::from(run.len()), run.bytes(), run.end_seq());
        self.count += count;
        self.bytes += bytes;
        match self.parts.back_mut() {
            Some(Part::Stored(last)) if Rc::ptr_eq(&last.segment, &segment) && !self.closed => {
                (last.end_seq, last.count, last.bytes) = (end_seq, last.count + count, last.bytes + bytes);
            }
            _ => {
                let since = run.batch().published;
                self.parts.push_back(Part::Stored(Stored {
                    segment,
                    first_seq: run.seq(),
                    end_seq,
                    count,
                    bytes,
                    since,
                }));
                self.closed = false;
            }
        }
    }

    pub fn push_gap(&mut self, gap: Gap) {
        if !self.parts.back_mut().is_some_and(|last| last.absorb(gap)) {
            self.parts.push_back(Part::Gap(gap));
        }
    }

    /// Moves what has been read into the lane's memory, as far as there is room. An `empty` lane takes one message of
    /// any size, since the journal may have it from a server with a higher limit.
    pub fn promote(&mut self, queue: &mut Queue, mut room: Room, mut empty: bool, by_key: bool) {
        loop {
            match self.parts.front_mut() {
                Some(Part::Gap(gap)) => queue.push_gap(*gap),
                Some(Part::Loaded(run)) => {
                    let part = run.split_front(run.fitting(room).max(std::mem::take(&mut empty).into()));
                    if part.len() == 0 {
                        return;
                    }
                    room.spend(part.len(), part.bytes());
                    self.count -= u64::from(part.len());
                    self.bytes -= part.bytes();
                    if by_key {
                        queue.push_keyed(part);
                    } else {
                        queue.push(part, None);
                    }
                    if run.len() > 0 {
                        return;
                    }
                }
                _ => return,
            }
            self.parts.pop_front();
        }
    }

    /// What to read next, if little has been read ahead.
    pub fn wanted(&self) -> Option<&Stored> {
        self.parts.iter().take(2).find_map(Part::stored).filter(|_| self.reading.is_none())
    }

    /// Takes in the answer to a read, and tells how many messages it shows to be lost.
    pub fn load(&mut self, page: Option<Page>, meter: &Meter) -> u64 {
        let asked = self.reading.take();
        let Some(index) = self.parts.iter().position(|part| part.stored().is_some()) else { return 0 };
        let Part::Stored(stored) = &mut self.parts[index] else { return 0 };
        // The quota may have taken the segment meanwhile.
        if asked != Some(stored.first_seq) {
            return 0;
        }
        let Some(page) = page.filter(|page| !page.batches.is_empty()) else { return self.lose(index) };
        // The journal only estimates a backlog's bytes, so the total is corrected as pages are read.
        self.bytes -= stored.bytes;
        stored.advance(&page);
        self.bytes += page.batches.iter().map(|batch| batch.size(0..batch.len())).sum::<u64>();
        if stored.count > 0 {
            self.bytes += stored.bytes;
        } else {
            self.parts.remove(index);
        }
        for batch in page.batches.into_iter().rev() {
            self.parts.insert(index, Part::Loaded(Run::whole(batch, Weak::new(), meter)));
        }
        0
    }

    /// Gives up the messages in the family's oldest segment, and tells how many there were.
    pub fn lose_segment(&mut self, age: u64) -> u64 {
        let mut lost = 0;
        while let Some(index) = self.parts.iter().position(|part| part.stored().is_some())
            && self.parts[index].stored().is_some_and(|stored| stored.segment.age == age)
        {
            lost += self.lose(index);
        }
        lost
    }

    fn lose(&mut self, index: usize) -> u64 {
        let Some(Part::Stored(stored)) = self.parts.remove(index) else { return 0 };
        self.count -= stored.count;
        self.bytes -= stored.bytes;
        let gap = Gap { seq: stored.first_seq, count: stored.count, reason: GapReason::SpillLimit };
        if !index.checked_sub(1).is_some_and(|before| self.parts[before].absorb(gap)) {
            self.parts.insert(index, Part::Gap(gap));
        }
        stored.count
    }
}

impl Part {
    pub fn stored(&self) -> Option<&Stored> {
        if let Part::Stored(stored) = self { Some(stored) } else { None }
    }

    pub fn first_seq(&self) -> Option<u64> {
        match self {
            Part::Loaded(run) => Some(run.seq()),
            part => part.stored().map(|stored| stored.first_seq),
        }
    }

    fn absorb(&mut self, next: Gap) -> bool {
        if let Part::Gap(gap) = self { gap.absorb(next) } else { false }
    }
}
