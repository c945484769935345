//! The application's code: handlers for plain events, the token validator and the listener.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::{Handle, Listener, Namespace, ServerBuilder};
use crate::engine::{Callback, EmitKind};
use crate::model::{Args, ClientInfo, DisconnectReason, EmitError, Payload};

/// Handlers run off the server's loop, in order for each client. They may block, publish or stop the server.
/// Adding one declares its namespace.
impl ServerBuilder {
    /// Calls `handler` with each client that is admitted to a namespace, and its handshake's `auth` object.
    pub fn on_connect(self, namespace: &str, handler: impl Fn(&Socket, &Payload) + Send + Sync + 'static) -> Self {
        self.handlers(namespace, |handlers| handlers.connect = Some(Arc::new(handler)))
    }

    /// Calls `handler` when a client that was admitted is no longer connected. It may yet resume.
    pub fn on_disconnect(
        self,
        namespace: &str,
        handler: impl Fn(&Socket, DisconnectReason) + Send + Sync + 'static,
    ) -> Self {
        self.handlers(namespace, |handlers| handlers.disconnect = Some(Arc::new(handler)))
    }

    /// Calls `handler` with each plain event of this name.
    pub fn on_event(
        self,
        namespace: &str,
        name: &str,
        handler: impl Fn(&Socket, Event) + Send + Sync + 'static,
    ) -> Self {
        self.handlers(namespace, |handlers| drop(handlers.events.insert(name.into(), Arc::new(handler))))
    }

    /// Checks the tokens that `staticTokens` and `jwt` do not know. It runs off the loop and may block.
    ///
    /// It is asked once for the handshake, with no topic, and again for each protected topic that the client uses.
    pub fn token_validator(
        mut self,
        validator: impl Fn(&TokenRequest) -> AuthDecision + Send + Sync + 'static,
    ) -> Self {
        self.hooks.validator = Some(Arc::new(validator));
        self
    }

    /// Adds a listener. Listeners share one thread, and are called in the order they were added.
    pub fn listener(mut self, listener: impl Listener) -> Self {
        self.hooks.listeners.push(Box::new(listener));
        self
    }

    fn handlers(mut self, namespace: &str, set: impl FnOnce(&mut Handlers)) -> Self {
        set(self.hooks.handlers.entry(namespace.into()).or_default());
        self.namespace(Namespace::new(namespace))
    }
}

/// A connected client, as its handlers see it.
#[derive(Clone, Debug)]
pub struct Socket {
    pub(super) client: ClientInfo,
    pub(super) server: Handle,
}

impl Socket {
    /// The id that the client sees as `socket.id`.
    pub fn id(&self) -> &str {
        &self.client.id
    }

    /// Who the client is and where it came from.
    pub fn info(&self) -> &ClientInfo {
        &self.client
    }

    /// The server, to publish or to reach other clients.
    pub fn server(&self) -> &Handle {
        &self.server
    }

    /// Sends this client a plain event.
    pub fn emit(&self, event: &str, args: Args) -> Result<(), EmitError> {
        self.server.emit(self.id(), event, args)
    }
}

/// A plain event from a client.
#[derive(Debug)]
pub struct Event {
    /// Its arguments, without its name.
    pub args: Args,
    pub(super) callback: Option<(Socket, Callback)>,
}

impl Event {
    /// Whether the client waits for an answer.
    pub fn has_callback(&self) -> bool {
        self.callback.is_some()
    }

    /// Answers the client's callback, from any thread. With no callback it does nothing.
    pub fn reply(self, args: Args) -> Result<(), EmitError> {
        let Some((socket, callback)) = self.callback else { return Ok(()) };
        socket.server.send_args(socket.id(), args, EmitKind::Answer(callback)).map(drop)
    }
}

/// What the token validator is asked.
#[non_exhaustive]
pub struct TokenRequest<'a> {
    /// The token.
    pub token: &'a str,
    /// The client's namespace.
    pub namespace: &'a str,
    /// The topic that the client wants to use, or `None` for the namespace itself.
    pub topic: Option<&'a str>,
}

impl fmt::Debug for TokenRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TokenRequest");
        fields.field("namespace", &self.namespace).field("topic", &self.topic).finish_non_exhaustive()
    }
}

/// The token validator's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthDecision(pub(super) Result<String, String>);

impl AuthDecision {
    /// Admits the client as `principal`.
    pub fn accept(principal: impl Into<String>) -> AuthDecision {
        AuthDecision(Ok(principal.into()))
    }

    /// Refuses the client. The reason goes to the listener and the log, and not to the client.
    pub fn reject(reason: impl Into<String>) -> AuthDecision {
        AuthDecision(Err(reason.into()))
    }
}

#[derive(Default)]
pub(super) struct Hooks {
    pub handlers: HashMap<String, Handlers>,
    pub validator: Option<Arc<Validator>>,
    pub listeners: Vec<Box<dyn Listener>>,
}

pub(super) type Validator = dyn Fn(&TokenRequest) -> AuthDecision + Send + Sync;
type ConnectHandler = dyn Fn(&Socket, &Payload) + Send + Sync;
type Handler<T> = dyn Fn(&Socket, T) + Send + Sync;

#[derive(Default)]
pub(super) struct Handlers {
    pub connect: Option<Arc<ConnectHandler>>,
    pub disconnect: Option<Arc<Handler<DisconnectReason>>>,
    pub events: HashMap<String, Arc<Handler<Event>>>,
}

impl Hooks {
    pub fn has_validator(&self) -> bool {
        self.validator.is_some()
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}
