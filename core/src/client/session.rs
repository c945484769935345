//! A client's life across connections: joining, reading, losing the link and recovering.
//!
//! Nothing happens between calls. The caller's thread moves the session on through [`Session::step`].

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use super::backlog::Backlog;
use super::line::{Line, Outgoing};
use super::link::{Endpoint, Frame, Link, Terms};
use super::subscription::Lane;
use super::{Error, Event, Gap, Subscribed, wire};
use crate::protocol::engineio::{CLOSE, PING};
use crate::protocol::packet::{Kind, Packet};
use crate::{Args, ControlAction, ErrorCode, GapReason};

pub(super) struct Settings {
    pub endpoint: Endpoint,
    pub namespace: Arc<str>,
    pub token: Option<String>,
    /// The first and the longest wait before reconnecting, or none for a client that does not.
    pub backoff: Option<(Duration, Duration)>,
}

pub(super) struct Session {
    pub settings: Settings,
    pub id: String,
    pub lanes: BTreeMap<String, Lane>,
    phase: Phase,
    pid: Option<String>,
    /// Connections that have failed since one last worked.
    failures: u32,
    backlog: Backlog,
    /// A packet whose attachments are still coming.
    partial: Option<(String, Vec<Vec<u8>>)>,
    last_callback: u64,
    /// The topics being subscribed to again, by callback id.
    renewals: HashMap<u64, String>,
    /// The answer to the caller's request, once it has come.
    answer: (u64, Option<Args>),
}

enum Phase {
    Resting {
        since: Instant,
        wait: Duration,
    },
    /// On a thread, so that `recv_timeout` keeps its word however slow the network is.
    Dialing(mpsc::Receiver<io::Result<(Box<dyn Link>, Terms)>>),
    Joining(Arc<Line>, Instant),
    Up(Arc<Line>),
    /// With the reason, until the caller has been told.
    Ended(Option<Error>),
}

impl Session {
    pub fn open(settings: Settings) -> Result<Session, Error> {
        let dialed = settings.endpoint.dial().map_err(Error::Io)?;
        let mut session = Session {
            settings,
            id: String::new(),
            lanes: BTreeMap::new(),
            phase: Phase::Ended(None),
            pid: None,
            failures: 0,
            backlog: Backlog::default(),
            partial: None,
            last_callback: 0,
            renewals: HashMap::new(),
            answer: (0, None),
        };
        session.join(dialed);
        while session.line().is_none() {
            session.step(Duration::MAX)?;
        }
        Ok(session)
    }

    pub fn line(&self) -> Option<&Arc<Line>> {
        if let Phase::Up(line) = &self.phase { Some(line) } else { None }
    }

    pub fn recv(&mut self, timeout: Duration) -> Result<Option<Event>, Error> {
        let start = Instant::now();
        loop {
            if let Some(event) = self.backlog.pop() {
                return Ok(Some(event));
            }
            let left = timeout.saturating_sub(start.elapsed());
            if !self.step(left)? && left.is_zero() {
                return Ok(None);
            }
        }
    }

    /// Sends a packet, after waiting up to the timeout for a connection.
    pub fn send(&mut self, packet: Outgoing) -> Result<Arc<Line>, Error> {
        let start = Instant::now();
        let line = loop {
            match self.line() {
                // A request about a lane must not overtake the lane's renewal.
                Some(line) if self.renewals.is_empty() => break line.clone(),
                _ => self.step_toward(start)?,
            }
        };
        if let Err(error) = line.send(packet) {
            if let Error::Io(cause) = &error {
                self.lose(io::Error::new(cause.kind(), cause.to_string()));
            }
            return Err(error);
        }
        Ok(line)
    }

    /// Sends an event and waits for its callback's arguments. Events that come first are kept.
    pub fn call(&mut self, json: &str, attachments: &[Vec<u8>]) -> Result<Args, Error> {
        self.backlog.check_room()?;
        self.last_callback += 1;
        let id = self.last_callback;
        self.answer = (id, None);
        let line = self.send(Outgoing { kind: Kind::Event, id: Some(id), json, attachments })?;
        let start = Instant::now();
        loop {
            if let Some(args) = self.answer.1.take() {
                // A refusal comes as an `error` event too, which also tells it from an application's own answer.
                let refusal = wire::refusal(&args).and_then(|refusal| self.backlog.withdraw(&refusal));
                return refusal.map_or(Ok(args), |refusal| Err(Error::Refused(refusal)));
            }
            if !self.line().is_some_and(|current| Arc::ptr_eq(current, &line)) {
                return Err(Error::Io(io::Error::new(io::ErrorKind::ConnectionAborted, "it ended before the answer")));
            }
            self.step_toward(start)?;
        }
    }

