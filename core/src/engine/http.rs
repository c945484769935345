//! Requests on the client port: the origin rule, handshakes, polls and posts.

use std::net::SocketAddr;
use std::sync::Arc;

use super::Engine;
use super::connection::{HEAD_TIMEOUT_MS, State};
use super::logbook::{Quoted, Subject};
use crate::model::{DisconnectReason, Time};
use crate::protocol::engineio::{Carrier, Framing, Incoming, Version};
use crate::protocol::http::{self, Body, Head, Refusal, Responder};
use crate::protocol::websocket::{Closing, Reader};
use crate::protocol::wire::Outgoing;
use crate::protocol::{deflate, engineio};

/// Longer than proxies keep an idle connection, so that they close it and never race with us.
const IDLE_MS: u64 = 125_000;

const UNKNOWN_TRANSPORT: Refusal = Refusal::bad(0, "Transport unknown");
pub(super) const UNKNOWN_SESSION: Refusal = Refusal::bad(1, "Session ID unknown");
const BAD_METHOD: Refusal = Refusal::bad(2, "Bad handshake method");
const UNSUPPORTED_VERSION: Refusal = Refusal::bad(5, "Unsupported protocol version");
const FORBIDDEN: Refusal = Refusal { status: 403, code: 4, message: "Forbidden: this origin is not allowed" };
const OVERLAP: &str = "a session takes one poll and one post at a time";

/// A POST whose body is arriving, or whose packets are being handled.
#[derive(Debug)]
pub(super) struct Post {
    pub session: usize,
    pub body: Body,
    pub responder: Responder,
    /// The body is in version 3's binary form.
    octets: bool,
    handled: usize,
    started: Time,
}

impl Engine {
    /// Handles one request's head, if it is whole, and tells its length.
    pub(super) fn read_head(&mut self, key: usize, input: &[u8]) -> Option<usize> {
        if matches!(self.connections[key].state, State::Idle) {
            self.connections[key].state = State::Head;
            self.set_deadline(key, Some(self.now.after_ms(HEAD_TIMEOUT_MS)));
        }
        let mut room = [httparse::EMPTY_HEADER; http::MAX_HEADERS];
        let head = match Head::parse(input, &mut room) {
            Ok(head) => head?,
            Err(refusal) => {
                self.refuse_and_close(key, refusal);
                return Some(input.len());
            }
        };
        let mut responder = Responder { keep_alive: head.keep_alive(), ..Responder::default() };
        if let Err(refusal) = self.route(key, &head, &mut responder) {
            // A body that nobody reads would be taken for the next request.
            responder.keep_alive &= head.method != "HEAD" && head.body(usize::MAX).is_ok_and(|body| body.is_none());
            self.refuse(key, &responder, refusal);
        }
        Some(head.len)
    }

    /// Takes in a POST's body and then handles its packets. It gives `None` when it can go no further.
    pub(super) fn read_post(&mut self, key: usize, input: &[u8]) -> Option<usize> {
        let State::Post(post) = &mut self.connections[key].state else { return None };
        if !post.body.is_complete() {
            let read = post.body.read(input);
            let allowed = post.started.after_ms(HEAD_TIMEOUT_MS + post.body.bytes.len() as u64);
            let deadline = (!post.body.is_complete()).then_some(allowed);
            self.set_deadline(key, deadline);
            return match read {
                Ok(used) => (used > 0 || deadline.is_none()).then_some(used),
                Err(refusal) => {
                    self.refuse_and_close(key, refusal);
                    Some(0)
                }
            };
        }
        let (session, octets, body) = (post.session, post.octets, std::mem::take(&mut post.body.bytes));
        let (version, mut rest) = (self.sessions[session].framing.version, &body[post.handled..]);
        // The packets may end the session, which must then leave this request for us to answer.
        let State::Post(mut post) = std::mem::replace(&mut self.connections[key].state, State::Head) else {
            return None;
        };
        self.sessions[session].post = None;
        let mut result = Ok(());
        while !rest.is_empty() && result.is_ok() && self.sessions.contains(session) {
            if self.must_hold(key, session) {
                (post.handled, self.sessions[session].post) = (body.len() - rest.len(), Some(key));
                post.body.bytes = body;
                self.connections[key].state = State::Post(post);
                return None;
            }
            result = version.split(rest, octets).map_err(Closing::protocol).and_then(|(packet, after)| {
                rest = after;
                let text = if let Incoming::Text(text) = packet { Some(text) } else { None };
                if self.continue_acks(text) { Ok(()) } else { self.handle_packet(session, packet) }
            });
        }
        self.end_acks();
        match result {
            Ok(()) => self.respond(key, &post.responder, 200, "ok"),
            Err(closing) => {
                self.break_off(session, closing);
                self.refuse(key, &post.responder, Refusal::new(400, closing.reason));
            }
        }
        Some(0)
    }

