//! The journal's state in memory: where each topic's messages are, and how far each consumer has come.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use slab::Slab;

use crate::config::Routes;
use crate::model::{LogName, Position, Stretch, Time};
use crate::store::backlog::{UNCLAIMED, backlog};
use crate::store::record::{StoredBatch, put_text};

/// The family of a topic that is on disk and is no longer declared durable. It is kept as it is.
const UNDECLARED: usize = usize::MAX;
/// A long backlog's neighbouring records share a place, up to this size. A short one's do not, so that each gives
/// its bytes back to the quota as soon as it is settled.
const PLACE_BYTES: u32 = 32 << 10;
const SHORT_BACKLOG: usize = 64;

pub(super) struct Topics {
    pub topics: Slab<Topic>,
    pub cursors: BTreeMap<u64, Cursor>,
    pub families: Vec<Totals>,
    /// The bytes that are still needed in each segment.
    pub live: BTreeMap<u32, u64>,
    /// Cursors that changed or went since the catalog last heard.
    pub changed: BTreeSet<u64>,
    /// Cursors that are away, by when they expire.
    pub expiry: BTreeSet<(Time, u64)>,
    by_key: HashMap<Box<[u8]>, usize>,
}

pub(super) struct Topic {
    pub log: Arc<LogName>,
    pub next_seq: u64,
    pub bytes: u64,
    pub places: VecDeque<Place>,
    /// The cursors that have not ended, by address.
    pub names: BTreeMap<Arc<str>, u64>,
    /// Every cursor, by the first message that it needs.
    pub floors: BTreeSet<(u64, u64)>,
    /// Positions that are not for everybody: they are for one address, or missing.
    private: VecDeque<(Range<u64>, Option<Arc<str>>)>,
    /// Where the first place starts.
    first_seq: u64,
}

/// Whole records of one topic that follow each other in a segment.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub end_seq: u64,
    pub offset: u64,
    pub len: u32,
    pub segment: u32,
}

/// A consumer's hold on a topic's messages.
#[derive(Clone)]
pub(super) struct Cursor {
    pub topic: usize,
    pub address: Arc<str>,
    pub position: Position,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Held(u64),
    Away(Time),
    /// Its messages up to this position stay readable until they have been reported.
    Ended(u64),
}

pub(super) struct Totals {
    pub bytes: u64,
    pub consumers: usize,
    /// Where a new topic starts, which is past the dead records of any that has gone.
    pub first_seq: u64,
    ttl_ms: u64,
}

/// A topic's name as records hold it.
pub(super) fn key(namespace: &str, topic: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(8 + namespace.len() + topic.len());
    put_text(&mut key, Some(namespace));
    put_text(&mut key, Some(topic));
    key
}

pub(super) fn log_name(routes: &Routes, namespace: &str, topic: &str) -> LogName {
    let family = routes.namespace(namespace).and_then(|namespace| routes.family(namespace, topic));
    let family = family.filter(|family| routes.families[*family].policy.durable).unwrap_or(UNDECLARED);
    LogName { family, namespace: namespace.into(), topic: topic.into() }
}

impl Topics {
    pub fn new(routes: &Routes) -> Topics {
        let totals = |ttl_ms| Totals { bytes: 0, consumers: 0, first_seq: 1, ttl_ms };
        Topics {
            topics: Slab::new(),
            cursors: BTreeMap::new(),
            families: routes.families.iter().map(|family| totals(family.policy.consumer_ttl_ms)).collect(),
            live: BTreeMap::new(),
            changed: BTreeSet::new(),
            expiry: BTreeSet::new(),
            by_key: HashMap::new(),
        }
    }

    pub fn find(&self, log: &LogName) -> Option<usize> {
        self.find_key(&key(&log.namespace, &log.topic))
    }

    pub fn find_key(&self, key: &[u8]) -> Option<usize> {
        self.by_key.get(key).copied()
    }

    /// A topic that is new must be given a cursor, since it goes with its last one.
    pub fn find_or_add(&mut self, log: &Arc<LogName>) -> usize {
        *self.by_key.entry(key(&log.namespace, &log.topic).into()).or_insert_with(|| {
            let first_seq = self.families.get(log.family).map_or(1, |totals| totals.first_seq);
            self.topics.insert(Topic {
                log: log.clone(),
                next_seq: first_seq,
                bytes: 0,
                places: VecDeque::new(),
                names: BTreeMap::new(),
                floors: BTreeSet::new(),
                private: VecDeque::new(),
                first_seq,
            })
        })
    }

    /// Adds a cursor, and gives its id.
    pub fn add(&mut self, cursor: Cursor, next_id: &mut u64) -> u64 {
        *next_id += 1;
        self.set(*next_id, Some(cursor));
        *next_id
    }

    pub fn update(&mut self, id: u64, change: impl FnOnce(&mut Cursor)) {
        if let Some(mut cursor) = self.cursors.get(&id).cloned() {
            change(&mut cursor);
            self.set(id, Some(cursor));
        }
    }

    /// Adds, replaces or removes a cursor, and lets go of the messages that no cursor needs any more.
    pub fn set(&mut self, id: u64, new: Option<Cursor>) {
        let old = self.cursors.remove(&id);
        old.iter().for_each(|old| self.index(id, old, false));
        if let Some(new) = new {
            self.index(id, &new, true);
            self.cursors.insert(id, new);
        }
        old.into_iter().for_each(|old| self.trim(old.topic));
        self.changed.insert(id);
    }

