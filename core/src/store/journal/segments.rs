//! The files that hold the messages. All topics share them, so that one sync serves every publisher.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::file::{FIRST_RECORD, RecordFile, Tail};
use super::topics::{Place, Topics, key, log_name};
use crate::config::Routes;
use crate::model::{Batch, LogName, Page, Span};
use crate::store::disk::{Disk, OpenFiles};
use crate::store::names::segment_name;
use crate::store::page::PageBuilder;
use crate::store::record::{FRAME_SIZE, Reader, StoredBatch, put_batch, put_record};

pub(super) const EXTENSION: &str = "log";
const MAGIC: &[u8; 8] = b"SFJOURN\n";
const MESSAGES: u8 = 1;
/// Segments are not rewritten until their dead records add up to this many of them.
const SPARE_SEGMENTS: u64 = 2;

pub(super) struct Segments {
    dir: PathBuf,
    files: OpenFiles,
    /// The last segment, which takes the appends.
    active: Option<(u32, RecordFile)>,
    /// The sizes of the others.
    sealed: BTreeMap<u32, u64>,
    /// The size at which a segment is sealed.
    limit: u64,
    buffer: Vec<u8>,
}

pub(super) fn put_messages(out: &mut Vec<u8>, log: &LogName, batch: &Batch) {
    put_record(out, |out| {
        out.push(MESSAGES);
        out.extend(key(&log.namespace, &log.topic));
        put_batch(out, batch);
    });
}

/// A record's topic, as a key, and its batch.
fn read_messages(mut record: Reader<'_>) -> Option<(&[u8], StoredBatch<'_>)> {
    record.u8().filter(|kind| *kind == MESSAGES)?;
    let start = record.0;
    record.text().and(record.text())?;
    Some((&start[..start.len() - record.0.len()], record.batch()?))
}

impl Segments {
    pub fn new(disk: Arc<dyn Disk>, dir: PathBuf, limit: u64) -> Segments {
        Segments { dir, files: OpenFiles::new(disk), active: None, sealed: BTreeMap::new(), limit, buffer: Vec::new() }
    }

    pub fn path(&self, number: u32) -> PathBuf {
        self.dir.join(segment_name(number.into(), EXTENSION))
    }

    pub fn numbers(&self) -> BTreeSet<u32> {
        self.sealed.keys().chain(self.active.as_ref().map(|(number, _)| number)).copied().collect()
    }

    /// Checks every record of these segments, and places those that a cursor needs.
    pub fn load(&mut self, numbers: &BTreeSet<u32>, routes: &Routes, topics: &mut Topics) -> Result<(), String> {
        let mut buffer = Vec::new();
        for &segment in numbers {
            let visit = |offset, bytes: &[u8], record: Reader| {
                let (key, batch) = read_messages(record)?;
                let end_seq = batch.end_seq();
                if let Some(index) = topics.find_key(key) {
                    if topics.topics[index].floors.first().is_some_and(|(floor, _)| end_seq > *floor) {
                        topics.place(index, &batch, Place { end_seq, offset, len: bytes.len() as u32, segment });
                    }
                } else {
                    let mut key = Reader(key);
                    let totals = topics.families.get_mut(log_name(routes, key.text()??, key.text()??).family);
                    totals.into_iter().for_each(|totals| totals.first_seq = totals.first_seq.max(end_seq));
                }
                Some(())
            };
            let tail = if Some(&segment) == numbers.last() { Tail::MayBeTorn } else { Tail::Sealed };
            let file = RecordFile::scan(&*self.files.disk, &self.path(segment), MAGIC, tail, &mut buffer, visit)?;
            self.activate(segment, file);
        }
        Ok(())
    }

    /// Cuts off a torn tail, and syncs what a crash left unsynced, before any of it is delivered.
    pub fn repair(&mut self) -> io::Result<()> {
        self.active.as_mut().map_or(Ok(()), |(_, file)| file.repair())
    }

    /// Writes and syncs records, and then places them. After a failure, none of them counts.
    pub fn commit(&mut self, records: &[u8], topics: &mut Topics) -> io::Result<()> {
        let (segment, file) = match &mut self.active {
            Some((segment, file)) if file.size < self.limit => (*segment, file),
            _ => self.roll()?,
        };
        file.repair()?;
        let mut offset = file.size;
        file.append(records)?;
        file.pad();
        file.sync()?;
        let mut rest = Reader(records);
        while let Some(record) = rest.unchecked_record() {
            let len = (FRAME_SIZE + record.0.len()) as u32;
            if let Some((key, batch)) = read_messages(record)
                && let Some(topic) = topics.find_key(key)
            {
                topics.place(topic, &batch, Place { end_seq: batch.end_seq(), offset, len, segment });
            }
            offset += u64::from(len);
        }
        Ok(())
    }

