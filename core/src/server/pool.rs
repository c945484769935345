//! Threads for the application's code, which may block or panic.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::lock;

/// Runs jobs with the same key in order, and others side by side. Threads start only as blocked ones make it needful.
#[derive(Clone)]
pub(super) struct Pool(Arc<Shared>);

struct Shared {
    name: &'static str,
    max_threads: usize,
    state: Mutex<State>,
    work: Condvar,
    exited: Condvar,
}

#[derive(Default)]
struct State {
    /// A key is here while it has a job that waits or runs.
    queues: HashMap<Arc<str>, Queue>,
    /// Keys with a job that waits and none that runs.
    ready: VecDeque<Arc<str>>,
    weight: u64,
    threads: Vec<JoinHandle<()>>,
    idle: usize,
    exited: usize,
    closed: bool,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Box<dyn FnOnce() + Send>, u64)>,
    weight: u64,
}

/// How much may wait already for a job to be taken: under its key, and in all.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub key: u64,
    pub total: u64,
}

impl Bound {
    pub const NONE: Bound = Bound { key: u64::MAX, total: u64::MAX };
}

impl Pool {
    pub fn new(name: &'static str, max_threads: usize) -> Pool {
        Pool(Arc::new(Shared {
            name,
            max_threads,
            state: Mutex::default(),
            work: Condvar::new(),
            exited: Condvar::new(),
        }))
    }

    /// Queues a job of about `weight` bytes, and tells whether there was room.
    pub fn run(&self, key: &Arc<str>, weight: u64, bound: Bound, job: impl FnOnce() + Send + 'static) -> bool {
        let mut state = lock(&self.0.state);
        let known = state.queues.get(key).map(|queue| queue.weight);
        if state.weight >= bound.total || known.is_some_and(|weight| weight >= bound.key) {
            return false;
        }
        let queue = state.queues.entry(key.clone()).or_default();
        queue.jobs.push_back((Box::new(job), weight));
        queue.weight += weight;
        state.weight += weight;
        if known.is_none() {
            state.ready.push_back(key.clone());
            if state.ready.len() > state.idle && state.threads.len() < self.0.max_threads {
                let shared = self.0.clone();
                match thread::Builder::new().name(self.0.name.into()).spawn(move || shared.work()) {
                    Ok(thread) => state.threads.push(thread),
                    Err(error) => log::error!("cannot start a {} thread: {error}", self.0.name),
                }
            }
            self.0.work.notify_one();
        }
        true
    }

    /// Lets the queued jobs finish and joins the threads. Those still blocked at `deadline` are left to end alone.
    pub fn join(&self, deadline: Instant) {
        let mut state = lock(&self.0.state);
        state.closed = true;
        self.0.work.notify_all();
        // A handler may be the one that shuts the server down.
        let others: Vec<_> = state.threads.drain(..).filter(|it| it.thread().id() != thread::current().id()).collect();
        let timeout = deadline.saturating_duration_since(Instant::now());
        let waited = self.0.exited.wait_timeout_while(state, timeout, |state| state.exited < others.len());
        if waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
            return log::warn!("a {} thread is still busy at the end of the shutdown", self.0.name);
        }
        others.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn work(&self) {
        let mut state = lock(&self.state);
        loop {
            if let Some(key) = state.ready.pop_front() {
                let job = state.queues.get_mut(&key).and_then(|queue| queue.jobs.pop_front());
                let Some((job, weight)) = job else { continue };
                drop(state);
                if catch_unwind(AssertUnwindSafe(job)).is_err() {
                    log::error!("the application's code panicked on a {} thread", self.name);
                }
                state = lock(&self.state);
                state.weight -= weight;
                match state.queues.get_mut(&key).filter(|queue| !queue.jobs.is_empty()) {
                    Some(queue) => {
                        queue.weight -= weight;
                        state.ready.push_back(key);
                    }
                    None => drop(state.queues.remove(&key)),
                }
            } else if state.closed {
                state.exited += 1;
                return self.exited.notify_all();
            } else {
                state.idle += 1;
                state = self.work.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.idle -= 1;
            }
        }
    }
}
