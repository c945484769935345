//! What can go wrong for a client.

use std::{fmt, io};

use serde::Deserialize;

use super::Gap;
use crate::ErrorCode;

/// Why a client's call failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The URL, an option or the data cannot be used, for the reason given. Nothing was sent.
    Invalid(String),
    /// The connection could not be made, or broke. A request that was under way may or may not have taken effect.
    Io(io::Error),
    /// The server said no.
    Refused(Refusal),
    /// No answer came within the [timeout](super::ClientBuilder::timeout). The request may still take effect.
    Timeout,
    /// A request cannot reach its answer without reading past 32 MiB of events. Receive those first.
    Backlog,
    /// Messages are missing. Only [`Client::messages`](super::Client::messages) reports a gap as an error.
    Gap(Gap),
    /// The client will not connect again: the server sent it away, or an earlier error ended it.
    Closed,
}

/// The server's reason for refusing a connection or a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of refusal, if the server gave one that this version knows.
    #[serde(deserialize_with = "known_code")]
    pub code: Option<ErrorCode>,
    /// The reason in words.
    pub message: String,
    /// The topic that it is about.
    pub topic: Option<String>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(why) => f.write_str(why),
            Self::Io(error) => write!(f, "the connection failed: {error}"),
            Self::Refused(refusal) => write!(f, "the server refused: {refusal}"),
            Self::Timeout => f.write_str("the server did not answer in time"),
            Self::Backlog => f.write_str("32 MiB of events wait to be received, so no request can be made"),
            Self::Gap(gap) => gap.fmt(f),
            Self::Closed => f.write_str("the client is disconnected for good"),
        }
    }
}

impl std::error::Error for Error {}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Error {
        Error::Invalid(format!("bad JSON: {error}"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match serde_json::to_value(self.code) {
            Ok(serde_json::Value::String(code)) => write!(f, " ({code})"),
            _ => Ok(()),
        }
    }
}

fn known_code<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<ErrorCode>, D::Error> {
    serde_json::Value::deserialize(deserializer).map(|code| serde_json::from_value(code).ok())
}
