//! One server with three namespaces, each with the policy that suits its data.
//!
//! ```text
//! cargo run -p streamfence --example multi_namespace -- 9092
//! streamfence tail http://127.0.0.1:9092/prices quotes
//! ```

mod common;

use std::time::Duration;

use serde_json::json;
use streamfence::{Listener, Message, Namespace, OverflowAction, OverflowEvent, Server};

fn main() -> common::Result {
    let server = Server::builder()
        .port(common::port(1, 9092)?)
        // Each symbol's latest price matters, and a new subscriber gets them all at once.
        .namespace(Namespace::new("/prices").topic("quotes").overflow_action(OverflowAction::Coalesce).retain(true))
        // Each message is the whole state, so only the newest matters.
        .namespace(Namespace::new("/portfolio").topic("total").overflow_action(OverflowAction::SnapshotOnly))
        // Any topic under `news.`, of which a slow reader keeps the most recent.
        .namespace(Namespace::new("/news").topic("news.*").overflow_action(OverflowAction::DropOldest))
        .listener(ReportOverflows)
        .start()?;
    println!("listening on {}", server.local_addr());

    for tick in common::ticks(Duration::from_millis(100)) {
        for (symbol, base) in [("ACME", 40), ("INIT", 75), ("ZETA", 12)] {
            let quote = json!({ "symbol": symbol, "price": base + tick % 5 });
            server.publish_message(&Message::json("/prices", "quotes", &quote)?.key(symbol))?;
        }
        server.publish("/portfolio", "total", &json!({ "value": 127 + 3 * (tick % 5) }))?;
        server.publish("/news", "news.markets", &json!({ "headline": format!("Bulletin {tick}") }))?;
    }
    Ok(())
}

struct ReportOverflows;

impl Listener for ReportOverflows {
    fn on_overflow(&mut self, event: &OverflowEvent) {
        println!("{} is behind on {:?}: {}", event.lane.client_id, event.lane.topic, event.action.as_str());
    }
}
