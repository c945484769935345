//! Publishing through the Rust API and through HTTP, beside publishing from a client.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{process, thread};

use serde::Serialize;
use serde_json::{Value, json};
use streamfence::{Handle, Message, ServerBuilder};

use crate::fanout::{RUN, Shape, WARM_UP, rate};
use crate::link::Dial;
use crate::report::{Report, Target};
use crate::servers::{self, Peer, Server, config, merged};
use crate::swarm::{Swarm, TOPIC, padding};

const MESSAGES: &str = "messages/CPU-s";

#[derive(Serialize)]
struct Quote<'a> {
    n: u64,
    p: &'a str,
}

pub fn run(report: &mut Report) {
    for (label, size, burst) in [("small", 128, 100), ("large", 16 << 10, 32)] {
        let plain = || {
            let server = Peer::Socketioxide.start(&[]);
            rate(&server, Dial::to(server.port, "/feed"), Shape(1, size, burst), TOPIC, false)
        };
        let pad = padding(size);
        let (raw, bytes) = (json!(Quote { n: 0, p: &pad }).to_string(), vec![7; size]);
        let kinds: [(&str, &(dyn Fn() -> Message<'static> + Sync)); 2] = [
            ("struct", &|| Message::json("/feed", "t", &Quote { n: 0, p: &pad }).unwrap()),
            ("bytes", &|| Message::bytes("/feed", "t", &bytes[..])),
        ];
        for threads in [1, 4] {
            let mut row = |kind: &str, publish: &(dyn Fn(&Handle) + Sync)| {
                let name = format!("publish-{kind}-{label}-{threads}");
                report.compare(
                    (&name, MESSAGES),
                    || publish_rate(threads, publish),
                    ("socketioxide's ingest", plain),
                    Target::None,
                );
            };
            kinds
                .iter()
                .for_each(|(kind, message)| row(kind, &|server| drop(server.publish_message(&message()).unwrap())));
            row("raw", &|server| {
                drop(server.publish_message(&Message::raw_json("/feed", "t", &raw).unwrap()).unwrap())
            });
        }
        for (kind, batch) in [("single", 1), ("batch", burst)] {
            let name = format!("post-{kind}-{label}");
            report.compare(
                (&name, MESSAGES),
                || post_rate(size, batch),
                ("socketioxide's ingest", plain),
                Target::None,
            );
        }
    }
    report.scaling(("publish-to", MESSAGES), 1000, |clients| publish_to_rate(clients, 1));
    report.scaling(("publish-to-batch", MESSAGES), 1000, |clients| publish_to_rate(clients, 100));
}

/// `SOCKET_IO_QUEUE` takes no publishes from clients, so this publishes through the API.
pub fn queue_rate(Shape(subscribers, size, burst): Shape) -> f64 {
    let server =
        embed(&merged(config(json!({})), json!({ "namespaces": { "/control": { "wireFormat": "SOCKET_IO_QUEUE" } } })));
    let (mut swarm, pad) = (Swarm::new(Dial::to(server.local_addr().port(), "/control"), size), padding(size));
    swarm.ack = true;
    swarm.join(subscribers - 1, "");
    let message = |n| Message::json("/control", "t", &Quote { n, p: &pad }).unwrap();
    beside_load(&mut swarm, |swarm| {
        let batch: Vec<Message> = (swarm.published..swarm.published + burst).map(message).collect();
        server.publish_batch(&batch, Duration::ZERO).unwrap();
        swarm.published += burst;
        swarm.until(|swarm| swarm.delivered == swarm.published * subscribers as u64);
    })
}

/// A server in this process, with its threads on the server's core.
pub fn embed(settings: &Value) -> streamfence::Server {
    servers::pin(servers::SERVER_CORE);
    let server = ServerBuilder::from_json(&settings.to_string()).unwrap().port(0).shutdown_drain_ms(0).start().unwrap();
    servers::pin(servers::LOAD_CORE);
    server
}

/// Repeats `step`, and gives the deliveries for each second of CPU that every thread but this one used.
fn beside_load(swarm: &mut Swarm, mut step: impl FnMut(&mut Swarm)) -> f64 {
    let others =
        || servers::cpu_seconds(process::id()) - servers::thread_cpu_seconds(Path::new("/proc/thread-self")).unwrap();
    let mut run = |time| {
        let (start, cpu, before) = (Instant::now(), others(), swarm.delivered);
        while start.elapsed() < time {
            step(swarm);
        }
        (swarm.delivered - before) as f64 / (others() - cpu)
    };
    run(WARM_UP);
    run(RUN)
}

/// Threads on the server's core call `publish` without pause. Their CPU counts, and only what arrives does.
fn with_publishers(swarm: &mut Swarm, threads: usize, publish: impl Fn() + Sync) -> f64 {
    thread::scope(|scope| {
        // The publishers stop when this is dropped, which a panic does too.
        let running = Arc::new(());
        for _ in 0..threads {
            let (running, publish) = (Arc::downgrade(&running), &publish);
            scope.spawn(move || {
                servers::pin(servers::SERVER_CORE);
                while running.strong_count() > 0 {
                    publish();
                }
            });
        }
        swarm.strict = false;
        beside_load(swarm, |swarm| _ = swarm.turn(Duration::from_millis(10), |_| ()))
    })
}

fn publish_rate(threads: usize, publish: &(dyn Fn(&Handle) + Sync)) -> f64 {
    let server = embed(&config(json!({ "maxQueuedMessagesPerClient": 16_384, "maxQueuedBytesPerClient": 8 << 20 })));
    let mut swarm = Swarm::new(Dial::to(server.local_addr().port(), "/feed"), 0);
    swarm.join(1, TOPIC);
    with_publishers(&mut swarm, threads, || publish(&server))
}

fn publish_to_rate(clients: usize, batch: usize) -> f64 {
    // This process would hold both ends of each connection, so ten clients share one.
    const NAMESPACES: [&str; 10] = ["/0", "/1", "/2", "/3", "/4", "/5", "/6", "/7", "/8", "/9"];
    let server =
        embed(&json!({ "topicPolicies": NAMESPACES.map(|namespace| json!({ "namespace": namespace, "topic": "t" })) }));
    let mut swarm = Swarm::new(Dial::to(server.local_addr().port(), "/0"), 0);
    for _ in 0..clients / NAMESPACES.len() {
        let mut link = swarm.outsider(&swarm.dial.clone(), TOPIC);
        for namespace in &NAMESPACES[1..] {
            link.send(format!("40{namespace},").as_bytes());
            link.send(format!(r#"42{namespace},["subscribe",{TOPIC}]"#).as_bytes());
        }
        swarm.adopt(link);
    }
    swarm.idle(Duration::from_millis(200));
    let (mut lanes, pad, next) = (server.snapshot(clients).unwrap().lanes, padding(128), AtomicU64::new(0));
    assert_eq!(lanes.len(), clients);
    fastrand::Rng::with_seed(1).shuffle(&mut lanes);
    with_publishers(&mut swarm, 1, || {
        let message = |_| {
            let lane = &lanes[next.fetch_add(1, Relaxed) as usize % clients];
            Message::json(&lane.namespace, "t", &Quote { n: 0, p: &pad }).unwrap().to(&lane.client_id)
        };
        server.publish_batch(&(0..batch).map(message).collect::<Vec<_>>(), Duration::ZERO).unwrap();
    })
}

fn post_rate(size: usize, batch: u64) -> f64 {
    let server = Server::product(&config(json!({})));
    let (mut swarm, pad) = (Swarm::new(Dial::to(server.port, "/feed"), 0), padding(size));
    swarm.join(1, TOPIC);
    swarm.strict = false;
    let entry = json!({ "namespace": "/feed", "topic": "t", "payload": Quote { n: 0, p: &pad } });
    let body = if batch == 1 { entry } else { json!(vec![entry; batch as usize]) }.to_string();
    let (agent, url) = (ureq::agent(), format!("http://127.0.0.1:{}/publish", server.management_port));
    server.per_cpu_second(|| {
        let start = Instant::now();
        while start.elapsed() < RUN {
            agent.post(&url).send(&body).unwrap().body_mut().read_to_vec().unwrap();
            swarm.published += batch;
            swarm.until(|swarm| swarm.delivered == swarm.published);
        }
        swarm.delivered
    })
}
