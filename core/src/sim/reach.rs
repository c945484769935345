//! Which cases a random run has come to.

use std::collections::{BTreeSet, HashMap};

use super::draw::OUTCOMES;
use super::history::History;
use super::peer::Peer;
use super::world::World;
use crate::model::{Notice, OverflowAction};

#[derive(Default)]
pub(super) struct Reach {
    pub cases: BTreeSet<String>,
}

impl Reach {
    pub fn note(&mut self, case: &str, reached: bool) {
        self.cases.extend(reached.then(|| case.to_owned()));
    }

    /// Notes each action, control, reason for leaving and reason for a gap under its own name.
    pub fn note_run(&mut self, world: &World, peers: &[Peer]) {
        let (mut left, mut holders, window) = (HashMap::new(), HashMap::new(), world.spec.resume_window_ms);
        for (at, notice) in &world.notices {
            match notice {
                Notice::Overflow(overflow) => self.note(&format!("{:?}", overflow.action), true),
                Notice::Control(control) => self.note(&format!("{:?}", control.action), true),
                Notice::Retry(_) => self.note("retry", true),
                Notice::Undelivered { .. } => self.note("undelivered", true),
                Notice::Connect(client) => {
                    left.remove(&client.id);
                    self.note("recovered", client.recovered);
                }
                Notice::Disconnect(client, reason) => {
                    left.insert(&client.id, at);
                    self.note(&format!("{reason:?}"), true);
                }
                Notice::Subscribe(lane) if lane.consumer.is_some() => {
                    let holder = holders.insert((&lane.topic, &lane.principal, &lane.consumer), &lane.client_id);
                    self.note("takeover", holder.is_some_and(|id| *id != lane.client_id && !left.contains_key(id)));
                }
                Notice::Unsubscribe(lane) => {
                    holders.remove(&(&lane.topic, &lane.principal, &lane.consumer));
                    let away = left.get(&lane.client_id).map_or(0, |since| at - *since);
                    let action = world.policy(&lane.namespace, &lane.topic).overflow_action;
                    let unforced = lane.consumer.is_some() && action != OverflowAction::Disconnect;
                    self.note(if away < window { "evicted" } else { "expired" }, away > 0 && unforced);
                }
                _ => {}
            }
        }
        for ((_, _, topic), reception) in peers.iter().flat_map(|peer| &peer.receptions) {
            self.note("outcome", topic == OUTCOMES && !reception.packets.is_empty());
            self.cases.extend(reception.packets.iter().filter_map(|it| it.body["reason"].as_str()).map(str::to_owned));
        }
    }

    pub fn note_history(&mut self, history: &History) {
        self.note("waited", history.overtaken);
        for lane in history.lanes.iter().filter(|lane| lane.name.1 != OUTCOMES) {
            let packets = lane.channels.iter().flat_map(|(_, packets)| packets);
            for seq in packets.filter_map(|packet| packet.body["metadata"]["seq"].as_u64()) {
                self.note("retained", lane.offered.binary_search(&seq).is_err());
                self.note("direct", history.topics[&lane.name].get(&seq).is_some_and(|it| it.post.client.is_some()));
            }
        }
    }
}
