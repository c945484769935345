//! The HTTP/1.1 that the client port needs: request heads, bodies and responses.

use std::borrow::Cow;
use std::io::Write;

pub(crate) const MAX_HEAD: usize = 16 << 10;
pub(crate) const MAX_HEADERS: usize = 128;

/// A request that is answered with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub status: u16,
    /// The Engine.IO error code.
    pub code: u8,
    pub message: &'static str,
}

impl Refusal {
    pub const fn new(status: u16, message: &'static str) -> Refusal {
        Refusal { status, code: 3, message }
    }

    pub const fn bad(code: u8, message: &'static str) -> Refusal {
        Refusal { status: 400, code, message }
    }

    pub fn to_json(self) -> String {
        serde_json::json!({ "code": self.code, "message": self.message }).to_string()
    }
}

const HEAD_TOO_LARGE: Refusal = Refusal::new(431, "the request head is past the limit of 16 KiB or 128 headers");
const BODY_TOO_LARGE: Refusal = Refusal::new(413, "the body is larger than maxHttpContentLength");
const BAD_CHUNK: Refusal = Refusal::new(400, "malformed chunked body");

#[derive(Debug)]
pub(crate) struct Head<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub http_1_1: bool,
    /// How many bytes of the input it took.
    pub len: usize,
    headers: &'a [httparse::Header<'a>],
}

impl<'a> Head<'a> {
    /// Gives `None` if the head is not whole yet.
    pub fn parse(input: &'a [u8], room: &'a mut [httparse::Header<'a>]) -> Result<Option<Head<'a>>, Refusal> {
        let mut request = httparse::Request::new(room);
        let len = match request.parse(&input[..input.len().min(MAX_HEAD)]) {
            Ok(httparse::Status::Complete(len)) => len,
            Ok(httparse::Status::Partial) if input.len() < MAX_HEAD => return Ok(None),
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => return Err(HEAD_TOO_LARGE),
            Err(_) => return Err(Refusal::new(400, "malformed HTTP request")),
        };
        let target = request.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        // A proxy may pass on the whole URL.
        let url = path.split_once("://").filter(|_| !path.starts_with('/'));
        let path = url.map_or(path, |(_, rest)| rest.find('/').map_or("/", |start| &rest[start..]));
        let (method, http_1_1) = (request.method.unwrap_or_default(), request.version == Some(1));
        let head = Head { method, path, query, http_1_1, len, headers: request.headers };
        match head.headers("host").count() {
            0 if !http_1_1 => Ok(Some(head)),
            1 => Ok(Some(head)),
            _ => Err(Refusal::new(400, "a request must have one Host header")),
        }
    }

    /// Every value of a header. One that is not UTF-8 reads as a replacement character, so it is never taken as absent.
    pub fn headers(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        let named = self.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| str::from_utf8(header.value).unwrap_or("\u{fffd}"))
    }

    pub fn header(&self, name: &'static str) -> Option<&'a str> {
        self.headers(name).next()
    }

    /// Whether a header's comma-separated list holds `token`.
    pub fn lists(&self, name: &'static str, token: &str) -> bool {
        self.headers(name).flat_map(|list| list.split(',')).any(|item| item.trim().eq_ignore_ascii_case(token))
    }

    pub fn keep_alive(&self) -> bool {
        self.http_1_1 && !self.lists("connection", "close")
    }

    pub fn bearer(&self) -> Option<&'a str> {
        let (scheme, token) = self.header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// The reader for the body, if the request has one.
    pub fn body(&self, limit: usize) -> Result<Option<Body>, Refusal> {
        let mut lengths = self.headers("content-length");
        let mut codings = self.headers("transfer-encoding");
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let step = match (lengths.next(), codings.next(), lengths.chain(codings).next()) {
            (None, None, _) => return Ok(None),
            (None, Some(coding), None) if self.http_1_1 && coding.eq_ignore_ascii_case("chunked") => Step::Size,
            (Some(length), None, None) if is_number(length) => match length.parse() {
                Ok(0) => return Ok(None),
                Ok(length) if length <= limit => Step::Plain(length),
                _ => return Err(BODY_TOO_LARGE),
            },
            _ => return Err(Refusal::new(400, "bad Content-Length or Transfer-Encoding")),
        };
        Ok(Some(Body { bytes: Vec::new(), step, limit }))
    }
}

/// A request's body as it arrives.
#[derive(Debug)]
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    step: Step,
    limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Plain(usize),
    Size,
    Chunk(usize),
    ChunkEnd,
    Trailers,
    Done,
}

impl Body {
    pub fn is_complete(&self) -> bool {
        self.step == Step::Done
    }

