//! WebSocket messages (RFC 6455), read in place and written into shared buffers.

use std::borrow::Cow;
use std::io::Cursor;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::deflate::{self, InflateError};

/// Close codes.
pub(crate) mod code {
    pub const NORMAL: u16 = 1000;
    pub const GOING_AWAY: u16 = 1001;
    pub const PROTOCOL: u16 = 1002;
    pub const BAD_DATA: u16 = 1007;
    pub const POLICY: u16 = 1008;
    pub const TOO_BIG: u16 = 1009;
    pub const TRY_LATER: u16 = 1013;
}

/// Why a connection is closed, as its close frame tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Closing {
    pub code: u16,
    pub reason: &'static str,
}

impl Closing {
    pub const fn new(code: u16, reason: &'static str) -> Closing {
        Closing { code, reason }
    }

    pub const fn protocol(reason: &'static str) -> Closing {
        Closing::new(code::PROTOCOL, reason)
    }
}

const TOO_BIG: Closing = Closing::new(code::TOO_BIG, "the message is larger than maxFramePayloadLength");
const NOT_TEXT: Closing = Closing::new(code::BAD_DATA, "the text is not UTF-8");

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    Text(Cow<'a, str>),
    Binary(Cow<'a, [u8]>),
    Ping(&'a [u8]),
    Close(u16),
    /// A pong, or a fragment that is not the last.
    Nothing,
}

impl Message<'_> {
    /// The size of its data, inflated.
    pub fn len(&self) -> usize {
        match self {
            Message::Text(text) => text.len(),
            Message::Binary(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

/// The state between a connection's frames. It owns memory only while a message is in fragments.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    pub deflate: bool,
    fragments: Option<Box<Fragments>>,
}

#[derive(Debug)]
struct Fragments {
    text: bool,
    compressed: bool,
    bytes: Vec<u8>,
}

impl Reader {
    pub fn new(deflate: bool) -> Reader {
        Reader { deflate, fragments: None }
    }

    pub fn held(&self) -> usize {
        self.fragments.as_ref().map_or(0, |fragments| fragments.bytes.capacity())
    }

    /// Unmasks the first frame of `input` and gives its length, or `None` if it is not whole yet.
    pub fn read<'a>(&mut self, input: &'a mut [u8], limit: usize) -> Result<Option<(usize, Message<'a>)>, Closing> {
        let mut cursor = Cursor::new(&*input);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| Closing::protocol("unknown opcode"))?;
        let Some((header, length)) = parsed else { return Ok(None) };
        let start = cursor.position() as usize;
        let mask = header.mask.ok_or(Closing::protocol("a client's frames must be masked"))?;
        self.admit(&header, length, limit)?;
        let end = start.saturating_add(length as usize);
        let Some(payload) = input.get_mut(start..end) else { return Ok(None) };
        unmask(payload, mask);
        let message = match header.opcode {
            OpCode::Control(Control::Ping) => Message::Ping(payload),
            OpCode::Control(Control::Close) => Message::Close(close_code(payload)?),
            OpCode::Control(_) => Message::Nothing,
            OpCode::Data(kind) if header.is_final && kind != Data::Continue => {
                finish(Cow::Borrowed(payload), kind == Data::Text, header.rsv1, limit)?
            }
            OpCode::Data(kind) => {
                let first = || Box::new(Fragments { text: kind == Data::Text, compressed: header.rsv1, bytes: vec![] });
                self.fragments.get_or_insert_with(first).bytes.extend_from_slice(payload);
                match self.fragments.take_if(|_| header.is_final) {
                    Some(whole) => finish(Cow::Owned(whole.bytes), whole.text, whole.compressed, limit)?,
                    None => Message::Nothing,
                }
            }
        };
        Ok(Some((end, message)))
    }

    /// Judges a frame by its header alone, so that a bad one is refused before its payload is held.
    fn admit(&self, header: &FrameHeader, length: u64, limit: usize) -> Result<(), Closing> {
        let starts_message = matches!(header.opcode, OpCode::Data(Data::Text | Data::Binary));
        if header.rsv2 || header.rsv3 || (header.rsv1 && !(self.deflate && starts_message)) {
            return Err(Closing::protocol("a reserved bit is set"));
        }
        let held = self.fragments.as_ref().map(|fragments| fragments.bytes.len());
        // The limit is on the inflated size, and data that does not shrink grows a little.
        let compressed = self.fragments.as_ref().map_or(header.rsv1, |fragments| fragments.compressed);
        let limit = if compressed { limit.saturating_add(limit / 8 + 64) } else { limit };
        match header.opcode {
            OpCode::Control(_) if length > 125 || !header.is_final => Err(Closing::protocol("bad control frame")),
            OpCode::Control(_) => Ok(()),
            _ if starts_message == held.is_some() => Err(Closing::protocol("fragments out of order")),
            _ if length > (limit - held.unwrap_or(0)) as u64 => Err(TOO_BIG),
            _ => Ok(()),
        }
    }
}

pub(crate) fn push_text(out: &mut Vec<u8>, text: &str, compress: bool) {
    match compress.then(|| deflate::compress(text.as_bytes())).flatten() {
        Some(packed) => push(out, OpCode::Data(Data::Text), true, &[&packed]),
        None => push(out, OpCode::Data(Data::Text), false, &[text.as_bytes()]),
    }
}

pub(crate) fn push_binary(out: &mut Vec<u8>, parts: &[&[u8]]) {
    push(out, OpCode::Data(Data::Binary), false, parts);
}

pub(crate) fn push_pong(out: &mut Vec<u8>, payload: &[u8]) {
    push(out, OpCode::Control(Control::Pong), false, &[payload]);
}

pub(crate) fn push_close(out: &mut Vec<u8>, closing: Closing) {
    let reason = &closing.reason[..closing.reason.floor_char_boundary(123)];
    push(out, OpCode::Control(Control::Close), false, &[&closing.code.to_be_bytes(), reason.as_bytes()]);
}

fn push(out: &mut Vec<u8>, opcode: OpCode, compressed: bool, parts: &[&[u8]]) {
    let length = parts.iter().map(|part| part.len() as u64).sum();
    let header = FrameHeader { opcode, rsv1: compressed, ..FrameHeader::default() };
    header.format(length, out).expect("a Vec takes every write");
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut::<4>();
    words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes());
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

fn finish(mut bytes: Cow<'_, [u8]>, text: bool, compressed: bool, limit: usize) -> Result<Message<'_>, Closing> {
    if compressed {
        bytes = Cow::Owned(deflate::inflate(&bytes, limit).map_err(|error| match error {
            InflateError::TooLarge => TOO_BIG,
            InflateError::Corrupt => Closing::new(code::BAD_DATA, "the message does not inflate"),
        })?);
    }
    Ok(match bytes {
        _ if !text => Message::Binary(bytes),
        Cow::Borrowed(bytes) => Message::Text(Cow::Borrowed(str::from_utf8(bytes).map_err(|_| NOT_TEXT)?)),
        Cow::Owned(bytes) => Message::Text(Cow::Owned(String::from_utf8(bytes).map_err(|_| NOT_TEXT)?)),
    })
}

fn close_code(payload: &[u8]) -> Result<u16, Closing> {
    match payload.split_first_chunk().map(|(code, reason)| (u16::from_be_bytes(*code), reason)) {
        None if payload.is_empty() => Ok(code::NORMAL),
        Some((code @ (1000..=1003 | 1007..=1014 | 3000..=4999), reason)) => {
            str::from_utf8(reason).map(|_| code).map_err(|_| NOT_TEXT)
        }
        _ => Err(Closing::protocol("bad close code")),
    }
}
