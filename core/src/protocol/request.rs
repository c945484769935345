//! What clients ask for: the events that the server itself handles, and the handshake's `auth` object.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::ControlAction;

/// Which events a namespace reserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// It has no topics.
    Plain,
    Topics,
    Queue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Subscribe,
    Unsubscribe,
    Ack,
    Control,
    Publish,
    Authenticate,
    QueueControl,
    QueueRetransmit,
}

impl Dialect {
    pub fn verb(self, event: &str) -> Option<Verb> {
        Some(match (self, event) {
            (Dialect::Topics, "ack") => Verb::Ack,
            (Dialect::Topics, "publish") => Verb::Publish,
            (Dialect::Topics, "subscribe") => Verb::Subscribe,
            (Dialect::Topics, "unsubscribe") => Verb::Unsubscribe,
            (Dialect::Topics, "control") => Verb::Control,
            (Dialect::Queue, "control") => Verb::QueueControl,
            (Dialect::Queue, "retransmit") => Verb::QueueRetransmit,
            (_, "authenticate") => Verb::Authenticate,
            _ => return None,
        })
    }
}

impl Verb {
    /// What a malformed request is told. It quotes nothing, since a misplaced value may be a token.
    pub fn usage(self) -> &'static str {
        match self {
            Verb::Subscribe => {
                "subscribe takes {topic: string, token?: string, window?: integer from 1, consumer?: string of 1 to 255 bytes}"
            }
            Verb::Unsubscribe => "unsubscribe takes {topic: string}",
            Verb::Ack => "ack takes {topic: string, messageId: string, cumulative?: boolean}",
            Verb::Control => {
                "control takes {topic?: string, action: pause | resume | retransmit | window, window?: integer from 1}"
            }
            Verb::Publish => "publish takes {topic: string, payload: any, key?: string, token?: string}",
            Verb::Authenticate => "authenticate takes {token: string}",
            Verb::QueueControl | Verb::QueueRetransmit => "control takes {control: integer, control_id: integer}",
        }
    }
}

#[derive(Debug)]
pub(crate) enum Event<'a> {
    Request(Verb, Fields<'a>),
    Malformed(Verb),
    Plain(Cow<'a, str>),
}

/// The fields of every request. Each verb reads its own.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fields<'a> {
    #[serde(borrow)]
    pub topic: Option<Text<'a>>,
    #[serde(borrow, rename = "messageId")]
    pub message_id: Option<Text<'a>>,
    /// Null is a payload too, so only a missing one is `None`.
    #[serde(borrow, deserialize_with = "present")]
    pub payload: Option<&'a RawValue>,
    #[serde(borrow)]
    pub key: Option<Text<'a>>,
    #[serde(borrow)]
    pub token: Option<Text<'a>>,
    #[serde(borrow)]
    pub consumer: Option<Text<'a>>,
    pub cumulative: Option<bool>,
    pub window: Option<u64>,
    pub action: Option<ControlAction>,
    pub control: Option<i64>,
    pub control_id: Option<i64>,
    #[serde(borrow)]
    pub control_parameters: Option<&'a RawValue>,
}

/// A string that borrows from the packet unless it has escapes.
#[derive(Debug, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Reads an event's array. An error means that it is no event at all.
pub(crate) fn parse_event(array: &str, dialect: Dialect) -> Result<Event<'_>, &'static str> {
    // A request is read in one pass. Only if that fails is it read again, to learn whether the JSON is at fault.
    let read = |with_fields| {
        let mut json = serde_json::Deserializer::from_str(array);
        json.deserialize_seq(EventVisitor { dialect, with_fields }).and_then(|event| json.end().map(|()| event))
    };
    read(true).or_else(|_| read(false)).map_err(|_| "an event must be a JSON array that starts with its name")
}

/// What the server itself reads from a handshake's `auth` object. The rest is the application's.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Handshake {
    pub token: Option<String>,
    pub pid: Option<String>,
}

pub(crate) fn parse_handshake(auth: &str) -> Result<Handshake, &'static str> {
    #[derive(Deserialize)]
    struct Raw<'a> {
        #[serde(borrow)]
        token: Option<&'a RawValue>,
        #[serde(borrow)]
        pid: Option<&'a RawValue>,
    }
    let raw = serde_json::from_str::<Raw>(auth).ok().filter(|_| auth.trim_ascii_start().starts_with('{'));
    let raw = raw.ok_or("the CONNECT packet's data must be a JSON object")?;
    // A value that is not a string is kept as its text, so that it is refused and not overlooked.
    let text = |value: &RawValue| serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
    Ok(Handshake { token: raw.token.map(text), pid: raw.pid.map(text) })
}

fn present<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

struct EventVisitor {
    dialect: Dialect,
    with_fields: bool,
}

impl<'de> Visitor<'de> for EventVisitor {
    type Value = Event<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut values: A) -> Result<Event<'de>, A::Error> {
        let Name(name) = values.next_element()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        let event = match self.dialect.verb(&name) {
            Some(verb) if self.with_fields => Event::Request(verb, values.next_element()?.unwrap_or_default()),
            Some(verb) => Event::Malformed(verb),
            None => Event::Plain(name),
        };
        while values.next_element::<IgnoredAny>()?.is_some() {}
        Ok(event)
    }
}

/// An event's name, which the protocol lets be a number.
struct Name<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Name<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(json)?.get();
        match raw.as_bytes()[0] {
            b'"' if !raw.contains('\\') => Ok(Name(Cow::Borrowed(&raw[1..raw.len() - 1]))),
            b'-' | b'0'..=b'9' => Ok(Name(Cow::Borrowed(raw))),
            _ => serde_json::from_str(raw).map(|name| Name(Cow::Owned(name))).map_err(de::Error::custom),
        }
    }
}
