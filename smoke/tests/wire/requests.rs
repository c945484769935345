//! Valid HTTP in unusual shapes.

use std::net::Shutdown;

use streamfence_smoke::Peer;

use crate::raw::{Raw, head, post};
use crate::session::{POLLING, POLLING_3, Session, WEBSOCKET};
use crate::{feed, serve};

#[test]
fn a_post_may_be_chunked_and_come_a_byte_at_a_time() {
    let server = serve(feed());
    let mut session = Session::open(&server, POLLING);
    session.join("/");
    let mut request = head("POST", &session.query(), "transfer-encoding: chunked\r\n").into_bytes();
    for chunk in "421[\"echo\",\"😀\"]\x1e422[\"echo\",2]".as_bytes().chunks(7) {
        request.extend([format!("{:x};x=y\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    request.extend(b"0\r\nX-Trailer: 1\r\n\r\n");
    for piece in [request.len(), 1] {
        assert_eq!(request.chunks(piece).fold(&mut session.link, Raw::send).response().body, "ok");
        assert_eq!(session.take(2), [r#"431["😀"]"#, "432[2]"]);
    }
}

#[test]
fn a_client_that_expects_to_be_told_to_continue_is() {
    let server = serve(feed());
    let mut session = Session::open(&server, POLLING);
    let request = head("POST", &session.query(), "Expect: 100-continue\r\nContent-Length: 2\r\n");
    assert_eq!(session.link.send(request).response().status, 100);
    assert_eq!(session.link.send("40").response().body, "ok");
    assert!(session.recv().starts_with("40{"));
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let server = serve(feed());
    let mut session = Session::open(&server, POLLING);
    let (query, link) = (session.query(), &mut session.link);
    let poll = head("GET", &query, "");
    // The second poll has nothing to carry, so the request behind it must wait.
    link.send([post(&query, "40/a,"), poll.clone(), head("GET", "", ""), poll, head("OPTIONS", "", "")].concat());
    assert_eq!(link.response().body, "ok");
    assert!(link.response().body.starts_with("44/a,"));
    assert_eq!(link.response().status, 400);
    assert_eq!(Raw::connect(server.local_addr()).send(post(&query, "40/b,")).response().body, "ok");
    assert!(link.response().body.starts_with("44/b,"));
    assert_eq!(link.response().status, 204);
}

#[test]
fn the_body_of_a_refused_request_is_not_taken_for_a_request() {
    let server = serve(feed());
    let mut raw = Raw::connect(server.local_addr());
    let request = post(&format!("{}&sid=unknown", POLLING.query()), &head("GET", &POLLING.query(), ""));
    assert_eq!(raw.send(request).response().status, 400);
    assert!(raw.has_ended());
}

#[test]
fn a_connection_closes_after_its_answer_if_the_client_says_so() {
    let server = serve(feed());
    let query = POLLING.query();
    for request in [head("GET", &query, "connection: Close\r\n"), format!("GET /socket.io?{query} HTTP/1.0\r\n\r\n")] {
        let mut raw = Raw::connect(server.local_addr());
        let response = raw.send(request).response();
        assert!(response.body.starts_with("0{") && response.head.contains("Connection: close"), "{response:?}");
        assert!(raw.has_ended());
    }
}

#[test]
fn a_client_that_shuts_its_side_after_a_request_gets_the_answer() {
    let server = serve(feed());
    for _ in 0..50 {
        let mut raw = Raw::connect(server.local_addr());
        raw.send(head("GET", &POLLING.query(), "")).0.get_ref().shutdown(Shutdown::Write).unwrap();
        assert!(raw.response().body.starts_with("0{"));
    }
}

#[test]
fn headers_come_in_any_case() {
    let server = serve(feed());
    let headers = "connection: keep-alive, Upgrade\r\nUPGRADE: WebSocket\r\nsec-websocket-version: 13\r\n\
        sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    let mut raw = Raw::connect(server.local_addr());
    assert_eq!(raw.send(head("GET", &WEBSOCKET.query(), headers)).response().status, 101);
    assert!(raw.shown_frame().starts_with("0{"));
}

#[test]
fn version_3_may_post_its_binary_form() {
    let server = serve(feed());
    let mut session = Session::open(&server, POLLING_3);
    let packet = r#"451-1["echo","é",{"_placeholder":true,"num":0}]"#;
    let length = [packet.len() as u8 / 10, packet.len() as u8 % 10];
    let body = [&[0], &length[..], &[0xff], packet.as_bytes(), &[1, 3, 0xff, 4, 0xff, 0]].concat();
    let headers = format!("Content-Type: application/octet-stream\r\nContent-Length: {}\r\n", body.len());
    assert_eq!(session.link.send(head("POST", &session.query(), &headers)).send(body).response().body, "ok");
    assert_eq!(session.take(2), [r#"461-1["é",{"_placeholder":true,"num":0}]"#, "b4/wA="]);
}
