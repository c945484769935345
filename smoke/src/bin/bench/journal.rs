//! Durable topics beside the bare disk, and a cluster beside Socket.IO's own.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use streamfence::Message;
use streamfence::client::{Client, Subscription};
use streamfence_smoke::{Process, free_port};

use crate::embedded::embed;
use crate::fanout::{DELIVERIES, RUN, Shape, WARM_UP};
use crate::link::Dial;
use crate::report::{Report, Target};
use crate::servers::{self, Peer, Server, config, merged};
use crate::swarm::{Swarm, TOPIC, padding};

const BATCH: usize = 100;
const BACKLOG_BYTES: usize = 1_000_000_000;

pub fn run(report: &mut Report) {
    for (name, size) in
        [("durable-publish-small", 128), ("durable-publish-large", 1000), ("durable-publish-other", 2500)]
    {
        let bare = ("append and sync", || bare_rate(size));
        report.compare((name, "messages/s"), || durable_rate(size), bare, Target::AtLeast(0.8));
    }
    for (name, topics) in [("restart", 1), ("restart-many-topics", 2000)] {
        let backlog = std::cell::LazyCell::new(|| fill(topics));
        report.measure((&format!("{name}-time"), "s, 1 GB"), || restart(backlog.path()).0, Target::AtMost(2.0));
        report.measure((&format!("{name}-memory"), "MiB, 1 GB"), || restart(backlog.path()).1, Target::AtMost(64.0));
    }
    for (name, shape) in [("cluster", Shape(1000, 128, 64)), ("cluster-other", Shape(100, 700, 20))] {
        let ours = |url: &str| Server::product(&merged(config(json!({})), json!({ "cluster": { "redisUrl": url } })));
        let theirs = || cluster_rate(shape, |url| Peer::SocketIo.start(&["--redis", url]));
        report.compare((name, DELIVERIES), || cluster_rate(shape, ours), ("socket.io", theirs), Target::AtLeast(3.0));
    }
}

fn durable(directory: &Path) -> Value {
    let policy = json!({
        "namespace": "/jobs", "topic": "*", "deliveryMode": "AT_LEAST_ONCE", "durable": true, "maxSpillBytes": 1u64 << 32,
    });
    json!({ "durablePath": directory, "topicPolicies": [policy] })
}

/// A directory on the disk that the build is on, since the usual place for temporary files may be memory.
fn on_disk() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

fn payload(size: usize) -> String {
    json!({ "p": padding(size + 12) }).to_string()
}

/// Runs on the server's core, since a sync is quicker on the core that takes the disk's interrupts.
fn batches_per_second(mut step: impl FnMut()) -> f64 {
    servers::pin(servers::SERVER_CORE);
    let mut run = |time| {
        let (start, mut batches) = (Instant::now(), 0);
        while start.elapsed() < time {
            step();
            batches += 1;
        }
        f64::from(batches) / start.elapsed().as_secs_f64()
    };
    run(WARM_UP);
    let rate = run(RUN);
    servers::pin(servers::LOAD_CORE);
    rate
}

fn bare_rate(size: usize) -> f64 {
    let (directory, bytes) = (on_disk(), payload(size).repeat(BATCH));
    let mut file = File::create(directory.path().join("bare")).unwrap();
    BATCH as f64 * batches_per_second(|| file.write_all(bytes.as_bytes()).and_then(|()| file.sync_data()).unwrap())
}

/// One publisher, which waits for each batch.
fn durable_rate(size: usize) -> f64 {
    let (directory, payload) = (on_disk(), payload(size));
    let (server, batch) =
        (embed(&durable(directory.path())), vec![Message::raw_json("/jobs", "0", &payload).unwrap(); BATCH]);
    BATCH as f64
        * batches_per_second(|| {
            assert!(server.publish_batch(&batch, Duration::ZERO).unwrap().iter().all(Result::is_ok))
        })
}

/// Leaves a backlog of 1 KB messages, which go to the topics in turn.
fn fill(topics: usize) -> tempfile::TempDir {
    let (directory, payload) = (on_disk(), payload(1000));
    let server = embed(&durable(directory.path()));
    let message = |index: usize| Message::raw_json("/jobs", (index % topics).to_string(), &payload).unwrap();
    let batch: Vec<Message> = (0..2000).map(message).collect();
    for _ in 0..BACKLOG_BYTES.div_ceil(batch.len() * payload.len()) {
        assert!(server.publish_batch(&batch, Duration::ZERO).unwrap().iter().all(Result::is_ok));
    }
    directory
}

/// The seconds from launch to a consumer's first message, and the most memory until then in MiB.
fn restart(directory: &Path) -> (f64, f64) {
    let start = Instant::now();
    let server = Server::product(&durable(directory));
    let mut client = Client::connect(format!("http://127.0.0.1:{}/jobs", server.port)).unwrap();
    client.subscribe(Subscription::new("0").consumer("c")).unwrap();
    client.messages().next().unwrap().unwrap();
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
    (seconds, peak.unwrap() / 1024.0)
}

/// Two nodes with half of the subscribers each. The CPU of both counts, and that of Redis.
fn cluster_rate(Shape(subscribers, size, burst): Shape, node: impl Fn(&str) -> Server) -> f64 {
    let port = free_port().to_string();
    let arguments = ["-c", servers::SERVER_CORE, "redis-server", "--bind", "127.0.0.1", "--port", &port, "--save", ""];
    let redis = Process::spawn(Command::new("taskset").args(arguments));
    redis.wait_for_line("Ready to accept connections");
    let nodes = [(); 2].map(|()| node(&format!("redis://127.0.0.1:{port}")));
    let mut swarm = Swarm::new(Dial::to(nodes[0].port, "/feed"), size);
    for node in &nodes {
        swarm.dial.port = node.port;
        swarm.join(subscribers / 2, TOPIC);
    }
    swarm.rounds(burst, WARM_UP);
    let cpu = || nodes.iter().map(Server::cpu_seconds).sum::<f64>() + servers::cpu_seconds(redis.id());
    let before = cpu();
    swarm.rounds(burst, RUN) as f64 / (cpu() - before)
}
