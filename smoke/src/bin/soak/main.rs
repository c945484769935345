//! The soak test: `soak [--seconds N] [--seed N]`.
//!
//! It runs in rounds. In each round's storm, messages come in bursts while readers stall, pause and lose their links,
//! and visitors come and go. In the calm after it, each lane's ledger is checked against what its reader received. At
//! the end, memory and descriptors must have stayed flat, and the server must hold nothing.

mod feed;
mod reader;
mod visitor;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use streamfence::{Server, Snapshot};
use streamfence_smoke::{usage, wait_until};

use crate::feed::{Feed, TOPICS};
use crate::reader::Reader;

const STORM: Duration = Duration::from_secs(5);
const READERS_PER_TOPIC: usize = 4;
const MIB: f64 = (1 << 20) as f64;

fn main() -> ExitCode {
    let (mut seconds, mut seed) = (600, fastrand::u64(..));
    for pair in env::args().skip(1).collect::<Vec<_>>().chunks(2) {
        match (pair[0].as_str(), pair.get(1).and_then(|value| value.parse().ok())) {
            ("--seconds", Some(value)) => seconds = value,
            ("--seed", Some(value)) => seed = value,
            _ => {
                eprintln!("usage: soak [--seconds N] [--seed N]");
                return ExitCode::from(2);
            }
        }
    }
    println!("soaking for {seconds} s with seed {seed}");
    soak(Duration::from_secs(seconds), Rng::with_seed(seed));
    ExitCode::SUCCESS
}

/// Panics at the first thing that is wrong.
fn soak(length: Duration, mut rng: Rng) {
    let directory = tempfile::tempdir().unwrap();
    let server = feed::server().spill_root_path(directory.path()).start().unwrap();
    let idle_descriptors = usage::descriptors();
    let mut feed = Feed::new(rng.fork());
    let mut readers: Vec<_> =
        (0..TOPICS.len() * READERS_PER_TOPIC).map(|slot| Reader::new(&server, slot, &feed, rng.fork())).collect();
    let (start, mut memory, mut descriptors, mut visits) = (Instant::now(), Vec::new(), Vec::new(), 0);

    while start.elapsed() < length {
        visits += round(&server, &mut feed, &mut readers, &mut rng);
        let snapshot = balanced(&server);
        readers.iter_mut().for_each(|reader| reader.audit(&snapshot, &feed));
        memory.extend(usage::resident_bytes().map(|bytes| bytes as f64 / MIB));
        descriptors.extend(usage::descriptors().map(|count| count as f64));
        report(start, &snapshot, memory.last(), descriptors.last());

        // The first reader of each topic stays throughout, so that whatever an old lane leaks adds up.
        for slot in (TOPICS.len()..readers.len()).filter(|_| rng.u8(..4) == 0).collect::<Vec<_>>() {
            std::mem::replace(&mut readers[slot], Reader::new(&server, slot, &feed, rng.fork())).leave();
        }
    }

    readers.into_iter().for_each(Reader::leave);
    wait_until("every lane, session and buffer to go", || {
        let snapshot = balanced(&server);
        let sessions = snapshot.namespaces.iter().map(|it| it.opened - it.closed + it.away);
        let lanes = snapshot.topics.iter().map(|it| it.lanes + it.spill_bytes);
        sessions.chain(lanes).sum::<u64>() + snapshot.inbound_bytes + snapshot.outbound_bytes == 0
    });
    wait_until("the spill files to go", || usage::spill_files(directory.path()).is_empty());
    wait_until("the descriptors to close", || usage::descriptors() <= idle_descriptors);
    assert_flat("MiB resident", &memory, 8.0);
    assert_flat("descriptors", &descriptors, 24.0);
    println!("passed, with {visits} visitors: every ledger matched its client, and the server holds nothing");
}

/// One storm, until every reader has caught up again. Gives the number of visitors.
fn round(server: &Server, feed: &mut Feed, readers: &mut [Reader], rng: &mut Rng) -> u64 {
    let (end, published) = (Instant::now() + STORM, AtomicBool::new(false));
    thread::scope(|scope| {
        for reader in readers {
            scope.spawn(|| {
                reader.misbehave(end);
                while !published.load(Ordering::Acquire) {
                    reader.read(Duration::from_millis(20));
                }
                reader.catch_up(server);
            });
        }
        let visitors = scope.spawn(|| visitor::come_and_go(server, end, rng));
        let feeding = scope.spawn(|| feed.run(server, end)).join();
        published.store(true, Ordering::Release);
        feeding.and(visitors.join()).expect("the storm ran")
    })
}

fn balanced(server: &Server) -> Snapshot {
    let snapshot = server.snapshot(usize::MAX).unwrap();
    snapshot.topics.iter().for_each(|topic| assert!(topic.ledger.balances(), "{topic:?}"));
    snapshot.lanes.iter().for_each(|lane| assert!(lane.ledger.balances(), "{lane:?}"));
    snapshot
}

fn report(start: Instant, snapshot: &Snapshot, memory: Option<&f64>, descriptors: Option<&f64>) {
    let sum = |field: fn(&streamfence::TopicStats) -> u64| snapshot.topics.iter().map(field).sum::<u64>();
    println!(
        "{:4} s  {} offered = {} delivered + {} superseded + {} lost + {} waiting  ({} spilled, {} retries)  {:.1} MiB  {} descriptors",
        start.elapsed().as_secs(),
        sum(|it| it.ledger.offered),
        sum(|it| it.ledger.delivered),
        sum(|it| it.ledger.superseded),
        sum(|it| it.ledger.lost),
        sum(|it| it.ledger.waiting),
        sum(|it| it.spilled),
        sum(|it| it.retries),
        memory.unwrap_or(&f64::NAN),
        descriptors.unwrap_or(&f64::NAN),
    );
}

/// Compares the medians of the second and the last quarter. The first is for warming up.
fn assert_flat(what: &str, samples: &[f64], slack: f64) {
    let quarter = samples.len() / 4;
    if quarter < 3 {
        return println!("{what}: not judged, with only {} samples", samples.len());
    }
    let median = |samples: &[f64]| {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    };
    let (early, late) = (median(&samples[quarter..2 * quarter]), median(&samples[samples.len() - quarter..]));
    println!("{what}: {early:.1} in the second quarter, {late:.1} in the last");
    assert!(late <= early + slack, "{what} grew by more than {slack}");
}
