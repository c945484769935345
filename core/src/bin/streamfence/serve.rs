//! `streamfence serve`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use log::{debug, info, warn};
use streamfence::config::ManagementPort;
use streamfence::{DeliveryMode, Namespace, OverflowAction, Server, ServerBuilder, TransportMode};

use crate::signals::Termination;
use crate::{Outcome, check, print};

/// Run a server until SIGINT or SIGTERM
#[derive(Debug, clap::Args)]
#[command(after_help = "\
With no file it listens on 127.0.0.1, ports 9092 and 9093, and takes any topic on
/feed (DROP_OLDEST) and on /control (AT_LEAST_ONCE). Options win over the file.

A signal drains the lanes for up to shutdownDrainMs, and a second ends it at once.
The log goes to standard error, and RUST_LOG sets its level (default: info).")]
pub struct Serve {
    /// The configuration, in YAML or JSON
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address that clients connect to
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,
    /// The port for clients; 0 picks a free one
    #[arg(short, long, value_name = "N")]
    port: Option<u16>,
    /// The port for metrics and publishing; auto picks a free one, and 0 is off
    #[arg(long, value_name = "N")]
    management_port: Option<ManagementPort>,
}

impl Serve {
    pub fn run(self) -> Outcome {
        env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("info")).init();
        let builder = self.builder()?;
        let spec = builder.spec()?;
        check::doubts(&spec).for_each(|doubt| warn!("{doubt}"));
        raise_file_limit(spec.max_connections);

        let termination = Termination::listen()?;
        let server = builder.start()?;
        announce(&server);
        let (handle, signal) = (server.handle(), termination.clone());
        thread::Builder::new().name("signals".into()).spawn(move || {
            signal.wait();
            handle.stop();
            info!("draining for up to {} ms; a second signal ends the process at once", spec.shutdown_drain_ms);
        })?;

        let report = server.wait();
        if !termination.is_asked() {
            return Err("the server stopped by itself; the log says why".into());
        }
        match report.undelivered {
            0 => info!("stopped with every lane empty"),
            left => warn!("stopped with {left} undelivered messages in {} lane(s)", report.lanes),
        }
        Ok(ExitCode::SUCCESS)
    }

    fn builder(self) -> Outcome<ServerBuilder> {
        let mut builder = self.config.map_or_else(|| Ok(built_in()), ServerBuilder::from_file)?;
        if let Some(host) = self.host {
            builder = builder.host(host);
        }
        if let Some(port) = self.port {
            builder = builder.port(port);
        }
        if let Some(port) = self.management_port {
            builder = builder.management_port(port);
        }
        Ok(builder)
    }
}

fn built_in() -> ServerBuilder {
    let any_topic = |path| Namespace::new(path).topic("*").max_queued_messages_per_client(1024);
    Server::builder()
        .management_port(9093)
        .namespace(any_topic("/feed").overflow_action(OverflowAction::DropOldest))
        .namespace(any_topic("/control").delivery_mode(DeliveryMode::AtLeastOnce).max_retries(8).retry_backoff(2.0))
}

/// The usual soft limit of 1,024 exists for programs that use `select`, and would be our limit on clients.
fn raise_file_limit(max_connections: usize) {
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) if limit < max_connections as u64 => {
            info!("the system allows {limit} open files, so fewer clients than maxConnections ({max_connections}) fit");
        }
        Ok(limit) => debug!("the system allows {limit} open files"),
        Err(error) => warn!("cannot raise the limit on open files: {error}"),
    }
}

/// Prints the addresses in one write, for a script that asked for free ports.
fn announce(server: &Server) {
    let scheme = if server.spec().transport_mode == TransportMode::Wss { "https" } else { "http" };
    let mut lines = format!("listening on {scheme}://{}", server.local_addr());
    if let Some(address) = server.management_addr() {
        lines += &format!("\nmanagement on http://{address}");
    }
    if let Err(error) = print(lines) {
        warn!("{error}");
    }
}
