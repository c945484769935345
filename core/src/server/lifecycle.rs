//! Starting a server's threads, and ending them.

use std::fmt;
use std::net::SocketAddr;

use super::{Handle, ServerBuilder};
use crate::config::ConfigError;
use crate::model::ShutdownReport;

/// A running server. It offers every method of [`Handle`], and dropping it shuts it down.
#[derive(Debug)]
#[must_use = "dropping a server shuts it down"]
pub struct Server {
    handle: Handle,
    address: SocketAddr,
}

impl Server {
    /// A builder with every setting at its default.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The address that clients connect to.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The address of the management port, if it is on.
    pub fn management_addr(&self) -> Option<SocketAddr> {
        None
    }

    /// A handle for another thread.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Stops accepting, drains for up to `shutdownDrainMs`, joins the server's threads and reports what was left.
    pub fn shutdown(self) -> ShutdownReport {
        self.stop();
        self.wait()
    }

    /// Blocks until [`Handle::stop`] has been called and the shutdown is over.
    pub fn wait(self) -> ShutdownReport {
        ShutdownReport::default()
    }
}

impl std::ops::Deref for Server {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl ServerBuilder {
    /// Validates the settings, binds the ports and starts the server's threads.
    pub fn start(self) -> Result<Server, StartError> {
        self.spec()?;
        Err(StartError::Resource("the engine is not built yet".into()))
    }
}

/// Why a server did not start.
#[derive(Debug)]
#[non_exhaustive]
pub enum StartError {
    /// The settings are not valid.
    Config(ConfigError),
    /// A port could not be bound.
    Bind {
        /// The host and port, as configured.
        address: String,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file, a directory, a thread or Redis could not be had. The text says which, and why.
    Resource(String),
}

impl From<ConfigError> for StartError {
    fn from(error: ConfigError) -> Self {
        StartError::Config(error)
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(error) => error.fmt(f),
            Self::Bind { address, source } => write!(f, "cannot listen on {address}: {source}"),
            Self::Resource(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for StartError {}
