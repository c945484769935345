//! A live terminal dashboard for StreamFence servers, and the parts that it is made of.
//!
//! [`top::Top`] is the dashboard itself. The other modules are what any program that shows a
//! [`streamfence::Snapshot`] needs, and `streamfence-demo` is built from them. State changes first, in
//! [`Screen::update`] and [`Screen::key`]; drawing only reads, so a whole frame can be tested from fixed data.
//!
//! Only the command is stable. This library serves the workspace, and may change in any release.
#![warn(missing_docs)]

pub mod keys;
pub mod meter;
mod terminal;
pub mod text;
pub mod theme;
pub mod top;
pub mod widgets;

pub use terminal::{Screen, Signals, render, run, to_text};
