//! TLS: the forms of keys, versions, reloading and backpressure.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, RootCertStore, SupportedProtocolVersion};
use serde_json::{Value, json};
use streamfence::client::{Client, ClientBuilder, Event, Transport};
use streamfence::{Server, StartError};
use streamfence_smoke::{PATIENCE, Serve, wait_until};
use tempfile::TempDir;

use crate::support::*;

const RSA_CERT: &str = include_str!("keys/rsa-cert.pem");
const RSA_KEY: &str = include_str!("keys/rsa-pkcs8.pem");
const RSA_ENCRYPTED: &str = include_str!("keys/rsa-encrypted.pem");
const EC_CERT: &str = include_str!("keys/ec-cert.pem");
const EC_KEY: &str = include_str!("keys/ec-sec1.pem");

/// A certificate and a key on disk.
struct Pair(TempDir);

impl Pair {
    fn new(chain: &str, key: &str) -> Pair {
        let pair = Pair(tempfile::tempdir().unwrap());
        pair.write("chain.pem", chain);
        pair.write("key.pem", key);
        pair
    }

    fn write(&self, name: &str, text: &str) {
        replace(&self.0.path().join(name), text);
    }

    /// A configuration that serves the pair, with more keys for `tls`.
    fn yaml(&self, mut tls: Value) -> String {
        tls["certChainPemPath"] = json!(self.0.path().join("chain.pem"));
        tls["privateKeyPemPath"] = json!(self.0.path().join("key.pem"));
        let topic = "{namespace: /feed, topic: news, overflowAction: DROP_OLDEST, maxQueuedBytesPerClient: 2000000}";
        format!("transportMode: WSS\ntls: {tls}\ntopicPolicies: [{topic}]")
    }

    fn serve(&self, tls: Value) -> Result<Server, StartError> {
        builder(&[&self.yaml(tls)]).start()
    }
}

/// Whether a client that trusts only `root` completes a handshake.
fn shakes_hands(address: std::net::SocketAddr, root: &str, version: &'static SupportedProtocolVersion) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "the server uses ring too")]
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots);
    let mut tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), address.ip().into()).unwrap();
    tls.complete_io(Raw::connect(address).0.get_mut()).is_ok()
}

fn client(address: std::net::SocketAddr, root: &str) -> ClientBuilder {
    Client::builder(format!("https://{address}/feed")).ca_pem(root).reconnect(false).timeout(PATIENCE)
}

fn subscribed(builder: ClientBuilder) -> Client {
    let mut client = builder.connect().unwrap();
    client.subscribe("news").unwrap();
    client
}

#[track_caller]
fn payload(client: &mut Client) -> Value {
    match client.recv_timeout(PATIENCE).unwrap() {
        Some(Event::Message(message)) => message.payload.parse().unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn keys_are_read_in_the_forms_that_people_have() {
    let from_notepad = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let bundle = format!("Bag Attributes\n{RSA_CERT}{RSA_ENCRYPTED}\n\n");
    let ed = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let ed_cert = CertificateParams::new(["127.0.0.1".into()]).unwrap().self_signed(&ed).unwrap().pem();
    let forms = [
        ("PKCS#8", RSA_CERT, RSA_CERT, RSA_KEY),
        ("PKCS#1", RSA_CERT, RSA_CERT, include_str!("keys/rsa-pkcs1.pem")),
        ("SEC1 after its parameters", EC_CERT, EC_CERT, EC_KEY),
        ("Ed25519", &ed_cert, &ed_cert, &ed.serialize_pem()),
        ("encrypted", RSA_CERT, RSA_CERT, RSA_ENCRYPTED),
        ("one file for both", RSA_CERT, &bundle, &bundle),
        ("BOM and CRLF", EC_CERT, &from_notepad(EC_CERT), &from_notepad(EC_KEY)),
        ("encrypted, BOM and CRLF", RSA_CERT, RSA_CERT, &from_notepad(RSA_ENCRYPTED)),
    ];
    for (form, root, chain, key) in forms {
        let server = Pair::new(chain, key).serve(json!({ "privateKeyPassword": "s3cret-password" }));
        assert!(shakes_hands(server.expect(form).local_addr(), root, &TLS13), "{form}");
    }
}

#[test]
fn a_pair_that_cannot_serve_stops_the_start_with_its_cause() {
    let (right, wrong) = (Some("s3cret-password"), Some("s3cret-guess"));
    let faults = [
        (RSA_CERT, EC_KEY, None, "key.pem", "does not match"),
        (RSA_KEY, RSA_KEY, None, "chain.pem", "no certificate"),
        (&RSA_CERT[..200], RSA_KEY, None, "chain.pem", "cut short"),
        (RSA_CERT, RSA_CERT, None, "key.pem", "no whole private key"),
        (RSA_CERT, RSA_ENCRYPTED, None, "key.pem", "privateKeyPassword is not set"),
        (RSA_CERT, RSA_ENCRYPTED, wrong, "key.pem", "does not decrypt"),
        (EC_CERT, include_str!("keys/ec-legacy-encrypted.pem"), right, "key.pem", "openssl pkcs8"),
        (EC_CERT, include_str!("keys/ec-pbes1.pem"), right, "key.pem", "openssl pkcs8"),
    ];
    for (chain, key, password, file, cause) in faults {
        let error = Pair::new(chain, key).serve(json!({ "privateKeyPassword": password })).unwrap_err().to_string();
        assert!(error.contains(file) && error.contains(cause) && !error.contains("s3cret"), "{cause}: {error}");
    }
}

#[test]
fn the_whole_chain_is_sent() {
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    };
    let root = CertifiedIssuer::self_signed(authority("root"), KeyPair::generate().unwrap()).unwrap();
    let middle = CertifiedIssuer::signed_by(authority("middle"), KeyPair::generate().unwrap(), &root).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &middle).unwrap();
    for (chain, trusted) in [(leaf.pem() + &middle.pem(), true), (leaf.pem(), false)] {
        let server = Pair::new(&chain, &key.serialize_pem()).serve(json!({})).unwrap();
        assert_eq!(shakes_hands(server.local_addr(), &root.pem(), &TLS13), trusted);
    }
}

