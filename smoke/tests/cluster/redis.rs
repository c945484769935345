//! A Redis of a test's own.

use std::net::SocketAddr;
use std::process::Command;

use streamfence_smoke::{Process, free_port};
use tempfile::TempDir;

use crate::support::Home;

pub const ALWAYS_SYNC: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

pub struct Redis {
    pub process: Process,
    pub port: u16,
    arguments: Vec<String>,
    directory: TempDir,
}

impl Redis {
    /// `PORT` in an argument stands for the port.
    pub fn start(arguments: &[&str]) -> Redis {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        let all = ["--bind", "127.0.0.1", "--port", "PORT", "--save", ""].iter().chain(arguments);
        let arguments: Vec<_> =
            all.map(|argument| if *argument == "PORT" { port.to_string() } else { (*argument).into() }).collect();
        Redis { process: launch(&arguments, &directory), port, arguments, directory }
    }

    /// Kills it if it runs, and starts it again on the same port and files.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.arguments, &self.directory);
    }

    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    pub fn home(&self) -> Home {
        home_at(&format!("redis://{}", self.address()))
    }

    pub fn ask(&self, command: &[&str]) -> String {
        let output = Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(command).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// A number from `INFO`.
    pub fn figure(&self, name: &str) -> u64 {
        let info = self.ask(&["INFO"]);
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok()).unwrap()
    }
}

pub fn home_at(url: &str) -> Home {
    Home(format!("cluster: {{redisUrl: {url:?}}}"))
}

fn launch(arguments: &[String], directory: &TempDir) -> Process {
    let process = Process::spawn(Command::new("redis-server").args(arguments).current_dir(directory));
    process.wait_for_line("Ready to accept connections");
    process
}
