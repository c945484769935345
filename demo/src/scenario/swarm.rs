//! Thousands of clients, a few of them in trouble.

use streamfence::OverflowAction::DropOldest;

use super::{Beat, Cue, Fault, Part, Scenario, Shape, Topic};

const SCORES: Topic = Topic::best_effort("scores", DropOldest, 12);

pub const SCENARIO: Scenario = Scenario {
    name: "swarm",
    about: "Thousands of clients, where the few in trouble cost the rest nothing",
    title: "The swarm",
    shape: Shape::Map,
    topics: &[SCORES],
    rate: 4,
    burst: 3,
    padding: 0,
    cast,
    length: 30,
    story: &[
        Beat {
            at: 0,
            focus: 0,
            cues: &[],
            says: "Every client here has a real socket and a lane of its own. A few are slow or stalled, \
                   and the rest do not notice.",
        },
        Beat {
            at: 8,
            focus: 2,
            cues: &[Cue::Start("commuter", Fault::Cut)],
            says: "A train enters a tunnel, and a tenth of the clients drop off at once. Their lanes wait for them.",
        },
        Beat {
            at: 14,
            focus: 2,
            cues: &[Cue::Stop("commuter", Fault::Cut)],
            says: "They all come back together. Each recovers its lane, and is told what it lost.",
        },
        Beat {
            at: 20,
            focus: 1,
            cues: &[Cue::Burst],
            says: "A burst, at three times the rate. A lane has a fixed bound, so the stalled clients take no more memory.",
        },
        Beat {
            at: 25,
            focus: 1,
            cues: &[Cue::Stop("stalled", Fault::Stall), Cue::Stop("slow", Fault::Slow)],
            says: "The stragglers recover, and the whole swarm is in step.",
        },
    ],
};

fn cast(size: usize) -> Vec<Part> {
    let part = |index: usize| {
        // Scattered by a multiplicative hash, so that the map shows no stripes and is the same on every run.
        let lot = ((index as u32).wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 16) % 100;
        let part = match (index, lot) {
            (1, _) | (3.., 1) => Part::new("stalled", "stops reading", &SCORES).stalled(),
            (0, _) | (3.., 0) => Part::new("slow", "reads 2 a second", &SCORES).slow(2),
            _ if index <= 2 + size / 10 => Part::new("commuter", "on the train", &SCORES),
            _ => Part::new("fast", "reads at once", &SCORES),
        };
        Part { name: format!("{} #{}", part.role, index + 1), window: part.window.or(Some(2)), ..part }
    };
    (0..size).map(part).collect()
}
