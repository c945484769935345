//! The side-by-side benchmark, for Linux. Servers run on one core and the load on another, over loopback.
//!
//! `bench [--runs N] [NAME...]` runs the scenarios whose names start with a NAME, or all. Each row is the median of
//! runs that take the product and what it is compared with in turn, so only its ratio carries to another machine.

mod delay;
mod embedded;
mod fanout;
mod floor;
mod frames;
mod journal;
mod lanes;
mod link;
mod report;
mod scale;
mod servers;
mod swarm;

use std::process::ExitCode;

use report::Report;

fn main() -> ExitCode {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    if let [mode, port] = &args[..]
        && mode == "--floor"
    {
        floor::serve(port.parse().expect("a port"));
    }
    let runs = args.iter().position(|arg| arg == "--runs").map_or(3, |at| {
        let option: Vec<String> = args.drain(at..args.len().min(at + 2)).collect();
        option.get(1).and_then(|runs| runs.parse().ok()).filter(|runs| *runs > 0).expect("--runs takes a count")
    });
    let mut report = Report::new(args, runs);
    servers::pin(servers::LOAD_CORE);
    for scenarios in [fanout::run, delay::run, embedded::run, lanes::run, scale::run, journal::run] {
        scenarios(&mut report);
    }
    report.finish()
}
