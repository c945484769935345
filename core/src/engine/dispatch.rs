//! From a session's Socket.IO packets to whatever handles them, in order even when one has to wait.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::Engine;
use crate::model::{Charge, DisconnectReason, ErrorCode, Time};
use crate::protocol::json::MAX_ATTACHMENTS;
use crate::protocol::packet::{Kind, Packet};
use crate::protocol::request::{self, Event, Verb};
use crate::protocol::websocket::{Closing, code};

const ATTACHMENT_TIMEOUT_MS: u64 = 10_000;
const MAX_DEFERRED: usize = 4096;

/// Why a packet was not carried out.
#[derive(Debug)]
pub(super) enum Halt {
    /// It is tried again when this has happened.
    Wait(Wait),
    Refuse(ErrorCode, Cow<'static, str>),
    Close(Closing),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// The validator's answer to this question.
    Verdict(u64),
    /// The end of the upgrade, or this time if none has begun.
    Upgrade(Time),
}

impl Halt {
    pub fn refuse(code: ErrorCode, message: impl Into<Cow<'static, str>>) -> Halt {
        Halt::Refuse(code, message.into())
    }

    pub fn malformed(verb: Verb) -> Halt {
        Halt::refuse(ErrorCode::BadRequest, verb.usage())
    }

    pub fn protocol(reason: &'static str) -> Halt {
        Halt::Close(Closing::protocol(reason))
    }
}

/// A session's packets that cannot be handled yet.
#[derive(Debug)]
pub(super) struct Backlog {
    /// A binary packet with the attachments that it has so far, how many it needs, and by when the next must come.
    partial: Option<(Held, usize, Time)>,
    wait: Option<Wait>,
    /// The packet that waits, and those that came after it.
    deferred: VecDeque<Held>,
    pub charge: Charge,
}

#[derive(Debug)]
struct Held {
    text: String,
    attachments: Vec<Vec<u8>>,
}

impl Held {
    fn footprint(&self) -> usize {
        size_of::<Held>() + self.text.len() + self.attachments.iter().map(Vec::len).sum::<usize>()
    }
}

impl Backlog {
    pub fn deadline(&self, upgrading: bool) -> Option<Time> {
        let grace = if let (Some(Wait::Upgrade(at)), false) = (self.wait, upgrading) { Some(at) } else { None };
        self.partial.as_ref().map(|(_, _, due)| *due).into_iter().chain(grace).min()
    }

    fn count(&mut self, added: usize, removed: usize) {
        self.charge.set(self.charge.bytes() as usize + added - removed);
    }
}

impl Engine {
    /// Handles what follows an Engine.IO `4`.
    pub(super) fn handle_message_packet(&mut self, key: usize, text: &str) -> Result<(), Closing> {
        if self.sessions[key].backlog.as_ref().is_some_and(|backlog| backlog.partial.is_some()) {
            return Err(Closing::protocol("a packet came where an attachment was due"));
        }
        let packet = Packet::parse(text).map_err(Closing::protocol)?;
        match packet.attachments {
            0 => self.dispatch(key, text, packet, Vec::new(), false),
            1..=MAX_ATTACHMENTS => {
                let (held, due) = (Held { text: text.into(), attachments: Vec::new() }, self.attachment_due());
                let backlog = self.backlog(key);
                backlog.count(held.footprint(), 0);
                backlog.partial = Some((held, packet.attachments, due));
                self.arm_session(key);
                Ok(())
            }
            _ => Err(Closing::new(code::TOO_BIG, "more than 10 attachments, which is the limit")),
        }
    }

    pub(super) fn handle_attachment(&mut self, key: usize, bytes: Vec<u8>) -> Result<(), Closing> {
        let next_due = self.attachment_due();
        let backlog = self.backlog(key);
        let (held, needed, due) = backlog.partial.as_mut().ok_or(Closing::protocol("no attachment was due"))?;
        let size = bytes.len();
        held.attachments.push(bytes);
        *due = next_due;
        let whole = held.attachments.len() == *needed;
        backlog.count(size, 0);
        let Some((held, ..)) = backlog.partial.take_if(|_| whole) else { return Ok(()) };
        self.dispatch_held(key, held, false)
    }

    /// Handles the packets that waited, until one has to wait again.
    pub(super) fn end_wait(&mut self, key: usize) {
        self.backlog(key).wait = None;
        while let Some(backlog) = self.sessions.get_mut(key).and_then(|session| session.backlog.as_mut())
            && backlog.wait.is_none()
        {
            let Some(held) = backlog.deferred.pop_front() else { return self.tidy_backlog(key) };
            if let Err(closing) = self.dispatch_held(key, held, true) {
                return self.break_off(key, closing);
            }
        }
    }

    pub(super) fn end_upgrade_wait(&mut self, key: usize) {
        if self.sessions[key].backlog.as_ref().is_some_and(|backlog| matches!(backlog.wait, Some(Wait::Upgrade(_)))) {
            self.end_wait(key);
        }
    }

