//! What delivery asks of a topic's log, and what it hears back.
//!
//! Delivery decides what is written, where a segment ends and when it goes. The store carries that out, in the order
//! it was asked, so a read sees every earlier append whether or not it has reached the disk.

use std::sync::Arc;

use super::{Batch, JournalReply, JournalRequest};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LogName {
    /// The index of the declared topic in `Routes::families`.
    pub family: usize,
    pub namespace: Arc<str>,
    pub topic: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct SegmentId {
    pub log: Arc<LogName>,
    pub number: u64,
}

/// One lane's messages in one segment: those from `first_seq` up to `end_seq` that are broadcasts or for `audience`.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub segment: SegmentId,
    pub first_seq: u64,
    pub end_seq: u64,
    pub audience: Arc<str>,
}

/// The front of a span, about 128 KiB of it and at least one message.
#[derive(Debug, Default)]
pub(crate) struct Page {
    /// Only messages of the span, in order.
    pub batches: Vec<Arc<Batch>>,
}

#[derive(Debug)]
pub(crate) enum StoreRequest {
    /// Adds a batch to a segment, creating the segment if this is its first. Positions rise within a segment.
    Append {
        segment: SegmentId,
        batch: Arc<Batch>,
    },
    Read {
        reader: u64,
        span: Span,
    },
    /// Deletes a segment, with any of its appends that still wait. Its name may be used again afterwards.
    Remove {
        segment: SegmentId,
    },
    Journal(JournalRequest),
}

#[derive(Debug)]
pub(crate) enum StoreReply {
    /// Appends have left the store's memory, by being written or removed. `bytes` sums their `Batch::footprint`.
    Written {
        family: usize,
        bytes: u64,
    },
    /// Writes have begun to fail, or work again. Meanwhile the store keeps what it could not write, and retries.
    Health {
        family: usize,
        failing: bool,
    },
    /// The answer to a read. An error means that the rest of the span cannot be had.
    Loaded {
        reader: u64,
        page: Result<Page, String>,
    },
    Journal(JournalReply),
}
