//! Deliveries for each second of a server's CPU, by the shape of the load and by the way that clients connect.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::link::Dial;
use crate::report::{Report, Target};
use crate::servers::{self, Peer, Server, config, merged};
use crate::swarm::{Swarm, TOPIC};

pub const DELIVERIES: &str = "deliveries/CPU-s";
pub const WARM_UP: Duration = Duration::from_millis(400);
pub const RUN: Duration = Duration::from_millis(1200);

/// Subscribers, bytes in a payload, and messages in a round.
#[derive(Clone, Copy)]
pub struct Shape(pub usize, pub usize, pub u64);

const SMALL: Shape = Shape(100, 128, 64);
const LARGE: Shape = Shape(100, 16 << 10, 8);

pub fn run(report: &mut Report) {
    use Peer::{Floor, Socketioxide};
    let usual = config(json!({}));
    // Each `-other` row has sizes and counts that nothing was tuned on.
    for (name, shape, namespace, peer, target) in [
        ("burst", Shape(1000, 128, 64), "/feed", Socketioxide, 3.0),
        ("burst-other", Shape(350, 70, 110), "/feed", Socketioxide, 3.0),
        ("wide", Shape(10_000, 128, 8), "/feed", Socketioxide, 3.0),
        ("wide-other", Shape(6000, 200, 14), "/feed", Socketioxide, 3.0),
        ("wide-floor", Shape(10_000, 128, 8), "/feed", Floor, 0.9),
        ("ingest", Shape(1, 128, 100), "/feed", Socketioxide, 3.0),
        ("ingest-other", Shape(2, 60, 120), "/feed", Socketioxide, 3.0),
        ("acked", Shape(100, 128, 64), "/control", Socketioxide, 4.0),
        ("acked-other", Shape(40, 90, 60), "/control", Socketioxide, 4.0),
        ("single", Shape(1000, 128, 1), "/feed", Floor, 0.9),
        ("single-other", Shape(2500, 700, 1), "/feed", Floor, 0.9),
        ("large", Shape(100, 65_536, 4), "/feed", Floor, 0.9),
        ("large-other", Shape(60, 150_000, 3), "/feed", Floor, 0.9),
    ] {
        let load =
            |server: Server| rate(&server, Dial::to(server.port, namespace), shape, TOPIC, namespace == "/control");
        let theirs = (peer.name(), || load(peer.start(&[])));
        report.compare((name, DELIVERIES), || load(Server::product(&usual)), theirs, Target::AtLeast(target));
    }
    for (size, shape) in [("small", SMALL), ("large", LARGE)] {
        transports(report, size, shape);
        formats(report, size, shape);
    }
    senders(report);
}

/// Runs a load, and gives its deliveries for each second of the server's CPU.
pub fn rate(server: &Server, dial: Dial, shape: Shape, request: &str, ack: bool) -> f64 {
    let mut swarm = warm(dial, shape, request, ack);
    server.per_cpu_second(|| swarm.rounds(shape.2, RUN))
}

/// Runs a load, and gives its deliveries for each second on the clock.
pub fn wall_rate(server: &Server, shape: Shape) -> f64 {
    let mut swarm = warm(Dial::to(server.port, "/feed"), shape, TOPIC, false);
    let start = Instant::now();
    swarm.rounds(shape.2, RUN) as f64 / start.elapsed().as_secs_f64()
}

fn warm(dial: Dial, Shape(subscribers, size, burst): Shape, request: &str, ack: bool) -> Swarm {
    let mut swarm = Swarm::new(dial, size);
    swarm.ack = ack;
    swarm.join(subscribers, request);
    swarm.rounds(burst, WARM_UP);
    swarm
}

fn transports(report: &mut Report, size: &str, shape: Shape) {
    let directory = tempfile::tempdir().unwrap();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| directory.path().join(name).display().to_string());
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(&cert, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what the product uses")]
    let client = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let client = client.with_safe_default_protocol_versions().unwrap();
    let tls = Some(Arc::new(client.with_root_certificates(roots).with_no_client_auth()));
    let wss = json!({ "transportMode": "WSS", "tls": { "certChainPemPath": cert, "privateKeyPemPath": key } });

    let feed = Dial::to(0, "/feed");
    let mut row = |name: &str, settings: Value, dial: Dial, peer: Peer, options: &[&str]| {
        let load = |server: Server| rate(&server, Dial { port: server.port, ..dial.clone() }, shape, TOPIC, false);
        let ours = || load(Server::product(&merged(config(json!({})), settings.clone())));
        report.compare(
            (&format!("{name}-{size}"), DELIVERIES),
            ours,
            (peer.name(), || load(peer.start(options))),
            Target::None,
        );
    };
    row("tls", wss, Dial { tls, ..feed.clone() }, Peer::SocketIo, &["--cert", &cert, "--key", &key]);
    row("deflate", json!({}), Dial { deflate: true, ..feed.clone() }, Peer::SocketIo, &["--deflate"]);
    row("v2-clients", json!({}), Dial { version_3: true, ..feed.clone() }, Peer::SocketIo, &[]);
    row("polling", json!({}), Dial { polling: true, ..feed }, Peer::Socketioxide, &[]);
}

fn formats(report: &mut Report, size: &str, shape: Shape) {
    for (name, format, namespace, request) in
        [("topic-event", "TOPIC_EVENT", "/feed", TOPIC), ("socket-io-queue", "SOCKET_IO_QUEUE", "/control", "")]
    {
        let load = |settings: Value, request| {
            let server = Server::product(&merged(config(json!({})), settings));
            rate(&server, Dial::to(server.port, namespace), shape, request, namespace == "/control")
        };
        let settings = json!({ "namespaces": { namespace: { "wireFormat": format } } });
        let ours = || match request {
            "" => crate::embedded::queue_rate(shape),
            _ => load(settings.clone(), request),
        };
        report.compare(
            (&format!("{name}-{size}"), DELIVERIES),
            ours,
            ("envelope", || load(json!({}), TOPIC)),
            Target::None,
        );
    }
}

/// With two cores the load needs one of them, so this shows only that more senders do no harm.
fn senders(report: &mut Report) {
    for (name, shape) in [("senders-narrow", Shape(10, 128, 16)), ("senders-wide", Shape(5000, 128, 8))] {
        let load = |threads: usize| {
            let settings = merged(config(json!({})), json!({ "senderThreads": threads }));
            wall_rate(&Server::product_on(servers::BOTH_CORES, &settings), shape)
        };
        report.compare((name, "deliveries/s"), || load(2), ("one sender", || load(1)), Target::AtLeast(0.9));
    }
}
