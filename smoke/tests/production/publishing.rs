//! `POST /publish`.

use serde_json::{Value, json};
use streamfence::Server;
use streamfence_smoke::{Peer, WsPeer};

use crate::support::*;

const TOPICS: &str = "
maxHttpContentLength: 100000
topicPolicies:
  - {namespace: /feed, topic: news, maxQueuedMessagesPerClient: 1000, maxQueuedBytesPerClient: 50000}
  - {namespace: /feed, topic: jobs, deliveryMode: AT_LEAST_ONCE, maxRetries: 1, ackTimeoutMs: 60000, maxQueuedMessagesPerClient: 1}
";

fn entry(topic: &str, payload: impl Into<Value>) -> Value {
    json!({ "namespace": FEED, "topic": topic, "payload": payload.into() })
}

fn post(server: &Server, body: impl ToString) -> (u16, Value) {
    manage(server, "POST", "/publish", &[], &body.to_string())
}

fn raw(server: &Server) -> Raw {
    Raw::connect(server.management_addr().unwrap())
}

fn request(query: &str, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("POST /publish{query} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

#[test]
fn a_payload_passes_byte_for_byte_under_the_id_of_its_receipt() {
    let server = start(&[TOPICS]);
    let mut peer = subscriber(server.local_addr(), "news");
    for payload in [r#"{"z":123456789012345678901234567890, "a":[1.10,"\ud800","é"]}"#, "null"] {
        let body = format!(
            "\u{feff}{{\"namespace\":\"\\/feed\",\r\n\"topic\":\"news\",\"key\":\"k\",\"payload\": {payload} }}\r\n"
        );
        let (status, receipt) = post(&server, body);
        assert_eq!((status, &receipt["admitted"], &receipt["refused"]), (200, &json!(1), &json!([])));
        let packet = peer.recv();
        for part in [format!(r#""payload":{payload}}}"#), receipt["messageId"].to_string(), r#""key":"k""#.into()] {
            assert!(packet.contains(&part), "no {part} in {packet}");
        }
    }
}

#[test]
fn a_client_id_sends_to_that_client_alone() {
    let server = start(&[TOPICS]);
    let (mut chosen, mut other) = (WsPeer::connect(server.local_addr()), subscriber(server.local_addr(), "news"));
    let mut message = entry("news", "private");
    message["clientId"] = chosen.join(FEED)["sid"].take();
    assert_eq!(post(&server, &message).1["error"]["code"], "NOT_SUBSCRIBED");
    chosen.subscribe("news");
    assert_eq!(post(&server, &message).0, 200);
    assert_eq!(chosen.payload(), "private");
    other.assert_got_nothing();
}

#[test]
fn an_invalid_entry_is_explained_and_its_array_publishes_nothing() {
    let server = start(&[TOPICS]);
    let with = |field: &str, value: Value| {
        let mut entry = entry("news", 1);
        entry[field] = value;
        entry.to_string()
    };
    let deep = format!(r#"{{"namespace":"/feed","topic":"news","payload":{}{}}}"#, "[".repeat(9999), "]".repeat(9999));
    for (invalid, status, hint) in [
        (with("topic", json!("other")), 404, "other"),
        (with("namespace", json!("/other")), 404, "/other"),
        (with("client_id", json!("someone")), 400, "clientId"),
        (with("key", json!("k".repeat(256))), 400, "255"),
        (with("payload", json!("x".repeat(50_000))), 413, "maxQueuedBytesPerClient"),
        (r#"{"namespace":"/feed","topic":"news"}"#.into(), 400, "payload"),
        (r#"{"namespace":"/feed","topic":"news","payload":NaN}"#.into(), 400, "column"),
        (deep, 400, "deep"),
    ] {
        for body in [format!("[{},{invalid}]", entry("news", 0)), invalid] {
            let (got, answer) = post(&server, body);
            assert!(got == status && answer["error"]["message"].to_string().contains(hint), "{hint}: {got} {answer}");
        }
    }
    assert_eq!(post(&server, "[]"), (200, json!([])));
    assert_eq!(server.snapshot(0).unwrap().topics[0].published, 0);
}

#[test]
fn a_message_that_every_lane_refuses_gives_429_with_each_result() {
    let server = start(&[TOPICS]);
    let _peer = subscriber(server.local_addr(), "jobs");
    let refused = json!([server.snapshot(1).unwrap().lanes[0].client_id]);
    let (status, results) = post(&server, json!([entry("jobs", 1), entry("jobs", 2), entry("news", 3)]));
    assert_eq!((status, json!([0, 1, 2].map(|at| &results[at]["admitted"]))), (429, json!([1, 0, 0])));
    assert_eq!([0, 1, 2].map(|at| results[at].get("error").is_some()), [false, true, false]);
    let (status, result) = post(&server, entry("jobs", 4));
    assert_eq!((status, &result["refused"], &results[1]["refused"]), (429, &refused, &refused));
}

#[test]
fn waiting_publishes_get_room_in_turn_and_delay_no_health_check() {
    let server = start(&[TOPICS]);
    let mut peer = subscriber(server.local_addr(), "jobs");
    post(&server, entry("jobs", 0));
    let mut waiting: Vec<_> = (0..40).map(|_| raw(&server)).collect();
    for connection in &mut waiting {
        connection.send(request("?waitMs=600000", "", entry("jobs", 1)));
    }
    assert_eq!(manage(&server, "GET", "/healthz", &[], "").0, 200);
    for _ in 0..=40 {
        let message = peer.message();
        peer.ack(&message);
    }
    assert!(waiting.iter_mut().all(|connection| connection.response().0 == 200));
}

#[test]
fn pipelined_publishes_keep_their_order() {
    let server = start(&[TOPICS]);
    let mut peer = subscriber(server.local_addr(), "news");
    let mut connection = raw(&server);
    connection.send((0..200).map(|number| request("", "", entry("news", number))).collect::<String>());
    for number in 0..200 {
        assert_eq!((connection.response().0, peer.payload()), (200, json!(number)));
    }
}

#[test]
fn a_body_is_taken_as_each_kind_of_client_sends_it() {
    let server = start(&[TOPICS]);
    let body = entry("news", 1).to_string();
    let chunked =
        format!("POST /publish HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
    assert_eq!(raw(&server).send(chunked).response().0, 200);

    let mut curl = raw(&server);
    let expecting = request("", "Expect: 100-continue\r\n", &body);
    assert_eq!(curl.send(expecting.strip_suffix(&body).unwrap()).response().0, 100);
    assert_eq!(curl.send(&body).response().0, 200);

    let java = request("", "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n", &body);
    let (status, head, _) = raw(&server).send(java).response();
    assert!(status == 200 && head.contains("connection: close"), "{head}");
    assert_eq!(server.snapshot(0).unwrap().topics[0].published, 3);
}

#[test]
fn an_oversized_body_is_refused_before_it_has_all_come() {
    let server = start(&[TOPICS]);
    let declared = format!("Content-Length: {}\r\n\r\n", u64::MAX / 2);
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\nffffff\r\n{}", " ".repeat(100_001));
    for rest in [declared, chunked] {
        let (status, _, body) = raw(&server).send("POST /publish HTTP/1.1\r\n").send(rest).response();
        assert!(status == 413 && body.contains("maxHttpContentLength"), "{status} {body}");
    }
    assert_eq!(post(&server, entry("news", 1)).0, 200);
}
