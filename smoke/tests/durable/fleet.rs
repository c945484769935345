//! The recipe in `docs/durable.md`, from `config/durable.yaml` and HTTP alone.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use streamfence_smoke::{Peer, Serve, WsPeer, http};

const DEVICES: usize = 2000;
/// So many are connected at a time, which stays within a default limit on open files.
const WAVE: usize = 250;

/// Sends each device one command, and gives their topics and ids.
fn command_all(server: &Serve, command: &str) -> Vec<(Value, Value)> {
    let topics = (0..DEVICES).map(|device| json!(format!("cmd.device-{device}")));
    let body: Value = topics
        .clone()
        .map(|topic| json!({"namespace": "/fleet", "topic": topic, "payload": [topic, command]}))
        .collect();
    let (status, receipts) = http("POST", &format!("http://{}/publish", server.management), &[], &body.to_string());
    assert_eq!(status, 200, "{receipts}");
    topics
        .zip(serde_json::from_str::<Vec<Value>>(&receipts).unwrap())
        .map(|(topic, receipt)| (topic, receipt["messageId"].clone()))
        .collect()
}

fn subscribe(server: &Serve, principal: &str, topic: &str) -> WsPeer {
    let mut peer = WsPeer::connect(server.address);
    peer.send(&format!("40/fleet,{}", json!({"token": format!("token of {principal}")})));
    assert!(peer.recv_json()["sid"].is_string());
    peer.emit("/fleet", "subscribe", json!({"topic": topic, "consumer": "main"}));
    peer
}

/// Acknowledges the next message, and gives its payload.
fn take(peer: &mut WsPeer) -> Value {
    let mut event = peer.recv_json();
    if event[0] == "subscribed" {
        event = peer.recv_json();
    }
    let metadata = &event[1]["metadata"];
    peer.emit("/fleet", "ack", json!({"topic": metadata["topic"], "messageId": metadata["messageId"]}));
    event[1]["payload"].take()
}

/// Connects these devices, has each take its own commands up to `last`, and gives what each got.
fn visit(server: &Serve, devices: std::ops::Range<usize>, last: &str) -> Vec<Vec<Value>> {
    let mut commands = Vec::new();
    for wave in devices.collect::<Vec<_>>().chunks(WAVE) {
        let connect = |device| subscribe(server, &format!("device-{device}"), &format!("cmd.device-{device}"));
        let mut peers: Vec<_> = wave.iter().map(connect).collect();
        for (device, peer) in wave.iter().zip(&mut peers) {
            let mut own = Vec::new();
            while own.last().is_none_or(|command| command != last) {
                let payload = take(peer);
                assert_eq!(payload[0], format!("cmd.device-{device}"));
                own.push(payload[1].clone());
            }
            commands.push(own);
        }
    }
    commands
}

#[test]
fn each_device_gets_its_own_commands_and_the_back_end_each_fate() {
    // Static tokens stand in for the JWTs of a real fleet.
    let sample = include_str!("../../../config/durable.yaml").replace("jwt:\n  secret: ${JWT_SECRET}\n", "");
    let devices: String = (0..DEVICES).map(|device| format!("\n  device-{device}: token of device-{device}")).collect();
    let server = Serve::start(Some(&sample.replace("${BACKEND_TOKEN}", &format!("token of backend{devices}"))));

    let mut sent = command_all(&server, "before");
    assert!(visit(&server, 0..DEVICES / 2, "before").iter().all(|commands| commands == &["before"]));
    assert_eq!(subscribe(&server, "device-1", "cmd.device-2").recv_json()[1]["code"], "AUTH_REJECTED");
    sent.extend(command_all(&server, "away"));
    let server = server.restart();
    sent.extend(command_all(&server, "after"));

    for (device, commands) in visit(&server, 0..DEVICES, "after").iter().enumerate() {
        // An ack that the kill overtook leaves its command to be sent again.
        assert!(commands == &["before", "away", "after"] || (device < DEVICES / 2 && commands == &["away", "after"]));
    }
    let mut open: BTreeSet<String> = sent.iter().map(|(topic, id)| format!("{topic} {id}")).collect();
    let mut backend = subscribe(&server, "backend", "outcomes");
    while !open.is_empty() {
        let outcome = take(&mut backend);
        assert_eq!(outcome["outcome"], "ACKED");
        assert_eq!(outcome["topic"], format!("cmd.{}", outcome["principal"].as_str().unwrap()));
        open.remove(&format!("{} {}", outcome["topic"], outcome["messageId"]));
    }
}
