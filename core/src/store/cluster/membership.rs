//! Coming to Redis, staying, and losing it. Nodes agree on nothing among themselves: each only renews a lease.

use redis::{InfoDict, Value};

use super::codec::{View, log_name};
use super::follower::Place;
use super::link::{Fault, Op};
use super::requests::register_op;
use super::{Cluster, RECONNECT_MS};
use crate::model::JournalReply;
use crate::store::backlog::{UNCLAIMED, expired_prefix};

const BEAT_MS: u64 = 500;

impl Cluster {
    pub(super) fn join(&mut self) -> Result<(), Fault> {
        let mut connection = self.endpoint.connect()?;
        let info: InfoDict = redis::cmd("INFO").arg("server").query(&mut connection)?;
        let run: String = info.get("run_id").unwrap_or_default();
        let op = Op::new("join").arg((run, self.known.generation, self.known.posts, self.highest_seq));
        let mut answer =
            self.endpoint.run(&mut connection, (self.node, 0), [&op])?.pop().ok_or_else(Fault::unreadable)?;
        if answer.status == "newer" {
            return Err(Fault { why: "its keys are in a newer format than this version reads".into(), passing: false });
        }
        self.known = Place { generation: answer.value::<(u64,)>()?.0, posts: answer.posts };
        if answer.status == "lost" {
            self.missed = Some(true);
        }
        self.joined = self.now;
        let before = std::mem::replace(&mut self.connection, Ok(connection));
        // Positions and claims that waited must not be sent to a Redis that has forgotten their consumers.
        let joined = self.pass_on_feed().and_then(|()| self.register_all()).and_then(|()| self.beat());
        if joined.is_err() {
            self.connection = before;
            return joined;
        }
        if before.is_err_and(|fault| !fault.why.is_empty()) {
            log::info!("Redis at {} is back", self.endpoint.address());
        }
        self.tell(JournalReply::Outage(None));
        Ok(())
    }

    pub(super) fn lose(&mut self, fault: Fault) {
        let why = self.describe(&fault);
        if self.connection.as_ref().err().is_none_or(|before| before.why != fault.why) {
            log::error!("{why}; publishes fail until it is back");
            self.tell(JournalReply::Outage(Some(why.clone())));
        }
        (self.connection, self.due) = (Err(fault), self.due.min(self.now.after_ms(RECONNECT_MS)));
        self.settle_commits();
        self.turn_away(&why);
    }

    /// Renews the lease, and takes a share of the expiry that is due.
    pub(super) fn beat(&mut self) -> Result<(), Fault> {
        let (families, names): (Vec<usize>, Vec<String>) = self.durable_families().unzip();
        let mut answer = self.run_one(Op::new("beat").arg(names))?;
        let (more, sizes, views): (bool, Vec<u64>, Vec<Value>) = answer.value()?;
        self.due = self.now.after_ms(if more { 0 } else { BEAT_MS });
        if answer.status == "lapsed" {
            self.register_all()?;
        }
        families.into_iter().zip(sizes).for_each(|(family, bytes)| self.tell(JournalReply::Usage { family, bytes }));
        for view in views {
            let view = View::parse(view)?;
            if view.id == UNCLAIMED { self.expire_unclaimed(view)? } else { self.announce_end(view) }
        }
        Ok(())
    }

    fn expire_unclaimed(&mut self, view: View) -> Result<(), Fault> {
        let Some(log) = log_name(&self.routes, &view.topic) else { return Ok(()) };
        let (first, now, ttl_ms) =
            (view.position.next, self.now, self.routes.families[log.family].policy.consumer_ttl_ms);
        let found = expired_prefix(&log, first..view.end_seq, now, ttl_ms, |span| {
            self.read_page(span).map_err(|fault| fault.why)
        });
        let (cut, again) = found.map_err(Fault::passing)?;
        let mut answer =
            self.run_one(Op::new("split").arg((view.topic, first, cut, again.since(now).as_millis() as u64)))?;
        self.finished(&mut answer).map(drop)
    }

    /// Enters every lane afresh, since the entries go with the lease.
    fn register_all(&mut self) -> Result<(), Fault> {
        let lanes =
            self.holds.all.values().filter_map(|held| Some(register_op(held, held.client.as_ref()?, &held.address)));
        let ops: Vec<Op> = [Op::new("unregister")].into_iter().chain(lanes).collect();
        self.run_all(&ops).map(drop)
    }
}
