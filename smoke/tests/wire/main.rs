//! What crosses the wire, byte for byte: transcripts, the faults of networks and proxies, and malformed input.

mod frames;
mod habits;
mod liveness;
mod malformed;
mod payloads;
mod raw;
mod requests;
mod session;
mod transcripts;
mod upgrades;

use std::time::Duration;

use streamfence::{Message, Namespace, Server, ServerBuilder};

/// A message on the topic `t` of `/feed`.
fn message(json: impl ToString) -> Message<'static> {
    Message::raw_json("/feed", "t", json.to_string()).unwrap()
}

/// Returns once lanes have been offered the messages.
fn publish(server: &Server, messages: impl IntoIterator<Item = Message<'static>>) {
    server.publish_batch(&Vec::from_iter(messages), Duration::ZERO).unwrap();
}

fn feed() -> Namespace {
    Namespace::new("/feed").topic("t").allow_client_publish(true)
}

/// A server that sends no ping within a test's time. On `/` it answers the callback of `echo` with its arguments.
fn builder() -> ServerBuilder {
    let quiet = Server::builder().port(0).ping_interval_ms(600_000).shutdown_drain_ms(0);
    quiet.on_event("/", "echo", |_, event| {
        let args = event.args.clone();
        let _ = event.reply(args);
    })
}

fn serve(namespace: Namespace) -> Server {
    builder().namespace(namespace).start().unwrap()
}
