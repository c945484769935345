//! Draining: each session is closed once its clients have all that was queued for them.

use super::connection::State;
use super::{Engine, Transport};
use crate::model::{DisconnectReason, ShutdownReport, Time};
use crate::protocol::websocket::{Closing, code};

const CHECK_MS: u64 = 5;
const COMMIT_GRACE_MS: u64 = 1000;
const GOODBYE: Closing = Closing::new(code::GOING_AWAY, "the server is shutting down");

#[derive(Debug)]
pub(super) struct Drain {
    pub next_check: Time,
    pub report: ShutdownReport,
    deadline: Time,
}

impl Engine {
    /// Whether new connections are wanted. While draining, they are for sessions that still poll.
    pub fn is_accepting(&self) -> bool {
        self.drain.is_none() || !self.polling.is_empty()
    }

    pub fn is_drained(&self) -> bool {
        let idle = self.connections.is_empty() && self.sessions.is_empty() && self.publishes.is_empty();
        // A publish that the journal has may be delivered, so its publisher should not be told that it failed.
        let grace_ms = if self.publishes.is_empty() { 0 } else { COMMIT_GRACE_MS };
        self.drain.as_ref().is_some_and(|drain| idle || self.now >= drain.deadline.after_ms(grace_ms))
    }

    /// Ends every session and lane, and tells what was left in them.
    pub fn stop(&mut self, transport: &mut impl Transport) -> ShutdownReport {
        self.begin_drain();
        for key in self.sessions.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            self.close_session(key, GOODBYE, DisconnectReason::Shutdown);
        }
        self.end(transport);
        while let Some(&(_, key)) = self.away.first() {
            self.forget(key);
        }
        self.delivery.lane_ids().into_iter().for_each(|lane| self.end_lane(lane));
        // The journal has yet to hear the last outcomes and positions.
        self.delivery.seal();
        self.drain.as_ref().map(|drain| drain.report).unwrap_or_default()
    }

    pub(super) fn begin_drain(&mut self) {
        // The rest of the time is for joining threads and removing files.
        let allowed = self.spec.shutdown_drain_ms - (self.spec.shutdown_drain_ms / 5).min(300);
        let (next_check, deadline) = (self.now, self.now.after_ms(allowed));
        self.drain.get_or_insert(Drain { next_check, deadline, report: ShutdownReport::default() });
    }

    pub(super) fn close_drained(&mut self) {
        let Some(drain) = self.drain.as_mut().filter(|drain| drain.next_check <= self.now) else { return };
        drain.next_check = self.now.after_ms(CHECK_MS);
        if !self.publishes.is_empty() || self.delivery.deadline().is_some_and(|at| at <= self.now) {
            return;
        }
        let drained = self.sessions.iter().filter(|(_, session)| {
            let mut lanes = session.clients.iter().flat_map(|client| &self.clients[*client].lanes);
            session.replies.is_empty()
                && session.events.is_empty()
                // Only its next poll shows that a client has the last answer, which a refused POST would make it drop.
                && !(session.is_polling() && session.carried_data)
                && session.connection.is_none_or(|key| self.connections[key].outbox.is_empty())
                && lanes.all(|held| self.delivery.is_drained(held.lane))
        });
        for key in drained.map(|(key, _)| key).collect::<Vec<_>>() {
            self.close_session(key, GOODBYE, DisconnectReason::Shutdown);
        }
        if self.polling.is_empty() {
            let unused = self
                .connections
                .iter()
                .filter(|(_, it)| matches!(it.state, State::Idle | State::Head) && it.outbox.is_empty());
            unused.map(|(key, _)| key).collect::<Vec<_>>().into_iter().for_each(|key| self.hang_up(key));
        }
    }
}
