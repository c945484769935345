//! The types of settings that are more than a number or a string.

use std::fmt;

use serde::{Serialize, Serializer};

/// What a lane promises about each message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum DeliveryMode {
    /// A message is sent at most once, and a lost one is announced by a gap.
    #[default]
    BestEffort,
    /// A message is kept, and resent, until the client acknowledges it.
    AtLeastOnce,
}

/// The events in which a namespace's messages reach clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum WireFormat {
    /// `topic-message`, with `{metadata, payload}`.
    #[default]
    Envelope,
    /// An event named after the topic, as clients of the JavaScript StreamFence expect.
    TopicEvent,
    /// `data`, with `{sequence, data}`, as clients of socket.io-queue expect. It needs one reliable topic.
    SocketIoQueue,
}

/// Whether clients need tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum AuthMode {
    /// Every client is admitted.
    None,
    /// Every namespace and topic needs a token, unless it says otherwise.
    Token,
}

/// Whether connections are encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum TransportMode {
    /// `ws://` and `http://`.
    Ws,
    /// `wss://` and `https://`.
    Wss,
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum TlsVersion {
    /// TLS 1.2.
    #[serde(rename = "TLSv1.2")]
    Tls12,
    /// TLS 1.3.
    #[serde(rename = "TLSv1.3")]
    Tls13,
}

/// Where the management port listens. A number converts to it, and 0 converts to `Off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ManagementPort {
    /// There is no management port.
    Off,
    /// The system picks a free port.
    Auto,
    /// This port.
    Fixed(u16),
}

impl From<u16> for ManagementPort {
    fn from(port: u16) -> Self {
        if port == 0 { ManagementPort::Off } else { ManagementPort::Fixed(port) }
    }
}

impl Serialize for ManagementPort {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            ManagementPort::Off => serializer.serialize_u16(0),
            ManagementPort::Auto => serializer.serialize_str("auto"),
            ManagementPort::Fixed(port) => serializer.serialize_u16(*port),
        }
    }
}

/// Text that no `Debug` or serialized output shows. Any string converts to it.
#[derive(Clone)]
pub struct Secret(String);

/// What stands for a secret in output.
pub(super) const MASK: &str = "***";

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Secret(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        MASK.fmt(f)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(MASK)
    }
}
