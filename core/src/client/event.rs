//! What a client receives.

use std::fmt;
use std::sync::Weak;

use serde::{Deserialize, Serialize};

use super::line::{Line, Outgoing};
use super::{Error, Refusal, wire};
use crate::protocol::packet::Kind;
use crate::{Args, GapReason, Payload};

/// One thing that happened, in the order of the stream.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A message of a subscribed topic.
    Message(Message),
    /// Messages are missing here.
    Gap(Gap),
    /// The server reported an error that no call was waiting for, such as `SLOW_CONSUMER`.
    Error(Refusal),
    /// A plain Socket.IO event.
    Plain(PlainEvent),
    /// The connection was lost, for the reason given, and the client is trying to get it back.
    Disconnected(String),
    /// The connection is back. A [`Gap`] follows for each topic whose lane did not survive.
    #[non_exhaustive]
    Reconnected {
        /// Whether the server had kept the session, and so the client's id.
        recovered: bool,
    },
}

/// A message of a topic.
#[derive(Clone, Debug)]
pub struct Message {
    /// The topic.
    pub topic: String,
    /// The id, which a message keeps when it is sent again.
    pub id: String,
    /// The position in the topic. It can skip without any loss.
    pub seq: u64,
    /// The key that it was published with.
    pub key: Option<String>,
    /// The principal of the client that published it.
    pub from: Option<String>,
    /// Whether the server waits for [`done`](Self::done).
    pub ack_required: bool,
    /// The content, byte for byte.
    pub payload: Payload,
    pub(super) line: Weak<Line>,
}

impl Message {
    /// Acknowledges the message, if the server asked for that.
    ///
    /// This works from any thread and never blocks. Acks in quick succession share a write. If the connection has
    /// been lost meanwhile, a reliable message comes again.
    pub fn done(&self) {
        self.ack(false);
    }

    /// Like [`done`](Self::done), for this message and all that came before it on its topic.
    pub fn done_cumulative(&self) {
        self.ack(true);
    }

    fn ack(&self, cumulative: bool) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Ack<'a> {
            topic: &'a str,
            message_id: &'a str,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            cumulative: bool,
        }
        if self.ack_required
            && let Some(line) = self.line.upgrade()
            && let Ok(json) =
                serde_json::to_string(&("ack", Ack { topic: &self.topic, message_id: &self.id, cumulative }))
        {
            // A broken connection is reported to whoever receives.
            let _ = line.send_soon(Outgoing::new(Kind::Event, &json));
        }
    }
}

/// Messages that this client will never get.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// The topic.
    pub topic: String,
    /// How many, if that is known. A gap that the server repeats is counted only once.
    pub count: Option<u64>,
    /// Why.
    pub reason: GapReason,
    /// The position of the first, if that is known.
    pub seq: Option<u64>,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = serde_json::to_value(self.reason).unwrap_or_default();
        let (topic, reason) = (&self.topic, reason.as_str().unwrap_or_default());
        match self.count {
            Some(1) => write!(f, "1 message of {topic:?} was lost ({reason})"),
            Some(count) => write!(f, "{count} messages of {topic:?} were lost ({reason})"),
            None => write!(f, "messages of {topic:?} may have been lost ({reason})"),
        }
    }
}

/// An event that the server's application emitted.
#[derive(Debug)]
#[non_exhaustive]
pub struct PlainEvent {
    /// Its name.
    pub name: String,
    /// Its arguments.
    pub args: Args,
    /// The way to answer, if the server wants an answer.
    pub callback: Option<Callback>,
}

/// The server's wait for an answer to one event.
#[derive(Debug)]
pub struct Callback {
    pub(super) id: u64,
    pub(super) line: Weak<Line>,
}

impl Callback {
    /// Answers, from any thread. This fails if the connection that brought the event is gone.
    pub fn reply(self, args: &Args) -> Result<(), Error> {
        let line = self.line.upgrade().ok_or_else(|| Error::Io(std::io::ErrorKind::NotConnected.into()))?;
        let json = wire::arguments(None, args)?;
        line.send(Outgoing { kind: Kind::Ack, id: Some(self.id), json: &json, attachments: args.attachments() })
    }
}
