//! The server under test, and the messages that it is given.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use streamfence::OverflowAction::{self, Coalesce, Disconnect, DropOldest, RejectNew, SnapshotOnly, SpillToDisk};
use streamfence::{DeliveryMode, Message, Namespace, Server, ServerBuilder};

pub const NS: &str = "/soak";

/// How many keys each topic's messages cycle through.
pub const KEYS: u64 = 8;

pub struct Topic {
    pub name: &'static str,
    pub action: OverflowAction,
    pub reliable: bool,
}

pub const TOPICS: [Topic; 7] = [
    Topic { name: "reject", action: RejectNew, reliable: false },
    Topic { name: "drop", action: DropOldest, reliable: false },
    Topic { name: "coalesce", action: Coalesce, reliable: false },
    Topic { name: "snapshot", action: SnapshotOnly, reliable: false },
    Topic { name: "spill", action: SpillToDisk, reliable: false },
    Topic { name: "disconnect", action: Disconnect, reliable: false },
    Topic { name: "reliable", action: SpillToDisk, reliable: true },
];

pub fn server() -> ServerBuilder {
    let reliable = |policy: Namespace| {
        policy.delivery_mode(DeliveryMode::AtLeastOnce).max_in_flight(32).ack_timeout_ms(500).max_retries(1000)
    };
    let policies = TOPICS.iter().map(|topic| {
        let policy = Namespace::new(NS).topic(topic.name).overflow_action(topic.action);
        if topic.reliable { reliable(policy) } else { policy }
    });
    let rooms = Namespace::new(NS).topic("room.*").overflow_action(SpillToDisk).max_queued_messages_per_client(32);
    let builder = Server::builder()
        .port(0)
        .ping_interval_ms(500)
        .ping_timeout_ms(2000)
        .connect_timeout_ms(5000)
        .resume_window_ms(15_000)
        .namespace(reliable(rooms).allow_client_publish(true))
        .on_event(NS, "echo", |_, event| {
            let args = event.args.clone();
            let _ = event.reply(args);
        });
    policies.fold(builder, ServerBuilder::namespace)
}

/// Gives every topic the same run of numbers, as `[number, padding]`.
pub struct Feed {
    /// How many messages each topic has had.
    pub published: u64,
    rng: Rng,
}

impl Feed {
    pub fn new(rng: Rng) -> Feed {
        Feed { published: 0, rng }
    }

    /// Publishes until `end`, and returns once every lane has been offered it all.
    pub fn run(&mut self, server: &Server, end: Instant) {
        while Instant::now() < end {
            let count = if self.rng.u8(..50) == 0 { self.rng.u64(100..300) } else { 2 };
            for number in self.published..self.published + count {
                let size = if self.rng.u8(..100) == 0 { 20_000 } else { self.rng.usize(..600) };
                let json = format!(r#"[{number},"{}"]"#, "x".repeat(size));
                for topic in &TOPICS {
                    let message = Message::raw_json(NS, topic.name, &json).unwrap().key((number % KEYS).to_string());
                    server.publish_message(&message).unwrap();
                }
            }
            self.published += count;
            thread::sleep(Duration::from_millis(40));
        }
        crate::balanced(server);
    }
}
