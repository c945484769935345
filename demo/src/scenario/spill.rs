//! Backlogs that go to disk and come back.

use streamfence::OverflowAction::SpillToDisk;

use super::{Beat, Cue, Fault, Part, Scenario, Shape, Topic};

const JOURNAL: Topic = Topic::best_effort("journal", SpillToDisk, 64);
const CAPPED: Topic = Topic { spill_quota: 8 << 20, ..Topic::best_effort("small-journal", SpillToDisk, 64) };

pub const SCENARIO: Scenario = Scenario {
    name: "spill",
    about: "Backlogs go to disk and come back in order, while memory stays flat",
    title: "SPILL_TO_DISK",
    shape: Shape::Roster,
    topics: &[JOURNAL, CAPPED],
    rate: 200,
    burst: 5,
    padding: 4000,
    cast,
    length: 32,
    story: &[
        Beat {
            at: 0,
            focus: 2,
            cues: &[],
            says: "Two clients have stopped reading, and one is slow. Each lane keeps 64 messages in memory, \
                   and the rest go to disk.",
        },
        Beat {
            at: 6,
            focus: 1,
            cues: &[],
            says: "The disk fills while memory stays flat. A message is written once, however many lanes are waiting for it.",
        },
        Beat {
            at: 12,
            focus: 3,
            cues: &[],
            says: "The disk has a limit too. The last client's topic may use only 8 MiB, so it now loses its oldest messages.",
        },
        Beat {
            at: 18,
            focus: 2,
            cues: &[Cue::Stop("archiver", Fault::Stall), Cue::Stop("capped", Fault::Stall)],
            says: "The stalled clients wake up. The archiver gets every message, in order. \
                   The capped client is told how many it lost.",
        },
        Beat {
            at: 25,
            focus: 1,
            cues: &[Cue::Stop("analytics", Fault::Slow)],
            says: "The slow client catches up too. No lane needs the files now, so the server deletes them.",
        },
    ],
};

fn cast(_: usize) -> Vec<Part> {
    vec![
        Part::new("live", "reads at once", &JOURNAL),
        Part::new("analytics", "reads 100 a second", &JOURNAL).slow(100),
        Part::new("archiver", "stalls for a while", &JOURNAL).stalled(),
        Part::new("capped", "has an 8 MiB quota", &CAPPED).stalled(),
    ]
}
