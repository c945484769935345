//! One client of the load, which speaks the least Socket.IO that any of the servers needs.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use flate2::{Decompress, FlushDecompress};
use memchr::memmem;
use mio::{Events, Poll};
use socket2::{Domain, Socket, Type};
use streamfence_smoke::PATIENCE;

use crate::frames::{each_frame, push_text};

/// How clients connect.
#[derive(Clone, Default)]
pub struct Dial {
    pub port: u16,
    pub namespace: &'static str,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub deflate: bool,
    pub polling: bool,
    pub version_3: bool,
    /// Keeps the kernel from hiding megabytes of a stall.
    pub small_buffer: bool,
}

pub struct Link {
    pub socket: TcpStream,
    /// The data of the server's CONNECT packet.
    pub greeting: String,
    tls: Option<rustls::ClientConnection>,
    /// For a polling client: its request target, and whether a poll is open.
    polling: Option<(String, bool)>,
    partial: Vec<u8>,
    out: Vec<u8>,
}

/// What all links read through.
pub struct Scratch {
    input: Vec<u8>,
    inflated: Vec<u8>,
    inflater: Decompress,
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch { input: vec![0; 8 << 20], inflated: Vec::with_capacity(1 << 20), inflater: Decompress::new(false) }
    }
}

impl Dial {
    pub fn to(port: u16, namespace: &'static str) -> Dial {
        Dial { port, namespace, ..Dial::default() }
    }

    /// Connects to the namespace. The link blocks until it is told otherwise.
    pub fn connect(&self, scratch: &mut Scratch) -> Link {
        let mut link = self.begin();
        let open = link.expect(scratch, "0{");
        if let Some((target, _)) = &mut link.polling {
            *target += &format!(
                "&sid={}",
                serde_json::from_str::<serde_json::Value>(&open[1..]).unwrap()["sid"].as_str().unwrap()
            );
        }
        self.join(&mut link, "");
        self.finish(&mut link, scratch);
        link
    }

    /// The first of a connection's three steps, which many links can take side by side.
    pub fn begin(&self) -> Link {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        if self.small_buffer {
            socket.set_recv_buffer_size(32 << 10).unwrap();
        }
        // Thousands of connections in TIME_WAIT would use up the ports of the runs that follow.
        socket.set_linger(Some(std::time::Duration::ZERO)).unwrap();
        socket.set_tcp_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.connect(&SocketAddr::from(([127, 0, 0, 1], self.port)).into()).expect("the server listens");
        let tls = self
            .tls
            .clone()
            .map(|config| rustls::ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap());
        let (version, transport) =
            (if self.version_3 { 3 } else { 4 }, if self.polling { "polling" } else { "websocket" });
        let target = format!("/socket.io/?EIO={version}&transport={transport}");
        let mut link =
            Link { socket: socket.into(), greeting: String::new(), tls, polling: None, partial: vec![], out: vec![] };
        if self.polling {
            link.polling = Some((target, false));
        } else {
            let offer = if self.deflate {
                "Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover\r\n"
            } else {
                ""
            };
            let key = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n";
            write!(link.out, "GET {target} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n{key}{offer}\r\n").unwrap();
            link.flush();
        }
        link
    }

    pub fn join(&self, link: &mut Link, auth: &str) {
        link.send(format!("40{},{auth}", self.namespace).as_bytes());
        link.flush();
    }

    pub fn finish(&self, link: &mut Link, scratch: &mut Scratch) {
        let packet = link.expect(scratch, &format!("40{}", self.namespace));
        link.greeting = packet.split_once(',').unwrap_or_default().1.to_owned();
    }
}

impl Link {
    /// Queues a packet for [`flush`](Self::flush). A polling client posts it at once.
    pub fn send(&mut self, packet: &[u8]) {
        let Some((target, _)) = &self.polling else { return push_text(&mut self.out, packet, true) };
        let url = format!("http://{}{target}", self.socket.peer_addr().unwrap());
        assert_eq!(streamfence_smoke::http("POST", &url, &[], str::from_utf8(packet).unwrap()).0, 200);
    }

    pub fn flush(&mut self) {
        if let Some((target, open @ false)) = &mut self.polling {
            write!(self.out, "GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
            *open = true;
        }
        while !self.out.is_empty() {
            let written = match &mut self.tls {
                Some(tls) => rustls::Stream::new(tls, &mut self.socket).write(&self.out),
                None => self.socket.write(&self.out),
            };
            let Some(count) = ready(written) else { return };
            self.out.drain(..count);
        }
    }

    /// Reads once and gives each whole packet to `each`, which may queue frames. It is true if there may be more.
    pub fn read(&mut self, scratch: &mut Scratch, mut each: impl FnMut(&[u8], &mut Vec<u8>)) -> bool {
        let (Scratch { input, inflated, inflater }, kept) = (scratch, self.partial.len());
        input[..kept].copy_from_slice(&self.partial);
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(&mut input[kept..]),
            None => self.socket.read(&mut input[kept..]),
        };
        let Some(count) = ready(read) else { return false };
        assert!(count > 0, "the server closed a connection");
        let (more, input) = (self.tls.is_some() || kept + count == input.len(), &mut input[..kept + count]);
        let head =
            if input.starts_with(b"HTTP") { memmem::find(input, b"\r\n\r\n").map_or(0, |end| end + 4) } else { 0 };
        let used = match &mut self.polling {
            Some((_, open)) => body(input, head).map_or(0, |body| {
                body.split(|byte| *byte == 0x1e).for_each(|packet| each(packet, &mut Vec::new()));
                *open = false;
                input.len()
            }),
            None => {
                head + each_frame(&mut input[head..], |packet, compressed| {
                    if compressed {
                        inflater.reset(false);
                        inflated.clear();
                        inflater.decompress_vec(packet, inflated, FlushDecompress::Sync).unwrap();
                    }
                    let packet = if compressed { &inflated[..] } else { packet };
                    if packet == b"2" { push_text(&mut self.out, b"3", true) } else { each(packet, &mut self.out) }
                })
            }
        };
        self.partial.clear();
        self.partial.extend_from_slice(&input[used..]);
        more
    }

    /// Blocks until a packet starts with `prefix`.
    pub fn expect(&mut self, scratch: &mut Scratch, prefix: &str) -> String {
        let (mut found, started) = (None, std::time::Instant::now());
        while found.is_none() {
            assert!(started.elapsed() < PATIENCE, "no packet started with {prefix}");
            self.flush();
            self.read(scratch, |packet, _| {
                if packet.starts_with(prefix.as_bytes()) {
                    found = Some(String::from_utf8_lossy(packet).into_owned());
                }
            });
        }
        found.unwrap()
    }
}

/// The body of a response whose head has `head` bytes, once it is whole.
fn body(response: &[u8], head: usize) -> Option<&[u8]> {
    let lines = String::from_utf8_lossy(&response[..head]).to_lowercase();
    let length: usize = lines.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
    response.get(head..head + length)
}

/// Waits for events. A process that is paused and continued is interrupted here, and waits again.
pub fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) {
    while ready(poll.poll(events, timeout)).is_none() {}
}

fn ready<T>(result: io::Result<T>) -> Option<T> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => None,
        result => Some(result.expect("the connection holds")),
    }
}
