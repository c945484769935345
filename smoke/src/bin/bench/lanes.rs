//! What lanes cost when they are behind, on disk, replaying or windowed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::fanout::{DELIVERIES, Shape, rate};
use crate::link::Dial;
use crate::report::{Report, Target};
use crate::servers::{Server, config};
use crate::swarm::{Swarm, TOPIC};

const OFFERS: &str = "offers/CPU-s";
const LANES: usize = 100;

pub fn run(report: &mut Report) {
    for (size, bytes, count) in [("small", 128, 20_000), ("large", 16 << 10, 500)] {
        for action in ["REJECT_NEW", "DROP_OLDEST", "COALESCE", "SNAPSHOT_ONLY", "SPILL_TO_DISK"] {
            let name = format!("behind-{}-{size}", action.to_lowercase().replace('_', "-"));
            report
                .scaling((&name, OFFERS), count, |count| behind(json!({ "overflowAction": action }), bytes, count, 16));
        }
        report.scaling((&format!("spill-replay-{size}"), DELIVERIES), count, |count| spill_replay(bytes, count));
    }
    report.scaling(("coalesce-keys", OFFERS), 1000, |keys| {
        let policy = json!({ "overflowAction": "COALESCE", "maxQueuedMessagesPerClient": keys, "maxQueuedBytesPerClient": 1 << 24 });
        behind(policy, 128, 50_000, keys as u64)
    });
    report.scaling(("retain-replay", DELIVERIES), 10_000, retain_replay);
    for (window, burst) in [(1, 64), (4096, 4096)] {
        let windowed = |request: &str, ack| {
            let server = Server::product(&config(json!({ "maxQueuedMessagesPerClient": 4096 })));
            rate(&server, Dial::to(server.port, "/feed"), Shape(LANES, 128, burst), request, ack)
        };
        let (name, request) = (format!("window-{window}"), json!({ "topic": "t", "window": window }).to_string());
        report.compare(
            (&name, DELIVERIES),
            || windowed(&request, true),
            ("no window", || windowed(TOPIC, false)),
            Target::None,
        );
    }
}

/// A server with paused lanes.
fn paused(policy: Value, lanes: usize, size: usize) -> (Server, Swarm) {
    let server = Server::product(&config(policy));
    let mut swarm = Swarm::new(Dial::to(server.port, "/feed"), size);
    swarm.join(lanes, TOPIC);
    swarm.all_send("control", r#"{"action":"pause"}"#);
    swarm.idle(Duration::from_millis(100));
    (server, swarm)
}

fn publish_keyed(swarm: &mut Swarm, count: usize, keys: u64) {
    while swarm.published < count as u64 {
        swarm.publish_with(100, |number| format!(r#""topic":"t","key":"k{}""#, number % keys));
        swarm.barrier();
    }
}

/// Messages offered to lanes that take none, counted for each lane.
fn behind(policy: Value, size: usize, count: usize, keys: u64) -> f64 {
    let (server, mut swarm) = paused(policy, LANES, size);
    server.per_cpu_second(|| {
        publish_keyed(&mut swarm, count, keys);
        swarm.published * swarm.subscribers()
    })
}

fn spill_replay(size: usize, count: usize) -> f64 {
    let (server, mut swarm) = paused(json!({ "overflowAction": "SPILL_TO_DISK" }), 10, size);
    server.per_cpu_second(|| {
        publish_keyed(&mut swarm, count, 1);
        swarm.all_send("control", r#"{"action":"resume"}"#);
        swarm.until(|swarm| swarm.delivered == swarm.published * swarm.subscribers());
        swarm.delivered
    })
}

fn retain_replay(keys: usize) -> f64 {
    let (server, mut swarm) = paused(json!({ "retain": true }), 0, 128);
    publish_keyed(&mut swarm, keys, u64::MAX);
    swarm.published = 0;
    swarm.join(10, "");
    server.per_cpu_second(|| {
        swarm.all_send("subscribe", TOPIC);
        swarm.until(|swarm| swarm.delivered == keys as u64 * swarm.subscribers());
        swarm.delivered
    })
}
