//! Clients coming and going: connecting, resuming by `pid`, being away, and being forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use subtle::ConstantTimeEq;

use super::client::{Client, Probation, Proof};
use super::dispatch::Halt;
use super::logbook::Subject;
use super::{Call, Engine, Owner};
use crate::delivery::LaneId;
use crate::model::{Alarm, ClientInfo, DisconnectReason, ErrorCode, Notice};
use crate::protocol::engineio::Version;
use crate::protocol::packet::{Kind, Packet};
use crate::protocol::request::{self, Handshake};
use crate::protocol::websocket::{Closing, code};
use crate::protocol::wire::Outgoing;
use crate::protocol::{http, json};

const ID_LENGTH: usize = 20;

impl Engine {
    pub(super) fn connect(&mut self, session: usize, spelling: &str, query: &str, auth: &str) -> Result<(), Halt> {
        let auth = if auth.is_empty() { "{}" } else { auth };
        let Handshake { token, pid } = request::parse_handshake(auth).map_err(Halt::protocol)?;
        json::check_payload(auth, 0).map_err(Halt::protocol)?;
        self.sessions[session].greeted = true;
        let unslashed = spelling.strip_suffix('/').filter(|path| path.len() > 1).unwrap_or(spelling);
        let Some(namespace) = self.routes.namespace(unslashed) else {
            self.refuse_connect(session, spelling, None, "Invalid namespace");
            return Ok(());
        };
        let state = &self.sessions[session];
        if let Some(&known) = state.clients.iter().find(|client| *self.clients[**client].spelling == *spelling) {
            if state.framing.version == Version::V4 {
                self.greet(known);
            }
            return Ok(());
        }
        let (in_query, in_url) = (http::parameter(query, "token"), state.token.clone());
        let token =
            [token.as_deref(), in_query.as_deref(), in_url.as_deref()].into_iter().flatten().find(|t| !t.is_empty());
        let proof = match token.map(|token| self.prove_namespace(session, namespace, token, false)).transpose() {
            Err(Halt::Refuse(code, message)) => {
                self.refuse_connect(session, spelling, Some(code), &message);
                return Ok(());
            }
            proof => proof?.flatten(),
        };
        let key = match pid.and_then(|pid| self.reclaim(&pid, namespace, proof.as_ref())) {
            Some(key) => key,
            None => self.create_client(session, namespace)?,
        };
        self.attach(key, session, spelling, auth, proof)
    }

    /// Parts a client from its session. It stays, as away, for as long as something of it may be resumed.
    pub(super) fn leave(&mut self, key: usize, reason: DisconnectReason) {
        use DisconnectReason::{ClientLeft, ServerLeft};
        let client = &mut self.clients[key];
        // A `pid` alone cannot end a principal's lanes, and a stranger with nothing to resume takes no one's place.
        let deliberate = reason == ServerLeft || reason == ClientLeft && !client.is_unproven();
        let stranger = !client.admitted && client.info.principal.is_none() && client.lanes.is_empty();
        if let Some(session) = client.session.take() {
            let state = &mut self.sessions[session];
            state.clients.retain(|client| *client != key);
            state.vacant = state.clients.is_empty().then_some(self.now);
            (client.proof, client.probation) = (None, None);
            for subscription in &mut client.lanes {
                subscription.identity = None;
                self.delivery.suspend(subscription.lane, state.heartbeat.pongs);
            }
            std::mem::take(&mut client.callbacks).into_values().for_each(|awaited| awaited.abandon());
            self.namespaces[client.namespace].stats.closed += 1;
            self.delivery.out.notify(|| Notice::Disconnect(client.info.clone(), reason));
            if std::mem::take(&mut client.admitted) {
                let _ = self.host.call(&client.info, Call::Disconnect(reason));
            }
            self.namespaces[client.namespace].stats.away += 1;
            client.away_since = Some(self.now);
            self.away.insert((self.now, key));
            self.timers.cancel(&mut client.alarm, Owner::Client(key));
            self.timers.arm(&mut client.alarm, Owner::Client(key), self.now.after_ms(self.spec.resume_window_ms));
            self.arm_session(session);
        }
        let client = &mut self.clients[key];
        client.secret.take_if(|_| deliberate || stranger);
        if client.secret.is_none() {
            // Only a consumer's name can find a lane now.
            let delivery = &self.delivery;
            let unnamed =
                client.lanes.extract_if(.., |held| delivery.info(held.lane).is_none_or(|lane| lane.consumer.is_none()));
            unnamed.collect::<Vec<_>>().into_iter().for_each(|subscription| self.end_lane(subscription.lane));
        }
        if self.spec.resume_window_ms == 0 {
            self.forget(key);
        } else {
            self.forget_if_empty(key);
        }
    }

