//! SIGINT and SIGTERM. The first asks a command to finish, and the second ends the process at once.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

/// Whether a signal has asked the process to finish.
#[derive(Clone, Debug)]
pub struct Termination(Arc<AtomicBool>);

impl Termination {
    pub fn listen() -> io::Result<Termination> {
        let asked = Arc::default();
        for signal in SIGNALS {
            // Actions run in this order, so the first sees the flag as the signal before left it.
            flag::register_conditional_default(signal, Arc::clone(&asked))?;
            flag::register(signal, Arc::clone(&asked))?;
        }
        Ok(Termination(asked))
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// Blocks until the first signal, or returns at once if that has come.
    pub fn wait(&self) {
        #[cfg(unix)]
        if let Ok(mut signals) = signal_hook::iterator::Signals::new(SIGNALS)
            && !self.is_asked()
        {
            signals.forever().next();
        }
        // Without a pipe for the handler to write to, only the flag tells.
        while !self.is_asked() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}
