//! The one way into the loop from other threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::engine::Command;
use crate::model::{Content, Destination, Outcome, PublishError, Publishes, Reply, Stopped};

/// Publishers wait once this much is queued. It is small so that one turn of the loop stays short.
const CAPACITY: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Inbox {
    state: Mutex<State>,
    room: Condvar,
    waker: mio::Waker,
}

#[derive(Debug, Default)]
struct State {
    commands: Vec<Command>,
    bytes: usize,
    /// Families whose disk is behind. Only their publishers wait for it.
    congested: Vec<usize>,
    waiting: bool,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    Draining,
    Closed,
}

/// Whether a publisher waits for room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Wait,
    Never,
}

impl Inbox {
    pub fn new(waker: mio::Waker) -> Inbox {
        Inbox { state: Mutex::default(), room: Condvar::new(), waker }
    }

    /// Queues a command that needs no bound here: its sender waits for the answer, or has a bound of its own.
    pub fn send(&self, command: Command) -> Result<(), Stopped> {
        let mut state = self.lock();
        match (state.phase, &command) {
            (Phase::Closed, _) => return Err(Stopped),
            (_, Command::Stop) => {
                state.phase = Phase::Draining;
                self.room.notify_all();
            }
            _ => {}
        }
        self.push(state, command);
        Ok(())
    }

    /// Sends a command that a stopped server has no use for.
    pub fn tell(&self, command: Command) {
        let _ = self.send(command);
    }

    /// Queues one message that needs no answer, packed with those before it.
    pub fn post(&self, to: Destination, content: Content, patience: Patience) -> Result<(), PublishError> {
        let mut state = self.admit(|family| family == to.family, patience)?;
        let State { commands, bytes, .. } = &mut *state;
        let mut pack = |messages: &mut Publishes| {
            let before = messages.footprint();
            messages.push(to, content);
            *bytes += messages.footprint() - before;
        };
        if let Some(Command::Publish { messages, reply: None, .. }) = commands.last_mut() {
            pack(messages);
        } else {
            let mut messages = Publishes::default();
            pack(&mut messages);
            self.push(state, Command::Publish { messages, wait: Duration::ZERO, reply: None });
        }
        Ok(())
    }

    /// Queues messages whose outcomes go to `reply`.
    pub fn submit(
        &self,
        messages: Publishes,
        wait: Duration,
        reply: Reply<Vec<Outcome>>,
        patience: Patience,
    ) -> Result<(), PublishError> {
        let uses = |family| (0..messages.len()).any(|index| messages.get(index).0.family == family);
        let mut state = self.admit(uses, patience)?;
        state.bytes += messages.footprint();
        self.push(state, Command::Publish { messages, wait, reply: Some(reply) });
        Ok(())
    }

    /// Gives the loop all that is queued, in exchange for an empty buffer.
    pub fn take(&self, commands: &mut Vec<Command>) {
        let mut state = self.lock();
        std::mem::swap(&mut state.commands, commands);
        state.bytes = 0;
        self.release(state);
    }

    pub fn set_congested(&self, families: &[usize]) {
        let mut state = self.lock();
        families.clone_into(&mut state.congested);
        self.release(state);
    }

    /// Refuses all further commands and drops the queued ones, which tells their senders.
    pub fn close(&self) {
        let mut state = self.lock();
        state.phase = Phase::Closed;
        state.commands.clear();
        self.release(state);
    }

    pub fn is_closed(&self) -> bool {
        self.lock().phase == Phase::Closed
    }

    fn admit(&self, uses: impl Fn(usize) -> bool, patience: Patience) -> Result<MutexGuard<'_, State>, PublishError> {
        let mut state = self.lock();
        while state.phase == Phase::Open {
            if state.bytes < CAPACITY && !state.congested.iter().any(|family| uses(*family)) {
                return Ok(state);
            }
            if patience == Patience::Never {
                return Err(PublishError::Busy);
            }
            state.waiting = true;
            state = self.room.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Err(PublishError::Stopped)
    }

    fn push(&self, mut state: MutexGuard<State>, command: Command) {
        let first = state.commands.is_empty();
        state.commands.push(command);
        drop(state);
        if first && let Err(error) = self.waker.wake() {
            log::error!("cannot wake the server's loop: {error}");
        }
    }

    fn release(&self, mut state: MutexGuard<State>) {
        if std::mem::take(&mut state.waiting) {
            drop(state);
            self.room.notify_all();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        super::lock(&self.state)
    }
}
