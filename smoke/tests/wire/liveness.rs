//! Who is timed out and who is not, and that nothing of an abandoned session stays.

use std::io::Read;
use std::thread;
use std::time::{Duration, Instant};

use streamfence_smoke::{Peer, wait_until};

use crate::raw::{FINAL, Raw, TEXT, UPGRADE, frame, head};
use crate::session::{POLLING, Session, VARIANTS, Variant, WEBSOCKET};
use crate::{builder, feed, message, publish};

const TIMEOUT: Duration = Duration::from_secs(1);

/// Runs a check on each variant at once, since each takes real time.
fn on_each_variant(check: impl Fn(Variant) + Sync) {
    let check = &check;
    thread::scope(|scope| {
        for variant in VARIANTS {
            scope.spawn(move || check(variant));
        }
    });
}

#[test]
fn a_slow_link_that_still_moves_is_not_timed_out() {
    on_each_variant(|variant| {
        let namespace = feed().max_queued_bytes_per_client(4 << 20);
        let timers = builder().ping_interval_ms(100).ping_timeout_ms(TIMEOUT.as_millis() as u64);
        let server = timers.namespace(namespace).start().unwrap();
        let mut session = Session::subscribed(&server, variant);
        publish(&server, [message(format!(r#""{}""#, "x".repeat(2 << 20)))]);
        if variant.polls() {
            session.link.send(head("GET", &session.query(), ""));
        }
        // The pings are stuck behind the message, and the client says nothing at all.
        let start = Instant::now();
        while start.elapsed() < 2 * TIMEOUT {
            session.link.0.read_exact(&mut [0; 2048]).unwrap();
            thread::sleep(Duration::from_millis(20));
        }
        let connected = || server.snapshot(1).unwrap().lanes.first().is_some_and(|lane| lane.connected);
        assert!(connected(), "{variant:?}");
        wait_until("the link to time out once it stands still", || !connected());
    });
}

#[test]
fn heartbeats_alone_keep_a_session_open() {
    on_each_variant(|variant| {
        let timers = builder().ping_interval_ms(100).ping_timeout_ms(TIMEOUT.as_millis() as u64);
        let server = timers.namespace(feed()).start().unwrap();
        let (mut session, start) = (Session::subscribed(&server, variant), Instant::now());
        while start.elapsed() < TIMEOUT * 3 / 2 {
            if variant.version == 3 {
                assert_eq!(session.ask("2data"), "3data");
                thread::sleep(Duration::from_millis(100));
            } else {
                assert_eq!(session.recv_raw().unwrap(), "2");
                session.send("3");
            }
        }
        session.expect_nothing_more();
    });
}

#[test]
fn a_session_that_joins_nothing_is_closed_though_it_answers_pings() {
    let server = builder().ping_interval_ms(20).connect_timeout_ms(300).start().unwrap();
    let mut socket = Raw::websocket(server.local_addr(), &WEBSOCKET.query());
    let mut frames = std::iter::repeat_with(|| socket.send_text("3").shown_frame());
    let close = frames.find(|frame| frame.starts_with("<close")).unwrap();
    assert_eq!(close, "<close 1008 no namespace was joined within connectTimeoutMs>");
}

#[test]
fn abandoned_sessions_are_freed() {
    const SESSIONS: usize = 8;
    let timers = builder().ping_interval_ms(100).ping_timeout_ms(TIMEOUT.as_millis() as u64).resume_window_ms(100);
    let server = timers.max_connections(SESSIONS).namespace(feed()).start().unwrap();
    let mut sessions = Vec::from(VARIANTS.map(|variant| Session::open(&server, variant)));
    let [mut posting, mut upgrading, mut fragmented, mut attaching] =
        [POLLING, POLLING, WEBSOCKET, WEBSOCKET].map(|variant| Session::subscribed(&server, variant));
    posting.link.send(head("POST", &posting.query(), "Content-Length: 100\r\n") + "42");
    let _probed = upgrading.probe();
    fragmented.link.send([&frame(TEXT, "42")[..], &frame(FINAL, "[1]")[..7]].concat());
    attaching.send(r#"451-/feed,["e",{"_placeholder":true,"num":0}]"#);
    publish(&server, [message(1)]);
    sessions.extend([posting, upgrading, fragmented, attaching]);

    // Every socket stays open, so only the server's timers can free anything.
    wait_until("the server to hold nothing", || {
        let snapshot = server.snapshot(SESSIONS).unwrap();
        let nobody = snapshot.namespaces.iter().all(|stats| stats.opened == stats.closed && stats.away == 0);
        nobody && snapshot.lanes.is_empty() && snapshot.inbound_bytes + snapshot.outbound_bytes == 0
    });
    wait_until("every place to be free at once", || {
        let mut sockets: Vec<_> = (0..SESSIONS).map(|_| Raw::connect(server.local_addr())).collect();
        sockets.iter_mut().all(|raw| raw.send(head("GET", &WEBSOCKET.query(), UPGRADE)).response().status == 101)
    });
}
