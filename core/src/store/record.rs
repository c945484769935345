//! The bytes of every log: a file header, checksummed records, and batches inside them. See `docs/storage.md`.

use std::sync::Arc;

use crate::model::{Batch, Content, Time};

pub(super) const VERSION: u32 = 1;
pub(super) const HEADER_SIZE: usize = 12;
/// A record's length and checksum.
pub(super) const FRAME_SIZE: usize = 8;

/// A file's first bytes: what it is, and in which version of the format.
pub(super) fn put_header(out: &mut Vec<u8>, magic: &[u8; 8]) {
    out.extend_from_slice(magic);
    out.extend_from_slice(&VERSION.to_le_bytes());
}

/// Adds one record, whose content `body` writes.
pub(super) fn put_record(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; FRAME_SIZE]);
    body(out);
    let (frame, body) = out[start..].split_at_mut(FRAME_SIZE);
    frame[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    frame[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

pub(super) fn put_u64(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(&number.to_le_bytes());
}

/// Writes text that may be absent, after its length plus one.
pub(super) fn put_text(out: &mut Vec<u8>, text: Option<&str>) {
    out.extend_from_slice(&(optional_len(text) as u32).to_le_bytes());
    out.extend_from_slice(text.unwrap_or("").as_bytes());
}

/// Writes a batch. Its record takes `record_size` bytes.
pub(super) fn put_batch(out: &mut Vec<u8>, batch: &Batch) {
    [batch.epoch, batch.first_seq, batch.published.0].into_iter().for_each(|number| put_u64(out, number));
    put_text(out, batch.audience.as_deref());
    out.extend_from_slice(&(batch.len() as u32).to_le_bytes());
    for content in (0..batch.len()).map(|index| batch.get(index)) {
        out.extend_from_slice(&(optional_len(content.key) as u16).to_le_bytes());
        out.extend_from_slice(&(content.attachments.len() as u16).to_le_bytes());
        out.extend_from_slice(&(optional_len(content.from) as u32).to_le_bytes());
        out.extend_from_slice(&(content.json.len() as u32).to_le_bytes());
        for text in [content.key, content.from, Some(content.json)].into_iter().flatten() {
            out.extend_from_slice(text.as_bytes());
        }
        for attachment in content.attachments {
            out.extend_from_slice(&(attachment.len() as u32).to_le_bytes());
            out.extend_from_slice(attachment);
        }
    }
}

/// Reads values off the front of some bytes. Each method gives `None` for bytes that are short or damaged.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

/// A stored batch whose messages have not been decoded.
#[derive(Clone, Copy)]
pub(super) struct StoredBatch<'a> {
    pub epoch: u64,
    pub first_seq: u64,
    pub published: Time,
    pub audience: Option<&'a str>,
    pub count: u32,
    messages: Reader<'a>,
}

struct StoredMessage<'a> {
    key: Option<&'a [u8]>,
    from: Option<&'a [u8]>,
    json: &'a [u8],
    attachments: Vec<&'a [u8]>,
}

impl<'a> Reader<'a> {
    /// The content of the next record, if its checksum holds. No record is empty, so a run of zeros is not one.
    pub fn record(&mut self) -> Option<Reader<'a>> {
        let (len, checksum) = (self.u32()?, self.u32()?);
        self.bytes(len as usize).filter(|body| !body.is_empty() && crc32fast::hash(body) == checksum).map(Reader)
    }

    /// The content of the next record, in bytes that are known to be sound.
    pub fn unchecked_record(&mut self) -> Option<Reader<'a>> {
        let (len, _checksum) = (self.u32()?, self.u32()?);
        self.bytes(len as usize).map(Reader)
    }

    /// Takes all the bytes that are left as a batch.
    pub fn batch(mut self) -> Option<StoredBatch<'a>> {
        let (epoch, first_seq, published) = (self.u64()?, self.u64()?, Time(self.u64()?));
        let (audience, count) = (self.text()?, self.u32()?);
        first_seq.checked_add(count.into())?;
        Some(StoredBatch { epoch, first_seq, published, audience, count, messages: self })
    }

    pub fn text(&mut self) -> Option<Option<&'a str>> {
        let len = self.u32()?;
        utf8(self.optional(len)?)
    }

    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn optional(&mut self, len_plus_one: u32) -> Option<Option<&'a [u8]>> {
        len_plus_one.checked_sub(1).map_or(Some(None), |len| self.bytes(len as usize).map(Some))
    }

    fn message(&mut self) -> Option<StoredMessage<'a>> {
        let (key, attachments) = (u16::from_le_bytes(self.array()?), u16::from_le_bytes(self.array()?));
        let (from, json) = (self.u32()?, self.u32()?);
        let (key, from, json) = (self.optional(key.into())?, self.optional(from)?, self.bytes(json as usize)?);
        let attachments = (0..attachments).map(|_| self.u32().and_then(|len| self.bytes(len as usize)));
        Some(StoredMessage { key, from, json, attachments: attachments.collect::<Option<_>>()? })
    }
}

