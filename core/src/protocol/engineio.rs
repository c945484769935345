//! Engine.IO packets on each transport, in versions 3 and 4.

use std::borrow::Cow;

use data_encoding::BASE64;

use super::websocket;

pub(crate) const CLOSE: &str = "1";
pub(crate) const PING: &str = "2";
pub(crate) const NOOP: &str = "6";
pub(crate) const PROBE: &str = "2probe";
pub(crate) const PROBE_REPLY: &str = "3probe";
pub(crate) const UPGRADE: &str = "5";

const SEPARATOR: u8 = 0x1e;
/// Version 3 starts binary data with its packet type, which is always "message".
const V3_MESSAGE: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V3,
    V4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carrier {
    Polling,
    WebSocket,
    Deflate,
}

/// How one session's packets become bytes. Framed packets can be joined in any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Framing {
    pub version: Version,
    pub carrier: Carrier,
}

impl Framing {
    /// Appends a text packet, which starts with its type, and then its attachments.
    pub fn push(self, out: &mut Vec<u8>, text: &str, attachments: &[Vec<u8>]) {
        match self.carrier {
            Carrier::Polling => self.push_polled(out, text),
            carrier => websocket::push_text(out, text, carrier == Carrier::Deflate),
        }
        for bytes in attachments {
            match (self.carrier, self.version) {
                (Carrier::Polling, version) => {
                    let mut text = String::from(if version == Version::V3 { "b4" } else { "b" });
                    BASE64.encode_append(bytes, &mut text);
                    self.push_polled(out, &text);
                }
                (_, Version::V3) => websocket::push_binary(out, &[&[V3_MESSAGE], bytes]),
                (_, Version::V4) => websocket::push_binary(out, &[bytes]),
            }
        }
    }

    /// How many bytes to drop from the front of a poll's body: each packet is framed with a separator before it.
    pub fn lead(self) -> usize {
        usize::from(self.carrier == Carrier::Polling && self.version == Version::V4)
    }

    fn push_polled(self, out: &mut Vec<u8>, text: &str) {
        match self.version {
            Version::V4 => out.push(SEPARATOR),
            Version::V3 => {
                out.extend_from_slice(itoa::Buffer::new().format(text.encode_utf16().count()).as_bytes());
                out.push(b':');
            }
        }
        out.extend_from_slice(text.as_bytes());
    }
}

/// A packet from a client.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Incoming<'a> {
    /// It starts with its type.
    Text(&'a str),
    Binary(Cow<'a, [u8]>),
}

impl Version {
    /// The data of a binary WebSocket message.
    pub fn binary(self, message: &[u8]) -> Result<Incoming<'_>, &'static str> {
        let data = if self == Version::V3 { message.strip_prefix(&[V3_MESSAGE]) } else { Some(message) };
        data.map(|data| Incoming::Binary(Cow::Borrowed(data))).ok_or("unknown Engine.IO packet type")
    }

    /// Splits the first packet from a POST's body. `octets` tells of version 3's binary form.
    pub fn split(self, body: &[u8], octets: bool) -> Result<(Incoming<'_>, &[u8]), &'static str> {
        match self {
            Version::V4 => {
                let end = memchr::memchr(SEPARATOR, body).unwrap_or(body.len());
                Ok((polled(&body[..end], "b")?, body.get(end + 1..).unwrap_or_default()))
            }
            Version::V3 if octets => {
                let (binary, rest) = body.split_first().filter(|(kind, _)| **kind <= 1).ok_or(BAD_LENGTH)?;
                let (length, rest) = length(rest, 0, 0xff)?;
                let (packet, rest) = rest.split_at_checked(length).ok_or(BAD_LENGTH)?;
                Ok((if *binary == 1 { self.binary(packet)? } else { polled(packet, "b4")? }, rest))
            }
            Version::V3 => {
                let (units, rest) = length(body, b'0', b':')?;
                let (packet, rest) = rest.split_at(utf16_prefix(rest, units).ok_or(BAD_LENGTH)?);
                Ok((polled(packet, "b4")?, rest))
            }
        }
    }
}

const BAD_LENGTH: &str = "bad packet length";

fn polled<'a>(packet: &'a [u8], binary_mark: &str) -> Result<Incoming<'a>, &'static str> {
    match packet.strip_prefix(binary_mark.as_bytes()) {
        Some(base64) => Ok(Incoming::Binary(Cow::Owned(BASE64.decode(base64).map_err(|_| "bad base64")?))),
        None => str::from_utf8(packet).map(Incoming::Text).map_err(|_| "the text is not UTF-8"),
    }
}

/// Reads a decimal number whose digits count from `zero`, up to the byte `end`.
fn length(bytes: &[u8], zero: u8, end: u8) -> Result<(usize, &[u8]), &'static str> {
    let count = bytes.iter().take(16).position(|byte| *byte == end).filter(|count| *count > 0).ok_or(BAD_LENGTH)?;
    let digit = |sum: usize, byte: &u8| {
        sum.checked_mul(10)?.checked_add(byte.checked_sub(zero).filter(|digit| *digit <= 9)?.into())
    };
    Ok((bytes[..count].iter().try_fold(0, digit).ok_or(BAD_LENGTH)?, &bytes[count + 1..]))
}

/// How many bytes of UTF-8 make up exactly this many UTF-16 units.
fn utf16_prefix(bytes: &[u8], mut units: usize) -> Option<usize> {
    let mut at = 0;
    while units > 0 {
        let width = (bytes.get(at)?.leading_ones() as usize).max(1);
        units = units.checked_sub(if width >= 4 { 2 } else { 1 })?;
        at += width;
    }
    (at <= bytes.len()).then_some(at)
}
