//! A TCP stream's life: what it is being used for, its unread input, its deadline and its end.

use std::net::SocketAddr;

use super::http::Post;
use super::logbook::Subject;
use super::{Engine, Outbox, Owner, Transport};
use crate::model::{Alarm, Charge, DisconnectReason, Time};
use crate::protocol::http::{Refusal, Responder};
use crate::protocol::websocket::Reader;

/// How long a request head may take.
pub(super) const HEAD_TIMEOUT_MS: u64 = 10_000;
/// How long a closing connection has to take its last bytes.
pub(super) const FAREWELL_MS: u64 = 5_000;

#[derive(Debug)]
pub(super) struct Connection {
    pub state: State,
    pub outbox: Outbox,
    pub dirty: bool,
    /// The socket took less than it was given, and has not become writable since.
    pub blocked: bool,
    /// It is not read from for now.
    pub held: bool,
    /// WebSocket pongs in the outbox.
    pub pongs: u16,
    pub peer: SocketAddr,
    /// Input that is not yet a whole frame or head, or that was held.
    pub unread: Vec<u8>,
    pub charge: Charge,
    deadline: Option<Time>,
    alarm: Alarm,
}

#[derive(Debug)]
pub(super) enum State {
    /// Between requests, with no byte of the next.
    Idle,
    /// A request's head is due.
    Head,
    Post(Box<Post>),
    /// A poll that waits for something to carry.
    Poll {
        session: usize,
        responder: Box<Responder>,
    },
    /// A poll whose answer is being written. If it breaks now, the session has lost data.
    Answering {
        session: usize,
        keep_alive: bool,
    },
    /// A session's WebSocket, or the one that it is upgrading to.
    Socket {
        session: usize,
        reader: Reader,
    },
    /// The last bytes are being written.
    Closing,
    /// Our side is shut. Closing outright before the peer does could reset the stream and destroy those bytes.
    Lingering,
    Dead,
}

impl State {
    pub fn session(&self) -> Option<usize> {
        match self {
            State::Post(post) => Some(post.session),
            State::Poll { session, .. } | State::Answering { session, .. } | State::Socket { session, .. } => {
                Some(*session)
            }
            _ => None,
        }
    }
}

impl Engine {
    /// Gives the new connection's key, or `None` if it must be closed at once.
    pub fn accept(&mut self, peer: SocketAddr) -> Option<usize> {
        // A polling session has up to three, and a refusal needs one to be heard.
        if self.connections.len() >= self.spec.max_connections.saturating_mul(3).saturating_add(1024) {
            let line = format_args!("refused a connection from {peer}: too many are open for maxConnections");
            self.logbook.warn(Subject::Limit, self.now, line);
            return None;
        }
        let key = self.connections.insert(Connection {
            state: State::Head,
            outbox: Outbox::default(),
            dirty: false,
            blocked: false,
            held: false,
            pongs: 0,
            peer: SocketAddr::new(peer.ip().to_canonical(), peer.port()),
            unread: Vec::new(),
            charge: self.inbound.charge(0),
            deadline: None,
            alarm: Alarm::default(),
        });
        self.set_deadline(key, Some(self.now.after_ms(HEAD_TIMEOUT_MS)));
        Some(key)
    }

    /// Whether the connection should be read. One that stops wanting input comes back by
    /// [`take_runnable`](Self::take_runnable).
    pub fn wants_input(&self, key: usize) -> bool {
        self.connections.get(key).is_some_and(|connection| !connection.held && !matches!(connection.state, State::Dead))
    }

    /// Goes on with the input of connections that were held, and gives their keys.
    pub fn take_runnable(&mut self) -> Vec<usize> {
        let keys = std::mem::take(&mut self.runnable);
        for &key in &keys {
            if let Some(connection) = self.connections.get_mut(key) {
                connection.held = false;
                self.receive(key, &mut []);
            }
        }
        keys
    }

