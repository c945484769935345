//! The configurations and connections that random runs draw.

use fastrand::Rng;
use serde_json::{Value, json};

use super::link::Dial;

pub(super) const OUTCOMES: &str = "outcomes";
pub(super) const TOPICS: [(&str, &str); 4] = [("/a", "one"), ("/a", "many.1"), ("/a", "many.2"), ("/b", "other")];

pub(super) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn draw_policy(rng: &mut Rng, namespace: &str, topic: &str, durable: bool) -> Value {
    let actions = ["REJECT_NEW", "SPILL_TO_DISK", "SPILL_TO_DISK", "DISCONNECT", "DROP_OLDEST", "SNAPSHOT_ONLY"];
    let actions = [&actions[..], &["COALESCE"; 2]].concat();
    let (reliable, retain, most) = (durable || rng.u8(..5) < 2, rng.u8(..3) == 0, pick(rng, &[1, 3, 8, 40]));
    json!({
        "namespace": namespace,
        "topic": topic,
        "deliveryMode": if reliable { "AT_LEAST_ONCE" } else { "BEST_EFFORT" },
        "overflowAction": if durable { actions[1] } else { pick(rng, if reliable { &actions[..4] } else { &actions }) },
        "durable": durable,
        "maxQueuedMessagesPerClient": most,
        "maxQueuedBytesPerClient": pick(rng, &[4000, 1 << 20]),
        "maxSpillBytes": pick(rng, &[3000, 30_000, 1 << 30]),
        "maxInFlight": rng.u32(1..=most),
        "maxRetries": Some(rng.u32(1..4)).filter(|_| !durable || rng.bool()),
        "ackTimeoutMs": pick(rng, &[30, 200, 1000]),
        "retryBackoff": pick(rng, &[1.0, 2.0]),
        "coalesce": !reliable && rng.u8(..3) == 0,
        "allowPolling": rng.u8(..8) > 0,
        "retain": retain,
        "outcomeTopic": (reliable && !retain && namespace == "/a").then_some(OUTCOMES),
    })
}

pub(super) fn draw_config(rng: &mut Rng, durable: bool) -> Value {
    let drawn =
        [("/a", "one"), ("/a", "many.*"), ("/b", "other")].map(|(path, topic)| draw_policy(rng, path, topic, durable));
    let mut outcomes = json!({ "namespace": "/a", "topic": OUTCOMES, "durable": durable });
    if durable {
        (outcomes["deliveryMode"], outcomes["maxInFlight"]) = ("AT_LEAST_ONCE".into(), 64.into());
    }
    // At the end of a durable run, the limits must let every consumer in at once, beside those that have vanished.
    json!({
        "authMode": pick(rng, &["NONE", "TOKEN"]),
        "pingIntervalMs": pick(rng, &[300, 5000]),
        "pingTimeoutMs": pick(rng, &[1500, 20_000]),
        "resumeWindowMs": pick(rng, &[0, 500, 60_000, 60_000]),
        "maxConnections": pick(rng, &[if durable { 1000 } else { 8 }, 1000, 1000]),
        "maxPacketsPerPoll": pick(rng, &[2, 16]),
        "maxOutboundBufferBytes": if !durable && rng.u8(..4) == 0 { 50_000 } else { 1 << 30 },
        "topicPolicies": [drawn[0], drawn[1], drawn[2], outcomes],
        "durablePath": durable.then_some("/journal"),
    })
}

pub(super) fn draw_dial(rng: &mut Rng) -> Dial {
    Dial { polling: rng.u8(..3) == 0, legacy: rng.u8(..6) == 0, buffer: pick(rng, &[100, 1500, 20_000, usize::MAX]) }
}
