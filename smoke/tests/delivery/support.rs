//! A server to test, and short ways to say what a client must see.

use std::net::SocketAddr;
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::IgnoredAny;
use streamfence::client::{self, Client, ClientBuilder, Event, Refusal, Subscription, Transport};
use streamfence::{
    AckEvent, ClientInfo, ControlEvent, DeliveryMode, DisconnectReason, ErrorCode, GapReason, LaneInfo, LaneSnapshot,
    Ledger, Listener, Message, Namespace, OverflowAction, OverflowEvent, PublishEvent, PublishRejection, QueuedMessage,
    Receipt, RetryEvent, Server, ServerBuilder, ShutdownReport, TopicStats, Undelivered,
};
use streamfence_smoke::{PATIENCE, Proxy, usage, wait_for, wait_until};
use tempfile::TempDir;

pub use self::Item::{Got, Lost};

pub const NS: &str = "/feed";
pub const TOPIC: &str = "t";
pub const TRANSPORTS: [Transport; 2] = [Transport::WebSocket, Transport::Polling];

/// A time in milliseconds that no test reaches.
pub const NEVER: u64 = 3_600_000;

pub fn best_effort(action: OverflowAction, limit: u32) -> Namespace {
    Namespace::new(NS).topic(TOPIC).overflow_action(action).max_queued_messages_per_client(limit)
}

/// A reliable topic with room for 64 messages, whose ack timer does not fire.
pub fn reliable(window: u32) -> Namespace {
    let topic = Namespace::new(NS).topic(TOPIC).delivery_mode(DeliveryMode::AtLeastOnce);
    topic.max_in_flight(window).max_retries(3).ack_timeout_ms(60_000)
}

/// A server on a free port, which spills to a directory of its own and records its listener's calls.
pub struct Rig {
    pub server: Server,
    pub log: Log,
    pub directory: TempDir,
}

impl Rig {
    pub fn new(namespace: Namespace) -> Rig {
        Rig::with(Server::builder().namespace(namespace))
    }

    pub fn with(builder: ServerBuilder) -> Rig {
        let log = Log::default();
        Rig { log: log.clone(), ..Rig::unheard(builder.listener(log)) }
    }

    /// With an empty log, which takes no memory.
    pub fn unheard(builder: ServerBuilder) -> Rig {
        let directory = tempfile::tempdir().unwrap();
        let server = builder.port(0).shutdown_drain_ms(0).spill_root_path(directory.path()).start().unwrap();
        Rig { server, log: Log::default(), directory }
    }

    pub fn dialer(&self) -> ClientBuilder {
        dialer(self.local_addr())
    }

    pub fn client(&self) -> Client {
        self.dialer().connect().unwrap()
    }

    pub fn subscriber(&self, subscription: impl Into<Subscription>) -> Client {
        subscribe(self.dialer(), subscription)
    }

    /// A subscriber whose lane holds every message back.
    pub fn paused(&self, topic: &str) -> Client {
        let mut client = self.subscriber(topic);
        client.pause(topic).unwrap();
        client
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.local_addr())
    }

    /// Publishes small numbered messages, and returns once lanes have been offered them.
    pub fn send(&self, numbers: Range<u64>) -> Vec<Receipt> {
        self.send_sized(numbers, 0)
    }

    pub fn send_sized(&self, numbers: Range<u64>, padding: usize) -> Vec<Receipt> {
        let messages: Vec<_> = numbers.map(|number| numbered(TOPIC, number, padding)).collect();
        self.publish_batch(&messages, Duration::ZERO).unwrap().into_iter().map(Result::unwrap).collect()
    }

    pub fn offer(&self, message: Message) -> Receipt {
        self.publish_wait(&message, Duration::ZERO).unwrap()
    }

    /// The first declared topic's figures. Every ledger must balance whenever it is looked at.
    pub fn stats(&self) -> TopicStats {
        let mut snapshot = self.snapshot(usize::MAX).unwrap();
        let topics = snapshot.topics.iter().map(|topic| topic.ledger);
        for ledger in topics.chain(snapshot.lanes.iter().map(|lane| lane.ledger)) {
            assert!(ledger.balances(), "{ledger:?}");
        }
        snapshot.topics.swap_remove(0)
    }

    #[track_caller]
    pub fn lane(&self, client: &Client) -> LaneSnapshot {
        let lanes = self.snapshot(usize::MAX).unwrap().lanes;
        lanes.into_iter().find(|lane| lane.client_id == client.id()).expect("the client has a lane")
    }

    /// Waits until no lane holds a message, and gives `[delivered, superseded, lost]`.
    #[track_caller]
    pub fn settled(&self) -> [u64; 3] {
        let Ledger { delivered, superseded, lost, .. } =
            wait_for("the lanes to empty", || Some(self.stats().ledger).filter(|ledger| ledger.waiting == 0));
        [delivered, superseded, lost]
    }

    /// Drops a client's connection, and waits until the server knows. The client returns when it is next used.
    #[track_caller]
    pub fn lose(&self, client: &mut Client) {
        client.drop_connection();
        wait_until("the server to notice", || !self.lane(client).connected);
    }

    pub fn spill_files(&self) -> Vec<(PathBuf, u64)> {
        usage::spill_files(self.directory.path())
    }

    #[track_caller]
    pub fn wait_for_no_spill(&self) {
        wait_until("the spill files to go", || self.spill_files().is_empty() && self.stats().spill_bytes == 0);
    }
}

