//! What the application can watch.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use super::Handle;
use crate::engine::Command;
use crate::model::{
    AckEvent, AuthFailure, ClientInfo, ControlEvent, DisconnectReason, LaneInfo, OverflowEvent, PublishEvent,
    PublishRejection, QueuedMessage, Remains, RetryEvent, ShutdownReport,
};
use crate::store::Store;

/// Watches a server from a thread of its own. A slow or panicking listener does not touch delivery.
///
/// Events wait in a bounded queue, and those past it are counted in
/// [`Snapshot::listener_events_dropped`](crate::Snapshot::listener_events_dropped). The two that carry lost messages,
/// [`on_retry_exhausted`](Self::on_retry_exhausted) and [`on_undelivered`](Self::on_undelivered), keep their place in
/// the order but have a bound of their own, `maxOutboundBufferBytes`, so other events cannot crowd them out.
#[expect(unused_variables)]
pub trait Listener: Send + 'static {
    /// The server listens on `address`.
    fn on_started(&mut self, address: SocketAddr) {}

    /// The server has drained and its loop has ended. This is the last call.
    ///
    /// It comes during [`Server::shutdown`](crate::Server::shutdown), [`Server::wait`](crate::Server::wait) or the
    /// server's drop, so [`Handle::stop`] alone does not bring it. Those wait for handlers and the listener for up to
    /// `shutdownDrainMs`, and at least a second; a listener that is further behind hears it after they have returned.
    fn on_stopped(&mut self, report: ShutdownReport) {}

    /// A client has connected to a namespace.
    fn on_connect(&mut self, client: &ClientInfo) {}

    /// A client is no longer connected. It may yet resume.
    fn on_disconnect(&mut self, client: &ClientInfo, reason: DisconnectReason) {}

    /// A client has a new lane, or has taken over a consumer's.
    fn on_subscribe(&mut self, lane: &LaneInfo) {}

    /// A lane has ended, for any reason.
    fn on_unsubscribe(&mut self, lane: &LaneInfo) {}

    /// Messages were offered to a topic's lanes.
    fn on_publish(&mut self, event: &PublishEvent) {}

    /// The server refused a publish.
    fn on_publish_rejected(&mut self, event: &PublishRejection) {}

    /// A lane's policy acted.
    fn on_overflow(&mut self, event: &OverflowEvent) {}

    /// A token was refused.
    fn on_auth_failure(&mut self, event: &AuthFailure) {}

    /// A client acknowledged messages.
    fn on_ack(&mut self, event: &AckEvent) {}

    /// A client paused, resumed, asked for a retransmit or changed its window.
    fn on_control(&mut self, event: &ControlEvent) {}

    /// A message is being sent again.
    fn on_retry(&mut self, event: &RetryEvent) {}

    /// A live client left a message unacknowledged through every retry, and the server has given it up.
    fn on_retry_exhausted(&mut self, lane: &LaneInfo, message: &QueuedMessage) {}

    /// A reliable lane has ended with messages in it.
    fn on_undelivered(&mut self, lane: &LaneInfo, messages: &Undelivered) {}
}

/// The messages that a reliable lane held when it ended.
pub struct Undelivered {
    pub(super) count: u64,
    pub(super) remains: Vec<Remains>,
    pub(super) claim: u64,
    pub(super) store: Arc<Store>,
    pub(super) server: Handle,
}

impl Undelivered {
    /// How many there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The messages in order. Those on disk are read as the iterator reaches them, which can fail.
    pub fn messages(&self) -> impl Iterator<Item = io::Result<QueuedMessage>> {
        self.remains.iter().flat_map(move |remains| {
            let (mut ready, mut span) = match remains {
                Remains::Memory(batch, range) => (range.clone().map(|at| QueuedMessage::of(batch, at)).collect(), None),
                Remains::Stored(span) => (VecDeque::new(), Some(span.clone())),
            };
            std::iter::from_fn(move || {
                if let Some(mut rest) = span.take_if(|_| ready.is_empty()) {
                    let page = match self.store.read(rest.clone()) {
                        Ok(page) => page,
                        Err(why) => return Some(Err(io::Error::other(why))),
                    };
                    for batch in &page.batches {
                        ready.extend((0..batch.len()).map(|at| QueuedMessage::of(batch, at)));
                        rest.first_seq = batch.end_seq();
                    }
                    span = Some(rest).filter(|rest| rest.first_seq < rest.end_seq);
                }
                ready.pop_front().map(Ok)
            })
        })
    }
}

impl Drop for Undelivered {
    fn drop(&mut self) {
        self.server.inbox.tell(Command::Release { claim: self.claim });
    }
}

impl std::fmt::Debug for Undelivered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Undelivered").field("count", &self.count).finish_non_exhaustive()
    }
}
