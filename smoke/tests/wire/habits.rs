//! Namespaces, and the habits of stock clients that the server must fit.

use serde_json::json;
use streamfence::{Args, AuthMode, Message, Namespace, Server};
use streamfence_smoke::{PATIENCE, Peer, WsPeer};

use crate::raw::{Raw, head};
use crate::session::{POLLING, POLLING_3, Session, VARIANTS, WEBSOCKET};
use crate::{builder, feed, message, publish, serve};

const SUBSCRIBE: &str = r#"["subscribe",{"topic":"t"}]"#;

#[test]
fn a_namespace_may_have_a_query_or_a_trailing_slash() {
    let server = serve(feed());
    for variant in VARIANTS {
        let spellings = [("/feed", "/feed"), ("/feed?a=1", "/feed"), ("/feed/", "/feed/"), ("/feed/?a=/b", "/feed/")];
        let sessions = spellings.map(|(asked, spelt)| {
            let mut session = Session::open(&server, variant);
            let answer = session.ask(&format!("40{asked},"));
            assert!(answer.starts_with(&format!("40{spelt},")), "{answer}");
            session.ask(&format!("42{spelt},{SUBSCRIBE}"));
            (session, spelt)
        });
        publish(&server, [message(1)]);
        for (mut session, spelt) in sessions {
            let expected = format!(r#"42{spelt},["topic-message",{{"metadata":{{"namespace":"/feed","#);
            assert!(session.recv().starts_with(&expected), "{}", session.transcript());
        }
    }
}

#[test]
fn one_namespace_leaves_while_another_stays() {
    for (variant, by_server) in VARIANTS.into_iter().flat_map(|variant| [(variant, false), (variant, true)]) {
        let server = builder().namespace(feed()).namespace(Namespace::new("/other").topic("t")).start().unwrap();
        let mut session = Session::subscribed(&server, variant);
        session.ask("40/other,");
        session.ask(&format!("42/other,{SUBSCRIBE}"));
        if by_server {
            let lanes = server.snapshot(2).unwrap().lanes;
            server.disconnect(&lanes.iter().find(|lane| lane.namespace == "/other").unwrap().client_id).unwrap();
            assert_eq!(session.recv(), "41/other,");
        } else {
            session.send("41/other,");
        }
        // This crosses the disconnect.
        session.send(&format!("42/other,{SUBSCRIBE}"));
        session.expect_nothing_more();
        publish(&server, [Message::raw_json("/other", "t", "1").unwrap(), message(2)]);
        assert_eq!(session.payloads(1), [2]);
        assert!(session.ask("40/other,").starts_with("40/other,"));
        assert_eq!(server.snapshot(2).unwrap().lanes.len(), 1);
    }
}

#[test]
fn a_2_x_client_sends_its_token_with_the_namespace_and_hears_nothing_of_a_missing_main_one() {
    let builder = Server::builder().port(0).auth_mode(AuthMode::Token).static_token("ann", "a+b c");
    let server = builder.namespace(feed()).start().unwrap();
    let mut peer = WsPeer::open(server.local_addr(), "/socket.io/?EIO=3&transport=websocket", None);
    assert!(peer.recv().starts_with("0{"));
    peer.send("40/feed?token=wrong,");
    assert_eq!(peer.recv_json()["data"]["code"], "AUTH_REJECTED");
    peer.send("40/feed?token=a%2Bb%20c,");
    assert_eq!(peer.recv(), "40/feed,");
    peer.emit("/feed", "subscribe", json!({ "topic": "t" }));
    assert_eq!(peer.recv_json()[0], "subscribed");
}

#[test]
fn no_poll_carries_more_than_16_packets() {
    let server = serve(feed());
    let mut session = Session::subscribed(&server, POLLING);
    publish(&server, (0..40).map(|n| if n % 3 == 0 { message(n) } else { Message::bytes("/feed", "t", vec![n]) }));
    let mut left = 14 + 2 * 26;
    while left > 0 {
        let packets = session.link.send(head("GET", &session.query(), "")).response().body.split('\x1e').count();
        assert!(packets <= 16, "{packets}");
        left -= packets;
    }
    session.expect_nothing_more();
}

#[test]
fn shutdown_sends_nothing_that_stops_a_client_from_reconnecting() {
    for (variant, ending) in [(WEBSOCKET, "< <close 1001"), (POLLING, "< GET 400"), (POLLING_3, "< GET 400")] {
        let server = builder().shutdown_drain_ms(20_000).namespace(feed()).start().unwrap();
        let mut session = Session::subscribed(&server, variant);
        if variant.polls() {
            session.link.send(head("GET", &session.query(), ""));
            // The loop reads its sockets before it answers this, so the poll is open by then.
            Raw::connect(server.local_addr()).send(head("OPTIONS", "", "")).response();
            server.stop();
            assert_eq!(format!("< GET {}", session.link.response().status), ending);
        } else {
            server.stop();
            session.recv_to_end();
            assert!(session.transcript().starts_with(ending), "{}", session.transcript());
        }
    }
}

#[test]
fn stale_callback_answers_are_ignored_and_their_ids_are_not_used_again() {
    let server = serve(feed());
    let mut ids = Vec::<String>::new();
    for _ in 0..2 {
        let mut session = Session::open(&server, WEBSOCKET);
        let send_stale = |session: &mut Session| ids.iter().for_each(|id| session.send(&format!(r#"43{id}["old"]"#)));
        send_stale(&mut session);
        let client = session.join("/")["sid"].as_str().unwrap().to_owned();
        let handle = server.handle();
        let asking = std::thread::spawn(move || handle.emit_with_ack(&client, "question", Args::new(), PATIENCE));
        let id = session.recv()[2..].split('[').next().unwrap().to_owned();
        send_stale(&mut session);
        session.send(&format!(r#"43{id}["new"]"#));
        assert_eq!(asking.join().unwrap().unwrap().raw(0), Some(r#""new""#));
        ids.push(id);
    }
}

#[test]
fn an_offset_beside_a_pid_is_ignored() {
    let server = serve(feed());
    let first = Session::open(&server, WEBSOCKET).join("/feed");
    let mut session = Session::open(&server, WEBSOCKET);
    session.send(&format!("40/feed,{}", json!({ "pid": first["pid"], "offset": "anything" })));
    assert_eq!(session.recv_json(), first);
}

#[test]
fn what_would_break_a_client_is_not_sent() {
    let server = serve(feed());
    let mut session = Session::open(&server, WEBSOCKET);
    let client = session.join("/")["sid"].as_str().unwrap().to_owned();
    let emit = |event, args| server.emit(&client, event, args);
    let numbers = |count| (0..count).fold(Args::new(), |args, number| args.json(&number).unwrap());
    let attachments = |count| (0..count).fold(Args::new(), |args, _| args.bytes([1]));
    for name in ["connect", "connect_error", "disconnect", "disconnecting", "newListener", "removeListener"] {
        assert!(emit(name, Args::new()).is_err(), "{name}");
    }
    let deep = attachments(1).raw_json(&("[".repeat(100) + &"]".repeat(100))).unwrap();
    assert!([numbers(100), attachments(11), deep].into_iter().all(|args| emit("e", args).is_err()));
    session.expect_nothing_more();
    emit("e", numbers(99)).and(emit("e", attachments(10))).unwrap();
    assert_eq!(session.recv_json().as_array().unwrap().len(), 100);
    assert!(session.recv().starts_with("4510-"));
}
