//! The long-polling transport: one thread polls and one posts. A poll starts only when the caller has used up the
//! last one's packets and asks for more.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use data_encoding::BASE64;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::{Endpoint, Frame, Link, MAX_INCOMING, Terms, Waiter, http_refusal, timed_out};
use crate::client::lock;
use crate::protocol::engineio::{CLOSE, Incoming, Version};

const SEPARATOR: char = '\x1e';

struct Polling {
    shared: Arc<Shared>,
    unsent: VecDeque<String>,
}

struct Shared {
    agent: Agent,
    url: String,
    timeout: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    inbox: VecDeque<Frame>,
    /// A poll is wanted or open.
    polling: bool,
    outbox: VecDeque<String>,
    posting: bool,
    heard: Instant,
    failure: Option<String>,
}

pub(super) fn dial(endpoint: &Endpoint) -> io::Result<(Box<dyn Link>, Terms)> {
    let timeout = endpoint.timeout;
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .max_redirects(0)
        .input_buffer_size(16 * 1024)
        .output_buffer_size(16 * 1024)
        .timeout_connect(Some(timeout));
    #[cfg(feature = "tls")]
    let config = config.tls_config(endpoint.trust.as_ref().map(|trust| trust.polling.clone()).unwrap_or_default());
    let agent = config.build().new_agent();
    let url = endpoint.url("http", "polling");
    let body = read_body(agent.get(&url).config().timeout_global(Some(timeout)).build().call(), || ())?;
    let mut inbox = decode(&body).unwrap_or_default();
    let terms = Terms::parse(inbox.pop_front())?;

    let (outbox, heard) = (VecDeque::new(), Instant::now());
    let state = Mutex::new(State { inbox, polling: false, outbox, posting: false, heard, failure: None });
    let url = format!("{url}&sid={}", terms.sid);
    let shared = Arc::new(Shared { agent, url, timeout, state, changed: Condvar::new() });
    let link = Polling { shared: shared.clone(), unsent: VecDeque::new() };
    let limit = terms.max_payload.unwrap_or(usize::MAX);
    shared.spawn("streamfence-poll", Shared::poll)?;
    shared.spawn("streamfence-post", move |shared| shared.post(limit))?;
    Ok((Box::new(link), terms))
}

impl Link for Polling {
    fn read(&mut self) -> io::Result<Option<Frame>> {
        let mut state = lock(&self.shared.state);
        if let Some(frame) = state.inbox.pop_front() {
            return Ok(Some(frame));
        }
        if !state.polling {
            state.check()?;
            state.polling = true;
            // The server could say nothing while no poll was open.
            state.heard = Instant::now();
            self.shared.changed.notify_all();
        }
        state.check().map(|()| None)
    }

    fn queue(&mut self, frame: Frame) -> io::Result<()> {
        self.unsent.push_back(match frame {
            Frame::Text(text) => text,
            Frame::Binary(bytes) => format!("b{}", BASE64.encode(&bytes)),
        });
        Ok(())
    }

    fn weight(&self, attachment: usize) -> usize {
        1 + BASE64.encode_len(attachment)
    }

    fn flush(&mut self, block: bool) -> io::Result<bool> {
        let mut state = lock(&self.shared.state);
        state.check()?;
        state.outbox.append(&mut self.unsent);
        drop(state);
        self.shared.changed.notify_all();
        if block {
            // Waiting for the packets to be taken, and not for the answer, lets the next ones gather meanwhile.
            self.shared.wait(self.shared.timeout, |state| state.outbox.is_empty()).map(drop)?;
        }
        Ok(true)
    }

    fn waiter(&mut self) -> Waiter {
        let shared = self.shared.clone();
        Box::new(move |time| drop(shared.wait(time, |state| !state.polling)))
    }

    fn heard(&self) -> Instant {
        lock(&self.shared.state).heard
    }

