//! A blocking client, with no runtime.
//!
//! ```no_run
//! use streamfence::client::{Client, Subscription};
//!
//! let mut client = Client::connect("http://127.0.0.1:9092/control")?;
//! client.subscribe(Subscription::new("commands").consumer("worker-1"))?;
//! for message in client.messages() {
//!     let message = message?;
//!     println!("{}", message.payload.json);
//!     message.done();
//! }
//! # Ok::<(), streamfence::client::Error>(())
//! ```
//!
//! The client reads only while it is called. A caller that falls behind therefore pushes back on the server, whose
//! policy decides what happens to the backlog. The connection stays alive meanwhile: one background thread, shared by
//! all clients, writes signs of life and any acks that wait.
//!
//! A lost connection is made again by the next calls, with every subscription, window and pause. What the server could
//! not keep is reported as a [`Gap`].

mod backlog;
mod builder;
mod error;
mod event;
mod keeper;
mod line;
mod link;
mod session;
mod subscription;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io, iter};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::builder::{ClientBuilder, Transport};
pub use self::error::{Error, Refusal};
pub use self::event::{Callback, Event, Gap, Message, PlainEvent};
use self::line::Outgoing;
use self::session::Session;
use self::subscription::Lane;
pub use self::subscription::{Subscribed, Subscription};
use crate::protocol::packet::Kind;
use crate::{Args, ControlAction, Payload};

/// One Socket.IO socket in one namespace.
///
/// Each request waits for the server's answer, and keeps the events that come first for [`recv`](Self::recv).
/// Dropping the client is like [`close`](Self::close), but waits for one second at most.
pub struct Client {
    session: Session,
}

impl Client {
    /// Connects with the default options. The URL's path is the namespace, as in `http://127.0.0.1:9092/feed`.
    pub fn connect(url: impl Into<String>) -> Result<Client, Error> {
        Client::builder(url).connect()
    }

    /// Starts choosing options. The scheme is `http` or `ws`, or with the feature `tls`, `https` or `wss`.
    pub fn builder(url: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(url.into())
    }

    /// The id by which the server knows this client. A reconnect that does not recover the session changes it.
    pub fn id(&self) -> &str {
        &self.session.id
    }

    /// Whether the connection was up when it was last used.
    pub fn is_connected(&self) -> bool {
        self.session.line().is_some()
    }

    /// Subscribes to a topic, now and after every reconnect.
    pub fn subscribe(&mut self, subscription: impl Into<Subscription>) -> Result<Subscribed, Error> {
        let subscription = subscription.into();
        let answer = self.request(&wire::subscribe(&subscription))?;
        let lane = self.session.lanes.entry(subscription.topic.clone());
        let lane = lane.or_insert_with(|| Lane::new(subscription.clone()));
        lane.subscription = subscription;
        Ok(answer)
    }

    /// Ends a subscription and its lane, a named consumer's too. Messages that were already on their way still come.
    pub fn unsubscribe(&mut self, topic: &str) -> Result<(), Error> {
        self.request::<IgnoredAny>(&json!(["unsubscribe", { "topic": topic }]).to_string())?;
        self.session.lanes.remove(topic);
        Ok(())
    }

    /// Waits for the next event. An error means that the client has ended.
    pub fn recv(&mut self) -> Result<Event, Error> {
        self.recv_timeout(Duration::MAX)?.ok_or(Error::Timeout)
    }

