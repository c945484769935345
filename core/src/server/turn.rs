//! The loop: the one thread that owns the engine.

use std::sync::Arc;

use super::host::Application;
use super::inbox::Inbox;
use super::notifier::Notifier;
use crate::engine::Engine;
use crate::model::{Clock, ShutdownReport};
use crate::net::Net;
use crate::store::Store;

pub(super) struct Loop {
    pub net: Net,
    pub application: Application,
    pub store: Arc<Store>,
    pub notifier: Option<Arc<Notifier>>,
}

/// However the loop ends, nobody is left waiting on it.
struct Closer(Arc<Inbox>);

impl Loop {
    /// Turns until the server has drained.
    pub fn run(self) -> ShutdownReport {
        let Loop { mut net, application, store, notifier } = self;
        let (server, clock) = (application.server.clone(), Clock::start());
        let closer = Closer(server.inbox.clone());
        let mut engine =
            Engine::new(server.spec, server.routes, Box::new(application), notifier.is_some(), clock.now());
        let mut commands = Vec::new();
        while !engine.is_drained() {
            if let Err(error) = net.wait(engine.deadline().map(|at| at.since(clock.now()))) {
                log::error!("the server stops, since it cannot wait on its sockets: {error}");
                break;
            }
            engine.begin(clock.now());
            net.read(&mut engine);
            server.inbox.take(&mut commands);
            commands.drain(..).for_each(|command| engine.command(command));
            engine.end(&mut net);
            store.send(engine.take_store_requests());
            notifier.iter().for_each(|notifier| notifier.send(engine.take_notices()));
            engine.take_congestion().inspect(|families| server.inbox.set_congested(families));
            if engine.take_release() {
                release_free_pages();
            }
        }
        drop(closer);
        let report = engine.stop(&mut net);
        store.send(engine.take_store_requests());
        notifier.iter().for_each(|notifier| notifier.send(engine.take_notices()));
        report
    }
}

/// glibc keeps the free pages in the middle of its heap unless it is asked for them.
fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "no dependency wraps malloc_trim, which is how glibc calls madvise on its heap")]
    // SAFETY: it takes no pointer, locks the heap, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
    }
}
