//! Each bad input in `fixtures/wire`, with the answer that it gets. A client beside it must notice nothing.

use insta::assert_snapshot;
use streamfence::Server;
use streamfence_smoke::Peer;

use crate::raw::{Raw, Response, head};
use crate::session::{POLLING, POLLING_3, Session, Variant, WEBSOCKET};
use crate::{builder, feed, message, publish};

/// A fixture is cases with blank lines between them, each a title and then its input.
fn answers(fixture: &str, answer: impl Fn(&Server, &str) -> String) -> String {
    let limits = builder().max_frame_payload_length(1000).max_http_content_length(1000);
    let server = limits.namespace(feed()).start().unwrap();
    let mut bystander = Session::subscribed(&server, WEBSOCKET);
    let fixture = fixture.replace("\r\n", "\n");
    let cases = fixture.trim_end().split("\n\n").filter_map(|case| case.split_once('\n'));
    let answers: Vec<_> = cases.map(|(title, input)| format!("{title}\n{}", answer(&server, input))).collect();
    publish(&server, [message(1)]);
    assert_eq!(bystander.payloads(1), [1]);
    answers.join("\n\n")
}

/// Has a subscriber send something, and shows what follows and whether its session outlives it.
fn outcome(server: &Server, variant: Variant, send: impl FnOnce(&mut Session)) -> String {
    let mut session = Session::subscribed(server, variant);
    send(&mut session);
    if session.recv_raw().is_some() {
        session.expect_nothing_more();
    }
    session.transcript()
}

#[test]
fn requests() {
    assert_snapshot!(answers(include_str!("../../../fixtures/wire/requests.txt"), |server, input| {
        let session = Session::open(server, if input.contains("EIO=3") { POLLING_3 } else { POLLING });
        let request = input.replace("SID", &session.sid).replace("\n~", "\n").replace('\n', "\r\n");
        let request = if input.contains('~') { request } else { request + "\r\n\r\n" };
        let Response { status, body, .. } = Raw::connect(server.local_addr()).send(request).response();
        format!("{status} {body}")
    }));
}

#[test]
fn frames() {
    assert_snapshot!(answers(include_str!("../../../fixtures/wire/frames.txt"), |server, input| {
        let bytes = input.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
        outcome(server, WEBSOCKET, |session| _ = session.link.send(Vec::from_iter(bytes)))
    }));
}

#[test]
fn packets() {
    for variant in [WEBSOCKET, POLLING] {
        let answers = answers(include_str!("../../../fixtures/wire/packets.txt"), |server, input| {
            outcome(server, variant, |session| {
                for line in input.lines() {
                    if line == "<binary>" { session.send_binary(&[1]) } else { session.send(line) }
                }
            })
        });
        assert_snapshot!(format!("packets_on_{}", variant.transport), answers);
    }
}

#[test]
fn an_event_before_any_connect_closes_the_session() {
    let server = builder().start().unwrap();
    let mut session = Session::open(&server, WEBSOCKET);
    assert!(session.link.send_text(r#"421["echo"]"#).shown_frame().starts_with("<close 1002"));
}

#[test]
fn a_second_poll_closes_the_session() {
    let server = builder().start().unwrap();
    let session = Session::open(&server, POLLING);
    let poll = head("GET", &session.query(), "");
    let mut links = [(); 2].map(|()| Raw::connect(server.local_addr()));
    links.iter_mut().for_each(|link| _ = link.send(&poll));
    let mut answers = links.each_mut().map(Raw::response);
    answers.sort_by_key(|answer| answer.status);
    assert_eq!((answers[0].status, &*answers[0].body, answers[1].status), (200, "1", 400));
    assert_eq!(links[0].send(&poll).response().status, 400);
}
