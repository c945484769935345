//! Servers that share a journal, and short ways to say what their clients must see.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use streamfence::client::{self, Client, Event, Subscription};
use streamfence::{Handle, Message, Receipt, Server, ServerBuilder};
use streamfence_smoke::{PATIENCE, wait_until};

pub const NS: &str = "/n";

/// The settings of a durable topic whose ack timer does not fire.
pub const DURABLE: &str = "deliveryMode: AT_LEAST_ONCE, durable: true, maxInFlight: 16, ackTimeoutMs: 60000";

/// The line of YAML that says where the journal is.
pub struct Home(pub String);

impl Home {
    /// Each policy is the inside of a YAML mapping.
    pub fn yaml(&self, policies: &[&str]) -> String {
        let policies: String = policies.iter().map(|policy| format!("  - {{namespace: {NS}, {policy}}}\n")).collect();
        format!("{}\nport: 0\nshutdownDrainMs: 0\ntopicPolicies:\n{policies}", self.0)
    }

    pub fn builder(&self, policies: &[&str]) -> ServerBuilder {
        ServerBuilder::from_yaml(&self.yaml(policies)).unwrap()
    }

    pub fn start(&self, policies: &[&str]) -> Server {
        self.builder(policies).start().unwrap()
    }
}

pub fn connect(address: SocketAddr) -> Client {
    Client::builder(format!("http://{address}{NS}")).timeout(PATIENCE).reconnect(false).connect().unwrap()
}

pub fn consume(address: SocketAddr, topic: &str, name: &str) -> Client {
    let mut client = connect(address);
    client.subscribe(Subscription::new(topic).consumer(name)).unwrap();
    client
}

#[track_caller]
pub fn send(server: &Handle, topic: &str, numbers: Range<u64>) -> Vec<Receipt> {
    let messages: Vec<_> = numbers.map(|number| Message::json(NS, topic, &number).unwrap()).collect();
    server.publish_batch(&messages, Duration::ZERO).unwrap().into_iter().map(Result::unwrap).collect()
}

#[track_caller]
pub fn event(client: &mut Client) -> Event {
    client.recv_timeout(PATIENCE).unwrap().expect("an event in time")
}

/// The next event, which must be a message. It is not acknowledged.
#[track_caller]
pub fn message(client: &mut Client) -> client::Message {
    match event(client) {
        Event::Message(message) => message,
        other => panic!("expected a message, got {other:?}"),
    }
}

/// Acknowledges the next messages, which must have these numbers, and gives their ids.
#[track_caller]
pub fn expect(client: &mut Client, numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    let mut ids = Vec::new();
    for number in numbers {
        let message = message(client);
        assert_eq!(message.payload.json, number.to_string());
        message.done();
        ids.push(message.id);
    }
    ids
}

/// Waits until the consumers are exactly these, each with its backlog, largest first.
#[track_caller]
pub fn wait_for_backlogs(server: &Handle, expected: &[(&str, u64)]) {
    wait_until(&format!("the backlogs {expected:?}"), || {
        let consumers = server.consumers().unwrap_or_default();
        consumers.iter().map(|consumer| (&*consumer.consumer, consumer.backlog)).eq(expected.iter().copied())
    });
    for topic in server.snapshot(0).unwrap().topics {
        assert!(topic.ledger.balances(), "{:?}", topic.ledger);
    }
}
