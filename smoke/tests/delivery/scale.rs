//! Memory and disk at full size. Each test measures its whole process, so run them one at a time:
//!
//! ```text
//! cargo test --release -p streamfence-smoke --test delivery -- --ignored --nocapture --exact scale::NAME
//! ```

use std::thread;
use std::time::Duration;

use streamfence::OverflowAction::SpillToDisk;
use streamfence::{Message, Namespace, Server};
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
#[ignore = "needs a process of its own"]
fn a_hundred_thousand_topics_give_their_memory_back() {
    const TOPICS: usize = 100_000;
    let rig = Rig::unheard(Server::builder().namespace(Namespace::new(NS).topic("t.*")));
    let mut after_each = Vec::new();
    println!("{} MiB at the start", resident() / MIB);
    // An allocator may keep freed pages, so the proof is that new topics fit in the memory of the old ones.
    for round in 0..5 {
        let mut clients: Vec<_> = (0..TOPICS / 1000).map(|_| rig.client()).collect();
        for number in 0..TOPICS {
            let (topic, client) = (format!("t.{round}.{number}"), &mut clients[number / 1000]);
            client.subscribe(&topic).unwrap();
            rig.publish_message(&numbered(&topic, 0, 100)).unwrap();
            client.expect(&[Got(0)]);
        }
        assert_eq!(rig.snapshot(0).unwrap().topics[0].concrete_topics, TOPICS as u64);
        let in_use = resident();
        drop(clients);
        wait_until("the topics to go", || rig.snapshot(0).unwrap().topics[0].concrete_topics == 0);
        after_each.push(resident());
        println!("{} MiB in use, {} MiB after", in_use / MIB, resident() / MIB);
    }
    assert!(after_each[4] < after_each[1] + 8 * MIB, "{after_each:?}");
}
