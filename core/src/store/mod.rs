//! Ordered logs with cursors, worked by threads of their own so that a slow disk or Redis never stalls the loop.
//!
//! The spill log holds what lanes have no room for, and lasts as long as the server. The journal outlives it: on files
//! it holds durable topics, and in Redis it carries every topic of a cluster.

mod backlog;
#[cfg(feature = "redis")]
mod cluster;
mod disk;
#[cfg(test)]
mod fake;
mod journal;
mod logs;
mod names;
mod page;
mod record;
mod spill;
mod worker;

use std::fmt;
use std::sync::{Arc, mpsc};

use self::disk::OsDisk;
#[cfg(test)]
pub(crate) use self::fake::{FakeDisk, Faults};
pub(crate) use self::journal::Journal;
pub(crate) use self::logs::Logs;
pub(crate) use self::worker::Backend;
use self::worker::{Job, Worker};
use crate::config::{Routes, Spec};
use crate::model::{Page, Span, StoreReply, StoreRequest};

/// The way to the store's threads. Dropping it finishes what was sent, deletes the spill files and joins them.
pub(crate) struct Store {
    spill: Option<Worker>,
    journal: Option<Worker>,
    /// For each family, whether its lanes read from the journal.
    durable: Vec<bool>,
}

impl Store {
    /// Takes the directories and connections that the spec needs. `reply` is called on the store's threads.
    pub fn open(
        spec: &Spec,
        routes: &Routes,
        reply: impl Fn(Vec<StoreReply>) + Clone + Send + 'static,
    ) -> Result<Store, String> {
        let durable: Vec<bool> = routes.families.iter().map(|family| family.policy.durable).collect();
        let logs = Logs::open(Arc::new(OsDisk), spec, routes)?;
        let spill = logs.map(|logs| Worker::start("streamfence-spill", |_, _| Ok(logs), reply.clone())).transpose()?;
        let journal = match (&spec.cluster, &spec.durable_path) {
            #[cfg(feature = "redis")]
            (Some(cluster), _) => {
                let open = |now, wake| cluster::Cluster::open(cluster, Routes::new(spec), random()?, now, wake);
                Some(Worker::start("streamfence-redis", open, reply)?)
            }
            (_, Some(path)) if durable.contains(&true) => {
                let open = |now, _| Journal::open(Arc::new(OsDisk), path, Routes::new(spec), random()? >> 16, now);
                Some(Worker::start("streamfence-journal", open, reply)?)
            }
            _ => None,
        };
        Ok(Store { spill, journal, durable })
    }

    /// Never blocks. Delivery bounds the queue, by counting the bytes that are not yet written.
    pub fn send(&self, requests: Vec<StoreRequest>) {
        let (journal, spill): (Vec<_>, Vec<_>) =
            requests.into_iter().partition(|request| is_for_journal(request, &self.durable));
        for (worker, requests) in [(&self.journal, journal), (&self.spill, spill)] {
            if let (Some(worker), false) = (worker, requests.is_empty()) {
                worker.submit(Job::Requests(requests));
            }
        }
    }

    /// Reads on the caller's time, after everything that was sent before.
    pub fn read(&self, span: Span) -> Result<Page, String> {
        let (sender, answer) = mpsc::channel();
        let worker = if self.durable[span.segment.log.family] { &self.journal } else { &self.spill };
        worker.as_ref().ok_or("this topic has no log")?.submit(Job::Read(span, sender));
        answer.recv().unwrap_or_else(|_| Err("the store is not running".into()))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

/// `durable` tells that of each family.
pub(crate) fn is_for_journal(request: &StoreRequest, durable: &[bool]) -> bool {
    match request {
        StoreRequest::Journal(_) => true,
        StoreRequest::Read { span, .. } => durable[span.segment.log.family],
        StoreRequest::Append { .. } | StoreRequest::Remove { .. } => false,
    }
}

fn random() -> Result<u64, String> {
    getrandom::u64().map_err(|error| format!("the system gives no random numbers: {error}"))
}
