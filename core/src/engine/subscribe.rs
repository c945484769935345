//! Which lanes a client has: subscribing, taking a consumer over, and letting lanes flow.

use serde::Serialize;

use super::Engine;
use super::client::Subscription;
use super::dispatch::{Halt, Wait};
use crate::auth::{self, Access, Identity};
use crate::delivery::LaneId;
use crate::model::{ClientInfo, ConsumerSnapshot, ErrorCode, Reply};

pub(super) const REPLACED: &str = "a newer connection has taken this consumer over";
pub(super) const REMOVED: &str = "an operator removed this consumer";

/// How long after its handshake a polling session may still be about to upgrade.
const UPGRADE_GRACE_MS: u64 = 2_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Subscribe<'a> {
    pub topic: &'a str,
    pub token: Option<&'a str>,
    pub window: Option<u32>,
    pub consumer: Option<&'a str>,
}

#[derive(Serialize)]
struct Subscribed<'a> {
    topic: &'a str,
    resumed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<u32>,
}

impl Engine {
    pub(super) fn subscribe(&mut self, key: usize, request: Subscribe, callback: Option<u64>) -> Result<(), Halt> {
        let Subscribe { topic, token, .. } = request;
        let family = self.family_of(key, topic)?;
        self.check_transport(key, family)?;
        let identity = self.authorize(key, family, topic, token, Access::Subscribe)?;
        let (lane, resumed) = match self.clients[key].position(topic) {
            Ok(index) => (self.resubscribe(key, index, request, identity)?, true),
            Err(_) => self.add_lane(key, family, request, identity)?,
        };
        self.confirm(key, lane, resumed, callback);
        Ok(())
    }

    pub(super) fn send_subscribed(&mut self, key: usize, lane: LaneId, resumed: bool, callback: Option<u64>) {
        let Some(topic) = &self.delivery.info(lane).map(|lane| lane.topic.clone()) else { return };
        self.answer(key, "subscribed", &Subscribed { topic, resumed, window: self.delivery.flow(lane).0 }, callback);
    }

    /// Gives a `SOCKET_IO_QUEUE` client the namespace's one lane, if it may have it.
    pub(super) fn subscribe_to_queue(&mut self, key: usize, family: usize) {
        let (client, declared) = (&self.clients[key], &self.routes.families[family]);
        let (topic, identity) = (declared.declared.clone(), client.proof.as_ref().map(|proof| proof.identity.clone()));
        let result = if !client.lanes.is_empty() {
            Ok(())
        } else if auth::may_use(identity.as_ref(), &client.info.namespace, declared, &topic, Access::Subscribe) {
            let request = Subscribe { topic: &topic, token: None, window: None, consumer: None };
            self.add_lane(key, family, request, identity).map(drop)
        } else {
            identity
                .map_or(Ok(()), |_| Err(Halt::refuse(ErrorCode::AuthRejected, "the token does not cover this queue")))
        };
        if let Err(Halt::Refuse(code, message)) = result {
            self.send_error(key, code, &message, None, None);
        }
    }

    /// Ends a client's lane. One that is held for want of a token is not the client's to end.
    pub(super) fn unsubscribe(&mut self, key: usize, topic: &str) -> Result<(), Halt> {
        if let Ok(index) = self.clients[key].position(topic) {
            let lane = self.proven_lane(key, index)?;
            self.answer_unanswered(lane, false);
            self.clients[key].lanes.remove(index);
            self.delivery.end_consumer_with(lane);
            self.end_lane(lane);
        }
        Ok(())
    }

    /// A client's lane, if the present connection has shown its right to it.
    pub(super) fn proven_lane(&self, key: usize, index: usize) -> Result<LaneId, Halt> {
        let held = &self.clients[key].lanes[index];
        if held.identity.is_none() && self.routes.families[held.family].protected {
            return Err(Halt::refuse(ErrorCode::AuthRejected, "this topic needs a token"));
        }
        Ok(held.lane)
    }

    /// Lets each lane flow that the client's token and transport allow.
    pub(super) fn resume_lanes(&mut self, key: usize) {
        (0..self.clients[key].lanes.len()).for_each(|index| self.resume_lane(key, index));
    }

    pub(super) fn resume_lane(&mut self, key: usize, index: usize) {
        let (client, held) = (&self.clients[key], &self.clients[key].lanes[index]);
        let may_poll = self.routes.families[held.family].policy.allow_polling;
        if client.session.is_some_and(|session| may_poll || !self.sessions[session].is_polling())
            && self.proven_lane(key, index).is_ok()
        {
            self.delivery.resume(held.lane);
        }
    }

    /// Takes a lane from its client, which is forgotten if nothing else of it can be resumed.
    pub(super) fn take_lane(&mut self, lane: LaneId) {
        let Some(key) = self.delivery.owner(lane) else { return };
        let client = &mut self.clients[key];
        client.lanes.retain(|held| held.lane != lane);
        if let Some(session) = client.session {
            self.delivery.suspend(lane, self.sessions[session].heartbeat.pongs);
        }
        self.forget_if_empty(key);
    }

    /// Ends a lane that no client lists any more.
    pub(super) fn end_lane(&mut self, lane: LaneId) {
        self.unanswered.remove(&lane);
        let lost = self.delivery.end(lane);
        if let Some(drain) = self.drain.as_mut().filter(|_| lost > 0) {
            drain.report.lanes += 1;
            drain.report.undelivered += lost;
        }
    }