    /// Notes a record, which comes after all others of its topic.
    pub fn place(&mut self, topic: usize, batch: &StoredBatch, place: Place) {
        let topic = &mut self.topics[topic];
        topic.skip_to(batch.first_seq);
        if topic.places.is_empty() {
            topic.first_seq = batch.first_seq;
        }
        if let Some(audience) = batch.audience {
            // At a start, its consumer may be one that has ended and is still to be reported.
            let known = topic.names.get_key_value(audience).map(|(address, _)| address.clone());
            topic.private.push_back((batch.first_seq..place.end_seq, known.or_else(|| Some(audience.into()))));
        }
        let long = topic.places.len() >= SHORT_BACKLOG;
        let joins = |last: &&mut Place| {
            let touches = last.segment == place.segment && last.offset + u64::from(last.len) == place.offset;
            long && touches && last.len.saturating_add(place.len) <= PLACE_BYTES
        };
        match topic.places.back_mut().filter(joins) {
            Some(last) => (last.end_seq, last.len) = (place.end_seq, last.len + place.len),
            None => {
                // Gently, since with many topics this index is most of the server's memory.
                if topic.places.len() == topic.places.capacity() {
                    topic.places.reserve_exact(1 + topic.places.len() / 4);
                }
                topic.places.push_back(place);
            }
        }
        let len = u64::from(place.len);
        (topic.next_seq, topic.bytes) = (place.end_seq, topic.bytes + len);
        *self.live.entry(place.segment).or_default() += len;
        self.families.get_mut(topic.log.family).into_iter().for_each(|totals| totals.bytes += len);
    }

    pub fn backlog(&self, cursor: &Cursor) -> Vec<Stretch> {
        let topic = &self.topics[cursor.topic];
        let from = topic.private.partition_point(|(seqs, _)| seqs.end <= cursor.position.floor());
        let others = topic.private.range(from..).filter(|(_, address)| address.as_ref() != Some(&cursor.address));
        let skips: Vec<_> = others.map(|(seqs, _)| seqs.clone()).collect();
        let end_seq = if let State::Ended(end_seq) = cursor.state { end_seq } else { topic.next_seq };
        backlog(&cursor.position, end_seq, &skips, topic.bytes / topic.next_seq.saturating_sub(topic.first_seq).max(1))
    }

    /// The family's largest topic, and the address that is last in it.
    pub fn furthest_behind(&self, family: usize) -> Option<(&str, &str)> {
        let topics = self.topics.iter().map(|(_, topic)| topic).filter(|topic| topic.log.family == family);
        let topic = topics.max_by_key(|topic| topic.bytes)?;
        Some((&topic.log.topic, &self.cursors[&topic.floors.first()?.1].address))
    }

    fn index(&mut self, id: u64, cursor: &Cursor, present: bool) {
        let topic = &mut self.topics[cursor.topic];
        toggle(&mut topic.floors, (cursor.position.floor(), id), present);
        if matches!(cursor.state, State::Ended(_)) {
            return;
        }
        match present {
            true => topic.names.insert(cursor.address.clone(), id),
            false => topic.names.remove(&cursor.address),
        };
        let Some(totals) = self.families.get_mut(topic.log.family) else { return };
        if &*cursor.address != UNCLAIMED {
            totals.consumers = if present { totals.consumers + 1 } else { totals.consumers - 1 };
        }
        if let State::Away(since) = cursor.state {
            toggle(&mut self.expiry, (since.after_ms(totals.ttl_ms), id), present);
        }
    }

    fn trim(&mut self, index: usize) {
        let topic = &mut self.topics[index];
        let floor = topic.floors.first().map_or(u64::MAX, |(floor, _)| *floor);
        let mut totals = self.families.get_mut(topic.log.family);
        while let Some(place) = topic.places.pop_front_if(|place| place.end_seq <= floor) {
            let len = u64::from(place.len);
            (topic.first_seq, topic.bytes) = (place.end_seq, topic.bytes - len);
            self.live.entry(place.segment).and_modify(|live| *live -= len);
            totals.iter_mut().for_each(|totals| totals.bytes -= len);
        }
        while topic.private.pop_front_if(|(seqs, _)| seqs.end <= floor).is_some() {}
        if topic.places.len() < topic.places.capacity() / 4 {
            topic.places.shrink_to_fit();
            topic.private.shrink_to_fit();
        }
        if topic.floors.is_empty() {
            totals.into_iter().for_each(|totals| totals.first_seq = totals.first_seq.max(topic.next_seq));
            let log = self.topics.remove(index).log;
            self.by_key.remove(&key(&log.namespace, &log.topic)[..]);
            if self.by_key.len() < self.by_key.capacity() / 8 {
                self.by_key.shrink_to_fit();
                self.topics.shrink_to_fit();
            }
        }
    }
}

impl Topic {
    pub fn is_declared(&self) -> bool {
        self.log.family != UNDECLARED
    }

    /// Moves the end of the log up to `seq`, with nothing in between.
    pub fn skip_to(&mut self, seq: u64) {
        if seq > self.next_seq {
            self.private.push_back((self.next_seq..seq, None));
            self.next_seq = seq;
        }
    }

    /// The index of the first place that has `seq` or a later message.
    pub fn place_of(&self, seq: u64) -> usize {
        self.places.partition_point(|place| place.end_seq <= seq)
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T, present: bool) {
    match present {
        true => set.insert(item),
        false => set.remove(&item),
    };
}