    pub(super) fn respond(&mut self, key: usize, responder: &Responder, status: u16, body: &str) {
        let mut response = responder.head(status, body.len());
        response.extend_from_slice(body.as_bytes());
        self.connections[key].outbox.push(response, &self.outbound);
        self.touch(key);
        self.finish_request(key, responder.keep_alive);
    }

    pub(super) fn refuse(&mut self, key: usize, responder: &Responder, refusal: Refusal) {
        self.respond(key, responder, refusal.status, &refusal.to_json());
    }

    /// Refuses the request that is arriving. If it is a session's POST, its packets are lost, so the session ends.
    pub(super) fn refuse_and_close(&mut self, key: usize, refusal: Refusal) {
        let peer = self.connections[key].peer;
        self.logbook.warn(Subject::Protocol, self.now, format_args!("refused {peer}: {}", refusal.message));
        match std::mem::replace(&mut self.connections[key].state, State::Head) {
            State::Post(post) => {
                self.refuse(key, &Responder { keep_alive: false, ..post.responder }, refusal);
                self.lose_connection(post.session, key, DisconnectReason::ProtocolError);
            }
            _ => self.refuse(key, &Responder::default(), refusal),
        }
    }

    /// Makes a connection wait for its next request, or close.
    pub(super) fn finish_request(&mut self, key: usize, keep_alive: bool) {
        if keep_alive {
            self.connections[key].state = State::Idle;
            self.set_deadline(key, Some(self.now.after_ms(IDLE_MS.max(2 * self.spec.ping_interval_ms))));
            self.release(key);
        } else {
            self.close_connection(key);
        }
    }

    fn route(&mut self, key: usize, head: &Head, responder: &mut Responder) -> Result<(), Refusal> {
        if head.path.trim_end_matches('/') != self.spec.path.trim_end_matches('/') {
            return Err(Refusal::new(404, "Not found: Socket.IO is served at the configured path"));
        }
        self.check_origin(head, responder)?;
        if head.method != "POST" && head.body(0).map_or(true, |body| body.is_some()) {
            return Err(Refusal::new(400, "only a POST may have a body"));
        }
        if head.method == "OPTIONS" {
            responder.add("Access-Control-Allow-Methods", "GET, POST");
            responder.add("Access-Control-Max-Age", "7200");
            if let Some(names) = head.header("access-control-request-headers") {
                responder.add("Access-Control-Allow-Headers", names);
            }
            self.respond(key, responder, 204, "");
            return Ok(());
        }
        let parameter = |name| http::parameter(head.query, name);
        let websocket = match parameter("transport").as_deref() {
            Some("websocket") => true,
            Some("polling") if parameter("j").is_none() => false,
            _ => return Err(UNKNOWN_TRANSPORT),
        };
        let version = match parameter("EIO").as_deref() {
            Some("4") => Version::V4,
            Some("3") => Version::V3,
            _ => return Err(UNSUPPORTED_VERSION),
        };
        let Some(sid) = parameter("sid") else {
            return if head.method == "GET" {
                self.handshake(key, head, responder, version, websocket)
            } else {
                Err(BAD_METHOD)
            };
        };
        if websocket && head.method == "GET" && self.upgraded.contains(&*sid) {
            return self.turn_away_websocket(key, head, responder);
        }
        let session = *self.polling.get(&*sid).ok_or(UNKNOWN_SESSION)?;
        match head.method {
            "GET" if websocket => self.begin_upgrade(key, session, head, responder),
            "GET" => self.open_poll(key, session, responder),
            "POST" if !websocket => self.open_post(key, session, head, responder),
            _ => Err(Refusal::new(400, "Bad request")),
        }
    }

    fn check_origin(&mut self, head: &Head, responder: &mut Responder) -> Result<(), Refusal> {
        let Some(origin) = head.header("origin") else { return Ok(()) };
        if !self.origins.allows(origin, head.header("host")) {
            let line = format_args!("refused the origin {}; listing it under `origin` would admit it", Quoted(origin));
            self.logbook.warn(Subject::Origin, self.now, line);
            return Err(FORBIDDEN);
        }
        if self.spec.enable_cors {
            responder.add("Access-Control-Allow-Origin", origin);
            responder.add("Access-Control-Allow-Credentials", "true");
            responder.add("Vary", "Origin");
        }
        Ok(())
    }