    pub(super) fn remove_consumer(&mut self, wanted: &ConsumerSnapshot, reply: Reply<bool>) {
        let ConsumerSnapshot { namespace, topic, principal, consumer, .. } = wanted;
        let family = self.routes.namespace(namespace).and_then(|namespace| self.routes.family(namespace, topic));
        if let Some(family) = family.filter(|family| self.routes.families[*family].policy.durable) {
            return self.delivery.remove_durable_consumer(family, wanted, reply);
        }
        let lane = family.and_then(|family| self.delivery.find_consumer(family, topic, principal.as_deref(), consumer));
        lane.into_iter().for_each(|lane| self.revoke(lane, ErrorCode::NotSubscribed, REMOVED));
        let _ = reply.send(lane.is_some());
    }

    pub(super) fn family_of(&self, key: usize, topic: &str) -> Result<usize, Halt> {
        self.routes.family(self.clients[key].namespace, topic).ok_or_else(|| match topic {
            _ if topic.len() > crate::model::MAX_NAME => {
                Halt::refuse(ErrorCode::LimitExceeded, "the topic's name is longer than 255 bytes, which is the limit")
            }
            _ if topic.ends_with('*') => Halt::refuse(ErrorCode::UnknownTopic, "name a concrete topic, not a pattern"),
            _ => Halt::refuse(ErrorCode::UnknownTopic, "no policy declares this topic in this namespace"),
        })
    }

    fn check_transport(&self, key: usize, family: usize) -> Result<(), Halt> {
        let session = self.clients[key].session.map(|session| &self.sessions[session]);
        let Some(session) = session.filter(|it| it.is_polling() && !self.routes.families[family].policy.allow_polling)
        else {
            return Ok(());
        };
        let grace = session.opened.after_ms(UPGRADE_GRACE_MS);
        if session.upgrade.is_some() || self.now < grace {
            return Err(Halt::Wait(Wait::Upgrade(grace)));
        }
        Err(Halt::refuse(ErrorCode::TransportRejected, "this topic needs a WebSocket, since allowPolling is false"))
    }

    fn resubscribe(
        &mut self,
        key: usize,
        index: usize,
        request: Subscribe,
        identity: Option<Identity>,
    ) -> Result<LaneId, Halt> {
        let client = &self.clients[key];
        let (lane, protected) = (client.lanes[index].lane, self.routes.families[client.lanes[index].family].protected);
        let (Some(info), Some(session)) = (self.delivery.info(lane), client.session) else { return Ok(lane) };
        if protected && info.principal.as_ref() != identity.as_ref().map(|identity| &identity.principal) {
            return Err(self.deny(session, client.namespace, "the lane is another principal's"));
        }
        if request.consumer.is_some_and(|name| info.consumer.as_deref() != Some(name)) {
            return Err(Halt::refuse(
                ErrorCode::BadRequest,
                "this topic is subscribed under another name; unsubscribe first",
            ));
        }
        request.window.into_iter().for_each(|window| self.delivery.set_window(lane, window));
        self.arm_client(key, identity.as_ref().and_then(|identity| identity.expires));
        self.clients[key].lanes[index].identity = identity.map(Box::new);
        Ok(lane)
    }

    /// Opens a lane or takes over a consumer's, and tells which lane and whether it was there before.
    fn add_lane(
        &mut self,
        key: usize,
        family: usize,
        request: Subscribe,
        identity: Option<Identity>,
    ) -> Result<(LaneId, bool), Halt> {
        let (Subscribe { topic, window, consumer, .. }, client) = (request, &self.clients[key]);
        if client.lanes.len() >= self.spec.max_subscriptions_per_client {
            return Err(Halt::refuse(ErrorCode::LimitExceeded, "the client has reached maxSubscriptionsPerClient"));
        }
        if consumer.is_none() && self.routes.families[family].policy.durable {
            return Err(Halt::refuse(ErrorCode::ConsumerRequired, "this topic is durable, so name a consumer"));
        }
        let info = ClientInfo { principal: identity.as_ref().map(|it| it.principal.clone()), ..client.info.clone() };
        let known =
            consumer.and_then(|name| self.delivery.find_consumer(family, topic, info.principal.as_deref(), name));
        let lane = known.or_else(|| self.delivery.open(family, topic, &info, consumer));
        let lane = lane.ok_or(Halt::refuse(ErrorCode::LimitExceeded, "the topic has reached maxConsumers"))?;
        self.evict_consumer(lane, topic, ErrorCode::ConsumerReplaced, REPLACED);
        self.delivery.assign(lane, key, &info, window);
        self.arm_client(key, identity.as_ref().and_then(|identity| identity.expires));
        let topic = self.delivery.info(lane).map_or_else(|| topic.into(), |lane| lane.topic.clone());
        let client = &mut self.clients[key];
        let (Ok(index) | Err(index)) = client.position(&topic);
        client.lanes.insert(index, Subscription { topic, lane, family, identity: identity.map(Box::new) });
        Ok((lane, known.is_some()))
    }

    pub(super) fn evict_consumer(&mut self, lane: LaneId, topic: &str, code: ErrorCode, why: &str) {
        if let Some(holder) = self.delivery.owner(lane) {
            self.send_error(holder, code, why, Some(topic), None);
            self.take_lane(lane);
        }
    }
}
