//! An embeddable Socket.IO server that stays fast and honest when its clients are slow.
#![warn(missing_docs)]

mod auth;
#[cfg(feature = "client")]
pub mod client;
pub mod config;
mod model;
mod server;
mod store;

pub use config::{AuthMode, DeliveryMode, TransportMode, WireFormat};
pub use model::*;
