//! Each example of the library, run as its own documentation says.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use streamfence::Args;
use streamfence::client::{Client, Event, Message, Subscription};
use streamfence_smoke::{PATIENCE, Peer, PollingPeer, Process, WsPeer, executable};

#[test]
fn echo_returns_every_argument() {
    let echo = run("echo");
    let address = echo.wait_for_address("listening");
    let mut peer = WsPeer::connect(address);
    assert_eq!(peer.join("/")["pid"], Value::Null);
    assert_eq!(peer.recv(), r#"42["auth",{}]"#);
    peer.send(r#"451-["message",1,{"_placeholder":true,"num":0}]"#);
    peer.send_binary(&[1, 255]);
    assert_eq!([peer.recv(), peer.recv()], [r#"451-["message-back",1,{"_placeholder":true,"num":0}]"#, "<01 ff>"]);
    peer.send(r#"427["message-with-ack","a",{"b":[2]}]"#);
    assert_eq!(peer.recv(), r#"437["a",{"b":[2]}]"#);

    let mut peer = PollingPeer::connect(address);
    peer.send(r#"40/custom,{"token":"t","n":1}"#);
    assert!(peer.recv().starts_with(r#"40/custom,{"sid""#));
    assert_eq!(peer.recv(), r#"42/custom,["auth",{"token":"t","n":1}]"#);
}

#[test]
fn single_server_publishes_and_stops() {
    let mut example = run("single_server");
    let mut client = subscriber(&example, "listening", "/feed", "snapshot");
    let [first, second] = [(); 2].map(|()| payload(&mut client)["tick"].as_u64().unwrap());
    assert_eq!(second, first + 1);
    stop(&mut example);
    example.wait_for_line("stopped with 0 messages undelivered");
}

#[test]
fn multi_namespace_serves_three_policies() {
    let mut example = run("multi_namespace");
    assert!(payload(&mut subscriber(&example, "listening", "/portfolio", "total"))["value"].is_u64());
    assert!(payload(&mut subscriber(&example, "listening", "/news", "news.markets"))["headline"].is_string());
    let mut prices = subscriber(&example, "listening", "/prices", "quotes");
    let mut symbols = [(); 3].map(|()| next(&mut prices).key.unwrap());
    symbols.sort();
    assert_eq!(symbols, ["ACME", "INIT", "ZETA"]);
    prices.pause("quotes").unwrap();
    example.wait_for_line("is behind on \"quotes\": COALESCE");
    prices.close().unwrap();
    stop(&mut example);
}

#[test]
fn mixed_workload_runs_two_servers() {
    let mut example = run("mixed_workload");
    assert!(payload(&mut subscriber(&example, "feed listening", "/feed", "ticks")).is_u64());
    let mut worker = subscriber(&example, "control listening", "/commands", "jobs");
    let job = next(&mut worker);
    job.done();
    example.wait_for_line(&format!("acknowledged {}", job.id));
    next(&mut worker);
    worker.close().unwrap();
    example.wait_for_line("jobs undone");
    stop(&mut example);
}

#[test]
fn frames_follow_the_buttons() {
    let mut example = run("frames");
    let mut viewer = subscriber(&example, "listening", "/screen", Subscription::new("frames").window(1));
    let white_at = |frame: &Message, x: usize| frame.payload.as_bytes().unwrap()[x * 4..][..4] == [255; 4];
    let frame = next(&mut viewer);
    assert_eq!(frame.payload.as_bytes().unwrap().len(), 320 * 240 * 4);
    assert!(white_at(&frame, 0) && !white_at(&frame, 16));

    let answer = viewer.emit_with_ack("button", &Args::new().json("ArrowRight").unwrap()).unwrap();
    assert_eq!(answer.raw(0), Some("[16,0]"));
    frame.done();
    // One frame may have waited in the lane, and one have been half drawn.
    let moved = (0..3).map(|_| next(&mut viewer)).inspect(Message::done).last().unwrap();
    assert!(!white_at(&moved, 0) && white_at(&moved, 16));
    drop(viewer);
    stop(&mut example);
}

#[test]
fn queue_pushes_by_window_and_reports() {
    let example = run("queue");
    let mut peer = WsPeer::connect(example.wait_for_address("listening"));
    peer.join("/");
    let mut callback = String::new();
    let mut receive = |peer: &mut WsPeer, sequence: u64| {
        let packet = peer.recv();
        let (id, body) = packet[2..].split_at(packet.find('[').unwrap() - 2);
        let expected = json!(["data", { "sequence": sequence, "data": { "item": sequence } }]);
        assert_eq!(serde_json::from_str::<Value>(body).unwrap(), expected);
        id.clone_into(&mut callback);
    };
    (1..=5).for_each(|sequence| receive(&mut peer, sequence));

    peer.emit("/", "control", json!({ "control": 2, "control_id": 1 }));
    assert_eq!(peer.recv_json(), json!(["control", { "control_id": 1, "success": true }]));
    peer.emit("/", "debug", json!("state?"));
    assert_eq!(peer.recv_json(), json!(["debug", { "window": 5, "waiting": true, "paused": true }]));
    peer.send(&format!("43{callback}[]"));
    peer.send("41");
    for line in ["asked for Pause", "sent debug \"state?\"", "acknowledged 5 more", "disconnected: ClientLeft"] {
        example.wait_for_line(line);
    }
}

fn run(name: &str) -> Process {
    Process::spawn(Command::new(executable("--example", name)).args(["0", "0"]))
}

fn stop(example: &mut Process) {
    writeln!(example.stdin()).unwrap();
    assert!(example.wait().success());
}

fn subscriber(example: &Process, line: &str, namespace: &str, topic: impl Into<Subscription>) -> Client {
    let mut client = Client::connect(format!("http://{}{namespace}", example.wait_for_address(line))).unwrap();
    client.subscribe(topic).unwrap();
    client
}

fn next(client: &mut Client) -> Message {
    match client.recv_timeout(PATIENCE).unwrap() {
        Some(Event::Message(message)) => message,
        other => panic!("expected a message, got {other:?}"),
    }
}

fn payload(client: &mut Client) -> Value {
    next(client).payload.parse().unwrap()
}
