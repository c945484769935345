//! What must hold for any input at all. The property tests and the fuzz targets both call these.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use serde_json::Value;
use serde_json::value::RawValue;
use tungstenite::protocol::{Role, WebSocketConfig};

use crate::protocol::engineio::{Carrier, Framing, Incoming, Version};
use crate::protocol::http::{self, Body, Head, Refusal};
use crate::protocol::packet::Packet;
use crate::protocol::request::{self, Dialect, Event};
use crate::protocol::websocket::{Closing, Message, Reader, code};
use crate::protocol::{deflate, json};

/// The limit on a body or a message, low enough for short inputs to pass it.
pub const LIMIT: usize = 2000;

/// Requests read the same wherever the input is cut.
pub fn http(input: &[u8], piece: usize) {
    assert_eq!(read_requests(input.chunks(piece)), read_requests([input]));
    let text = String::from_utf8_lossy(input);
    let escaped: String = text.bytes().flat_map(|byte| format!("%{byte:02X}").into_bytes()).map(char::from).collect();
    assert_eq!(http::parameter(&format!("a=1&token={escaped}&b"), "token"), Some(text));
}

/// Frames read the same wherever the input is cut, and without compression as tungstenite reads them.
pub fn websocket(input: &[u8], piece: usize) {
    for deflate in [false, true] {
        assert_eq!(read_frames(input.chunks(piece), deflate), read_frames([input], deflate));
    }
    let (mut ours, end) = read_frames([input], false);
    ours.retain(|message| matches!(message, Frame::Text(_) | Frame::Binary(_)));
    let mut theirs = read_with_tungstenite(input, Role::Server);
    if end.is_some_and(|closing| closing.code == code::TOO_BIG) {
        theirs.truncate(ours.len());
    }
    assert_eq!(ours, theirs);
}

/// The limit on inflating is exact, and what we compress comes back.
#[cfg(feature = "deflate")]
pub fn compression(input: &[u8]) {
    if let Ok(plain) = deflate::inflate(input, 8 * LIMIT) {
        assert_eq!(deflate::inflate(input, plain.len()).as_ref(), Ok(&plain));
        if let Some(less) = plain.len().checked_sub(1) {
            assert_eq!(deflate::inflate(input, less), Err(deflate::InflateError::TooLarge));
        }
    }
    if let Some(packed) = deflate::compress(input) {
        assert!(packed.len() < input.len());
        assert_eq!(deflate::inflate(&packed, input.len()).as_deref(), Ok(input));
    }
}

/// The packets of a POST's body, in each form that it can take, survive being framed and split again.
pub fn payload(body: &[u8]) {
    for (version, octets) in [(Version::V4, false), (Version::V3, false), (Version::V3, true)] {
        let Ok(packets) = split_payload(version, body, octets) else { continue };
        let framing = Framing { version, carrier: Carrier::Polling };
        for packet in packets {
            let mut again = Vec::new();
            match &packet {
                Incoming::Text(text) => framing.push(&mut again, text, &[]),
                Incoming::Binary(bytes) => framing.push(&mut again, "4", &[bytes.to_vec()]),
            }
            let last = split_payload(version, &again[framing.lead()..], false).unwrap().pop();
            assert_eq!(last.unwrap_or(Incoming::Text("")), packet);
        }
    }
}

/// A Socket.IO packet survives being written and read again, and its data is judged as a JSON parser would judge it.
pub fn packet(text: &str) {
    let Ok(packet) = Packet::parse(text) else { return };
    if !packet.data.starts_with('/') {
        assert_eq!(Packet::parse(&packet.to_text()[1..]), Ok(packet));
    }
    event(packet.data);
    if let Ok(json) = serde_json::from_str::<&RawValue>(packet.data) {
        limits(json.get(), packet.attachments);
    }
    if let Ok(handshake) = request::parse_handshake(packet.data)
        && let Ok(auth) = serde_json::from_str::<Value>(packet.data)
    {
        assert!(auth.is_object());
        assert_eq!(handshake.token.is_none(), auth["token"].is_null());
        assert!(auth["token"].as_str().is_none_or(|token| handshake.token.as_deref() == Some(token)));
    }
    let mut quoted = String::new();
    json::push_string(&mut quoted, text);
    assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), text);
}

fn event(array: &str) {
    let values = serde_json::from_str::<Vec<&RawValue>>(array).unwrap_or_default();
    let name = values.first().map(|name| name.get()).and_then(|name| match name.as_bytes()[0] {
        b'-' | b'0'..=b'9' => Some(name.to_owned()),
        _ => serde_json::from_str::<String>(name).ok(),
    });
    for dialect in [Dialect::Plain, Dialect::Topics, Dialect::Queue] {
        let verb = name.as_deref().and_then(|name| dialect.verb(name));
        match request::parse_event(array, dialect) {
            Err(_) => assert_eq!(name, None),
            Ok(Event::Plain(plain)) => assert_eq!((Some(&*plain), None), (name.as_deref(), verb)),
            Ok(Event::Malformed(found)) => assert_eq!(Some(found), verb),
            Ok(Event::Request(found, fields)) => {
                assert_eq!(Some(found), verb);
                if let Some(Ok(Value::Object(body))) = values.get(1).map(|body| serde_json::from_str(body.get())) {
                    assert_eq!(fields.topic.as_deref(), body.get("topic").and_then(Value::as_str));
                    let payload = fields.payload.map(|raw| serde_json::from_str::<Value>(raw.get()).unwrap());
                    assert_eq!(payload.as_ref(), body.get("payload"));
                }
            }
        }
    }
}

