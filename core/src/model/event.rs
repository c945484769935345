//! What the server tells the application.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Batch, PublishError, Span};

/// What a lane does with a message that it cannot pass on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum OverflowAction {
    /// A full lane refuses the new message.
    #[default]
    RejectNew,
    /// A full lane drops its oldest messages until the new one fits.
    DropOldest,
    /// In a lane that is behind, the new message replaces the waiting one with the same key.
    Coalesce,
    /// In a lane that is behind, the new message replaces all that wait.
    SnapshotOnly,
    /// A full lane's excess goes to disk and comes back in order.
    SpillToDisk,
    /// The client of a full lane is disconnected.
    Disconnect,
}

impl OverflowAction {
    /// The name in configuration files and metrics, such as `DROP_OLDEST`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::RejectNew => "REJECT_NEW",
            Self::DropOldest => "DROP_OLDEST",
            Self::Coalesce => "COALESCE",
            Self::SnapshotOnly => "SNAPSHOT_ONLY",
            Self::SpillToDisk => "SPILL_TO_DISK",
            Self::Disconnect => "DISCONNECT",
        }
    }
}

/// Why messages are missing from a client's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum GapReason {
    /// They were the oldest in a full lane.
    Dropped,
    /// They met a full lane.
    Rejected,
    /// The client did not acknowledge them after every retry.
    RetryExhausted,
    /// The spill quota was used up, or the disk failed.
    SpillLimit,
    /// They may have died with a connection.
    Reconnect,
    /// A newer server gave a reason that this version does not know.
    #[serde(other)]
    Unknown,
}

/// The `action` of a `control` request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ControlAction {
    /// Hold messages back.
    Pause,
    /// End a pause.
    Resume,
    /// Send every unacknowledged reliable message again.
    Retransmit,
    /// Change the window.
    Window,
}

/// A JSON value as it was sent, with the binary attachments that its placeholders stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Payload {
    /// The JSON text, byte for byte.
    pub json: String,
    /// The attachments. In the text, `{"_placeholder":true,"num":0}` stands for the first.
    pub attachments: Vec<Vec<u8>>,
}

impl Payload {
    /// The JSON of a payload that is one attachment and nothing else.
    pub(crate) const BYTES: &str = r#"{"_placeholder":true,"num":0}"#;

    /// A payload that is `value`, serialized.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Result<Payload, serde_json::Error> {
        Ok(Payload { json: serde_json::to_string(value)?, attachments: Vec::new() })
    }

    /// A payload that is one attachment and nothing else.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Payload {
        Payload { json: Payload::BYTES.into(), attachments: vec![bytes.into()] }
    }

    /// Parses the JSON text.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(&self.json)
    }

    /// The bytes, if the payload is one attachment and nothing else.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        self.attachments.first().filter(|_| self.json == Self::BYTES).map(Vec::as_slice)
    }
}

/// What became of a publish.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Receipt {
    /// The id that subscribers see.
    pub message_id: String,
    /// How many lanes took the message.
    pub admitted: u64,
    /// The ids of the clients whose lanes refused it.
    pub refused: Vec<String>,
}

/// One Socket.IO socket in one namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientInfo {
    /// The id that the client sees as `socket.id`.
    pub id: Arc<str>,
    /// The namespace.
    pub namespace: Arc<str>,
    /// Who its token says it is.
    pub principal: Option<Arc<str>>,
    /// Its address. Behind a trusted proxy this is the forwarded address, with port 0.
    pub address: SocketAddr,
    /// Whether this connection resumed an earlier one.
    pub recovered: bool,
}

/// Why a client is no longer connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DisconnectReason {
    /// The client said that it was leaving.
    ClientLeft,
    /// The connection broke, or a newer one took over.
    TransportLost,
    /// The client stopped answering pings.
    PingTimeout,
    /// The client broke the protocol or a limit.
    ProtocolError,
    /// A lane overflowed under `DISCONNECT`, or the client held the most memory at a buffer limit.
    SlowConsumer,
    /// The client's token expired, or it never gave one.
    Unauthorized,
    /// The application disconnected it.
    ServerLeft,
    /// The server is stopping.
    Shutdown,
}

