//! An Engine.IO session in either version on either transport, which keeps a transcript.

use std::collections::VecDeque;
use std::net::SocketAddr;

use data_encoding::BASE64;
use serde_json::Value;
use streamfence::Server;
use streamfence_smoke::Peer;

use crate::raw::{self, BINARY, FINAL, Raw, Response};

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub version: u8,
    pub transport: &'static str,
}

pub const WEBSOCKET: Variant = Variant { version: 4, transport: "websocket" };
pub const POLLING: Variant = Variant { version: 4, transport: "polling" };
pub const POLLING_3: Variant = Variant { version: 3, ..POLLING };
pub const VARIANTS: [Variant; 4] = [WEBSOCKET, POLLING, Variant { version: 3, ..WEBSOCKET }, POLLING_3];

pub struct Session {
    pub variant: Variant,
    /// The WebSocket, or the connection that polls and posts take turns on.
    pub link: Raw,
    pub sid: String,
    server: SocketAddr,
    inbox: VecDeque<String>,
    ended: bool,
    log: String,
}

impl Variant {
    pub fn query(self) -> String {
        format!("EIO={}&transport={}", self.version, self.transport)
    }

    pub fn polls(self) -> bool {
        self.transport == "polling"
    }
}

impl Session {
    /// Reads up to the open packet, and in version 3 the greeting of `/`.
    pub fn open(server: &Server, variant: Variant) -> Session {
        let server = server.local_addr();
        let link = if variant.polls() { Raw::connect(server) } else { Raw::websocket(server, &variant.query()) };
        let (sid, inbox, log) = Default::default();
        let mut session = Session { variant, link, sid, server, inbox, ended: false, log };
        session.sid = session.recv_json()["sid"].as_str().unwrap().into();
        if variant.version == 3 {
            assert_eq!(session.recv(), "40");
        }
        session
    }

    /// A session that has joined `/feed` and subscribed to `t`, with an empty transcript.
    pub fn subscribed(server: &Server, variant: Variant) -> Session {
        let mut session = Session::open(server, variant);
        session.ask("40/feed,");
        assert!(session.ask(r#"42/feed,["subscribe",{"topic":"t"}]"#).contains("subscribed"));
        session.log.clear();
        session
    }

    /// Sends a packet, and gives the next that comes.
    #[track_caller]
    pub fn ask(&mut self, packet: &str) -> String {
        self.send(packet);
        self.recv()
    }

    pub fn send_binary(&mut self, bytes: &[u8]) {
        let old = self.variant.version == 3;
        if self.variant.polls() {
            return self.send(&format!("{}{}", if old { "b4" } else { "b" }, BASE64.encode(bytes)));
        }
        let bytes = [if old { &[4][..] } else { &[] }, bytes].concat();
        self.record('>', &raw::show_binary(&bytes));
        self.link.send(raw::frame(FINAL | BINARY, bytes));
    }

    /// Reads this many packets.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.recv()).collect()
    }

    /// The payloads of the next messages in envelopes.
    #[track_caller]
    pub fn payloads(&mut self, count: usize) -> Vec<Value> {
        (0..count).map(|_| self.recv_json()[1]["payload"].take()).collect()
    }

    /// Shows that the session is alive, and that no message waits unread.
    #[track_caller]
    pub fn expect_nothing_more(&mut self) {
        let length = self.log.len();
        // Twice, since a reply overtakes data.
        for _ in 0..2 {
            let answer = self.ask("40/nowhere,");
            assert!(answer.starts_with("44/nowhere,"), "{answer}");
        }
        self.log.truncate(length);
    }

    /// The query of this session's polls and posts.
    pub fn query(&self) -> String {
        format!("{}&sid={}", self.variant.query(), self.sid)
    }

    /// The query of its upgrade.
    pub fn upgrade_query(&self) -> String {
        self.query().replace("=polling", "=websocket")
    }

    /// Opens a WebSocket for an upgrade and probes it.
    #[track_caller]
    pub fn probe(&mut self) -> Raw {
        let mut socket = Raw::websocket(self.server, &self.upgrade_query());
        assert_eq!(socket.send_text("2probe").shown_frame(), "3probe");
        self.record('>', "2probe (on a new WebSocket)");
        self.record('<', "3probe (on that WebSocket)");
        socket
    }

    /// Commits to a probed WebSocket.
    pub fn upgrade(&mut self, socket: Raw) {
        (self.link, self.variant.transport) = (socket, "websocket");
        self.send("5");
    }

    pub fn note(&mut self, text: &str) {
        self.log.extend(["\n# ", text, "\n"]);
    }

    /// What was sent (`>`) and received (`<`).
    pub fn transcript(&self) -> String {
        self.log.trim().replace('\x1e', "␞")
    }

    fn record(&mut self, direction: char, text: &str) {
        self.log += &format!("{direction} {}\n", name_ids(text));
    }

    fn poll(&mut self) {
        let query = if self.sid.is_empty() { self.variant.query() } else { self.query() };
        let Response { status, mut body, .. } = self.link.send(raw::head("GET", &query, "")).response();
        match (status, self.variant.version) {
            (200, 4) => self.inbox.extend(body.split('\x1e').map(String::from)),
            (200, _) => {
                let mut rest = body.as_str();
                while let Some((units, after)) = rest.split_once(':') {
                    let packet: Vec<_> = after.encode_utf16().take(units.parse().unwrap()).collect();
                    let packet = String::from_utf16(&packet).unwrap();
                    assert_eq!(with_length(&packet), rest[..units.len() + 1 + packet.len()]);
                    rest = &after[packet.len()..];
                    self.inbox.push_back(packet);
                }
                assert_eq!(rest, "");
                // Random ids vary in length, so the transcript has the lengths of the packets as it shows them.
                body = self.inbox.iter().map(|packet| with_length(&name_ids(packet))).collect();
            }
            _ => self.ended = true,
        }
        self.record('<', &format!("GET {status} {body}"));
    }
}

impl Peer for Session {
    fn send(&mut self, packet: &str) {
        if !self.variant.polls() {
            self.link.send_text(packet);
            return self.record('>', packet);
        }
        let body = if self.variant.version == 3 { with_length(packet) } else { packet.into() };
        self.record('>', &format!("POST {body}"));
        let Response { status, body, .. } = self.link.send(raw::post(&self.query(), &body)).response();
        if (status, &*body) != (200, "ok") {
            self.record('<', &format!("POST {status} {body}"));
        }
    }

    fn recv_raw(&mut self) -> Option<String> {
        if self.inbox.is_empty() && !self.ended {
            if self.variant.polls() {
                self.poll();
            } else {
                let frame = self.link.shown_frame();
                self.record('<', &frame);
                self.ended = frame.starts_with("<close");
                self.inbox.extend((!self.ended).then_some(frame));
            }
        }
        self.inbox.pop_front()
    }
}

/// A packet as version 3 frames it for polling.
fn with_length(packet: &str) -> String {
    format!("{}:{packet}", packet.encode_utf16().count())
}

/// Puts a name in place of each random id.
fn name_ids(text: &str) -> String {
    let mut named = text.to_owned();
    for (key, end, name) in [("pid", '"', "PID"), ("sid", '"', "SID"), ("messageId", '-', "EPOCH")] {
        let key = format!(r#""{key}":""#);
        for (id, _) in text.split(&key).skip(1).filter_map(|rest| rest.split_once(end)) {
            named = named.replace(&format!("{key}{id}{end}"), &format!("{key}{name}{end}"));
        }
    }
    named
}
