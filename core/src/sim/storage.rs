//! The real spill log and journal on a fake disk, behind a queue that can be slow.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{Routes, Spec};
use crate::engine::Command;
use crate::model::{QueuedMessage, Remains, StoreRequest, Time};
use crate::store::{Backend, FakeDisk, Faults, Journal, Logs, is_for_journal};

pub(super) struct Storage {
    pub disk: FakeDisk,
    pub delay_ms: u64,
    /// What the listener could read of each ended lane, by the lane's claim.
    pub undelivered: HashMap<u64, Vec<QueuedMessage>>,
    /// The spill log and the journal.
    backends: [Option<Box<dyn Backend>>; 2],
    durable: Vec<bool>,
    jobs: VecDeque<(Time, Job)>,
}

pub(super) enum Job {
    Requests(Vec<StoreRequest>),
    /// The listener reads what an ended lane held.
    Listen(u64, Vec<Remains>),
}

impl Storage {
    pub fn open(disk: FakeDisk, spec: &Spec, epoch: u64, now: Time) -> Storage {
        let (routes, shared) = (Routes::new(spec), Arc::new(disk.clone()));
        let durable = routes.families.iter().map(|family| family.policy.durable).collect();
        let logs = Logs::open(shared.clone(), spec, &routes).unwrap();
        let journal = spec.durable_path.as_ref().map(|path| Journal::open(shared, path, routes, epoch, now).unwrap());
        let backends = [logs.map(|it| Box::new(it) as _), journal.map(|it| Box::new(it) as _)];
        Storage { disk, delay_ms: 0, undelivered: HashMap::new(), backends, durable, jobs: VecDeque::new() }
    }

    /// Ends the back ends after `changes` more operations on the disk. They answer nothing and tidy nothing.
    pub fn kill(&mut self, now: Time, changes: u32) {
        self.disk.set_faults(Faults { fuse: Some(changes), ..Faults::default() });
        self.work(now, &mut Vec::new());
        self.disk.set_faults(Faults { fuse: Some(0), ..Faults::default() });
        self.backends = [None, None];
        self.disk.set_faults(Faults::default());
    }

    pub fn submit(&mut self, now: Time, job: Job) {
        self.jobs.push_back((now.after_ms(self.delay_ms), job));
    }

    pub fn deadline(&self) -> Option<Time> {
        let ticks = self.backends.iter().flatten().filter_map(|backend| backend.due());
        ticks.chain(self.jobs.front().map(|(at, _)| *at)).min()
    }

    /// The size of each spill file.
    pub fn segments(&self) -> Vec<(PathBuf, usize)> {
        self.disk.files().into_iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "spill")).collect()
    }

    /// Does the work that is due.
    pub fn work(&mut self, now: Time, commands: &mut Vec<Command>) {
        while let Some((_, job)) = self.jobs.pop_front_if(|(at, _)| *at <= now) {
            match job {
                Job::Requests(mut requests) => {
                    // As on the store's threads, what has piled up is handled together.
                    let joins = |(at, job): &mut (Time, Job)| *at <= now && matches!(job, Job::Requests(_));
                    while let Some((_, Job::Requests(more))) = self.jobs.pop_front_if(joins) {
                        requests.extend(more);
                    }
                    let (journal, spill): (Vec<_>, _) =
                        requests.into_iter().partition(|request| is_for_journal(request, &self.durable));
                    for (backend, part) in self.backends.iter_mut().zip([spill, journal]).filter(|it| !it.1.is_empty())
                    {
                        commands.push(Command::Store(backend.as_mut().unwrap().handle(now, part)));
                    }
                }
                Job::Listen(claim, remains) => {
                    let messages = remains.into_iter().flat_map(|remains| self.read(remains)).collect();
                    self.undelivered.insert(claim, messages);
                    commands.push(Command::Release { claim });
                }
            }
        }
        let due = self.backends.iter_mut().flatten().filter(|backend| backend.due().is_some_and(|at| at <= now));
        commands.extend(due.map(|backend| Command::Store(backend.tick(now))));
    }

    fn read(&mut self, remains: Remains) -> Vec<QueuedMessage> {
        let mut span = match remains {
            Remains::Memory(batch, range) => return range.map(|index| QueuedMessage::of(&batch, index)).collect(),
            Remains::Stored(span) => span,
        };
        let backend = self.backends[usize::from(self.durable[span.segment.log.family])].as_mut().unwrap();
        let mut messages = Vec::new();
        while span.first_seq < span.end_seq
            && let Ok(page) = backend.read(&span)
        {
            for batch in page.batches {
                messages.extend((0..batch.len()).map(|index| QueuedMessage::of(&batch, index)));
                span.first_seq = batch.end_seq();
            }
        }
        messages
    }
}
