//! The connection as its users share it: the client, the messages that it has handed out, and the keeper.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::link::{Frame, Link, Terms};
use super::{Error, keeper, lock};
use crate::protocol::engineio::NOOP;
use crate::protocol::packet::{Kind, Packet};

/// How long an ack may wait for others to share its write.
const LINGER: Duration = Duration::from_millis(2);

/// How soon the keeper tries again to write to a full socket.
const FULL_SOCKET_RETRY: Duration = Duration::from_millis(20);

/// One connection. A reconnect makes a new one, so nothing that was meant for the old one can reach it.
pub(super) struct Line {
    namespace: Arc<str>,
    /// How long a live server may say nothing.
    silence: Duration,
    /// How long this side may say nothing.
    keep_alive: Duration,
    max_payload: usize,
    state: Mutex<State>,
}

struct State {
    link: Option<Box<dyn Link>>,
    /// Packets are queued and not yet written.
    dirty: bool,
    /// The client has read all that has come, so no run of acks is under way.
    idle: bool,
    written: Instant,
    /// The keeper's next visit.
    visit: Option<Instant>,
}

/// A Socket.IO packet to send.
#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub kind: Kind,
    pub id: Option<u64>,
    pub json: &'a str,
    pub attachments: &'a [Vec<u8>],
}

impl<'a> Outgoing<'a> {
    pub fn new(kind: Kind, json: &'a str) -> Outgoing<'a> {
        Outgoing { kind, id: None, json, attachments: &[] }
    }
}

impl Line {
    pub fn new(namespace: Arc<str>, link: Box<dyn Link>, terms: &Terms) -> Arc<Line> {
        let now = Instant::now();
        let line = Arc::new(Line {
            namespace,
            silence: terms.silence(),
            keep_alive: (Duration::from_millis(terms.ping_timeout.into()) / 3).max(LINGER),
            max_payload: terms.max_payload.unwrap_or(usize::MAX),
            state: Mutex::new(State { link: Some(link), dirty: false, idle: false, written: now, visit: None }),
        });
        line.plan_visit(&mut lock(&line.state), now + line.keep_alive);
        line
    }

    /// Sends a packet, and waits until the transport has taken it.
    pub fn send(&self, packet: Outgoing) -> Result<(), Error> {
        self.queue(packet)?.flush(true).map(drop).map_err(Error::Io)
    }

    /// Sends a packet without ever blocking. Those that follow each other closely share a write.
    pub fn send_soon(self: &Arc<Self>, packet: Outgoing) -> Result<(), Error> {
        let mut state = self.queue(packet)?;
        let due = state.written + LINGER;
        if state.idle || due <= Instant::now() {
            self.push(&mut state);
        } else {
            self.plan_visit(&mut state, due);
        }
        Ok(())
    }

    pub fn pong(self: &Arc<Self>) {
        self.push_text(&mut lock(&self.state), "3");
    }

    /// The next packet, waiting up to `time` for one. It may return early with none.
    pub fn read(self: &Arc<Self>, time: Duration) -> io::Result<Option<Frame>> {
        let mut state = lock(&self.state);
        let link = state.link()?;
        let frame = link.read()?;
        let heard = link.heard();
        state.idle = frame.is_none() && !time.is_zero();
        if frame.is_some() {
            return Ok(frame);
        }
        let Some(patience) = self.silence.checked_sub(heard.elapsed()) else {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "the server's pings have stopped"));
        };
        self.push(&mut state);
        if !time.is_zero() {
            let wait = state.link()?.waiter();
            drop(state);
            wait(time.min(patience));
        }
        Ok(None)
    }

    /// Takes the link away from every user.
    pub fn take(&self) -> Option<Box<dyn Link>> {
        lock(&self.state).link.take()
    }

    /// The keeper's visit, planned for `planned`: writes the acks that wait, or else a sign of life if one is due.
    pub fn tend(self: &Arc<Self>, planned: Instant) {
        // Whoever holds the lock may be blocked in a write, and the keeper has other lines to tend.
        let Ok(mut state) = self.state.try_lock() else {
            return keeper::plan(self, Instant::now() + LINGER, planned);
        };
        if state.link.is_none() || state.visit != Some(planned) {
            return;
        }
        state.visit = None;
        if !state.dirty && state.written.elapsed() >= self.keep_alive {
            // A noop, since a pong would claim that a ping, and so all before it, has been read.
            self.push_text(&mut state, NOOP);
        }
        self.push(&mut state);
        if !state.dirty {
            let due = state.written + self.keep_alive;
            self.plan_visit(&mut state, due);
        }
    }

    fn queue(&self, packet: Outgoing) -> Result<MutexGuard<'_, State>, Error> {
        let Outgoing { kind, id, json, attachments } = packet;
        let text =
            Packet { kind, attachments: attachments.len(), namespace: &self.namespace, id, data: json }.to_text();
        let mut state = lock(&self.state);
        let link = state.link().map_err(Error::Io)?;
        let size = attachments.iter().map(|bytes| link.weight(bytes.len())).fold(text.len(), usize::max);
        if size > self.max_payload {
            let limit = self.max_payload;
            return Err(Error::Invalid(format!("the packet has {size} bytes, and the server takes {limit}")));
        }
        let mut frames = [Frame::Text(text)].into_iter().chain(attachments.iter().cloned().map(Frame::Binary));
        frames.try_for_each(|frame| state.queue(frame)).map_err(Error::Io)?;
        Ok(state)
    }

    fn push_text(self: &Arc<Self>, state: &mut State, text: &str) {
        if state.queue(Frame::Text(text.into())).is_ok() {
            self.push(state);
        }
    }

    /// Writes what the transport takes now. A failure is left for the reader to find, after what has arrived.
    fn push(self: &Arc<Self>, state: &mut State) {
        if state.dirty && matches!(state.flush(false), Ok(false)) {
            self.plan_visit(state, Instant::now() + FULL_SOCKET_RETRY);
        }
    }

    fn plan_visit(self: &Arc<Self>, state: &mut State, when: Instant) {
        if state.visit.is_none_or(|planned| when < planned) {
            keeper::cancel(self, state.visit.replace(when));
            keeper::plan(self, when, when);
        }
    }
}

impl State {
    fn link(&mut self) -> io::Result<&mut Box<dyn Link>> {
        self.link.as_mut().ok_or_else(|| io::Error::new(io::ErrorKind::NotConnected, "the connection is gone"))
    }

    fn queue(&mut self, frame: Frame) -> io::Result<()> {
        self.dirty = true;
        self.link()?.queue(frame)
    }

    fn flush(&mut self, block: bool) -> io::Result<bool> {
        self.dirty = !self.link()?.flush(block)?;
        self.written = Instant::now();
        Ok(!self.dirty)
    }
}