    /// Ends a client that is away, and its lanes.
    pub(super) fn forget(&mut self, key: usize) {
        let mut client = self.clients.remove(key);
        self.timers.cancel(&mut client.alarm, Owner::Client(key));
        self.clients_by_id.remove(&client.info.id);
        if let Some(since) = client.away_since {
            self.away.remove(&(since, key));
            self.namespaces[client.namespace].stats.away -= 1;
        }
        client.lanes.into_iter().for_each(|subscription| self.end_lane(subscription.lane));
    }

    pub(super) fn forget_if_empty(&mut self, key: usize) {
        let client = &self.clients[key];
        if client.session.is_none() && client.secret.is_none() && client.lanes.is_empty() {
            self.forget(key);
        }
    }

    /// Disconnects a client at the application's word, after the events that were sent to it.
    pub(super) fn dismiss(&mut self, id: &str) -> bool {
        let Some(&key) = self.clients_by_id.get(id) else { return false };
        let client = &self.clients[key];
        if let Some(session) = client.session {
            let packet = Outgoing::text(Packet::new(Kind::Disconnect, &client.spelling).to_text());
            self.sessions[session].events.push(packet);
            self.touch_session(session);
        }
        self.leave(key, DisconnectReason::ServerLeft);
        true
    }

    pub(super) fn disconnect_overflowed(&mut self, lane: LaneId) {
        let (Some(key), Some(info)) = (self.delivery.owner(lane), self.delivery.info(lane)) else { return };
        const WHY: &str = "the lane is full, and the topic's overflowAction is DISCONNECT";
        let (topic, session) = (info.topic.clone(), self.clients[key].session);
        self.take_lane(lane);
        self.end_lane(lane);
        if self.clients.contains(key) {
            self.dismiss_slow(key, WHY, Some(&topic));
        }
        if let Some(session) = session {
            self.close_session(session, Closing::new(code::POLICY, WHY), DisconnectReason::TransportLost);
        }
    }

    /// Tells a slow client why it must go, and makes sure that it cannot resume.
    pub(super) fn dismiss_slow(&mut self, key: usize, why: &str, topic: Option<&str>) {
        let Client { info: ClientInfo { id, address, .. }, secret, .. } = &mut self.clients[key];
        self.logbook.warn(Subject::SlowClient, self.now, format_args!("disconnected {id} at {address}: {why}"));
        *secret = None;
        self.send_error(key, ErrorCode::SlowConsumer, why, topic, None);
        self.leave(key, DisconnectReason::SlowConsumer);
    }

    pub(super) fn ring_client(&mut self, key: usize) {
        let client = &mut self.clients[key];
        self.timers.cancel(&mut client.alarm, Owner::Client(key));
        if client.session.is_none() {
            return self.forget(key);
        }
        self.expire_callbacks(key);
        self.expire_access(key);
    }

    /// The client that a `pid` names, parted from any older connection.
    fn reclaim(&mut self, pid: &str, namespace: usize, proof: Option<&Proof>) -> Option<usize> {
        let (id, secret) = pid.split_at_checked(ID_LENGTH)?;
        let key = *self.clients_by_id.get(id)?;
        let client = &self.clients[key];
        let stranger =
            proof.zip(client.info.principal.as_ref()).is_some_and(|(new, old)| new.identity.principal != *old);
        if stranger
            || client.namespace != namespace
            || !bool::from(client.secret.as_ref()?.as_bytes().ct_eq(secret.as_bytes()))
        {
            return None;
        }
        if let Some(old) = client.session {
            if self.sessions[old].clients.len() > 1 {
                self.send(key, |namespace| Outgoing::text(Packet::new(Kind::Disconnect, namespace).to_text()));
            }
            self.leave(key, DisconnectReason::TransportLost);
            // Its other namespaces may yet be alive there. With none, it ends in the next timer round.
            if self.sessions[old].clients.is_empty() {
                self.sessions[old].vacant = Some(Default::default());
                self.arm_session(old);
            }
        }
        // Leaving forgets a client that had nothing to resume.
        let client = self.clients.get_mut(key)?;
        self.away.remove(&(client.away_since.take()?, key));
        self.namespaces[namespace].stats.away -= 1;
        self.timers.cancel(&mut client.alarm, Owner::Client(key));
        client.info.recovered = true;
        Some(key)
    }

