//! The engine with all that surrounds it, and the checks that hold after every turn.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::link::{Dial, Link};
use super::network::Network;
use super::storage::{Job, Storage};
use super::wire::Packet;
use crate::ServerBuilder;
use crate::config::{Routes, Spec, TopicPolicy};
use crate::engine::{Call, Command, Engine, Full, Host, Question};
use crate::model::{ClientInfo, Content, Destination, Notice, Outcome, Payload, Publishes, Snapshot, Time};
use crate::store::FakeDisk;

const START: Time = Time(1 << 50);
/// With time standing still, this many turns are a busy loop.
const MAX_TURNS: usize = 20_000;

pub(super) struct World {
    pub rng: Rng,
    pub network: Network,
    pub storage: Storage,
    pub links: Vec<Link>,
    /// What the listener has heard, and when.
    pub notices: Vec<(u64, Notice)>,
    /// What the engine gets in the next turn.
    pub commands: Vec<Command>,
    /// The validator admits the token `NAME-token` as `NAME`, after this long.
    pub validator_delay_ms: u64,
    /// The figures of the last turn.
    pub snapshot: Snapshot,
    pub engine: Engine,
    pub spec: Arc<Spec>,
    routes: Arc<Routes>,
    now: Time,
    questions: Rc<RefCell<Vec<Question>>>,
    verdicts: Vec<(Time, Question)>,
}

/// A message as its publisher knows it.
#[derive(Clone, Debug, Default)]
pub(super) struct Post {
    pub namespace: &'static str,
    pub topic: &'static str,
    pub client: Option<String>,
    pub key: Option<String>,
    pub payload: Payload,
}

#[derive(Clone, Copy)]
pub(super) enum Crash {
    Kill,
    /// What was not synced may be lost too.
    PowerCut,
}

struct Application {
    rng: Rng,
    questions: Rc<RefCell<Vec<Question>>>,
}

impl World {
    pub fn new(seed: u64, config: &Value) -> World {
        let mut builder = ServerBuilder::from_json(&config.to_string()).unwrap();
        if config["authMode"] == "TOKEN" {
            builder = builder.token_validator(|_| unreachable!());
        }
        World::boot(Arc::new(builder.spec().unwrap()), Rng::with_seed(seed), FakeDisk::default(), START)
    }

    /// Stops the server somewhere in its disk's work, and starts another. Clients find their sockets closed.
    pub fn crash(&mut self, crash: Crash) {
        self.storage.kill(self.now, self.rng.u32(..8));
        let disk = match crash {
            Crash::Kill => self.storage.disk.clone(),
            Crash::PowerCut => self.storage.disk.power_cut(&mut self.rng),
        };
        let fresh = World::boot(self.spec.clone(), self.rng.fork(), disk, self.now);
        let World { network, links, notices, .. } = std::mem::replace(self, fresh);
        (self.network, self.links, self.notices) = (network, links, notices);
        self.network.close_all();
    }

    fn boot(spec: Arc<Spec>, mut rng: Rng, disk: FakeDisk, now: Time) -> World {
        let (routes, questions) = (Arc::new(Routes::new(&spec)), Rc::default());
        let host = Box::new(Application { rng: rng.fork(), questions: Rc::clone(&questions) });
        World {
            storage: Storage::open(disk, &spec, rng.u64(..1 << 48), now),
            rng,
            network: Network::default(),
            links: Vec::new(),
            notices: Vec::new(),
            commands: Vec::new(),
            validator_delay_ms: 0,
            snapshot: Snapshot::default(),
            engine: Engine::new(spec.clone(), routes.clone(), host, true, now),
            spec,
            routes,
            now,
            questions,
            verdicts: Vec::new(),
        }
    }

    /// Milliseconds since the start.
    pub fn clock(&self) -> u64 {
        self.now.since(START).as_millis() as u64
    }

    pub fn policy(&self, namespace: &str, topic: &str) -> &TopicPolicy {
        &self.routes.families[self.family(namespace, topic)].policy
    }

    /// Starts a session, and gives its index in `links`.
    pub fn dial(&mut self, dial: Dial) -> usize {
        self.links.push(Link::open(&mut self.network, dial));
        self.links.len() - 1
    }

    /// Publishes in the next turn. With no `wait`, there are no receipts.
    pub fn publish(&mut self, posts: &[Post], wait_ms: Option<u64>) -> Receiver<Vec<Outcome>> {
        let (mut messages, (reply, outcomes)) = (Publishes::default(), sync_channel(1));
        for Post { namespace, topic, client, key, payload: Payload { json, attachments } } in posts {
            let to = Destination { family: self.family(namespace, topic), topic, client: client.as_deref() };
            messages.push(to, Content { key: key.as_deref(), from: None, json, attachments });
        }
        let wait = Duration::from_millis(wait_ms.unwrap_or(0));
        self.commands.push(Command::Publish { messages, wait, reply: wait_ms.map(|_| reply) });
        outcomes
    }

    /// Lets each link read and write, and gives the engine a turn if the real loop would wake. Tells whether anything
    /// happened.
    pub fn step(&mut self) -> bool {
        let (clock, mut busy) = (self.clock(), false);
        for link in &mut self.links {
            busy |= link.pump(&mut self.network, clock);
        }
        self.storage.work(self.now, &mut self.commands);
        for (_, Question { number, token, .. }) in self.verdicts.extract_if(.., |(at, _)| *at <= self.now) {
            let answer = token.strip_suffix("-token").map(str::to_owned).ok_or_else(|| "unknown".into());
            self.commands.push(Command::Verdict { question: number, answer });
        }
        let due = self.engine.deadline().is_some_and(|at| at <= self.now) || !self.commands.is_empty();
        self.engine.begin(self.now);
        let woken = self.network.deliver(&mut self.engine, &mut self.rng) || due;
        if woken {
            self.finish_turn();
        }
        busy || woken
    }

