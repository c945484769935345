//! Backpressure, live: real servers, and clients on real sockets that are fast, slow, stalled or flaky.
//!
//! A *scenario* is data: topics, clients and a story. The *stage* runs it, the *board* holds what was last sampled from
//! the stage, and the *views* draw the board. The *audit* checks the server's ledgers against the clients' own counts.
//!
//! Only the command is stable. This library serves the workspace, and may change in any release.
#![warn(missing_docs)]

mod app;
mod audit;
mod board;
mod controls;
mod options;
mod report;
mod scenario;
mod stage;
mod view;

pub use app::Demo;
pub use options::Options;
pub use report::Report;

/// Why the demo cannot go on.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
