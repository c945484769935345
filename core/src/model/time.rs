//! Time as a plain value, so that the code that is given it can run under a simulated clock.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

/// Microseconds since the Unix epoch. Within one server it never goes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub u64);

impl Time {
    pub fn after_ms(self, ms: u64) -> Time {
        Time(self.0.saturating_add(ms.saturating_mul(1000)))
    }

    pub fn after(self, wait: Duration) -> Time {
        Time(self.0.saturating_add(u64::try_from(wait.as_micros()).unwrap_or(u64::MAX)))
    }

    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// The real source of [`Time`]: the time of day at the start, moved on by the monotonic clock.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Time, Instant);

impl Clock {
    pub fn start() -> Clock {
        Clock(Time(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()), Instant::now())
    }

    pub fn now(self) -> Time {
        self.0.after(self.1.elapsed())
    }
}

/// Its owner's entry in [`Timers`], if it has one.
#[derive(Debug, Default)]
pub(crate) struct Alarm(Option<Time>);

/// Wake-ups in time order, at most one for each owner.
///
/// An alarm only ever moves earlier. An owner that is woken too soon arms it again, so a deadline that recedes with
/// every ack costs nothing until it is due.
#[derive(Debug)]
pub(crate) struct Timers<K>(BTreeSet<(Time, K)>);

impl<K: Ord + Copy> Timers<K> {
    pub fn new() -> Self {
        Timers(BTreeSet::new())
    }

    pub fn arm(&mut self, alarm: &mut Alarm, key: K, at: Time) {
        if alarm.0.is_none_or(|armed| at < armed) {
            self.cancel(alarm, key);
            self.0.insert((at, key));
            alarm.0 = Some(at);
        }
    }

    pub fn cancel(&mut self, alarm: &mut Alarm, key: K) {
        if let Some(at) = alarm.0.take() {
            self.0.remove(&(at, key));
        }
    }

    /// Takes the next owner that is due. The caller must then [`cancel`](Self::cancel) that owner's alarm.
    pub fn due(&mut self, now: Time) -> Option<K> {
        self.next().filter(|at| *at <= now).and_then(|_| self.0.pop_first()).map(|(_, key)| key)
    }

    pub fn next(&self) -> Option<Time> {
        self.0.first().map(|(at, _)| *at)
    }
}
