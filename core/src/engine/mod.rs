//! Sessions, upgrades, heartbeats and resuming: the server, but for its sockets, threads and clock.
//!
//! The caller drives it in turns. It calls [`begin`](Engine::begin) with the time, hands over what has happened
//! (connections, bytes, commands), and calls [`end`](Engine::end), which writes. Then it takes the store's requests and
//! the listener's notices, and sleeps until [`deadline`](Engine::deadline).
//!
//! A **connection** is a TCP stream. A **session** is an Engine.IO session, on one WebSocket or on a series of HTTP
//! requests. A **client** is a Socket.IO socket in one namespace, and outlives its session if it may resume.

mod access;
mod acks;
mod claims;
mod client;
mod command;
mod connection;
mod content;
mod dispatch;
mod heartbeat;
mod http;
mod logbook;
mod memory;
mod outbox;
mod output;
mod plain;
mod presence;
mod publish;
mod report;
mod requests;
mod session;
mod shutdown;
mod subscribe;
mod websocket;
mod writer;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use slab::Slab;

use self::client::Client;
pub(crate) use self::command::{Call, Callback, Command, EmitKind, Full, Host, Question};
use self::connection::Connection;
pub(crate) use self::content::check_content;
use self::logbook::Logbook;
pub(crate) use self::outbox::Outbox;
pub(crate) use self::output::{LOCAL_WAVE, Transport, WriteJob, Wrote};
use self::session::Session;
use crate::auth::{Limiter, Origins, Proxies, Tokens};
use crate::config::{Routes, Spec, WireFormat};
use crate::delivery::{Delivery, LaneId, Signal};
use crate::model::{ErrorCode, Meter, NamespaceStats, Notice, StoreRequest, Time, Timers};
use crate::protocol::request::Dialect;

pub(crate) struct Engine {
    spec: Arc<Spec>,
    routes: Arc<Routes>,
    host: Box<dyn Host>,
    now: Time,
    started: Time,
    timers: Timers<Owner>,
    /// Numbers links, questions and callbacks. None is ever used twice.
    serial: u64,
    delivery: Delivery,
    namespaces: Vec<Namespace>,

    connections: Slab<Connection>,
    sessions: Slab<Session>,
    clients: Slab<Client>,
    polling: HashMap<Arc<str>, usize>,
    /// The ids of sessions that have moved from polling to a WebSocket.
    upgraded: HashSet<Arc<str>>,
    clients_by_id: HashMap<Arc<str>, usize>,
    /// Clients without a session, longest away first.
    away: BTreeSet<(Time, usize)>,

    /// Connections that may have something to write.
    dirty: VecDeque<usize>,
    jobs: Vec<WriteJob>,
    /// Connections that were held and may be read again.
    runnable: Vec<usize>,
    /// Connections that are held until the disk catches up.
    throttled: Vec<usize>,
    congestion_changed: bool,
    dead: Vec<usize>,
    last_ack: acks::LastAck,
    publishes: publish::Pending,
    /// The session that waits for each of the validator's answers.
    questions: HashMap<u64, usize>,
    unanswered: BTreeMap<LaneId, Vec<claims::Unanswered>>,

    tokens: Tokens,
    limiter: Limiter,
    origins: Origins,
    proxies: Proxies,
    inbound: Meter,
    /// The same meter as delivery's.
    outbound: Meter,
    logbook: Logbook,
    peak: memory::Peak,
    drain: Option<shutdown::Drain>,
}

#[derive(Debug)]
struct Namespace {
    dialect: Dialect,
    stats: NamespaceStats,
}

/// Whose alarm a timer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Connection(usize),
    Session(usize),
    Client(usize),
}

/// The events that a namespace keeps for itself.
pub(crate) fn dialect(routes: &Routes, namespace: usize) -> Dialect {
    match routes.namespaces[namespace].wire_format {
        WireFormat::SocketIoQueue => Dialect::Queue,
        _ if routes.families.iter().any(|family| family.namespace == namespace) => Dialect::Topics,
        _ => Dialect::Plain,
    }
}

impl Engine {
    /// With `listening` false, no notices are made.
    pub fn new(spec: Arc<Spec>, routes: Arc<Routes>, mut host: Box<dyn Host>, listening: bool, now: Time) -> Engine {
        let epoch = host.random().into_iter().take(6).fold(0, |epoch, byte| epoch << 8 | u64::from(byte));
        let namespace = |index: usize| {
            let namespace = routes.namespaces[index].path.to_string();
            Namespace { dialect: dialect(&routes, index), stats: NamespaceStats { namespace, ..Default::default() } }
        };
        let delivery = Delivery::new(routes.clone(), epoch, listening, now).clustered(spec.cluster.is_some());
        Engine {
            host,
            now,
            started: now,
            timers: Timers::new(),
            // A stale answer to the last run's callback must not match one of ours, and some clients keep ids in 32 bits.
            serial: epoch % (1 << 29),
            outbound: delivery.out.meter.clone(),
            delivery,
            namespaces: (0..routes.namespaces.len()).map(namespace).collect(),
            connections: Slab::new(),
            sessions: Slab::new(),
            clients: Slab::new(),
            polling: HashMap::new(),
            upgraded: HashSet::new(),
            clients_by_id: HashMap::new(),
            away: BTreeSet::new(),
            dirty: VecDeque::new(),
            jobs: Vec::new(),
            runnable: Vec::new(),
            throttled: Vec::new(),
            congestion_changed: false,
            dead: Vec::new(),
            last_ack: acks::LastAck::default(),
            publishes: publish::Pending::default(),
            questions: HashMap::new(),
            unanswered: BTreeMap::new(),
            tokens: Tokens::new(&spec),
            limiter: Limiter::new(&spec),
            origins: Origins::new(&spec),
            proxies: Proxies::new(&spec),
            inbound: Meter::default(),
            logbook: Logbook::default(),
            peak: memory::Peak::default(),
            drain: None,
            spec,
            routes,
        }
    }

