//! A lane's life: opening it, and its client coming and going.

use std::collections::VecDeque;
use std::sync::Arc;

use super::lane::{Cold, Lane, Transit};
use super::policy::coalesces;
use super::queue::Queue;
use super::{Delivery, LaneId};
use crate::model::{Alarm, ClientInfo, LaneInfo, Ledger, Notice, consumer_address};

impl Delivery {
    /// Opens a lane that has no client yet. It fails at `maxConsumers`.
    pub fn open(&mut self, family: usize, name: &str, client: &ClientInfo, consumer: Option<&str>) -> Option<LaneId> {
        if consumer.is_some() && self.families[family].consumers >= self.routes.families[family].policy.max_consumers {
            return None;
        }
        let index = self.open_topic(family, name);
        // What was published before the lane opened is not for it.
        self.seal_topic(index);
        let id = LaneId { index: self.lanes.vacant_key() as u32, serial: self.next_serial() as u32 };
        let topic = &mut *self.topics[index];
        let address =
            consumer.map_or_else(|| client.id.clone(), |name| consumer_address(client.principal.as_deref(), name));
        if consumer.is_some() {
            topic.consumers.insert(address.clone(), id);
            self.families[family].consumers += 1;
        }
        let info = LaneInfo {
            namespace: client.namespace.clone(),
            topic: topic.name.clone(),
            client_id: client.id.clone(),
            principal: client.principal.clone(),
            consumer: consumer.map(Arc::from),
        };
        self.lanes.insert(Lane {
            id,
            topic: index,
            slot: topic.lanes.len(),
            owner: None,
            online: false,
            paused: false,
            awake: false,
            doomed: false,
            claiming: false,
            ledger: Ledger::default(),
            transit: Transit::default(),
            window: None,
            reconnect: None,
            replay: 0..if topic.retained.is_some() { topic.next_seq } else { 0 },
            queue: Queue::default(),
            backlog: None,
            fresh: VecDeque::with_capacity(1),
            cold: Box::new(Cold { info, address, alarm: Alarm::default(), retries: 0, hold: None }),
        });
        topic.lanes.push(id);
        self.claim(id);
        Some(id)
    }

    pub fn find_consumer(&self, family: usize, topic: &str, principal: Option<&str>, name: &str) -> Option<LaneId> {
        self.topics[self.find_topic(family, topic)?].consumers.get(&consumer_address(principal, name)).copied()
    }

    /// Gives a lane that is not online to a client, which starts it unpaused with the window that it asks for.
    pub fn assign(&mut self, id: LaneId, owner: usize, client: &ClientInfo, window: Option<u32>) {
        self.announce_client(id, &client.id);
        self.with_lane(id, |lane, context| {
            (lane.owner, lane.paused, lane.cold.info.client_id) = (Some(owner), false, client.id.clone());
            lane.set_window(window, context);
            context.out.notify(|| Notice::Subscribe(lane.info()));
        });
    }

    pub fn set_window(&mut self, id: LaneId, window: u32) {
        self.with_lane(id, |lane, context| {
            lane.set_window(Some(window), context);
            lane.wake(context);
        });
    }

    /// Lets a lane send.
    pub fn resume(&mut self, id: LaneId) {
        let Some(index) = self.lane(id).filter(|lane| !lane.online && !lane.claiming).map(|lane| lane.topic) else {
            return;
        };
        self.seal_topic(index);
        self.with_lane(id, |lane, context| {
            if lane.reconnect.is_some() && context.topic.retained.is_some() {
                // Values that wait in the lane come anyway, and a replay must not put newer ones before them. A queue
                // that coalesces is out of order, so the replay goes past it and skips its keys.
                let stored = lane.backlog.iter().flat_map(|backlog| &backlog.parts).filter_map(|part| part.first_seq());
                let queued = lane.queue.runs().take_while(|_| !coalesces(context.policy));
                let waiting = queued.chain(&lane.fresh).map(|run| run.seq()).chain(stored);
                lane.replay = 0..waiting.min().unwrap_or(context.topic.next_seq);
            }
            (lane.online, lane.awake) = (true, false);
            lane.note_presence(context);
            lane.wake(context);
        });
        self.refill(id);
    }

    /// Stops a lane whose connection is gone or no longer trusted, and which had answered `pongs` pings.
    pub fn suspend(&mut self, id: LaneId, pongs: u64) {
        self.with_lane(id, |lane, context| {
            let unacked = lane.window.as_ref().and_then(|window| window.oldest()).map(|sent| sent.first.seq);
            let in_doubt = std::mem::take(&mut lane.transit).first_in_doubt(pongs).or(unacked);
            if !context.family.reliable {
                lane.reconnect = lane.reconnect.or(in_doubt);
            }
            lane.window.iter_mut().for_each(|window| window.rewind());
            lane.online = false;
            lane.note_presence(context);
        });
    }

    pub fn owner(&self, id: LaneId) -> Option<usize> {
        self.lane(id)?.owner
    }

    pub fn info(&self, id: LaneId) -> Option<&LaneInfo> {
        self.lane(id).map(|lane| &lane.cold.info)
    }

    /// A lane's window, and whether it is paused.
    pub fn flow(&self, id: LaneId) -> (Option<u32>, bool) {
        self.lane(id).map_or((None, false), |lane| (lane.window.as_ref().map(|window| window.size), lane.paused))
    }

    /// Whether a lane that is online has nothing more to send, and nothing to hear acknowledged.
    pub fn is_drained(&self, id: LaneId) -> bool {
        self.lane(id).is_none_or(|lane| !lane.online || (lane.waiting() == 0 && !lane.can_send()))
    }

    /// The bytes that a lane holds in memory.
    pub fn held_bytes(&self, id: LaneId) -> u64 {
        self.lane(id).map_or(0, |lane| lane.load().1)
    }
}
