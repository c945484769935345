//! One feed under five policies, side by side.

use streamfence::OverflowAction::{Coalesce, DropOldest, RejectNew, SnapshotOnly, SpillToDisk};

use super::{Beat, Cue, Fault, Part, Scenario, Shape, Topic};

const TOPICS: &[Topic] = &[
    Topic::best_effort("reject-new", RejectNew, 32),
    Topic::best_effort("drop-oldest", DropOldest, 32),
    Topic::best_effort("coalesce", Coalesce, 32),
    Topic::best_effort("snapshot-only", SnapshotOnly, 32),
    Topic::best_effort("spill-to-disk", SpillToDisk, 32),
];

pub const SCENARIO: Scenario = Scenario {
    name: "policies",
    about: "One feed, five overflow policies, side by side",
    title: "Same feed, five policies",
    shape: Shape::Grid,
    topics: TOPICS,
    rate: 50,
    burst: 10,
    // Large enough to fill a stalled client's socket within a second.
    padding: 4000,
    cast,
    length: 46,
    story: &[
        Beat {
            at: 0,
            focus: 6,
            cues: &[],
            says: "One price feed goes to 15 clients. Each has its own bounded queue, a lane. \
                   When a client falls behind, its column's policy decides what gives.",
        },
        Beat {
            at: 8,
            focus: 5,
            cues: &[],
            says: "REJECT_NEW keeps the old messages, so its slow client sees stale prices. \
                   DROP_OLDEST loses just as many, but what arrives is fresher.",
        },
        Beat {
            at: 15,
            focus: 7,
            cues: &[],
            says: "COALESCE keeps the newest price of each of the 8 symbols, and SNAPSHOT_ONLY \
                   just the newest message. Their slow clients stay up to date.",
        },
        Beat {
            at: 22,
            focus: 14,
            cues: &[],
            says: "SPILL_TO_DISK loses nothing: what does not fit in memory waits on disk. The price is delay.",
        },
        Beat {
            at: 28,
            focus: 11,
            cues: &[Cue::Stop("stalled", Fault::Stall)],
            says: "The stalled clients wake up. Two are told exactly how many messages they lost, \
                   two skip to the newest values, and one gets everything from disk.",
        },
        Beat {
            at: 35,
            focus: 9,
            cues: &[Cue::Burst],
            says: "A burst, at ten times the rate. The slow clients' backlog is theirs alone, and holds up nobody else.",
        },
        Beat {
            at: 40,
            focus: 6,
            cues: &[Cue::Stop("slow", Fault::Slow)],
            says: "The slow clients speed up, and every lane drains. Below, the server's ledger meets the client's own count.",
        },
    ],
};

fn cast(_: usize) -> Vec<Part> {
    let rows: [fn(_) -> _; 3] = [
        |topic| Part::new("fast", "reads at once", topic),
        |topic| Part::new("slow", "reads 10 a second", topic).slow(10),
        |topic| Part::new("stalled", "stops reading", topic).stalled(),
    ];
    let named = |part: Part| Part { name: format!("{} {}", part.role, part.topic.action.as_str()), ..part };
    rows.into_iter().flat_map(|row| TOPICS.iter().map(row)).map(named).collect()
}