fn limits(text: &str, attachments: usize) {
    let verdict = json::check_payload(text, attachments);
    if attachments == 0 {
        assert_eq!(verdict.is_ok(), depth(text) <= json::MAX_DEPTH);
    } else if verdict.is_ok() {
        assert!(depth(text) <= 98 && attachments <= json::MAX_ATTACHMENTS);
        assert!(serde_json::from_str(text).ok().is_none_or(|value| resolves(&value, attachments)));
    }
}

fn depth(json: &str) -> usize {
    let without_escapes = json.replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = without_escapes.split('"').step_by(2).flat_map(str::bytes);
    let levels = outside_strings.scan(0, |level, byte| {
        *level = *level + usize::from(b"[{".contains(&byte)) - usize::from(b"]}".contains(&byte));
        Some(*level)
    });
    levels.max().unwrap_or(0)
}

/// Whether a stock client finds an attachment for each placeholder.
fn resolves(value: &Value, attachments: usize) -> bool {
    match value {
        Value::Array(items) => items.iter().all(|item| resolves(item, attachments)),
        Value::Object(_) if value["_placeholder"] == true => {
            value["num"].as_u64().is_some_and(|number| number < attachments as u64)
        }
        Value::Object(members) => members.values().all(|member| resolves(member, attachments)),
        _ => true,
    }
}

pub fn split_payload(version: Version, mut body: &[u8], octets: bool) -> Result<Vec<Incoming<'_>>, &'static str> {
    let mut packets = Vec::new();
    while !body.is_empty() {
        let (packet, rest) = version.split(body, octets)?;
        assert!(rest.len() < body.len());
        packets.push(packet);
        body = rest;
    }
    Ok(packets)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub path: String,
    pub token: Option<String>,
    pub body: Vec<u8>,
}

/// Reads a stream of requests as a connection does, up to the first refusal.
pub fn read_requests<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Request>, Option<Refusal>) {
    let (mut requests, mut current) = (Vec::new(), None::<(Request, Option<Body>)>);
    let end = feed(pieces, |input| {
        let used = match &mut current {
            Some((_, body)) => body.as_mut().map_or(Ok(0), |body| body.read(input))?,
            None => {
                let mut room = [httparse::EMPTY_HEADER; http::MAX_HEADERS];
                let Some(head) = Head::parse(input, &mut room)? else { return Ok(0) };
                // This value is copied into the response.
                assert!(head.headers("origin").all(|origin| !origin.contains(['\r', '\n', '\0'])));
                let extension = deflate::negotiate(head.headers("sec-websocket-extensions"));
                assert!(extension.is_none_or(|reply| reply.contains("client_no_context_takeover")));
                assert!(http::websocket_accept(&head).is_err() || head.header("sec-websocket-key").is_some());
                let token = http::parameter(head.query, "token").or(head.bearer().map(Cow::from)).map(String::from);
                current = Some((Request { path: head.path.into(), token, body: Vec::new() }, head.body(LIMIT)?));
                head.len
            }
        };
        if let Some((request, body)) = current.take_if(|(_, body)| body.as_ref().is_none_or(Body::is_complete)) {
            let body = body.map(|body| body.bytes).unwrap_or_default();
            assert!(body.len() <= LIMIT);
            requests.push(Request { body, ..request });
        }
        Ok(used)
    });
    (requests, end)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Text(String),
    Binary(Vec<u8>),
    Ping(Vec<u8>),
}

/// Reads a client's frames as a connection does, up to a close frame or the first fault.
pub fn read_frames<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, deflate: bool) -> (Vec<Frame>, Option<Closing>) {
    let (mut frames, mut reader) = (Vec::new(), Reader::new(deflate));
    let end = feed(pieces, |input| {
        let Some((used, message)) = reader.read(input, LIMIT)? else { return Ok(0) };
        assert!(message.len() <= LIMIT && reader.held() <= 3 * LIMIT);
        match message {
            Message::Text(text) => frames.push(Frame::Text(text.into())),
            Message::Binary(bytes) => frames.push(Frame::Binary(bytes.into())),
            Message::Ping(bytes) => frames.push(Frame::Ping(bytes.into())),
            Message::Close(code) => return Err(Closing::new(code, "")),
            Message::Nothing => {}
        }
        Ok(used)
    });
    (frames, end)
}

/// The data messages that an independent reader finds, up to a close frame or the first fault.
pub fn read_with_tungstenite(input: &[u8], role: Role) -> Vec<Frame> {
    let config = WebSocketConfig::default().read_buffer_size(256).max_frame_size(Some(input.len()));
    let mut socket = tungstenite::WebSocket::from_raw_socket(Recording(input), role, Some(config));
    let messages = std::iter::from_fn(|| socket.read().ok().filter(|message| !message.is_close()));
    let data = messages.filter_map(|message| match message {
        tungstenite::Message::Text(text) => Some(Frame::Text(text.as_str().into())),
        tungstenite::Message::Binary(bytes) => Some(Frame::Binary(bytes.into())),
        _ => None,
    });
    data.collect()
}

/// Gives `read` all that is unread, piece by piece, until it fails. It tells how many bytes it took.
fn feed<'a, E>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    mut read: impl FnMut(&mut [u8]) -> Result<usize, E>,
) -> Option<E> {
    let mut unread = Vec::new();
    for piece in pieces {
        unread.extend_from_slice(piece);
        loop {
            match read(&mut unread) {
                Ok(0) => break,
                Ok(used) => drop(unread.drain(..used)),
                Err(error) => return Some(error),
            }
        }
    }
    None
}

/// A stream that plays back its bytes and ignores what is written to it.
struct Recording<'a>(&'a [u8]);

impl Read for Recording<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Recording<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
