//! One Engine.IO session on either transport. A link moves packets, and reads only when it is asked to.

mod polling;
#[cfg(feature = "tls")]
mod tls;
mod websocket;

use std::io;
use std::time::{Duration, Instant};

use serde::Deserialize;

#[cfg(feature = "tls")]
pub(super) use self::tls::Trust;
use super::Transport;

/// The most that one message, or the answer to one poll, may hold.
const MAX_INCOMING: usize = 1 << 30;

/// An Engine.IO packet. Text starts with the packet's type.
#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Text(String),
    Binary(Vec<u8>),
}

/// Blocks until a read may succeed, or for the time given. It runs without the link, which others may write to.
pub(super) type Waiter = Box<dyn FnOnce(Duration)>;

pub(super) trait Link: Send {
    /// The next packet, if one has arrived. This never blocks.
    fn read(&mut self) -> io::Result<Option<Frame>>;

    /// Adds a packet to the next write. This never blocks.
    fn queue(&mut self, frame: Frame) -> io::Result<()>;

    /// How many bytes an attachment of this size counts toward the server's limit.
    fn weight(&self, attachment: usize) -> usize;

    /// Writes what is queued, and tells whether it has all gone. With `block`, it waits for that.
    fn flush(&mut self, block: bool) -> io::Result<bool>;

    fn waiter(&mut self) -> Waiter;

    /// When bytes last arrived.
    fn heard(&self) -> Instant;

    /// Ends the session in good order. Dropping a link says nothing to the server.
    fn close(&mut self, patience: Duration) -> io::Result<()>;
}

/// Where and how to connect.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub transport: Transport,
    /// As a URL writes it, so with brackets round an IPv6 address.
    pub host: String,
    pub port: u16,
    pub path: String,
    /// The URL's own query, which may hold a token.
    pub query: Option<String>,
    pub timeout: Duration,
    pub receive_buffer: Option<usize>,
    #[cfg(feature = "tls")]
    pub trust: Option<Trust>,
}

/// The terms of the server's open packet.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Terms {
    sid: String,
    pub ping_interval: u32,
    pub ping_timeout: u32,
    pub max_payload: Option<usize>,
}

impl Endpoint {
    /// Opens a session. Each step blocks for up to the timeout.
    pub fn dial(&self) -> io::Result<(Box<dyn Link>, Terms)> {
        match self.transport {
            Transport::WebSocket => websocket::dial(self),
            Transport::Polling => polling::dial(self),
        }
    }

    fn url(&self, scheme: &str, transport: &str) -> String {
        #[cfg(feature = "tls")]
        let scheme = format!("{scheme}{}", if self.trust.is_some() { "s" } else { "" });
        let Endpoint { host, port, path, .. } = self;
        let query = self.query.as_ref().map(|query| format!("&{query}")).unwrap_or_default();
        format!("{scheme}://{host}:{port}{path}?EIO=4&transport={transport}{query}")
    }
}

impl Terms {
    fn parse(first: Option<Frame>) -> io::Result<Terms> {
        let terms = match first {
            Some(Frame::Text(text)) => text.strip_prefix('0').and_then(|json| serde_json::from_str(json).ok()),
            _ => None,
        };
        terms.ok_or_else(|| io::Error::other("the answer is not a Socket.IO handshake: check the port and the path"))
    }

    /// How long a live server may say nothing.
    pub fn silence(&self) -> Duration {
        Duration::from_millis(u64::from(self.ping_interval) + u64::from(self.ping_timeout))
    }
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the server closed the connection")
}

fn timed_out() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the server did not answer in time")
}

fn http_refusal(status: u16, body: &[u8]) -> io::Error {
    let reason = String::from_utf8_lossy(&body[..body.len().min(200)]);
    io::Error::other(format!("the server answered with HTTP {status}: {:?}", reason.trim()))
}
