//! The `streamfence-demo` command.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;
use streamfence_demo::{Demo, Error, Options};
use streamfence_top::{Screen, Signals};

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(io::stderr(), "streamfence-demo: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Returns whether the ledgers were right.
fn run(mut options: Options) -> Result<bool, Error> {
    let signals = Signals::catch()?;
    let headless = options.headless || !io::stdout().is_terminal();
    options.seconds = options.seconds.or(headless.then_some(10));
    let mut demo = Demo::start(options)?;
    if headless {
        narrate(&mut demo, &signals);
        let report = demo.finish()?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?;
        return Ok(report.balanced);
    }
    streamfence_top::run(&mut demo, &signals)?;
    if signals.raised() {
        return Ok(true);
    }
    writeln!(io::stdout(), "Letting every client catch up, to check the ledgers...\n")?;
    let report = demo.finish()?;
    write!(io::stdout(), "{report}")?;
    Ok(report.balanced)
}

/// Tells the story on standard error, which leaves standard output to the JSON.
fn narrate(demo: &mut Demo, signals: &Signals) {
    let _ = writeln!(io::stderr(), "{}", demo.addresses());
    let mut told = String::new();
    while !demo.is_over() && !signals.raised() {
        demo.update();
        if demo.caption() != told {
            told = demo.caption().to_owned();
            let _ = writeln!(io::stderr(), "{told}");
        }
        thread::sleep(Duration::from_millis(50));
    }
}
