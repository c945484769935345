//! WebSocket frames and compression.

use proptest::collection::vec;
use proptest::prelude::*;
use tungstenite::protocol::Role;
use tungstenite::protocol::frame::FrameHeader;

use super::laws::{self, Frame, LIMIT, read_frames};
use super::{bytes, damaged, every_split, seeded, text};
use crate::protocol::websocket::{self, Closing, code};

const FINAL: u8 = 0x80;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = FINAL | 8;
const PING: u8 = FINAL | 9;

/// A client's frame, whose first byte may be anything.
fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let (mask, mut frame) = ([0x37, 0xfa, 0x21, 0x3d], Vec::new());
    FrameHeader { mask: Some(mask), ..FrameHeader::default() }.format(payload.len() as u64, &mut frame).unwrap();
    frame[0] = first;
    frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    frame
}

/// A message in fragments with pings between them, and what a reader must make of it.
fn message() -> impl Strategy<Value = (Vec<u8>, Vec<Frame>)> {
    let content = prop_oneof![
        text().prop_map(|text| (TEXT, text.clone().into_bytes(), Frame::Text(text))),
        vec(any::<u8>(), 0..140).prop_map(|bytes| (BINARY, bytes.clone(), Frame::Binary(bytes))),
    ];
    let cuts = vec((0..9usize, proptest::option::of(bytes())), 0..3);
    (content, cuts).prop_map(|((mut opcode, payload, whole), cuts)| {
        let (mut input, mut expected, mut rest) = (Vec::new(), Vec::new(), &payload[..]);
        for (length, ping) in cuts {
            input.extend(frame(std::mem::take(&mut opcode), rest.split_off(..length.min(rest.len())).unwrap()));
            input.extend(ping.iter().flat_map(|ping| frame(PING, ping)));
            expected.extend(ping.map(Frame::Ping));
        }
        input.extend(frame(FINAL | opcode, rest));
        expected.push(whole);
        (input, expected)
    })
}

