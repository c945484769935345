//! Who a client is and what it may do: tokens, topics, origins, proxies and the failure limiter.
//!
//! Nothing here does I/O or reads a clock. Files are read by the server, which hands over their keys.

mod access;
#[cfg(feature = "jwt")]
mod claims;
#[cfg(feature = "jwt")]
mod keys;
mod limiter;
mod origins;
mod proxies;
mod tokens;

pub(crate) use self::access::{Access, Identity, may_use};
#[cfg(feature = "jwt")]
pub(crate) use self::keys::JwtKeys;
pub(crate) use self::limiter::Limiter;
pub(crate) use self::origins::Origins;
#[cfg(feature = "management")]
pub(crate) use self::origins::is_loopback_host;
pub(crate) use self::proxies::Proxies;
pub(crate) use self::tokens::{Tokens, Verdict};

/// Without the feature `jwt` there are no keys.
#[cfg(not(feature = "jwt"))]
#[derive(Clone, Debug)]
pub(crate) enum JwtKeys {}