    fn create_client(&mut self, session: usize, namespace: usize) -> Result<usize, Halt> {
        while self.clients.len() >= self.spec.max_connections {
            let full = Halt::Close(Closing::new(code::TRY_LATER, "the server has reached maxConnections"));
            self.forget(self.away.first().ok_or(full)?.1);
        }
        let (state, path) = (&self.sessions[session], self.routes.namespaces[namespace].path.clone());
        let address = state.address;
        let (id, secret) = match state.framing.version {
            // A 2.x client works out its own id.
            Version::V3 if *path == *"/" => (state.id.clone(), None),
            Version::V3 => (format!("{path}#{}", state.id).into(), None),
            Version::V4 => (self.new_id(), (self.spec.resume_window_ms > 0).then(|| self.new_id())),
        };
        let key = self.clients.insert(Client {
            session: None,
            namespace,
            spelling: path.clone(),
            lanes: Vec::with_capacity(1),
            info: ClientInfo { id: id.clone(), namespace: path, principal: None, address, recovered: false },
            link: 0,
            secret,
            proof: None,
            admitted: false,
            probation: None,
            callbacks: BTreeMap::new(),
            away_since: None,
            alarm: Alarm::default(),
        });
        // A 2.x client that rejoins a namespace has its old id again, which its earlier self must give up.
        if let Some(earlier) = self.clients_by_id.insert(id.clone(), key) {
            let id: Arc<str> = self.new_id();
            self.clients[earlier].info.id = id.clone();
            self.clients_by_id.insert(id, earlier);
        }
        Ok(key)
    }

    fn attach(
        &mut self,
        key: usize,
        session: usize,
        spelling: &str,
        auth: &str,
        proof: Option<Proof>,
    ) -> Result<(), Halt> {
        let link = self.next_serial();
        let (client, state) = (&mut self.clients[key], &mut self.sessions[session]);
        (client.session, client.link, client.info.address) = (Some(session), link, state.address);
        if *client.spelling != *spelling {
            client.spelling = spelling.into();
        }
        let (deadline, charge) = (self.now.after_ms(self.spec.connect_timeout_ms), self.inbound.charge(auth.len()));
        client.probation = Some(Box::new(Probation { deadline, auth: auth.into(), charge }));
        state.clients.push(key);
        state.vacant = None;
        self.namespaces[client.namespace].stats.opened += 1;
        self.greet(key);
        proof.into_iter().for_each(|proof| self.adopt(key, proof));
        let client = &self.clients[key];
        self.delivery.out.notify(|| Notice::Connect(client.info.clone()));
        self.admit(key)
    }

    fn greet(&mut self, key: usize) {
        let client = &self.clients[key];
        let data = match (&client.secret, client.session.map(|session| self.sessions[session].framing.version)) {
            (_, Some(Version::V3)) => String::new(),
            (Some(secret), _) => format!(r#"{{"sid":"{0}","pid":"{0}{secret}"}}"#, client.info.id),
            (None, _) => format!(r#"{{"sid":"{}"}}"#, client.info.id),
        };
        self.send(key, |namespace| {
            Outgoing::text(Packet { data: &data, ..Packet::new(Kind::Connect, namespace) }.to_text())
        });
    }

    fn refuse_connect(&mut self, session: usize, spelling: &str, code: Option<ErrorCode>, message: &str) {
        let data = match (self.sessions[session].framing.version, code) {
            (Version::V3, _) if spelling == "/" && code.is_none() => return,
            (Version::V3, None) => json!(message),
            (Version::V3, Some(code)) => json!({ "code": code, "message": message, "data": { "code": code } }),
            (Version::V4, None) => json!({ "message": message }),
            (Version::V4, Some(code)) => json!({ "message": message, "data": { "code": code } }),
        };
        self.reply(session, Outgoing::packet(Packet::new(Kind::ConnectError, spelling), &data));
    }
}
