//! A small deployment with every kind of trouble.

use serde_json::{Value, json};
use streamfence::Snapshot;
use streamfence_top::top::{Address, Reading, Top};

/// A dashboard of `servers` after 30 seconds, in which the first has answered and the others have not been heard of.
pub fn watching(servers: &[&str]) -> Top {
    let addresses: Vec<Address> = servers.iter().map(|server| server.parse().unwrap()).collect();
    let mut top = Top::new(&addresses);
    for second in 1..=30 {
        top.take(Reading { server: 0, at_ms: second * 1000, result: Ok(snapshot(second)) });
    }
    top
}

pub fn snapshot(second: u64) -> Snapshot {
    // The feed speeds up, so that the charts have a shape.
    let sent = 200 + second * 100 + second * second * 5;
    let topic = |namespace: &str, name: &str, action: &str, lanes: u64, behind: u64, lost: u64, more: Value| {
        let delivered = sent * lanes - lost - 64 * behind;
        merged(
            more,
            json!({
                "namespace": namespace, "topic": name, "overflowAction": action, "maxQueued": 64, "published": sent,
                "lanes": lanes, "lanesBehind": behind, "depthMax": 64, "overflows": sent * behind / 2,
                "ledger": ledger(delivered, lost, 64 * behind), "losses": { "dropped": lost },
                "lagCounts": [0, 0, delivered * 9 / 10, 0, 0, 0, 0, 0, delivered / 10],
            }),
        )
    };
    let lane = |client: &str, namespace: &str, name: &str, more: Value| {
        merged(
            more,
            json!({
                "namespace": namespace, "topic": name, "declaredTopic": name, "clientId": client, "connected": true,
                "ledger": ledger(sent, 0, 0),
            }),
        )
    };
    serde_json::from_value(json!({
        "uptimeMs": 7_200_000 + second * 1000, "ready": true, "outboundBytes": 300_000, "residentBytes": 9 << 20,
        "namespaces": [{ "namespace": "/feed", "opened": 9, "closed": 3 }],
        "topics": [
            topic("/control", "orders", "REJECT_NEW", 2, 1, 0, json!({ "reliable": true, "retries": second * 2 })),
            topic("/feed", "audit", "SPILL_TO_DISK", 1, 1, 0, json!({ "spillBytes": sent * 1000 })),
            topic("/feed", "prices", "DROP_OLDEST", 3, 1, sent / 4, json!({})),
        ],
        "lanes": [
            lane("pX81cQ", "/feed", "audit", json!({
                "consumer": "archiver", "queued": 64, "queuedBytes": 64_000, "spilled": sent / 2,
                "spilledBytes": sent * 500, "lagMs": second * 600, "ledger": ledger(sent / 2 - 64, 0, sent / 2 + 64),
            })),
            lane("Zk2m9A", "/control", "orders", json!({
                "principal": "billing", "queued": 12, "inFlight": 8, "window": 8, "waitingForAck": true,
                "retries": second * 2, "lagMs": 2400, "ledger": ledger(sent - 20, 0, 20),
            })),
            lane("b7TTw0", "/feed", "prices", json!({
                "queued": 64, "lagMs": 640, "polling": true, "ledger": ledger(sent * 3 / 4, sent / 4, 64),
            })),
            lane("u44Hne", "/control", "orders", json!({ "principal": "shipping", "window": 8, "connected": false })),
            lane("Qa0LL5", "/feed", "prices", json!({})),
            lane("m1Rr8s", "/feed", "prices", json!({})),
        ],
    }))
    .unwrap()
}

fn ledger(delivered: u64, lost: u64, waiting: u64) -> Value {
    json!({ "offered": delivered + lost + waiting, "delivered": delivered, "lost": lost, "waiting": waiting })
}

fn merged(over: Value, mut base: Value) -> Value {
    base.as_object_mut().unwrap().extend(over.as_object().unwrap().clone());
    base
}
