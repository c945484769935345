//! Starting a server's threads, and ending them.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::credentials::{Credentials, Watcher};
use super::host::Application;
use super::inbox::Inbox;
#[cfg(feature = "management")]
use super::management::Management;
use super::notifier::Notifier;
use super::pool::Pool;
use super::turn::Loop;
use super::{Handle, Hooks, ServerBuilder};
use crate::config::{ConfigError, Routes};
use crate::engine::{self, Command};
use crate::model::ShutdownReport;
use crate::net::{Listener, Net};
use crate::store::Store;

/// How many handlers, and how many validators, may block at once.
const MAX_THREADS: usize = 64;

/// A running server. It offers every method of [`Handle`], and dropping it shuts it down.
#[must_use = "dropping a server shuts it down"]
pub struct Server {
    handle: Handle,
    address: SocketAddr,
    #[cfg(feature = "management")]
    management: Option<Management>,
    threads: Option<Threads>,
}

struct Threads {
    turning: JoinHandle<ShutdownReport>,
    pools: [Pool; 2],
    notifier: Option<Arc<Notifier>>,
    _watcher: Watcher,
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
        #[cfg(feature = "management")]
        return self.management.as_ref().map(Management::addr);
        #[cfg(not(feature = "management"))]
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
    pub fn wait(mut self) -> ShutdownReport {
        self.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn join(&mut self) -> thread::Result<ShutdownReport> {
        let Some(Threads { turning, pools, notifier, _watcher }) = self.threads.take() else {
            return Ok(ShutdownReport::default());
        };
        let report = turning.join();
        // The application's own code gets as long again, to deal with what was not delivered.
        let deadline = Instant::now() + Duration::from_millis(self.spec.shutdown_drain_ms.max(1000));
        pools.iter().for_each(|pool| pool.join(deadline));
        if let Some(notifier) = notifier {
            let report = report.as_ref().copied().unwrap_or_default();
            notifier.announce(move |listener| listener.on_stopped(report));
            notifier.join(deadline);
        }
        report
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
        let _ = self.join();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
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
        let spec = Arc::new(self.spec()?);
        let routes = Arc::new(Routes::new(&spec));
        check_handlers(&self.hooks, &routes)?;
        let Hooks { handlers, validator, listeners } = self.hooks;
        let credentials = Credentials::load(&spec).map_err(StartError::Resource)?;
        #[cfg(feature = "tls")]
        let security = credentials.tls();
        #[cfg(not(feature = "tls"))]
        let security = None;

        let unbound = |source| StartError::Bind { address: format!("{}:{}", spec.host, spec.port), source };
        let listener = Listener::bind(&spec.host, spec.port).map_err(unbound)?;
        let address = listener.local_addr().map_err(unbound)?;
        let (net, waker) = Net::new(listener, security, spec.sender_threads).map_err(no_thread)?;
        let handle = Handle { spec, routes, inbox: Arc::new(Inbox::new(waker)), events_dropped: Arc::default() };

        let inbox = handle.inbox.clone();
        let store = Store::open(&handle.spec, &handle.routes, move |replies| inbox.tell(Command::Store(replies)));
        let store = Arc::new(store.map_err(StartError::Resource)?);
        let inbox = handle.inbox.clone();
        let set_keys = move |keys| inbox.tell(Command::Keys(keys));
        credentials.jwt_keys().map(&set_keys);
        let _watcher = credentials.watch(set_keys).map_err(no_thread)?;

        let notifier =
            (!listeners.is_empty()).then(|| Arc::new(Notifier::new(listeners, store.clone(), handle.clone())));
        let pools = ["streamfence-handler", "streamfence-validator"].map(|name| Pool::new(name, MAX_THREADS));
        let [handler_threads, validator_threads] = pools.clone();
        let application = Application {
            server: handle.clone(),
            handlers,
            handler_threads,
            validator,
            validator_threads,
            entropy: vec![],
        };
        #[cfg(feature = "management")]
        let management = Management::start(&handle.spec, handle.clone())?;
        notifier.iter().for_each(|notifier| notifier.announce(move |listener| listener.on_started(address)));
        let turns = Loop { net, application, store, notifier: notifier.clone() };
        let turning =
            thread::Builder::new().name("streamfence-loop".into()).spawn(|| turns.run()).map_err(no_thread)?;
        Ok(Server {
            handle,
            address,
            #[cfg(feature = "management")]
            management,
            threads: Some(Threads { turning, pools, notifier, _watcher }),
        })
    }
}

/// Refuses a handler that would never be called.
fn check_handlers(hooks: &Hooks, routes: &Routes) -> Result<(), ConfigError> {
    for (path, handlers) in &hooks.handlers {
        let dialect = routes.namespace(path).map(|namespace| engine::dialect(routes, namespace));
        if let Some(name) = handlers.events.keys().find(|name| dialect.is_some_and(|it| it.verb(name).is_some())) {
            let problem = format!("the server itself answers {name:?} in {path}; give the event another name");
            return Err(ConfigError::new("on_event", problem));
        }
    }
    Ok(())
}

fn no_thread(error: std::io::Error) -> StartError {
    StartError::Resource(format!("cannot start the server's threads: {error}"))
}

/// Why a server did not start.
#[derive(Debug)]
#[non_exhaustive]
pub enum StartError {
    /// The settings are not valid.
    Config(ConfigError),
    /// A port could not be bound.
    #[non_exhaustive]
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