    pub fn read(&mut self, topics: &Topics, span: &Span) -> Result<Page, String> {
        let mut page = PageBuilder::new(span);
        let Some(topic) = topics.find(&span.segment.log).map(|index| &topics.topics[index]) else {
            return page.finish(Ok(()));
        };
        let mut outcome = Ok(());
        for place in topic.places.range(topic.place_of(span.first_seq)..) {
            if page.is_complete() || outcome.is_err() {
                break;
            }
            let (path, bytes) = (self.path(place.segment), place.offset..place.offset + u64::from(place.len));
            outcome = page.add_file(&mut self.files, &path, bytes, &mut self.buffer, |record| {
                read_messages(record).map(|(_, batch)| batch)
            });
        }
        page.finish(outcome)
    }

    /// The sealed segments in which nothing is needed.
    pub fn dead(&self, topics: &Topics) -> BTreeSet<u32> {
        self.sealed.keys().copied().filter(|number| live(topics, *number) == 0).collect()
    }

    /// Whether the last segment is all dead, and large enough to be worth replacing.
    pub fn is_spent(&self, topics: &Topics) -> bool {
        self.active
            .as_ref()
            .is_some_and(|(number, file)| file.size > self.limit / 256 + 128 && live(topics, *number) == 0)
    }

    /// The segment to rewrite next. A few old messages would otherwise keep any amount of dead ones on disk.
    pub fn sparsest(&self, topics: &Topics) -> Option<u32> {
        let sparse = self.sealed.iter().filter(|(number, size)| live(topics, **number) + FIRST_RECORD * 2 < *size / 2);
        let waste = sparse.map(|(number, size)| (size - live(topics, *number), *number));
        waste
            .clone()
            .max()
            .filter(|_| waste.map(|(bytes, _)| bytes).sum::<u64>() > SPARE_SEGMENTS * self.limit)
            .map(|(_, number)| number)
    }

    pub fn seal(&mut self) -> io::Result<()> {
        self.active.as_mut().map_or(Ok(()), |(_, file)| file.seal())
    }

    /// Seals the last segment and starts the next.
    pub fn roll(&mut self) -> io::Result<(u32, &mut RecordFile)> {
        let number = self.active.as_ref().map_or(1, |(number, _)| number + 1);
        self.seal()?;
        let (disk, path) = (self.files.disk.clone(), self.path(number));
        let file = RecordFile::create(&*disk, &path, MAGIC, &[])?;
        disk.sync_dir(&self.dir).inspect_err(|_| drop(disk.remove_file(&path)))?;
        Ok((number, self.activate(number, file)))
    }

    pub fn remove(&mut self, number: u32, topics: &mut Topics) -> io::Result<()> {
        self.files.remove(&self.path(number))?;
        self.sealed.remove(&number);
        topics.live.remove(&number);
        Ok(())
    }

    /// Frees a dead segment's space and keeps its name, which needs no room on a full disk.
    pub fn empty(&mut self, number: u32) -> io::Result<()> {
        let path = self.path(number);
        self.files.get(&path, false)?.truncate(FIRST_RECORD)
    }

    /// Replaces a sealed segment by one with only the records that are needed. Either is valid after a crash.
    pub fn rewrite(&mut self, segment: u32, topics: &mut Topics) -> Result<(), String> {
        let (mut kept, mut moves) = (Vec::new(), Vec::new());
        let visit = |offset, bytes: &[u8], record: Reader| {
            let (key, batch) = read_messages(record)?;
            let Some(topic) = topics.find_key(key) else { return Some(()) };
            let index = topics.topics[topic].place_of(batch.first_seq);
            let place = topics.topics[topic].places.get(index);
            if let Some(place) = place.filter(|place| place.segment == segment && place.offset <= offset) {
                if place.offset == offset {
                    moves.push((topic, index, FIRST_RECORD + kept.len() as u64));
                }
                kept.extend_from_slice(bytes);
            }
            Some(())
        };
        let (disk, path) = (self.files.disk.clone(), self.path(segment));
        RecordFile::scan(&*disk, &path, MAGIC, Tail::Sealed, &mut Vec::new(), visit)?;
        self.files.close(&path);
        let file = RecordFile::create(&*disk, &path, MAGIC, &kept);
        self.sealed.insert(segment, file.map_err(|error| format!("cannot rewrite {}: {error}", path.display()))?.size);
        moves.into_iter().for_each(|(topic, index, offset)| topics.topics[topic].places[index].offset = offset);
        Ok(())
    }

    fn activate(&mut self, number: u32, file: RecordFile) -> &mut RecordFile {
        self.sealed.extend(self.active.take().map(|(number, file)| (number, file.size)));
        &mut self.active.insert((number, file)).1
    }
}

fn live(topics: &Topics, segment: u32) -> u64 {
    topics.live.get(&segment).copied().unwrap_or(0)
}
