//! A message as the application describes it.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::model::{Content, Payload, PublishError};

/// A message to publish: its topic, its payload, and perhaps a key or a single client.
///
/// ```
/// # use streamfence::Message;
/// let quote = Message::json("/feed", "prices", &42.5)?.key("ACME");
/// let frame = Message::bytes("/video", "frames", vec![0; 1024]).to("some-client-id");
/// # Ok::<(), streamfence::PublishError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub(super) namespace: Cow<'a, str>,
    pub(super) topic: Cow<'a, str>,
    pub(super) client: Option<Cow<'a, str>>,
    key: Option<Cow<'a, str>>,
    json: Cow<'a, str>,
    bytes: Option<Vec<u8>>,
}

impl<'a> Message<'a> {
    /// A message whose payload is `value`, serialized now, on this thread.
    pub fn json<T: Serialize + ?Sized>(
        namespace: impl Into<Cow<'a, str>>,
        topic: impl Into<Cow<'a, str>>,
        value: &T,
    ) -> Result<Message<'a>, PublishError> {
        let json = serde_json::to_string(value)
            .map_err(|error| PublishError::Invalid(format!("the payload does not serialize: {error}")))?;
        Ok(Message::new(namespace.into(), topic.into(), json.into()))
    }

    /// A message whose payload is JSON text, which is checked and then sent byte for byte.
    pub fn raw_json(
        namespace: impl Into<Cow<'a, str>>,
        topic: impl Into<Cow<'a, str>>,
        text: impl Into<Cow<'a, str>>,
    ) -> Result<Message<'a>, PublishError> {
        let text = text.into();
        serde_json::from_str::<&RawValue>(&text)
            .map_err(|error| PublishError::Invalid(format!("the payload is not JSON: {error}")))?;
        Ok(Message::new(namespace.into(), topic.into(), text))
    }

    /// A message whose payload is binary.
    pub fn bytes(
        namespace: impl Into<Cow<'a, str>>,
        topic: impl Into<Cow<'a, str>>,
        bytes: impl Into<Vec<u8>>,
    ) -> Message<'a> {
        Message { bytes: Some(bytes.into()), ..Message::new(namespace.into(), topic.into(), Payload::BYTES.into()) }
    }

    /// Sets the key by which the message coalesces and is retained.
    pub fn key(self, key: impl Into<Cow<'a, str>>) -> Message<'a> {
        Message { key: Some(key.into()), ..self }
    }

    /// Sends the message to one subscribed client only.
    pub fn to(self, client_id: impl Into<Cow<'a, str>>) -> Message<'a> {
        Message { client: Some(client_id.into()), ..self }
    }

    pub(super) fn content(&self) -> Content<'_> {
        Content {
            key: self.key.as_deref(),
            from: None,
            json: self.json.trim_ascii(),
            attachments: self.bytes.as_slice(),
        }
    }

    fn new(namespace: Cow<'a, str>, topic: Cow<'a, str>, json: Cow<'a, str>) -> Message<'a> {
        Message { namespace, topic, client: None, key: None, json, bytes: None }
    }
}
