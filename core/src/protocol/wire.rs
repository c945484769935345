//! What the server sends: topic messages in each wire format, and every other packet.

use serde::Serialize;

use super::engineio::{Carrier, Framing, Version};
use super::json::push_string;
use super::packet::{Kind, Packet};
use crate::model::{Args, Batch, Content, MessageId};

/// A packet that waits for its transport, which may change meanwhile.
#[derive(Debug, Default)]
pub(crate) struct Outgoing {
    /// A whole Engine.IO packet.
    pub text: String,
    pub attachments: Vec<Vec<u8>>,
}

impl Outgoing {
    pub fn text(text: impl Into<String>) -> Outgoing {
        Outgoing { text: text.into(), attachments: Vec::new() }
    }

    /// A Socket.IO packet whose data is `data`.
    pub fn packet(head: Packet, data: &impl Serialize) -> Outgoing {
        let data = serde_json::to_string(data).expect("our own replies serialize");
        Outgoing::text(Packet { data: &data, ..head }.to_text())
    }

    pub fn event(namespace: &str, name: &str, body: &impl Serialize) -> Outgoing {
        Outgoing::packet(Packet::new(Kind::Event, namespace), &(name, body))
    }

    pub fn answer(namespace: &str, id: u64, body: &impl Serialize) -> Outgoing {
        Outgoing::packet(Packet { id: Some(id), ..Packet::new(Kind::Ack, namespace) }, &[body])
    }

    /// The application's event, or with no name its answer to a callback. `array` is from [`Args::write_array`].
    pub fn plain(head: Packet, array: &str, args: Args) -> Outgoing {
        let attachments = args.into_attachments();
        Outgoing { text: Packet { attachments: attachments.len(), data: array, ..head }.to_text(), attachments }
    }

    pub fn footprint(&self) -> usize {
        size_of::<Outgoing>() + self.text.len() + self.attachments.iter().map(Vec::len).sum::<usize>()
    }
}

/// All that decides the bytes of a topic's messages for one client.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style<'a> {
    pub framing: Framing,
    /// The namespace as declared, and as this client spells it.
    pub namespace: &'a str,
    pub spelling: &'a str,
    pub topic: &'a str,
    /// The event is named after the topic, with no envelope.
    pub bare: bool,
    pub ack_required: bool,
}

impl Style<'_> {
    /// Clients of one topic with the same variant get the same bytes.
    pub fn variant(&self) -> u8 {
        let Framing { version, carrier } = self.framing;
        let bits = [
            version == Version::V3,
            carrier == Carrier::Polling,
            carrier == Carrier::Deflate,
            self.ack_required,
            self.spelling.len() != self.namespace.len(),
        ];
        bits.into_iter().fold(0, |variant, bit| variant << 1 | u8::from(bit))
    }

    /// Frames every message of a batch. It gives the bytes, and the bounds of the messages in them.
    pub fn encode(&self, batch: &Batch) -> (Vec<u8>, Vec<usize>) {
        let mut opening = String::with_capacity(128);
        opening.push_str(r#"{"namespace":"#);
        push_string(&mut opening, self.namespace);
        opening.push_str(r#","topic":"#);
        push_string(&mut opening, self.topic);
        opening.extend([r#","messageId":""#, &MessageId::prefix(batch.epoch)]);

        let overhead = opening.len() + self.spelling.len() + 112;
        let mut out = Vec::with_capacity(batch.size(0..batch.len()) as usize + batch.len() * overhead);
        let (mut bounds, mut text) = (Vec::with_capacity(batch.len() + 1), String::with_capacity(512));
        bounds.push(0);
        for index in 0..batch.len() {
            let content = batch.get(index);
            let metadata = |text: &mut String| self.push_metadata(text, &opening, batch.id(index).seq, content);
            start(&mut text, self.spelling, content, None);
            if self.bare {
                push_string(&mut text, self.topic);
                text.extend([",", content.json]);
                if self.ack_required {
                    text.push(',');
                    metadata(&mut text);
                }
                text.push(']');
            } else {
                text.push_str(r#""topic-message",{"metadata":"#);
                metadata(&mut text);
                text.push_str(r#","payload":"#);
                text.push_str(content.json);
                text.push_str("}]");
            }
            self.framing.push(&mut out, &text, content.attachments);
            bounds.push(out.len());
        }
        if out.len() < out.capacity() / 2 {
            out.shrink_to_fit();
        }
        (out, bounds)
    }

    fn push_metadata(&self, text: &mut String, opening: &str, seq: u64, content: Content) {
        let mut digits = itoa::Buffer::new();
        let seq = digits.format(seq);
        text.push_str(opening);
        text.push_str(seq);
        text.push_str(if self.ack_required {
            r#"","ackRequired":true,"seq":"#
        } else {
            r#"","ackRequired":false,"seq":"#
        });
        text.push_str(seq);
        for (name, value) in [(r#","key":"#, content.key), (r#","from":"#, content.from)] {
            if let Some(value) = value {
                text.push_str(name);
                push_string(text, value);
            }
        }
        text.push('}');
    }
}

/// A `SOCKET_IO_QUEUE` message. It is numbered for its client, so no other can share it.
pub(crate) fn queue_data(namespace: &str, sequence: u64, content: Content, callback: Option<u64>) -> String {
    let mut text = String::with_capacity(content.json.len() + 80);
    start(&mut text, namespace, content, callback);
    text.extend([r#""data",{"sequence":"#, itoa::Buffer::new().format(sequence), r#","data":"#, content.json, "}]"]);
    text
}

/// Begins an event's packet, up to its name.
fn start(text: &mut String, namespace: &str, content: Content, id: Option<u64>) {
    text.clear();
    text.push('4');
    Packet { attachments: content.attachments.len(), id, ..Packet::new(Kind::Event, namespace) }.write_head(text);
    text.push('[');
}