    /// Steps until nothing more happens without time passing.
    pub fn settle(&mut self) {
        assert!((0..MAX_TURNS).any(|_| !self.step()), "the engine never comes to rest");
    }

    /// Lets time pass, jumping from each deadline to the next.
    pub fn run(&mut self, ms: u64) {
        let end = self.now.after_ms(ms);
        self.settle();
        while self.now < end {
            self.now = self.deadline().map_or(end, |at| at.min(end));
            self.settle();
        }
    }

    /// Lets time pass in which the loop gets no turn.
    pub fn skip(&mut self, ms: u64) {
        self.now = self.now.after_ms(ms);
    }

    /// Has every client vanish, waits until nothing is due any more, and checks that all has been given back.
    pub fn wind_down(&mut self) {
        self.links.iter_mut().for_each(Link::vanish);
        self.settle();
        for _ in 0..1000 {
            let Some(at) = self.deadline() else { break };
            self.now = at;
            self.settle();
        }
        assert_eq!(self.deadline(), None, "a timer keeps running");
        assert_eq!(self.network.open_sockets(), 0, "a socket is left open");
        assert_eq!(self.storage.segments(), [], "segments are left");
        let left = self.engine.snapshot(1);
        assert_eq!((left.outbound_bytes, left.inbound_bytes, &*left.lanes), (0, 0, &[][..]), "memory is left");
        assert!(left.namespaces.iter().all(|it| it.away == 0 && it.opened == it.closed), "clients are left: {left:?}");
        for topic in &left.topics {
            let kept = topic.concrete_topics > 0 && topic.topic.ends_with('*') && topic.retained_bytes == 0;
            assert!(!kept && topic.spill_bytes == 0 && topic.ledger.balances(), "something is left of {topic:?}");
        }
    }

    fn deadline(&self) -> Option<Time> {
        let verdicts = self.verdicts.iter().map(|(at, _)| *at);
        verdicts.chain(self.engine.deadline()).chain(self.storage.deadline()).min()
    }

    fn family(&self, namespace: &str, topic: &str) -> usize {
        self.routes.family(self.routes.namespace(namespace).unwrap(), topic).unwrap()
    }

    fn finish_turn(&mut self) {
        let (reply, snapshot) = sync_channel(1);
        self.commands.push(Command::Snapshot { lanes: usize::MAX, reply });
        self.commands.drain(..).for_each(|command| self.engine.command(command));
        self.engine.end(&mut self.network);
        self.snapshot = snapshot.try_recv().unwrap();
        self.check_books();

        let requests = self.engine.take_store_requests();
        if !requests.is_empty() {
            self.storage.submit(self.now, Job::Requests(requests));
        }
        for mut notice in self.engine.take_notices() {
            if let Notice::Undelivered { remains, claim, .. } = &mut notice {
                self.storage.submit(self.now, Job::Listen(*claim, std::mem::take(remains)));
            }
            self.notices.push((self.clock(), notice));
        }
        let due = self.now.after_ms(self.validator_delay_ms);
        self.verdicts.extend(self.questions.take().into_iter().map(|question| (due, question)));
    }

    fn check_books(&self) {
        for lane in &self.snapshot.lanes {
            let policy = self.policy(&lane.namespace, &lane.topic);
            let most = u64::from(policy.max_queued_messages_per_client);
            let reliable = policy.delivery_mode == crate::DeliveryMode::AtLeastOnce;
            // Retained values take a place in the window, but none in the lane.
            let held = lane.queued + if reliable && !policy.retain { lane.in_flight } else { 0 };
            assert!(lane.ledger.balances(), "the ledger does not balance: {lane:?}");
            assert!(held <= most && lane.queued_bytes <= policy.max_queued_bytes_per_client, "past a limit: {lane:?}");
            assert!(lane.in_flight <= most, "past every window: {lane:?}");
        }
        for topic in &self.snapshot.topics {
            let lost = &topic.losses;
            let lost = lost.dropped + lost.rejected + lost.retry_exhausted + lost.spill_limit + lost.closed;
            assert!(topic.ledger.balances() && topic.ledger.lost == lost, "the ledger does not balance: {topic:?}");
        }
        for (topic, family) in self.snapshot.topics.iter().zip(&self.routes.families) {
            // The journal takes any one batch while it is empty, and outcomes always.
            let fits = topic.spill_bytes <= family.policy.max_spill_bytes || family.policy.durable;
            assert!(fits, "past maxSpillBytes: {topic:?}");
        }
    }
}

impl Post {
    /// Whether a `topic-message` has its key and payload.
    pub fn is(&self, packet: &Packet) -> bool {
        (packet.body["metadata"]["key"].as_str(), &packet.attachments)
            == (self.key.as_deref(), &self.payload.attachments)
            && packet.body["payload"] == self.payload.parse::<Value>().unwrap()
    }
}

impl Host for Application {
    fn call(&mut self, _: &ClientInfo, _: Call) -> Result<bool, Full> {
        Ok(false)
    }

    fn random(&mut self) -> [u8; 15] {
        std::array::from_fn(|_| self.rng.u8(..))
    }

    fn has_validator(&self) -> bool {
        true
    }

    fn ask(&mut self, question: Question) -> Result<(), Full> {
        self.questions.borrow_mut().push(question);
        Ok(())
    }
}
