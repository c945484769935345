//! Opening a journal: every file is checked, and none is changed unless all of them are sound.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::Journal;
use super::catalog::{self, Catalog};
use super::segments::{EXTENSION, Segments};
use super::topics::{State, Topics};
use crate::config::Routes;
use crate::model::Time;
use crate::store::disk::{Disk, claim};
use crate::store::names::segment_number;

const SEGMENT_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=16 << 20;

impl Journal {
    /// `epoch` goes into the ids of this run's messages.
    pub fn open(disk: Arc<dyn Disk>, dir: &Path, routes: Routes, epoch: u64, now: Time) -> Result<Journal, String> {
        let dir = std::path::absolute(dir).map_err(|error| format!("cannot use durablePath {dir:?}: {error}"))?;
        let failed = |error| format!("cannot use {} for durablePath: {error}", dir.display());
        let made: Vec<&Path> = dir.ancestors().take_while(|dir| disk.list(dir).is_err()).collect();
        let lock = claim(&*disk, &dir, "durablePath")?;
        // A crash may have come between a rename and its sync, so the directory itself is synced too.
        for dir in made.iter().filter_map(|dir| dir.parent()).chain([&*dir]) {
            disk.sync_dir(dir).map_err(failed)?;
        }
        let entries = disk.list(&dir).map_err(failed)?;
        let numbers = entries.iter().filter_map(|entry| segment_number(&entry.name, EXTENSION)?.try_into().ok());
        let numbers: BTreeSet<u32> = numbers.collect();

        // Small quotas get small segments, which keeps the files in proportion to them.
        let quotas = routes.families.iter().filter(|family| family.policy.durable);
        let quota = quotas.fold(0u64, |sum, family| sum.saturating_add(family.policy.max_spill_bytes));
        let limit = (quota / 8).clamp(*SEGMENT_BYTES.start(), *SEGMENT_BYTES.end());
        let mut segments = Segments::new(disk.clone(), dir.clone(), limit);
        let (mut catalog, mut topics) = (Catalog::new(disk, &dir), Topics::new(&routes));
        if !numbers.is_empty() || entries.iter().any(|entry| entry.name == catalog::FILE) {
            catalog.load(&routes, now, &mut topics)?;
        }
        if let Some(missing) = catalog.segments.difference(&numbers).next() {
            return Err(format!("{} is missing", segments.path(*missing).display()));
        }
        segments.load(&numbers, &routes, &mut topics)?;
        for cursor in topics.cursors.values() {
            let end_seq = if let State::Ended(end_seq) = cursor.state { end_seq } else { 0 };
            topics.topics[cursor.topic].skip_to(cursor.position.next.max(end_seq));
        }
        segments.repair().map_err(failed)?;

        let mut journal = Journal {
            last_id: topics.cursors.last_key_value().map_or(0, |(id, _)| *id),
            usage: vec![0; routes.families.len()],
            dir: dir.clone(),
            routes,
            epoch,
            topics,
            catalog,
            segments,
            holds: BTreeMap::new(),
            absent: BTreeSet::new(),
            commits: Vec::new(),
            requests: Vec::new(),
            reads: Vec::new(),
            replies: Vec::new(),
            unsynced_replies: Vec::new(),
            newcomers: BTreeSet::new(),
            refusals: BTreeMap::new(),
            records: Vec::new(),
            urgent: true,
            now,
            quiet_until: now,
            tick: Some(now),
            _lock: lock,
        };
        // On a full disk the server still starts, since it is its consumers who will make room.
        let synced = journal.sync_if_urgent();
        if numbers.is_empty() {
            synced.map_err(failed)?;
        }
        journal.resume();
        Ok(journal)
    }

    /// Takes up the reports that the last run did not finish.
    fn resume(&mut self) {
        let mut undeclared = self.topics.topics.iter().map(|(_, topic)| topic).filter(|topic| !topic.is_declared());
        if let Some(first) = undeclared.next() {
            let (topic, others) = (&first.log.topic, undeclared.count());
            log::warn!("{topic:?} and {others} more topics under durablePath are not declared durable; they are kept");
        }
        let ended = self.topics.cursors.iter().filter(|(_, cursor)| {
            matches!(cursor.state, State::Ended(_)) && self.topics.topics[cursor.topic].is_declared()
        });
        ended.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.announce_end(id));
    }
}