impl StoredBatch<'_> {
    pub fn end_seq(&self) -> u64 {
        self.first_seq + u64::from(self.count)
    }

    /// The messages whose positions are in `wanted`.
    pub fn decode(&self, wanted: std::ops::Range<u64>) -> Option<Batch> {
        let (first, end) = (wanted.start.max(self.first_seq), wanted.end.min(self.end_seq()));
        let mut batch = Batch::new(self.epoch, first, self.published, self.audience.map(Arc::from));
        let mut messages = self.messages;
        for _ in self.first_seq..first {
            messages.message()?;
        }
        batch.reserve((end.saturating_sub(first) as usize).min(messages.0.len()), messages.0.len());
        for _ in first..end {
            let StoredMessage { key, from, json, attachments } = messages.message()?;
            let attachments = &attachments.into_iter().map(<[u8]>::to_vec).collect::<Vec<_>>();
            batch.push(Content { key: utf8(key)?, from: utf8(from)?, json: str::from_utf8(json).ok()?, attachments });
        }
        batch.shrink_to_fit();
        Some(batch)
    }
}

fn optional_len(text: Option<&str>) -> usize {
    text.map_or(0, |text| text.len() + 1)
}

fn utf8(bytes: Option<&[u8]>) -> Option<Option<&str>> {
    bytes.map(str::from_utf8).transpose().ok()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;

    use super::*;
    use crate::model::record_size;

    fn batches() -> impl Strategy<Value = Batch> {
        let message = (option::of(".{0,4}"), option::of(".{0,4}"), ".{1,9}", vec(vec(any::<u8>(), 0..5), 0..3));
        (any::<u64>(), 0..1u64 << 60, option::of(".{0,4}"), vec(message, 1..5)).prop_map(
            |(epoch, seq, to, messages)| {
                let mut batch = Batch::new(epoch, seq, Time(7), to.map(Arc::from));
                for (key, from, json, attachments) in &messages {
                    batch.push(Content { key: key.as_deref(), from: from.as_deref(), json, attachments });
                }
                batch
            },
        )
    }

    fn encode(batch: &Batch) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_record(&mut bytes, |out| put_batch(out, batch));
        bytes
    }

    proptest! {
        #[test]
        fn a_batch_comes_back_whole_or_in_part(batch in batches()) {
            let bytes = encode(&batch);
            prop_assert_eq!(bytes.len() as u64, record_size(&batch));
            let stored = Reader(&bytes).record().unwrap().batch().unwrap();
            let last = batch.len() - 1;
            prop_assert_eq!(stored.decode(batch.end_seq() - 1..u64::MAX).unwrap(), batch.slice(last..last + 1));
            prop_assert_eq!(stored.decode(0..u64::MAX).unwrap(), batch);
        }

        #[test]
        fn any_damaged_byte_is_noticed(batch in batches(), at: prop::sample::Index, flip in 1u8..) {
            let mut bytes = encode(&batch);
            *at.get_mut(&mut bytes) ^= flip;
            prop_assert!(Reader(&bytes).record().is_none());
            // Nor does the decoder rely on the checksum to stay within bounds.
            Reader(&bytes[FRAME_SIZE..]).batch().and_then(|stored| stored.decode(0..u64::MAX));
        }
    }
}
