//! A plain Socket.IO server with short timers, for protocol checkers.
//!
//! ```text
//! cargo run -p streamfence --example echo -- 3000
//! ```
//!
//! On `/` and `/custom` it emits `auth` with the handshake's auth object, answers `message` with `message-back`, and
//! answers the callback of `message-with-ack`.

mod common;

use streamfence::{Args, Server};

fn main() -> common::Result {
    let mut builder = Server::builder()
        .port(common::port(1, 3000)?)
        .ping_interval_ms(300)
        .ping_timeout_ms(200)
        .max_frame_payload_length(1_000_000)
        .max_http_content_length(1_000_000)
        .connect_timeout_ms(1000)
        .origin("*")
        .resume_window_ms(0);
    for namespace in ["/", "/custom"] {
        // An emit fails if the client has already left, and then nobody is there to tell.
        builder = builder
            .on_connect(namespace, |socket, auth| {
                let _ = Args::new().raw_json(&auth.json).map(|auth| socket.emit("auth", auth));
            })
            .on_event(namespace, "message", |socket, event| {
                let _ = socket.emit("message-back", event.args);
            })
            .on_event(namespace, "message-with-ack", |_, event| {
                let args = event.args.clone();
                let _ = event.reply(args);
            });
    }
    let server = builder.start()?;
    println!("listening on {}", server.local_addr());
    server.wait();
    Ok(())
}
