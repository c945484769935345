//! The log helps an operator, and a client can neither flood it, forge it nor find a secret in it.

use serde_json::json;
use streamfence_smoke::{Peer, Process, WsPeer, http, streamfence};

use crate::support::*;

/// Runs the command at a log level while `clients` use its two ports, and gives all that it logged.
fn log_of(level: &str, yaml: &[&str], clients: impl FnOnce(std::net::SocketAddr, std::net::SocketAddr)) -> String {
    let directory = tempfile::tempdir().unwrap();
    replace(&directory.path().join("config.yaml"), &yaml.join("\n"));
    let arguments = ["serve", "--config", "config.yaml", "--port", "0", "--management-port", "auto"];
    let mut process = Process::spawn(streamfence().current_dir(&directory).env("RUST_LOG", level).args(arguments));
    clients(process.wait_for_address("listening on http"), process.wait_for_address("management on"));
    process.signal("TERM");
    assert!(process.wait().success());
    process.stdout() + &process.stderr()
}

#[test]
fn a_refused_origin_is_logged_with_the_setting_that_would_admit_it() {
    let log = log_of("info", &[NEWS], |address, _| {
        assert_eq!(dial(address, WEBSOCKET, &[("Origin", "https://app.example")]).err(), Some(403));
    });
    assert!(log.lines().any(|line| line.contains("https://app.example") && line.contains("`origin`")), "{log}");
}

#[test]
fn hundreds_of_faults_make_a_few_short_lines() {
    let log = log_of("info", &[TOKENS, NEWS], |address, management| {
        for number in 0..100 {
            dial(address, WEBSOCKET, &[("Origin", &format!("https://{number}.{}", "x".repeat(10_000)))]).unwrap_err();
            Raw::connect(address).send("nonsense\r\n\r\n").response();
            Raw::connect(management).send("nonsense\r\n\r\n").response();
            WsPeer::connect(address).enter(json!({ "token": number.to_string() }));
            let mut peer = WsPeer::connect(address);
            peer.send("9 is no packet");
            peer.recv_to_end();
        }
    });
    assert!(log.lines().count() < 40 && log.len() < 10_000, "{} lines, {} bytes", log.lines().count(), log.len());
}

#[test]
fn at_the_most_talkative_level_no_secret_is_shown_and_no_line_is_forged() {
    let forged = "x\nFORGED \u{1b}[2J";
    let yaml = "managementToken: s3cret-management\njwt: {secret: s3cret-of-thirty-two-characters!}
topicPolicies: [{namespace: /feed, topic: '*', overflowAction: DISCONNECT, maxQueuedMessagesPerClient: 1}]";
    let log = log_of("trace", &[TOKENS, yaml], |address, management| {
        for token in ["s3cret-wrong", "s3cret-alice"] {
            let bearer = format!("Bearer {token}");
            let (mut peer, _) =
                dial(address, &format!("{WEBSOCKET}&token={token}"), &[("Authorization", &bearer)]).unwrap();
            peer.recv();
            peer.enter(json!({ "token": token }));
            http("GET", &format!("http://{address}/elsewhere?token={token}"), &[], "");
            http("GET", &format!("http://{management}/lanes"), &[("Authorization", &bearer)], "");
        }
        let mut peer = guest(address);
        peer.ask("subscribe", json!({ "topic": forged, "token": "s3cret-wrong" }));
        peer.ask("subscribe", json!({ "topic": forged, "consumer": forged, "token": "s3cret-bob" }));
        peer.ask("control", json!({ "action": "pause" }));
        let entry = json!({ "namespace": FEED, "topic": forged, "payload": 1 });
        let headers = [("Authorization", "Bearer s3cret-management")];
        http("POST", &format!("http://{management}/publish"), &headers, &json!([entry, entry]).to_string());
        for packet in [format!("40/{forged},"), r#"42/feed,["authenticate",{"token":"s3cret-cut"#.into()] {
            let mut peer = guest(address);
            peer.send(&packet);
            peer.outcome();
        }
    });
    assert!(!log.contains("s3cret") && !log.contains('\u{1b}'), "{log}");
    assert!(!log.lines().any(|line| line.trim_start().starts_with("FORGED")), "{log}");
}

#[test]
fn no_secret_is_in_debug_output() {
    let builder =
        builder(&[TOKENS, NEWS, "managementToken: s3cret-a\njwt: {secret: s3cret-of-thirty-two-characters!}"]);
    let before = format!("{builder:?}");
    let server = builder.start().unwrap();
    let text = format!("{before} {server:?} {:?}", server.handle());
    assert!(text.contains("alice") && !text.contains("s3cret"), "{text}");
}
