//! A TCP stream that writes any bytes, and reads HTTP responses and WebSocket frames.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};
use streamfence_smoke::PATIENCE;
use tungstenite::protocol::frame::FrameHeader;

pub const FINAL: u8 = 0x80;
pub const TEXT: u8 = 1;
pub const BINARY: u8 = 2;
pub const CLOSE: u8 = 8;
pub const PING: u8 = 9;
pub const PONG: u8 = 10;

pub const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

pub struct Raw(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// A request's head. `headers` are whole lines.
pub fn head(method: &str, query: &str, headers: &str) -> String {
    format!("{method} /socket.io/?{query} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n")
}

pub fn post(query: &str, body: &str) -> String {
    head("POST", query, &format!("Content-Length: {}\r\n", body.len())) + body
}

/// A client's frame with this first byte. Its mask is zero.
pub fn frame(first: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let (payload, mut frame) = (payload.as_ref(), Vec::new());
    FrameHeader { mask: Some([0; 4]), ..FrameHeader::default() }.format(payload.len() as u64, &mut frame).unwrap();
    frame[0] = first;
    [&frame, payload].concat()
}

impl Raw {
    /// The receive buffer is small, so what is not read stays with the server.
    pub fn connect(server: SocketAddr) -> Raw {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(8192).unwrap();
        socket.set_tcp_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.connect(&server.into()).unwrap();
        Raw(BufReader::new(socket.into()))
    }

    #[track_caller]
    pub fn websocket(server: SocketAddr, query: &str) -> Raw {
        let mut raw = Raw::connect(server);
        assert_eq!(raw.send(head("GET", query, UPGRADE)).response().status, 101);
        raw
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Raw {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub fn send_text(&mut self, text: &str) -> &mut Raw {
        self.send(frame(FINAL | TEXT, text))
    }

    #[track_caller]
    pub fn response(&mut self) -> Response {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "the stream ended after {head:?}");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let body = String::from_utf8(self.bytes(length.map_or(0, |length| length.parse().unwrap()))).unwrap();
        Response { status: head[9..12].parse().unwrap(), head, body }
    }

    /// The next frame's opcode and payload.
    #[track_caller]
    pub fn frame(&mut self) -> (u8, Vec<u8>) {
        let start = self.bytes(2);
        assert_eq!(start[0] & 0xf0, FINAL);
        let length = match start[1] {
            126 => self.bytes(2),
            127 => self.bytes(8),
            short => vec![short],
        };
        (start[0] & 0x0f, self.bytes(length.into_iter().fold(0, |sum, byte| sum << 8 | usize::from(byte))))
    }

    /// The next frame: text as it is, and any other in angle brackets.
    #[track_caller]
    pub fn shown_frame(&mut self) -> String {
        match self.frame() {
            (TEXT, text) => String::from_utf8(text).unwrap(),
            (CLOSE, payload) => {
                assert!(self.has_ended(), "bytes followed the close frame");
                let (code, reason) = payload.split_first_chunk().unwrap();
                let close = format!("{} {}", u16::from_be_bytes(*code), str::from_utf8(reason).unwrap());
                format!("<close {}>", close.trim_end())
            }
            (opcode, bytes) => {
                assert_eq!(opcode, BINARY);
                show_binary(&bytes)
            }
        }
    }

    /// Waits for more bytes or for the end of the stream, and tells whether it was the end.
    pub fn has_ended(&mut self) -> bool {
        self.0.fill_buf().unwrap().is_empty()
    }

    #[track_caller]
    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}

pub fn show_binary(bytes: &[u8]) -> String {
    format!("<binary {}>", data_encoding::HEXLOWER.encode(bytes))
}