    fn handshake(
        &mut self,
        key: usize,
        head: &Head,
        responder: &mut Responder,
        version: Version,
        websocket: bool,
    ) -> Result<(), Refusal> {
        let peer = self.connections[key].peer;
        if self.drain.is_some() {
            return Err(Refusal::new(503, "the server is shutting down"));
        }
        if self.sessions.len() >= self.spec.max_connections {
            self.logbook.warn(Subject::Limit, self.now, format_args!("refused {peer}: maxConnections is reached"));
            return Err(Refusal::new(503, "the server has reached maxConnections"));
        }
        let session = self.sessions.vacant_key();
        let carrier = if websocket { self.accept_websocket(key, session, head, responder)? } else { Carrier::Polling };
        let ip = self.proxies.client_ip(peer.ip(), head.headers("x-forwarded-for"));
        let address = if ip == peer.ip() { peer } else { SocketAddr::new(ip, 0) };
        let token = http::parameter(head.query, "token").filter(|token| !token.is_empty());
        let token = token.as_deref().or(head.bearer()).map(Arc::from);
        if !websocket {
            self.park_poll(key, session, responder);
        }
        self.open_session(key, Framing { version, carrier }, address, token);
        Ok(())
    }

    /// Switches a connection to WebSocket for a session, and tells what its frames may use.
    pub(super) fn accept_websocket(
        &mut self,
        key: usize,
        session: usize,
        head: &Head,
        responder: &mut Responder,
    ) -> Result<Carrier, Refusal> {
        let accept = http::websocket_accept(head).inspect_err(|_| responder.add("Sec-WebSocket-Version", "13"))?;
        let extension = deflate::negotiate(head.headers("sec-websocket-extensions"));
        let extension = extension.filter(|_| self.spec.compression_enabled);
        responder.keep_alive = true;
        responder.add("Upgrade", "websocket");
        responder.add("Connection", "Upgrade");
        responder.add("Sec-WebSocket-Accept", &accept);
        extension.iter().for_each(|extension| responder.add("Sec-WebSocket-Extensions", extension));
        let connection = &mut self.connections[key];
        connection.outbox.push(responder.head(101, 0), &self.outbound);
        connection.state = State::Socket { session, reader: Reader::new(extension.is_some()) };
        self.set_deadline(key, None);
        self.touch(key);
        Ok(if extension.is_some() { Carrier::Deflate } else { Carrier::WebSocket })
    }

    fn open_poll(&mut self, key: usize, session: usize, responder: &mut Responder) -> Result<(), Refusal> {
        if self.sessions[session].connection.is_some() {
            self.sessions[session].replies.push(Outgoing::text(engineio::CLOSE));
            self.break_off(session, Closing::protocol(OVERLAP));
            return Err(Refusal::new(400, OVERLAP));
        }
        let state = &mut self.sessions[session];
        state.connection = Some(key);
        // Asking for more shows that the last answer was read. One that held only a ping proves nothing without a pong.
        let in_time = state.heartbeat.deadline(&self.spec).is_none_or(|deadline| self.now < deadline);
        if std::mem::take(&mut state.carried_data) && in_time {
            state.heartbeat.moved = self.now;
        }
        self.park_poll(key, session, responder);
        Ok(())
    }

    fn park_poll(&mut self, key: usize, session: usize, responder: &mut Responder) {
        self.connections[key].state = State::Poll { session, responder: Box::new(std::mem::take(responder)) };
        self.set_deadline(key, None);
        self.touch(key);
    }

    fn open_post(&mut self, key: usize, session: usize, head: &Head, responder: &mut Responder) -> Result<(), Refusal> {
        let body = match self.sessions[session].post {
            Some(_) => Err(Refusal::new(400, OVERLAP)),
            None => head.body(self.spec.max_http_content_length),
        };
        let body = body.and_then(|body| body.ok_or(Refusal::new(400, "the POST has no packets")));
        let body = body.inspect_err(|refusal| self.break_off(session, Closing::protocol(refusal.message)))?;
        if head.lists("expect", "100-continue") {
            self.connections[key].outbox.push(b"HTTP/1.1 100 Continue\r\n\r\n".into(), &self.outbound);
            self.touch(key);
        }
        let (octets, responder) = (head.lists("content-type", "application/octet-stream"), std::mem::take(responder));
        let post = Post { session, body, responder, octets, handled: 0, started: self.now };
        self.connections[key].state = State::Post(Box::new(post));
        let state = &mut self.sessions[session];
        (state.post, state.heartbeat.moved) = (Some(key), self.now);
        Ok(())
    }
}
