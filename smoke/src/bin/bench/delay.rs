//! The time from when a publish was due to its receipt, at a fixed rate, with and without stalled neighbours.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fanout::{Shape, wall_rate};
use crate::link::{Dial, Link};
use crate::report::{Report, Target};
use crate::servers::{Peer, Server, config};
use crate::swarm::{Swarm, TOPIC};

const P99: &str = "p99 µs";
const CLIENTS: usize = 100;

#[derive(Clone, Copy)]
struct Load {
    readers: usize,
    stalled: usize,
    size: usize,
    per_second: f64,
    seconds: f64,
}

pub fn run(report: &mut Report) {
    // A lane's depth is a time at a fixed rate, and it must outlast a hiccup of the load itself.
    let product = || Server::product(&config(json!({ "maxQueuedMessagesPerClient": 1024 })));
    let half = LazyCell::new(|| {
        let capacity = wall_rate(&Peer::Socketioxide.start(&[]), Shape(CLIENTS, 128, 64)) / CLIENTS as f64;
        Load { readers: CLIENTS, stalled: 0, size: 128, per_second: capacity / 2.0, seconds: 3.0 }
    });
    let theirs = ("socketioxide", || p99(&Peer::Socketioxide.start(&[]), *half));
    report.compare(("delay", P99), || p99(&product(), *half), theirs, Target::AtMost(1.0));

    let stalled = || p99(&product(), Load { readers: CLIENTS * 9 / 10, stalled: CLIENTS / 10, ..*half });
    report.compare(("delay-stalled", P99), stalled, ("none stalled", || p99(&product(), *half)), Target::AtMost(1.2));

    // 500 MB in all.
    let spill = |stalled| {
        let server = Server::product(&config(json!({ "overflowAction": "SPILL_TO_DISK" })));
        p99(&server, Load { readers: 1, stalled, size: 10_000, per_second: 5000.0, seconds: 10.0 })
    };
    report.compare(("delay-spilling", P99), || spill(100), ("none stalled", || spill(0)), Target::AtMost(2.0));
}

fn p99(server: &Server, load: Load) -> f64 {
    let mut swarm = Swarm::new(Dial::to(server.port, "/feed"), load.size);
    let narrow = Dial { small_buffer: true, ..swarm.dial.clone() };
    let _stalled: Vec<Link> = (0..load.stalled).map(|_| swarm.outsider(&narrow, TOPIC)).collect();
    swarm.join(load.readers, TOPIC);
    let (total, start) = ((load.per_second * load.seconds) as u64, Instant::now());
    let mut delays = Vec::with_capacity(total as usize * load.readers);
    while swarm.delivered < total * swarm.subscribers() {
        assert!(start.elapsed().as_secs_f64() < 10.0 * load.seconds, "the server does not keep up");
        let due = ((start.elapsed().as_secs_f64() * load.per_second) as u64 + 1).min(total);
        swarm.publish(due - swarm.published);
        swarm.turn(Duration::ZERO, |number| {
            // The first tenth warms up.
            if number >= total / 10 {
                delays.push(start.elapsed().as_secs_f64() - number as f64 / load.per_second);
            }
        });
    }
    let rank = delays.len() * 99 / 100;
    *delays.select_nth_unstable_by(rank, f64::total_cmp).1 * 1e6
}
