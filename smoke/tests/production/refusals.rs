//! Input that would cost without end gets a quick refusal, in a process of its own so that its memory can be measured.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use serde_json::json;
use streamfence_smoke::{PATIENCE, Peer, PollingPeer, Serve, WsPeer, http};

use crate::compression::{Deflating, OFFER};
use crate::support::*;

const CONFIG: &str = "maxFramePayloadLength: 100000\nmaxHttpContentLength: 100000\nconnectTimeoutMs: 60000
topicPolicies: [{namespace: /feed, topic: news, allowClientPublish: true}]";
/// How much a case may add to the server's peak memory.
const MEMORY_CAP_KIB: u64 = 16 << 10;

/// A server, and a healthy client of it.
struct Watched {
    serve: Serve,
    healthy: WsPeer,
    peak_at_start: Option<u64>,
}

impl Watched {
    fn start() -> Watched {
        let serve = Serve::start(Some(CONFIG));
        let mut watched = Watched { healthy: subscriber(serve.address, "news"), serve, peak_at_start: None };
        watched.assert_unharmed();
        watched.peak_at_start = watched.peak_kib();
        watched
    }

    #[track_caller]
    fn assert_unharmed(&mut self) {
        self.healthy.emit(FEED, "publish", json!({ "topic": "news", "payload": "still here" }));
        assert_eq!(self.healthy.payload(), "still here");
        if let Some((before, now)) = self.peak_at_start.zip(self.peak_kib()) {
            assert!(now < before + MEMORY_CAP_KIB, "memory grew from {before} to {now} KiB");
        }
    }

    fn peak_kib(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.serve.process.id())).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok())
    }
}

#[test]
fn an_oversized_frame_is_refused_at_its_header() {
    let mut watched = Watched::start();
    for length in [100_001, u64::MAX / 2] {
        let mut peer = guest(watched.serve.address);
        peer.socket.get_mut().write_all(&[&[0x81, 0xff][..], &length.to_be_bytes(), &[0; 4]].concat()).unwrap();
        assert!(close_reason(&mut peer).contains("maxFramePayloadLength"));
    }
    watched.assert_unharmed();
}

#[test]
fn fragments_count_together() {
    let mut watched = Watched::start();
    let mut peer = guest(watched.serve.address);
    let fragment = |opcode: u8| [&[opcode, 0xfe][..], &60_000u16.to_be_bytes(), &[0; 4], &[b' '; 60_000]].concat();
    peer.socket.get_mut().write_all(&[fragment(1), fragment(0)].concat()).unwrap();
    assert!(close_reason(&mut peer).contains("maxFramePayloadLength"));
    watched.assert_unharmed();
}

#[test]
fn an_oversized_body_is_refused_before_it_is_sent() {
    let mut watched = Watched::start();
    for framing in ["Content-Length: 9000000000\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nffffffff\r\n"] {
        let sid = PollingPeer::connect(watched.serve.address).sid;
        let request = format!("POST {POLLING}&sid={sid} HTTP/1.1\r\nHost: localhost\r\n{framing}");
        let (status, _, body) = Raw::connect(watched.serve.address).send(request).response();
        assert!(status == 413 && body.contains("maxHttpContentLength"), "{status} {body}");
    }
    watched.assert_unharmed();
}

#[test]
fn an_oversized_head_is_refused_before_its_end() {
    let mut watched = Watched::start();
    let url = format!("http://{}{POLLING}", watched.serve.address);
    assert_eq!(http("GET", &url, &[("Cookie", &"c".repeat(15_000))], "").0, 200);
    let endless = format!("GET {POLLING} HTTP/1.1\r\nCookie: {}", "c".repeat(17_000));
    let (status, _, body) = Raw::connect(watched.serve.address).send(endless).response();
    assert!(status == 431 && body.contains("16"), "{status} {body}");
    watched.assert_unharmed();
}

