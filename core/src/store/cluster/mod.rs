//! The journal in Redis. `docs/cluster.md` gives the promises, and `script.lua` all that happens inside Redis.
//!
//! A node has two connections. Over one, this back end sends its requests, many to a call. On the other a follower
//! waits for the feed, which carries every topic. The script tells where the feed stood after each operation, and an
//! answer that must be in order with the messages waits here until the feed has come that far.

mod catch_up;
mod codec;
mod feed;
mod follower;
mod holds;
mod link;
mod listing;
mod membership;
mod reads;
mod requests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::Sender;

use redis::Connection;

use self::feed::Waiting;
use self::follower::{Entry, Follower, Place};
use self::holds::Holds;
use self::link::{Answer, Endpoint, Fault, Op};
use self::listing::Listing;
use super::Backend;
use super::page::require_messages;
use super::worker::Job;
use crate::config::{ClusterSpec, Routes};
use crate::model::{JournalReply, JournalRequest, Page, Span, StoreReply, StoreRequest, Time};

const RECONNECT_MS: u64 = 100;
/// Redis does nothing else during a call, so one is kept short.
const CALL_OPS: usize = 512;
const CALL_BYTES: usize = 1 << 20;

pub(super) struct Cluster {
    endpoint: Endpoint,
    routes: Routes,
    node: u64,
    now: Time,
    /// The connection for requests, or why there is none.
    connection: Result<Connection, Fault>,
    /// When the connection was made.
    joined: Time,
    follower: Option<Follower>,
    wake: Sender<Job>,
    /// How far the feed has been passed on to delivery.
    cursor: Place,
    /// The furthest place that Redis has told of.
    known: Place,
    /// The end of the last batch of whichever topic is furthest.
    highest_seq: u64,
    /// Whether part of the feed was missed, and if so, whether Redis lost it.
    missed: Option<bool>,
    entries: VecDeque<Entry>,
    /// Answers that wait for the feed to reach their place.
    waiting: VecDeque<(Place, Waiting)>,
    /// The bytes passed on since delivery last asked for more.
    turn_bytes: usize,
    holds: Holds,
    /// The topic and id of each ended cursor that delivery is reporting.
    ended: BTreeMap<u64, (String, String)>,
    last_ended: u64,
    /// Requests and reads that are not yet done. They outlast an absence of Redis, but for publishes.
    requests: VecDeque<JournalRequest>,
    reads: VecDeque<(u64, Span)>,
    listings: VecDeque<Listing>,
    replies: Vec<StoreReply>,
    due: Time,
}

impl Cluster {
    /// A Redis that is away is waited for. One that refuses this node is an error.
    pub fn open(
        spec: &ClusterSpec,
        routes: Routes,
        node: u64,
        now: Time,
        wake: Sender<Job>,
    ) -> Result<Cluster, String> {
        let mut cluster = Cluster {
            endpoint: Endpoint::new(spec)?,
            routes,
            node,
            now,
            connection: Err(Fault::passing("")),
            joined: now,
            follower: None,
            wake,
            cursor: Place::default(),
            known: Place::default(),
            highest_seq: 0,
            missed: Some(false),
            entries: VecDeque::new(),
            waiting: VecDeque::new(),
            turn_bytes: 0,
            holds: Holds::default(),
            ended: BTreeMap::new(),
            last_ended: 0,
            requests: VecDeque::new(),
            reads: VecDeque::new(),
            listings: VecDeque::new(),
            replies: Vec::new(),
            due: now,
        };
        match cluster.join() {
            Err(fault) if !fault.passing => return Err(cluster.describe(&fault)),
            Err(fault) => cluster.lose(fault),
            Ok(()) => {}
        }
        cluster.due = now;
        Ok(cluster)
    }

    fn run<'a>(&mut self, ops: impl IntoIterator<Item = &'a Op>) -> Result<Vec<Answer>, Fault> {
        let connection = self.connection.as_mut().map_err(|fault| fault.clone())?;
        let answers = self.endpoint.run(connection, (self.node, self.known.generation), ops)?;
        self.known.posts = answers.iter().fold(self.known.posts, |posts, answer| posts.max(answer.posts));
        Ok(answers)
    }

    /// Carries out operations that need not be one atomic step, in short calls. It fails if one of them does.
    fn run_all(&mut self, ops: &[Op]) -> Result<Vec<Answer>, Fault> {
        let mut answers = Vec::with_capacity(ops.len());
        for ops in ops.chunks(CALL_OPS) {
            answers.extend(self.run(ops)?);
            answers.pop_if(|last| last.status == "failed").map_or(Ok(()), |mut failed| failed.value())?;
        }
        Ok(answers)
    }

    fn run_one(&mut self, op: Op) -> Result<Answer, Fault> {
        self.run([&op])?.pop().ok_or_else(Fault::unreadable)
    }

    fn tell(&mut self, reply: JournalReply) {
        self.replies.push(StoreReply::Journal(reply));
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("cannot use Redis at {}: {}", self.endpoint.address(), fault.why)
    }

    /// Does all that can be done now.
    fn work(&mut self, first: impl FnOnce(&mut Cluster) -> Result<(), Fault>) -> Vec<StoreReply> {
        let done = first(self).and_then(|()| self.send_requests()).and_then(|()| self.serve_reads());
        let done = done.and_then(|()| self.list_a_page());
        // What was read before Redis went away is still good.
        if let Err(fault) = done.and(self.pass_on_feed()) {
            self.lose(fault);
        }
        std::mem::take(&mut self.replies)
    }
}

impl Backend for Cluster {
    fn handle(&mut self, now: Time, requests: Vec<StoreRequest>) -> Vec<StoreReply> {
        self.now = now;
        for request in requests {
            match request {
                StoreRequest::Journal(JournalRequest::More) => self.turn_bytes = 0,
                StoreRequest::Journal(request) => self.accept(request),
                StoreRequest::Read { reader, span } => self.reads.push_back((reader, span)),
                StoreRequest::Append { .. } | StoreRequest::Remove { .. } => {}
            }
        }
        self.work(|_| Ok(()))
    }

    fn read(&mut self, span: &Span) -> Result<Page, String> {
        let page = self.read_page(span).map_err(|fault| {
            let why = self.describe(&fault);
            self.lose(fault);
            why
        });
        require_messages(span, page?)
    }

    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    fn tick(&mut self, now: Time) -> Vec<StoreReply> {
        (self.now, self.due) = (now, now.after_ms(RECONNECT_MS));
        self.work(|cluster| if cluster.connection.is_ok() { cluster.beat() } else { cluster.join() })
    }

    fn close(&mut self, _now: Time) {
        let _ = self.run_one(Op::new("leave"));
    }
}
