//! The ways to publish.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::Serialize;

use super::inbox::Patience;
use super::{Handle, Message};
use crate::engine::check_content;
use crate::model::{Destination, Outcome, PublishError, Publishes, Receipt};

impl Handle {
    /// Publishes `payload` to every subscriber of a topic. See [`publish_message`](Self::publish_message).
    pub fn publish<T: Serialize + ?Sized>(
        &self,
        namespace: &str,
        topic: &str,
        payload: &T,
    ) -> Result<Option<Receipt>, PublishError> {
        self.publish_message(&Message::json(namespace, topic, payload)?)
    }

    /// Publishes `payload` to one client, which must be subscribed to the topic.
    pub fn publish_to<T: Serialize + ?Sized>(
        &self,
        namespace: &str,
        client_id: &str,
        topic: &str,
        payload: &T,
    ) -> Result<Receipt, PublishError> {
        self.publish_wait(&Message::json(namespace, topic, payload)?.to(client_id), Duration::ZERO)
    }

    /// Publishes a message.
    ///
    /// A best-effort broadcast returns `None` once the server's bounded inbox has it, so a publisher that is faster
    /// than the server is slowed. Any message that the server may still refuse (a reliable, retained or clustered one,
    /// or one for a single client) returns after admission, with a receipt.
    pub fn publish_message(&self, message: &Message) -> Result<Option<Receipt>, PublishError> {
        self.send(message, Patience::Wait)?.wait()
    }

    /// Waits up to `timeout` for room in the lanes of connected clients, and then publishes.
    ///
    /// If the time runs out, the message is published all the same, and lanes without room follow their policy.
    pub fn publish_wait(&self, message: &Message, timeout: Duration) -> Result<Receipt, PublishError> {
        only(self.publish_batch(std::slice::from_ref(message), timeout)?)
    }

    /// Publishes messages in order and gives each one's result, waiting up to `wait` in all for room in lanes.
    ///
    /// The outer error means that none was published, as when one of them is invalid.
    pub fn publish_batch(
        &self,
        messages: &[Message],
        wait: Duration,
    ) -> Result<Vec<Result<Receipt, PublishError>>, PublishError> {
        self.submit(messages, wait, Patience::Wait)?.recv().map_err(|_| PublishError::Stopped)
    }

    /// Publishes without ever blocking. It fails with [`PublishError::Busy`] where another call would wait.
    pub fn try_publish(&self, message: &Message) -> Result<Ticket, PublishError> {
        self.send(message, Patience::Never)
    }

    /// Makes the checks that come before a publish, and publishes nothing.
    #[cfg(feature = "management")]
    pub(super) fn check(&self, message: &Message) -> Result<(), PublishError> {
        self.route(message).map(drop)
    }

    fn send(&self, message: &Message, patience: Patience) -> Result<Ticket, PublishError> {
        let to = self.route(message)?;
        let family = &self.routes.families[to.family];
        if family.reliable() || family.policy.retain || to.client.is_some() || self.spec.cluster.is_some() {
            return Ok(Ticket(Some(self.submit(std::slice::from_ref(message), Duration::ZERO, patience)?)));
        }
        self.inbox.post(to, message.content(), patience).map(|()| Ticket(None))
    }

    fn submit(
        &self,
        messages: &[Message],
        wait: Duration,
        patience: Patience,
    ) -> Result<Receiver<Vec<Outcome>>, PublishError> {
        let mut publishes = Publishes::sized_for(messages.iter().map(Message::content));
        for message in messages {
            publishes.push(self.route(message)?, message.content());
        }
        let (reply, outcomes) = mpsc::sync_channel(1);
        self.inbox.submit(publishes, wait, reply, patience).map(|()| outcomes)
    }

    fn route<'a>(&self, message: &'a Message) -> Result<Destination<'a>, PublishError> {
        let Message { namespace, topic, client, .. } = message;
        let family = self.routes.namespace(namespace).and_then(|namespace| self.routes.family(namespace, topic));
        let unknown = || PublishError::UnknownTopic { namespace: namespace.to_string(), topic: topic.to_string() };
        let family = family.ok_or_else(unknown)?;
        check_content(&self.routes, family, message.content())?;
        Ok(Destination { family, topic, client: client.as_deref() })
    }
}

/// A message that [`Handle::try_publish`] has queued. Dropping the ticket does not take the message back.
#[derive(Debug)]
pub struct Ticket(Option<Receiver<Vec<Outcome>>>);

impl Ticket {
    /// Waits for what [`Handle::publish_message`] would have returned.
    pub fn wait(self) -> Result<Option<Receipt>, PublishError> {
        self.0.map(|outcomes| only(outcomes.recv().unwrap_or_default())).transpose()
    }

    /// Gives the result if it comes within `timeout`, and otherwise the ticket back.
    pub fn wait_for(self, timeout: Duration) -> Result<Result<Option<Receipt>, PublishError>, Ticket> {
        match self.0.as_ref().map(|outcomes| outcomes.recv_timeout(timeout)) {
            Some(Err(RecvTimeoutError::Timeout)) => Err(self),
            outcomes => Ok(outcomes.map(|outcomes| only(outcomes.unwrap_or_default())).transpose()),
        }
    }
}

fn only(mut outcomes: Vec<Outcome>) -> Outcome {
    outcomes.pop().unwrap_or(Err(PublishError::Stopped))
}
