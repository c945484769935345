//! The two limits on the memory that all clients together may pin, and giving memory back after a peak.

use std::cmp::Reverse;

use super::Engine;
use super::connection::State;
use super::logbook::Subject;
use crate::model::{Charge, DisconnectReason, Time};
use crate::protocol::http::Refusal;
use crate::protocol::websocket::{Closing, code};

const INBOUND: &str = "this client held the most input when the server reached maxInboundBufferBytes";
const OUTBOUND: &str = "this client held the most output when the server reached maxOutboundBufferBytes";

const RELEASE_DELAY_MS: u64 = 1000;

/// The most that has been held since memory was last given back.
#[derive(Debug, Default)]
pub(super) struct Peak {
    entries: usize,
    bytes: u64,
    /// Asking the allocator for its free pages takes a while, so it waits for the fall to end.
    pub release_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Connection(usize),
    Session(usize),
}

impl Engine {
    pub(super) fn enforce_inbound_limit(&mut self) {
        let limit = self.spec.max_inbound_buffer_bytes;
        if self.inbound.total() <= limit {
            return;
        }
        let connections = self.connections.iter().map(|(key, it)| (it.charge.bytes(), Holder::Connection(key)));
        let backlogs = self.sessions.iter().map(|(key, session)| {
            let handshakes = session.clients.iter().filter_map(|client| self.clients[*client].probation.as_ref());
            let charges = handshakes.map(|it| &it.charge).chain(session.backlog.as_ref().map(|it| &it.charge));
            (charges.map(Charge::bytes).sum(), Holder::Session(key))
        });
        for holder in largest_first(connections.chain(backlogs)) {
            if self.inbound.total() <= relieved(limit) {
                return;
            }
            let closing = Closing::new(code::TRY_LATER, INBOUND);
            match holder {
                Holder::Session(key) => self.break_off(key, closing),
                Holder::Connection(key) => match self.connections[key].state {
                    State::Head | State::Post(_) => self.refuse_and_close(key, Refusal::new(503, INBOUND)),
                    State::Socket { session, .. } => self.break_off(session, closing),
                    _ => self.hang_up(key),
                },
            }
        }
    }

    pub(super) fn enforce_outbound_limit(&mut self) {
        let (meter, limit) = (&self.outbound, self.spec.max_outbound_buffer_bytes);
        if meter.total() <= limit {
            return;
        }
        let meter = meter.clone();
        let line =
            format_args!("maxOutboundBufferBytes is reached; clients that are away go first, then the largest holder");
        self.logbook.warn(Subject::Limit, self.now, line);
        for (_, key) in self.away.clone() {
            if meter.total() > relieved(limit) && self.held_by_client(key) > 0 {
                self.forget(key);
            }
        }
        let sessions = self.sessions.iter().map(|(key, session)| {
            let lanes: u64 = session.clients.iter().map(|client| self.held_by_client(*client)).sum();
            let outbox = session.connection.map_or(0, |key| self.connections[key].outbox.len() as u64);
            (lanes + outbox + session.replies.bytes() + session.events.bytes(), Holder::Session(key))
        });
        let closing = self.connections.iter().filter(|(_, connection)| connection.state.session().is_none());
        let closing = closing.map(|(key, connection)| (connection.outbox.len() as u64, Holder::Connection(key)));
        for holder in largest_first(sessions.chain(closing)) {
            match holder {
                _ if meter.total() <= relieved(limit) => return,
                Holder::Session(key) => self.shed(key),
                Holder::Connection(key) => self.hang_up(key),
            }
        }
    }

    /// Gives back the memory of tables once they have mostly emptied.
    pub(super) fn shrink_tables(&mut self) {
        let size = self.connections.len() + self.clients.len() + self.delivery.population();
        let (peak, bytes) = (&mut self.peak, self.inbound.total() + self.outbound.total());
        (peak.entries, peak.bytes) = (peak.entries.max(size), peak.bytes.max(bytes));
        let emptied = peak.entries > 4096 && size < peak.entries / 4 || peak.entries > 64 && size < 16;
        if emptied && peak.entries > 256 || peak.bytes > 32 << 20 && bytes < peak.bytes / 4 {
            peak.bytes = bytes;
            peak.release_at.get_or_insert(self.now.after_ms(RELEASE_DELAY_MS));
        }
        if emptied {
            peak.entries = size;
            self.connections.shrink_to_fit();
            self.sessions.shrink_to_fit();
            self.clients.shrink_to_fit();
            self.clients_by_id.shrink_to_fit();
            self.polling.shrink_to_fit();
            self.upgraded.shrink_to_fit();
            self.delivery.shrink();
        }
    }

    /// Whether so much has been freed that the allocator should hand it back to the system.
    pub fn take_release(&mut self) -> bool {
        self.peak.release_at.take_if(|at| *at <= self.now).is_some()
    }

    /// Ends a session and all that it pins.
    fn shed(&mut self, key: usize) {
        let (clients, connection) = (self.sessions[key].clients.clone(), self.sessions[key].connection);
        self.sessions[key].replies.clear();
        for &client in &clients {
            self.dismiss_slow(client, OUTBOUND, None);
            if self.clients.contains(client) {
                self.forget(client);
            }
        }
        self.close_session(key, Closing::new(code::TRY_LATER, OUTBOUND), DisconnectReason::SlowConsumer);
        if let Some(connection) = connection.filter(|key| self.connections[*key].blocked) {
            self.hang_up(connection);
        }
    }

    fn held_by_client(&self, key: usize) -> u64 {
        self.clients[key].lanes.iter().map(|held| self.delivery.held_bytes(held.lane)).sum()
    }
}

/// Shedding goes a little below the limit, so that the search for holders is not repeated in every turn.
fn relieved(limit: u64) -> u64 {
    limit - limit / 16
}

fn largest_first(holders: impl Iterator<Item = (u64, Holder)>) -> Vec<Holder> {
    let mut holders: Vec<_> = holders.filter(|(bytes, _)| *bytes > 0).collect();
    holders.sort_unstable_by_key(|holder| Reverse(*holder));
    holders.into_iter().map(|(_, holder)| holder).collect()
}
