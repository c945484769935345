//! The real program, with its real servers and clients.

mod headless;
#[cfg(unix)]
mod pty;
#[cfg(unix)]
mod terminal;

const PROGRAM: &str = env!("CARGO_BIN_EXE_streamfence-demo");
const FREE_PORTS: [&str; 4] =
    ["--feed-port=0", "--feed-management-port=0", "--control-port=0", "--control-management-port=0"];
