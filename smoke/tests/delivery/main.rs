//! The delivery rules and the Rust API, on real sockets.

mod client;
mod consumers;
mod events;
mod lifecycle;
mod malformed;
mod policies;
mod publishing;
mod recovery;
mod reliable;
mod retained;
mod scale;
mod spill;
mod support;
mod windows;
