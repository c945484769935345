//! Many clients, topics and lanes: memory, connecting, idling and being watched.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::link::{Dial, Link};
use crate::report::{Report, Target};
use crate::servers::{Peer, Server, config};
use crate::swarm::{Swarm, TOPIC};

const CROWD: usize = 10_000;

pub fn run(report: &mut Report) {
    let product = || Server::product(&config(json!({})));
    let rival = || Peer::Socketioxide.start(&[]);
    report.measure(("idle-memory", "KiB/client"), || idle_memory(&product()), Target::AtMost(2.0));
    report.measure(("idle-cpu", "% of a core, between pings"), || idle_cpu(&product()), Target::AtMost(0.1));
    report.measure(("stall-memory", "MiB"), || stall(&product()).0, Target::AtMost(4.0));
    report.measure(("stall-backlog", "KiB"), || stall(&product()).1, Target::AtMost(384.0));
    let theirs = ("socketioxide", || connects(&rival()));
    report.compare(("connect", "connects/CPU-s"), || connects(&product()), theirs, Target::AtLeast(1.5));
    report.scaling(("reconnect", "resumes/CPU-s"), CROWD / 10, |clients| reconnect(&product(), clients));
    report.scaling(("topics", "subscribes and deliveries/CPU-s"), 10, |clients| topics(clients, 1000).0);
    report.scaling(("topics-per-client", "subscribes and deliveries/CPU-s"), 100, |each| topics(100, each).0);
    report.measure(("topics-memory", "KiB/topic with its lane"), || topics(100, 1000).1, Target::None);
    for path in ["metrics", "lanes"] {
        let time = |lanes| scrape(path, lanes);
        let tenth = ("a tenth of the lanes", || time(CROWD / 10));
        report.compare((&format!("get-{path}"), "ms"), || time(CROWD), tenth, Target::AtMost(10.0));
    }
}

fn crowd(server: &Server, clients: usize) -> Swarm {
    let mut swarm = Swarm::new(Dial::to(server.port, "/feed"), 128);
    swarm.join(clients, TOPIC);
    swarm
}

fn idle_memory(server: &Server) -> f64 {
    let empty = server.resident_kib();
    let mut swarm = crowd(server, CROWD);
    swarm.round(1);
    (server.resident_kib() - empty) / CROWD as f64
}

fn idle_cpu(server: &Server) -> f64 {
    let (_swarm, before) = (crowd(server, CROWD), server.cpu_seconds());
    thread::sleep(Duration::from_secs(2));
    (server.cpu_seconds() - before) / 2.0 * 100.0
}

/// The growth under 100 stalled clients, and how much old data one of them reads before the newest message.
fn stall(server: &Server) -> (f64, f64) {
    let mut swarm = Swarm::new(Dial::to(server.port, "/feed"), 1024);
    let narrow = Dial { small_buffer: true, ..swarm.dial.clone() };
    let mut stalled: Vec<Link> = (0..100).map(|_| swarm.outsider(&narrow, TOPIC)).collect();
    swarm.join(1, TOPIC);
    let before = server.resident_kib();
    while swarm.published < 20_000 {
        swarm.round(50);
    }
    let growth = (server.resident_kib() - before) / 1024.0;
    let (newest, mut bytes, mut found) = (format!(r#""n":{},"#, swarm.published - 1), 0, false);
    while !found {
        stalled[0].read(&mut swarm.scratch, |packet, _| {
            bytes += packet.len() + 4;
            found |= memchr::memmem::find(packet, newest.as_bytes()).is_some();
        });
    }
    (growth, bytes as f64 / 1024.0)
}

fn connects(server: &Server) -> f64 {
    let mut swarm = crowd(server, 0);
    server.per_cpu_second(|| {
        swarm.join(CROWD, TOPIC);
        swarm.subscribers()
    })
}

/// Every client loses its connection, and all come back at once with their `pid`.
fn reconnect(server: &Server, clients: usize) -> f64 {
    let mut swarm = crowd(server, clients);
    let pid = |(link, _): (Link, u64)| {
        json!({ "pid": serde_json::from_str::<Value>(&link.greeting).unwrap()["pid"] }).to_string()
    };
    let dial = swarm.dial.clone();
    server.per_cpu_second(|| {
        let pids: Vec<String> = swarm.links.drain(1..).map(pid).collect();
        let mut links: Vec<Link> = pids.iter().map(|_| dial.begin()).collect();
        for (link, pid) in links.iter_mut().zip(&pids) {
            link.expect(&mut swarm.scratch, "0{");
            dial.join(link, pid);
        }
        for mut link in links {
            dial.finish(&mut link, &mut swarm.scratch);
            swarm.adopt(link);
        }
        // None subscribes again, so this arrives only in lanes that were resumed.
        swarm.round(1);
        swarm.subscribers()
    })
}

/// A server with clients that each have `each` topics of their own, and its memory before they came.
fn with_topics(clients: usize, each: usize) -> (Server, Swarm, f64) {
    let server = Server::product(&config(json!({ "topics": ["t.*"] })));
    let (mut swarm, empty) = (Swarm::new(Dial::to(server.port, "/feed"), 128), server.resident_kib());
    swarm.join(clients, "");
    for topic in 0..clients * each {
        let packet = swarm.packet("subscribe", &format!(r#"{{"topic":"t.{topic}"}}"#));
        swarm.links[1 + topic % clients].0.send(packet.as_bytes());
    }
    swarm.links.iter_mut().for_each(|(link, _)| link.flush());
    swarm.idle(Duration::from_millis(300));
    (server, swarm, empty)
}

/// The rate of subscribing to a topic and then delivering to it, and the memory of one topic.
fn topics(clients: usize, each: usize) -> (f64, f64) {
    let ((server, mut swarm, empty), count) = (with_topics(clients, each), (clients * each) as u64);
    swarm.strict = false;
    while swarm.published < count {
        swarm.publish_with(1000, |number| format!(r#""topic":"t.{number}""#));
        swarm.until(|swarm| swarm.delivered == swarm.published);
    }
    (2.0 * count as f64 / server.cpu_seconds(), (server.resident_kib() - empty) / count as f64)
}

fn scrape(path: &str, lanes: usize) -> f64 {
    let (server, _swarm, _) = with_topics(100, lanes / 100);
    let (agent, url, start) =
        (ureq::agent(), format!("http://127.0.0.1:{}/{path}", server.management_port), Instant::now());
    (0..100).for_each(|_| drop(agent.get(&url).call().unwrap().body_mut().read_to_vec().unwrap()));
    start.elapsed().as_secs_f64() * 10.0
}
