//! How a lane is doing, in a word, a bar, a sentence and a sum.

use ratatui::prelude::*;
use streamfence::{LaneSnapshot, Ledger, TopicStats};

use super::{flow, gauge};
use crate::{text, theme};

/// A lane's figures, with the parts of its policy that give them meaning.
#[derive(Clone, Debug, Default)]
pub struct Lane {
    /// The figures.
    pub now: LaneSnapshot,
    /// The policy's `overflowAction`.
    pub action: String,
    /// The policy's `maxQueuedMessagesPerClient`.
    pub limit: u64,
    /// Whether delivery is `AT_LEAST_ONCE`.
    pub reliable: bool,
}

/// A lane's state, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// Nothing is held back.
    KeepingUp,
    /// The client asked for a pause.
    Paused,
    /// Messages wait in memory, or for an ack that is long in coming.
    Behind,
    /// The client is gone, and may resume.
    Away,
    /// Messages wait on disk.
    Spilling,
    /// The lane is at its limit.
    Full,
}

impl Condition {
    /// A word or two.
    pub fn label(self) -> &'static str {
        match self {
            Self::KeepingUp => "keeping up",
            Self::Paused => "paused",
            Self::Behind => "behind",
            Self::Away => "away",
            Self::Spilling => "spilling",
            Self::Full => "full",
        }
    }

    /// Its colour.
    pub fn style(self) -> Style {
        match self {
            Self::KeepingUp => theme::GOOD,
            Self::Paused | Self::Behind | Self::Away => theme::WARN,
            Self::Spilling => theme::DISK,
            Self::Full => theme::BAD,
        }
    }
}

impl Lane {
    /// Joins a lane to its topic, which is among `topics`.
    pub fn new(now: LaneSnapshot, topics: &[TopicStats]) -> Lane {
        match topics.iter().find(|topic| topic.topic == now.declared_topic && topic.namespace == now.namespace) {
            Some(topic) => {
                Lane { now, action: topic.overflow_action.clone(), limit: topic.max_queued, reliable: topic.reliable }
            }
            None => Lane { now, ..Lane::default() },
        }
    }

    /// The messages that count toward the lane's limit.
    pub fn depth(&self) -> u64 {
        self.now.queued.saturating_add(if self.reliable { self.now.in_flight } else { 0 })
    }

    /// How the lane is doing.
    pub fn condition(&self) -> Condition {
        let lane = &self.now;
        match () {
            _ if !lane.connected => Condition::Away,
            _ if lane.paused => Condition::Paused,
            _ if lane.spilled > 0 => Condition::Spilling,
            _ if self.is_full() => Condition::Full,
            _ if lane.queued > 0 || (lane.waiting_for_ack && lane.lag_ms >= 1000) => Condition::Behind,
            _ => Condition::KeepingUp,
        }
    }

    /// A bar of how full the lane is, in `width` cells. The last is a `+` when there is more on disk.
    pub fn gauge(&self, width: u16) -> Vec<Span<'static>> {
        let style = self.condition().style();
        let spilling = self.now.spilled > 0;
        let depth = if spilling || self.is_full() { u64::MAX } else { self.depth() };
        let mut bar = gauge(depth, self.limit, width.saturating_sub(1), style);
        bar.push(Span::styled(if spilling { "+" } else { " " }, style.bold()));
        bar
    }

    /// Why the lane is behind, and what the server does about it.
    pub fn explain(&self) -> String {
        let lane = &self.now;
        let cause = match self.condition() {
            Condition::KeepingUp => return "The client takes each message as it comes.".into(),
            Condition::Away => "The client is away",
            Condition::Paused => "The client has paused",
            _ if lane.waiting_for_ack => "The client is slow to acknowledge",
            _ if lane.polling => "The client polls too slowly",
            _ => "The client reads too slowly",
        };
        let effect = match (self.action.as_str(), self.is_full()) {
            _ if lane.spilled > 0 => "the excess waits on disk, in order",
            ("COALESCE", _) => "new values replace old ones by key",
            ("SNAPSHOT_ONLY", _) => "only the newest message is kept",
            ("REJECT_NEW", true) => "its full lane refuses new messages",
            ("DROP_OLDEST", true) => "its full lane drops the oldest",
            ("DISCONNECT", true) => "it is about to be disconnected",
            _ => "messages wait in its lane",
        };
        format!("{cause}, so {effect}.")
    }

    /// A lane at its limit dips below it each time the client takes a message, and should not flicker.
    fn is_full(&self) -> bool {
        self.limit > 0 && self.now.queued > 0 && self.depth() >= self.limit - self.limit / 8
    }
}

/// A ledger as a sum, `offered = delivered + …`, in as many lines as `width` calls for.
pub fn equation(ledger: &Ledger, width: u16) -> Vec<Line<'static>> {
    let term = |sign: &'static str, value: u64, name: &str, style: Style| {
        let style = if value == 0 { theme::MUTED } else { style };
        vec![Span::styled(sign, theme::MUTED), Span::styled(format!("{} {name}", text::count(value)), style)]
    };
    let mut terms = vec![
        term("", ledger.offered, "offered", theme::PLAIN),
        term(if ledger.balances() { "= " } else { "≠ " }, ledger.delivered, "delivered", theme::GOOD),
    ];
    if ledger.superseded > 0 {
        terms.push(term("+ ", ledger.superseded, "superseded", theme::REPLACED));
    }
    terms.extend([term("+ ", ledger.lost, "lost", theme::BAD), term("+ ", ledger.waiting, "waiting", theme::WARN)]);
    flow(terms, " ", width)
}
