//! A file of records that tells a torn tail from damage.
//!
//! Every sync is followed by a mark, which proves that all before it had reached the disk. So a bad record with a mark
//! after it is damage, and one without is a write that a crash cut short, which nobody was told had succeeded.

use std::io;
use std::path::Path;

use crate::store::disk::{Disk, DiskFile};
use crate::store::record::{FRAME_SIZE, HEADER_SIZE, Reader, VERSION, put_header, put_record, put_u64};

const MARK: u8 = 0;
const MARK_SIZE: usize = FRAME_SIZE + 17;
/// Where a file's first record starts, after the header and the first mark.
pub(super) const FIRST_RECORD: u64 = (HEADER_SIZE + MARK_SIZE) as u64;
/// The most zeros that are written ahead at once.
const MAX_PADDING: u64 = 1 << 20;
/// Past this, writing an append's bytes twice costs more than growing the file does.
const MAX_PADDED_WRITE: u64 = 128 << 10;
const TEMPORARY: &str = "new.tmp";

pub(super) struct RecordFile {
    file: Box<dyn DiskFile>,
    /// Drawn for each file and repeated in its marks, so that no payload can pass for one.
    salt: u64,
    /// Where the next record goes.
    pub size: u64,
    /// The size up to which the content is known to be good.
    good: u64,
    /// Whether the file may differ from what we wrote after `good`.
    suspect: bool,
    /// Where the zeros that follow the content end, if that is past `size`.
    padded: u64,
}

/// Whether a crash may have left a file's end unfinished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tail {
    MayBeTorn,
    Sealed,
}

impl RecordFile {
    /// Puts a file with these records in place, whole or not at all. Its name lasts once the directory is synced.
    pub fn create(disk: &dyn Disk, path: &Path, magic: &[u8; 8], records: &[u8]) -> io::Result<RecordFile> {
        let salt = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let size = FIRST_RECORD + records.len() as u64;
        let mut head = Vec::new();
        put_header(&mut head, magic);
        head.extend(mark(HEADER_SIZE as u64, salt));
        let temporary = path.with_file_name(TEMPORARY);
        let file = disk.open(&temporary, true)?;
        let write = || {
            file.truncate(0)?;
            file.write_at(0, &head)?;
            file.write_at(FIRST_RECORD, records)?;
            file.write_at(size, &mark(size, salt))?;
            file.sync()?;
            disk.rename(&temporary, path)
        };
        write().inspect_err(|_| drop(disk.remove_file(&temporary)))?;
        let size = size + MARK_SIZE as u64;
        Ok(RecordFile { file, salt, size, good: size, suspect: false, padded: 0 })
    }

    /// Checks a whole file, and gives `visit` each record's offset, its bytes and its content. It changes nothing: a
    /// torn tail is cut by the first [`repair`](Self::repair).
    pub fn scan(
        disk: &dyn Disk,
        path: &Path,
        magic: &[u8; 8],
        tail: Tail,
        bytes: &mut Vec<u8>,
        mut visit: impl FnMut(u64, &[u8], Reader) -> Option<()>,
    ) -> Result<RecordFile, String> {
        let read = disk.open(path, false).and_then(|file| {
            let size = file.size()? as usize;
            bytes.reserve_exact(size.saturating_sub(bytes.len()));
            bytes.resize(size, 0);
            file.read_at(0, bytes).map(|()| file)
        });
        let file = read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let damaged = |offset: usize| format!("{} is damaged at byte {offset}", path.display());
        let mut rest = Reader(bytes);
        check_header(&mut rest, magic, path)?;
        let salt = salt_of_mark(bytes, HEADER_SIZE).ok_or_else(|| damaged(HEADER_SIZE))?;
        let (mut end, mut marked) = (HEADER_SIZE, true);
        while let Some(record) = rest.record() {
            let start = std::mem::replace(&mut end, bytes.len() - rest.0.len());
            marked = record.0[0] == MARK;
            if !marked {
                visit(start as u64, &bytes[start..end], record).ok_or_else(|| damaged(start))?;
            }
        }
        let salts = memchr::memmem::find_iter(&bytes[end..], &salt.to_le_bytes()).into_owned();
        let mut later_marks =
            salts.filter_map(|at| (end + at + 8).checked_sub(MARK_SIZE).filter(|start| *start >= end));
        let unfinished = end < bytes.len() || !marked;
        if unfinished && (tail == Tail::Sealed || later_marks.any(|start| salt_of_mark(bytes, start) == Some(salt))) {
            return Err(damaged(end));
        }
        if bytes[end..].iter().any(|byte| *byte != 0) {
            log::warn!("{} ends in {} bytes of an unfinished write", path.display(), bytes.len() - end);
        }
        Ok(RecordFile { file, salt, size: end as u64, good: end as u64, suspect: unfinished, padded: 0 })
    }

