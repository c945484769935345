//! What is known of one server, and the rows that it adds to the tables.

use std::collections::HashMap;

use streamfence::{LaneSnapshot, Snapshot, TopicStats};

use super::list::Row;
use crate::meter::{Flow, History, Meter};
use crate::text;
use crate::widgets::Lane;

/// Whether a server answers.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Link {
    Connecting,
    Up,
    /// `for_ms` is `None` if it has never answered.
    Lost {
        why: String,
        for_ms: Option<u64>,
    },
}

#[derive(Debug)]
pub(super) struct Watched {
    pub name: String,
    pub link: Link,
    /// Empty unless the link is up: old figures would pass for live ones.
    pub snapshot: Snapshot,
    answered_ms: Option<u64>,
    topics: HashMap<(String, String), (Meter, History<Flow>)>,
}

impl Watched {
    pub fn new(name: String) -> Watched {
        Watched {
            name,
            link: Link::Connecting,
            snapshot: Snapshot::default(),
            answered_ms: None,
            topics: HashMap::new(),
        }
    }

    pub fn take(&mut self, at_ms: u64, result: Result<Snapshot, String>) {
        match result {
            Ok(snapshot) => (self.link, self.snapshot, self.answered_ms) = (Link::Up, snapshot, Some(at_ms)),
            Err(why) => {
                let for_ms = self.answered_ms.map(|answered| at_ms.saturating_sub(answered));
                (self.link, self.snapshot) = (Link::Lost { why: text::clean(&why), for_ms }, Snapshot::default());
            }
        }
        let mut known = std::mem::take(&mut self.topics);
        for topic in &self.snapshot.topics {
            let (mut meter, mut history) = known.remove(&key(topic)).unwrap_or_default();
            meter.record(self.snapshot.uptime_ms, Flow::of([topic]));
            history.push(meter.rates());
            self.topics.insert(key(topic), (meter, history));
        }
    }

    pub fn history(&self, topic: &TopicStats) -> Option<&History<Flow>> {
        self.topics.get(&key(topic)).map(|(_, history)| history)
    }

    /// `label` tells this server's rows from those of the others.
    pub fn topic_rows(&self, server: usize, label: &str) -> impl Iterator<Item = TopicRow> {
        self.snapshot.topics.iter().map(move |stats| TopicRow {
            server,
            name: topic_name(label, &stats.namespace, &stats.topic),
            rates: self.topics.get(&key(stats)).map(|(meter, _)| meter.rates()).unwrap_or_default(),
            stats: stats.clone(),
        })
    }

    pub fn lane_rows(&self, server: usize, label: &str) -> impl Iterator<Item = LaneRow> {
        self.snapshot.lanes.iter().map(move |lane| LaneRow {
            server,
            client: text::clean(lane.consumer.as_ref().or(lane.principal.as_ref()).unwrap_or(&lane.client_id)),
            topic: topic_name(label, &lane.namespace, &lane.topic),
            lane: Lane::new(lane.clone(), &self.snapshot.topics),
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct TopicRow {
    pub server: usize,
    pub name: String,
    pub stats: TopicStats,
    pub rates: Flow,
}

impl Row for TopicRow {
    type Key = (usize, (String, String));

    fn key(&self) -> Self::Key {
        (self.server, key(&self.stats))
    }

    fn words(&self) -> String {
        format!("{} {}", self.name, self.stats.overflow_action)
    }

    fn worse(&self, other: &Self) -> std::cmp::Ordering {
        let trouble = |row: &Self| (row.rates.lost > 0.0, row.stats.lanes_behind, row.stats.lanes > 0);
        trouble(other).cmp(&trouble(self))
    }
}

#[derive(Clone, Debug)]
pub(super) struct LaneRow {
    pub server: usize,
    pub client: String,
    pub topic: String,
    pub lane: Lane,
}

impl Row for LaneRow {
    type Key = LaneKey;

    fn key(&self) -> LaneKey {
        lane_key(self.server, &self.lane.now)
    }

    fn words(&self) -> String {
        let Lane { now, action, .. } = &self.lane;
        let principal = now.principal.as_deref().unwrap_or_default();
        format!(
            "{} {} {} {principal} {action} {}",
            self.client,
            self.topic,
            now.client_id,
            self.lane.condition().label()
        )
    }

    fn worse(&self, other: &Self) -> std::cmp::Ordering {
        let trouble = |row: &Self| (row.lane.now.lag_ms, row.lane.now.ledger.waiting, row.lane.now.ledger.lost);
        trouble(other).cmp(&trouble(self))
    }
}

/// The server, the namespace, the topic and the lane's owner.
pub(super) type LaneKey = (usize, String, String, Option<String>, String);

/// A consumer's lane keeps its key when another connection takes it over.
pub(super) fn lane_key(server: usize, lane: &LaneSnapshot) -> LaneKey {
    let owner =
        if lane.consumer.is_some() { lane.principal.clone().unwrap_or_default() } else { lane.client_id.clone() };
    (server, lane.namespace.clone(), lane.topic.clone(), lane.consumer.clone(), owner)
}

fn key(topic: &TopicStats) -> (String, String) {
    (topic.namespace.clone(), topic.topic.clone())
}

fn topic_name(label: &str, namespace: &str, topic: &str) -> String {
    text::clean(&format!("{label}{namespace} {topic}"))
}
