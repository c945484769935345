//! Acks, windows, retries, and giving up aloud.

use super::{Beat, Cue, Fault, Part, Scenario, Shape, Topic};

const ORDERS: Topic = Topic::reliable("orders");

pub const SCENARIO: Scenario = Scenario {
    name: "reliable",
    about: "At-least-once delivery: acks, windows, retries and giving up",
    title: "AT_LEAST_ONCE",
    shape: Shape::Roster,
    topics: &[ORDERS],
    rate: 5,
    burst: 10,
    padding: 0,
    cast,
    length: 36,
    story: &[
        Beat {
            at: 0,
            focus: 0,
            cues: &[],
            says: "Every order must be acknowledged. It counts as delivered only when the client says so, \
                   and at most 4 go unanswered at a time.",
        },
        Beat {
            at: 4,
            focus: 2,
            cues: &[Cue::Start("forgetful", Fault::Withhold)],
            says: "One client stops acknowledging. The server holds new orders back, and every 0.8 s \
                   sends the oldest one again.",
        },
        Beat {
            at: 9,
            focus: 2,
            cues: &[],
            says: "After 3 retries the server gives an order up, and never in silence: \
                   the client gets a gap event, and the application gets the order back.",
        },
        Beat {
            at: 15,
            focus: 2,
            cues: &[Cue::Stop("forgetful", Fault::Withhold)],
            says: "The acks flow again, and all that was held back arrives, in order.",
        },
        Beat {
            at: 21,
            focus: 1,
            cues: &[Cue::Burst],
            says: "A burst. Being slow is not failing: while its acks keep coming, \
                   the slow client gets no duplicates and loses nothing.",
        },
        Beat {
            at: 30,
            focus: 1,
            cues: &[Cue::Stop("slow", Fault::Slow)],
            says: "The slow client speeds up, and its backlog drains.",
        },
    ],
};

fn cast(_: usize) -> Vec<Part> {
    vec![
        Part::new("steady", "acks at once", &ORDERS),
        Part { window: None, ..Part::new("slow", "acks 4 a second", &ORDERS).slow(4) },
        Part::new("forgetful", "acks, or not", &ORDERS),
        Part { polling: true, ..Part::new("polling", "no WebSocket", &ORDERS) },
    ]
}