    pub fn begin(&mut self, now: Time) {
        (self.now, self.delivery.now) = (now, now);
    }

    pub fn command(&mut self, command: Command) {
        match command {
            Command::Publish { messages, wait, reply } => self.publish(messages, wait, reply),
            Command::Emit { client, args, kind, reply } => self.emit(&client, args, kind, reply),
            Command::Disconnect { client, reply } => drop(reply.send(self.dismiss(&client))),
            Command::Verdict { question, answer } => self.hear_verdict(question, answer),
            Command::Keys(keys) => self.tokens.set_keys(keys),
            Command::Store(replies) => {
                replies.into_iter().for_each(|reply| self.delivery.store_reply(reply));
                self.hear_claims();
            }
            Command::Release { claim } => self.delivery.release_claim(claim),
            Command::Snapshot { lanes, reply } => self.publishes.snapshots.push((lanes, reply)),
            Command::Health(reply) => drop(reply.send(self.is_ready())),
            Command::Consumers(reply) => self.delivery.list_consumers(reply),
            Command::RemoveConsumer { consumer, reply } => self.remove_consumer(&consumer, reply),
            Command::Stop => self.begin_drain(),
        }
    }

    /// Ends a turn. Timers come after the input, so that an ack or a pong that has arrived is never late.
    pub fn end(&mut self, transport: &mut impl Transport) {
        self.fire_timers(transport);
        self.delivery.seal();
        self.hear_delivery();
        self.flush(transport);
        self.delivery.settle();
        self.finish_publishes();
        self.hear_delivery();
        self.enforce_outbound_limit();
        self.close_drained();
        self.flush(transport);
        self.bury(transport);
        self.advance_waiting_publishes();
        self.shrink_tables();
    }

    /// When the next turn is due even if nothing happens.
    pub fn deadline(&self) -> Option<Time> {
        if !(self.dirty.is_empty() && self.runnable.is_empty()) {
            return Some(self.now);
        }
        let drain = self.drain.as_ref().map(|drain| drain.next_check);
        [self.timers.next(), self.delivery.deadline(), self.publishes.deadline(self.now), drain, self.peak.release_at]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn take_store_requests(&mut self) -> Vec<StoreRequest> {
        std::mem::take(&mut self.delivery.out.store)
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.delivery.out.notices.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The families whose publishers must wait for the disk, if that has changed.
    pub fn take_congestion(&mut self) -> Option<Vec<usize>> {
        let congested = (0..self.routes.families.len()).filter(|family| self.delivery.is_congested(*family));
        std::mem::take(&mut self.congestion_changed).then(|| congested.collect())
    }

    fn fire_timers(&mut self, transport: &mut impl Transport) {
        while let Some(owner) = self.timers.due(self.now) {
            match owner {
                Owner::Connection(key) => self.ring_connection(key),
                Owner::Session(key) => self.ring_session(key, transport),
                Owner::Client(key) => self.ring_client(key),
            }
        }
        self.delivery.fire_timers();
    }

    /// Acts on what delivery has to say.
    fn hear_delivery(&mut self) {
        while !self.delivery.out.signals.is_empty() {
            for signal in std::mem::take(&mut self.delivery.out.signals) {
                match signal {
                    Signal::Overflowed(lane) => self.disconnect_overflowed(lane),
                    Signal::Probe(lane) => self.probe(lane),
                    Signal::Revoked { lane, replaced: true } => {
                        self.revoke(lane, ErrorCode::ConsumerReplaced, subscribe::REPLACED)
                    }
                    Signal::Revoked { lane, replaced: false } => {
                        self.revoke(lane, ErrorCode::NotSubscribed, subscribe::REMOVED)
                    }
                    Signal::Congestion => {
                        self.congestion_changed = true;
                        std::mem::take(&mut self.throttled).into_iter().for_each(|key| self.release(key));
                    }
                }
            }
        }
        let mut woken = std::mem::take(&mut self.delivery.out.woken);
        for (client, lane) in woken.drain(..) {
            if let Some(session) = self.clients.get(client).and_then(|client| client.session) {
                self.sessions[session].ready.push_back((client, lane));
                self.touch_session(session);
            }
        }
        self.delivery.out.woken = woken;
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn new_id(&mut self) -> Arc<str> {
        data_encoding::BASE64URL_NOPAD.encode(&self.host.random()).into()
    }
}