    pub(super) fn ring_backlog(&mut self, key: usize) {
        let session = &self.sessions[key];
        let Some(backlog) = &session.backlog else { return };
        if backlog.partial.as_ref().is_some_and(|(_, _, due)| *due <= self.now) {
            let arriving =
                session.connection.iter().chain(&session.post).any(|key| self.connections[*key].charge.bytes() > 0);
            if !arriving {
                return self.break_off(key, Closing::new(code::POLICY, "an attachment did not come within 10 s"));
            }
            let next_due = self.attachment_due();
            self.backlog(key).partial.iter_mut().for_each(|(_, _, due)| *due = next_due);
        } else if backlog.deadline(session.upgrade.is_some()).is_some_and(|at| at <= self.now) {
            self.end_upgrade_wait(key);
        }
    }

    pub(super) fn drop_backlog(&mut self, key: usize) {
        if let Some(Wait::Verdict(question)) = self.sessions[key].backlog.take().and_then(|backlog| backlog.wait) {
            self.questions.remove(&question);
        }
    }

    fn dispatch_held(&mut self, key: usize, held: Held, retried: bool) -> Result<(), Closing> {
        self.backlog(key).count(0, held.footprint());
        self.tidy_backlog(key);
        let packet = Packet::parse(&held.text).map_err(Closing::protocol)?;
        let result = self.dispatch(key, &held.text, packet, held.attachments, retried);
        self.end_acks();
        result
    }

    /// Carries out a whole packet, or sets it aside: first in line if it has been `retried`, and otherwise last.
    fn dispatch(
        &mut self,
        key: usize,
        text: &str,
        packet: Packet,
        mut attachments: Vec<Vec<u8>>,
        retried: bool,
    ) -> Result<(), Closing> {
        let wait = match self.carry_out(key, text, packet, &mut attachments) {
            Err(Halt::Wait(wait)) => wait,
            Err(Halt::Close(closing)) => return Err(closing),
            Ok(()) | Err(Halt::Refuse(..)) => return Ok(()),
        };
        let (backlog, held) = (self.backlog(key), Held { text: text.into(), attachments });
        backlog.wait = Some(wait);
        if backlog.deferred.len() >= MAX_DEFERRED {
            return Err(Closing::new(code::POLICY, "more than 4096 requests wait for a token check or an upgrade"));
        }
        backlog.count(held.footprint(), 0);
        if retried {
            backlog.deferred.push_front(held)
        } else {
            backlog.deferred.push_back(held)
        }
        self.arm_session(key);
        Ok(())
    }

    /// A refusal has been sent to the client by the time that it is returned.
    fn carry_out(
        &mut self,
        key: usize,
        text: &str,
        packet: Packet,
        attachments: &mut Vec<Vec<u8>>,
    ) -> Result<(), Halt> {
        let session = &self.sessions[key];
        let (spelling, query) = packet.namespace.split_once('?').unwrap_or((packet.namespace, ""));
        let client = session.clients.iter().copied().find(|client| *self.clients[*client].spelling == *spelling);
        let event = match (packet.kind, client) {
            (Kind::Event, Some(client)) => {
                let dialect = self.namespaces[self.clients[client].namespace].dialect;
                Some((client, request::parse_event(packet.data, dialect).map_err(Halt::protocol)?))
            }
            _ => None,
        };
        // Acks never wait, or a slow validator would cause retries.
        let urgent = packet.kind == Kind::Ack || matches!(event, Some((_, Event::Request(Verb::Ack, _))));
        if let Some(wait) = session.backlog.as_ref().and_then(|backlog| backlog.wait).filter(|_| !urgent) {
            return Err(Halt::Wait(wait));
        }
        if let Some((client, event)) = &event {
            let result = match event {
                Event::Request(verb, fields) => {
                    self.handle_request(*client, *verb, fields, packet.id, text, attachments)
                }
                Event::Malformed(verb) => Err(Halt::malformed(*verb)),
                Event::Plain(name) => self.handle_plain(*client, name, packet, attachments),
            };
            if let Err(Halt::Refuse(code, message)) = &result {
                let topic = if let Event::Request(_, fields) = event { fields.topic.as_deref() } else { None };
                self.send_error(*client, *code, message, topic, packet.id);
            }
            return result;
        }
        match (packet.kind, client) {
            (Kind::Connect, _) if packet.id.is_none() => return self.connect(key, spelling, query, packet.data),
            (Kind::Disconnect, Some(client)) => self.leave(client, DisconnectReason::ClientLeft),
            (Kind::Ack, Some(client)) => return self.handle_answer(client, packet, attachments),
            // These can cross a disconnect, and stock clients answer old callbacks after a reconnect.
            (Kind::Ack | Kind::Disconnect, None) => {}
            (Kind::Event, None) if session.greeted => {}
            _ => return Err(Halt::protocol("this Socket.IO packet is not valid here")),
        }
        Ok(())
    }

    fn backlog(&mut self, key: usize) -> &mut Backlog {
        self.sessions[key].backlog.get_or_insert_with(|| {
            Box::new(Backlog { partial: None, wait: None, deferred: VecDeque::new(), charge: self.inbound.charge(0) })
        })
    }

    fn tidy_backlog(&mut self, key: usize) {
        self.sessions[key].backlog.take_if(|backlog| backlog.charge.bytes() == 0 && backlog.wait.is_none());
    }

    fn attachment_due(&self) -> Time {
        self.now.after_ms(ATTACHMENT_TIMEOUT_MS.min(self.spec.ping_timeout_ms))
    }
}
