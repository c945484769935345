//! The Rust client's own promises.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use streamfence::OverflowAction::{DropOldest, RejectNew};
use streamfence::client::{Client, Error, Event, Subscription, Transport};
use streamfence::config::TlsSpec;
use streamfence::{Args, AuthMode, ErrorCode, Server, TransportMode};
use streamfence_smoke::{PATIENCE, wait_until};

use crate::support::*;

#[test]
fn a_busy_caller_keeps_its_connection() {
    for transport in TRANSPORTS {
        let rig = Rig::with(Server::builder().ping_interval_ms(20).ping_timeout_ms(600).namespace(reliable(1)));
        let mut client = subscribe(rig.dialer().transport(transport), TOPIC);
        rig.send(0..2);
        let slow = client.message();
        thread::sleep(Duration::from_millis(1500));
        slow.done();
        client.expect(&[Got(1)]);
        assert_eq!(rig.log.lines("disconnect"), [""; 0]);
    }
}

#[test]
fn acks_leave_without_another_call_and_from_any_thread() {
    for transport in TRANSPORTS {
        let rig = Rig::new(reliable(32));
        let mut client = subscribe(rig.dialer().transport(transport), TOPIC);
        rig.send(0..32);
        client.hold(0..32).iter().for_each(|message| message.done());
        assert_eq!(rig.settled(), [32, 0, 0]);

        client.set_window(TOPIC, 1).unwrap();
        let (work, jobs) = mpsc::channel::<streamfence::client::Message>();
        let worker = thread::spawn(move || jobs.iter().for_each(|job| job.done()));
        rig.send(0..50);
        (0..50).for_each(|_| work.send(client.message()).unwrap());
        drop(work);
        worker.join().unwrap();
        assert_eq!(rig.settled(), [82, 0, 0]);
    }
}

#[test]
fn the_last_acks_survive_a_close_with_much_unread() {
    for transport in TRANSPORTS {
        let rig = Rig::new(reliable(64));
        let mut client = subscribe(rig.dialer().transport(transport), Subscription::new(TOPIC).consumer("c"));
        rig.send_sized(0..64, 4000);
        client.expect_run(0..5);
        drop(client);
        rig.log.wait("disconnect ClientLeft");
        assert_eq!(rig.stats().ledger.delivered, 5);
    }
}

#[test]
fn one_thread_drives_many_clients() {
    let rig = Rig::new(reliable(2));
    let mut clients: Vec<_> = (0..20).map(|at| subscribe(rig.dialer().transport(TRANSPORTS[at % 2]), TOPIC)).collect();
    clients[0].drop_connection();
    rig.send(0..10);
    wait_until("every message", || {
        for client in &mut clients {
            if let Some(Event::Message(message)) = client.recv_timeout(Duration::ZERO).unwrap() {
                message.done();
            }
        }
        rig.stats().ledger.delivered == 200
    });
}

