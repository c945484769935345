//! The client's side of the wire. It shares no code with the server's, so that a mistake cannot cancel itself out.

use data_encoding::BASE64;
use serde_json::Value;

/// An Engine.IO packet, or the end of a WebSocket.
#[derive(Debug)]
pub(super) enum Frame {
    Text(String),
    Binary(Vec<u8>),
    Close,
}

/// A Socket.IO packet from the server.
#[derive(Clone, Debug, Default)]
pub(super) struct Packet {
    /// When its last byte was read.
    pub at: u64,
    pub kind: u8,
    pub namespace: String,
    /// The name, if it is an event.
    pub event: String,
    /// An event's first argument, or all the data of another packet.
    pub body: Value,
    pub attachments: Vec<Vec<u8>>,
    pub missing_attachments: usize,
}

impl Packet {
    pub fn parse(text: &str) -> Packet {
        let (kind, mut rest) = (text.as_bytes()[0] - b'0', &text[1..]);
        let mut packet = Packet { kind, namespace: "/".into(), ..Packet::default() };
        if kind >= 5 {
            let (count, after) = rest.split_once('-').unwrap();
            (packet.missing_attachments, rest) = (count.parse().unwrap(), after);
        }
        if rest.starts_with('/') {
            let (namespace, after) = rest.split_once(',').unwrap_or((rest, ""));
            (packet.namespace, rest) = (namespace.into(), after);
        }
        let data = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        if !data.is_empty() {
            packet.body = serde_json::from_str(data).unwrap_or_else(|error| panic!("{error} in {text:?}"));
        }
        if matches!(kind, 2 | 5) {
            (packet.event, packet.body) = (packet.body[0].as_str().unwrap().into(), packet.body[1].take());
        }
        packet
    }
}

/// Packets in short: a message as its position and key, `3a`, a gap as `DROPPED(1,2)`, and an error as its code.
pub(super) fn outline(packets: &[Packet]) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let words = packets.iter().filter_map(|Packet { event, body, .. }| match &**event {
        "topic-message" => Some(format!("{}{}", body["metadata"]["seq"], text(&body["metadata"]["key"]))),
        "gap" => Some(format!("{}({},{})", text(&body["reason"]), body["seq"], body["count"])),
        "error" => Some(text(&body["code"])),
        _ => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

pub(super) fn request(method: &str, query: &str, body: &str) -> Vec<u8> {
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
                   Sec-WebSocket-Key: c2ltdWxhdGVkIGNsaWVudA==\r\n";
    let length = format!("Content-Length: {}\r\n", body.len());
    let headers = if query.contains("websocket") { upgrade } else { &length };
    format!("{method} /socket.io/?{query} HTTP/1.1\r\nHost: sim\r\n{headers}\r\n{body}").into()
}

/// Takes a whole response from the front of `input`, and gives its status and body.
pub(super) fn take_response(input: &mut Vec<u8>) -> Option<(u16, String)> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(input).unwrap() else { return None };
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let end = start + length.map_or(0, |header| str::from_utf8(header.value).unwrap().parse().unwrap());
    let answer = (response.code?, String::from_utf8(input.get(start..end)?.into()).unwrap());
    input.drain(..end);
    Some(answer)
}

pub(super) fn join_post(packets: &[String], legacy: bool) -> String {
    if legacy {
        packets.iter().map(|packet| format!("{}:{packet}", packet.encode_utf16().count())).collect()
    } else {
        packets.join("\x1e")
    }
}

pub(super) fn split_poll(mut body: &str, legacy: bool) -> Vec<Frame> {
    let mut frames = Vec::new();
    while !body.is_empty() {
        let packet;
        (packet, body) = if legacy {
            let (units, rest) = body.split_once(':').unwrap();
            let mut left: usize = units.parse().unwrap();
            let mut is_past = |it: char| left.checked_sub(it.len_utf16()).map(|rest| left = rest).is_none();
            rest.split_at(rest.char_indices().find(|(_, it)| is_past(*it)).map_or(rest.len(), |(at, _)| at))
        } else {
            body.split_once('\x1e').unwrap_or((body, ""))
        };
        frames.push(match packet.strip_prefix(if legacy { "b4" } else { "b" }) {
            Some(base64) => Frame::Binary(BASE64.decode(base64.as_bytes()).unwrap()),
            None => Frame::Text(packet.into()),
        });
    }
    frames
}

/// A client's frame, whose mask of zeros leaves the payload as it is.
pub(super) fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        length @ ..126 => vec![0x80 | length as u8],
        length @ ..65_536 => [&[0xfe][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[0xff][..], &(length as u64).to_be_bytes()].concat(),
    };
    [&[first_byte], &*length, &[0; 4], payload].concat()
}

pub(super) fn text_frame(text: &str) -> Vec<u8> {
    frame(0x81, text.as_bytes())
}

/// Takes the whole frames from the front of `input`.
pub(super) fn take_frames(input: &mut Vec<u8>, legacy: bool) -> Vec<Frame> {
    let (mut frames, mut used) = (Vec::new(), 0);
    while let [first, short, rest @ ..] = &input[used..] {
        let width = [126, 127].iter().position(|it| it == short).map_or(0, |index| [2, 8][index]);
        let Some((long, rest)) = rest.split_at_checked(width) else { break };
        let long = long.iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
        let Some(payload) = rest.get(..if width == 0 { usize::from(*short) } else { long }) else { break };
        used += 2 + width + payload.len();
        frames.extend(match first {
            0x81 => Some(Frame::Text(String::from_utf8(payload.into()).unwrap())),
            0x82 => Some(Frame::Binary(payload[usize::from(legacy)..].into())),
            0x88 => Some(Frame::Close),
            0x8a => None,
            _ => panic!("a frame starts with {first:#x}"),
        });
    }
    input.drain(..used);
    frames
}
