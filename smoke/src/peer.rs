//! Engine.IO peers that do only what they are told, and show each packet as it came.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tungstenite::{Message, WebSocket};

use crate::PATIENCE;

/// A raw client. It reads only inside these calls, so between them it really is stalled.
pub trait Peer {
    /// Sends one Engine.IO packet, such as `42["ping"]`.
    fn send(&mut self, packet: &str);

    /// The next packet, pings included, or none once the server has closed the transport. A binary WebSocket
    /// message is shown as `<01 ff>`.
    fn recv_raw(&mut self) -> Option<String>;

    /// The next packet, answering pings and passing over noops on the way.
    #[track_caller]
    fn recv(&mut self) -> String {
        loop {
            match self.recv_raw().expect("a packet, but the server closed the transport") {
                ping if ping == "2" => self.send("3"),
                noop if noop == "6" => {}
                packet => return packet,
            }
        }
    }

    /// Every packet up to the end of the transport. Pings are not answered.
    fn recv_to_end(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.recv_raw()).collect()
    }

    /// The JSON of the next packet: for an event, `[name, arguments...]`.
    #[track_caller]
    fn recv_json(&mut self) -> Value {
        let packet = self.recv();
        let json = &packet[packet.find(['[', '{']).unwrap_or(0)..];
        serde_json::from_str(json).unwrap_or_else(|error| panic!("{error} in {packet}"))
    }

    /// Joins a namespace, and gives the body of the answer, with `sid` and `pid`.
    #[track_caller]
    fn join(&mut self, namespace: &str) -> Value {
        self.send(&format!("40{namespace},"));
        let answer = self.recv_json();
        assert!(answer["sid"].is_string(), "not admitted to {namespace}: {answer}");
        answer
    }

    /// Sends an event with one argument.
    fn emit(&mut self, namespace: &str, event: &str, body: Value) {
        self.send(&format!("42{namespace},{}", serde_json::json!([event, body])));
    }
}

/// A raw WebSocket client.
#[derive(Debug)]
pub struct WsPeer {
    /// The socket, for frames that [`Peer`] cannot send.
    pub socket: WebSocket<TcpStream>,
}

impl WsPeer {
    /// Opens an Engine.IO 4 session, and reads its open packet.
    pub fn connect(server: SocketAddr) -> WsPeer {
        WsPeer::open(server, "/socket.io/?EIO=4&transport=websocket", None).opened()
    }

    /// Like [`connect`](Self::connect), with a small receive buffer, so that a stall soon reaches the server.
    pub fn connect_narrow(server: SocketAddr) -> WsPeer {
        WsPeer::open(server, "/socket.io/?EIO=4&transport=websocket", Some(4096)).opened()
    }

    /// Makes the WebSocket handshake for any path and query, and reads nothing more.
    pub fn open(server: SocketAddr, target: &str, receive_buffer: Option<usize>) -> WsPeer {
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None).unwrap();
        if let Some(bytes) = receive_buffer {
            socket.set_recv_buffer_size(bytes).unwrap();
        }
        socket.connect(&server.into()).unwrap();
        socket.set_tcp_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        WsPeer { socket: tungstenite::client(format!("ws://{server}{target}"), TcpStream::from(socket)).unwrap().0 }
    }

    /// Sends a binary message.
    pub fn send_binary(&mut self, bytes: &[u8]) {
        self.socket.send(Message::binary(bytes.to_vec())).unwrap();
    }

    fn opened(mut self) -> WsPeer {
        let open = self.recv();
        assert!(open.starts_with("0{"), "not an open packet: {open}");
        self
    }
}

impl Peer for WsPeer {
    fn send(&mut self, packet: &str) {
        self.socket.send(Message::text(packet)).unwrap();
    }

    fn recv_raw(&mut self) -> Option<String> {
        loop {
            match self.socket.read() {
                Ok(Message::Text(text)) => return Some(text.as_str().to_owned()),
                Ok(Message::Binary(bytes)) => {
                    let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                    return Some(format!("<{}>", digits.join(" ")));
                }
                Err(tungstenite::Error::Io(error))
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) =>
                {
                    panic!("timed out waiting for a packet")
                }
                Ok(Message::Close(_)) | Err(_) => return None,
                Ok(_) => {}
            }
        }
    }
}

/// A raw Engine.IO 4 long-polling client.
#[derive(Debug)]
pub struct PollingPeer {
    /// The Engine.IO session's id.
    pub sid: String,
    /// The session's URL, for requests that [`Peer`] cannot make.
    pub url: String,
    inbox: VecDeque<String>,
}

impl PollingPeer {
    /// Opens a session, and reads its open packet.
    pub fn connect(server: SocketAddr) -> PollingPeer {
        let url = format!("http://{server}/socket.io/?EIO=4&transport=polling");
        let mut peer = PollingPeer { sid: String::new(), url, inbox: VecDeque::new() };
        peer.sid = peer.recv_json()["sid"].as_str().expect("an open packet").to_owned();
        peer.url = format!("{}&sid={}", peer.url, peer.sid);
        peer
    }
}

impl Peer for PollingPeer {
    fn send(&mut self, packet: &str) {
        assert_eq!(http("POST", &self.url, &[], packet), (200, "ok".to_owned()));
    }

    fn recv_raw(&mut self) -> Option<String> {
        if self.inbox.is_empty()
            && let (200, body) = http("GET", &self.url, &[], "")
        {
            self.inbox.extend(body.split('\x1e').map(str::to_owned));
        }
        self.inbox.pop_front()
    }
}

/// Makes one request on a connection of its own, and gives the status and the body.
#[track_caller]
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
    let agent = config.build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = match (method, body) {
        ("GET" | "HEAD" | "DELETE" | "OPTIONS", "") => agent.run(request.body(()).unwrap()),
        _ => agent.run(request.body(body).unwrap()),
    };
    let (head, body) = response.unwrap_or_else(|error| panic!("{method} {url}: {error}")).into_parts();
    (head.status.as_u16(), body.into_with_config().read_to_string().unwrap())
}
