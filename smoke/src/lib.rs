//! Support for StreamFence's end-to-end tests. Everything here panics when it fails, as a test should.
//!
//! | Need | Use |
//! |---|---|
//! | To wait for a condition | [`wait_until`], [`wait_for`] |
//! | To see exact packets, or to really stop reading | [`WsPeer`], [`PollingPeer`], both a [`Peer`] |
//! | One HTTP request | [`http`] |
//! | A link that is cut, blackholed or slow | [`Proxy`] |
//! | The `streamfence` command | [`streamfence()`], [`Process`], [`Serve`] |
//! | This process's memory and descriptors | [`usage`] |

mod command;
mod peer;
mod proxy;
pub mod usage;

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

pub use command::{Process, Serve, executable, streamfence};
pub use peer::{Peer, PollingPeer, WsPeer, http};
pub use proxy::Proxy;

/// How long anything may take before a test fails. It is generous, because the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Calls `probe` until it gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

/// Calls `condition` until it holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// A loopback port that was free a moment ago. Prefer port 0, which cannot race.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a free port").port()
}

/// The Rust samples of the README and the manual, as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/access.md")]
#[doc = include_str!("../../docs/configuration.md")]
pub struct Manual;
