//! Collects the front of a span from wherever its messages are.

use std::sync::Arc;

use super::record::StoredBatch;
use crate::model::{Batch, Page, Span};

const PAGE_BYTES: usize = 128 << 10;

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

    /// The page, or if it is empty, why. What came before a fault is good, and the next read meets the fault again.
    pub fn finish(self, outcome: Result<(), String>) -> Result<Page, String> {
        if self.page.batches.is_empty() {
            outcome?;
            return Err(format!("the log of {:?} no longer holds these messages", self.span.segment.log.topic));
        }
        Ok(self.page)
    }

    fn wanted(&mut self, first_seq: u64, end_seq: u64, audience: Option<&str>) -> Option<std::ops::Range<u64>> {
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
