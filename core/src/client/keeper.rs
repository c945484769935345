//! One thread for all of a process's clients, which writes for those whose callers are busy. It never reads, so it
//! takes nothing from backpressure.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Instant;

use super::line::Line;
use super::lock;

static AGENDA: Mutex<Agenda> = Mutex::new(Agenda { visits: BTreeMap::new(), running: false });
static CHANGED: Condvar = Condvar::new();

struct Agenda {
    /// By time and the line's address. The value holds the time by which the line knows the visit.
    visits: BTreeMap<(Instant, usize), (Weak<Line>, Instant)>,
    running: bool,
}

/// Has `line.tend(planned)` called at `when`.
pub(super) fn plan(line: &Arc<Line>, when: Instant, planned: Instant) {
    let mut agenda = lock(&AGENDA);
    let earliest = agenda.visits.first_key_value().is_none_or(|((next, _), _)| when < *next);
    agenda.visits.insert((when, Arc::as_ptr(line).addr()), (Arc::downgrade(line), planned));
    if !agenda.running {
        let spawned = thread::Builder::new().name("streamfence-keeper".into()).spawn(run);
        agenda.running = spawned.inspect_err(|error| log::warn!("cannot start the clients' keeper: {error}")).is_ok();
    } else if earliest {
        CHANGED.notify_one();
    }
}

pub(super) fn cancel(line: &Arc<Line>, when: Option<Instant>) {
    if let Some(when) = when {
        lock(&AGENDA).visits.remove(&(when, Arc::as_ptr(line).addr()));
    }
}

/// Runs until no visit is planned.
fn run() {
    let mut agenda = lock(&AGENDA);
    while let Some(visit) = agenda.visits.first_entry() {
        let wait = visit.key().0.saturating_duration_since(Instant::now());
        if wait.is_zero() {
            let (line, planned) = visit.remove();
            drop(agenda);
            if let Some(line) = line.upgrade() {
                line.tend(planned);
            }
            agenda = lock(&AGENDA);
        } else {
            agenda = CHANGED.wait_timeout(agenda, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
    agenda.running = false;
}
