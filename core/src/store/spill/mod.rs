//! The spill log: what lanes cannot hold in memory, on files that last no longer than the server.

mod dirs;
mod segment;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use self::dirs::Dirs;
use self::segment::Segment;
use super::disk::{Disk, OpenFiles};
use super::page::require_messages;
use crate::config::{Routes, Spec};
use crate::model::{Batch, OverflowAction, Page, SegmentId, Span, StoreReply};

/// What is kept of the shared buffer after a large message has passed through it.
const BUFFER_BYTES: usize = 2 << 20;

/// Appends wait in memory until [`flush`](Self::flush), so that each file gets few writes.
pub(super) struct Spill {
    segments: HashMap<SegmentId, Segment>,
    /// Segments with appends that have not been tried.
    dirty: BTreeSet<SegmentId>,
    /// Segments whose last write failed. They wait for [`retry`](Self::retry).
    stuck: BTreeSet<SegmentId>,
    /// The families last reported as failing.
    failing: BTreeSet<usize>,
    /// Bytes that have left memory since the last flush, by family.
    freed: BTreeMap<usize, u64>,
    buffer: Vec<u8>,
    /// Declared before `dirs`, so that the files are closed before they are deleted.
    files: OpenFiles,
    dirs: Dirs,
}

impl Spill {
    /// Gives `None` if no topic spills.
    pub fn open(disk: Arc<dyn Disk>, spec: &Spec, routes: &Routes) -> Result<Option<Spill>, String> {
        let spilling = routes
            .families
            .iter()
            .filter(|family| family.policy.overflow_action == OverflowAction::SpillToDisk && !family.policy.durable);
        let namespaces: BTreeSet<&str> = spilling.map(|family| &*routes.namespaces[family.namespace].path).collect();
        if namespaces.is_empty() {
            return Ok(None);
        }
        Ok(Some(Spill {
            segments: HashMap::new(),
            dirty: BTreeSet::new(),
            stuck: BTreeSet::new(),
            failing: BTreeSet::new(),
            freed: BTreeMap::new(),
            buffer: Vec::new(),
            dirs: Dirs::claim(disk.clone(), &spec.spill_root_path, namespaces)?,
            files: OpenFiles::new(disk),
        }))
    }

    pub fn append(&mut self, id: SegmentId, batch: Arc<Batch>) {
        let segment = self.segments.entry(id.clone()).or_insert_with_key(|id| Segment::new(self.dirs.path(id)));
        if segment.unwritten.is_empty() {
            self.dirty.insert(id);
        }
        segment.unwritten.push_back(batch);
    }

    pub fn read(&mut self, span: &Span) -> Result<Page, String> {
        let page =
            self.segments.get(&span.segment).map(|segment| segment.read(&mut self.files, &mut self.buffer, span));
        require_messages(span, page.transpose()?.unwrap_or_default())
    }

    pub fn remove(&mut self, id: &SegmentId) {
        let Some(segment) = self.segments.remove(id) else { return };
        self.dirty.remove(id);
        self.stuck.remove(id);
        let unwritten = segment.unwritten.iter().map(|batch| batch.footprint() as u64);
        *self.freed.entry(id.log.family).or_default() += unwritten.sum::<u64>();
        if let Err(error) = self.files.remove(&segment.path) {
            log::warn!("cannot delete {}: {error}", segment.path.display());
        }
        // This succeeds only after the topic's last segment.
        let _ = segment.path.parent().map(|dir| self.files.disk.remove_dir(dir));
        if self.segments.len() < self.segments.capacity() / 8 {
            self.segments.shrink_to_fit();
        }
    }

    /// Whether a failed write waits for another try.
    pub fn is_stuck(&self) -> bool {
        !self.stuck.is_empty()
    }

    /// Lets the next flush try the failed writes again.
    pub fn retry(&mut self) {
        self.dirty.append(&mut self.stuck);
    }

    pub fn flush(&mut self, replies: &mut Vec<StoreReply>) {
        for id in std::mem::take(&mut self.dirty) {
            let Some(segment) = self.segments.get_mut(&id) else { continue };
            let family = id.log.family;
            if let Err(error) = segment.write(&mut self.files, &mut self.buffer, self.freed.entry(family).or_default())
            {
                if self.failing.insert(family) {
                    log::error!("cannot write {}: {error}", segment.path.display());
                    replies.push(StoreReply::Health { family, failing: true });
                }
                self.stuck.insert(id);
            }
        }
        let healed = self.failing.extract_if(.., |family| !self.stuck.iter().any(|id| id.log.family == *family));
        replies.extend(healed.map(|family| StoreReply::Health { family, failing: false }));
        let freed = std::mem::take(&mut self.freed).into_iter().filter(|(_, bytes)| *bytes > 0);
        replies.extend(freed.map(|(family, bytes)| StoreReply::Written { family, bytes }));
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_BYTES);
    }
}
