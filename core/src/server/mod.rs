//! The builder, the handle and the threads around the loop.

mod builder;
mod credentials;
mod handle;
mod hooks;
mod host;
mod inbox;
mod lifecycle;
mod listener;
#[cfg(feature = "management")]
mod management;
mod message;
mod metrics;
mod notifier;
mod pool;
mod publish;
mod turn;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::builder::{Namespace, ServerBuilder};
pub use self::handle::Handle;
use self::hooks::Hooks;
pub use self::hooks::{AuthDecision, Event, Socket, TokenRequest};
pub use self::lifecycle::{Server, StartError};
pub use self::listener::{Listener, Undelivered};
pub use self::message::Message;
pub use self::publish::Ticket;

/// No application code runs under our locks, so their data is whole even if a thread has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
