//! Threads that share a large turn's writes, since the kernel's send path is most of its cost.
//!
//! The loop takes shares from the same pile, so a worker that is slow to wake delays nothing.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::socket::Socket;
use crate::engine::WriteJob;

pub(super) const WAVE: usize = 2048;
/// Fewer writes than this are over before a worker has woken.
pub(super) const WORTHWHILE: usize = 128;
const SHARE: usize = 32;

type Share = Vec<(WriteJob, Option<Socket>)>;
type Pile = Arc<Mutex<Vec<Share>>>;

pub(super) struct Workers {
    pile: Pile,
    done: Receiver<Share>,
    threads: Vec<(mpsc::SyncSender<()>, JoinHandle<()>)>,
}

impl Workers {
    /// `senders` counts the loop. At 0 it is half the cores, up to 4, and it is never more than the cores.
    pub fn start(senders: usize) -> io::Result<Option<Workers>> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let senders = if senders == 0 { (cores / 2).min(4) } else { senders.min(cores) };
        let (finished, done) = mpsc::channel();
        let mut workers = Workers { pile: Pile::default(), done, threads: Vec::new() };
        for _ in 1..senders {
            let (bell, rung) = mpsc::sync_channel(1);
            let (pile, finished) = (workers.pile.clone(), finished.clone());
            let thread =
                thread::Builder::new().name("streamfence-send".into()).spawn(move || work(&rung, &pile, &finished))?;
            workers.threads.push((bell, thread));
        }
        Ok((senders > 1).then_some(workers))
    }

    pub fn write(&self, jobs: &mut Vec<WriteJob>, sockets: &mut [Option<Socket>]) {
        let (total, mut shares) = (jobs.len(), Vec::new());
        while !jobs.is_empty() {
            let share = jobs.drain(jobs.len().saturating_sub(SHARE)..);
            shares.push(
                share.map(|job| (sockets[job.connection].take(), job)).map(|(socket, job)| (job, socket)).collect(),
            );
        }
        *self.pile.lock().unwrap_or_else(PoisonError::into_inner) = shares;
        for (bell, _) in &self.threads {
            let _ = bell.try_send(());
        }
        while jobs.len() < total {
            let share =
                write_share(&self.pile).unwrap_or_else(|| self.done.recv().expect("a worker returns its share"));
            for (job, socket) in share {
                sockets[job.connection] = socket;
                jobs.push(job);
            }
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for (bell, thread) in self.threads.drain(..) {
            drop(bell);
            let _ = thread.join();
        }
    }
}

fn work(rung: &Receiver<()>, pile: &Pile, finished: &Sender<Share>) {
    for () in rung {
        while let Some(share) = write_share(pile) {
            let _ = finished.send(share);
        }
    }
}

fn write_share(pile: &Pile) -> Option<Share> {
    let mut share = pile.lock().unwrap_or_else(PoisonError::into_inner).pop()?;
    share.iter_mut().for_each(|(job, socket)| Socket::perform(socket.as_mut(), job));
    Some(share)
}