impl Deref for Rig {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

pub fn dialer(address: SocketAddr) -> ClientBuilder {
    let pause = Duration::from_millis(5);
    Client::builder(format!("http://{address}{NS}")).timeout(PATIENCE).backoff(pause, 10 * pause)
}

pub fn subscribe(dialer: ClientBuilder, subscription: impl Into<Subscription>) -> Client {
    let mut client = dialer.connect().unwrap();
    client.subscribe(subscription).unwrap();
    client
}

pub fn numbered(topic: &str, number: u64, padding: usize) -> Message<'static> {
    Message::raw_json(NS, topic.to_owned(), format!(r#"[{number},"{}"]"#, "x".repeat(padding))).unwrap()
}

pub fn number(message: &client::Message) -> u64 {
    message.payload.parse::<(u64, IgnoredAny)>().unwrap().0
}

/// A numbered message, or a gap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    Got(u64),
    Lost(Option<u64>, GapReason),
}

/// Reading, for tests.
pub trait Expect {
    /// The next event of any kind.
    fn event(&mut self) -> Event;

    /// The next event, which must be a message. It is not acknowledged.
    #[track_caller]
    fn message(&mut self) -> client::Message {
        match self.event() {
            Event::Message(message) => message,
            other => panic!("expected a message, got {other:?}"),
        }
    }

    /// The next messages, which must have these numbers. They are not acknowledged.
    #[track_caller]
    fn hold(&mut self, numbers: Range<u64>) -> Vec<client::Message> {
        let messages: Vec<_> = numbers.clone().map(|_| self.message()).collect();
        assert_eq!(messages.iter().map(number).collect::<Vec<_>>(), numbers.collect::<Vec<_>>());
        messages
    }

    /// The next event, which must be a gap or a message. A message is acknowledged.
    #[track_caller]
    fn item(&mut self) -> Item {
        match self.event() {
            Event::Message(message) => {
                message.done();
                Got(number(&message))
            }
            Event::Gap(gap) => Lost(gap.count, gap.reason),
            other => panic!("expected a message or a gap, got {other:?}"),
        }
    }

    #[track_caller]
    fn expect(&mut self, items: &[Item]) {
        for (at, item) in items.iter().enumerate() {
            assert_eq!(self.item(), *item, "at {at} of {items:?}");
        }
    }

    #[track_caller]
    fn expect_run(&mut self, numbers: Range<u64>) {
        for number in numbers {
            assert_eq!(self.item(), Got(number));
        }
    }

    /// Reads until messages and gaps account for every number, in order, and gives the gaps.
    #[track_caller]
    fn account_for(&mut self, numbers: Range<u64>) -> Vec<(u64, GapReason)> {
        let (mut next, mut gaps) = (numbers.start, Vec::new());
        while next < numbers.end {
            match self.item() {
                Lost(Some(count), reason) => {
                    gaps.push((count, reason));
                    next += count;
                }
                item => {
                    assert_eq!(item, Got(next));
                    next += 1;
                }
            }
        }
        assert_eq!(next, numbers.end, "the gaps {gaps:?} count too many");
        gaps
    }

