//! Two servers in one process: a busy feed that may lose messages, and commands that must arrive.
//!
//! ```text
//! cargo run -p streamfence --example mixed_workload -- 9092 9094
//! streamfence tail http://127.0.0.1:9092/feed ticks
//! streamfence tail http://127.0.0.1:9094/commands jobs --consumer worker-1
//! ```
//!
//! Each server has its own thread and limits, so a flood on one does not delay the other.

mod common;

use std::time::Duration;

use serde_json::json;
use streamfence::{
    AckEvent, DeliveryMode, LaneInfo, Listener, Namespace, OverflowAction, PublishError, QueuedMessage, Server,
    Undelivered,
};

fn main() -> common::Result {
    let ticks = Namespace::new("/feed").topic("ticks").overflow_action(OverflowAction::DropOldest);
    let feed = Server::builder().port(common::port(1, 9092)?).namespace(ticks).start()?;
    println!("feed listening on {}", feed.local_addr());

    let jobs = Namespace::new("/commands")
        .topic("jobs")
        .delivery_mode(DeliveryMode::AtLeastOnce)
        .max_in_flight(8)
        .max_retries(5)
        .retry_backoff(2.0);
    let control = Server::builder().port(common::port(2, 9094)?).namespace(jobs).listener(ReportFates).start()?;
    println!("control listening on {}", control.local_addr());

    for tick in common::ticks(Duration::from_millis(5)) {
        feed.publish("/feed", "ticks", &tick)?;
        if tick % 40 == 0 {
            match control.publish("/commands", "jobs", &json!({ "job": tick / 40 })) {
                Err(PublishError::Refused(receipt)) => println!("no room for a job at {:?}", receipt.refused),
                outcome => drop(outcome?),
            }
        }
    }
    Ok(())
}

struct ReportFates;

impl Listener for ReportFates {
    fn on_ack(&mut self, event: &AckEvent) {
        println!("{} acknowledged {}", event.lane.client_id, event.message_id);
    }

    fn on_retry_exhausted(&mut self, lane: &LaneInfo, message: &QueuedMessage) {
        println!("{} never acknowledged {}", lane.client_id, message.payload.json);
    }

    fn on_undelivered(&mut self, lane: &LaneInfo, messages: &Undelivered) {
        println!("{} left with {} jobs undone", lane.client_id, messages.count());
    }
}
