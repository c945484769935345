//! The bytes that a connection has been given and its socket has not yet taken.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::model::{Encoded, Meter};

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    parts: VecDeque<(Arc<Encoded>, Range<usize>)>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(|(_, range)| range.len()).sum()
    }

    pub fn slices(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.parts.iter().map(|(buffer, range)| &buffer.bytes[range.clone()])
    }

    /// Forgets the first `written` bytes.
    pub fn consume(&mut self, mut written: usize) {
        while let Some((_, range)) = self.parts.front_mut() {
            if written < range.len() {
                range.start += written;
                return;
            }
            written -= range.len();
            self.parts.pop_front();
        }
        self.parts.shrink_to(4);
    }

    pub(super) fn push_shared(&mut self, buffer: Arc<Encoded>, range: Range<usize>) {
        self.parts.push_back((buffer, range));
    }

    pub(super) fn push(&mut self, bytes: Vec<u8>, meter: &Meter) {
        if !bytes.is_empty() {
            let range = 0..bytes.len();
            self.push_shared(Encoded::new(bytes, Vec::new(), meter), range);
        }
    }

    pub(super) fn push_front(&mut self, bytes: Vec<u8>, meter: &Meter) {
        self.push(bytes, meter);
        self.parts.rotate_right(1);
    }
}