    /// Reads a lost connection and its return, and tells whether the session was recovered.
    #[track_caller]
    fn reconnected(&mut self) -> bool {
        match [self.event(), self.event()] {
            [Event::Disconnected(_), Event::Reconnected { recovered, .. }] => recovered,
            other => panic!("expected a reconnect, got {other:?}"),
        }
    }

    /// The next event, which must be an error.
    #[track_caller]
    fn error(&mut self) -> Refusal {
        match self.event() {
            Event::Error(refusal) => refusal,
            other => panic!("expected an error, got {other:?}"),
        }
    }

    /// Checks that the server, having handled all that the client sent, sends it nothing more.
    fn expect_silence(&mut self);
}

impl Expect for Client {
    #[track_caller]
    fn event(&mut self) -> Event {
        self.recv_timeout(PATIENCE).unwrap().expect("an event in time")
    }

    #[track_caller]
    fn expect_silence(&mut self) {
        // The first answer may overtake a message. The second cannot.
        for _ in 0..2 {
            assert_eq!(refusal(self.subscribe("no such topic")), ErrorCode::UnknownTopic);
        }
        let event = self.recv_timeout(Duration::ZERO).unwrap();
        assert!(event.is_none(), "expected nothing, got {event:?}");
    }
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(outcome: Result<T, client::Error>) -> ErrorCode {
    match outcome {
        Err(client::Error::Refused(Refusal { code: Some(code), .. })) => code,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// The listener's calls, one line each.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn note(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    /// The lines so far that start with `prefix`.
    pub fn lines(&self, prefix: &str) -> Vec<String> {
        self.0.lock().unwrap().iter().filter(|line| line.starts_with(prefix)).cloned().collect()
    }

    #[track_caller]
    pub fn wait(&self, prefix: &str) -> String {
        wait_for(&format!("the line {prefix:?}"), || self.lines(prefix).into_iter().next())
    }
}

impl Listener for Log {
    fn on_started(&mut self, _: SocketAddr) {
        self.note("started");
    }

    fn on_stopped(&mut self, report: ShutdownReport) {
        self.note(format!("stopped {}", report.undelivered));
    }

    fn on_connect(&mut self, client: &ClientInfo) {
        self.note(format!("connect recovered={}", client.recovered));
    }

    fn on_disconnect(&mut self, _: &ClientInfo, reason: DisconnectReason) {
        self.note(format!("disconnect {reason:?}"));
    }

    fn on_subscribe(&mut self, lane: &LaneInfo) {
        self.note(format!("subscribe {}", lane.topic));
    }

    fn on_unsubscribe(&mut self, lane: &LaneInfo) {
        self.note(format!("unsubscribe {}", lane.topic));
    }

    fn on_publish(&mut self, event: &PublishEvent) {
        self.note(format!("publish {}", event.count));
    }

    fn on_publish_rejected(&mut self, event: &PublishRejection) {
        self.note(format!("rejected {}", event.error));
    }

    fn on_overflow(&mut self, event: &OverflowEvent) {
        self.note(format!("overflow {} {}", event.action.as_str(), event.lane.client_id));
    }

    fn on_ack(&mut self, event: &AckEvent) {
        self.note(format!("ack {}", event.count));
    }

    fn on_control(&mut self, event: &ControlEvent) {
        self.note(format!("control {:?}", event.action));
    }

    fn on_retry(&mut self, event: &RetryEvent) {
        self.note(format!("retry {} {}", event.message_id, event.attempt));
    }

    fn on_retry_exhausted(&mut self, _: &LaneInfo, message: &QueuedMessage) {
        self.note(format!("exhausted {}", message.payload.json));
    }

    fn on_undelivered(&mut self, _: &LaneInfo, undelivered: &Undelivered) {
        let number = |message: QueuedMessage| message.payload.parse::<(u64, IgnoredAny)>().unwrap().0;
        let numbers: Vec<_> = undelivered.messages().map(Result::unwrap).map(number).collect();
        self.note(format!("undelivered {} {numbers:?}", undelivered.count()));
    }
}
