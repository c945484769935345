//! Which segments a topic's log has, and what they weigh. A segment lasts as long as something refers to it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::topic::{FamilyState, Topic};
use super::{Context, Run};
use crate::config::TopicPolicy;
use crate::model::{LogName, SegmentId, StoreRequest, record_size};

const MAX_SEGMENT: u64 = 8 << 20;

/// The logs of one family, which share a quota.
#[derive(Debug, Default)]
pub(super) struct Shelf {
    pub bytes: Cell<u64>,
    /// The topic of each live segment, oldest first.
    pub segments: RefCell<BTreeMap<u64, usize>>,
    /// Segments that nothing refers to any more, each with its topic.
    pub freed: RefCell<Vec<(usize, SegmentId)>>,
    next_age: Cell<u64>,
}

#[derive(Debug)]
pub(super) struct Segment {
    pub id: SegmentId,
    /// Its key in the shelf.
    pub age: u64,
    bytes: Cell<u64>,
    shelf: Rc<Shelf>,
}

impl Segment {
    /// Messages that the journal keeps. A `shelf` is told when nothing refers to them any more.
    pub fn in_journal(log: Arc<LogName>, number: u64, shelf: Option<&Rc<Shelf>>) -> Rc<Segment> {
        if let Some(shelf) = shelf {
            shelf.segments.borrow_mut().insert(number, 0);
        }
        let shelf = shelf.cloned().unwrap_or_default();
        Rc::new(Segment { id: SegmentId { log, number }, age: number, bytes: Cell::new(0), shelf })
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.shelf.bytes.update(|bytes| bytes - self.bytes.get());
        let topic = self.shelf.segments.borrow_mut().remove(&self.age);
        self.shelf.freed.borrow_mut().extend(topic.map(|topic| (topic, self.id.clone())));
    }
}

/// One topic's log.
#[derive(Debug)]
pub(super) struct Log {
    /// Segments that the store has not been told to remove.
    pub segments: usize,
    pub name: Arc<LogName>,
    last: Weak<Segment>,
    last_number: u64,
    end_seq: u64,
}

/// The quota goes a segment at a time, so a segment is a small part of it.
pub(super) fn segment_size(policy: &TopicPolicy) -> u64 {
    (policy.max_spill_bytes / 16).min(MAX_SEGMENT)
}

impl Topic {
    pub fn log(&mut self, family: &FamilyState) -> &mut Log {
        self.log.get_or_insert_with(|| {
            let name = LogName { family: self.family, namespace: family.namespace.clone(), topic: self.name.clone() };
            Box::new(Log { segments: 0, name: Arc::new(name), last: Weak::new(), last_number: 0, end_seq: 0 })
        })
    }
}

impl Context<'_> {
    /// A durable topic's messages are stored before any lane has them, in what passes for one segment.
    pub fn journal_segment(&mut self) -> Rc<Segment> {
        let log = self.topic.log(self.family);
        log.last.upgrade().unwrap_or_else(|| {
            let segment = Segment::in_journal(log.name.clone(), 0, None);
            log.last = Rc::downgrade(&segment);
            segment
        })
    }

    /// The segment that holds the run's batch, which is appended unless another lane has had that done.
    ///
    /// Batches must come in order. A reliable lane gets `None` if the log has no room; a best-effort one makes room
    /// afterwards, at the cost of the oldest.
    pub fn log(&mut self, run: &Run) -> Option<Rc<Segment>> {
        if self.family.durable {
            return Some(self.journal_segment());
        }
        let Context { policy, family, topic, out, .. } = self;
        let (batch, shelf) = (run.batch(), &family.shelf);
        let (index, log) = (topic.index, topic.log(family));
        let last = log.last.upgrade();
        if last.is_some() && batch.end_seq() <= log.end_seq {
            return last;
        }
        let size = record_size(batch);
        if family.reliable && (family.ceiling.is_some() || shelf.bytes.get() + size > policy.max_spill_bytes) {
            return None;
        }
        let segment = last.filter(|last| last.bytes.get() < segment_size(policy)).unwrap_or_else(|| {
            (log.segments, log.last_number) = (log.segments + 1, log.last_number + 1);
            let age = shelf.next_age.replace(shelf.next_age.get() + 1);
            shelf.segments.borrow_mut().insert(age, index);
            let id = SegmentId { log: log.name.clone(), number: log.last_number };
            Rc::new(Segment { id, age, bytes: Cell::new(0), shelf: shelf.clone() })
        });
        (log.last, log.end_seq) = (Rc::downgrade(&segment), batch.end_seq());
        segment.bytes.update(|bytes| bytes + size);
        shelf.bytes.update(|bytes| bytes + size);
        family.unwritten += batch.footprint() as u64;
        out.store.push(StoreRequest::Append { segment: segment.id.clone(), batch: batch.clone() });
        Some(segment)
    }
}
