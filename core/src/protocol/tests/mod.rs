//! Property tests of every parser and encoder. The seed is fixed, so a failure repeats; fuzzing explores further.

mod frames;
mod laws;
mod packets;
mod requests;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0x5f), failure_persistence: None, ..ProptestConfig::default() }
}

/// Short text, rich in the characters that mean something to some layer.
fn text() -> impl Strategy<Value = String> {
    r#"[a0:,"\\\[\]{}%+&=\x00\x1e\né€😀]{0,12}"#
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..12)
}

/// Valid input with up to three bytes changed or removed, which gets further into a parser than noise does.
fn damaged(valid: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    (valid, vec(any::<(Index, Option<u8>)>(), 0..4)).prop_map(|(mut input, changes)| {
        for (at, byte) in changes {
            if !input.is_empty() {
                let at = at.index(input.len());
                input.splice(at..=at, byte);
            }
        }
        input
    })
}

/// The input in two pieces, cut at each place in turn, and then byte by byte.
fn every_split(input: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    (0..=input.len()).map(|at| vec![&input[..at], &input[at..]]).chain([input.chunks(1).collect()])
}
