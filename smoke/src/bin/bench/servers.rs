//! The servers under test, each a process on its own core, and what they use.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use streamfence_smoke::{Process, free_port, usage, wait_until};
use tempfile::TempDir;

pub const SERVER_CORE: &str = "0";
pub const LOAD_CORE: &str = "1";
pub const BOTH_CORES: &str = "0,1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// Copies ready frames to sockets and does nothing else, so it shows the machine's limit.
    Floor,
    Socketioxide,
    SocketIo,
}

pub struct Server {
    pub port: u16,
    pub management_port: u16,
    pub process: Process,
    _directory: TempDir,
}

/// A program that `make bench` has built, by its path from this one's directory.
fn built(path: &str) -> PathBuf {
    env::current_exe().unwrap().with_file_name(path)
}

/// Sets the cores of the calling thread, and so of the threads that it starts.
pub fn pin(cores: &str) {
    let thread = fs::read_link("/proc/thread-self").expect("the benchmark needs Linux");
    let pinned = Command::new("taskset").args(["-pc", cores]).arg(thread.file_name().unwrap()).output();
    assert!(pinned.is_ok_and(|output| output.status.success()), "the benchmark needs taskset and two cores");
}

/// The product's settings: topic `t` on a best-effort `/feed` and on a reliable `/control`, with `feed` laid over the
/// first policy.
pub fn config(feed: Value) -> Value {
    let shared = json!({ "topics": ["t"], "maxQueuedBytesPerClient": 1 << 20, "allowClientPublish": true });
    let usual = json!({ "namespace": "/feed", "overflowAction": "DROP_OLDEST", "maxQueuedMessagesPerClient": 128 });
    let control = json!({
        "namespace": "/control", "deliveryMode": "AT_LEAST_ONCE", "maxRetries": 3, "ackTimeoutMs": 5000,
        "maxInFlight": 64, "maxQueuedMessagesPerClient": 256,
    });
    json!({ "topicPolicies": [merged(merged(shared.clone(), usual), feed), merged(shared, control)] })
}

pub fn merged(mut base: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("{more} is not an object") };
    base.as_object_mut().unwrap().extend(more);
    base
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Peer::Floor => "floor",
            Peer::Socketioxide => "socketioxide",
            Peer::SocketIo => "socket.io",
        }
    }

    pub fn start(self, options: &[&str]) -> Server {
        let command = match self {
            Peer::Floor => vec![built("bench"), "--floor".into()],
            Peer::Socketioxide => vec![built("../peers/release/socketioxide-peer")],
            Peer::SocketIo => vec!["node".into(), Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/node/server.js")],
        };
        Server::launch(SERVER_CORE, |taskset, port, _, _| taskset.args(command).arg(port.to_string()).args(options))
    }
}

impl Server {
    pub fn product(config: &Value) -> Server {
        Server::product_on(SERVER_CORE, config)
    }

    pub fn product_on(cores: &str, config: &Value) -> Server {
        Server::launch(cores, |taskset, port, management_port, directory| {
            let config = merged(config.clone(), json!({ "port": port, "managementPort": management_port }));
            fs::write(directory.join("config.json"), config.to_string()).unwrap();
            taskset.arg(built("streamfence")).args(["serve", "--config", "config.json"])
        })
    }

    /// The CPU time of all its threads so far.
    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.process.id())
    }

    pub fn resident_kib(&self) -> f64 {
        usage::resident_bytes_of(self.process.id()).expect("the server is running") as f64 / 1024.0
    }

    /// How many of the things that `work` counts are done in a second of the server's CPU.
    pub fn per_cpu_second(&self, work: impl FnOnce() -> u64) -> f64 {
        let before = self.cpu_seconds();
        work() as f64 / (self.cpu_seconds() - before)
    }

    fn launch(
        cores: &str,
        describe: impl for<'a> FnOnce(&'a mut Command, u16, u16, &Path) -> &'a mut Command,
    ) -> Server {
        let (port, management_port, directory) = (free_port(), free_port(), tempfile::tempdir().unwrap());
        let mut taskset = Command::new("taskset");
        taskset.args(["-c", cores]).current_dir(&directory);
        let process = Process::spawn(describe(&mut taskset, port, management_port, directory.path()));
        wait_until("the server to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Server { port, management_port, process, _directory: directory }
    }
}

pub fn cpu_seconds(process: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{process}/task")).expect("the process is running");
    threads.flatten().filter_map(|thread| thread_cpu_seconds(&thread.path())).sum()
}

pub fn thread_cpu_seconds(thread: &Path) -> Option<f64> {
    Some(fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()? / 1e9)
}
