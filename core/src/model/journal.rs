//! What delivery asks of the journal, and what it hears back.
//!
//! The journal is the log of durable and clustered topics, on files or in Redis. Unlike the spill log it outlives the
//! server, so it numbers the messages itself and keeps the consumers. Delivery offers a batch only when the journal
//! hands it back, and has a lane for a durable consumer only while it holds that consumer.

use std::sync::Arc;

use super::{Batch, ConsumerSnapshot, LogName, MessageId, PublishError, Reply, SegmentId, Span, Time};

#[derive(Debug)]
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "some of these are for a cluster"))]
pub(crate) enum JournalRequest {
    Commit(Commit),
    /// Takes a durable consumer, creating it if need be. Delivery names it by `hold` from then on. In a cluster,
    /// every lane is claimed.
    Claim {
        hold: u64,
        log: Arc<LogName>,
        address: Arc<str>,
    },
    /// Tells the cluster which client has the lane, so that any node can publish to it.
    Assign {
        hold: u64,
        client: Arc<str>,
    },
    /// A durable lane's client has lost its connection, or is back. The lane stays meanwhile.
    Presence {
        hold: u64,
        connected: bool,
    },
    /// This takes effect only after the outcomes that were sent before it are stored.
    Advance {
        hold: u64,
        position: Position,
    },
    /// Lets go of a consumer, which keeps its backlog.
    Release {
        hold: u64,
        away_since: Time,
    },
    /// Ends a consumer. Its backlog comes back as [`JournalReply::Ended`].
    End {
        hold: u64,
    },
    /// Delivery has reported an ended consumer's backlog, which may now go.
    Forget {
        ended: u64,
    },
    /// Answers with `others` and the durable consumers, largest backlog first.
    List {
        others: Vec<ConsumerSnapshot>,
        reply: Reply<Vec<ConsumerSnapshot>>,
    },
    /// Ends a consumer, whoever holds it.
    Remove {
        log: Arc<LogName>,
        address: Arc<str>,
        reply: Reply<bool>,
    },
    /// Answers [`JournalReply::Turn`].
    More,
}

#[derive(Debug)]
pub(crate) struct Commit {
    pub ticket: u64,
    pub log: Arc<LogName>,
    /// The journal sets its epoch and position.
    pub batch: Batch,
    /// The client of another node that the batch is for. Its lane's address becomes the batch's audience.
    #[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a cluster has other nodes"))]
    pub client: Option<Arc<str>>,
    /// Outcomes have no publisher who could try again, so they are never refused, only delayed.
    pub is_outcome: bool,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "some of these come from a cluster"))]
pub(crate) enum JournalReply {
    /// A batch is stored, and is the next of its topic.
    Arrived {
        log: Arc<LogName>,
        batch: Arc<Batch>,
        /// Absent if another node published it.
        ticket: Option<u64>,
        /// The hold of its audience, if it has one and that is here.
        target: Option<u64>,
        /// How many consumers will get it, where that is known.
        consumers: Option<u64>,
    },
    /// A batch is stored, but this node's lanes get it later or miss it.
    Stored {
        ticket: u64,
        first: MessageId,
    },
    Refused {
        ticket: u64,
        error: PublishError,
    },
    /// The consumer is stored. Its backlog ends where the next arrival begins.
    Claimed {
        hold: u64,
        result: Result<Claim, String>,
    },
    /// The consumer is no longer delivery's: somebody else has claimed it, or it was removed.
    Revoked {
        hold: u64,
        replaced: bool,
    },
    /// These messages will never be delivered. With no address, they waited in vain for a first consumer.
    Ended {
        ended: u64,
        log: Arc<LogName>,
        address: Option<Arc<str>>,
        backlog: Vec<Stretch>,
    },
    /// What a family's messages now take.
    Usage {
        family: usize,
        bytes: u64,
    },
    /// Messages from `seq` on never reached this node, and cannot be had any more.
    Missed {
        hold: u64,
        seq: u64,
        count: Option<u64>,
    },
    /// Durable messages never reached this node, and wait in the log.
    Extended {
        hold: u64,
        backlog: Vec<Stretch>,
    },
    /// All of the cluster's retained values, oldest first.
    Retained(Vec<(Arc<LogName>, Batch)>),
    /// That was enough for one turn. No more arrives until delivery asks.
    Turn,
    /// Redis has gone away, for the reason given, or is back.
    Outage(Option<String>),
}

#[derive(Debug, Default)]
pub(crate) struct Claim {
    /// Whether the consumer was there before.
    pub resumed: bool,
    pub position: Position,
    pub backlog: Vec<Stretch>,
}

/// What a consumer has settled: every message before `next`, except those in `open`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub next: u64,
    /// Ascending, and no longer than a window. It is empty while acks come in order.
    pub open: Vec<u64>,
}

impl Position {
    pub fn at(next: u64) -> Position {
        Position { next, open: Vec::new() }
    }

    /// The first message that is still needed.
    pub fn floor(&self) -> u64 {
        self.open.first().copied().unwrap_or(self.next)
    }
}

/// Part of a backlog: `count` messages, the last of which is just before `end_seq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stretch {
    pub first_seq: u64,
    pub end_seq: u64,
    pub count: u64,
    /// An estimate.
    pub bytes: u64,
}

impl Span {
    /// Some of a journal's messages. To its readers, a journal is one segment.
    pub fn of_journal(log: &Arc<LogName>, audience: &Arc<str>, seqs: std::ops::Range<u64>) -> Span {
        let segment = SegmentId { log: log.clone(), number: 0 };
        Span { segment, first_seq: seqs.start, end_seq: seqs.end, audience: audience.clone() }
    }
}

/// A consumer's address. It cannot be mistaken for a client's id or for another principal's consumer. Journals store
/// it, so its form is fixed.
pub(crate) fn consumer_address(principal: Option<&str>, name: &str) -> Arc<str> {
    serde_json::json!([principal, name]).to_string().into()
}

/// The principal and the name in a consumer's address.
pub(crate) fn parse_consumer_address(address: &str) -> Option<(Option<String>, String)> {
    serde_json::from_str(address).ok()
}
