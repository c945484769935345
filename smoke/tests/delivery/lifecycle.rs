//! Starting and stopping servers.

use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use streamfence::GapReason::Reconnect;
use streamfence::OverflowAction::SpillToDisk;
use streamfence::client::{Error, Event};
use streamfence::{PublishError, Server, StartError};
use streamfence_smoke::{PATIENCE, usage, wait_until};

use crate::support::*;

#[test]
fn a_shutdown_drains_the_lanes_first() {
    for transport in TRANSPORTS {
        let server = Server::builder().port(0).shutdown_drain_ms(NEVER).namespace(reliable(1)).start().unwrap();
        let mut client = subscribe(dialer(server.local_addr()).transport(transport).reconnect(false), TOPIC);
        (0..20).for_each(|number| drop(server.publish_message(&numbered(TOPIC, number, 0)).unwrap()));
        server.stop();
        wait_until("the drain", || server.snapshot(0).unwrap().draining);
        assert_eq!(server.publish_message(&numbered(TOPIC, 20, 0)), Err(PublishError::Stopped));
        client.expect_run(0..20);
        assert!(matches!(client.recv_timeout(PATIENCE), Err(Error::Io(_))));
        assert_eq!(server.wait().undelivered, 0);
    }
}

#[test]
fn what_was_published_before_a_drop_still_arrives() {
    let policy = best_effort(streamfence::OverflowAction::RejectNew, 1000);
    let server = Server::builder().port(0).namespace(policy).start().unwrap();
    let mut client = subscribe(dialer(server.local_addr()), TOPIC);
    let publisher = thread::spawn(move || {
        (0..1000).for_each(|number| drop(server.publish_message(&numbered(TOPIC, number, 400)).unwrap()));
    });
    client.expect_run(0..1000);
    assert!(matches!(client.event(), Event::Disconnected(_)));
    publisher.join().unwrap();
}

#[test]
fn a_shutdown_reports_what_is_left_and_leaves_no_files() {
    let rig = Rig::new(reliable(1).max_queued_messages_per_client(2).overflow_action(SpillToDisk));
    let _clients = [rig.subscriber(TOPIC), rig.subscriber(TOPIC)];
    rig.send(0..5);
    let report = rig.server.shutdown();
    assert_eq!((report.lanes, report.undelivered), (2, 10));
    assert_eq!(rig.log.lines("undelivered"), ["undelivered 5 [0, 1, 2, 3, 4]"; 2]);
    assert_eq!(rig.log.lines("").last().unwrap(), "stopped 10");
    assert_eq!(usage::spill_files(rig.directory.path()), []);
}

#[test]
fn dropping_a_server_closes_its_port_and_fails_its_handles() {
    let rig = Rig::new(reliable(1).max_queued_messages_per_client(1));
    let (address, handle, _client) = (rig.local_addr(), rig.handle(), rig.subscriber(TOPIC));
    rig.send(0..1);
    let waiting = handle.clone();
    let waiting = thread::spawn(move || waiting.publish_wait(&numbered(TOPIC, 1, 0), Duration::MAX));
    drop(rig);
    assert!(waiting.join().unwrap().is_err());
    assert_eq!(handle.publish(NS, TOPIC, &0), Err(PublishError::Stopped));
    assert!(handle.snapshot(0).is_err() && handle.health(PATIENCE).is_none());
    // Another test's server may take the port for a while.
    wait_until("the port to close", || TcpStream::connect(address).is_err());
}

#[test]
fn servers_in_one_process_share_nothing() {
    let [one, other] = [(); 2].map(|()| Rig::new(reliable(8)));
    let (mut near, mut far) = (one.subscriber(TOPIC), other.subscriber(TOPIC));
    let taken = Server::builder().port(one.local_addr().port()).namespace(reliable(1)).start();
    assert!(matches!(taken, Err(StartError::Bind { .. })));
    one.send(0..2);
    near.expect_run(0..2);
    drop(one);
    other.send(5..6);
    far.expect(&[Got(5)]);
    assert_eq!(other.settled(), [1, 0, 0]);
}

#[test]
fn a_client_follows_a_restart_and_ids_do_not_repeat() {
    for transport in TRANSPORTS {
        let old = Rig::new(reliable(1));
        let proxy = old.proxy();
        let mut client = subscribe(dialer(proxy.address()).transport(transport), TOPIC);
        old.send(0..1);
        let before = client.message();
        let new = Rig::new(reliable(1));
        proxy.retarget(new.local_addr());
        drop(old);
        assert!(!client.reconnected());
        client.expect(&[Lost(None, Reconnect)]);
        new.send(0..1);
        assert_ne!(client.message().id, before.id);
    }
}
