//! The file that lists the consumers and the segments. Changes are appended, and now and then it is written afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{RecordFile, Tail};
use super::topics::{Cursor, State, Topics, key, log_name};
use crate::config::Routes;
use crate::model::{LogName, Position, Time};
use crate::store::disk::Disk;
use crate::store::record::{Reader, put_record, put_text, put_u64};

pub(super) const FILE: &str = "catalog";
const MAGIC: &[u8; 8] = b"SFCATLG\n";
const CHANGES: u8 = 2;
const CURSOR: u8 = 3;
const CURSOR_GONE: u8 = 4;
const SEGMENTS: u8 = 5;
/// The file is written afresh when it has grown by its own size, and by this much.
const SLACK_BYTES: u64 = 256 << 10;

pub(super) struct Catalog {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    /// Absent when the file is not known to hold every change, so that the next save must replace it.
    file: Option<RecordFile>,
    fresh_size: u64,
    /// The segments that a start will insist on.
    pub segments: BTreeSet<u32>,
}

impl Catalog {
    pub fn new(disk: Arc<dyn Disk>, dir: &Path) -> Catalog {
        Catalog { disk, path: dir.join(FILE), file: None, fresh_size: 0, segments: BTreeSet::new() }
    }

    /// Adds the stored cursors to `topics`. Those that were held have been away since `now`.
    pub fn load(&mut self, routes: &Routes, now: Time, topics: &mut Topics) -> Result<(), String> {
        let mut cursors = BTreeMap::new();
        let visit = |_, _: &[u8], mut changes: Reader| {
            changes.u8().filter(|kind| *kind == CHANGES)?;
            while let Some(mut record) = changes.unchecked_record() {
                match record.u8()? {
                    CURSOR => drop(cursors.insert(record.u64()?, read_cursor(record, routes, now)?)),
                    CURSOR_GONE => drop(cursors.remove(&record.u64()?)),
                    SEGMENTS => self.segments = std::iter::from_fn(|| record.u32()).collect(),
                    _ => return None,
                }
            }
            Some(())
        };
        RecordFile::scan(&*self.disk, &self.path, MAGIC, Tail::MayBeTorn, &mut Vec::new(), visit)?;
        for (id, (log, cursor)) in cursors {
            let topic = topics.find_or_add(&Arc::new(log));
            topics.set(id, Some(Cursor { topic, ..cursor }));
        }
        Ok(())
    }

    /// Writes the changes, which then survive the process but not yet the machine.
    pub fn write(&mut self, topics: &mut Topics) -> io::Result<()> {
        self.save(topics, None, false)
    }

    /// Syncs the changes, and a new list of segments if one is given.
    pub fn sync(&mut self, topics: &mut Topics, segments: Option<BTreeSet<u32>>) -> io::Result<()> {
        self.save(topics, segments, true)
    }

    fn save(&mut self, topics: &mut Topics, segments: Option<BTreeSet<u32>>, sync: bool) -> io::Result<()> {
        let segments = segments.filter(|segments| *segments != self.segments);
        let changed = std::mem::take(&mut topics.changed);
        let file = match self.file.take().filter(|file| file.size < 2 * self.fresh_size + SLACK_BYTES) {
            Some(mut file) => {
                if !changed.is_empty() || segments.is_some() {
                    file.append(&changes(topics, changed.iter(), segments.as_ref()))?;
                }
                if sync && !file.is_synced() {
                    file.sync()?;
                }
                file
            }
            None if !sync => return Ok(()),
            None => {
                let records = changes(topics, topics.cursors.keys(), segments.as_ref().or(Some(&self.segments)));
                let file = RecordFile::create(&*self.disk, &self.path, MAGIC, &records)?;
                self.path.parent().map_or(Ok(()), |dir| self.disk.sync_dir(dir))?;
                self.fresh_size = file.size;
                file
            }
        };
        self.file = Some(file);
        segments.into_iter().for_each(|segments| self.segments = segments);
        Ok(())
    }
}

/// One record around all the changes, so that a crash leaves all of them or none.
fn changes<'a>(topics: &Topics, cursors: impl Iterator<Item = &'a u64>, segments: Option<&BTreeSet<u32>>) -> Vec<u8> {
    let mut record = Vec::new();
    put_record(&mut record, |out| {
        out.push(CHANGES);
        cursors.for_each(|id| put_cursor(out, topics, *id));
        segments.into_iter().for_each(|segments| put_segments(out, segments));
    });
    record
}

fn put_segments(out: &mut Vec<u8>, segments: &BTreeSet<u32>) {
    put_record(out, |out| {
        out.push(SEGMENTS);
        out.extend(segments.iter().flat_map(|number| number.to_le_bytes()));
    });
}

fn put_cursor(out: &mut Vec<u8>, topics: &Topics, id: u64) {
    put_record(out, |out| {
        let cursor = topics.cursors.get(&id);
        out.push(if cursor.is_some() { CURSOR } else { CURSOR_GONE });
        put_u64(out, id);
        let Some(Cursor { topic, address, position, state }) = cursor else { return };
        let log = &topics.topics[*topic].log;
        out.extend(key(&log.namespace, &log.topic));
        put_text(out, Some(address));
        let (state, value) = match *state {
            State::Held(_) => (0, 0),
            State::Away(since) => (1, since.0),
            State::Ended(end_seq) => (2, end_seq),
        };
        out.push(state);
        [value, position.next].iter().chain(&position.open).for_each(|number| put_u64(out, *number));
    });
}

fn read_cursor(mut record: Reader, routes: &Routes, now: Time) -> Option<(LogName, Cursor)> {
    let (namespace, topic, address) = (record.text()??, record.text()??, record.text()??);
    let state = match (record.u8()?, record.u64()?) {
        (0, _) => State::Away(now),
        (1, since) => State::Away(Time(since)),
        (2, end_seq) => State::Ended(end_seq),
        _ => return None,
    };
    let position = Position { next: record.u64()?, open: std::iter::from_fn(|| record.u64()).collect() };
    Some((log_name(routes, namespace, topic), Cursor { topic: 0, address: address.into(), position, state }))
}
