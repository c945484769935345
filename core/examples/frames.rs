//! Streams a screen as large binary frames, and takes button presses back.
//!
//! ```text
//! cargo run -p streamfence --example frames -- 9092
//! ```
//!
//! With `SNAPSHOT_ONLY` and a window of 1, each viewer gets the newest frame whenever it has drawn the last one. A slow
//! viewer sees fewer frames, and never old ones. In a page with a 320 by 240 canvas:
//!
//! ```js
//! const socket = io("http://127.0.0.1:9092/screen");
//! socket.on("connect", () => socket.emit("subscribe", { topic: "frames", window: 1 }));
//! socket.on("topic-message", ({ metadata, payload }) => requestAnimationFrame(() => {
//!   context.putImageData(new ImageData(new Uint8ClampedArray(payload), 320), 0, 0);
//!   socket.emit("ack", metadata);
//! }));
//! onkeydown = (event) => socket.emit("button", event.key);
//! ```

mod common;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use streamfence::{Args, Message, Namespace, OverflowAction, Server};

const WIDTH: usize = 320;
const HEIGHT: usize = 240;
const SQUARE: usize = 16;

fn main() -> common::Result {
    let position = Arc::new(Mutex::new((0, 0)));
    let steered = position.clone();
    let server = Server::builder()
        .port(common::port(1, 9092)?)
        .namespace(Namespace::new("/screen").topic("frames").overflow_action(OverflowAction::SnapshotOnly))
        .on_event("/screen", "button", move |_, event| {
            let button: String = event.args.parse(0).unwrap_or_default();
            let mut position = steered.lock().unwrap();
            *position = steer(*position, &button);
            let _ = Args::new().json(&*position).map(|answer| event.reply(answer));
        })
        .start()?;
    println!("listening on {}", server.local_addr());

    for tick in common::ticks(Duration::from_millis(33)) {
        let position = *position.lock().unwrap();
        server.publish_message(&Message::bytes("/screen", "frames", draw(tick, position)))?;
    }
    Ok(())
}

fn steer((x, y): (usize, usize), button: &str) -> (usize, usize) {
    match button {
        "ArrowLeft" => (x.saturating_sub(SQUARE), y),
        "ArrowRight" => ((x + SQUARE).min(WIDTH - SQUARE), y),
        "ArrowUp" => (x, y.saturating_sub(SQUARE)),
        "ArrowDown" => (x, (y + SQUARE).min(HEIGHT - SQUARE)),
        _ => (x, y),
    }
}

/// A white square on a blue that changes with time, as RGBA.
fn draw(tick: u64, (x, y): (usize, usize)) -> Vec<u8> {
    let mut pixels = [0, 0, (tick % 256) as u8, 255].repeat(WIDTH * HEIGHT);
    for row in pixels.chunks_mut(WIDTH * 4).skip(y).take(SQUARE) {
        row[x * 4..(x + SQUARE) * 4].fill(255);
    }
    pixels
}