    /// Whether a request that began at `start` may be made again on a new connection.
    pub fn may_retry(&self, start: Instant) -> bool {
        self.settings.backoff.is_some() && start.elapsed() < self.settings.endpoint.timeout
    }

    /// Drops the connection with no word to the server.
    pub fn lose(&mut self, why: io::Error) {
        if matches!(self.phase, Phase::Ended(_)) {
            return;
        }
        let Some((first, longest)) = self.settings.backoff.filter(|_| !self.id.is_empty()) else {
            return drop(self.enter(Phase::Ended(Some(Error::Io(why)))));
        };
        log::debug!("no connection to {}: {why}", self.settings.namespace);
        if self.line().is_some() {
            self.backlog.push(Event::Disconnected(why.to_string()), 0);
        }
        let full = first.saturating_mul(1 << self.failures.min(31)).min(longest);
        let wait = full - full / 512 * (getrandom::u32().unwrap_or(0) % 256);
        self.failures = self.failures.saturating_add(1);
        self.enter(Phase::Resting { since: Instant::now(), wait });
    }

    /// Says goodbye, and waits up to `patience` until the server has read it.
    pub fn close(&mut self, patience: Duration) -> Result<(), Error> {
        if let Some(line) = self.line() {
            line.send_soon(Outgoing::new(Kind::Disconnect, ""))?;
        }
        let link = self.enter(Phase::Ended(None));
        link.map_or(Ok(()), |mut link| link.close(patience).map_err(Error::Io))
    }

    /// One step of a request that began at `start`.
    fn step_toward(&mut self, start: Instant) -> Result<(), Error> {
        let left = self.settings.endpoint.timeout.checked_sub(start.elapsed()).ok_or(Error::Timeout)?;
        self.backlog.check_headroom()?;
        self.step(left).map(drop)
    }

    /// Does one thing, waiting up to `time` for the chance, and tells whether it did.
    fn step(&mut self, time: Duration) -> Result<bool, Error> {
        let timeout = self.settings.endpoint.timeout;
        let (line, time) = match &mut self.phase {
            Phase::Up(line) => (line.clone(), time),
            Phase::Joining(line, since) if since.elapsed() < timeout => {
                (line.clone(), time.min(timeout.saturating_sub(since.elapsed())))
            }
            Phase::Joining(line, _) => (line.clone(), Duration::ZERO),
            Phase::Resting { since, wait } => {
                let left = wait.saturating_sub(since.elapsed());
                thread::sleep(left.min(time));
                if left <= time {
                    self.dial();
                }
                return Ok(false);
            }
            Phase::Dialing(outcome) => {
                match outcome.recv_timeout(time) {
                    Ok(Ok(dialed)) => self.join(dialed),
                    Ok(Err(error)) => self.lose(error),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(error) => self.lose(io::Error::other(error)),
                }
                return Ok(false);
            }
            Phase::Ended(reason) => return Err(reason.take().unwrap_or(Error::Closed)),
        };
        let outcome = line.read(time).and_then(|frame| match (frame, &self.phase) {
            (Some(frame), _) => self.on_frame(&line, frame).map(|()| true),
            (None, Phase::Joining(_, since)) if time.is_zero() && since.elapsed() >= timeout => {
                Err(io::Error::new(io::ErrorKind::TimedOut, "the server did not admit the client in time"))
            }
            (None, _) => Ok(false),
        });
        Ok(outcome.map_err(|error| self.lose(error)).unwrap_or(true))
    }

    fn dial(&mut self) {
        let (sender, receiver) = mpsc::channel();
        let endpoint = self.settings.endpoint.clone();
        // If the thread cannot start, the sender is dropped, which counts as a failed attempt.
        let _ =
            thread::Builder::new().name("streamfence-dial".into()).spawn(move || drop(sender.send(endpoint.dial())));
        self.enter(Phase::Dialing(receiver));
    }

    fn join(&mut self, (link, terms): (Box<dyn Link>, Terms)) {
        let line = Line::new(self.settings.namespace.clone(), link, &terms);
        let hello = wire::hello(self.settings.token.as_deref(), self.pid.as_deref());
        self.enter(match line.send_soon(Outgoing::new(Kind::Connect, &hello)) {
            Ok(()) => Phase::Joining(line, Instant::now()),
            Err(error) => Phase::Ended(Some(error)),
        });
    }

    /// Leaves the present connection, if there is one, and gives its link.
    fn enter(&mut self, phase: Phase) -> Option<Box<dyn Link>> {
        self.partial = None;
        self.renewals.clear();
        match mem::replace(&mut self.phase, phase) {
            Phase::Joining(line, _) | Phase::Up(line) => line.take(),
            _ => None,
        }
    }

