//! Ordered logs with cursors, worked by a thread of their own so that a slow disk never stalls the loop.

mod disk;
#[cfg(test)]
mod fake;
mod logs;
mod names;
mod page;
mod record;
mod spill;

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

#[cfg(test)]
pub(crate) use self::fake::{FakeDisk, Faults};
pub(crate) use self::logs::Logs;
use crate::config::{Routes, Spec};
use crate::model::{Page, Span, StoreReply, StoreRequest};

const TICK: Duration = Duration::from_millis(100);

/// The way to the store's thread. Dropping it finishes what was sent, deletes the spill files and joins the thread.
pub(crate) struct Store {
    /// Absent if no topic needs a log.
    worker: Option<(Sender<Job>, JoinHandle<()>)>,
}

enum Job {
    Requests(Vec<StoreRequest>),
    Read(Span, Sender<Result<Page, String>>),
}

impl Store {
    /// Takes the directories that the spec needs. `reply` is called on the store's thread.
    pub fn open(
        spec: &Spec,
        routes: &Routes,
        reply: impl Fn(Vec<StoreReply>) + Send + 'static,
    ) -> Result<Store, String> {
        let Some(logs) = Logs::open(Arc::new(disk::OsDisk), spec, routes)? else { return Ok(Store { worker: None }) };
        let (sender, jobs) = mpsc::channel();
        let thread = thread::Builder::new().name("streamfence-store".into()).spawn(move || work(logs, &jobs, reply));
        let thread = thread.map_err(|error| format!("cannot start the store's thread: {error}"))?;
        Ok(Store { worker: Some((sender, thread)) })
    }

    /// Never blocks. Delivery bounds the queue, by counting the bytes that are not yet written.
    pub fn send(&self, requests: Vec<StoreRequest>) {
        if !requests.is_empty() {
            self.submit(Job::Requests(requests));
        }
    }

    /// Reads on the caller's time, after everything that was sent before.
    pub fn read(&self, span: Span) -> Result<Page, String> {
        let (sender, answer) = mpsc::channel();
        self.submit(Job::Read(span, sender));
        answer.recv().unwrap_or_else(|_| Err("the store is not running".into()))
    }

    fn submit(&self, job: Job) {
        if let Some((sender, _)) = &self.worker {
            let _ = sender.send(job);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.worker.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

fn work(mut logs: Logs, jobs: &Receiver<Job>, reply: impl Fn(Vec<StoreReply>)) {
    let mut tick: Option<Instant> = None;
    loop {
        let wait = tick.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
        let first = match jobs.recv_timeout(wait) {
            Err(RecvTimeoutError::Disconnected) => return,
            job => job.ok(),
        };
        // Whatever arrived during the last write shares the next one.
        let (mut requests, mut reads) = (Vec::new(), Vec::new());
        for job in first.into_iter().chain(jobs.try_iter()) {
            match job {
                Job::Requests(more) => requests.extend(more),
                Job::Read(span, answer) => {
                    reads.push((span, answer));
                    break;
                }
            }
        }
        let mut replies = logs.handle(requests);
        for (span, answer) in reads {
            let _ = answer.send(logs.read(&span));
        }
        if tick.take_if(|at| *at <= Instant::now()).is_some() {
            replies.extend(logs.tick());
        }
        if tick.is_none() && logs.wants_tick() {
            tick = Some(Instant::now() + TICK);
        }
        if !replies.is_empty() {
            reply(replies);
        }
    }
}
