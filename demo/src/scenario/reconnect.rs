//! Lanes that outlive their connections.

use streamfence::OverflowAction::DropOldest;

use super::{Beat, Cue, Fault, Part, Scenario, Shape, Topic};

const ORDERS: Topic = Topic::reliable("orders");
const TICKS: Topic = Topic::best_effort("ticks", DropOldest, 16);

pub const SCENARIO: Scenario = Scenario {
    name: "reconnect",
    about: "Links break, and clients carry on where they left off",
    title: "Broken links",
    shape: Shape::Roster,
    topics: &[ORDERS, TICKS],
    rate: 5,
    burst: 10,
    padding: 0,
    cast,
    length: 38,
    story: &[
        Beat {
            at: 0,
            focus: 1,
            cues: &[],
            says: "A lane outlives its connection, so a client that comes back carries on where it left off.",
        },
        Beat {
            at: 3,
            focus: 1,
            cues: &[Cue::Start("phone", Fault::Withhold)],
            says: "The phone's signal fades, and its acks stop getting through.",
        },
        Beat {
            at: 4,
            focus: 1,
            cues: &[Cue::Start("phone", Fault::Cut)],
            says: "The phone's signal fades, and its link breaks with orders unacknowledged. \
                   Its lane stays on the server and keeps filling.",
        },
        Beat {
            at: 9,
            focus: 1,
            cues: &[Cue::Stop("phone", Fault::Cut), Cue::Stop("phone", Fault::Withhold)],
            says: "The phone reconnects and recovers its session. It gets the unacknowledged orders again, \
                   and then all that it missed.",
        },
        Beat {
            at: 15,
            focus: 2,
            cues: &[Cue::Start("worker", Fault::Cut)],
            says: "The worker crashes, and its session is gone for good. But it had subscribed as a named consumer.",
        },
        Beat {
            at: 20,
            focus: 2,
            cues: &[Cue::Stop("worker", Fault::Cut)],
            says: "A new worker subscribes under the same name, and takes over the lane with its backlog.",
        },
        Beat {
            at: 25,
            focus: 3,
            cues: &[Cue::Start("ticker", Fault::Cut)],
            says: "The ticker drops out. Its topic is best-effort, so its lane keeps only the newest 16 messages.",
        },
        Beat {
            at: 32,
            focus: 3,
            cues: &[Cue::Stop("ticker", Fault::Cut)],
            says: "The ticker is back. A gap event tells it how many messages it lost, and where.",
        },
    ],
};

fn cast(_: usize) -> Vec<Part> {
    vec![
        Part::new("steady", "never drops", &ORDERS),
        Part::new("phone", "flaky, reliable", &ORDERS),
        Part { consumer: true, ..Part::new("worker", "named consumer", &ORDERS) },
        Part { window: Some(4), ..Part::new("ticker", "flaky, best-effort", &TICKS) },
    ]
}
