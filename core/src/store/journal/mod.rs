//! The journal on files: the messages and consumers of durable topics. `docs/storage.md` describes the files.

mod catalog;
mod commit;
mod consumers;
mod file;
mod recover;
mod segments;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use self::catalog::Catalog;
use self::segments::Segments;
use self::topics::Topics;
use super::Backend;
use super::disk::Lock;
use super::page::require_messages;
use crate::config::Routes;
use crate::model::{Commit, JournalReply, JournalRequest, Page, PublishError, Span, StoreReply, StoreRequest, Time};

/// How long positions stay unsynced, and how long a failure rests before it is tried again.
const TICK_MS: u64 = 200;
/// A fault that lasts is logged this often.
const QUIET_MS: u64 = 10_000;

pub(crate) struct Journal {
    dir: PathBuf,
    routes: Routes,
    epoch: u64,
    topics: Topics,
    catalog: Catalog,
    segments: Segments,
    /// The cursor behind each of delivery's holds.
    holds: BTreeMap<u64, u64>,
    /// The holds whose client is not connected.
    absent: BTreeSet<u64>,
    last_id: u64,
    commits: Vec<Commit>,
    /// Requests about consumers. They wait for the commits, so that a position never passes its outcomes.
    requests: Vec<JournalRequest>,
    /// A read that fails is tried again, since a durable message is never given up for a fault of the disk.
    reads: Vec<(u64, Span)>,
    replies: Vec<JournalReply>,
    /// Replies that wait for the catalog's next sync.
    unsynced_replies: Vec<JournalReply>,
    /// The consumers that the catalog has yet to sync for the first time.
    newcomers: BTreeSet<u64>,
    /// Whether the catalog has a change that must be synced before anything else is acknowledged.
    urgent: bool,
    /// Each full family's refusal, which takes a search to word.
    refusals: BTreeMap<usize, PublishError>,
    /// What delivery last heard of each family's size.
    usage: Vec<u64>,
    records: Vec<u8>,
    now: Time,
    quiet_until: Time,
    tick: Option<Time>,
    _lock: Lock,
}

impl Backend for Journal {
    fn handle(&mut self, now: Time, requests: Vec<StoreRequest>) -> Vec<StoreReply> {
        self.now = now;
        let (mut claimed, mut loaded, stuck) = (BTreeSet::new(), Vec::new(), !self.commits.is_empty());
        for request in requests {
            match request {
                StoreRequest::Journal(JournalRequest::Commit(commit)) => {
                    // Commits overtake other requests, but a new consumer must not miss one that came after it.
                    if claimed.contains(&commit.log) {
                        claimed.clear();
                        self.flush();
                    }
                    self.commits.push(commit);
                }
                StoreRequest::Journal(list @ JournalRequest::List { .. }) if stuck => self.apply(list),
                StoreRequest::Journal(request) => {
                    if let JournalRequest::Claim { log, .. } = &request {
                        claimed.insert(log.clone());
                    }
                    self.requests.push(request);
                }
                StoreRequest::Read { reader, span } => self.load(reader, span, &mut loaded),
                StoreRequest::Append { .. } | StoreRequest::Remove { .. } => {}
            }
        }
        self.flush();
        self.tick.get_or_insert(now.after_ms(TICK_MS));
        self.finish(loaded)
    }

    fn read(&mut self, span: &Span) -> Result<Page, String> {
        require_messages(span, self.segments.read(&self.topics, span)?)
    }

    fn due(&self) -> Option<Time> {
        self.tick.or(self.topics.expiry.first().map(|(at, _)| *at))
    }

    fn tick(&mut self, now: Time) -> Vec<StoreReply> {
        self.now = now;
        let mut loaded = Vec::new();
        for (reader, span) in std::mem::take(&mut self.reads) {
            self.load(reader, span, &mut loaded);
        }
        if self.commits.is_empty() {
            self.expire(now);
        }
        self.flush();
        let tidied = self.tidy();
        let more = self.report(tidied).unwrap_or(true);
        let expiring = self.topics.expiry.first().is_some_and(|(at, _)| *at <= now) && self.commits.is_empty();
        let waiting = more || !self.commits.is_empty() || !self.reads.is_empty();
        self.tick = (waiting && !expiring).then(|| now.after_ms(TICK_MS));
        self.finish(loaded)
    }

    fn close(&mut self, now: Time) {
        self.now = now;
        self.flush();
        let tidied = self.tidy().and_then(|_| self.segments.seal());
        let _ = self.report(tidied);
    }
}

impl Journal {
    fn flush(&mut self) {
        self.commit(self.now);
        if self.commits.is_empty() {
            std::mem::take(&mut self.requests).into_iter().for_each(|request| self.apply(request));
        }
        if let Err(error) = self.sync_if_urgent().and_then(|()| self.catalog.write(&mut self.topics)) {
            let _ = self.report::<()>(Err(error));
        }
    }

    fn sync_if_urgent(&mut self) -> io::Result<()> {
        if self.urgent {
            self.catalog.sync(&mut self.topics, None)?;
            self.urgent = false;
            self.newcomers.clear();
        }
        self.replies.append(&mut self.unsynced_replies);
        Ok(())
    }

    /// Syncs the positions, and gives back the space that they have passed. Tells whether there is more to give back.
    fn tidy(&mut self) -> io::Result<bool> {
        let rolled = if self.segments.is_spent(&self.topics) { self.segments.roll().map(drop) } else { Ok(()) };
        let dead = self.segments.dead(&self.topics);
        if let Err(error) = self.catalog.sync(&mut self.topics, Some(&self.segments.numbers() - &dead)) {
            // On a full disk, the catalog needs the very space that is waiting for it.
            if error.kind() == io::ErrorKind::StorageFull {
                dead.into_iter().try_for_each(|number| self.segments.empty(number))?;
            }
            return Err(error);
        }
        self.sync_if_urgent()?;
        dead.into_iter().try_for_each(|number| self.segments.remove(number, &mut self.topics))?;
        if let Some(number) = self.segments.sparsest(&self.topics) {
            self.segments.rewrite(number, &mut self.topics).map_err(io::Error::other)?;
        }
        rolled.map(|()| self.segments.sparsest(&self.topics).is_some())
    }

    fn load(&mut self, reader: u64, span: Span, loaded: &mut Vec<StoreReply>) {
        match self.segments.read(&self.topics, &span) {
            Ok(page) => loaded.push(StoreReply::Loaded { reader, page: require_messages(&span, page) }),
            Err(why) => {
                self.complain(&format!("{why}; its consumers wait until it can be read"));
                self.reads.push((reader, span));
            }
        }
    }

    /// Words a failure of the disk, and logs it.
    fn report<T>(&mut self, result: io::Result<T>) -> Result<T, String> {
        let result = result.map_err(|error| format!("cannot write under durablePath {}: {error}", self.dir.display()));
        result.inspect_err(|why| self.complain(why))
    }

    fn complain(&mut self, why: &str) {
        if self.quiet_until <= self.now {
            self.quiet_until = self.now.after_ms(QUIET_MS);
            log::error!("{why}");
        }
    }

    fn finish(&mut self, mut replies: Vec<StoreReply>) -> Vec<StoreReply> {
        for (family, (totals, told)) in self.topics.families.iter().zip(&mut self.usage).enumerate() {
            if std::mem::replace(told, totals.bytes) != totals.bytes {
                self.replies.push(JournalReply::Usage { family, bytes: totals.bytes });
            }
        }
        replies.extend(self.replies.drain(..).map(StoreReply::Journal));
        replies
    }
}
