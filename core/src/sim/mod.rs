//! The engine under a seeded simulator, with fake sockets, a fake disk and a fake clock.
//!
//! A failure names its seed. `STREAMFENCE_SEED=N` replays that one, and `STREAMFENCE_SEEDS=N` runs that many, from
//! `STREAMFENCE_SEED` or else from 0.

mod draw;
mod durable;
mod history;
mod link;
mod network;
mod oracle;
mod peer;
mod random;
mod reach;
mod run;
mod scripts;
mod storage;
mod wire;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use self::reach::Reach;

/// Runs `usual` seeds, unless the environment asks for others, and fails with a list of those that did.
///
/// That many seeds must between them reach each of `cases`, or their passing would prove little.
fn for_each_seed(usual: u64, cases: &str, run: impl Fn(u64, &mut Reach)) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let first = setting("STREAMFENCE_SEED");
    let count = setting("STREAMFENCE_SEEDS").unwrap_or(if first.is_some() { 1 } else { usual });
    let mut reached = std::collections::BTreeMap::<String, u64>::new();
    let fails = |seed: &u64| {
        let mut reach = Reach::default();
        let result = catch_unwind(AssertUnwindSafe(|| run(*seed, &mut reach)));
        reach.cases.into_iter().for_each(|case| *reached.entry(case).or_default() += 1);
        result.inspect_err(|_| eprintln!("replay this with STREAMFENCE_SEED={seed}")).is_err()
    };
    let failed: Vec<_> = (first.unwrap_or(0)..).take(count as usize).filter(fails).take(10).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("of {count} seeds, this many reached each case: {reached:?}");
    let missed: Vec<_> = cases.split_whitespace().filter(|case| !reached.contains_key(*case)).collect();
    assert!(missed.is_empty() || count < usual, "no seed reached {missed:?}");
}

/// Runs a check, and prints `context` if it fails.
fn explain<T>(check: impl FnOnce() -> T, context: impl FnOnce() -> String) -> T {
    catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|panic| {
        eprintln!("{}", context());
        resume_unwind(panic)
    })
}
