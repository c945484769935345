//! Valid WebSocket traffic in unusual shapes.

use streamfence_smoke::Peer;

use crate::raw::{CLOSE, FINAL, PING, PONG, Raw, TEXT, UPGRADE, frame, head};
use crate::session::{Session, WEBSOCKET};
use crate::{feed, serve};

#[test]
fn a_ping_may_come_between_fragments_that_cut_a_character() {
    let server = serve(feed());
    let mut session = Session::open(&server, WEBSOCKET);
    session.join("/");
    let packet = r#"421["echo","é😀"]"#.as_bytes();
    for (first, last) in (0..=packet.len()).map(|at| packet.split_at(at)) {
        session.link.send([frame(TEXT, first), frame(FINAL | PING, first)].concat());
        assert_eq!(session.link.frame(), (PONG, first.to_vec()));
        session.link.send([frame(0, []), frame(FINAL | PONG, "unasked"), frame(FINAL, last)].concat());
        assert_eq!(session.recv(), r#"431["é😀"]"#);
    }
}

#[test]
fn the_first_frames_may_arrive_with_the_handshake() {
    let server = serve(feed());
    let frames = [frame(FINAL | TEXT, "40"), frame(FINAL | TEXT, r#"421["echo",7]"#)].concat();
    let bytes = [head("GET", &WEBSOCKET.query(), UPGRADE).as_bytes(), &frames].concat();
    for piece in [bytes.len(), bytes.len() - 1, 1] {
        let mut raw = Raw::connect(server.local_addr());
        assert_eq!(bytes.chunks(piece).fold(&mut raw, Raw::send).response().status, 101);
        assert!(raw.shown_frame().starts_with("0{") && raw.shown_frame().starts_with("40{"));
        assert_eq!(raw.shown_frame(), "431[7]");
    }
}

#[test]
fn a_flood_of_pings_is_answered_in_order() {
    let server = serve(feed());
    let mut session = Session::open(&server, WEBSOCKET);
    let payloads = || (0..1000u16).map(u16::to_be_bytes);
    session.link.send(payloads().flat_map(|payload| frame(FINAL | PING, payload)).collect::<Vec<_>>());
    payloads().for_each(|payload| assert_eq!(session.link.frame(), (PONG, payload.to_vec())));
}

#[test]
fn what_comes_before_a_close_frame_counts_and_what_follows_does_not() {
    let server = serve(feed());
    let (mut reader, mut writer) = (Session::subscribed(&server, WEBSOCKET), Session::open(&server, WEBSOCKET));
    writer.join("/feed");
    let publish = |number| frame(FINAL | TEXT, format!(r#"42/feed,["publish",{{"topic":"t","payload":{number}}}]"#));
    writer.link.send([publish(1), frame(FINAL | CLOSE, b"\x0f\xa0bye"), publish(2)].concat());
    assert_eq!(writer.link.shown_frame(), "<close 4000>");
    assert_eq!(reader.payloads(1), [1]);
    reader.expect_nothing_more();
}
