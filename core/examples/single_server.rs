//! One best-effort topic. A client that falls behind loses its oldest prices, and is told how many.
//!
//! ```text
//! cargo run -p streamfence --example single_server -- 9092
//! streamfence tail http://127.0.0.1:9092/feed snapshot
//! ```

mod common;

use std::time::Duration;

use serde_json::json;
use streamfence::{Namespace, OverflowAction, Server};

fn main() -> common::Result {
    let feed = Namespace::new("/feed")
        .topic("snapshot")
        .overflow_action(OverflowAction::DropOldest)
        .max_queued_messages_per_client(128);
    let server = Server::builder().port(common::port(1, 9092)?).namespace(feed).start()?;
    println!("listening on {}", server.local_addr());

    for tick in common::ticks(Duration::from_millis(100)) {
        server.publish("/feed", "snapshot", &json!({ "tick": tick, "price": 42.5 + (tick % 8) as f64 / 4.0 }))?;
    }

    println!("stopped with {} messages undelivered", server.shutdown().undelivered);
    Ok(())
}
