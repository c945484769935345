//! permessage-deflate.

use std::io::{Read, Write};
use std::net::SocketAddr;

use flate2::Compression;
use flate2::write::{DeflateDecoder, DeflateEncoder};
use streamfence::Message;
use streamfence_smoke::Peer;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameSocket};

use crate::support::*;

/// What browsers offer.
pub const OFFER: &str = "permessage-deflate; client_max_window_bits";
/// The end of a flushed deflate block, which a message leaves out.
const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

/// A client of `/feed` that offers compression, which tungstenite's own cannot read.
pub struct Deflating {
    frames: FrameSocket<std::net::TcpStream>,
    /// The extension that the server agreed to.
    agreed: Option<String>,
}

impl Deflating {
    pub fn connect(address: SocketAddr, offer: &str) -> Deflating {
        let mut raw = Raw::connect(address);
        let (status, head, _) = raw
            .send(format!(
                "GET {WEBSOCKET} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            ))
            .send("Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n")
            .send(format!("Sec-WebSocket-Extensions: {offer}\r\n\r\n"))
            .response();
        assert_eq!(status, 101);
        let agreed = head.lines().find_map(|line| line.strip_prefix("sec-websocket-extensions: ")).map(str::to_owned);
        let early = raw.0.buffer().to_vec();
        let mut peer = Deflating { frames: FrameSocket::from_partially_read(raw.0.into_inner(), early), agreed };
        peer.recv();
        peer.join(FEED);
        peer
    }

    pub fn send_deflated(&mut self, text: impl Read) {
        self.send_frame(deflate(text), true);
    }

    pub fn send_frame(&mut self, payload: Vec<u8>, deflated: bool) {
        let mut frame = Frame::message(payload, OpCode::Data(Data::Text), true);
        (frame.header_mut().rsv1, frame.header_mut().mask) = (deflated, Some([0; 4]));
        self.frames.send(frame).unwrap();
    }

    pub fn frame(&mut self) -> Frame {
        self.frames.read(None).unwrap().expect("a frame")
    }
}

impl Peer for Deflating {
    fn send(&mut self, packet: &str) {
        self.send_frame(packet.into(), false);
    }

    fn recv_raw(&mut self) -> Option<String> {
        Some(self.frame())
            .filter(|frame| frame.header().opcode != OpCode::Control(Control::Close))
            .map(|frame| text(&frame))
    }
}

pub fn deflate(mut text: impl Read) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    std::io::copy(&mut text, &mut encoder).unwrap();
    encoder.flush().unwrap();
    encoder.get_ref().strip_suffix(&TAIL).unwrap().to_vec()
}

/// Inflates with no memory of earlier messages.
fn text(frame: &Frame) -> String {
    if !frame.header().rsv1 {
        return frame.to_text().unwrap().into();
    }
    let mut decoder = DeflateDecoder::new(Vec::new());
    decoder.write_all(&[frame.payload(), &TAIL].concat()).unwrap();
    decoder.flush().unwrap();
    String::from_utf8(decoder.get_ref().clone()).unwrap()
}

#[test]
fn large_text_is_compressed_alike_for_all_who_offer_it() {
    let server = start(&[NEWS]);
    let [mut early, mut late] = [(); 2].map(|()| Deflating::connect(server.local_addr(), OFFER));
    assert!(early.agreed.as_ref().is_some_and(|terms| terms.contains("server_no_context_takeover")));
    let large = "to and fro ".repeat(1000);
    early.subscribe("news");
    publish(&server, "news", &*large);
    assert_eq!(early.payload(), large);

    late.subscribe("news");
    let mut plain = subscriber(server.local_addr(), "news");
    publish(&server, "news", &*large);
    let frame = early.frame();
    assert!(frame.header().rsv1 && frame.payload().len() < 1000);
    assert_eq!(frame, late.frame());
    assert_eq!(text(&frame), plain.recv());
}

#[test]
fn small_messages_and_binary_go_as_they_are() {
    let server = start(&[NEWS]);
    let mut peer = Deflating::connect(server.local_addr(), OFFER);
    peer.subscribe("news");
    publish(&server, "news", "small");
    server.publish_message(&Message::bytes(FEED, "news", [0; 10_000])).unwrap();
    let frames = [(); 3].map(|()| peer.frame());
    assert!(frames.iter().all(|frame| !frame.header().rsv1));
    assert_eq!(frames[2].payload(), [0; 10_000]);
}

#[test]
fn a_client_may_compress_what_it_sends() {
    let server = start(&[NEWS]);
    let mut peer = Deflating::connect(server.local_addr(), OFFER);
    for _ in 0..2 {
        peer.send_deflated(&br#"42/feed,["subscribe",{"topic":"news"}]"#[..]);
        assert_eq!(peer.outcome(), "subscribed");
    }
}

#[test]
fn nothing_is_compressed_when_it_is_off_or_the_offer_is_unknown() {
    for (setting, offer) in [("compressionEnabled: false", OFFER), ("", "x-webkit-deflate-frame")] {
        let server = start(&[NEWS, setting]);
        let mut peer = Deflating::connect(server.local_addr(), offer);
        assert_eq!(peer.agreed, None);
        peer.subscribe("news");
        publish(&server, "news", "x".repeat(10_000));
        assert!(!peer.frame().header().rsv1);
    }
}
