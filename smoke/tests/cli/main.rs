//! The `streamfence` command, as a process.

mod publish;
mod samples;
#[cfg(unix)]
mod serve;
mod tail;

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use streamfence_smoke::{Peer, Process, Serve, http, streamfence};

/// What every secret of these tests starts with.
const SECRET: &str = "hunter2";

/// Starts a server that [`Serve::start`] cannot describe.
fn serving(command: &mut Command, directory: tempfile::TempDir) -> Serve {
    let process = Process::spawn(command.current_dir(&directory));
    let (management, address) =
        (process.wait_for_address("management on"), process.wait_for_address("listening on http"));
    Serve { process, address, management, directory }
}

fn publish_command(serve: &Serve, arguments: &[&str]) -> Command {
    let mut command = streamfence();
    command.arg("publish").args(arguments).args(["--url", &format!("http://{}", serve.management)]);
    command
}

/// Runs a command on this input, and gives its exit code, its output and its errors.
fn run(command: &mut Command, input: impl AsRef<[u8]>) -> (i32, String, String) {
    let mut process = Process::spawn(command);
    // A command that fails stops reading.
    let _ = process.stdin().write_all(input.as_ref());
    (process.wait().code().unwrap(), process.stdout(), process.stderr())
}

/// Publishes each line, and expects that to go well.
#[track_caller]
fn publish(serve: &Serve, namespace: &str, topic: &str, lines: &str) {
    let (code, _, errors) = run(&mut publish_command(serve, &[namespace, topic]), lines);
    assert_eq!((code, &*errors), (0, ""));
}

fn tail_command(serve: &Serve, namespace: &str, arguments: &[&str]) -> Command {
    let mut command = streamfence();
    command.args(["tail", &format!("http://{}{namespace}", serve.address)]).args(arguments);
    command
}

#[track_caller]
fn subscribed(command: &mut Command) -> Process {
    let process = Process::spawn(command);
    process.wait_for_line("subscribed to");
    process
}

/// The output of a command that ends well.
#[track_caller]
fn output(mut process: Process) -> String {
    assert!(process.wait().success(), "{}", process.stderr());
    process.stdout()
}

#[track_caller]
fn subscribe<P: Peer>(mut peer: P, namespace: &str, topic: &str) -> P {
    peer.join(namespace);
    peer.emit(namespace, "subscribe", json!({ "topic": topic }));
    assert_eq!(peer.recv_json()[0], "subscribed");
    peer
}

fn lanes(serve: &Serve) -> Vec<Value> {
    let (_, body) = http("GET", &format!("http://{}/lanes", serve.management), &[], "");
    serde_json::from_str::<Value>(&body).unwrap()["lanes"].as_array().unwrap().clone()
}

/// One number a line.
fn numbers(range: impl Iterator<Item = u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}
