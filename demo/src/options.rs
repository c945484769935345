//! The command line.

use std::convert::Infallible;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use streamfence::config::Secret;

use crate::scenario::{SCENARIOS, Scenario};

/// Backpressure, live: two StreamFence servers on loopback, with fast, slow and stalled clients on real sockets.
#[derive(Clone, Debug, Parser)]
#[command(version, after_help = "A port of 0, or one that is taken, becomes a free port. Press ? inside for the keys.")]
pub struct Options {
    /// The scenario to start with
    #[arg(long, value_name = "NAME", default_value = SCENARIOS[0].name, value_parser = scenarios())]
    pub(crate) scenario: &'static Scenario,

    /// Draw nothing, end with one line of JSON, and fail if a ledger does not balance (the default with no terminal)
    #[arg(long)]
    pub headless: bool,

    /// Stop after this long [headless default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub seconds: Option<u64>,

    /// The Redis for the cluster scenario, such as redis://127.0.0.1:6379
    #[arg(long, value_name = "URL", required_if_eq("scenario", "cluster"), value_parser = secret)]
    pub(crate) redis: Option<Secret>,

    /// How many clients the swarm has
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub(crate) clients: u16,

    /// The feed server's port for clients
    #[arg(long, value_name = "PORT", default_value_t = 9092)]
    pub(crate) feed_port: u16,

    /// The feed server's management port
    #[arg(long, value_name = "PORT", default_value_t = 9093)]
    pub(crate) feed_management_port: u16,

    /// The control server's port for clients
    #[arg(long, value_name = "PORT", default_value_t = 9094)]
    pub(crate) control_port: u16,

    /// The control server's management port
    #[arg(long, value_name = "PORT", default_value_t = 9095)]
    pub(crate) control_management_port: u16,
}

impl Options {
    /// The scenarios that these options allow.
    pub(crate) fn scenarios(&self) -> &'static [&'static Scenario] {
        &SCENARIOS[..SCENARIOS.len() - usize::from(self.redis.is_none())]
    }
}

fn secret(text: &str) -> Result<Secret, Infallible> {
    Ok(text.into())
}

fn scenarios() -> impl TypedValueParser<Value = &'static Scenario> {
    PossibleValuesParser::new(SCENARIOS.iter().map(|scenario| PossibleValue::new(scenario.name).help(scenario.about)))
        .try_map(|name| SCENARIOS.iter().copied().find(|scenario| scenario.name == name).ok_or("no such scenario"))
}