#[test]
fn a_small_message_that_inflates_hugely_is_refused() {
    let mut watched = Watched::start();
    let mut peer = Deflating::connect(watched.serve.address, OFFER);
    // Flushed blocks can be joined, which is far quicker than compressing 64 MB.
    let block = [&crate::compression::deflate(std::io::repeat(b' ').take(1_000_000))[..], &[0, 0, 0xff, 0xff]].concat();
    let bomb = block.repeat(64);
    assert!(bomb.len() < 100_000);
    peer.send_frame(bomb, true);
    assert!(String::from_utf8_lossy(peer.frame().payload()).contains("maxFramePayloadLength"));
    watched.assert_unharmed();
}

#[test]
fn deep_nesting_is_refused() {
    let mut watched = Watched::start();
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    for packet in [
        format!(r#"42/feed,["publish",{{"topic":"news","payload":{}}}]"#, nested(40_000)),
        format!(r#"42/feed,["publish",{{"topic":"news","payload":{}}}]"#, nested(129)),
        format!(r#"40/feed,{{"deep":{}}}"#, nested(40_000)),
    ] {
        let mut peer = guest(watched.serve.address);
        peer.send(&packet);
        let refusal = peer.socket.read().unwrap();
        assert!(refusal.to_text().unwrap().contains("128"), "{refusal:?}");
    }
    watched.assert_unharmed();
}

#[test]
fn a_request_sent_a_byte_a_second_ends_after_ten() {
    let mut watched = Watched::start();
    let started = Instant::now();
    let mut slow = Raw::connect(watched.serve.address).0.into_inner();
    slow.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let ended = format!("GET {POLLING} HTTP/1.1").bytes().take(PATIENCE.as_secs() as usize).any(|byte| {
        watched.assert_unharmed();
        let answer = slow.write_all(&[byte]).and_then(|()| slow.read(&mut [0; 64]));
        !answer.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
    });
    assert!(ended && started.elapsed() >= Duration::from_secs(9), "ended: {ended} after {:?}", started.elapsed());
}

#[test]
fn attachments_that_never_arrive_end_their_connection() {
    let mut watched = Watched::start();
    let announce = |count: u64| {
        format!(r#"45{count}-/feed,["publish",{{"topic":"news","payload":{{"_placeholder":true,"num":0}}}}]"#)
    };
    let mut absurd = guest(watched.serve.address);
    absurd.send(&announce(4_000_000_000));
    assert!(close_reason(&mut absurd).contains("attachment"));

    let mut talks_on = guest(watched.serve.address);
    talks_on.send(&announce(2));
    talks_on.send_binary(b"one");
    talks_on.send(&announce(2));
    assert!(close_reason(&mut talks_on).contains("attachment"));
    watched.assert_unharmed();
}

#[test]
fn a_client_that_only_answers_pings_cannot_hold_a_packet_open() {
    let server = start(&[NEWS, "pingIntervalMs: 50\npingTimeoutMs: 1000"]);
    let mut peer = WsPeer::connect(server.local_addr());
    peer.join(FEED);
    peer.send(r#"451-/feed,["publish",{"topic":"news","payload":{"_placeholder":true,"num":0}}]"#);
    let started = Instant::now();
    while peer.recv_raw().is_some() && peer.socket.send("3".into()).is_ok() {
        assert!(started.elapsed() < PATIENCE, "the packet is still open");
    }
}

#[test]
fn a_client_that_never_reads_its_replies_is_no_longer_read() {
    let mut watched = Watched::start();
    let request = br#"42/feed,1["subscribe",{"topic":"undeclared"}]"#;
    let frame = [&[0x81, 0x80 | request.len() as u8][..], &[0; 4], request].concat();
    let mut websocket = WsPeer::connect_narrow(watched.serve.address);
    websocket.join(FEED);
    let floods = [
        (websocket.socket.into_inner(), frame),
        (
            Raw::connect(watched.serve.address).0.into_inner(),
            b"OPTIONS /socket.io/ HTTP/1.1\r\nHost: a\r\n\r\n".to_vec(),
        ),
    ];
    for (mut stream, request) in floods {
        stream.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        let burst = request.repeat(1000);
        let stopped = (0..(64 << 20) / burst.len()).any(|_| stream.write_all(&burst).is_err());
        assert!(stopped, "64 MiB of requests were taken");
        watched.assert_unharmed();
    }
}
