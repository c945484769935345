//! An Engine.IO session: opening it, its queues, its packets and its end.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use super::access::Verdicts;
use super::connection::{FAREWELL_MS, State};
use super::dispatch::Backlog;
use super::heartbeat::Heartbeat;
use super::http::UNKNOWN_SESSION;
use super::logbook::Subject;
use super::websocket::Upgrade;
use super::{Engine, Owner};
use crate::delivery::LaneId;
use crate::model::{Alarm, Charge, DisconnectReason, Meter, Time};
use crate::protocol::engineio::{self, Carrier, Framing, Incoming, Version};
use crate::protocol::http::Responder;
use crate::protocol::websocket::{Closing, code};
use crate::protocol::wire::Outgoing;

/// A session with this many bytes of unsent replies is not read from.
const MAX_REPLIES: u64 = 64 << 10;
/// A client that upgrades stops polling and waits for its POST to end, so that POST needs more room.
const MAX_REPLIES_WHILE_UPGRADING: u64 = 4 << 20;

#[derive(Debug)]
pub(super) struct Session {
    pub framing: Framing,
    /// Its WebSocket, or the poll that is open or being answered.
    pub connection: Option<usize>,
    /// Lanes with something to send, each with its client, in the order of their turns.
    pub ready: VecDeque<(usize, LaneId)>,
    /// Reliable lanes with a message in the connection's outbox, whose ack timers wait for the write.
    pub unwritten: Vec<(usize, LaneId)>,
    /// The server's own packets, which overtake the rest.
    pub replies: PacketQueue,
    /// The application's packets, which take turns with the lanes.
    pub events: PacketQueue,
    pub events_had_turn: bool,
    pub heartbeat: Heartbeat,
    /// The last poll's answer held more than a ping.
    pub carried_data: bool,
    /// It has published to a topic whose disk is behind.
    pub throttled: Option<usize>,
    pub post: Option<usize>,
    pub upgrade: Option<Box<Upgrade>>,
    pub backlog: Option<Box<Backlog>>,
    pub verdicts: Option<Box<Verdicts>>,
    pub clients: Vec<usize>,
    /// Since when it has had no client.
    pub vacant: Option<Time>,
    /// It has asked for a namespace.
    pub greeted: bool,
    /// It is closed, and waits until this time for a poll to take its last replies.
    pub ending: Option<Time>,
    pub id: Arc<str>,
    pub address: SocketAddr,
    /// From the handshake's URL or headers.
    pub token: Option<Arc<str>>,
    pub opened: Time,
    pub alarm: Alarm,
}

#[derive(Debug)]
pub(super) struct PacketQueue {
    packets: VecDeque<Outgoing>,
    charge: Charge,
}

impl PacketQueue {
    fn new(meter: &Meter) -> PacketQueue {
        PacketQueue { packets: VecDeque::new(), charge: meter.charge(0) }
    }

    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.charge.bytes()
    }

    pub fn push(&mut self, packet: Outgoing) {
        self.charge.set(self.bytes() as usize + packet.footprint());
        self.packets.push_back(packet);
    }

    pub fn pop_if(&mut self, wanted: impl FnOnce(&Outgoing) -> bool) -> Option<Outgoing> {
        let packet = self.packets.pop_front_if(|packet| wanted(packet))?;
        self.charge.set(self.bytes() as usize - packet.footprint());
        if self.packets.is_empty() {
            self.packets = VecDeque::new();
        }
        Some(packet)
    }

    pub fn clear(&mut self) {
        *self = PacketQueue::new(self.charge.meter());
    }
}

impl Session {
    pub fn has_room_for_replies(&self) -> bool {
        self.replies.bytes() <= if self.upgrade.is_some() { MAX_REPLIES_WHILE_UPGRADING } else { MAX_REPLIES }
    }

    pub fn is_polling(&self) -> bool {
        self.framing.carrier == Carrier::Polling
    }
}

