//! Listing the cluster's consumers, a page at a time, so that Redis and this node go on working meanwhile.

use std::collections::BTreeMap;

use redis::Value;

use super::Cluster;
use super::codec::{View, log_name};
use super::link::{Fault, Op, parse};
use crate::model::{ConsumerSnapshot, Reply};
use crate::store::backlog::{answer_list, describe};
use crate::store::worker::Job;

pub(super) struct Listing {
    others: Vec<ConsumerSnapshot>,
    reply: Reply<Vec<ConsumerSnapshot>>,
    /// Where the scan goes on. It starts and ends at zero.
    from: u64,
    /// By topic and address, since a scan may give an entry twice.
    found: BTreeMap<(String, String), ConsumerSnapshot>,
}

impl Listing {
    pub fn new(others: Vec<ConsumerSnapshot>, reply: Reply<Vec<ConsumerSnapshot>>) -> Listing {
        Listing { others, reply, from: 0, found: BTreeMap::new() }
    }
}

impl Cluster {
    pub(super) fn list_a_page(&mut self) -> Result<(), Fault> {
        let Some(mut listing) = self.listings.pop_front() else { return Ok(()) };
        let rows: Vec<Value>;
        (listing.from, rows) = self.run_one(Op::new("list").arg(listing.from))?.value()?;
        for row in rows {
            let (connected, view) = parse(row)?;
            let view = View::parse(view)?;
            let log = log_name(&self.routes, &view.topic).filter(|log| self.routes.families[log.family].policy.durable);
            let consumer = log.and_then(|log| describe(&log, &view.address, connected, &view.backlog()));
            listing.found.extend(consumer.map(|consumer| ((view.topic, view.address), consumer)));
        }
        if listing.from == 0 {
            listing.others.extend(listing.found.into_values());
            answer_list(listing.others, &listing.reply);
        } else {
            self.listings.push_front(listing);
        }
        if !self.listings.is_empty() {
            let _ = self.wake.send(Job::Requests(Vec::new()));
        }
        Ok(())
    }
}
