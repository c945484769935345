//! Turns a server's counters into rates, percentiles and history.

use std::collections::VecDeque;
use std::ops::AddAssign;

use streamfence::TopicStats;

use crate::text;

const BUCKETS: usize = TopicStats::LAG_BOUNDS.len() + 1;
const HISTORY: usize = 240;

/// Counts of what happened to messages: totals, or the same per second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flow {
    /// Messages published.
    pub published: f64,
    /// Messages delivered, counted for each lane.
    pub delivered: f64,
    /// Messages lost.
    pub lost: f64,
    /// Times that a policy acted.
    pub overflows: f64,
    /// Messages sent again.
    pub retries: f64,
    lags: [f64; BUCKETS],
}

impl Flow {
    /// The totals of these topics.
    pub fn of<'a>(topics: impl IntoIterator<Item = &'a TopicStats>) -> Flow {
        let mut total = Flow::default();
        for topic in topics {
            total += Flow {
                published: topic.published as f64,
                delivered: topic.ledger.delivered as f64,
                lost: topic.ledger.lost as f64,
                overflows: topic.overflows as f64,
                retries: topic.retries as f64,
                lags: std::array::from_fn(|bucket| topic.lag_counts.get(bucket).map_or(0.0, |count| *count as f64)),
            };
        }
        total
    }

    /// The time from publishing to delivery that this share of deliveries beat, such as 0.99. `None` without any.
    pub fn lag(&self, share: f64) -> Option<Lag> {
        let wanted = self.lags.iter().sum::<f64>() * share;
        let mut seen = 0.0;
        let reaches = |count: &f64| {
            seen += count;
            seen > 0.0 && seen >= wanted
        };
        self.lags.iter().position(reaches).map(Lag)
    }

    fn zip(self, other: Flow, join: impl Fn(f64, f64) -> f64) -> Flow {
        Flow {
            published: join(self.published, other.published),
            delivered: join(self.delivered, other.delivered),
            lost: join(self.lost, other.lost),
            overflows: join(self.overflows, other.overflows),
            retries: join(self.retries, other.retries),
            lags: std::array::from_fn(|bucket| join(self.lags[bucket], other.lags[bucket])),
        }
    }
}

impl AddAssign for Flow {
    fn add_assign(&mut self, other: Flow) {
        *self = self.zip(other, |a, b| a + b);
    }
}

/// A bucket of the server's lag histogram. It shows as its bound, since the server knows no finer figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lag(usize);

impl Lag {
    /// The bucket's bound, in milliseconds.
    pub fn millis(self) -> f64 {
        TopicStats::LAG_BOUNDS[self.0.min(BUCKETS - 2)] as f64 / 1000.0
    }
}

impl std::fmt::Display for Lag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let side = if self.0 == BUCKETS - 1 { '>' } else { '<' };
        write!(f, "{side}{}", text::millis(self.millis().ceil() as u64))
    }
}

/// Rates over the last few seconds, timed by the server's own clock.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    samples: VecDeque<(u64, Flow)>,
}

impl Meter {
    const SPAN_MS: u64 = 2000;

    /// Adds a reading. One from a server that has restarted begins the count again.
    pub fn record(&mut self, uptime_ms: u64, totals: Flow) {
        let restarted = |(at, last): &(u64, Flow)| uptime_ms < *at || totals.delivered < last.delivered;
        if self.samples.back().is_some_and(restarted) {
            self.samples.clear();
        }
        self.samples.push_back((uptime_ms, totals));
        while self.samples.get(1).is_some_and(|(at, _)| uptime_ms - at >= Self::SPAN_MS) {
            self.samples.pop_front();
        }
    }

    /// The counts per second. They are zero until there are two readings.
    pub fn rates(&self) -> Flow {
        match (self.samples.front(), self.samples.back()) {
            (Some((from, first)), Some((to, last))) if to > from => {
                last.zip(*first, |last, first| (last - first).max(0.0) * 1000.0 / (to - from) as f64)
            }
            _ => Flow::default(),
        }
    }
}

/// The latest values of something, oldest first: enough for a chart across a wide screen.
#[derive(Clone, Debug)]
pub struct History<T>(VecDeque<T>);

impl<T> Default for History<T> {
    fn default() -> Self {
        History(VecDeque::new())
    }
}

impl<T> History<T> {
    /// Adds a value, and forgets the oldest if there is no room.
    pub fn push(&mut self, value: T) {
        if self.0.len() == HISTORY {
            self.0.pop_front();
        }
        self.0.push_back(value);
    }

    /// Up to `count` of the latest values.
    pub fn latest(&self, count: u16) -> impl DoubleEndedIterator<Item = &T> {
        self.0.range(self.0.len().saturating_sub(count.into())..)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(delivered: u64, lag_counts: &[u64]) -> Flow {
        let mut topic = TopicStats::default();
        topic.ledger.delivered = delivered;
        topic.lag_counts = lag_counts.to_vec();
        Flow::of([&topic])
    }

    #[test]
    fn rates_cover_recent_time_and_survive_a_restart() {
        let mut meter = Meter::default();
        for (at, delivered) in [(0, 0), (1000, 9000), (2000, 9100), (3000, 9200)] {
            meter.record(at, totals(delivered, &[]));
        }
        assert_eq!(meter.rates().delivered, 100.0);
        meter.record(500, totals(10, &[]));
        assert_eq!(meter.rates().delivered, 0.0);
        meter.record(1000, totals(20, &[]));
        assert_eq!(meter.rates().delivered, 20.0);
    }

    #[test]
    fn a_percentile_is_the_bound_of_its_bucket() {
        let mut counts = [0; BUCKETS];
        (counts[0], counts[4], counts[BUCKETS - 1]) = (90, 9, 1);
        let lag = |share| totals(100, &counts).lag(share).unwrap().to_string();
        assert_eq!([0.5, 0.95, 1.0].map(lag), ["<1 ms", "<5 ms", ">5 min"]);
        assert_eq!(totals(0, &[]).lag(0.5), None);
    }
}
