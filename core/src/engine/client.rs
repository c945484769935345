//! One Socket.IO socket in one namespace, and what the server says to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::Engine;
use super::plain::Awaited;
use crate::auth::Identity;
use crate::delivery::LaneId;
use crate::model::{Alarm, Charge, ClientInfo, ErrorCode, MAX_NAME, Time};
use crate::protocol::request::Dialect;
use crate::protocol::wire::Outgoing;

#[derive(Debug)]
pub(super) struct Client {
    pub session: Option<usize>,
    pub namespace: usize,
    /// The namespace as the client writes it, which may be with a trailing slash.
    pub spelling: Arc<str>,
    /// Sorted by topic.
    pub lanes: Vec<Subscription>,
    pub info: ClientInfo,
    /// Numbers this client's present connection.
    pub link: u64,
    /// With its id, this makes its `pid`.
    pub secret: Option<Arc<str>>,
    /// What a token has proved on the present connection.
    pub proof: Option<Box<Proof>>,
    /// It may reach handlers and receive plain events.
    pub admitted: bool,
    pub probation: Option<Box<Probation>>,
    pub callbacks: BTreeMap<u64, Awaited>,
    pub away_since: Option<Time>,
    pub alarm: Alarm,
}

/// The time before a connected client is admitted.
pub(super) struct Probation {
    pub deadline: Time,
    /// The handshake's `auth` object, kept for the connect handler. It can hold a token.
    pub auth: String,
    pub charge: Charge,
}

impl std::fmt::Debug for Probation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.deadline.fmt(f)
    }
}

#[derive(Clone)]
pub(super) struct Proof {
    pub identity: Identity,
    /// The token, if the validator vouched for it and so must be asked about each topic.
    pub token: Option<Arc<str>>,
}

impl std::fmt::Debug for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.identity.fmt(f)
    }
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub topic: Arc<str>,
    pub lane: LaneId,
    pub family: usize,
    /// What lets the present connection have this lane.
    pub identity: Option<Box<Identity>>,
}

#[derive(Serialize)]
struct ErrorBody<'a> {
    code: ErrorCode,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<&'a str>,
}

impl Client {
    /// Whether it has resumed a principal's session by its `pid` alone.
    pub fn is_unproven(&self) -> bool {
        self.info.principal.is_some() && self.proof.is_none()
    }

    /// The index of a topic's subscription, or of where it would go.
    pub fn position(&self, topic: &str) -> Result<usize, usize> {
        self.lanes.binary_search_by(|subscription| (*subscription.topic).cmp(topic))
    }

    pub fn lane(&self, topic: &str) -> Option<LaneId> {
        self.position(topic).ok().map(|index| self.lanes[index].lane)
    }
}

impl Engine {
    /// Sends one of the server's own events, and the same to the request's callback.
    pub(super) fn answer(&mut self, key: usize, event: &str, body: &impl Serialize, callback: Option<u64>) {
        self.send(key, |namespace| Outgoing::event(namespace, event, body));
        self.answer_callback(key, body, callback);
    }

    pub(super) fn answer_callback(&mut self, key: usize, body: &impl Serialize, callback: Option<u64>) {
        if let Some(id) = callback {
            self.send(key, |namespace| Outgoing::answer(namespace, id, body));
        }
    }

    pub(super) fn send_error(
        &mut self,
        key: usize,
        code: ErrorCode,
        message: &str,
        topic: Option<&str>,
        callback: Option<u64>,
    ) {
        let Some(client) = self.clients.get(key) else { return };
        let queue = self.namespaces[client.namespace].dialect == Dialect::Queue;
        let topic = topic.filter(|topic| !queue && topic.len() <= MAX_NAME);
        self.answer(key, if queue { "err" } else { "error" }, &ErrorBody { code, message, topic }, None);
        self.refuse_callback(key, code, message, callback);
    }

    pub(super) fn refuse_callback(&mut self, key: usize, code: ErrorCode, message: &str, callback: Option<u64>) {
        self.answer_callback(key, &BTreeMap::from([("error", ErrorBody { code, message, topic: None })]), callback);
    }

    /// Queues a reply for a client, if it is connected.
    pub(super) fn send(&mut self, key: usize, packet: impl FnOnce(&str) -> Outgoing) {
        let client = &self.clients[key];
        if let Some(session) = client.session {
            self.reply(session, packet(&client.spelling));
        }
    }
}
