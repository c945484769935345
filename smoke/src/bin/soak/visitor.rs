//! Short visits, each to a topic of its own, that end in every way a visit can.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;
use streamfence::client::{Client, Subscription, Transport};
use streamfence::{Args, Server};
use streamfence_smoke::{Peer, PollingPeer, WsPeer};

use crate::feed::NS;

/// Visits until `end`, and gives the number of visits.
pub fn come_and_go(server: &Server, end: Instant, rng: &mut Rng) -> u64 {
    let mut visits = 0;
    while Instant::now() < end {
        let room = format!("room.{}", rng.u64(..));
        match rng.u8(..6) {
            0 => drop(PollingPeer::connect(server.local_addr())),
            1 => TcpStream::connect(server.local_addr()).unwrap().write_all(b"GET /socket.io/?EIO=4&tr").unwrap(),
            2 => vanish(server, &room),
            _ => talk(server, &room, rng),
        }
        visits += 1;
        thread::sleep(Duration::from_millis(50));
    }
    visits
}

/// Leaves a lane with messages in memory and on disk, and a packet half sent.
fn vanish(server: &Server, room: &str) {
    let mut peer = WsPeer::connect(server.local_addr());
    peer.join(NS);
    peer.emit(NS, "subscribe", json!({ "topic": room }));
    assert_eq!(peer.recv_json()[0], "subscribed");
    (0..40).for_each(|number| drop(server.publish(NS, room, &number).unwrap()));
    peer.send(&format!(r#"451-{NS},["echo",{{"_placeholder":true,"num":0}}]"#));
}

fn talk(server: &Server, room: &str, rng: &mut Rng) {
    let transport = if rng.u8(..3) == 0 { Transport::Polling } else { Transport::WebSocket };
    let mut client =
        Client::builder(format!("http://{}{NS}", server.local_addr())).transport(transport).connect().unwrap();
    client.subscribe(if rng.bool() { Subscription::new(room).consumer("visitor") } else { room.into() }).unwrap();
    let id = client.publish_bytes(room, [1, 2, 3]).unwrap();
    let args = Args::new().bytes([4]);
    assert_eq!(client.emit_with_ack("echo", &args).unwrap(), args);
    let message = client.messages().next().unwrap().unwrap();
    assert_eq!(message.id, id);
    if rng.bool() {
        message.done();
    }
    if rng.bool() {
        client.drop_connection();
    }
}
