//! The certificate and the JWT keys: read at start, and read again when their files change.

#[cfg(any(feature = "jwt", feature = "tls"))]
mod files;
#[cfg(feature = "jwt")]
mod jwt;
#[cfg(feature = "tls")]
mod tls;

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::auth::JwtKeys;
use crate::config::Spec;

/// How often key files are read when no `tls.reloadIntervalMs` says otherwise.
const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

/// What the spec's files hold.
#[derive(Debug)]
pub(super) struct Credentials {
    #[cfg(feature = "tls")]
    tls: Option<tls::Tls>,
    keys: Option<JwtKeys>,
    #[cfg(feature = "jwt")]
    key_file: Option<jwt::KeyFile>,
    interval: Duration,
}

/// Reloads until it is dropped.
#[derive(Debug)]
pub(super) struct Watcher(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Credentials {
    /// An error names the key, the file and the cause.
    pub fn load(spec: &Spec) -> Result<Credentials, String> {
        #[cfg(feature = "jwt")]
        let (keys, key_file) = spec.jwt.as_ref().map(jwt::load).transpose()?.unzip();
        #[cfg(not(feature = "jwt"))]
        let keys = None;
        Ok(Credentials {
            #[cfg(feature = "tls")]
            tls: spec.tls.as_ref().map(tls::Tls::load).transpose()?,
            keys,
            #[cfg(feature = "jwt")]
            key_file: key_file.flatten(),
            interval: spec.tls.as_ref().map_or(RELOAD_INTERVAL, |tls| Duration::from_millis(tls.reload_interval_ms)),
        })
    }

    /// The configuration for every connection under `WSS`. A reload changes the certificate inside it.
    #[cfg(feature = "tls")]
    pub fn tls(&self) -> Option<std::sync::Arc<rustls::ServerConfig>> {
        self.tls.as_ref().map(tls::Tls::config)
    }

    pub fn jwt_keys(&self) -> Option<JwtKeys> {
        self.keys.clone()
    }

    /// Starts a thread if there are files to watch. `on_keys` gets each new set of JWT keys.
    pub fn watch(self, on_keys: impl FnMut(JwtKeys) + Send + 'static) -> io::Result<Watcher> {
        let interval = self.interval;
        let mut reloads = self.into_reloads(on_keys);
        if reloads.is_empty() {
            return Ok(Watcher(None));
        }
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("streamfence-reload".into()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                reloads.iter_mut().for_each(|reload| reload());
            }
        })?;
        Ok(Watcher(Some((stop, thread))))
    }

    #[cfg_attr(not(feature = "jwt"), allow(unused_mut, unused_variables))]
    fn into_reloads(self, mut on_keys: impl FnMut(JwtKeys) + Send + 'static) -> Vec<Box<dyn FnMut() + Send>> {
        let reloads: [Option<Box<dyn FnMut() + Send>>; _] = [
            #[cfg(feature = "tls")]
            self.tls.map(|mut tls| Box::new(move || tls.reload()) as _),
            #[cfg(feature = "jwt")]
            self.key_file.map(|mut file| Box::new(move || file.reload().into_iter().for_each(&mut on_keys)) as _),
        ];
        reloads.into_iter().flatten().collect()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
