//! The write phase of a turn. A lane drains only while its socket takes data.

use super::connection::State;
use super::{Engine, Outbox};

/// What is taken from a session's lanes for one write, give or take a message. What the socket refuses of it is beyond
/// any policy, so it is small.
const FILL: usize = 64 << 10;
/// The most that is added to that for a socket which will send it at once. One large write costs the kernel much less
/// than several.
const MAX_EXTRA: usize = 512 << 10;
/// How many writes one connection gets in a turn.
const MAX_WRITES: u32 = 64;
/// Outboxes that are filled together, with no system call between them to empty the caches.
pub(crate) const LOCAL_WAVE: usize = 64;
const LINGER_MS: u64 = 2_000;

/// The sockets, as the engine sees them.
pub(crate) trait Transport {
    /// How many jobs it likes to have at once. Past [`LOCAL_WAVE`] it is taken to write them side by side.
    fn wave(&self) -> usize;

    /// Writes what each socket takes of its outbox, and sets each job's result.
    fn write(&mut self, jobs: &mut Vec<WriteJob>);

    /// How many bytes the socket would send without waiting for its peer, or zero if that is not known.
    fn room(&mut self, connection: usize) -> usize;

    /// Whether the peer has taken some of a backlog in the kernel since this was last asked.
    fn is_moving(&mut self, connection: usize) -> bool;

    /// Ends our direction of the stream.
    fn finish(&mut self, connection: usize);

    fn close(&mut self, connection: usize);
}

#[derive(Debug)]
pub(crate) struct WriteJob {
    pub connection: usize,
    pub outbox: Outbox,
    /// Another write follows at once, so the kernel need not send a short segment.
    pub more: bool,
    pub result: Wrote,
    /// The session has more, whether or not this turn has time for it.
    unfinished: bool,
    writes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wrote {
    All,
    /// The socket is full, and will be reported when it is writable.
    Some,
    Nothing,
    Failed,
}

impl Engine {
    pub(super) fn flush(&mut self, transport: &mut impl Transport) {
        let (mut jobs, mut again, mut later) = (std::mem::take(&mut self.jobs), Vec::new(), Vec::new());
        loop {
            while jobs.len() < transport.wave()
                && let Some((key, writes)) = again.pop().or_else(|| self.dirty.pop_front().map(|key| (key, 0)))
            {
                jobs.extend(self.prepare(key, writes, transport));
                match jobs.last().filter(|job| job.connection == key) {
                    None => self.finish_writing(key, transport),
                    // One connection's writes go back to back, so that its peer is woken once.
                    Some(job) if job.more && transport.wave() <= LOCAL_WAVE => break,
                    Some(_) => {}
                }
            }
            if jobs.is_empty() {
                break;
            }
            transport.write(&mut jobs);
            // Every outbox goes back first, since a failed connection can make others of its session say goodbye.
            for job in &mut jobs {
                let connection = &mut self.connections[job.connection];
                (connection.outbox, connection.dirty) = (std::mem::take(&mut job.outbox), false);
            }
            for job in jobs.drain(..) {
                let key = job.connection;
                if self.conclude(&job, transport) && !std::mem::replace(&mut self.connections[key].dirty, true) {
                    if job.writes + 1 < MAX_WRITES { again.push((key, job.writes + 1)) } else { later.push(key) }
                }
            }
        }
        self.dirty.extend(later);
        self.jobs = jobs;
    }

    /// The next write for a connection, if it has anything to write.
    fn prepare(&mut self, key: usize, writes: u32, transport: &mut impl Transport) -> Option<WriteJob> {
        // A socket that was full must take its old bytes before more leave the lanes.
        let blocked = self.connections[key].blocked;
        let mut unfinished = blocked || self.fill(key, FILL);
        if unfinished && !blocked {
            let wanted = FILL + transport.room(key).min(MAX_EXTRA);
            unfinished = self.fill(key, wanted.saturating_sub(self.connections[key].outbox.len()));
        }
        let connection = &mut self.connections[key];
        // A write that was announced is made even if a lane had nothing after all, since the kernel waits for it.
        if matches!(connection.state, State::Dead) || (connection.outbox.is_empty() && !blocked && writes == 0) {
            connection.dirty = false;
            return None;
        }
        let (outbox, more) =
            (std::mem::take(&mut connection.outbox), unfinished && !blocked && writes + 1 < MAX_WRITES);
        Some(WriteJob { connection: key, outbox, more, result: Wrote::Nothing, unfinished, writes })
    }

    /// Acts on a write's result, and tells whether the connection should be written to again.
    fn conclude(&mut self, job: &WriteJob, transport: &mut impl Transport) -> bool {
        let key = job.connection;
        if job.result == Wrote::Failed {
            self.hang_up(key);
            return false;
        }
        let connection = &mut self.connections[key];
        let was_blocked = std::mem::replace(&mut connection.blocked, job.result != Wrote::All);
        if let Some(session) = connection.state.session().filter(|_| was_blocked && job.result != Wrote::Nothing) {
            self.sessions[session].heartbeat.moved = self.now;
        }
        if job.result == Wrote::All && connection.outbox.is_empty() {
            self.finish_writing(key, transport);
        }
        job.result == Wrote::All && job.unfinished
    }

    /// Does what waited for a connection's outbox to empty.
    fn finish_writing(&mut self, key: usize, transport: &mut impl Transport) {
        let connection = &mut self.connections[key];
        connection.pongs = 0;
        let (held, session) = (connection.held, connection.state.session());
        if let Some(state) = session.map(|session| &mut self.sessions[session]).filter(|it| it.connection == Some(key))
        {
            for (client, lane) in state.unwritten.drain(..) {
                self.delivery.written(lane, client);
            }
            if let Some(post) = state.post.filter(|_| state.has_room_for_replies()) {
                self.release(post);
            }
        }
        match self.connections[key].state {
            State::Answering { session, keep_alive } => {
                self.sessions[session].connection = None;
                self.finish_request(key, keep_alive);
                let state = &mut self.sessions[session];
                if state.ending.is_some() && state.replies.is_empty() {
                    state.ending = Some(self.now);
                    self.arm_session(session);
                }
            }
            State::Closing => {
                transport.finish(key);
                self.connections[key].state = State::Lingering;
                self.set_deadline(
                    key,
                    Some(self.now.after_ms(if self.drain.is_some() { LINGER_MS / 4 } else { LINGER_MS })),
                );
            }
            State::Poll { .. } => {}
            _ if held => self.release(key),
            _ => {}
        }
    }
}
