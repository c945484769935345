//! HTTP requests and responses.

use proptest::collection::vec;
use proptest::prelude::*;

use super::laws::{self, LIMIT, Request, read_requests};
use super::{bytes, damaged, every_split, seeded};
use crate::protocol::http::{self, Head, MAX_HEAD, Responder};

const POST: &str = "POST / HTTP/1.1\r\nHost: h\r\n";

/// A POST with a length or in chunks, and its body.
fn post() -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    (vec(bytes(), 0..4), any::<bool>(), "(;a=b)?", "(X-Sum: 1\r\n)?").prop_map(
        |(parts, chunked, extension, trailer)| {
            let body = parts.concat();
            if !chunked {
                return ([format!("{POST}content-LENGTH: {}\r\n\r\n", body.len()).as_bytes(), &body].concat(), body);
            }
            let mut request = format!("{POST}Transfer-Encoding: Chunked\r\n\r\n").into_bytes();
            for part in parts.iter().filter(|part| !part.is_empty()) {
                request.extend([format!("{:X}{extension}\r\n", part.len()).as_bytes(), part, b"\r\n"].concat());
            }
            request.extend(format!("0\r\n{trailer}\r\n").bytes());
            (request, body)
        },
    )
}

fn status(request: &str) -> Option<u16> {
    read_requests([request.as_bytes()]).1.map(|refusal| refusal.status)
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn pipelined_requests_are_read_wherever_they_are_cut(posts in vec(post(), 1..3)) {
        let (requests, bodies): (Vec<_>, Vec<_>) = posts.into_iter().unzip();
        let expected = (bodies.into_iter().map(|body| Request { path: "/".into(), token: None, body }).collect(), None);
        for pieces in every_split(&requests.concat()) {
            prop_assert_eq!(&read_requests(pieces), &expected);
        }
    }

    #[test]
    fn a_response_head_is_read_back(status in 200..600u16, length: usize, keep_alive: bool, origin in "[!-~]{1,20}") {
        let mut responder = Responder { keep_alive, ..Responder::default() };
        responder.add("Vary", &origin);
        let (head, mut room) = (responder.head(status, length), [httparse::EMPTY_HEADER; 8]);
        let mut response = httparse::Response::new(&mut room);
        prop_assert_eq!(response.parse(&head), Ok(httparse::Status::Complete(head.len())));
        let header = |name| response.headers.iter().find(|header| header.name == name).map(|header| header.value);
        let length = length.to_string();
        prop_assert_eq!((response.code, header("Vary")), (Some(status), Some(origin.as_bytes())));
        prop_assert_eq!(header("Content-Length"), (status != 204).then_some(length.as_bytes()));
        prop_assert_eq!(header("Connection").is_none(), keep_alive);
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn damaged_requests_keep_the_laws(input in damaged(post().prop_map(|(request, _)| request))) {
        laws::http(&input, 1);
    }
}

#[test]
fn a_body_whose_end_is_in_doubt_is_refused() {
    for headers in [
        "Content-Length:",
        "Content-Length: +1",
        "Content-Length: 1, 1",
        "Content-Length: 0\r\nContent-Length: 1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\r\nab",
        "Transfer-Encoding: chunked\r\n\r\n1\na\r\n0",
    ] {
        assert_eq!(status(&format!("{POST}{headers}\r\n\r\n")), Some(400), "{headers}");
    }
    assert_eq!(status("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"), Some(400));
}

#[test]
fn limits_are_exact() {
    for (extra, head_status, body_status) in [(0, None, None), (1, Some(431), Some(413))] {
        let padding = "x".repeat(MAX_HEAD - POST.len() - "X: \r\n\r\n".len() + extra);
        assert_eq!(status(&format!("{POST}X: {padding}\r\n\r\n")), head_status);
        assert_eq!(status(&format!("{POST}Content-Length: {}\r\n\r\n", LIMIT + extra)), body_status);
        let chunks = format!("1\r\na\r\n{:x}\r\n", LIMIT - 1 + extra);
        assert_eq!(status(&format!("{POST}Transfer-Encoding: chunked\r\n\r\n{chunks}")), body_status);
    }
}

#[test]
fn a_request_names_one_host() {
    assert_eq!(status("GET / HTTP/1.1\r\n\r\n"), Some(400));
    assert_eq!(status("GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n"), Some(400));
    assert_eq!(status("GET / HTTP/1.0\r\n\r\n"), None);
}

#[test]
fn a_target_may_be_a_whole_url() {
    for (target, path) in [("http://h:1/io/?token=t", "/io/"), ("http://h?token=t", "/"), ("/a://b?token=t", "/a://b")]
    {
        let (requests, _) = read_requests([format!("GET {target} HTTP/1.1\r\nHost: h\r\n\r\n").as_bytes()]);
        assert_eq!(requests, [Request { path: path.into(), token: Some("t".into()), body: Vec::new() }]);
    }
}

#[test]
fn a_query_is_decoded_as_browsers_do() {
    let token = |query| http::parameter(query, "token").map(String::from);
    assert_eq!(token("xtoken=1&token2=2&token=a+b%2b%zz%e2%82%AC%").as_deref(), Some("a b+%zz€%"));
    assert_eq!(token("tokens=1"), None);
}

#[test]
fn the_accept_key_is_that_of_rfc_6455() {
    let request = "GET / HTTP/1.1\r\nhost: h\r\nupgrade: WebSocket\r\nconnection: keep-alive, Upgrade\r\n\
        sec-websocket-version: 13\r\nsec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
    let mut room = [httparse::EMPTY_HEADER; 8];
    let head = Head::parse(request.as_bytes(), &mut room).unwrap().unwrap();
    assert_eq!(http::websocket_accept(&head).unwrap(), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}
