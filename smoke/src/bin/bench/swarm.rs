//! A publisher and its subscribers on one thread. Each delivery is checked for order, so a loss ends the run.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use memchr::memmem::Finder;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use streamfence_smoke::PATIENCE;

use crate::frames::push_text;
use crate::link::{Dial, Link, Scratch, wait};

pub const TOPIC: &str = r#"{"topic":"t"}"#;

pub struct Swarm {
    pub dial: Dial,
    pub scratch: Scratch,
    /// The publisher first. Each link has the number of the message that it expects next.
    pub links: Vec<(Link, u64)>,
    /// Whether every message is acknowledged.
    pub ack: bool,
    /// Whether messages must come in order with none missing.
    pub strict: bool,
    pub published: u64,
    pub delivered: u64,
    padding: String,
    answered: u64,
    poll: Poll,
    events: Events,
    finders: [Finder<'static>; 2],
}

/// Text that compresses about as well as real JSON does, to make a payload of `size` bytes.
pub fn padding(size: usize) -> String {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::new());
    while text.len() < size {
        let word = ["bid", "ask", "size", "venue", "time", "price"][random.usize(..6)];
        text += &format!("{word} {} ", random.u32(..10_000));
    }
    text.truncate(size.saturating_sub(20));
    text
}

impl Swarm {
    /// Connects the publisher, whose payloads have about `size` bytes.
    pub fn new(dial: Dial, size: usize) -> Swarm {
        let mut swarm = Swarm {
            dial,
            scratch: Scratch::new(),
            links: Vec::new(),
            ack: false,
            strict: true,
            published: 0,
            delivered: 0,
            padding: padding(size),
            answered: 0,
            poll: Poll::new().unwrap(),
            events: Events::with_capacity(1024),
            finders: [Finder::new(br#""n":"#), Finder::new(br#""messageId":""#)],
        };
        let publisher = Dial { polling: false, deflate: false, ..swarm.dial.clone() }.connect(&mut swarm.scratch);
        swarm.adopt(publisher);
        swarm
    }

    /// Connects a client that makes a subscribe request, and that the swarm does not read.
    pub fn outsider(&mut self, dial: &Dial, request: &str) -> Link {
        let mut link = dial.connect(&mut self.scratch);
        if !request.is_empty() {
            link.send(self.packet("subscribe", request).as_bytes());
        }
        link.flush();
        link
    }

    /// Adds subscribers. Peers do not answer a subscribe, so it allows them a moment.
    pub fn join(&mut self, count: usize, request: &str) {
        for _ in 0..count {
            let link = self.outsider(&self.dial.clone(), request);
            self.adopt(link);
        }
        self.idle(Duration::from_millis(200));
    }

    pub fn adopt(&mut self, link: Link) {
        link.socket.set_nonblocking(true).unwrap();
        let (socket, interest) = (&mut SourceFd(&link.socket.as_raw_fd()), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(socket, Token(self.links.len()), interest).unwrap();
        self.links.push((link, self.published));
    }

    pub fn subscribers(&self) -> u64 {
        self.links.len() as u64 - 1
    }

    pub fn packet(&self, event: &str, body: &str) -> String {
        format!(r#"42{},["{event}",{body}]"#, self.dial.namespace)
    }

    /// Has every subscriber make a request.
    pub fn all_send(&mut self, event: &str, body: &str) {
        let packet = self.packet(event, body);
        for (link, _) in &mut self.links[1..] {
            link.send(packet.as_bytes());
            link.flush();
        }
    }

    /// Publishes messages. `fields` gives what precedes the payload in a request, from the message's number.
    pub fn publish_with(&mut self, count: u64, fields: impl Fn(u64) -> String) {
        let (publisher, mut packet) = (&mut self.links[0].0, Vec::new());
        for number in self.published..self.published + count {
            packet.clear();
            let (namespace, fields, padding) = (self.dial.namespace, fields(number), &self.padding);
            write!(packet, r#"42{namespace},["publish",{{{fields},"payload":{{"n":{number},"p":"{padding}"}}}}]"#)
                .unwrap();
            publisher.send(&packet);
        }
        publisher.flush();
        self.published += count;
    }

    pub fn publish(&mut self, count: u64) {
        self.publish_with(count, |_| r#""topic":"t""#.into());
    }

    /// Publishes a burst, and waits until every subscriber has it.
    pub fn round(&mut self, burst: u64) {
        let wanted = self.delivered + burst * self.subscribers();
        self.publish(burst);
        self.until(|swarm| swarm.delivered >= wanted);
    }

    /// Runs rounds for a time, and tells how many deliveries they made.
    pub fn rounds(&mut self, burst: u64, time: Duration) -> u64 {
        let (start, before) = (Instant::now(), self.delivered);
        while start.elapsed() < time {
            self.round(burst);
        }
        self.delivered - before
    }

    /// Waits until the product has handled all that the publisher has sent.
    pub fn barrier(&mut self) {
        let (packet, wanted) =
            (format!(r#"42{},1["unsubscribe",{{"topic":"none"}}]"#, self.dial.namespace), self.answered + 1);
        self.links[0].0.send(packet.as_bytes());
        self.links[0].0.flush();
        self.until(|swarm| swarm.answered >= wanted);
    }

    pub fn until(&mut self, done: impl Fn(&Swarm) -> bool) {
        while !done(self) {
            assert!(self.turn(PATIENCE, |_| ()), "stuck after {} deliveries", self.delivered);
        }
    }

    /// Reads until nothing has come for a time.
    pub fn idle(&mut self, quiet: Duration) {
        while self.turn(quiet, |_| ()) {}
    }

    /// Reads what is ready, calls `heard` with the number of each new message, and tells whether anything was.
    pub fn turn(&mut self, timeout: Duration, mut heard: impl FnMut(u64)) -> bool {
        wait(&mut self.poll, &mut self.events, Some(timeout));
        let (namespace, [number, id], mut text) = (self.dial.namespace, &self.finders, Vec::new());
        for event in &self.events {
            let (link, next) = &mut self.links[event.token().0];
            let mut hear = |packet: &[u8], out: &mut Vec<u8>| {
                // A binary message has no number, and is counted by its first packet.
                let Some(digits) = after(number, packet).or(packet.starts_with(b"45").then_some(&[])) else {
                    return self.answered += u64::from(packet.starts_with(b"43"));
                };
                let got = digits
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .fold(0, |n, digit| n * 10 + u64::from(digit - b'0'));
                assert!(got <= *next || !self.strict, "message {next} is lost: {got} came instead");
                if got == *next || !self.strict {
                    (*next, self.delivered) = (got + 1, self.delivered + 1);
                    heard(got);
                }
                if self.ack {
                    text.clear();
                    if let Some(id) = after(id, packet) {
                        let id = &id[..memchr::memchr(b'"', id).unwrap()];
                        let parts =
                            [b"42", namespace.as_bytes(), br#",["ack",{"topic":"t","messageId":""#, id, br#""}]"#];
                        parts.iter().for_each(|part| text.extend_from_slice(part));
                    } else {
                        // SOCKET_IO_QUEUE asks by callback, and only now and then.
                        let head = &packet[2..memchr::memchr(b'[', packet).unwrap()];
                        text.extend(
                            head.last()
                                .filter(|last| last.is_ascii_digit())
                                .into_iter()
                                .flat_map(|_| [b"43", head, b"[]"].concat()),
                        );
                    }
                    if !text.is_empty() {
                        push_text(out, &text, true);
                    }
                }
            };
            while event.is_readable() && link.read(&mut self.scratch, &mut hear) {}
            link.flush();
        }
        !self.events.is_empty()
    }
}

fn after<'a>(finder: &Finder, packet: &'a [u8]) -> Option<&'a [u8]> {
    finder.find(packet).map(|at| &packet[at + finder.needle().len()..])
}