    fn close(&mut self, patience: Duration) -> io::Result<()> {
        self.queue(Frame::Text(CLOSE.into()))?;
        self.flush(false)?;
        let shared = &self.shared;
        // The open poll may fail first, as the session ends, so only the post is waited for.
        let busy = |state: &mut State| state.posting || (!state.outbox.is_empty() && state.failure.is_none());
        let waited = shared.changed.wait_timeout_while(lock(&shared.state), patience, busy);
        if waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() { Err(timed_out()) } else { Ok(()) }
    }
}

impl Drop for Polling {
    fn drop(&mut self) {
        self.shared.update(|state| state.failure = Some("the link was dropped".into()));
        self.shared.agent.clone().shutdown();
    }
}

impl Shared {
    /// Repeats `step` on a thread until the link fails.
    fn spawn(
        self: &Arc<Self>,
        name: &str,
        step: impl Fn(&Shared) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let shared = self.clone();
        let run = move || {
            loop {
                if let Err(error) = step(&shared) {
                    return shared.update(|state| _ = state.failure.get_or_insert(error.to_string()));
                }
            }
        };
        thread::Builder::new().name(name.into()).spawn(run).map(drop)
    }

    fn poll(&self) -> io::Result<()> {
        drop(self.wait(Duration::MAX, |state| state.polling)?);
        let body = read_body(self.agent.get(&self.url).call(), || lock(&self.state).heard = Instant::now())?;
        let frames = decode(&body)?;
        self.update(|state| (state.inbox, state.polling) = (frames, false));
        Ok(())
    }

    fn post(&self, limit: usize) -> io::Result<()> {
        let mut state = self.wait(Duration::MAX, |state| !state.outbox.is_empty())?;
        let mut body = state.outbox.pop_front().unwrap_or_default();
        while let Some(packet) = state.outbox.pop_front_if(|packet| body.len() + packet.len() < limit) {
            body.push(SEPARATOR);
            body.push_str(&packet);
        }
        state.posting = true;
        drop(state);
        self.changed.notify_all();
        let timeout = Some(self.timeout);
        let request = self.agent.post(&self.url).content_type("text/plain;charset=UTF-8").config();
        let request = request.timeout_per_read(timeout).timeout_per_write(timeout).build();
        let answer = read_body(request.send(&body), || ());
        self.update(|state| state.posting = false);
        answer.map(drop)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    /// Waits until `ready` holds. It is an error if the link fails or the time passes first.
    fn wait(&self, time: Duration, ready: impl Fn(&State) -> bool) -> io::Result<MutexGuard<'_, State>> {
        let pending = |state: &mut State| state.failure.is_none() && !ready(state);
        let waited = self.changed.wait_timeout_while(lock(&self.state), time, pending);
        let (state, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        state.check()?;
        if outcome.timed_out() { Err(timed_out()) } else { Ok(state) }
    }
}

impl State {
    fn check(&self) -> io::Result<()> {
        self.failure.as_ref().map_or(Ok(()), |why| Err(io::Error::other(why.clone())))
    }
}

/// Reads a successful answer, and calls `progress` whenever part of it arrives.
fn read_body(response: Result<Response<Body>, ureq::Error>, progress: impl Fn()) -> io::Result<Vec<u8>> {
    let (head, body) = response.map_err(ureq::Error::into_io)?.into_parts();
    let mut reader = body.into_with_config().limit(MAX_INCOMING as u64).reader();
    let mut bytes = Vec::new();
    while reader.by_ref().take(4096).read_to_end(&mut bytes)? > 0 {
        progress();
    }
    if !head.status.is_success() {
        return Err(http_refusal(head.status.as_u16(), &bytes));
    }
    Ok(bytes)
}

fn decode(mut body: &[u8]) -> io::Result<VecDeque<Frame>> {
    let mut frames = VecDeque::new();
    while !body.is_empty() {
        let (packet, rest) = Version::V4.split(body, false).map_err(io::Error::other)?;
        frames.push_back(match packet {
            Incoming::Text(text) => Frame::Text(text.to_owned()),
            Incoming::Binary(bytes) => Frame::Binary(bytes.into_owned()),
        });
        body = rest;
    }
    Ok(frames)
}
