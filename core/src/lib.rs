//! An embeddable Socket.IO server that stays fast and honest when its clients are slow.
//!
//! Each client has a bounded *lane* for each of its topics. When a client falls behind, the topic's
//! [`OverflowAction`] acts on that lane alone, and every lost message is counted and announced by a `gap` event.
//! [`DeliveryMode::AtLeastOnce`] adds acks and retries. The server runs on threads of its own, with no async runtime.
//!
//! ```
//! use streamfence::{Namespace, OverflowAction, Server};
//!
//! let server = Server::builder()
//!     .port(0)
//!     .namespace(Namespace::new("/feed").topic("prices").overflow_action(OverflowAction::DropOldest))
//!     .start()?;
//! println!("listening on {}", server.local_addr());
//! server.publish("/feed", "prices", &serde_json::json!({ "price": 42.5 }))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Describe and start a server | [`ServerBuilder`], [`Namespace`], [`Server`] |
//! | Publish, from any thread | [`Handle`], [`Message`] |
//! | Handle plain Socket.IO events | [`ServerBuilder::on_event`], [`Socket`], [`Args`] |
//! | Watch what happens | [`Listener`], [`Snapshot`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `deflate` (default) | WebSocket compression |
//! | `management` (default) | The HTTP port for metrics, health and publishing |
//! | `tls`, `jwt`, `yaml`, `redis` | TLS, JSON Web Tokens, YAML files and clusters |
//! | `client` | A blocking client, in the module `client` |
//! | `cli` | The `streamfence` command, with all of the above |
#![warn(missing_docs)]

mod auth;
#[cfg(feature = "client")]
pub mod client;
pub mod config;
mod delivery;
mod engine;
mod model;
mod net;
mod protocol;
mod server;
#[cfg(test)]
mod sim;
mod store;

pub use config::{AuthMode, ConfigError, DeliveryMode, TransportMode, WireFormat};
pub use model::{
    AckEvent, Args, AuthFailure, ClientInfo, ConsumerError, ConsumerSnapshot, ControlAction, ControlEvent,
    DisconnectReason, EmitError, ErrorCode, GapReason, LaneInfo, LaneSnapshot, Ledger, Losses, NamespaceStats,
    OverflowAction, OverflowEvent, Payload, PublishError, PublishEvent, PublishRejection, QueuedMessage, Receipt,
    RetryEvent, ShutdownReport, Snapshot, Stopped, TopicStats,
};
pub use server::{
    AuthDecision, Event, Handle, Listener, Message, Namespace, Server, ServerBuilder, Socket, StartError, Ticket,
    TokenRequest, Undelivered,
};
