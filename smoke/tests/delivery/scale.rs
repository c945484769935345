//! Memory and disk at full size. The ignored test measures its own process, so it runs alone:
//!
//! ```text
//! cargo test --release -p streamfence-smoke --test delivery -- --ignored --nocapture
//! ```

use std::thread;
use std::time::Duration;

use streamfence::OverflowAction::SpillToDisk;
use streamfence::{Message, Server};
use streamfence_smoke::{usage, wait_until};

use crate::support::*;

const MIB: u64 = 1 << 20;

fn resident() -> u64 {
    usage::resident_bytes().expect("a system that reports resident memory")
}

#[test]
#[ignore = "writes 500 MB and sends 50 GB"]
fn a_hundred_stalled_clients_share_500_mb_of_disk() {
    const SIZE: usize = 10_000;
    const TOTAL: u64 = 50_000;
    let policy = best_effort(SpillToDisk, 64);
    let server = Server::builder().port(0).ping_timeout_ms(NEVER).namespace(policy);
    let rig = Rig::unheard(server);
    let clients: Vec<_> = (0..100).map(|_| rig.subscriber(TOPIC)).collect();
    let (before, mut peak) = (resident(), 0);
    for number in 0..TOTAL {
        rig.publish_message(&Message::bytes(NS, TOPIC, number.to_le_bytes().repeat(SIZE / 8))).unwrap();
        if number % 100 == 0 {
            peak = peak.max(resident());
        }
    }
    let on_disk = || rig.spill_files().iter().map(|(_, size)| size).sum::<u64>();
    wait_until("the log to be written", || rig.stats().published == TOTAL && on_disk() >= rig.stats().spill_bytes);
    let (disk, extra) = (on_disk(), peak.max(resident()).saturating_sub(before));
    println!("{} MB on disk, {:.1} MiB of extra memory", disk / 1_000_000, extra as f64 / MIB as f64);
    assert!((480_000_000..520_000_000).contains(&disk) && extra < 32 * MIB);

    let readers: Vec<_> = clients
        .into_iter()
        .map(|mut client| {
            thread::spawn(move || {
                (0..TOTAL).all(|number| client.message().payload.attachments[0].ends_with(&number.to_le_bytes()))
            })
        })
        .collect();
    while !readers.iter().all(thread::JoinHandle::is_finished) {
        peak = peak.max(resident());
        thread::sleep(Duration::from_millis(50));
    }
    println!("{:.1} MiB of extra memory, clients included, while all read", (peak - before) as f64 / MIB as f64);
    assert!(readers.into_iter().all(|reader| reader.join().unwrap()), "a message came out of order");
    assert_eq!(rig.settled(), [100 * TOTAL, 0, 0]);
    rig.wait_for_no_spill();
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_hundred_thousand_topics_give_their_memory_back() {
    use serde_json::json;
    use streamfence_smoke::{Peer, Serve, WsPeer};

    let serve = Serve::start(Some("topicPolicies: [{namespace: /feed, topic: t.*, allowClientPublish: true}]"));
    let resident = || usage::resident_bytes_of(serve.process.id()).unwrap();
    let before = resident();
    let use_topics = |client| {
        let mut peer = WsPeer::connect(serve.address);
        peer.join(NS);
        for hundred in 0..10 {
            for topic in (0..100).map(|number| format!("t.{client}.{hundred}.{number}")) {
                peer.emit(NS, "subscribe", json!({ "topic": topic }));
                peer.emit(NS, "publish", json!({ "topic": topic, "payload": 1 }));
            }
            assert_eq!((0..200).filter(|_| peer.recv().contains("topic-message")).count(), 100);
        }
        peer
    };
    let mut peers: Vec<_> = (0..100).map(use_topics).collect();
    let growth = resident() - before;
    peers.iter_mut().for_each(|peer| peer.send("41/feed,"));
    wait_until("four fifths of the growth to go", || resident() < before + growth / 5);
}
