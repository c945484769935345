//! The server's figures at one moment. The metrics text and the dashboard are both drawn from these.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::GapReason;

/// Every counter and gauge of one server, with its worst lanes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Snapshot {
    /// How long the server has run.
    pub uptime_ms: u64,
    /// Whether it is shutting down.
    pub draining: bool,
    /// Whether it takes clients and publishes.
    pub ready: bool,
    /// The memory that waiting messages and replies pin.
    pub outbound_bytes: u64,
    /// The memory that partly received and unhandled input pins.
    pub inbound_bytes: u64,
    /// The whole process's resident memory, where the system tells.
    pub resident_bytes: Option<u64>,
    /// How many events the listener was too slow to be given.
    pub listener_events_dropped: u64,
    /// One entry for each namespace.
    pub namespaces: Vec<NamespaceStats>,
    /// One entry for each declared topic.
    pub topics: Vec<TopicStats>,
    /// As many lanes as were asked for, worst first.
    pub lanes: Vec<LaneSnapshot>,
}

/// The figures of one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct NamespaceStats {
    /// Its path.
    pub namespace: String,
    /// Clients that have connected.
    pub opened: u64,
    /// Clients that have disconnected.
    pub closed: u64,
    /// Clients that are away now and may resume.
    pub away: u64,
    /// Tokens that were refused.
    pub auth_rejected: u64,
    /// Attempts from addresses that had failed too often.
    pub auth_rate_limited: u64,
}

/// The figures of one declared topic, so of a pattern's whole family.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct TopicStats {
    /// The namespace.
    pub namespace: String,
    /// The name as declared.
    pub topic: String,
    /// The policy's `overflowAction`, such as `DROP_OLDEST`.
    pub overflow_action: String,
    /// Whether delivery is `AT_LEAST_ONCE`.
    pub reliable: bool,
    /// The policy's `maxQueuedMessagesPerClient`.
    pub max_queued: u64,
    /// Messages published.
    pub published: u64,
    /// Their payloads' bytes.
    pub bytes_published: u64,
    /// Publishes that came from clients.
    pub received: u64,
    /// Their payloads' bytes.
    pub bytes_received: u64,
    /// Times the policy acted, counted for each lane and each new message.
    pub overflows: u64,
    /// Messages sent again because their ack was late.
    pub retries: u64,
    /// Messages that went to disk, counted for each lane.
    pub spilled: u64,
    /// The sum over every lane that this topic has had.
    pub ledger: Ledger,
    /// The ledger's `lost`, by reason.
    pub losses: Losses,
    /// Concrete topics that hold memory now.
    pub concrete_topics: u64,
    /// Lanes now.
    pub lanes: u64,
    /// Lanes that hold a message back now.
    pub lanes_behind: u64,
    /// The most messages that one lane holds in memory.
    pub depth_max: u64,
    /// The most bytes that one lane holds in memory.
    pub bytes_max: u64,
    /// The size of the log.
    pub spill_bytes: u64,
    /// The size of the retained values.
    pub retained_bytes: u64,
    /// Deliveries by their time since publishing: one count for each of [`LAG_BOUNDS`](Self::LAG_BOUNDS), not
    /// cumulative, and a last one for all that took longer.
    pub lag_counts: Vec<u64>,
    /// The sum of those times, in microseconds.
    pub lag_sum_micros: u64,
}

impl TopicStats {
    /// The upper bounds of the buckets of [`lag_counts`](Self::lag_counts), in microseconds.
    pub const LAG_BOUNDS: &[u64] = &[
        250,
        500,
        1_000,
        2_500,
        5_000,
        10_000,
        25_000,
        50_000,
        100_000,
        250_000,
        500_000,
        1_000_000,
        2_500_000,
        5_000_000,
        10_000_000,
        30_000_000,
        60_000_000,
        300_000_000,
    ];