    /// Waits up to `timeout` for the next event. With zero it never blocks, so one thread can drive many clients.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Event>, Error> {
        self.session.recv(timeout)
    }

    /// The messages of all subscriptions, until the client ends.
    ///
    /// A gap comes as [`Error::Gap`] and an `error` event as [`Error::Refused`], and the iterator goes on after them.
    /// Other events are passed over.
    pub fn messages(&mut self) -> impl Iterator<Item = Result<Message, Error>> {
        iter::from_fn(|| {
            loop {
                return match self.recv() {
                    Ok(Event::Message(message)) => Some(Ok(message)),
                    Ok(Event::Gap(gap)) => Some(Err(Error::Gap(gap))),
                    Ok(Event::Error(refusal)) => Some(Err(Error::Refused(refusal))),
                    Ok(_) => continue,
                    Err(Error::Closed) => None,
                    Err(error) => Some(Err(error)),
                };
            }
        })
    }

    /// Has the server hold a topic's messages in their lane, where its policy applies.
    pub fn pause(&mut self, topic: &str) -> Result<(), Error> {
        self.control(topic, ControlAction::Pause, None).map(drop)
    }

    /// Ends a pause.
    pub fn resume(&mut self, topic: &str) -> Result<(), Error> {
        self.control(topic, ControlAction::Resume, None).map(drop)
    }

    /// Asks for every unacknowledged message of a reliable topic again.
    pub fn retransmit(&mut self, topic: &str) -> Result<(), Error> {
        self.control(topic, ControlAction::Retransmit, None).map(drop)
    }

    /// Changes a topic's window, and gives the one in force, which the policy may have lowered.
    pub fn set_window(&mut self, topic: &str, messages: u32) -> Result<u32, Error> {
        self.control(topic, ControlAction::Window, Some(messages)).map(|window| window.unwrap_or(messages))
    }

    /// Gives the server a fresh token, which also serves for later connections.
    pub fn authenticate(&mut self, token: impl Into<String>) -> Result<(), Error> {
        let token = token.into();
        // Set first, since a reconnect on the way to the request must not present the expired one.
        let request = json!(["authenticate", { "token": token }]).to_string();
        let old = self.session.settings.token.replace(token);
        let answer = self.request::<IgnoredAny>(&request);
        if let Err(Error::Refused(_)) = answer {
            self.session.settings.token = old;
        }
        answer.map(drop)
    }

    /// Publishes to a topic that has `allowClientPublish`, and gives the message's id once it is admitted.
    pub fn publish<T: Serialize + ?Sized>(&mut self, topic: &str, value: &T) -> Result<String, Error> {
        self.publish_payload(topic, None, &Payload::json(value)?)
    }

    /// Like [`publish`](Self::publish), for bytes.
    pub fn publish_bytes(&mut self, topic: &str, bytes: impl Into<Vec<u8>>) -> Result<String, Error> {
        self.publish_payload(topic, None, &Payload::bytes(bytes))
    }

    /// Like [`publish`](Self::publish), with a key, and for a payload that is sent byte for byte.
    pub fn publish_payload(&mut self, topic: &str, key: Option<&str>, payload: &Payload) -> Result<String, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Admitted {
            message_id: String,
        }
        let answer = self.session.call(&wire::publish(topic, key, payload)?, &payload.attachments)?;
        wire::answer(&answer).map(|Admitted { message_id }| message_id)
    }

    /// Sends a plain event. It returns once the transport has it, and is not sent again if the connection breaks.
    pub fn emit(&mut self, event: &str, args: &Args) -> Result<(), Error> {
        let json = wire::arguments(Some(event), args)?;
        self.session.send(Outgoing { attachments: args.attachments(), ..Outgoing::new(Kind::Event, &json) }).map(drop)
    }

    /// Sends a plain event with a callback, and gives the callback's arguments.
    pub fn emit_with_ack(&mut self, event: &str, args: &Args) -> Result<Args, Error> {
        self.session.call(&wire::arguments(Some(event), args)?, args.attachments())
    }

    /// Drops the connection with no goodbye, as a failing network would. The client then recovers as usual.
    pub fn drop_connection(&mut self) {
        if self.is_connected() {
            self.session.lose(io::Error::other("the application dropped the connection"));
        }
    }

    /// Sends the acks that wait and leaves. The server ends this client's lanes, except those of named consumers.
    pub fn close(mut self) -> Result<(), Error> {
        self.session.close(self.session.settings.endpoint.timeout)
    }

    fn control(&mut self, topic: &str, action: ControlAction, window: Option<u32>) -> Result<Option<u32>, Error> {
        #[derive(Deserialize)]
        struct Controlled {
            window: Option<u32>,
            paused: bool,
        }
        let answer: Controlled = self.request(&wire::control(topic, action, window))?;
        if let Some(lane) = self.session.lanes.get_mut(topic) {
            lane.paused = answer.paused;
            lane.subscription.window = window.or(lane.subscription.window);
        }
        Ok(answer.window)
    }

    /// Makes a request that is safe to repeat, and repeats it if the connection breaks under it.
    fn request<T: DeserializeOwned>(&mut self, json: &str) -> Result<T, Error> {
        let start = Instant::now();
        loop {
            match self.session.call(json, &[]) {
                Err(Error::Io(_)) if self.session.may_retry(start) => {}
                answer => return wire::answer(&answer?),
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.session.close(Duration::from_secs(1));
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("id", &self.id()).field("connected", &self.is_connected()).finish()
    }
}

/// No holder of these locks leaves its data half changed, so a poisoned one is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
