//! Sessions, upgrades, heartbeats and resuming.

mod command;

pub(crate) use self::command::{Call, Callback, Command, EmitKind, Full, Host, Question};
mod content;
pub(crate) use self::content::check_content;
