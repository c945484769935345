//! JSON Web Tokens, signed here by ring, which shares no code with the server's verifier.

use std::time::UNIX_EPOCH;

use data_encoding::BASE64URL_NOPAD;
use rcgen::{KeyPair, SigningKey};
use rustls::crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256;
use rustls::crypto::tls13::OkmBlock;
use serde_json::{Value, json};
use streamfence_smoke::{Peer, WsPeer, wait_until};

use crate::support::*;

const SECRET: &str = "s3cret-of-thirty-two-characters!";
const HMAC: &str = "authMode: TOKEN\njwt: {secret: s3cret-of-thirty-two-characters!}";
const TOPICS: &str = "
topicPolicies:
  - {namespace: /feed, topics: [news, 'prices.*']}
  - {namespace: /feed, topic: jobs, deliveryMode: AT_LEAST_ONCE, maxRetries: 1, ackTimeoutMs: 60000}
  - {namespace: /admin, topic: news}
";

fn token(header: Value, claims: Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let signed = [header, claims].map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&sign(signed.as_bytes())))
}

fn hs256(secret: &str, claims: Value) -> String {
    let hmac = TLS13_AES_128_GCM_SHA256.tls13().unwrap().hkdf_provider;
    token(json!({ "alg": "HS256" }), claims, |bytes| {
        hmac.hmac_sign(&OkmBlock::new(secret.as_bytes()), bytes).as_ref().into()
    })
}

/// A token for `sub` that expires in so many seconds.
fn expiring(sub: &str, seconds: f64) -> String {
    hs256(SECRET, json!({ "sub": sub, "exp": UNIX_EPOCH.elapsed().unwrap().as_secs_f64() + seconds }))
}

/// Connects as alice and subscribes, with a token that is about to expire. A slow machine gets a longer one.
fn subscribed_briefly(server: &streamfence::Server, topic: &str) -> (WsPeer, Value) {
    let attempt = |seconds| {
        let mut peer = WsPeer::connect(server.local_addr());
        peer.send(&format!("40/feed,{}", json!({ "token": expiring("alice", seconds) })));
        let pid = peer.recv_json().get("pid")?.clone();
        (peer.subscribe(topic) == "subscribed").then_some((peer, pid))
    };
    [1.5, 5.0, 20.0].into_iter().find_map(attempt).expect("a subscription")
}

#[test]
fn only_a_token_that_is_signed_current_and_meant_for_this_server_is_admitted() {
    let jwt = format!("authMode: TOKEN\njwt: {{secret: '{SECRET}', issuer: login, audience: feed}}");
    let server = start(&[&jwt, TOPICS]);
    let with = |secret, claim: &str, value: Value| {
        let mut claims = json!({ "sub": "alice", "iss": "login", "aud": "feed" });
        claims[claim] = value;
        try_token(&server, &hs256(secret, claims))
    };
    assert_eq!(with(SECRET, "exp", json!(1e10)), "admitted");
    assert_eq!(with(SECRET, "exp", json!(1e9)), "TOKEN_EXPIRED");
    assert_eq!(with("another secret", "exp", json!(1e9)), "AUTH_REJECTED");
    assert_eq!(with(SECRET, "iss", json!("other")), "AUTH_REJECTED");
    assert_eq!(with(SECRET, "aud", json!("other")), "AUTH_REJECTED");
    assert_eq!(with(SECRET, "nbf", json!(1e10)), "AUTH_REJECTED");
    let unsigned =
        token(json!({ "alg": "none" }), json!({ "sub": "alice", "iss": "login", "aud": "feed" }), |_| vec![]);
    assert_eq!(try_token(&server, &unsigned), "AUTH_REJECTED");
}

#[test]
fn a_topics_claim_limits_topics_and_namespaces() {
    let server = start(&[HMAC, TOPICS]);
    let token = hs256(SECRET, json!({ "sub": "alice", "topics": { "/feed": ["prices.*"] } }));
    let mut peer = member(&server, &token);
    assert_eq!([peer.subscribe("prices.eu"), peer.subscribe("news")], ["subscribed", "AUTH_REJECTED"]);
    peer.send(&format!("40/admin,{}", json!({ "token": token })));
    assert_eq!(peer.outcome(), "AUTH_REJECTED");
}

