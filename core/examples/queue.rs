//! A server for the clients of socket.io-queue: each gets a stream of its own, at the pace of its acks.
//!
//! ```text
//! cargo run -p streamfence --example queue -- 9876
//! ```
//!
//! | socket.io-queue | Here |
//! |---|---|
//! | `new Connection(socket, windowSize, maxBufferSize)` | `max_in_flight`, `max_queued_messages_per_client` |
//! | `getConnectionID()` | `Socket::id` |
//! | `pushData(data)` | `publish_to`, or `publish_wait` to wait for room |
//! | `getWindowSize()`, `isWaiting()`, `isPaused()` | `window`, `waiting_for_ack` and `paused` of a `LaneSnapshot` |
//! | `ack`, `control` and `disconnect` events | `Listener::on_ack`, `on_control` and `on_disconnect` |
//! | `debug` event | `on_event` and `emit` |

mod common;

use std::thread;
use std::time::Duration;

use serde_json::json;
use streamfence::{
    AckEvent, Args, ClientInfo, ControlEvent, DeliveryMode, DisconnectReason, Event, Listener, Message, Namespace,
    Server, Socket, WireFormat,
};

fn main() -> common::Result {
    let queue = Namespace::new("/")
        .wire_format(WireFormat::SocketIoQueue)
        .topic("data")
        .delivery_mode(DeliveryMode::AtLeastOnce)
        .max_in_flight(5)
        .max_queued_messages_per_client(100);
    let server = Server::builder()
        .port(common::port(1, 9876)?)
        .namespace(queue)
        .on_connect("/", |socket, _| {
            // A client's handlers run one at a time, so long work gets a thread.
            let socket = socket.clone();
            thread::spawn(move || push(&socket).map_err(|error| println!("{} gets no more: {error}", socket.id())));
        })
        .on_event("/", "debug", |socket, event| {
            let _ = describe(socket, &event).map_err(|error| println!("cannot answer {}: {error}", socket.id()));
        })
        .listener(Report)
        .start()?;
    println!("listening on {}", server.local_addr());
    server.wait();
    Ok(())
}

/// Pushes a thousand items. A client that leaves its buffer full for a minute is disconnected.
fn push(socket: &Socket) -> common::Result {
    for item in 1..=1000 {
        let message = Message::json("/", "data", &json!({ "item": item }))?.to(socket.id());
        socket.server().publish_wait(&message, Duration::from_secs(60))?;
    }
    Ok(())
}

/// Answers a `debug` event with the state of the client's lane.
fn describe(socket: &Socket, event: &Event) -> common::Result {
    println!("{} sent debug {}", socket.id(), event.args.parse::<serde_json::Value>(0)?);
    let lanes = socket.server().snapshot(usize::MAX)?.lanes;
    let lane = lanes.iter().find(|lane| lane.client_id == socket.id()).ok_or("it has left")?;
    let state = json!({ "window": lane.window, "waiting": lane.waiting_for_ack, "paused": lane.paused });
    Ok(socket.emit("debug", Args::new().json(&state)?)?)
}

struct Report;

impl Listener for Report {
    fn on_ack(&mut self, event: &AckEvent) {
        println!("{} acknowledged {} more", event.lane.client_id, event.count);
    }

    fn on_control(&mut self, event: &ControlEvent) {
        println!("{} asked for {:?}", event.lane.client_id, event.action);
    }

    fn on_disconnect(&mut self, client: &ClientInfo, reason: DisconnectReason) {
        println!("{} disconnected: {reason:?}", client.id);
    }
}
