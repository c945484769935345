//! What other threads ask of the engine, and what it asks of the application.

use std::sync::Arc;
use std::time::Duration;

use crate::auth::JwtKeys;
use crate::model::{
    Args, ClientInfo, ConsumerSnapshot, DisconnectReason, EmitError, Outcome, Payload, Publishes, Reply, Snapshot,
    StoreReply,
};

#[derive(Debug)]
pub(crate) enum Command {
    Publish {
        messages: Publishes,
        wait: Duration,
        reply: Option<Reply<Vec<Outcome>>>,
    },
    Emit {
        client: Arc<str>,
        args: Args,
        kind: EmitKind,
        reply: Reply<Result<Args, EmitError>>,
    },
    Disconnect {
        client: Arc<str>,
        reply: Reply<bool>,
    },
    /// The validator's answer: a principal, or why not.
    Verdict {
        question: u64,
        answer: Result<String, String>,
    },
    Keys(JwtKeys),
    Store(Vec<StoreReply>),
    /// The listener is done with an ended lane's stored messages.
    Release {
        claim: u64,
    },
    Snapshot {
        lanes: usize,
        reply: Reply<Snapshot>,
    },
    Health(Reply<bool>),
    Consumers(Reply<Vec<ConsumerSnapshot>>),
    RemoveConsumer {
        consumer: ConsumerSnapshot,
        reply: Reply<bool>,
    },
    Stop,
}

#[derive(Debug)]
pub(crate) enum EmitKind {
    Event(String),
    /// An event whose callback the client has this long to answer.
    Request(String, Duration),
    Answer(Callback),
}

/// A callback that a client waits on. It is void once the connection that carried it has gone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callback {
    pub link: u64,
    pub id: u64,
}

/// Work for one of the application's handlers.
#[derive(Debug)]
pub(crate) enum Call {
    Connect { auth: Payload },
    Disconnect(DisconnectReason),
    Event { name: String, args: Args, callback: Option<Callback> },
}

/// A token for the application's validator.
pub(crate) struct Question {
    pub number: u64,
    pub token: Arc<str>,
    pub namespace: Arc<str>,
    pub topic: Option<String>,
}

/// The application's queue has no room.
#[derive(Debug)]
pub(crate) struct Full;

/// The application, as the engine sees it. No method may block.
pub(crate) trait Host {
    /// Queues a call, if there is a handler for it, and tells whether there is. A disconnect is never refused.
    fn call(&mut self, client: &ClientInfo, call: Call) -> Result<bool, Full>;

    /// Bytes that nobody can guess, for ids.
    fn random(&mut self) -> [u8; 15];

    fn has_validator(&self) -> bool;

    /// Queues a question, whose answer comes back as [`Command::Verdict`].
    fn ask(&mut self, question: Question) -> Result<(), Full>;
}