#[test]
fn protocol_is_the_lowest_version_allowed() {
    for (protocol, allowed) in [("TLSv1.2", [true, true]), ("TLSv1.3", [false, true])] {
        let server = Pair::new(EC_CERT, EC_KEY).serve(json!({ "protocol": protocol })).unwrap();
        assert_eq!([&TLS12, &TLS13].map(|version| shakes_hands(server.local_addr(), EC_CERT, version)), allowed);
    }
}

#[test]
fn large_messages_cross_on_both_transports_after_a_client_spoke_in_the_clear() {
    let server = Pair::new(EC_CERT, EC_KEY).serve(json!({})).unwrap();
    let mut clear = Raw::connect(server.local_addr());
    clear.send(format!("GET {POLLING} HTTP/1.1\r\nHost: localhost\r\n\r\n"));
    let mut answer = Vec::new();
    let _ = std::io::Read::read_to_end(&mut clear.0, &mut answer);
    assert!(!String::from_utf8_lossy(&answer).contains("sid"));

    let large = "0123456789".repeat(100_000);
    let transports = [Transport::WebSocket, Transport::Polling];
    let mut clients = transports.map(|transport| subscribed(client(server.local_addr(), EC_CERT).transport(transport)));
    publish(&server, "news", &*large);
    assert!(clients.iter_mut().all(|client| payload(client) == *large));
}

#[test]
fn a_new_certificate_is_served_while_a_client_goes_on_receiving() {
    let pair = Pair::new(EC_CERT, EC_KEY);
    let serve = Serve::start(Some(&pair.yaml(json!({ "reloadIntervalMs": 20 }))));
    let mut client = subscribed(client(serve.address, EC_CERT));
    let mut count = 0;
    let mut serves = |root| {
        count += 1;
        let body = json!({ "namespace": FEED, "topic": "news", "payload": count }).to_string();
        assert_eq!(streamfence_smoke::http("POST", &format!("http://{}/publish", serve.management), &[], &body).0, 200);
        assert_eq!(payload(&mut client), count);
        shakes_hands(serve.address, root, &TLS13)
    };

    pair.write("chain.pem", RSA_CERT);
    assert!(serve.process.wait_for_line("keeping the old certificate").contains("does not match"));
    assert!(serves(EC_CERT));
    pair.write("key.pem", RSA_KEY);
    wait_until("the new certificate", || serves(RSA_CERT));
    assert!(!serves(EC_CERT));
    assert_eq!(serve.process.stderr().matches("keeping the old certificate").count(), 1);
}

#[test]
fn a_stalled_client_meets_its_policy_after_a_small_backlog() {
    let server = Pair::new(EC_CERT, EC_KEY).serve(json!({})).unwrap();
    let mut stalled = subscribed(client(server.local_addr(), EC_CERT).receive_buffer(4096));
    let mut healthy = subscribed(client(server.local_addr(), EC_CERT));
    let padding = "x".repeat(4000);
    for number in 0..300 {
        publish(&server, "news", json!([number, padding]));
        assert_eq!(payload(&mut healthy)[0], number);
    }
    let lane = server.snapshot(1).unwrap().lanes.remove(0);
    assert_eq!((&*lane.client_id, lane.queued), (stalled.id(), 64));
    assert!(lane.ledger.delivered * 4000 < 200 << 10, "{} messages wait below the lane", lane.ledger.delivered);

    let mut next = 0;
    while next < 300 {
        match stalled.recv_timeout(PATIENCE).unwrap().expect("an event") {
            Event::Gap(gap) => next += gap.count.unwrap(),
            Event::Message(message) => {
                assert_eq!(message.payload.parse::<Value>().unwrap()[0], next);
                next += 1;
            }
            other => panic!("{other:?}"),
        }
    }
}
