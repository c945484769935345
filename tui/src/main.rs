//! The `streamfence-top` command.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use streamfence_top::Signals;
use streamfence_top::top::{Address, Source, Top};

/// A live dashboard of StreamFence servers: who is falling behind, and what the server does about it.
#[derive(Debug, Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Options {
    /// The management port of each server: a URL, host:port, or a port on this machine
    #[arg(value_name = "URL", default_value = "http://127.0.0.1:9093")]
    servers: Vec<Address>,

    /// Milliseconds between readings
    #[arg(long, value_name = "MS", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(100..=60_000))]
    interval_ms: u64,
}

const AFTER_HELP: &str = "\
A server's managementToken is read from STREAMFENCE_MANAGEMENT_TOKEN. Press ? inside for the keys.
With no terminal, it prints one screen as text, and fails if a server does not answer.";

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "streamfence-top: {error}");
        ExitCode::FAILURE
    })
}

fn run(Options { servers, interval_ms }: &Options) -> io::Result<ExitCode> {
    let token = std::env::var("STREAMFENCE_MANAGEMENT_TOKEN").ok();
    let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
    let source = Source::start(servers, token, Duration::from_millis(*interval_ms));
    let mut top = Top::new(servers);
    if io::stdout().is_terminal() {
        streamfence_top::run(&mut top.reading_from(source), &Signals::catch()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    // A rate needs two readings.
    let mut readings = vec![0; servers.len()];
    while readings.iter().any(|count| *count < 2)
        && let Some(reading) = source.wait()
    {
        readings[reading.server] += 1;
        top.take(reading);
    }
    io::stdout().write_all(streamfence_top::to_text(&streamfence_top::render(&top, 120, 36)).as_bytes())?;
    Ok(if top.all_answer() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
