//! The application's way to a running server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::inbox::Inbox;
use super::metrics;
use crate::config::{Routes, Spec};
use crate::engine::{Command, EmitKind};
use crate::model::{Args, ConsumerError, ConsumerSnapshot, EmitError, Reply, Snapshot, Stopped};

/// A cheap, clonable way to publish to a server and to inspect it, from any thread.
///
/// It does not keep the server running: once the [`Server`](crate::Server) is dropped, every call fails.
#[derive(Clone)]
pub struct Handle {
    pub(super) spec: Arc<Spec>,
    pub(super) routes: Arc<Routes>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) events_dropped: Arc<AtomicU64>,
}

impl Handle {
    /// Sends a plain event to one client. It is queued when this returns.
    pub fn emit(&self, client_id: &str, event: &str, args: Args) -> Result<(), EmitError> {
        self.send_args(client_id, args, EmitKind::Event(event.into())).map(drop)
    }

    /// Sends a plain event with a callback, and waits up to `timeout` for the client's answer.
    pub fn emit_with_ack(
        &self,
        client_id: &str,
        event: &str,
        args: Args,
        timeout: Duration,
    ) -> Result<Args, EmitError> {
        self.send_args(client_id, args, EmitKind::Request(event.into(), timeout))
    }

    /// Ends a client and its lanes, and tells whether there was one. Stock clients do not reconnect after this.
    pub fn disconnect(&self, client_id: &str) -> Result<bool, Stopped> {
        self.ask(|reply| Command::Disconnect { client: client_id.into(), reply })
    }

    /// Every counter and gauge, with the worst `lanes` lanes.
    pub fn snapshot(&self, lanes: usize) -> Result<Snapshot, Stopped> {
        let snapshot = self.ask(|reply| Command::Snapshot { lanes, reply })?;
        let listener_events_dropped = self.events_dropped.load(Relaxed);
        Ok(Snapshot { resident_bytes: metrics::resident_bytes(), listener_events_dropped, ..snapshot })
    }

    /// The metrics, as Prometheus text.
    pub fn metrics(&self) -> Result<String, Stopped> {
        self.snapshot(0).map(|snapshot| metrics::render(&snapshot))
    }

    /// Whether the server is ready for clients, or `None` if its loop does not answer within `timeout`.
    pub fn health(&self, timeout: Duration) -> Option<bool> {
        self.request(Command::Health).ok()?.recv_timeout(timeout).ok()
    }

    /// The named consumers, with the largest backlog first.
    pub fn consumers(&self) -> Result<Vec<ConsumerSnapshot>, ConsumerError> {
        self.ask_about_consumers(Command::Consumers)
    }

    /// Ends a named consumer and drops its backlog, and tells whether there was one.
    pub fn remove_consumer(
        &self,
        namespace: &str,
        topic: &str,
        principal: Option<&str>,
        name: &str,
    ) -> Result<bool, ConsumerError> {
        let consumer = ConsumerSnapshot {
            namespace: namespace.into(),
            topic: topic.into(),
            principal: principal.map(str::to_owned),
            consumer: name.into(),
            ..ConsumerSnapshot::default()
        };
        self.ask_about_consumers(|reply| Command::RemoveConsumer { consumer, reply })
    }

    /// The validated settings.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Begins a shutdown and returns at once. [`Server::wait`](crate::Server::wait) returns when it is over.
    pub fn stop(&self) {
        self.inbox.tell(Command::Stop);
    }

    pub(super) fn send_args(&self, client: &str, args: Args, kind: EmitKind) -> Result<Args, EmitError> {
        self.ask(|reply| Command::Emit { client: client.into(), args, kind, reply })?
    }

    fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Stopped> {
        self.request(command)?.recv().map_err(|_| Stopped)
    }

    /// A journal that has failed leaves these unanswered.
    fn ask_about_consumers<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, ConsumerError> {
        self.ask(command)
            .map_err(|_| if self.inbox.is_closed() { ConsumerError::Stopped } else { ConsumerError::Unavailable })
    }

    fn request<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<Receiver<T>, Stopped> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.inbox.send(command(reply)).map(|()| answer)
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
