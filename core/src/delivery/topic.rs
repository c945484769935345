//! Concrete topics, and the families that they belong to.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::commits::Size;
use super::intake::Staged;
use super::log::{Log, Shelf};
use super::retained::Retained;
use super::{Delivery, LaneId};
use crate::config::{Routes, WireFormat};
use crate::model::TopicStats;

/// The state that a declared topic's concrete ones share.
#[derive(Debug)]
pub(super) struct FamilyState {
    pub namespace: Arc<str>,
    pub reliable: bool,
    pub durable: bool,
    /// Its messages pass through the journal, because it is durable or the server is in a cluster.
    pub journaled: bool,
    pub journal_bytes: u64,
    /// Its clients acknowledge by callback, so only the messages that carry one, and nothing is timed.
    pub by_callback: bool,
    /// The counters. Their ledger holds the lanes that have ended.
    pub stats: TopicStats,
    pub topics: HashMap<Arc<str>, usize>,
    pub consumers: usize,
    pub shelf: Rc<Shelf>,
    /// The bytes that the store has yet to write.
    pub unwritten: u64,
    pub congested: bool,
    /// While writes fail, the size that the logs had when that began.
    pub ceiling: Option<u64>,
    /// Where a new topic starts: past every topic that has gone, so that one which returns repeats no id.
    pub first_seq: u64,
}

#[derive(Debug, Default)]
pub(super) struct Topic {
    pub index: usize,
    pub family: usize,
    pub name: Arc<str>,
    pub next_seq: u64,
    pub lanes: Vec<LaneId>,
    /// Named lanes, by their address.
    pub consumers: HashMap<Arc<str>, LaneId>,
    pub staged: Option<Staged>,
    pub retained: Option<Box<Retained>>,
    pub log: Option<Box<Log>>,
    /// What is on its way through the journal.
    pub committing: Size,
    /// The bytes of messages for single lanes since the others' positions last moved past them.
    pub passed_over: u64,
}

impl FamilyState {
    pub fn new(routes: &Routes, index: usize) -> FamilyState {
        let family = &routes.families[index];
        let route = &routes.namespaces[family.namespace];
        FamilyState {
            namespace: route.path.clone(),
            reliable: family.reliable(),
            durable: family.policy.durable,
            journaled: family.policy.durable,
            journal_bytes: 0,
            by_callback: route.wire_format == WireFormat::SocketIoQueue,
            stats: TopicStats {
                namespace: route.path.to_string(),
                topic: family.declared.to_string(),
                overflow_action: family.policy.overflow_action.as_str().into(),
                reliable: family.reliable(),
                max_queued: family.policy.max_queued_messages_per_client.into(),
                lag_counts: vec![0; TopicStats::LAG_BOUNDS.len() + 1],
                ..TopicStats::default()
            },
            topics: HashMap::new(),
            consumers: 0,
            shelf: Rc::default(),
            unwritten: 0,
            congested: false,
            ceiling: None,
            first_seq: 1,
        }
    }
}

impl Delivery {
    pub(super) fn find_topic(&self, family: usize, name: &str) -> Option<usize> {
        // Publishes come in runs for one topic, which spares most of them the hash.
        let recent = self.staged.last().and_then(|index| self.topics.get(*index));
        let recent = recent.filter(|topic| topic.family == family && *topic.name == *name);
        recent.map(|topic| topic.index).or_else(|| self.families[family].topics.get(name).copied())
    }

    /// The topic of this name, which is made if need be.
    pub(super) fn open_topic(&mut self, family: usize, name: &str) -> usize {
        self.find_topic(family, name).unwrap_or_else(|| {
            let (state, name, index) = (&mut self.families[family], Arc::<str>::from(name), self.topics.vacant_key());
            state.topics.insert(name.clone(), index);
            self.topics.insert(Box::new(Topic { index, family, name, next_seq: state.first_seq, ..Topic::default() }))
        })
    }

    /// Forgets a pattern's topic if nothing refers to it.
    pub(super) fn release_topic(&mut self, index: usize) {
        let topic = &self.topics[index];
        let unused = topic.lanes.is_empty()
            && topic.staged.is_none()
            && topic.committing.messages == 0
            && topic.retained.as_ref().is_none_or(|retained| retained.is_empty())
            && topic.log.as_ref().is_none_or(|log| log.segments == 0);
        if unused && self.routes.families[topic.family].prefix().is_some() {
            let topic = self.topics.remove(index);
            let family = &mut self.families[topic.family];
            family.topics.remove(&topic.name);
            if !family.journaled {
                family.first_seq = family.first_seq.max(topic.next_seq);
            }
        }
    }
}