#[test]
fn at_exp_the_transport_closes_and_the_lane_waits_for_a_fresh_token() {
    let server = start(&[HMAC, TOPICS]);
    let (mut peer, pid) = subscribed_briefly(&server, "jobs");
    let last = peer.recv_to_end();
    assert!(!last.iter().any(|packet| packet == "1" || packet.starts_with("41")), "clients would not return: {last:?}");
    publish(&server, "jobs", "later");

    let mut peer = WsPeer::connect(server.local_addr());
    assert_eq!(peer.enter(json!({ "pid": pid, "token": expiring("alice", -1.0) })), "TOKEN_EXPIRED");
    let mut peer = WsPeer::connect(server.local_addr());
    assert_eq!(peer.enter(json!({ "pid": pid, "token": expiring("alice", 3600.0) })), "admitted");
    assert_eq!(peer.payload(), "later");
}

#[test]
fn authenticate_extends_a_session_for_the_same_principal_only() {
    let server = start(&[HMAC, TOPICS]);
    let (mut renewed, _) = subscribed_briefly(&server, "news");
    assert_eq!(renewed.ask("authenticate", json!({ "token": expiring("alice", 3600.0) })), "authenticated");
    let (mut swapped, _) = subscribed_briefly(&server, "news");
    assert_ne!(swapped.ask("authenticate", json!({ "token": expiring("bob", 3600.0) })), "authenticated");
    swapped.recv_to_end();
    publish(&server, "news", "after the first exp");
    assert_eq!(renewed.payload(), "after the first exp");
}

#[test]
fn a_token_given_with_one_request_expires_too() {
    let server = start(&[HMAC, TOPICS]);
    let mut peer = member(&server, &hs256(SECRET, json!({ "sub": "alice", "topics": { "/feed": ["prices.*"] } })));
    assert_eq!(peer.ask("subscribe", json!({ "topic": "news", "token": expiring("alice", 2.0) })), "subscribed");
    assert!(!peer.recv_to_end().contains(&"2".to_owned()), "it lasted until a ping");
}

#[test]
fn the_limiter_spares_signed_tokens_and_does_not_count_expired_ones() {
    let server = start(&[HMAC, TOPICS, "authRejectMaxPerWindow: 1"]);
    for _ in 0..3 {
        assert_eq!(try_token(&server, &expiring("alice", -1.0)), "TOKEN_EXPIRED");
    }
    assert_eq!([try_token(&server, "wrong"), try_token(&server, "wrong")], ["AUTH_REJECTED", "closed"]);
    assert_eq!(try_token(&server, &expiring("alice", -1.0)), "TOKEN_EXPIRED");
    assert_eq!(try_token(&server, &expiring("alice", 3600.0)), "admitted");
}

#[test]
fn an_rsa_key_is_read_from_a_public_key_or_a_certificate() {
    let key = KeyPair::from_pem_and_sign_algo(include_str!("keys/rsa-pkcs8.pem"), &rcgen::PKCS_RSA_SHA256).unwrap();
    let signed = token(json!({ "alg": "RS256" }), json!({ "sub": "alice" }), |bytes| key.sign(bytes).unwrap());
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("key.pem");
    let from_notepad = format!("\u{feff}{}", key.public_key_pem().replace('\n', "\r\n"));
    for pem in [&key.public_key_pem(), &from_notepad, include_str!("keys/rsa-cert.pem")] {
        replace(&path, pem);
        let server = start(&[&format!("authMode: TOKEN\njwt: {}", json!({ "publicKeyPemPath": path })), TOPICS]);
        assert_eq!(try_token(&server, &signed), "admitted");
    }
}

#[test]
fn a_key_set_is_rotated_on_disk_while_clients_stay() {
    let [old, new] = ["old", "new"].map(|kid| {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let jwk =
            json!({ "kty": "OKP", "crv": "Ed25519", "kid": kid, "x": BASE64URL_NOPAD.encode(key.public_key_raw()) });
        let signed =
            token(json!({ "alg": "EdDSA", "kid": kid }), json!({ "sub": "alice" }), |bytes| key.sign(bytes).unwrap());
        (json!({ "keys": [jwk] }).to_string(), signed)
    });
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("keys.json");
    let yaml = format!("authMode: TOKEN\njwt: {}", json!({ "jwksPath": path }));
    let missing = builder(&[&yaml, TOPICS]).start().unwrap_err().to_string();
    assert!(missing.contains("jwt.jwksPath") && missing.contains("keys.json"), "{missing}");

    replace(&path, &old.0);
    let server = start(&[&yaml, TOPICS, "authRejectMaxPerWindow: 100000"]);
    let mut peer = member(&server, &old.1);
    assert_eq!([peer.subscribe("news"), try_token(&server, &new.1)], ["subscribed", "AUTH_REJECTED"]);
    replace(&path, &new.0);
    wait_until("the new key", || try_token(&server, &new.1) == "admitted");
    assert_eq!(try_token(&server, &old.1), "AUTH_REJECTED");
    publish(&server, "news", 1);
    assert_eq!(peer.payload(), 1);
}