/// Which lane an event is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaneInfo {
    /// The namespace.
    pub namespace: Arc<str>,
    /// The concrete topic.
    pub topic: Arc<str>,
    /// The id of the client that has the lane, or last had it.
    pub client_id: Arc<str>,
    /// Who subscribed.
    pub principal: Option<Arc<str>>,
    /// The consumer's name, if the lane has one.
    pub consumer: Option<Arc<str>>,
}

/// Messages were published.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PublishEvent {
    /// The namespace.
    pub namespace: Arc<str>,
    /// The concrete topic.
    pub topic: Arc<str>,
    /// The position of the first message.
    pub seq: u64,
    /// How many consecutive messages this event covers.
    pub count: u64,
    /// The sum of their payloads' sizes.
    pub bytes: u64,
}

/// A publish reached the server and was refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PublishRejection {
    /// The namespace.
    pub namespace: Arc<str>,
    /// The concrete topic.
    pub topic: Arc<str>,
    /// The reason.
    pub error: PublishError,
}

/// A lane's policy acted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OverflowEvent {
    /// The lane.
    pub lane: LaneInfo,
    /// What it did.
    pub action: OverflowAction,
    /// For how many new messages.
    pub count: u64,
}

/// A token was refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuthFailure {
    /// The namespace.
    pub namespace: Arc<str>,
    /// The client's address.
    pub address: SocketAddr,
    /// Why. This never holds the token.
    pub reason: String,
    /// Whether the address had failed too often to be heard.
    pub rate_limited: bool,
}

/// A client acknowledged messages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AckEvent {
    /// The lane.
    pub lane: LaneInfo,
    /// The id that the client named.
    pub message_id: String,
    /// That message's position in its topic.
    pub seq: u64,
    /// How many messages the ack settled: more than one if it was cumulative.
    pub count: u64,
}

/// A client sent a `control` request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ControlEvent {
    /// The lane.
    pub lane: LaneInfo,
    /// What the client asked for.
    pub action: ControlAction,
    /// The window afterwards.
    pub window: Option<u32>,
}

/// A message's ack is late, so it is being sent again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryEvent {
    /// The lane.
    pub lane: LaneInfo,
    /// The message.
    pub message_id: String,
    /// Which retry this is, from 1.
    pub attempt: u32,
}

/// A reliable message that its client never acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueuedMessage {
    /// Its id.
    pub message_id: String,
    /// Its key.
    pub key: Option<String>,
    /// Its payload.
    pub payload: Payload,
}

impl QueuedMessage {
    pub(crate) fn of(batch: &Batch, index: usize) -> QueuedMessage {
        let content = batch.get(index);
        let key = content.key.map(str::to_owned);
        QueuedMessage { message_id: batch.id(index).to_string(), key, payload: content.to_payload() }
    }
}

/// What was left when a server stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// How many lanes still held messages.
    pub lanes: u64,
    /// How many messages they held.
    pub undelivered: u64,
}

/// Where some of an ended lane's messages are.
#[derive(Debug)]
pub(crate) enum Remains {
    Memory(Arc<Batch>, Range<usize>),
    Stored(Span),
}

/// One call on the listener.
#[derive(Debug)]
pub(crate) enum Notice {
    Connect(ClientInfo),
    Disconnect(ClientInfo, DisconnectReason),
    Subscribe(LaneInfo),
    Unsubscribe(LaneInfo),
    Publish(PublishEvent),
    PublishRejected(PublishRejection),
    Overflow(OverflowEvent),
    AuthFailure(AuthFailure),
    Ack(AckEvent),
    Control(ControlEvent),
    Retry(RetryEvent),
    RetryExhausted(LaneInfo, QueuedMessage),
    /// The stored remains stay readable until `claim` is released.
    Undelivered {
        lane: LaneInfo,
        count: u64,
        remains: Vec<Remains>,
        claim: u64,
    },
}
