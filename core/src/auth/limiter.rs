//! Counts failed attempts by address, so that tokens cannot be guessed at speed.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr};

use crate::config::Spec;
use crate::model::Time;

/// Past this many addresses, the one whose window is nearest its end is forgotten.
const MAX_ADDRESSES: usize = 100_000;

/// An address's window opens at its first failure.
#[derive(Debug)]
pub(crate) struct Limiter {
    window_ms: u64,
    max_failures: u32,
    windows: HashMap<IpAddr, Window>,
    /// The keys of `windows`, in the order in which they end.
    order: VecDeque<IpAddr>,
}

#[derive(Debug)]
struct Window {
    ends: Time,
    failures: u32,
}

impl Limiter {
    pub fn new(spec: &Spec) -> Limiter {
        let (window_ms, max_failures) = (spec.auth_reject_window_ms, spec.auth_reject_max_per_window);
        Limiter { window_ms, max_failures, windows: HashMap::new(), order: VecDeque::new() }
    }

    pub fn is_limited(&self, address: IpAddr, now: Time) -> bool {
        self.windows
            .get(&holder(address))
            .is_some_and(|window| now < window.ends && window.failures >= self.max_failures)
    }

    pub fn record_failure(&mut self, address: IpAddr, now: Time) {
        while self.order.front().is_some_and(|oldest| self.windows[oldest].ends <= now) {
            self.forget_oldest();
        }
        let address = holder(address);
        if let Some(window) = self.windows.get_mut(&address) {
            window.failures = window.failures.saturating_add(1);
            return;
        }
        if self.order.len() == MAX_ADDRESSES {
            self.forget_oldest();
        }
        self.windows.insert(address, Window { ends: now.after_ms(self.window_ms), failures: 1 });
        self.order.push_back(address);
    }

    fn forget_oldest(&mut self) {
        if let Some(oldest) = self.order.pop_front() {
            self.windows.remove(&oldest);
        }
    }
}

/// An IPv6 host can choose any address of its /64, so the block counts as one.
fn holder(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & (u128::MAX << 64)).into(),
        v4 => v4,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limiter() -> Limiter {
        Limiter::new(&Spec { auth_reject_window_ms: 1000, auth_reject_max_per_window: 2, ..Spec::default() })
    }

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn an_address_is_limited_from_its_last_allowed_failure_until_the_window_passes() {
        let (mut limiter, address, at) = (limiter(), ip("192.0.2.1"), |ms| Time(0).after_ms(ms));
        limiter.record_failure(address, at(0));
        assert!(!limiter.is_limited(address, at(1)));
        limiter.record_failure(address, at(500));
        assert!(limiter.is_limited(address, at(999)) && !limiter.is_limited(ip("192.0.2.2"), at(999)));
        assert!(!limiter.is_limited(address, at(1000)));
        limiter.record_failure(address, at(1000));
        assert!(!limiter.is_limited(address, at(1001)));
    }

    #[test]
    fn one_host_counts_as_one_under_any_of_its_addresses() {
        let mut limiter = limiter();
        for address in ["2001:db8::1", "2001:db8::2", "192.0.2.1", "::ffff:192.0.2.1"] {
            limiter.record_failure(ip(address), Time(0));
        }
        let limited = ["2001:db8::3", "2001:db8:0:1::1", "192.0.2.1", "::ffff:192.0.2.2"];
        assert_eq!(limited.map(|address| limiter.is_limited(ip(address), Time(0))), [true, false, true, false]);
    }

    #[test]
    fn memory_is_bounded_and_given_back() {
        let mut limiter = limiter();
        for n in 0..MAX_ADDRESSES as u32 + 10 {
            limiter.record_failure(n.to_be_bytes().into(), Time(0));
        }
        assert_eq!((limiter.windows.len(), limiter.order.len()), (MAX_ADDRESSES, MAX_ADDRESSES));
        limiter.record_failure(ip("192.0.2.1"), Time(0).after_ms(1000));
        assert_eq!((limiter.windows.len(), limiter.order.len()), (1, 1));
    }
}