    /// Takes a connection's input, which it may overwrite.
    pub fn receive(&mut self, key: usize, bytes: &mut [u8]) {
        if let Some(session) = self.connections[key].state.session().filter(|_| !bytes.is_empty()) {
            self.sessions[session].heartbeat.moved = self.now;
        }
        let mut unread = std::mem::take(&mut self.connections[key].unread);
        if unread.is_empty() {
            let used = self.consume(key, bytes);
            unread.extend_from_slice(&bytes[used..]);
        } else {
            unread.extend_from_slice(bytes);
            let used = self.consume(key, &mut unread);
            if used > 0 {
                unread = unread[used..].to_vec();
            }
        }
        let connection = &mut self.connections[key];
        let in_state = match &connection.state {
            State::Socket { reader, .. } => reader.held(),
            State::Post(post) => post.body.bytes.capacity(),
            _ => 0,
        };
        connection.charge.set(unread.capacity() + in_state);
        connection.unread = unread;
        self.enforce_inbound_limit();
    }

    pub fn writable(&mut self, key: usize) {
        if self.connections.get(key).is_some_and(|connection| connection.blocked) {
            self.touch(key);
        }
    }

    /// The peer has closed the connection, or it has broken.
    pub fn hang_up(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let state = std::mem::replace(&mut connection.state, State::Dead);
        if matches!(state, State::Dead) {
            return;
        }
        (connection.outbox, connection.unread) = Default::default();
        connection.charge.set(0);
        self.dead.push(key);
        if let Some(session) = state.session() {
            self.lose_connection(session, key, DisconnectReason::TransportLost);
        }
    }

    /// Closes a connection once what it has been given is written.
    pub(super) fn close_connection(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        if !matches!(connection.state, State::Closing | State::Lingering | State::Dead) {
            (connection.state, connection.unread) = (State::Closing, Vec::new());
            connection.charge.set(0);
            self.set_deadline(key, Some(self.now.after_ms(FAREWELL_MS)));
            self.release(key);
            self.touch(key);
        }
    }

    /// Has the connection written to in this turn.
    pub(super) fn touch(&mut self, key: usize) {
        if !std::mem::replace(&mut self.connections[key].dirty, true) {
            self.dirty.push_back(key);
        }
    }

    /// Has a held connection read again in the next turn.
    pub(super) fn release(&mut self, key: usize) {
        if self.connections.get(key).is_some_and(|connection| connection.held) {
            self.runnable.push(key);
        }
    }

    pub(super) fn set_deadline(&mut self, key: usize, deadline: Option<Time>) {
        let connection = &mut self.connections[key];
        connection.deadline = deadline;
        match deadline {
            Some(at) => self.timers.arm(&mut connection.alarm, Owner::Connection(key), at),
            None => self.timers.cancel(&mut connection.alarm, Owner::Connection(key)),
        }
    }

    pub(super) fn ring_connection(&mut self, key: usize) {
        let deadline = self.connections[key].deadline;
        self.set_deadline(key, None);
        let connection = &self.connections[key];
        match connection.state {
            _ if deadline.is_none_or(|at| at > self.now) => self.set_deadline(key, deadline),
            State::Head if !connection.unread.is_empty() => {
                self.refuse_and_close(
                    key,
                    Refusal::new(408, "the request head took longer than 10 s, which is the limit"),
                );
            }
            State::Post(_) => self.refuse_and_close(key, Refusal::new(408, "the body came slower than 1 KiB a second")),
            _ => self.hang_up(key),
        }
    }

    /// Frees the connections that died in this turn. Their keys stay taken until now, so no event finds a stranger.
    pub(super) fn bury(&mut self, transport: &mut impl Transport) {
        if self.dead.is_empty() {
            return;
        }
        for key in std::mem::take(&mut self.dead) {
            self.set_deadline(key, None);
            self.connections.remove(key);
            transport.close(key);
        }
        self.dirty.retain(|key| self.connections.contains(*key));
        self.runnable.retain(|key| self.connections.contains(*key));
    }

    /// Handles what it can of `input`, and tells how much that was.
    fn consume(&mut self, key: usize, input: &mut [u8]) -> usize {
        let mut used = 0;
        while !self.connections[key].held {
            let rest = &mut input[used..];
            let step = match self.connections[key].state {
                State::Post(_) => self.read_post(key, rest),
                _ if rest.is_empty() => None,
                State::Socket { session, .. } => self.read_frames(key, session, rest),
                State::Idle | State::Head if self.connections[key].outbox.is_empty() => self.read_head(key, rest),
                State::Closing | State::Lingering | State::Dead => Some(rest.len()),
                // A pipelined request waits for the answer to the one before it.
                _ => {
                    self.connections[key].held = true;
                    None
                }
            };
            self.end_acks();
            let Some(step) = step else { break };
            used += step;
        }
        used
    }
}
