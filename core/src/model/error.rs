//! Why a request or a publish was refused.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Receipt;

/// The `code` of an `error` event, of a callback's error or of a `connect_error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The token is missing or wrong, or does not admit this topic.
    AuthRejected,
    /// The token in the handshake is past its `exp`.
    TokenExpired,
    /// No policy declares the topic.
    UnknownTopic,
    /// The topic does not allow long-polling.
    TransportRejected,
    /// The topic takes no publishes from clients, or no lane took this one.
    PublishRejected,
    /// The client has no lane for the topic.
    NotSubscribed,
    /// A durable topic needs a `consumer`.
    ConsumerRequired,
    /// A newer connection has taken the consumer over.
    ConsumerReplaced,
    /// The lane overflowed under `DISCONNECT`.
    SlowConsumer,
    /// A limit was reached. The message names it.
    LimitExceeded,
    /// The request is malformed.
    BadRequest,
    /// A newer server gave a code that this version does not know.
    #[serde(other)]
    Unknown,
}

/// Why a message was not published. No lane took it, so it is safe to try again.
///
/// A durable or clustered message may be stored all the same in two cases, and then a second try repeats it: the
/// connection to Redis broke under it, as the text of `Unavailable` says, or a shutdown gave up waiting for its sync.
/// A retaining topic keeps a message as its key's value even if every lane refused it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum PublishError {
    /// No policy declares this topic in this namespace.
    #[non_exhaustive]
    UnknownTopic {
        /// The namespace that was named.
        namespace: String,
        /// The topic that was named.
        topic: String,
    },
    /// The payload or the key cannot be sent, for the reason given.
    Invalid(String),
    /// The message could never fit a lane.
    #[non_exhaustive]
    TooLarge {
        /// The payload's bytes.
        size: u64,
        /// The topic's `maxQueuedBytesPerClient`.
        limit: u64,
    },
    /// The client with this id has no lane for the topic.
    NotSubscribed(String),
    /// Every lane refused the message. The receipt names their clients.
    Refused(Receipt),
    /// A quota is used up. The text names the setting.
    Limit(String),
    /// The disk or Redis cannot take the message now, for the reason given.
    Unavailable(String),
    /// `try_publish` would have had to wait.
    Busy,
    /// The server has stopped or is stopping.
    Stopped,
}

impl fmt::Display for PublishError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownTopic { namespace, topic } => {
                write!(f, "no policy declares the topic {topic:?} in the namespace {namespace:?}")
            }
            Self::TooLarge { size, limit } => {
                write!(f, "the payload has {size} bytes, and maxQueuedBytesPerClient is {limit}")
            }
            Self::NotSubscribed(client) => write!(f, "the client {client:?} is not subscribed to this topic"),
            Self::Refused(receipt) => write!(f, "every lane is full ({} refused)", receipt.refused.len()),
            Self::Invalid(why) | Self::Limit(why) | Self::Unavailable(why) => f.write_str(why),
            Self::Busy => f.write_str("the server cannot take the message without waiting"),
            Self::Stopped => Stopped.fmt(f),
        }
    }
}

impl std::error::Error for PublishError {}

/// Why a plain event or a callback's answer was not sent, or got no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EmitError {
    /// No client with this id is connected and admitted.
    Away,
    /// The client has too many unread events or unanswered callbacks.
    Full,
    /// Stock clients would fail on this event, for the reason given.
    Invalid(String),
    /// The client did not answer in time.
    Timeout,
    /// The server has stopped.
    Stopped,
}

impl fmt::Display for EmitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Away => f.write_str("the client is not connected"),
            Self::Full => f.write_str("the client's queue of events is full"),
            Self::Invalid(why) => f.write_str(why),
            Self::Timeout => f.write_str("the client did not answer in time"),
            Self::Stopped => Stopped.fmt(f),
        }
    }
}

impl std::error::Error for EmitError {}

/// Why the consumers could not be listed, or one may not have been removed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConsumerError {
    /// The disk or Redis, where durable consumers are kept, has failed. The log says how.
    Unavailable,
    /// The server has stopped.
    Stopped,
}

impl fmt::Display for ConsumerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unavailable => f.write_str("the disk or Redis that keeps the consumers has failed; the log says how"),
            Self::Stopped => Stopped.fmt(f),
        }
    }
}

impl std::error::Error for ConsumerError {}

/// The server has stopped, so it cannot answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server has stopped")
    }
}

impl std::error::Error for Stopped {}

impl From<Stopped> for PublishError {
    fn from(_: Stopped) -> Self {
        PublishError::Stopped
    }
}

impl From<Stopped> for EmitError {
    fn from(_: Stopped) -> Self {
        EmitError::Stopped
    }
}
