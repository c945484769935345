//! `kill -9` under load. `STREAMFENCE_KILL_ROUNDS` sets how many times.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use streamfence_smoke::{Serve, wait_until};

use crate::load::{Reader, try_send};
use crate::support::{DURABLE, Home, consume};

#[test]
fn every_confirmed_message_reaches_every_consumer_in_order() {
    let rounds = env::var("STREAMFENCE_KILL_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    // The small quota gives small segments, so that kills also meet files being made, rewritten and deleted.
    let yaml = Home("durablePath: data".into()).yaml(&[&format!("topic: jobs, {DURABLE}, maxSpillBytes: 400000")]);
    let mut server = Serve::start(Some(&yaml));
    let mut readers = ["steady", "steady too", "seldom"].map(Reader::new);
    readers.iter().for_each(|reader| drop(consume(server.address, "jobs", reader.name)));
    let (mut published, mut next) = (BTreeSet::new(), 0);
    for round in 0..rounds {
        let (address, management, killed) = (server.address, server.management, AtomicBool::new(false));
        thread::scope(|scope| {
            for reader in readers.iter_mut().filter(|reader| reader.name != "seldom" || round % 2 == 1) {
                scope.spawn(move || reader.read(address, u64::MAX));
            }
            scope.spawn(|| {
                while !killed.load(Relaxed) {
                    let numbers = next..next + fastrand::u64(1..20);
                    next = numbers.end;
                    if try_send(management, numbers.clone()) {
                        published.extend(numbers);
                    }
                }
            });
            thread::sleep(Duration::from_micros(fastrand::u64(..400_000)));
            server.process.kill();
            killed.store(true, Relaxed);
        });
        server = server.restart();
    }
    let address = server.address;
    published.insert(next);
    thread::scope(|scope| {
        for reader in &mut readers {
            scope.spawn(move || reader.read(address, next));
        }
        wait_until("room for the last message", || try_send(server.management, next..next + 1));
    });
    println!("{} messages were confirmed in {rounds} rounds", published.len());
    readers.iter().for_each(|reader| reader.assert_has(&published));
}