impl Engine {
    /// Opens the session that has the slab's vacant key, which its first connection already names.
    pub(super) fn open_session(
        &mut self,
        connection: usize,
        framing: Framing,
        address: SocketAddr,
        token: Option<Arc<str>>,
    ) {
        let (id, spec, polling) = (self.new_id(), &self.spec, framing.carrier == Carrier::Polling);
        let mut replies = PacketQueue::new(&self.outbound);
        replies.push(Outgoing::text(format!(
            r#"0{{"sid":"{id}","upgrades":[{}],"pingInterval":{},"pingTimeout":{},"maxPayload":{}}}"#,
            if polling { r#""websocket""# } else { "" },
            spec.ping_interval_ms,
            spec.ping_timeout_ms,
            if polling { spec.max_http_content_length } else { spec.max_frame_payload_length },
        )));
        let key = self.sessions.insert(Session {
            framing,
            connection: Some(connection),
            // Most sessions have one client with one lane, and these would grow to four.
            ready: VecDeque::with_capacity(1),
            unwritten: Vec::new(),
            replies,
            events: PacketQueue::new(&self.outbound),
            events_had_turn: false,
            heartbeat: Heartbeat::new(self.now, spec),
            carried_data: false,
            throttled: None,
            post: None,
            upgrade: None,
            backlog: None,
            verdicts: None,
            clients: Vec::with_capacity(1),
            vacant: Some(self.now),
            greeted: framing.version == Version::V3,
            ending: None,
            id: id.clone(),
            address,
            token,
            opened: self.now,
            alarm: Alarm::default(),
        });
        if polling {
            self.polling.insert(id, key);
        }
        self.arm_session(key);
        // A 2.x client never asks for the main namespace.
        if framing.version == Version::V3
            && self.routes.namespace("/").is_some()
            && let Err(closing) = self.handle_message_packet(key, "0")
        {
            self.break_off(key, closing);
        }
    }

    /// Handles one Engine.IO packet. On an error the session is still open, and the caller must break it off.
    pub(super) fn handle_packet(&mut self, key: usize, packet: Incoming) -> Result<(), Closing> {
        let session = &self.sessions[key];
        let text = match packet {
            _ if session.ending.is_some() => return Ok(()),
            Incoming::Binary(bytes) => return self.handle_attachment(key, bytes.into_owned()),
            Incoming::Text(text) => text,
        };
        match (text.as_bytes().first(), session.framing.version) {
            (Some(b'4'), _) => return self.handle_message_packet(key, &text[1..]),
            (Some(b'3'), Version::V4) => self.hear_pong(key),
            (Some(b'2'), Version::V3) => self.hear_ping(key, &text[1..]),
            (Some(b'1'), _) => {
                if let Some(poll) = self.sessions[key].connection.filter(|_| session.is_polling()) {
                    self.sessions[key].connection = None;
                    self.dismiss_poll(poll, Some(self.sessions[key].framing));
                }
                self.sessions[key].replies.clear();
                // Stock clients send this whenever their transport closes, also when they mean to come back.
                self.close_session(key, Closing::new(code::NORMAL, ""), DisconnectReason::TransportLost);
            }
            (Some(b'6'), _) => {}
            _ => return Err(Closing::protocol("unknown Engine.IO packet type")),
        }
        Ok(())
    }

    /// Queues one of the server's own packets.
    pub(super) fn reply(&mut self, key: usize, packet: Outgoing) {
        self.sessions[key].replies.push(packet);
        self.touch_session(key);
    }

    pub(super) fn touch_session(&mut self, key: usize) {
        if let Some(connection) = self.sessions[key].connection.filter(|key| !self.connections[*key].blocked) {
            self.touch(connection);
        }
    }

    /// Stops reading a connection if its session owes us the reading of its replies, or has outrun the disk.
    pub(super) fn must_hold(&mut self, connection: usize, key: usize) -> bool {
        let session = &mut self.sessions[key];
        session.throttled.take_if(|family| !self.delivery.is_congested(*family));
        if session.throttled.is_some() {
            self.throttled.push(connection);
        } else if session.has_room_for_replies() {
            return false;
        }
        self.connections[connection].held = true;
        true
    }

    /// One of a session's connections is gone.
    pub(super) fn lose_connection(&mut self, key: usize, connection: usize, reason: DisconnectReason) {
        let session = &mut self.sessions[key];
        if session.upgrade.as_ref().is_some_and(|upgrade| upgrade.connection == connection) {
            session.upgrade = None;
            return self.arm_session(key);
        }
        session.connection.take_if(|key| *key == connection);
        session.post.take_if(|key| *key == connection);
        session.replies.clear();
        self.close_session(key, Closing::new(code::GOING_AWAY, "a request of this session broke"), reason);
    }

    /// Closes a session that broke the protocol or a limit.
    pub(super) fn break_off(&mut self, key: usize, closing: Closing) {
        let Some(session) = self.sessions.get(key) else { return };
        let (address, polled) = (session.address, session.connection.is_some());
        self.logbook.warn(Subject::Protocol, self.now, format_args!("closed {address}: {}", closing.reason));
        if !polled {
            self.sessions[key].replies.clear();
        }
        self.close_session(key, closing, DisconnectReason::ProtocolError);
    }

    /// Closes a session in the way that lets stock clients reconnect. Its queued replies still go out if they can.
    pub(super) fn close_session(&mut self, key: usize, closing: Closing, reason: DisconnectReason) {
        while let Some(&client) = self.sessions[key].clients.last() {
            self.leave(client, reason);
        }
        self.abandon_upgrade(key, closing);
        self.drop_backlog(key);
        let session = &mut self.sessions[key];
        session.events.clear();
        session.ready.clear();
        session.heartbeat.ping_due = false;
        let first = session.ending.replace(self.now.after_ms(FAREWELL_MS)).is_none();
        if let Some(connection) = session.connection.filter(|_| !session.replies.is_empty()) {
            self.fill(connection, usize::MAX);
            self.touch(connection);
        }
        let session = &self.sessions[key];
        if first && session.is_polling() && !session.replies.is_empty() {
            return self.arm_session(key);
        }
        let mut session = self.sessions.remove(key);
        self.timers.cancel(&mut session.alarm, Owner::Session(key));
        self.polling.remove(&session.id);
        self.upgraded.remove(&session.id);
        for connection in session.connection.into_iter().chain(session.post) {
            self.close_websocket(connection, closing);
            self.dismiss_poll(connection, None);
        }
    }

    /// Parts an HTTP connection from its session. An open poll gets a noop in `framing`, or with none a refusal.
    pub(super) fn dismiss_poll(&mut self, key: usize, framing: Option<Framing>) {
        match std::mem::replace(&mut self.connections[key].state, State::Head) {
            State::Poll { responder, .. } => match framing {
                Some(framing) => {
                    let mut noop = Vec::new();
                    framing.push(&mut noop, engineio::NOOP, &[]);
                    self.respond(key, &responder, 200, &String::from_utf8_lossy(&noop[framing.lead()..]));
                }
                None => self.refuse(key, &responder, UNKNOWN_SESSION),
            },
            State::Post(post) => self.refuse(key, &Responder { keep_alive: false, ..post.responder }, UNKNOWN_SESSION),
            State::Answering { keep_alive, .. } => self.finish_request(key, keep_alive),
            other => self.connections[key].state = other,
        }
    }
}
