//! A thread that works one back end.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::model::{Clock, Page, Span, StoreReply, StoreRequest, Time};

/// A place where logs are kept. It is given the time, so that a simulator can drive it as well as a [`Worker`].
pub(crate) trait Backend {
    fn handle(&mut self, now: Time, requests: Vec<StoreRequest>) -> Vec<StoreReply>;

    fn read(&mut self, span: &Span) -> Result<Page, String>;

    /// When [`tick`](Self::tick) has work to do.
    fn due(&self) -> Option<Time>;

    fn tick(&mut self, now: Time) -> Vec<StoreReply>;

    /// The last call of an orderly stop.
    fn close(&mut self, _now: Time) {}
}

/// Dropping it finishes what was sent, and joins the thread.
pub(super) struct Worker {
    jobs: Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

pub(super) enum Job {
    Requests(Vec<StoreRequest>),
    Read(Span, Sender<Result<Page, String>>),
    Stop,
}

impl Worker {
    /// `open` is given the time and the way to wake the worker. It runs on the caller's thread.
    pub fn start<B: Backend + Send + 'static>(
        name: &str,
        open: impl FnOnce(Time, Sender<Job>) -> Result<B, String>,
        reply: impl Fn(Vec<StoreReply>) + Send + 'static,
    ) -> Result<Worker, String> {
        let clock = Clock::start();
        let (sender, jobs) = mpsc::channel();
        let backend = open(clock.now(), sender.clone())?;
        let thread = thread::Builder::new().name(name.into()).spawn(move || work(backend, &jobs, clock, reply));
        let thread = thread.map_err(|error| format!("cannot start the thread {name}: {error}"))?;
        Ok(Worker { jobs: sender, thread: Some(thread) })
    }

    pub fn submit(&self, job: Job) {
        let _ = self.jobs.send(job);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.submit(Job::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn work(mut backend: impl Backend, jobs: &Receiver<Job>, clock: Clock, reply: impl Fn(Vec<StoreReply>)) {
    let reply = |replies: Vec<StoreReply>| {
        if !replies.is_empty() {
            reply(replies);
        }
    };
    loop {
        let first = jobs.recv_timeout(backend.due().map_or(Duration::MAX, |at| at.since(clock.now()))).ok();
        if first.is_some() {
            // Whatever arrived during the last write shares the next one.
            let (mut requests, mut other) = (Vec::new(), None);
            for job in first.into_iter().chain(jobs.try_iter()) {
                let Job::Requests(more) = job else {
                    other = Some(job);
                    break;
                };
                requests.extend(more);
            }
            reply(backend.handle(clock.now(), requests));
            match other {
                Some(Job::Read(span, answer)) => drop(answer.send(backend.read(&span))),
                Some(_) => return backend.close(clock.now()),
                None => {}
            }
        }
        if backend.due().is_some_and(|at| at <= clock.now()) {
            reply(backend.tick(clock.now()));
        }
    }
}
