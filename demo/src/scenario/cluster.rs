//! Two nodes on one Redis.

use super::{Beat, Cue, Fault, Part, Scenario, Shape, Side, Topic};

const ORDERS: Topic = Topic { durable: true, ..Topic::reliable("orders") };

pub const SCENARIO: Scenario = Scenario {
    name: "cluster",
    about: "Two nodes on Redis: consumers move, a node stops, nothing is lost (needs --redis)",
    title: "Two nodes, one Redis",
    shape: Shape::Roster,
    topics: &[ORDERS],
    rate: 5,
    burst: 10,
    padding: 0,
    cast,
    length: 32,
    story: &[
        Beat {
            at: 0,
            focus: 2,
            cues: &[],
            says: "Both servers are now nodes of a cluster. Orders are published on node 1, \
                   and reach the clients of both through Redis, in one order.",
        },
        Beat {
            at: 6,
            focus: 1,
            cues: &[Cue::Start("roamer", Fault::Cut)],
            says: "One client drops out. It is a durable consumer, so Redis keeps its place and its backlog.",
        },
        Beat {
            at: 11,
            focus: 1,
            cues: &[Cue::Stop("roamer", Fault::Cut)],
            says: "It comes back on the other node, and carries on from the first order that it had not acknowledged.",
        },
        Beat {
            at: 17,
            focus: 2,
            cues: &[Cue::StopNode],
            says: "Node 2 stops, with no time to drain. Its clients are cut off, while node 1 carries on.",
        },
        Beat {
            at: 21,
            focus: 2,
            cues: &[],
            says: "Node 2's clients have moved to node 1, and got every order that they missed.",
        },
        Beat {
            at: 27,
            focus: 2,
            cues: &[Cue::StartNode, Cue::Start("resident", Fault::Cut)],
            says: "Node 2 starts again, from nothing but Redis, and one client goes back to it.",
        },
        Beat {
            at: 28,
            focus: 2,
            cues: &[Cue::Stop("resident", Fault::Cut)],
            says: "Node 2 starts again, from nothing but Redis, and one client goes back to it.",
        },
    ],
};

fn cast(_: usize) -> Vec<Part> {
    let consumer = |role, server| Part { consumer: true, server, ..Part::new(role, "", &ORDERS) };
    vec![consumer("anchor", Side::Feed), consumer("roamer", Side::Feed), consumer("resident", Side::Control)]
}
