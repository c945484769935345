//! Messages, held in batches so that a lane that keeps up costs per batch and not per message.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Payload, Time};

/// One message's content, borrowed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Content<'a> {
    pub key: Option<&'a str>,
    /// The principal of the client that published it.
    pub from: Option<&'a str>,
    /// Valid JSON, in which a placeholder stands for each attachment.
    pub json: &'a str,
    pub attachments: &'a [Vec<u8>],
}

impl Content<'_> {
    /// What the message counts toward a lane's byte limit.
    pub fn size(&self) -> u64 {
        (self.json.len() + self.attachments.iter().map(Vec::len).sum::<usize>()) as u64
    }

    pub fn to_payload(self) -> Payload {
        Payload { json: self.json.to_owned(), attachments: self.attachments.to_vec() }
    }
}

/// Consecutive messages of one topic, all for the same audience.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Batch {
    /// The first half of each message's id.
    pub epoch: u64,
    pub first_seq: u64,
    pub published: Time,
    /// The address of the one lane that these are for, or none for every subscriber.
    pub audience: Option<Arc<str>>,
    text: String,
    attachments: Vec<Vec<u8>>,
    attachment_bytes: usize,
    items: Vec<Item>,
}

/// The bytes that a batch takes in a log file.
pub(crate) fn record_size(batch: &Batch) -> u64 {
    const PER_RECORD: usize = 40;
    const PER_MESSAGE: usize = 12;
    const PER_ATTACHMENT: usize = 4;
    let framing = PER_RECORD + batch.len() * PER_MESSAGE + batch.attachments.len() * PER_ATTACHMENT;
    (framing + batch.audience.as_deref().map_or(0, str::len) + batch.text.len() + batch.attachment_bytes) as u64
}

/// Where a message ends in each of the batch's buffers. It starts where the one before it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Item {
    text_end: usize,
    size_end: u64,
    attachments_end: u32,
    key_len: Option<u32>,
    from_len: Option<u32>,
}

impl Batch {
    pub fn new(epoch: u64, first_seq: u64, published: Time, audience: Option<Arc<str>>) -> Batch {
        Batch { epoch, first_seq, published, audience, ..Batch::default() }
    }

    pub fn push(&mut self, content: Content) {
        self.text.extend([content.key, content.from, Some(content.json)].into_iter().flatten());
        self.attachments.extend_from_slice(content.attachments);
        self.attachment_bytes += content.attachments.iter().map(Vec::len).sum::<usize>();
        self.items.push(Item {
            text_end: self.text.len(),
            size_end: self.before(self.len()).size_end + content.size(),
            attachments_end: self.attachments.len() as u32,
            key_len: content.key.map(|key| key.len() as u32),
            from_len: content.from.map(|from| from.len() as u32),
        });
    }

    pub fn get(&self, index: usize) -> Content<'_> {
        let (before, item) = (self.before(index), self.items[index]);
        let text = &self.text[before.text_end..item.text_end];
        let (key, text) = text.split_at(item.key_len.unwrap_or(0) as usize);
        let (from, json) = text.split_at(item.from_len.unwrap_or(0) as usize);
        Content {
            key: item.key_len.map(|_| key),
            from: item.from_len.map(|_| from),
            json,
            attachments: &self.attachments[before.attachments_end as usize..item.attachments_end as usize],
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The position after the last message.
    pub fn end_seq(&self) -> u64 {
        self.first_seq + self.len() as u64
    }

    pub fn id(&self, index: usize) -> MessageId {
        MessageId { epoch: self.epoch, seq: self.first_seq + index as u64 }
    }

    /// The sum of [`Content::size`] over a range of messages.
    pub fn size(&self, range: Range<usize>) -> u64 {
        self.before(range.end).size_end - self.before(range.start).size_end
    }

    /// A batch of its own for some of these messages.
    pub fn slice(&self, range: Range<usize>) -> Batch {
        let mut part = Batch::new(self.epoch, self.id(range.start).seq, self.published, self.audience.clone());
        part.reserve(range.len(), self.before(range.end).text_end - self.before(range.start).text_end);
        range.for_each(|index| part.push(self.get(index)));
        part
    }

    /// Makes room for this many more messages, with this much text among them.
    pub fn reserve(&mut self, messages: usize, text: usize) {
        self.items.reserve_exact(messages);
        self.text.reserve_exact(text);
    }

    pub fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
        self.items.shrink_to_fit();
    }

    /// About how many bytes of memory the messages take.
    pub fn footprint(&self) -> usize {
        let attachments = self.attachment_bytes + self.attachments.len() * size_of::<Vec<u8>>();
        size_of::<Batch>() + self.text.len() + attachments + self.items.len() * size_of::<Item>()
    }

    fn before(&self, index: usize) -> Item {
        index.checked_sub(1).map_or_else(Item::default, |previous| self.items[previous])
    }
}

/// A message's identity. The epoch is drawn at each start, so positions that repeat after a restart do not collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MessageId {
    pub epoch: u64,
    pub seq: u64,
}

impl MessageId {
    pub fn parse(text: &str) -> Option<MessageId> {
        let dash = text.bytes().position(|byte| byte == b'-')?;
        Some(MessageId { epoch: u64::from_str_radix(&text[..dash], 16).ok()?, seq: text[dash + 1..].parse().ok()? })
    }

    /// What every id of an epoch starts with. The position follows it.
    pub fn prefix(epoch: u64) -> String {
        format!("{epoch:x}-")
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.epoch, self.seq)
    }
}
