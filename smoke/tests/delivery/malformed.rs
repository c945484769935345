//! Bad input costs its sender an error or its connection, and nobody else anything.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::json;
use streamfence::Server;
use streamfence_smoke::{PATIENCE, Peer, PollingPeer, WsPeer, http};

use crate::support::*;

/// Runs `abuse` on a server beside a good client, which must not notice.
fn beside_a_good_client(abuse: impl FnOnce(&Rig)) {
    let builder = Server::builder().max_frame_payload_length(10_000).max_http_content_length(10_000);
    let rig = Rig::with(builder.namespace(reliable(1).allow_client_publish(true)));
    let mut good = rig.subscriber(TOPIC);
    abuse(&rig);
    rig.send(0..1);
    good.expect(&[Got(0)]);
}

fn joined(rig: &Rig) -> WsPeer {
    let mut peer = WsPeer::connect(rig.local_addr());
    peer.join(NS);
    peer
}

#[test]
fn a_bad_request_gets_an_error_and_the_connection_goes_on() {
    beside_a_good_client(|rig| {
        let mut peer = joined(rig);
        for (event, body) in [
            ("subscribe", json!(null)),
            ("subscribe", json!({})),
            ("subscribe", json!({ "topic": 7 })),
            ("subscribe", json!({ "topic": TOPIC, "window": 0 })),
            ("subscribe", json!({ "topic": TOPIC, "window": -1 })),
            ("subscribe", json!({ "topic": TOPIC, "consumer": [] })),
            ("unsubscribe", json!([])),
            ("ack", json!({ "topic": TOPIC })),
            ("control", json!({ "topic": TOPIC, "action": "explode" })),
            ("publish", json!({ "payload": 1 })),
            ("authenticate", json!({})),
        ] {
            peer.emit(NS, event, body.clone());
            let answer = peer.recv_json();
            assert_eq!((&answer[0], &answer[1]["code"]), (&json!("error"), &json!("BAD_REQUEST")), "{event} {body}");
        }
        peer.emit(NS, "subscribe", json!({ "topic": TOPIC, "window": null, "future": true }));
        assert_eq!(peer.recv_json()[0], "subscribed");
        for id in ["", "nonsense", "0-0", "ffffffffffffffff-18446744073709551615"] {
            peer.emit(NS, "ack", json!({ "topic": TOPIC, "messageId": id, "cumulative": true }));
        }
        peer.emit(NS, "unsubscribe", json!({ "topic": TOPIC }));
        assert_eq!(peer.recv_json()[0], "unsubscribed");
    });
}

#[test]
fn a_bad_packet_closes_its_connection() {
    beside_a_good_client(|rig| {
        let too_long = format!(r#"42/feed,["e","{}"]"#, "x".repeat(10_000));
        let packets = ["", "9", "4", "49", "42/feed,", "42/feed,{}", "42/feed,[]", r#"42/feed,["e""#, "45x-/feed,[]"];
        for packet in packets.into_iter().chain([too_long.as_str()]) {
            let mut peer = joined(rig);
            peer.send(packet);
            peer.recv_to_end();

            let mut peer = PollingPeer::connect(rig.local_addr());
            peer.join(NS);
            if !packet.is_empty() {
                http("POST", &peer.url, &[], packet);
                peer.recv_to_end();
            }
        }
    });
}

#[test]
fn a_bad_frame_closes_its_connection() {
    beside_a_good_client(|rig| {
        let unmasked: &[u8] = &[0x81, 1, b'3'];
        let not_utf8 = &[0x81, 0x82, 0, 0, 0, 0, b'4', 0xff];
        let unknown_opcode = &[0x83, 0x80, 0, 0, 0, 0];
        let lone_continuation = &[0x80, 0x80, 0, 0, 0, 0];
        let endless = &[0x82, 0xff, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];
        let unannounced_binary = &[0x82, 0x81, 0, 0, 0, 0, 1];
        for frame in [unmasked, not_utf8, unknown_opcode, lone_continuation, endless, unannounced_binary] {
            let mut peer = joined(rig);
            peer.socket.get_mut().write_all(frame).unwrap();
            assert_eq!(peer.recv_to_end(), [""; 0], "{frame:?}");
        }
    });
}

#[test]
fn bad_http_gets_a_client_error() {
    beside_a_good_client(|rig| {
        let huge_head = format!("GET /socket.io/ HTTP/1.1\r\nX: {}", "x".repeat(17_000));
        for request in [
            "\x16\x03\x01\x02\x00 a TLS hello\r\n\r\n",
            "GET\r\n\r\n",
            "GET /elsewhere HTTP/1.1\r\nHost: x\r\n\r\n",
            "GET /socket.io/?EIO=9&transport=polling HTTP/1.1\r\nHost: x\r\n\r\n",
            "GET /socket.io/?EIO=4&transport=websocket HTTP/1.1\r\nHost: x\r\n\r\n",
            "GET /socket.io/?EIO=4&transport=polling&sid=%ff HTTP/1.1\r\nHost: x\r\n\r\n",
            "POST /socket.io/?EIO=4&transport=polling HTTP/1.1\r\nHost: x\r\nContent-Length: -1\r\n\r\n",
            &huge_head,
        ] {
            let mut stream = TcpStream::connect(rig.local_addr()).unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            let mut status = [0; 10];
            stream.read_exact(&mut status).unwrap();
            assert_eq!(&status, b"HTTP/1.1 4", "{request:.80?}");
            let _ = stream.shutdown(Shutdown::Both);
        }
    });
}
