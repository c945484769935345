//! The `streamfence` command: a server from a file, and tools to check, feed and watch one.

mod check;
mod publish;
mod serve;
mod signals;
mod tail;

use std::env::{self, VarError};
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Socket.IO server that stays fast and honest when its clients are slow.
#[derive(Debug, Parser)]
#[command(
    name = "streamfence",
    version,
    after_help = "\
To try it, run each of these in its own terminal:
  streamfence serve
  streamfence tail http://127.0.0.1:9092/feed prices
  streamfence publish /feed prices '{\"price\": 42.5}'"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Serve(serve::Serve),
    Check(check::Check),
    Publish(publish::Publish),
    Tail(tail::Tail),
}

/// A command's exit code, or the sentence with which it fails.
type Outcome<T = ExitCode> = Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
        Command::Publish(publish) => publish.run(),
        Command::Tail(tail) => tail.run(),
    };
    outcome.unwrap_or_else(|error| {
        note(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}

/// Writes a line to standard error. Part of it may be a server's or a file's text, which must not steer the terminal.
fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_controls(&text.to_string()));
}

/// Writes lines to standard output, and tells whether anyone still reads it.
fn print(lines: impl Display) -> Outcome<bool> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{lines}").and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
    }
}

/// Replaces each control character by its JSON escape.
fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

/// The token in an environment variable. Tokens are not options, since other users can see a command line.
fn token(variable: &str) -> Outcome<Option<String>> {
    match env::var(variable).as_deref().map(str::trim) {
        Ok("") | Err(VarError::NotPresent) => Ok(None),
        Ok(token) if !token.contains(char::is_control) => Ok(Some(token.to_owned())),
        _ => Err(format!("{variable} holds a character that no token has").into()),
    }
}
