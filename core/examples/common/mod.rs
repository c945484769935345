//! What the examples share: a port from the command line, and a way to end.

use std::time::Duration;
use std::{env, io, thread};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The port in the argument at `position`, or else `default`. Port 0 picks a free one.
pub fn port(position: usize, default: u16) -> Result<u16> {
    let Some(argument) = env::args().nth(position) else { return Ok(default) };
    Ok(argument.parse().map_err(|_| format!("{argument:?} is not a port"))?)
}

/// Counts from 1, once each `period`, until Enter is pressed.
#[allow(dead_code, reason = "an example may only need the port")]
pub fn ticks(period: Duration) -> impl Iterator<Item = u64> {
    println!("press Enter to stop");
    let reader = thread::spawn(|| {
        // With no input at all, as in the background, the example goes on.
        if io::stdin().lines().next().is_none() {
            loop {
                thread::park();
            }
        }
    });
    (1..).inspect(move |_| thread::sleep(period)).take_while(move |_| !reader.is_finished())
}