    /// Adds records, which may be lost until the next [`sync`](Self::sync).
    pub fn append(&mut self, records: &[u8]) -> io::Result<()> {
        self.repair()?;
        self.file.write_at(self.size, records).inspect_err(|_| self.give_up())?;
        self.size += records.len() as u64;
        Ok(())
    }

    /// Writes zeros ahead of a small append that has grown the file. A sync that need not grow it takes half the time.
    pub fn pad(&mut self) {
        let end = self.size + MARK_SIZE as u64;
        if end > self.padded && self.size - self.good <= MAX_PADDED_WRITE {
            self.padded = end + self.size.min(MAX_PADDING);
            // On a disk that is nearly full, the room is better left to the records.
            if self.file.write_at(self.size, &vec![0; (self.padded - self.size) as usize]).is_err() {
                let _ = self.file.truncate(self.size);
            }
        }
    }

    /// Makes what was appended last. After a failure all of it is void, since a second sync would prove nothing.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync().inspect_err(|_| self.give_up())?;
        self.good = self.size;
        // The records are safe whether or not their mark is written.
        self.suspect = self.write_mark().is_err();
        Ok(())
    }

    /// Cuts off the padding and makes the last mark safe too, after which nothing may be added.
    pub fn seal(&mut self) -> io::Result<()> {
        self.repair()?;
        if self.padded > self.size {
            self.file.truncate(self.size)?;
            self.padded = 0;
        }
        self.file.sync()
    }

    /// Cuts off what a failure or a crash left, before anything is written over it.
    pub fn repair(&mut self) -> io::Result<()> {
        if self.suspect {
            self.file.truncate(self.good)?;
            self.file.sync()?;
            self.write_mark()?;
            self.suspect = false;
        }
        Ok(())
    }

    pub fn is_synced(&self) -> bool {
        self.good == self.size
    }

    fn write_mark(&mut self) -> io::Result<()> {
        self.file.write_at(self.size, &mark(self.size, self.salt))?;
        self.size += MARK_SIZE as u64;
        self.good = self.size;
        Ok(())
    }

    fn give_up(&mut self) {
        (self.size, self.suspect) = (self.good, true);
        // At once if the disk allows, so that a restart does not bring back messages that were refused.
        let _ = self.file.truncate(self.good);
    }
}

fn mark(offset: u64, salt: u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(MARK_SIZE);
    put_record(&mut bytes, |out| {
        out.push(MARK);
        put_u64(out, offset);
        put_u64(out, salt);
    });
    bytes
}

fn salt_of_mark(bytes: &[u8], offset: usize) -> Option<u64> {
    let mut record = Reader(bytes.get(offset..)?).record()?;
    (record.u8()? == MARK && record.u64()? == offset as u64).then(|| record.u64())?
}

fn check_header(bytes: &mut Reader, magic: &[u8; 8], path: &Path) -> Result<(), String> {
    match (bytes.bytes(magic.len()).filter(|found| found == magic), bytes.u32()) {
        (Some(_), Some(VERSION)) => Ok(()),
        (Some(_), Some(newer)) if newer > VERSION => Err(format!(
            "{} has format version {newer}, which is newer than the version {VERSION} that this server reads",
            path.display()
        )),
        _ => Err(format!("{} is damaged at byte 0, or is not a StreamFence file", path.display())),
    }
}