    pub(crate) fn record_lag(&mut self, lag: Duration, count: u64) {
        let micros = lag.as_micros() as u64;
        self.lag_counts[Self::LAG_BOUNDS.iter().take_while(|bound| **bound < micros).count()] += count;
        self.lag_sum_micros = self.lag_sum_micros.wrapping_add(micros.wrapping_mul(count));
    }
}

/// The account of a lane: `offered = delivered + superseded + lost + waiting`, at all times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Ledger {
    /// Messages that were for the lane.
    pub offered: u64,
    /// Those acknowledged on a reliable lane, or written on any other.
    pub delivered: u64,
    /// Those replaced by a newer value.
    pub superseded: u64,
    /// Those that will never arrive.
    pub lost: u64,
    /// Those in memory, on disk or awaiting a reliable ack. This is counted from what the lane holds.
    pub waiting: u64,
}

impl Ledger {
    /// Whether every message is accounted for.
    pub fn balances(&self) -> bool {
        self.offered == self.delivered + self.superseded + self.lost + self.waiting
    }

    pub(crate) fn add(&mut self, other: Ledger) {
        self.offered += other.offered;
        self.delivered += other.delivered;
        self.superseded += other.superseded;
        self.lost += other.lost;
        self.waiting += other.waiting;
    }
}

/// Lost messages, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Losses {
    /// See [`GapReason::Dropped`].
    pub dropped: u64,
    /// See [`GapReason::Rejected`].
    pub rejected: u64,
    /// See [`GapReason::RetryExhausted`].
    pub retry_exhausted: u64,
    /// See [`GapReason::SpillLimit`].
    pub spill_limit: u64,
    /// Those that a lane held when it ended.
    pub closed: u64,
}

impl Losses {
    /// The counter for a gap's reason, or for an ending lane if there is no gap.
    pub(crate) fn of(&mut self, reason: Option<GapReason>) -> &mut u64 {
        match reason {
            Some(GapReason::Dropped) => &mut self.dropped,
            Some(GapReason::Rejected) => &mut self.rejected,
            Some(GapReason::RetryExhausted) => &mut self.retry_exhausted,
            Some(GapReason::SpillLimit) => &mut self.spill_limit,
            Some(GapReason::Reconnect | GapReason::Unknown) | None => &mut self.closed,
        }
    }
}

/// The state of one lane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct LaneSnapshot {
    /// The namespace.
    pub namespace: String,
    /// The concrete topic.
    pub topic: String,
    /// The topic as declared, which names its [`TopicStats`].
    pub declared_topic: String,
    /// The id of the client that has the lane, or last had it.
    pub client_id: String,
    /// Who subscribed.
    pub principal: Option<String>,
    /// The consumer's name, if the lane has one.
    pub consumer: Option<String>,
    /// Whether the client is connected.
    pub connected: bool,
    /// Whether it is on long-polling.
    pub polling: bool,
    /// Whether it has paused the lane.
    pub paused: bool,
    /// The most messages that it may leave unacknowledged.
    pub window: Option<u32>,
    /// Whether the window is full, so that the lane waits for an ack.
    pub waiting_for_ack: bool,
    /// Messages in memory that wait to be sent.
    pub queued: u64,
    /// The bytes that count toward the lane's limit.
    pub queued_bytes: u64,
    /// Messages sent and not acknowledged.
    pub in_flight: u64,
    /// Messages that wait in the log.
    pub spilled: u64,
    /// Their bytes.
    pub spilled_bytes: u64,
    /// The age of the oldest message that is not delivered.
    pub lag_ms: u64,
    /// Messages sent again because their ack was late.
    pub retries: u64,
    /// The lane's account.
    pub ledger: Ledger,
}

/// A named consumer and its backlog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ConsumerSnapshot {
    /// The namespace.
    pub namespace: String,
    /// The concrete topic.
    pub topic: String,
    /// Whose it is.
    pub principal: Option<String>,
    /// Its name.
    pub consumer: String,
    /// Whether a client has it now.
    pub connected: bool,
    /// Messages that it has yet to receive or acknowledge.
    pub backlog: u64,
}
