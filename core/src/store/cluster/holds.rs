//! This node's lanes, as far as the cluster needs to know them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::follower::Place;
use crate::model::LogName;

#[derive(Default)]
pub(super) struct Holds {
    pub all: BTreeMap<u64, Hold>,
    topics: HashMap<Arc<LogName>, Followed>,
}

pub(super) struct Hold {
    pub log: Arc<LogName>,
    pub address: Arc<str>,
    /// The id under which `publish_to` finds the lane.
    pub client: Option<Arc<str>>,
    /// Where the feed stood at the claim, once Redis has it. Only a later claim takes the consumer away.
    pub since: Option<Place>,
    /// The topic's next position at the claim.
    pub first_seq: u64,
    /// What Redis knows this claim of a durable consumer by.
    pub token: u64,
    /// Whether delivery has had its answer.
    pub answered: bool,
}

#[derive(Default)]
pub(super) struct Followed {
    /// The position after the last message that was passed on, or zero.
    pub next_seq: u64,
    /// The holds, by address.
    pub holds: BTreeMap<Arc<str>, u64>,
}

impl Holds {
    pub fn add(&mut self, hold: u64, log: Arc<LogName>, address: Arc<str>) {
        self.topics.entry(log.clone()).or_default().holds.insert(address.clone(), hold);
        self.all
            .insert(hold, Hold { log, address, client: None, since: None, first_seq: 0, token: 0, answered: false });
    }

    pub fn remove(&mut self, hold: u64) -> Option<Hold> {
        let held = self.all.remove(&hold)?;
        let topic = self.topics.get_mut(&held.log)?;
        if topic.holds.get(&held.address) == Some(&hold) {
            topic.holds.remove(&held.address);
        }
        if topic.holds.is_empty() {
            self.topics.remove(&held.log);
            if self.topics.len() < self.topics.capacity() / 8 {
                self.topics.shrink_to_fit();
            }
        }
        Some(held)
    }

    pub fn topic(&mut self, log: &LogName) -> Option<&mut Followed> {
        self.topics.get_mut(log)
    }

    /// The first position that a hold has not been given.
    pub fn next_seq(&self, held: &Hold) -> u64 {
        self.topics.get(&held.log).map_or(0, |topic| topic.next_seq).max(held.first_seq)
    }
}