fn verdict(frames: &[Vec<u8>], deflate: bool) -> Option<u16> {
    read_frames([&frames.concat()[..]], deflate).1.map(|closing| closing.code)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn messages_are_read_wherever_they_are_cut(messages in vec(message(), 1..3)) {
        let (input, expected): (Vec<_>, Vec<_>) = messages.into_iter().unzip();
        let expected = (expected.concat(), None);
        for pieces in every_split(&input.concat()) {
            prop_assert_eq!(&read_frames(pieces, false), &expected);
        }
    }

    #[test]
    fn another_library_reads_what_we_write(text in text(), size in prop_oneof![123..129usize, 65_533..65_539usize]) {
        let (mut out, bytes) = (Vec::new(), vec![7; size]);
        websocket::push_text(&mut out, &text, false);
        websocket::push_pong(&mut out, b"pong");
        websocket::push_binary(&mut out, &[&bytes[..1], &bytes[1..]]);
        prop_assert_eq!(laws::read_with_tungstenite(&out, Role::Client), [Frame::Text(text), Frame::Binary(bytes)]);
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn damaged_frames_keep_the_laws(input in damaged(message().prop_map(|(input, _)| input))) {
        laws::websocket(&input, 1);
    }
}

#[test]
fn only_the_close_codes_that_may_be_sent_are_echoed() {
    let answer = |code: u16| verdict(&[frame(CLOSE, &code.to_be_bytes())], false);
    [1000, 1003, 1007, 1014, 3000, 4999].into_iter().for_each(|code| assert_eq!(answer(code), Some(code)));
    for bad in [0, 999, 1004, 1005, 1006, 1015, 2999, 5000] {
        assert_eq!(answer(bad), Some(code::PROTOCOL), "{bad}");
    }
}

#[test]
fn a_long_reason_is_cut_between_characters() {
    let mut out = Vec::new();
    websocket::push_close(&mut out, Closing::protocol("é".repeat(70).leak()));
    assert_eq!((&out[..4], str::from_utf8(&out[4..])), (&[CLOSE, 124, 3, 0xea][..], Ok(&*"é".repeat(61))));
}

#[test]
fn the_limit_counts_all_fragments() {
    let with_last = |size| verdict(&[frame(BINARY, &[0; LIMIT - 1]), frame(FINAL, &vec![0; size])], false);
    assert_eq!((with_last(1), with_last(2)), (None, Some(code::TOO_BIG)));
}

#[cfg(feature = "deflate")]
mod compression {
    use flate2::{Compress, Compression, FlushCompress};

    use super::*;
    use crate::protocol::deflate::{self, InflateError};

    const COMPRESSED: u8 = 0x40;

    fn pack(plain: &[u8], level: u32, flush: FlushCompress) -> Vec<u8> {
        let mut packed = Vec::with_capacity(2 * plain.len() + 64);
        Compress::new(Compression::new(level), false).compress_vec(plain, &mut packed, flush).unwrap();
        packed.strip_suffix(&[0, 0, 0xff, 0xff]).unwrap_or(&packed).to_vec()
    }

    fn plain() -> impl Strategy<Value = Vec<u8>> {
        (bytes(), 0..150usize).prop_map(|(unit, times)| unit.repeat(times))
    }

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn a_compressed_message_may_be_cut_into_fragments_anywhere(plain in plain(), level in 1..10u32) {
            let (packed, expected) = (pack(&plain, level, FlushCompress::Sync), (vec![Frame::Binary(plain)], None));
            for (first, last) in (0..=packed.len()).map(|at| packed.split_at(at)) {
                let input = [frame(COMPRESSED | BINARY, first), frame(FINAL, last)].concat();
                prop_assert_eq!(&read_frames([&input[..]], true), &expected);
            }
        }

        #[test]
        fn damaged_data_keeps_the_laws(
            input in damaged(plain().prop_map(|plain| pack(&plain, 6, FlushCompress::Sync))),
            plain in plain(),
        ) {
            laws::compression(&input);
            laws::compression(&plain.repeat(3));
        }
    }

    #[test]
    fn a_message_may_have_final_blocks() {
        let (last, open) = (pack(b"ab", 6, FlushCompress::Finish), pack(b"cd", 6, FlushCompress::Sync));
        let inflate = |parts: &[&[u8]]| deflate::inflate(&parts.concat(), LIMIT).map(String::from_utf8);
        assert_eq!(inflate(&[&last]), Ok(Ok("ab".into())));
        assert_eq!(inflate(&[&last, &[0]]), Ok(Ok("ab".into())));
        assert_eq!(inflate(&[&last, &last, &open]), Ok(Ok("ababcd".into())));
        assert_eq!(inflate(&[&last.repeat(100)]), Err(InflateError::Corrupt));
    }

    #[test]
    fn a_message_that_is_cut_short_is_refused() {
        for level in [0, 6] {
            let packed = pack(b"a message that must arrive whole", level, FlushCompress::Sync);
            for length in 2..packed.len() - 1 {
                assert_eq!(deflate::inflate(&packed[..length], LIMIT), Err(InflateError::Corrupt), "{length}");
            }
        }
    }

    #[test]
    fn the_limit_is_on_the_inflated_size() {
        for level in [0, 9] {
            let sized = |size| frame(FINAL | COMPRESSED | BINARY, &pack(&vec![7; size], level, FlushCompress::Sync));
            assert_eq!(verdict(&[sized(LIMIT)], true), None);
            assert_eq!(verdict(&[sized(LIMIT + 1)], true), Some(code::TOO_BIG));
        }
    }

    #[test]
    fn only_a_first_frame_may_be_marked_as_compressed() {
        assert_eq!(verdict(&[frame(COMPRESSED | PING, &[])], true), Some(code::PROTOCOL));
        let fragments = [frame(COMPRESSED | TEXT, &[]), frame(FINAL | COMPRESSED, &[0])];
        assert_eq!(verdict(&fragments, true), Some(code::PROTOCOL));
    }

    #[test]
    fn the_first_offer_that_can_be_honoured_is_accepted() {
        const REPLY: &str = "permessage-deflate; server_no_context_takeover; client_no_context_takeover";
        for (parameters, addition) in [
            ("", Some("")),
            ("; client_max_window_bits", Some("")),
            (r#" ; client_max_window_bits = "9""#, Some("")),
            ("; server_max_window_bits=15", Some("; server_max_window_bits=15")),
            ("; server_max_window_bits=10, permessage-deflate", Some("")),
            ("; server_max_window_bits=10", None),
            ("; server_max_window_bits", None),
            ("; client_max_window_bits=08", None),
            ("; server_no_context_takeover=1", None),
            ("; client_max_window_bits; client_max_window_bits", None),
            ("; unknown", None),
        ] {
            let offer = format!("x-other, permessage-deflate{parameters}");
            let expected = addition.map(|addition| format!("{REPLY}{addition}"));
            assert_eq!(deflate::negotiate([&*offer].into_iter()), expected, "{offer}");
        }
    }
}
