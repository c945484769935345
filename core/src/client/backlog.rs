//! Events that have been read and that the caller has not yet taken.

use std::collections::VecDeque;

use super::{Error, Event, Refusal};

/// No request starts while more than this many bytes wait.
const LIMIT: usize = 32 << 20;

/// It grows past an event or two only while a request reads on toward its answer.
#[derive(Default)]
pub(super) struct Backlog {
    events: VecDeque<(Event, usize)>,
    bytes: usize,
}

impl Backlog {
    /// Adds an event that owns about `size` bytes.
    pub fn push(&mut self, event: Event, size: usize) {
        let size = size + size_of::<Event>();
        self.bytes += size;
        self.events.push_back((event, size));
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.remove(0)
    }

    /// Takes back the latest `error` event that says the same as `refusal`.
    pub fn withdraw(&mut self, refusal: &Refusal) -> Option<Refusal> {
        let same = |other: &Refusal| other.code == refusal.code && other.message == refusal.message;
        let index = self.events.iter().rposition(|(event, _)| matches!(event, Event::Error(other) if same(other)))?;
        if let Event::Error(refusal) = self.remove(index)? { Some(refusal) } else { None }
    }

    /// Whether a request may start.
    pub fn check_room(&self) -> Result<(), Error> {
        if self.bytes > LIMIT { Err(Error::Backlog) } else { Ok(()) }
    }

    /// Whether a request may go on. It has this much more room so that it seldom fails after it has taken effect.
    pub fn check_headroom(&self) -> Result<(), Error> {
        if self.bytes > 2 * LIMIT { Err(Error::Backlog) } else { Ok(()) }
    }

    fn remove(&mut self, index: usize) -> Option<Event> {
        let (event, size) = self.events.remove(index)?;
        self.bytes -= size;
        Some(event)
    }
}
