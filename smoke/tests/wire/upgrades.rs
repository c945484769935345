//! Upgrades from polling that are slow, fail half-way or are spoilt by a proxy. None may lose a message.

use std::net::Shutdown;

use streamfence_smoke::Peer;

use crate::raw::{CLOSE, FINAL, Raw, UPGRADE, frame, head, post};
use crate::session::{POLLING, POLLING_3, Session, WEBSOCKET};
use crate::{feed, message, publish, serve};

#[test]
fn an_upgrade_that_fails_half_way_loses_nothing() {
    let (close, data) = (frame(FINAL | CLOSE, []), frame(FINAL | 1, "40"));
    for variant in [POLLING, POLLING_3] {
        let server = serve(feed());
        let mut session = Session::subscribed(&server, variant);
        for last_bytes in [&[][..], &close, &data, &data[..3], &[0xff; 16]] {
            publish(&server, [message(1)]);
            let mut socket = session.probe();
            publish(&server, [message(2)]);
            socket.send(last_bytes).0.get_ref().shutdown(Shutdown::Write).unwrap();
            assert!(socket.has_ended() || socket.shown_frame().starts_with("<close"));
            publish(&server, [message(3)]);
            assert_eq!(session.payloads(3), [1, 2, 3]);
        }
        let socket = session.probe();
        publish(&server, [message(4)]);
        session.upgrade(socket);
        assert_eq!(session.payloads(1), [4]);
        session.expect_nothing_more();
    }
}

#[test]
fn a_client_goes_on_polling_behind_a_proxy_that_strips_the_upgrade_headers() {
    let server = serve(feed());
    let mut session = Session::subscribed(&server, POLLING);
    for stripped in ["Connection: Upgrade\r\n", "Upgrade: websocket\r\n", UPGRADE] {
        publish(&server, [message(1)]);
        let request = head("GET", &session.upgrade_query(), &UPGRADE.replace(stripped, ""));
        let response = Raw::connect(server.local_addr()).send(request).response();
        assert!(response.status == 400 && response.body.contains("a proxy must pass them on"), "{response:?}");
        assert_eq!(session.payloads(1), [1]);
    }
}

#[test]
fn every_poll_during_an_upgrade_is_answered() {
    for (variant, noop) in [(POLLING, "6"), (POLLING_3, "1:6")] {
        let server = serve(feed());
        let mut session = Session::subscribed(&server, variant);
        let poll = head("GET", &session.query(), "");
        session.link.send(&poll);
        let mut socket = session.probe();
        assert_eq!(session.link.response().body, noop);
        assert_eq!(session.link.send(&poll).response().body, noop);
        socket.send_text("5");
        publish(&server, [message(1)]);
        assert!(socket.shown_frame().ends_with(r#""payload":1}]"#));
        assert_eq!(session.link.send(&poll).response().status, 400);
    }
}

#[test]
fn a_second_websocket_is_closed_and_the_first_goes_on() {
    let server = serve(feed());
    let mut session = Session::subscribed(&server, POLLING);
    let query = session.upgrade_query();
    let intrude = || assert!(Raw::websocket(server.local_addr(), &query).shown_frame().starts_with("<close 1002"));
    let socket = session.probe();
    intrude();
    session.upgrade(socket);
    session.expect_nothing_more();
    intrude();
    session.expect_nothing_more();
}

#[test]
fn a_subscribe_that_needs_a_websocket_waits_for_the_upgrade() {
    let server = serve(feed().allow_polling(false));
    let mut session = Session::open(&server, POLLING);
    session.join("/feed");
    let socket = session.probe();
    session.send(r#"42/feed,["subscribe",{"topic":"t"}]"#);
    session.upgrade(socket);
    assert_eq!(session.recv_json()[0], "subscribed");
}

#[test]
fn the_id_of_a_websocket_session_opens_no_poll() {
    let server = serve(feed());
    let mut session = Session::subscribed(&server, WEBSOCKET);
    let poll = head("GET", &format!("{}&sid={}", POLLING.query(), session.sid), "");
    assert_eq!(Raw::connect(server.local_addr()).send(poll).response().status, 400);
    session.expect_nothing_more();
}

#[test]
fn an_upgrade_goes_on_while_many_replies_wait() {
    let server = serve(feed());
    let mut session = Session::subscribed(&server, POLLING);
    // Together, the refusals pass what a session may leave unread.
    let mut posting = Raw::connect(server.local_addr());
    posting.send(post(&session.query(), &[r#"42/feed,["subscribe",{}]"#; 1000].join("\x1e")));
    assert!(session.recv().contains("BAD_REQUEST"));
    let socket = session.probe();
    // The stock client polls no more, and commits only when its POST has ended.
    assert_eq!(posting.response().body, "ok");
    session.upgrade(socket);
    assert!(session.take(999).iter().all(|packet| packet.contains("BAD_REQUEST")));
}
