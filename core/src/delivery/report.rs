//! Delivery's part of a snapshot.

use std::cmp::Reverse;

use super::lane::Lane;
use super::{Delivery, LaneId};
use crate::model::{ConsumerSnapshot, LaneSnapshot, Ledger, TopicStats};

impl Delivery {
    pub fn topic_stats(&self) -> Vec<TopicStats> {
        let gauges = |family: &super::FamilyState| TopicStats {
            concrete_topics: family.topics.len() as u64,
            spill_bytes: family.shelf.bytes.get() + family.journal_bytes,
            ..family.stats.clone()
        };
        let mut all: Vec<TopicStats> = self.families.iter().map(gauges).collect();
        for (_, lane) in &self.lanes {
            let (stats, (depth, bytes)) = (&mut all[self.topics[lane.topic].family], lane.load());
            stats.ledger.add(lane.account());
            stats.lanes += 1;
            stats.lanes_behind += u64::from(lane.queue.count > 0 || lane.backlog.is_some());
            stats.depth_max = stats.depth_max.max(depth.into());
            stats.bytes_max = stats.bytes_max.max(bytes);
        }
        all
    }

    /// The lanes whose oldest message has waited longest. `polling` tells that of a lane's client.
    pub fn worst_lanes(&self, limit: usize, polling: impl Fn(usize) -> bool) -> Vec<LaneSnapshot> {
        if limit == 0 {
            return Vec::new();
        }
        let rank =
            |(index, lane): (usize, &Lane)| (Reverse((self.lag_ms(lane), lane.waiting(), lane.ledger.lost)), index);
        let mut ranked: Vec<_> = self.lanes.iter().map(rank).collect();
        if limit < ranked.len() {
            ranked.select_nth_unstable(limit);
            ranked.truncate(limit);
        }
        ranked.sort_unstable();
        ranked.iter().map(|(_, index)| self.describe(&self.lanes[*index], &polling)).collect()
    }

    pub fn consumers(&self) -> Vec<ConsumerSnapshot> {
        // The journal lists the durable ones.
        let named = self.lanes.iter().filter(|(_, lane)| lane.cold.hold.is_none()).filter_map(|(_, lane)| {
            let info = &lane.cold.info;
            info.consumer.as_ref().map(|name| ConsumerSnapshot {
                namespace: info.namespace.to_string(),
                topic: info.topic.to_string(),
                principal: info.principal.as_deref().map(str::to_owned),
                consumer: name.to_string(),
                connected: lane.online,
                backlog: lane.waiting(),
            })
        });
        let mut consumers: Vec<_> = named.collect();
        consumers.sort_by_key(|consumer| Reverse(consumer.backlog));
        consumers
    }

    pub fn lane_ids(&self) -> Vec<LaneId> {
        self.lanes.iter().map(|(_, lane)| lane.id).collect()
    }

    fn describe(&self, lane: &Lane, polling: impl Fn(usize) -> bool) -> LaneSnapshot {
        let (info, window, backlog) = (&lane.cold.info, lane.window.as_deref(), lane.backlog.as_deref());
        LaneSnapshot {
            namespace: info.namespace.to_string(),
            topic: info.topic.to_string(),
            declared_topic: self.families[self.topics[lane.topic].family].stats.topic.clone(),
            client_id: info.client_id.to_string(),
            principal: info.principal.as_deref().map(str::to_owned),
            consumer: info.consumer.as_deref().map(str::to_owned),
            connected: lane.online,
            polling: lane.owner.is_some_and(polling),
            paused: lane.paused,
            window: window.map(|window| window.size),
            waiting_for_ack: lane.allowance() == 0,
            queued: lane.queued(),
            queued_bytes: lane.load().1,
            in_flight: window.map_or(0, |window| window.in_flight.max(window.unacked).into()),
            spilled: backlog.map_or(0, |backlog| backlog.count),
            spilled_bytes: backlog.map_or(0, |backlog| backlog.bytes),
            lag_ms: self.lag_ms(lane),
            retries: lane.cold.retries,
            ledger: lane.account(),
        }
    }

    fn lag_ms(&self, lane: &Lane) -> u64 {
        lane.oldest().map_or(0, |oldest| self.now.since(oldest).as_millis() as u64)
    }
}

impl Lane {
    fn account(&self) -> Ledger {
        Ledger { waiting: self.waiting(), ..self.ledger }
    }
}
