//! An embeddable Socket.IO server that stays fast and honest when its clients are slow.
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
mod store;

pub use config::{AuthMode, ConfigError, DeliveryMode, TransportMode, WireFormat};
pub use model::*;
pub use server::{
    AuthDecision, Event, Handle, Listener, Message, Namespace, Server, ServerBuilder, Socket, StartError, Ticket,
    TokenRequest, Undelivered,
};
