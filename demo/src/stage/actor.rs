//! A simulated client: a real [`Client`] on a thread, which misbehaves on cue.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use streamfence::client::{Client, Event, Message, Subscription, Transport};

use super::feed::Stamp;
use super::tally::{Counts, Fate, Tally};
use super::{Shared, lock};
use crate::Error;
use crate::scenario::{Conduct, Fault, Part, Side};

/// How long a read waits before the client looks at its conduct again.
const PATIENCE: Duration = Duration::from_millis(300);
/// How long a client whose node has stopped waits before it tries the other: long enough to be seen.
const FAILOVER: Duration = Duration::from_secs(3);
/// With the kernel's own sizing, a client that stalls would soak up megabytes before the server could notice.
const RECEIVE_BUFFER: usize = 16 << 10;

/// What a client knows of itself.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// Empty until it has subscribed.
    pub id: String,
    pub server: Side,
    pub conduct: Conduct,
    pub counts: Counts,
    pub fates: Vec<Fate>,
}

impl Account {
    /// Its server, as a node of a cluster.
    pub fn node(&self) -> String {
        format!("node {}", self.server as usize + 1)
    }
}

#[derive(Debug)]
pub struct Actor {
    pub part: Part,
    state: Arc<Mutex<State>>,
    thread: JoinHandle<()>,
}

#[derive(Debug, Default)]
struct State {
    id: String,
    server: Side,
    conduct: Conduct,
    tally: Tally,
}

impl Actor {
    /// Connects after `delay`, so that a swarm does not overrun the listen backlog.
    pub fn start(part: Part, delay: Duration, shared: Arc<Shared>) -> std::io::Result<Actor> {
        let state = Arc::new(Mutex::new(State { server: part.server, conduct: part.conduct, ..State::default() }));
        let player = Player { part: part.clone(), state: state.clone(), shared };
        let thread = thread::Builder::new().name(part.name.clone()).stack_size(256 << 10).spawn(move || {
            thread::sleep(delay);
            if let Err(error) = player.play() {
                player.shared.fail(format!("the client \"{}\" failed: {error}", player.part.name));
            }
        })?;
        Ok(Actor { part, state, thread })
    }

    pub fn direct(&self, change: impl FnOnce(Conduct) -> Conduct) {
        let mut state = lock(&self.state);
        state.conduct = change(state.conduct);
        self.wake();
    }

    pub fn account(&self, with_fates: bool) -> Account {
        let state = lock(&self.state);
        let unheard = if self.part.topic.replaces() { Fate::Replaced } else { Fate::Lost };
        let fates = if with_fates { state.tally.fates(unheard) } else { Vec::new() };
        Account {
            id: state.id.clone(),
            server: state.server,
            conduct: state.conduct,
            counts: state.tally.counts,
            fates,
        }
    }

    pub fn wake(&self) {
        self.thread.thread().unpark();
    }

    pub fn join(self) {
        // The panic hook has already reported a panic.
        let _ = self.thread.join();
    }
}

/// The thread's side of an actor.
struct Player {
    part: Part,
    state: Arc<Mutex<State>>,
    shared: Arc<Shared>,
}

impl Player {
    fn play(&self) -> Result<(), Error> {
        if self.shared.is_over() {
            return Ok(());
        }
        let mut client = self.subscribe(self.part.server)?;
        self.shared.joined.fetch_add(1, Ordering::Relaxed);
        let mut unacked: Vec<Message> = Vec::new();
        // A best-effort client with no window has no acks to withhold, so it takes a window for as long as it does.
        let windowless = self.part.window.is_none() && self.part.topic.side == Side::Feed;
        let mut narrowed = false;
        while !self.shared.is_over() {
            let conduct = self.state().conduct;
            if conduct.has(Fault::Cut) {
                unacked.clear();
                self.drop_out(&mut client)?;
                continue;
            }
            if conduct.has(Fault::Stall) {
                thread::park();
                continue;
            }
            if windowless && narrowed != conduct.has(Fault::Withhold) {
                narrowed = !narrowed;
                client.set_window(self.part.topic.name, if narrowed { 1 } else { self.part.topic.limit })?;
            }
            if !conduct.has(Fault::Withhold) {
                unacked.drain(..).for_each(|message| message.done());
            }
            match client.recv_timeout(PATIENCE)? {
                Some(Event::Message(message)) => {
                    let stamp: Stamp = message.payload.parse()?;
                    self.state().tally.message(message.seq, stamp.number, stamp.age(&self.shared).as_millis() as u64);
                    if conduct.has(Fault::Slow) {
                        self.rest(self.part.pace);
                    }
                    // A client may withhold for ever, and the server has long given up the oldest by then.
                    unacked.drain(..unacked.len().saturating_sub(self.part.topic.limit as usize));
                    unacked.push(message);
                }
                Some(Event::Gap(gap)) => self.state().tally.gap(gap.seq, gap.count, gap.reason),
                Some(Event::Reconnected { .. }) => {
                    let mut state = self.state();
                    state.id = client.id().to_owned();
                    state.tally.counts.reconnects += 1;
                }
                Some(Event::Disconnected(_)) if self.part.topic.durable => {
                    self.rest(FAILOVER);
                    self.drop_out(&mut client)?;
                }
                Some(Event::Error(refusal)) => return Err(refusal.to_string().into()),
                _ => {}
            }
        }
        client.drop_connection();
        Ok(())
    }

    fn subscribe(&self, server: Side) -> Result<Client, Error> {
        let transport = if self.part.polling { Transport::Polling } else { Transport::WebSocket };
        let url = lock(&self.shared.ports)[server as usize].url(self.part.topic.side);
        let mut client = Client::builder(url).transport(transport).receive_buffer(RECEIVE_BUFFER).connect()?;
        let mut subscription = Subscription::new(self.part.topic.name);
        if let Some(window) = self.part.window {
            subscription = subscription.window(window);
        }
        if self.part.consumer {
            subscription = subscription.consumer(&self.part.name);
        }
        client.subscribe(subscription)?;
        let mut state = self.state();
        (state.id, state.server) = (client.id().to_owned(), server);
        Ok(client)
    }

    /// Breaks the link, and stays away until it is mended.
    fn drop_out(&self, client: &mut Client) -> Result<(), Error> {
        client.drop_connection();
        while self.state().conduct.has(Fault::Cut) && !self.shared.is_over() {
            thread::park();
        }
        if self.part.consumer && !self.shared.is_over() {
            // In a cluster it prefers the other node, which shows that either will do.
            let here = self.state().server;
            let there = if self.part.topic.durable { here.other() } else { here };
            *client = self.subscribe(there).or_else(|_| self.subscribe(here))?;
            self.state().tally.counts.reconnects += 1;
        }
        Ok(())
    }

    /// Sleeps, unless the stage is being struck.
    fn rest(&self, time: Duration) {
        let until = Instant::now() + time;
        while !self.shared.is_over()
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            thread::park_timeout(left);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}
