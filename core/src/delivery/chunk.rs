//! What lanes hold: runs of shared batches, and the gaps between them.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::Room;
use super::intake::Tally;
use super::key::Key;
use crate::model::{Batch, Charge, Encoded, GapReason, Meter};

/// A sealed batch, with its bytes for each kind of client that has asked for them.
#[derive(Debug)]
pub(super) struct Chunk {
    pub batch: Arc<Batch>,
    /// Where refusals are noted, while a publisher waits to hear of them.
    pub tally: Weak<Tally>,
    encodings: RefCell<Vec<(u8, Arc<Encoded>)>>,
    /// Copies of single messages, shared by the lanes that keep only those.
    singles: RefCell<Vec<Weak<Chunk>>>,
    keyed: RefCell<Vec<Option<Keyed>>>,
    charge: Charge,
}

/// A message whose key a lane has asked for.
#[derive(Clone, Debug)]
struct Keyed {
    key: Key,
    /// Its copy is held for the other lanes, even if a later message of the batch replaces it in the first.
    _single: Option<Run>,
}

/// Consecutive messages of one chunk.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(super) chunk: Rc<Chunk>,
    start: u32,
    end: u32,
}

impl Run {
    pub(super) fn whole(batch: Arc<Batch>, tally: Weak<Tally>, meter: &Meter) -> Run {
        let charge = meter.charge(size_of::<Chunk>() + batch.footprint());
        let (encodings, singles, keyed) = Default::default();
        Run::of(Rc::new(Chunk { batch, tally, encodings, singles, keyed, charge }))
    }

    fn of(chunk: Rc<Chunk>) -> Run {
        Run { start: 0, end: chunk.batch.len() as u32, chunk }
    }

    pub fn batch(&self) -> &Arc<Batch> {
        &self.chunk.batch
    }

    /// The messages' indexes in the batch.
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The whole batch in one variant's bytes, built by the first client that needs them.
    pub fn encoded(&self, variant: u8, encode: impl FnOnce(&Batch, &Meter) -> Arc<Encoded>) -> Arc<Encoded> {
        let mut encodings = self.chunk.encodings.borrow_mut();
        let known = encodings.iter().position(|(known, _)| *known == variant).unwrap_or_else(|| {
            encodings.reserve_exact(1);
            encodings.push((variant, encode(self.batch(), self.chunk.charge.meter())));
            encodings.len() - 1
        });
        encodings[known].1.clone()
    }

    pub(super) fn len(&self) -> u32 {
        self.end - self.start
    }

    pub(super) fn seq(&self) -> u64 {
        self.batch().first_seq + u64::from(self.start)
    }

    pub(super) fn end_seq(&self) -> u64 {
        self.batch().first_seq + u64::from(self.end)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes_of(self.len())
    }

    /// The bytes of the first `count` messages.
    pub(super) fn bytes_of(&self, count: u32) -> u64 {
        self.batch().size(self.start as usize..(self.start + count) as usize)
    }

    /// How many messages, from the first, fit in `room`.
    pub(super) fn fitting(&self, room: Room) -> u32 {
        let most = self.len().min(room.messages);
        if self.bytes_of(most) <= room.bytes {
            return most;
        }
        (1..most).take_while(|count| self.bytes_of(*count) <= room.bytes).count() as u32
    }

    /// Removes the first `count` messages.
    pub(super) fn skip(&mut self, count: u32) {
        self.start += count;
    }

    /// Removes the first `count` messages and gives them as a run of their own.
    pub(super) fn split_front(&mut self, count: u32) -> Run {
        self.skip(count);
        Run { chunk: self.chunk.clone(), start: self.start - count, end: self.start }
    }

    /// Whether keeping this run would pin far more than it holds.
    pub(super) fn is_sliver(&self) -> bool {
        self.bytes() * 8 < self.batch().size(0..self.batch().len())
    }

    /// The first message's key. Unless its topic goes `by_key`, all messages have the same.
    pub(super) fn key(&self, by_key: bool) -> Key {
        let (batch, index) = (self.batch(), self.start as usize);
        let mut keyed = self.chunk.keyed.borrow_mut();
        keyed.resize(batch.len(), None);
        let new = || Keyed {
            key: Key::new(batch.get(index).key.filter(|_| by_key).unwrap_or_default(), batch.audience.is_some()),
            _single: (batch.len() > 1).then(|| self.first_alone()),
        };
        keyed[index].get_or_insert_with(new).key.clone()
    }

    /// The first message, in a chunk that holds nothing else.
    pub(super) fn first_alone(&self) -> Run {
        let (batch, index) = (self.batch(), self.start as usize);
        if batch.len() == 1 {
            return self.clone();
        }
        let mut singles = self.chunk.singles.borrow_mut();
        singles.resize_with(batch.len(), Weak::new);
        singles[index].upgrade().map(Run::of).unwrap_or_else(|| {
            let single = Run::whole(Arc::new(batch.slice(index..index + 1)), Weak::new(), self.chunk.charge.meter());
            singles[index] = Rc::downgrade(&single.chunk);
            single
        })
    }
}

/// Messages that a client will not get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    /// The position of the first.
    pub seq: u64,
    /// Zero for a reconnect, where nobody knows.
    pub count: u64,
    pub reason: GapReason,
}

impl Gap {
    /// Takes in the gap that follows it, if that has the same reason.
    pub(super) fn absorb(&mut self, next: Gap) -> bool {
        let same = self.reason == next.reason;
        if same {
            self.count += next.count;
        }
        same
    }
}