#[test]
fn a_timeout_holds_while_a_reconnect_hangs() {
    let rig = Rig::new(reliable(1));
    let (proxy, mute) = (rig.proxy(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut client = subscribe(dialer(proxy.address()), TOPIC);
    proxy.retarget(mute.local_addr().unwrap());
    proxy.cut();
    assert!(matches!(client.event(), Event::Disconnected(_)));
    let start = Instant::now();
    assert!(client.recv_timeout(Duration::from_millis(100)).unwrap().is_none() && !client.is_connected());
    assert!(start.elapsed() < PATIENCE / 2);
    proxy.retarget(rig.local_addr());
    drop(mute);
    // A request waits for the connection.
    client.pause(TOPIC).unwrap();
}

#[test]
fn the_iterator_gives_gaps_and_goes_on() {
    let rig = Rig::new(best_effort(DropOldest, 1));
    let mut client = rig.paused(TOPIC);
    rig.send(0..3);
    client.resume(TOPIC).unwrap();
    let mut messages = client.messages();
    assert_eq!(messages.next().unwrap().unwrap_err().to_string(), r#"2 messages of "t" were lost (DROPPED)"#);
    assert_eq!(number(&messages.next().unwrap().unwrap()), 2);
}

#[test]
fn requests_do_not_buffer_without_limit() {
    let rig = Rig::new(best_effort(RejectNew, 4).max_queued_bytes_per_client(8 << 20));
    let mut client = rig.subscriber(TOPIC);
    let mut sent = 0;
    let error = loop {
        assert!(sent < 100, "the client took {sent} MiB");
        rig.publish_wait(&streamfence::Message::bytes(NS, TOPIC, vec![0; 1 << 20]), PATIENCE).unwrap();
        sent += 1;
        if let Err(error) = client.resume(TOPIC) {
            break error;
        }
    };
    assert!(matches!(error, Error::Backlog), "{error}");
    (0..sent).for_each(|_| drop(client.message()));
    client.resume(TOPIC).unwrap();
}

#[test]
fn what_the_server_would_hang_up_on_is_not_sent() {
    for transport in TRANSPORTS {
        let builder = Server::builder().max_frame_payload_length(1000).max_http_content_length(1000);
        let rig = Rig::with(builder.namespace(reliable(64).allow_client_publish(true)));
        let mut client = subscribe(rig.dialer().transport(transport), TOPIC);
        assert!(matches!(client.publish(TOPIC, &"x".repeat(1000)), Err(Error::Invalid(why)) if why.contains("1000")));
        assert!(matches!(client.emit("e", &Args::new().bytes(vec![0; 1001])), Err(Error::Invalid(_))));
        // On polling this grows by a third.
        assert_eq!(client.publish_bytes(TOPIC, vec![0; 900]).is_ok(), transport == Transport::WebSocket);
        if transport == Transport::WebSocket {
            client.message().done();
        }
        // More acks than one request may carry.
        rig.send(0..60);
        client.hold(0..60).iter().for_each(|message| message.done());
        rig.settled();
        client.expect_silence();
    }
}

#[test]
fn a_failed_connection_says_why() {
    let builder = Server::builder().path("/io").auth_mode(AuthMode::Token).static_token("alice", "right token");
    let rig = Rig::with(builder.namespace(reliable(1).allow_polling(false)));
    for transport in TRANSPORTS {
        let dialer = || rig.dialer().transport(transport).path("io");
        assert!(dialer().path("/socket.io").connect().unwrap_err().to_string().contains("404"));
        assert_eq!(refusal(dialer().token("wrong").connect()), ErrorCode::AuthRejected);
        let elsewhere = Client::builder(format!("ws://{}/nowhere", rig.local_addr())).transport(transport).path("/io/");
        assert!(elsewhere.connect().unwrap_err().to_string().contains("Invalid namespace"));
    }
    let by_query = Client::builder(format!("http://{}{NS}?token=right%20token", rig.local_addr())).path("/io");
    by_query.clone().connect().unwrap().subscribe(TOPIC).unwrap();
    let mut polling = by_query.transport(Transport::Polling).connect().unwrap();
    assert_eq!(refusal(polling.subscribe(TOPIC)), ErrorCode::TransportRejected);
}

#[test]
fn tls_works_with_the_right_authority_only() {
    let [ours, theirs] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let directory = tempfile::tempdir().unwrap();
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| directory.path().join(name));
    fs::write(&chain, ours.cert.pem()).unwrap();
    fs::write(&key, ours.signing_key.serialize_pem()).unwrap();
    let builder = Server::builder().transport_mode(TransportMode::Wss).tls(TlsSpec::new(chain, key));
    let rig = Rig::with(builder.namespace(reliable(8).allow_client_publish(true)));
    for transport in TRANSPORTS {
        let dialer = || Client::builder(format!("https://{}{NS}", rig.local_addr())).transport(transport);
        let distrust = dialer().ca_pem(theirs.cert.pem()).connect().unwrap_err().to_string();
        assert!(distrust.contains("certificate"), "{distrust}");
        assert!(matches!(dialer().ca_pem("not PEM").connect(), Err(Error::Invalid(_))));

        let mut client = subscribe(dialer().ca_pem(ours.cert.pem()), TOPIC);
        rig.send_sized(0..20, 20_000);
        client.expect_run(0..20);
        client.publish(TOPIC, &(20, "x".repeat(300_000))).unwrap();
        client.expect(&[Got(20)]);
        client.close().unwrap();
    }
    assert_eq!(rig.settled(), [42, 0, 0]);
}
