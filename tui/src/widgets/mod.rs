//! The pieces that screens are drawn from.

mod chart;
mod frame;
mod lane;
mod table;

pub use chart::{Chart, gauge};
pub use frame::{ends, figure, flow, inset, overlay, panel, stack, wrap};
pub use lane::{Condition, Lane, equation};
pub use table::{Column, Table};
