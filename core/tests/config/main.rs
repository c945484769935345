//! Settings, from code and from files, through the public API. No test here starts a server.

mod builder;
mod json;
mod rules;
#[cfg(feature = "yaml")]
mod yaml;

use serde_json::Value;
use streamfence::{ConfigError, ServerBuilder};

/// The validated spec, in the form of a file.
#[track_caller]
fn effective(builder: Result<ServerBuilder, ConfigError>) -> Value {
    serde_json::to_value(builder.unwrap().spec().unwrap()).unwrap()
}

/// The error of loading or of validating.
#[track_caller]
fn fault(builder: Result<ServerBuilder, ConfigError>) -> ConfigError {
    builder.and_then(|builder| builder.spec()).unwrap_err()
}
