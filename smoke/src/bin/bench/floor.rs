//! The machine's limit: a server that copies ready frames to sockets, with one write for each subscriber in a turn.
//! It has no lanes, parses no JSON and tracks no acks.

use std::io::{Read, Write};

use memchr::memmem;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use crate::frames::{each_frame, push_text};
use crate::link::wait;

struct Connection {
    stream: TcpStream,
    upgraded: bool,
    subscribed: bool,
    partial: Vec<u8>,
    unsent: Vec<u8>,
}

/// The frames that have been published in this turn.
#[derive(Default)]
struct Broadcast {
    frames: Vec<u8>,
    text: Vec<u8>,
    seq: u64,
}

pub fn serve(port: u16) -> ! {
    let mut listener = TcpListener::bind(([127, 0, 0, 1], port).into()).unwrap();
    let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(1024));
    poll.registry().register(&mut listener, Token(usize::MAX), Interest::READABLE).unwrap();
    let (mut connections, mut buffer, mut broadcast) =
        (Vec::<Connection>::new(), vec![0; 4 << 20], Broadcast::default());
    loop {
        wait(&mut poll, &mut events, None);
        for event in &events {
            if let Some(connection) = connections.get_mut(event.token().0) {
                let reply = if event.is_readable() { connection.read(&mut buffer, &mut broadcast) } else { Vec::new() };
                connection.send(&reply);
                continue;
            }
            while let Ok((mut stream, _)) = listener.accept() {
                stream.set_nodelay(true).unwrap();
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut stream, Token(connections.len()), interest).unwrap();
                connections.push(Connection {
                    stream,
                    upgraded: false,
                    subscribed: false,
                    partial: vec![],
                    unsent: vec![],
                });
            }
        }
        if !broadcast.frames.is_empty() {
            connections.iter_mut().filter(|it| it.subscribed).for_each(|connection| connection.send(&broadcast.frames));
            broadcast.frames.clear();
        }
    }
}

impl Connection {
    /// Reads all that there is, and gives the reply.
    fn read(&mut self, buffer: &mut [u8], broadcast: &mut Broadcast) -> Vec<u8> {
        let mut reply = Vec::new();
        loop {
            let kept = self.partial.len();
            buffer[..kept].copy_from_slice(&self.partial);
            let Ok(count @ 1..) = self.stream.read(&mut buffer[kept..]) else { return reply };
            if !std::mem::replace(&mut self.upgraded, true) {
                return handshake(&buffer[..count]);
            }
            let used = each_frame(&mut buffer[..kept + count], |packet, _| {
                let Some(comma) = memchr::memchr(b',', packet) else { return };
                let body = &packet[comma + 1..];
                if packet.starts_with(b"40") {
                    push_text(&mut reply, &[packet, br#"{"sid":"s"}"#].concat(), false);
                } else if body.starts_with(br#"["subscribe""#) {
                    self.subscribed = true;
                } else if body.starts_with(br#"["publish""#) {
                    broadcast.push(str::from_utf8(&packet[2..comma]).unwrap(), body);
                }
            });
            self.partial = buffer[used..kept + count].to_vec();
            if kept + count < buffer.len() {
                return reply;
            }
        }
    }

    fn send(&mut self, bytes: &[u8]) {
        if !self.unsent.is_empty() {
            self.unsent.extend_from_slice(bytes);
            let sent = self.stream.write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..sent);
        } else if !bytes.is_empty() {
            let sent = self.stream.write(bytes).unwrap_or(0);
            self.unsent.extend_from_slice(&bytes[sent..]);
        }
    }
}

impl Broadcast {
    fn push(&mut self, namespace: &str, request: &[u8]) {
        self.seq += 1;
        self.text.clear();
        let (seq, text) = (self.seq, &mut self.text);
        write!(text, r#"42{namespace},["topic-message",{{"metadata":{{"namespace":"{namespace}","topic":"t","#)
            .unwrap();
        write!(text, r#""messageId":"{seq:036}","ackRequired":false}},"#).unwrap();
        text.extend_from_slice(&request[memmem::find(request, br#""payload""#).unwrap()..]);
        push_text(&mut self.frames, text, false);
    }
}

fn handshake(request: &[u8]) -> Vec<u8> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(request).unwrap();
    let key = parsed.headers.iter().find(|header| header.name == "Sec-WebSocket-Key").map_or(&[][..], |it| it.value);
    let accept = tungstenite::handshake::derive_accept_key(key);
    let head = format!(
        "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}\r\n\r\n"
    );
    let mut reply = head.into_bytes();
    push_text(&mut reply, br#"0{"sid":"s","upgrades":[],"pingInterval":25000,"pingTimeout":20000}"#, false);
    reply
}