    fn on_frame(&mut self, line: &Arc<Line>, frame: Frame) -> io::Result<()> {
        let (text, attachments) = match frame {
            Frame::Text(text) if text.starts_with('4') => (text, Vec::new()),
            Frame::Text(text) if text == CLOSE => return Err(io::Error::other("the server closed the session")),
            Frame::Text(text) => {
                if text == PING {
                    line.pong();
                }
                return Ok(());
            }
            Frame::Binary(bytes) => {
                let (text, mut attachments) =
                    self.partial.take().ok_or_else(|| io::Error::other("binary data came without a packet"))?;
                attachments.push(bytes);
                (text, attachments)
            }
        };
        let packet = Packet::parse(&text[1..]).map_err(io::Error::other)?;
        if attachments.len() < packet.attachments {
            self.partial = Some((text, attachments));
            return Ok(());
        }
        self.on_packet(line, packet, attachments)
    }

    fn on_packet(&mut self, line: &Arc<Line>, packet: Packet, attachments: Vec<Vec<u8>>) -> io::Result<()> {
        match packet.kind {
            Kind::Connect => self.on_welcome(line, serde_json::from_str(packet.data)?),
            Kind::ConnectError => match wire::connect_error(packet.data) {
                full if full.code == Some(ErrorCode::LimitExceeded) && !self.id.is_empty() => {
                    return Err(io::Error::other(full.message));
                }
                refusal => drop(self.enter(Phase::Ended(Some(Error::Refused(refusal))))),
            },
            Kind::Disconnect => drop(self.enter(Phase::Ended(None))),
            Kind::Ack => {
                let args = Args::from_array(packet.data, 0, attachments)?;
                if packet.id == Some(self.answer.0) {
                    self.answer.1 = Some(args);
                } else if let Some(topic) = packet.id.and_then(|id| self.renewals.remove(&id)) {
                    self.on_renewal(topic, &args);
                }
            }
            Kind::Event => {
                let size = packet.data.len() + attachments.iter().map(Vec::len).sum::<usize>();
                let event = wire::event(packet.data, packet.id, attachments, Arc::downgrade(line))?;
                if let Some(event) = event.and_then(|event| self.screen(event)) {
                    self.backlog.push(event, size);
                }
            }
        }
        Ok(())
    }

    fn on_welcome(&mut self, line: &Arc<Line>, welcome: wire::Welcome) {
        let recovered = self.pid.is_some() && self.pid == welcome.pid;
        if !self.id.is_empty() {
            self.backlog.push(Event::Reconnected { recovered }, 0);
        }
        (self.id, self.pid, self.failures) = (welcome.sid, welcome.pid, 0);
        self.phase = Phase::Up(line.clone());
        for (topic, lane) in &mut self.lanes {
            self.last_callback += 1;
            self.renewals.insert(self.last_callback, topic.clone());
            lane.begin_renewal(recovered);
            // These were sent once, so only a broken link can refuse them, and the next read finds that.
            let send = |id, json: String| drop(line.send_soon(Outgoing { id, ..Outgoing::new(Kind::Event, &json) }));
            send(Some(self.last_callback), wire::subscribe(&lane.subscription));
            if lane.paused {
                send(None, wire::control(topic, ControlAction::Pause, None));
            }
        }
    }

    fn on_renewal(&mut self, topic: String, answer: &Args) {
        match answer.parse::<Subscribed>(0) {
            Ok(subscribed) => {
                if self.lanes.get_mut(&topic).is_some_and(|lane| !lane.end_renewal(subscribed.resumed)) {
                    self.backlog
                        .push(Event::Gap(Gap { topic, count: None, reason: GapReason::Reconnect, seq: None }), 0);
                }
            }
            // The caller hears of it through the `error` event.
            Err(_) => drop(self.lanes.remove(&topic)),
        }
    }

    /// Updates the lanes from an event, and leaves out a gap that was already reported.
    fn screen(&mut self, event: Event) -> Option<Event> {
        match event {
            Event::Gap(gap) => match self.lanes.get_mut(&gap.topic) {
                Some(lane) => lane.news(gap).map(Event::Gap),
                None => Some(Event::Gap(gap)),
            },
            Event::Error(refusal) => {
                // Subscribing again would take the consumer back from its new client, or undo its removal.
                if let (Some(ErrorCode::ConsumerReplaced | ErrorCode::NotSubscribed), Some(topic)) =
                    (refusal.code, &refusal.topic)
                {
                    self.lanes.remove(topic);
                }
                Some(Event::Error(refusal))
            }
            event => Some(event),
        }
    }
}
