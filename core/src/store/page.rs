//! Collects the front of a span from wherever its messages are.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::disk::OpenFiles;
use super::record::{Reader, StoredBatch};
use crate::model::{Batch, Page, Span};

pub(super) const PAGE_BYTES: usize = 128 << 10;

/// A reader is promised at least one message, so for it an empty page is an error.
pub(super) fn require_messages(span: &Span, page: Page) -> Result<Page, String> {
    if page.batches.is_empty() {
        return Err(format!("the log of {:?} no longer holds these messages", span.segment.log.topic));
    }
    Ok(page)
}

pub(super) struct PageBuilder<'a> {
    span: &'a Span,
    /// The position after everything seen so far.
    next_seq: u64,
    bytes: usize,
    page: Page,
}

impl<'a> PageBuilder<'a> {
    pub fn new(span: &'a Span) -> PageBuilder<'a> {
        PageBuilder { span, next_seq: span.first_seq, bytes: 0, page: Page::default() }
    }

    pub fn is_complete(&self) -> bool {
        self.bytes >= PAGE_BYTES || self.next_seq >= self.span.end_seq
    }

    pub fn add(&mut self, batch: &Arc<Batch>) {
        let Some(wanted) = self.wanted(batch.first_seq, batch.end_seq(), batch.audience.as_deref()) else { return };
        let range = (wanted.start - batch.first_seq) as usize..(wanted.end - batch.first_seq) as usize;
        self.push(if range.len() == batch.len() { batch.clone() } else { Arc::new(batch.slice(range)) });
    }

    /// Gives `None` if the batch is damaged.
    pub fn add_stored(&mut self, stored: &StoredBatch) -> Option<()> {
        if let Some(wanted) = self.wanted(stored.first_seq, stored.end_seq(), stored.audience) {
            self.push(Arc::new(stored.decode(wanted)?));
        }
        Some(())
    }

    /// Adds the records in some bytes of a file. `batch_in` finds the batch in a record.
    pub fn add_file(
        &mut self,
        files: &mut OpenFiles,
        path: &Path,
        bytes: Range<u64>,
        buffer: &mut Vec<u8>,
        batch_in: fn(Reader) -> Option<StoredBatch>,
    ) -> Result<(), String> {
        buffer.resize((bytes.end - bytes.start) as usize, 0);
        let read = files.get(path, false).and_then(|file| file.read_at(bytes.start, buffer));
        read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let mut records = Reader(buffer);
        while !records.0.is_empty() && !self.is_complete() {
            let offset = bytes.end - records.0.len() as u64;
            let added = records.record().and_then(batch_in).and_then(|batch| self.add_stored(&batch));
            added.ok_or_else(|| format!("{}: the record at byte {offset} is damaged", path.display()))?;
        }
        Ok(())
    }

    /// The page, which is empty if the log holds nothing of the span. What came before a fault is good, and the next
    /// read meets the fault again.
    pub fn finish(self, outcome: Result<(), String>) -> Result<Page, String> {
        if self.page.batches.is_empty() {
            outcome?;
        }
        Ok(self.page)
    }

    fn wanted(&mut self, first_seq: u64, end_seq: u64, audience: Option<&str>) -> Option<Range<u64>> {
        if self.is_complete() {
            return None;
        }
        let wanted = first_seq.max(self.next_seq)..end_seq.min(self.span.end_seq);
        self.next_seq = self.next_seq.max(end_seq);
        (!wanted.is_empty() && audience.is_none_or(|audience| audience == &*self.span.audience)).then_some(wanted)
    }

    fn push(&mut self, batch: Arc<Batch>) {
        self.bytes += batch.footprint();
        self.page.batches.push(batch);
    }
}