    /// Takes what it can from `input` and tells how much that was.
    pub fn read(&mut self, input: &[u8]) -> Result<usize, Refusal> {
        let mut rest = input;
        while let Some(used) = self.advance(rest)? {
            rest = &rest[used..];
        }
        Ok(input.len() - rest.len())
    }

    fn advance(&mut self, input: &[u8]) -> Result<Option<usize>, Refusal> {
        let mut take = |left: usize, more: fn(usize) -> Step, then: Step| {
            let used = left.min(input.len());
            self.bytes.extend_from_slice(&input[..used]);
            (used > 0 || left == 0).then_some((used, if used == left { then } else { more(left - used) }))
        };
        let line = || memchr::memchr(b'\n', &input[..input.len().min(MAX_HEAD)]).map(|end| &input[..=end]);
        let next = match self.step {
            Step::Done => None,
            Step::Plain(left) => take(left, Step::Plain, Step::Done),
            Step::Chunk(left) => take(left, Step::Chunk, Step::ChunkEnd),
            step => match (step, line()) {
                (_, None) if input.len() < MAX_HEAD => None,
                (Step::ChunkEnd, Some(b"\r\n")) => Some((2, Step::Size)),
                (Step::Trailers, Some(b"\r\n")) => Some((2, Step::Done)),
                (Step::Trailers, Some(line)) => Some((line.len(), Step::Trailers)),
                (Step::Size, Some(line)) if line[0].is_ascii_hexdigit() => match httparse::parse_chunk_size(line) {
                    Ok(httparse::Status::Complete((used, 0))) => Some((used, Step::Trailers)),
                    Ok(httparse::Status::Complete((_, size))) if size > (self.limit - self.bytes.len()) as u64 => {
                        return Err(BODY_TOO_LARGE);
                    }
                    Ok(httparse::Status::Complete((used, size))) => Some((used, Step::Chunk(size as usize))),
                    _ => return Err(BAD_CHUNK),
                },
                _ => return Err(BAD_CHUNK),
            },
        };
        Ok(next.map(|(used, step)| {
            self.step = step;
            used
        }))
    }
}

/// A query's value for `name`, decoded.
pub(crate) fn parameter<'a>(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
    let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    if !value.contains(['%', '+']) {
        return Some(Cow::Borrowed(value));
    }
    let value = value.replace('+', " ");
    let mut parts = value.as_bytes().split(|byte| *byte == b'%');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        match part.get(..2).and_then(|hex| data_encoding::HEXLOWER_PERMISSIVE.decode(hex).ok()) {
            Some(byte) => bytes.extend(byte.iter().chain(&part[2..])),
            None => bytes.extend(b"%".iter().chain(part)),
        }
    }
    Some(Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()))
}

/// What a request decides about its response, whenever that comes.
#[derive(Debug, Default)]
pub(crate) struct Responder {
    /// Whole header lines.
    pub headers: String,
    pub keep_alive: bool,
}

impl Responder {
    /// Adds a header. Values from a request are safe here, since its parser admits no line break in them.
    pub fn add(&mut self, name: &str, value: &str) {
        self.headers.extend([name, ": ", value, "\r\n"]);
    }

    /// The head of a response whose body has `length` bytes.
    pub fn head(&self, status: u16, length: usize) -> Vec<u8> {
        let phrase = tungstenite::http::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let mut head = Vec::with_capacity(self.headers.len() + 192);
        let _ = write!(head, "HTTP/1.1 {status} {}\r\n{}", phrase.unwrap_or_default(), self.headers);
        if !matches!(status, 101 | 204) {
            let kind = if status == 200 { "text/plain; charset=UTF-8" } else { "application/json" };
            let _ = write!(head, "Content-Type: {kind}\r\nContent-Length: {length}\r\n");
            head.extend_from_slice(b"Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n");
        }
        head.extend_from_slice(if self.keep_alive { b"\r\n" } else { b"Connection: close\r\n\r\n" });
        head
    }
}

/// The `Sec-WebSocket-Accept` value for a valid opening handshake.
pub(crate) fn websocket_accept(head: &Head) -> Result<String, Refusal> {
    if !(head.http_1_1 && head.lists("upgrade", "websocket") && head.lists("connection", "upgrade")) {
        return Err(Refusal::new(400, "the Upgrade and Connection headers are missing; a proxy must pass them on"));
    }
    if head.header("sec-websocket-version") != Some("13") {
        return Err(Refusal::new(400, "Sec-WebSocket-Version must be 13"));
    }
    let valid = |key: &&str| data_encoding::BASE64.decode(key.as_bytes()).is_ok_and(|nonce| nonce.len() == 16);
    let key = head.header("sec-websocket-key").filter(valid).ok_or(Refusal::new(400, "bad Sec-WebSocket-Key"))?;
    Ok(tungstenite::handshake::derive_accept_key(key.as_bytes()))
}
