//! Payloads pass through byte for byte, whichever way they come and go.

use serde_json::json;
use streamfence_smoke::Peer;

use crate::session::{Session, VARIANTS};
use crate::{feed, message, publish, serve};

const AWKWARD: [&str; 7] = [
    "\"😀 👨‍👩‍👧 é \u{2028} \u{feff} \u{10ffff}\"",
    r#"["\ud800","\udc00\ud83d",{"\udfff":1}]"#,
    r#""\u0000 \u001e \n \\ \" 5:40""#,
    r#"{"z":1,"a":2,"z":3}"#,
    "[123456789012345678901234567890,-0.0,1E400]",
    "{ \"spaced\" :\n\t[ ] }",
    r#"{"_placeholder":true,"num":0}"#,
];

#[test]
fn awkward_json_reaches_every_variant_from_every_variant() {
    let server = serve(feed());
    let mut sessions = VARIANTS.map(|variant| Session::subscribed(&server, variant));
    for payload in AWKWARD {
        publish(&server, [message(payload)]);
        let request = format!(r#"42/feed,["publish",{{"topic":"t","payload":{payload}}}]"#);
        sessions.iter_mut().for_each(|session| session.send(&request));
        for packet in sessions.iter_mut().flat_map(|session| session.take(1 + VARIANTS.len())) {
            assert!(packet.ends_with(&format!(r#","payload":{payload}}}]"#)), "{packet}");
        }
    }
}

#[test]
fn awkward_json_passes_through_a_handler() {
    let server = serve(feed());
    for variant in VARIANTS {
        let mut session = Session::open(&server, variant);
        if variant.version == 4 {
            session.join("/");
        }
        let arguments = AWKWARD.join(",");
        assert_eq!(session.ask(&format!(r#"421["echo",{arguments}]"#)), format!("431[{arguments}]"));
    }
}

#[test]
fn the_applications_text_cannot_split_a_poll() {
    const TEXT: &str = "a\0b\x1e41/feed,\x1e\"😀";
    let server = serve(feed());
    for variant in VARIANTS {
        let mut session = Session::subscribed(&server, variant);
        publish(&server, [message(json!(TEXT)).key(TEXT)]);
        let body = &session.recv_json()[1];
        assert_eq!([&body["payload"], &body["metadata"]["key"]], [TEXT; 2]);
        session.expect_nothing_more();
    }
}

#[test]
fn attachments_may_be_empty_or_hold_any_byte() {
    let server = serve(feed());
    let every_byte: Vec<_> = (0..=255).collect();
    for variant in VARIANTS {
        let mut session = Session::subscribed(&server, variant);
        let payload = r#"[{"_placeholder":true,"num":1},{"_placeholder":true,"num":0}]"#;
        session.send(&format!(r#"452-/feed,["publish",{{"topic":"t","payload":{payload}}}]"#));
        session.send_binary(&[]);
        session.send_binary(&every_byte);
        let (packets, transcript) = (session.take(3), session.transcript());
        assert!(packets[0].starts_with("452-/feed,") && packets[0].contains(payload), "{packets:?}");
        for (sent, received) in transcript.lines().skip(1).zip(&packets[1..]) {
            assert!(sent.ends_with(received), "{sent} came back as {received}");
        }
    }
}
