//! Building and running the workspace's programs.

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::wait_for;

/// Builds one target, such as `("--bin", "streamfence-top")` or `("--example", "echo")`, and gives its path.
pub fn executable(kind: &str, name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--workspace", "--all-features", "--message-format=json-render-diagnostics", kind, name]);
    // An example brings in the dev-dependencies' features, so that what `cargo test` has built is used again.
    cargo.args(["--example", "echo"]);
    cargo.args(cfg!(not(debug_assertions)).then_some("--release"));
    // Cargo sets these for the running test. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().expect("cargo runs");
    assert!(output.status.success(), "cannot build {name}:\n{}", String::from_utf8_lossy(&output.stderr));
    let mut artifacts = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let built = artifacts.find(|artifact| artifact["target"]["name"] == name && artifact["executable"].is_string());
    built.expect("an executable")["executable"].as_str().unwrap().into()
}

/// The `streamfence` command, freshly built.
pub fn streamfence() -> Command {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| executable("--bin", "streamfence"));
    Command::new(&*PATH)
}

/// A running program whose output is collected. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

#[derive(Debug)]
struct Capture {
    text: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Process {
    /// Starts a command, with all three streams piped.
    pub fn spawn(command: &mut Command) -> Process {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let (stdout, stderr) = (Capture::of(child.stdout.take().unwrap()), Capture::of(child.stderr.take().unwrap()));
        Process { child, stdout, stderr }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Takes the standard input. Dropping that ends the input.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("the input was already taken")
    }

    /// The standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text.lock().unwrap().clone()
    }

    /// The standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text.lock().unwrap().clone()
    }

    /// Waits for a line, on either stream, that contains `needle`.
    #[track_caller]
    pub fn wait_for_line(&self, needle: &str) -> String {
        wait_for(&format!("a line with {needle:?}"), || {
            let ended = self.streams_ended();
            let output = self.stdout() + &self.stderr();
            let line = output.lines().find(|line| line.contains(needle)).map(str::to_owned);
            assert!(line.is_some() || !ended, "the program ended with no line with {needle:?}:\n{output}");
            line
        })
    }

    /// Waits for a line that contains `needle`, and gives the first socket address after that.
    #[track_caller]
    pub fn wait_for_address(&self, needle: &str) -> SocketAddr {
        let line = self.wait_for_line(needle);
        let mut words = line[line.find(needle).unwrap()..].split([' ', '/', ',']);
        words.find_map(|word| word.parse().ok()).unwrap_or_else(|| panic!("no address in {line:?}"))
    }

    /// Sends a signal, such as `TERM`, `STOP` or `KILL`.
    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status();
        assert!(kill.unwrap().success(), "cannot send {name}");
    }

    /// Waits for the program to end, and for all of its output.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the program to end", || self.child.try_wait().unwrap().filter(|_| self.streams_ended()))
    }

    /// Ends the program with no warning, as `kill -9` does.
    pub fn kill(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }

    fn streams_ended(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("standard error of process {}:\n{}", self.id(), self.stderr());
        }
    }
}

impl Capture {
    fn of(stream: impl Read + Send + 'static) -> Capture {
        let text = Arc::new(Mutex::new(String::new()));
        let sink = text.clone();
        let reader = thread::spawn(move || {
            for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                sink.lock().unwrap().extend([&String::from_utf8_lossy(&line), "\n"]);
            }
        });
        Capture { text, reader }
    }
}

/// `streamfence serve` on free ports, in a directory of its own.
#[derive(Debug)]
pub struct Serve {
    /// The process.
    pub process: Process,
    /// The Socket.IO port.
    pub address: SocketAddr,
    /// The management port.
    pub management: SocketAddr,
    /// The working directory, which holds `config.yaml` and any relative path that it names.
    pub directory: TempDir,
}

impl Serve {
    /// Starts with this YAML, or with none for the built-in default, and waits until it listens.
    pub fn start(yaml: Option<&str>) -> Serve {
        let directory = tempfile::tempdir().unwrap();
        if let Some(yaml) = yaml {
            fs::write(directory.path().join("config.yaml"), yaml).unwrap();
        }
        Serve::launch(directory)
    }

    /// Kills the server as `kill -9` does, and starts it again in the same directory, on new ports.
    pub fn restart(self) -> Serve {
        drop(self.process);
        Serve::launch(self.directory)
    }

    fn launch(directory: TempDir) -> Serve {
        let mut command = streamfence();
        command.current_dir(&directory).args(["serve", "--port", "0", "--management-port", "auto"]);
        if directory.path().join("config.yaml").exists() {
            command.args(["--config", "config.yaml"]);
        }
        let process = Process::spawn(&mut command);
        let [address, management] = ["listening on", "management on"].map(|line| process.wait_for_address(line));
        Serve { process, address, management, directory }
    }
}
