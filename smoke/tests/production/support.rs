//! Servers from YAML, and peers that speak in the namespace `/feed`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use streamfence::config::ManagementPort;
use streamfence::{Message, Receipt, Server, ServerBuilder};
use streamfence_smoke::{PATIENCE, Peer, WsPeer, http, wait_until};
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::client::Response;

pub const FEED: &str = "/feed";
pub const WEBSOCKET: &str = "/socket.io/?EIO=4&transport=websocket";
pub const POLLING: &str = "/socket.io/?EIO=4&transport=polling";

/// One best-effort topic, `news`.
pub const NEWS: &str = "topicPolicies: [{namespace: /feed, topic: news}]\n";
/// The principals alice, bob and root.
pub const TOKENS: &str = "authMode: TOKEN\nstaticTokens: {alice: s3cret-alice, bob: s3cret-bob, root: s3cret-root}\n";

/// A server on free ports, from pieces of YAML.
pub fn builder(yaml: &[&str]) -> ServerBuilder {
    let builder = ServerBuilder::from_yaml(&yaml.join("\n")).unwrap();
    builder.port(0).management_port(ManagementPort::Auto).shutdown_drain_ms(0)
}

pub fn start(yaml: &[&str]) -> Server {
    builder(yaml).start().unwrap()
}

/// Publishes, and returns once the lanes have the message.
pub fn publish(server: &Server, topic: &str, payload: impl Into<Value>) -> Receipt {
    server.publish_wait(&Message::json(FEED, topic, &payload.into()).unwrap(), Duration::ZERO).unwrap()
}

/// A request to the management port. A body that is not JSON is given as a string.
pub fn manage(server: &Server, method: &str, target: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let port = server.management_addr().unwrap().port();
    let (status, body) = http(method, &format!("http://127.0.0.1:{port}{target}"), headers, body);
    (status, serde_json::from_str(&body).unwrap_or(body.into()))
}

/// The value of one series, such as `wsserver_lane_count{namespace="/feed",topic="news"}`.
#[track_caller]
pub fn metric(server: &Server, series: &str) -> f64 {
    let text = server.metrics().unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in\n{text}")).parse().unwrap()
}

/// Waits until this many clients have lost their connection and may resume.
pub fn wait_until_away(server: &Server, clients: u64) {
    wait_until("clients to be away", || {
        server.snapshot(0).unwrap().namespaces.iter().map(|n| n.away).sum::<u64>() == clients
    });
}

/// A client of `/feed` with no token.
#[track_caller]
pub fn guest(address: SocketAddr) -> WsPeer {
    let mut peer = WsPeer::connect(address);
    peer.join(FEED);
    peer
}

/// A client of `/feed` with a token that must be accepted.
#[track_caller]
pub fn member(server: &Server, token: &str) -> WsPeer {
    let mut peer = WsPeer::connect(server.local_addr());
    assert_eq!(peer.enter(json!({ "token": token })), "admitted");
    peer
}

/// A client with no token that is subscribed to a topic.
#[track_caller]
pub fn subscriber(address: SocketAddr, topic: &str) -> WsPeer {
    let mut peer = guest(address);
    assert_eq!(peer.subscribe(topic), "subscribed");
    peer
}

/// What a new connection is told when it gives this token.
pub fn try_token(server: &Server, token: &str) -> String {
    WsPeer::connect(server.local_addr()).enter(json!({ "token": token }))
}

/// A WebSocket handshake with headers of the caller's choice. An error is the status of the refusal.
pub fn dial(address: SocketAddr, target: &str, headers: &[(&'static str, &str)]) -> Result<(WsPeer, Response), u16> {
    let mut request = format!("ws://{address}{target}").into_client_request().unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    match tungstenite::client(request, Raw::connect(address).0.into_inner()) {
        Ok((socket, response)) => Ok((WsPeer { socket }, response)),
        Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(refusal))) => Err(refusal.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

/// Replaces a file in one step, as a deployment does.
pub fn replace(path: &Path, text: &str) {
    let new = path.with_extension("new");
    std::fs::write(&new, text).unwrap();
    std::fs::rename(new, path).unwrap();
}

/// Requests in `/feed`. An outcome is the name of the answer, the code of an error, or `closed`.
pub trait Feed: Peer {
    /// Asks to join. The outcome of success is `admitted`.
    fn enter(&mut self, auth: Value) -> String {
        self.send(&format!("40{FEED},{auth}"));
        self.outcome()
    }

    fn ask(&mut self, event: &str, body: Value) -> String {
        self.emit(FEED, event, body);
        self.outcome()
    }

    fn subscribe(&mut self, topic: &str) -> String {
        self.ask("subscribe", json!({ "topic": topic }))
    }

    fn outcome(&mut self) -> String {
        let Some(packet) = self.recv_raw() else { return "closed".into() };
        let json: Value = packet.split_once(',').and_then(|(_, json)| json.parse().ok()).unwrap_or_default();
        let name = match packet.get(..2) {
            Some("40") => Some("admitted"),
            Some("44") => json["data"]["code"].as_str(),
            _ if json[0] == "error" => json[1]["code"].as_str(),
            _ => json[0].as_str(),
        };
        name.unwrap_or(&packet).into()
    }

    /// The body of the next packet, which must be a message.
    #[track_caller]
    fn message(&mut self) -> Value {
        let mut event = self.recv_json();
        assert_eq!(event[0], "topic-message", "{event}");
        event[1].take()
    }

    #[track_caller]
    fn payload(&mut self) -> Value {
        self.message()["payload"].take()
    }

    #[track_caller]
    fn ack(&mut self, message: &Value) {
        let metadata = &message["metadata"];
        self.emit(FEED, "ack", json!({ "topic": metadata["topic"], "messageId": metadata["messageId"] }));
    }

    /// Shows that nothing came before the answer to a request made now.
    #[track_caller]
    fn assert_got_nothing(&mut self) {
        let outcome = self.subscribe("undeclared");
        assert!(["UNKNOWN_TOPIC", "AUTH_REJECTED"].contains(&&*outcome), "got {outcome}");
    }
}

impl<P: Peer> Feed for P {}

/// HTTP written by hand.
pub struct Raw(pub BufReader<TcpStream>);

impl Raw {
    pub fn connect(address: SocketAddr) -> Raw {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Raw(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Raw {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// The next response: its status, its head in lower case, and its body.
    #[track_caller]
    pub fn response(&mut self) -> (u16, String, String) {
        let lines = (&mut self.0).lines().map(|line| line.unwrap().to_lowercase() + "\n");
        let head: String = lines.take_while(|line| line != "\n").collect();
        let status = head.split(' ').nth(1).expect("a response").parse().unwrap();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        (status, head, std::io::read_to_string((&mut self.0).take(length.unwrap_or(0))).unwrap())
    }
}

/// Reads up to the server's close frame, and gives its reason.
#[track_caller]
pub fn close_reason(peer: &mut WsPeer) -> String {
    loop {
        if let tungstenite::Message::Close(frame) = peer.socket.read().expect("a close frame") {
            return frame.expect("a reason").reason.to_string();
        }
    }
}
