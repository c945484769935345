//! Publishing and consuming numbers through servers that may be killed at any moment.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::Range;

use serde_json::{Value, json};
use streamfence::client::{Client, Event, Subscription};
use streamfence_smoke::PATIENCE;

use crate::support::NS;

/// Publishes numbers to `jobs` over HTTP, and tells whether that is known to have worked.
pub fn try_send(management: SocketAddr, numbers: Range<u64>) -> bool {
    let body: Value = numbers.map(|number| json!({"namespace": NS, "topic": "jobs", "payload": number})).collect();
    let request =
        ureq::post(format!("http://{management}/publish")).config().proxy(None).timeout_global(Some(PATIENCE));
    request.build().send(body.to_string()).is_ok()
}

/// A named consumer of `jobs`, and all that it has seen.
pub struct Reader {
    pub name: &'static str,
    pub seen: BTreeSet<u64>,
}

impl Reader {
    pub fn new(name: &'static str) -> Reader {
        Reader { name, seen: BTreeSet::new() }
    }

    /// Reads and acknowledges until the connection ends or `last` has come. First copies must come in order.
    pub fn read(&mut self, address: SocketAddr, last: u64) {
        let dialer = Client::builder(format!("http://{address}{NS}")).timeout(PATIENCE).reconnect(false);
        let Ok(mut client) = dialer.connect() else { return };
        let subscribed = client.subscribe(Subscription::new("jobs").consumer(self.name));
        while subscribed.is_ok() && !self.seen.contains(&last) {
            match client.recv_timeout(PATIENCE) {
                Ok(Some(Event::Message(message))) => {
                    let (number, latest) = (message.payload.parse().unwrap(), self.seen.last().copied());
                    assert!(!self.seen.insert(number) || latest < Some(number), "{number} came after {latest:?}");
                    message.done();
                }
                Ok(Some(Event::Disconnected(_))) | Err(_) => return,
                other => panic!("{} got {other:?}", self.name),
            }
        }
    }

    #[track_caller]
    pub fn assert_has(&self, published: &BTreeSet<u64>) {
        let missing: Vec<_> = published.difference(&self.seen).collect();
        assert!(missing.is_empty(), "{} never got {missing:?}", self.name);
    }
}
