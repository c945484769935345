//! The engine's figures.

use super::Engine;
use crate::model::Snapshot;

impl Engine {
    pub fn snapshot(&self, lanes: usize) -> Snapshot {
        let polling = |client: usize| self.clients[client].session.is_some_and(|key| self.sessions[key].is_polling());
        Snapshot {
            uptime_ms: self.now.since(self.started).as_millis() as u64,
            draining: self.drain.is_some(),
            ready: self.is_ready(),
            outbound_bytes: self.outbound.total(),
            inbound_bytes: self.inbound.total(),
            namespaces: self.namespaces.iter().map(|namespace| namespace.stats.clone()).collect(),
            topics: self.delivery.topic_stats(),
            lanes: self.delivery.worst_lanes(lanes, polling),
            ..Snapshot::default()
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.drain.is_none() && self.delivery.is_ready()
    }
}
