//! One spill file, and the batches that are still on their way to it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use crate::model::{Batch, Page, Span};
use crate::store::disk::OpenFiles;
use crate::store::page::PageBuilder;
use crate::store::record::{put_batch, put_header, put_record};

const MAGIC: &[u8; 8] = b"SFSPILL\n";
/// Records are found in groups of about this size, which keeps the index to a few KiB per segment.
const EXTENT_BYTES: u64 = 32 << 10;
const WRITE_BYTES: usize = 1 << 20;

pub(super) struct Segment {
    pub path: PathBuf,
    pub unwritten: VecDeque<Arc<Batch>>,
    extents: Vec<Extent>,
}

/// Whole records that follow each other in the file.
struct Extent {
    start: u64,
    end: u64,
    end_seq: u64,
}

impl Segment {
    pub fn new(path: PathBuf) -> Segment {
        Segment { path, unwritten: VecDeque::new(), extents: Vec::new() }
    }

    /// Writes what waits, and adds the footprint of what it wrote to `freed`. After a failure, the next call writes
    /// the same bytes at the same place.
    pub fn write(&mut self, files: &mut OpenFiles, buffer: &mut Vec<u8>, freed: &mut u64) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            let offset = self.extents.last().map_or(0, |extent| extent.end);
            buffer.clear();
            if offset == 0 {
                put_header(buffer, MAGIC);
            }
            let mut places = Vec::new();
            for batch in &self.unwritten {
                let start = offset + buffer.len() as u64;
                put_record(buffer, |out| put_batch(out, batch));
                places.push(Extent { start, end: offset + buffer.len() as u64, end_seq: batch.end_seq() });
                if buffer.len() >= WRITE_BYTES {
                    break;
                }
            }
            self.write_at(files, offset, buffer)?;
            *freed += self.unwritten.drain(..places.len()).map(|batch| batch.footprint() as u64).sum::<u64>();
            for place in places {
                match self.extents.last_mut().filter(|last| place.end - last.start <= EXTENT_BYTES) {
                    Some(last) => *last = Extent { start: last.start, ..place },
                    None => self.extents.push(place),
                }
            }
        }
        self.unwritten.shrink_to_fit();
        Ok(())
    }

    pub fn read(&self, files: &mut OpenFiles, buffer: &mut Vec<u8>, span: &Span) -> Result<Page, String> {
        let mut page = PageBuilder::new(span);
        let first = self.extents.partition_point(|extent| extent.end_seq <= span.first_seq);
        for extent in &self.extents[first..] {
            if page.is_complete() {
                break;
            }
            if let Err(why) =
                page.add_file(files, &self.path, extent.start..extent.end, buffer, |record| record.batch())
            {
                return page.finish(Err(why));
            }
        }
        self.unwritten.iter().for_each(|batch| page.add(batch));
        page.finish(Ok(()))
    }

    fn write_at(&self, files: &mut OpenFiles, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if files.get(&self.path, true).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.path.parent().map_or(Ok(()), |dir| files.disk.create_dirs(dir))?;
        }
        files.get(&self.path, true)?.write_at(offset, bytes)
    }
}
