//! Which web pages may connect, on both transports.

use streamfence::Server;
use streamfence_smoke::{PollingPeer, http};

use crate::support::*;

/// The status and head of the answer to a page's request.
fn request(server: &Server, method: &str, origin: &str, extra: &str) -> (u16, String) {
    let head = format!("{method} {POLLING} HTTP/1.1\r\nHost: feed.example:9092\r\nOrigin: {origin}\r\n{extra}\r\n");
    let (status, head, _) = Raw::connect(server.local_addr()).send(head).response();
    (status, head)
}

fn allows(server: &Server, origin: &str) -> bool {
    let (status, head) = request(server, "GET", origin, "");
    let upgrade = dial(server.local_addr(), WEBSOCKET, &[("Host", "feed.example:9092"), ("Origin", origin)]);
    assert!(matches!((status, upgrade.err()), (200, None) | (403, Some(403))), "{origin}: {status}");
    assert_eq!(head.contains(&format!("access-control-allow-origin: {origin}\n")), status == 200, "{head}");
    status == 200
}

#[test]
fn the_own_host_and_listed_origins_are_allowed() {
    let origins =
        ["https://feed.example", "http://feed.example:3000", "https://app.example", "https://other.example", "null"];
    for (setting, allowed) in [
        ("", [true, true, false, false, false]),
        ("origin: https://app.example", [true, true, true, false, false]),
        ("origin: ['https://app.example', 'null']", [true, true, true, false, true]),
        ("origin: '*'", [true; 5]),
    ] {
        let server = start(&[NEWS, setting]);
        assert_eq!(origins.map(|origin| allows(&server, origin)), allowed, "{setting}");
    }
}

#[test]
fn a_preflight_allows_the_authorization_header_for_allowed_origins_only() {
    let server = start(&[NEWS, "origin: https://app.example"]);
    let asks = "Access-Control-Request-Method: POST\r\nAccess-Control-Request-Headers: authorization\r\n";
    let (status, head) = request(&server, "OPTIONS", "https://app.example", asks);
    assert_eq!(status, 204);
    let allowed = head.lines().find_map(|line| line.strip_prefix("access-control-allow-headers:"));
    assert!(allowed.is_some_and(|headers| headers.contains("authorization")), "{head}");
    assert!(!request(&server, "OPTIONS", "https://other.example", asks).1.contains("access-control"));
}

#[test]
fn without_cors_no_headers_are_sent_and_foreign_origins_are_still_refused() {
    let server = start(&[NEWS, "enableCors: false"]);
    let (status, head) = request(&server, "GET", "https://feed.example", "");
    assert!(status == 200 && !head.contains("access-control"), "{head}");
    assert_eq!(request(&server, "GET", "https://other.example", "").0, 403);
}

#[test]
fn a_foreign_page_cannot_use_an_open_session() {
    let server = start(&[NEWS]);
    let peer = PollingPeer::connect(server.local_addr());
    assert_eq!(http("POST", &peer.url, &[("Origin", "https://other.example")], "40/feed,").0, 403);
    let upgrade =
        dial(server.local_addr(), &format!("{WEBSOCKET}&sid={}", peer.sid), &[("Origin", "https://other.example")]);
    assert_eq!(upgrade.err(), Some(403));
}
