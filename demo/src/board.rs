//! Everything that the screen shows. It changes only when it is given a sample or a key.

use std::collections::BTreeMap;

use streamfence_top::meter::{History, Meter};
use streamfence_top::text;
use streamfence_top::widgets::{Condition, Lane};

use crate::audit::{self, Verdict};
use crate::scenario::{Part, Scenario};
use crate::stage::{Account, Ports, Sample};

/// Slow enough for a chart to hold most of a story.
const CHART_STEP_MS: u64 = 500;

#[derive(Debug)]
pub struct Board {
    pub scenario: &'static Scenario,
    /// Those that the user can switch to.
    pub scenarios: &'static [&'static Scenario],
    pub ports: [Ports; 2],
    pub clients: Vec<Watched>,
    pub selected: usize,
    /// What is happening, in a sentence or two.
    pub caption: String,
    /// Messages a second that the feed is set to.
    pub rate: u32,
    pub meter: Meter,
    /// The last sample, without its clients.
    pub last: Sample,
    /// With their times.
    pub events: History<(u64, String)>,
    pub frozen: bool,
    pub helping: bool,
}

/// One simulated client, as it and its server see it.
#[derive(Debug)]
pub struct Watched {
    pub part: Part,
    pub account: Account,
    pub lane: Lane,
    /// Whether it has subscribed.
    pub joined: bool,
    /// The messages waiting in its lane.
    pub backlog: History<u64>,
    /// The last state that was announced.
    announced: Condition,
}

impl Board {
    pub fn new(
        scenario: &'static Scenario,
        scenarios: &'static [&'static Scenario],
        cast: impl IntoIterator<Item = Part>,
        ports: [Ports; 2],
    ) -> Board {
        let watch = |part| Watched {
            part,
            account: Account::default(),
            lane: Lane::default(),
            joined: false,
            backlog: History::default(),
            announced: Condition::KeepingUp,
        };
        Board {
            scenario,
            scenarios,
            ports,
            clients: cast.into_iter().map(watch).collect(),
            selected: 0,
            caption: "The clients are connecting.".into(),
            rate: scenario.rate,
            meter: Meter::default(),
            last: Sample::default(),
            events: History::default(),
            frozen: false,
            helping: false,
        }
    }

    pub fn take(&mut self, mut sample: Sample) {
        self.meter.record(sample.at_ms, sample.totals);
        let mut events = BTreeMap::<String, Vec<&str>>::new();
        for (client, (account, lane)) in self.clients.iter_mut().zip(sample.clients.drain(..)) {
            // A client whose node has stopped shows as away.
            let Some(lane) = lane.or_else(|| client.joined.then(Lane::default)) else { continue };
            if sample.at_ms / CHART_STEP_MS != self.last.at_ms / CHART_STEP_MS {
                client.backlog.push(lane.now.ledger.waiting);
            }
            if let Some(news) = client.take(account, lane) {
                events.entry(news).or_default().push(&client.part.name);
            }
        }
        for (news, mut names) in events {
            let crowd = text::plural(names.len() as u64, "client");
            if names.len() > 5 {
                names = vec![&crowd];
            }
            names.iter().for_each(|name| self.events.push((sample.at_ms, format!("{name}: {news}"))));
        }
        self.last = sample;
    }

    pub fn select(&mut self, index: usize) {
        self.selected = index.min(self.clients.len() - 1);
    }

    pub fn chosen(&self) -> &Watched {
        &self.clients[self.selected]
    }
}

impl Watched {
    pub fn verdict(&self) -> Verdict {
        audit::live(self.part.topic, &self.lane.now.ledger, &self.account.counts)
    }

    pub fn is_behind(&self) -> bool {
        self.joined && self.lane.condition() != Condition::KeepingUp
    }

    /// Returns the most notable thing that has happened since the last sample.
    fn take(&mut self, account: Account, lane: Lane) -> Option<String> {
        let (before, now) = (self.account.counts, account.counts);
        let condition = lane.condition();
        let retried = lane.now.retries > self.lane.now.retries;
        let news = if now.reconnects > before.reconnects {
            Some(if self.part.topic.durable { format!("now on {}", account.node()) } else { "reconnected".into() })
        } else if now.given_up > before.given_up {
            Some(format!("{} given up", text::plural(now.given_up - before.given_up, "message")))
        } else if now.told_lost >= before.told_lost + u64::from(self.part.topic.limit) {
            Some(format!("lost {}", text::count(now.told_lost - before.told_lost)))
        } else if retried {
            Some("no ack, so resent".into())
        } else {
            self.announce(condition).map(String::from)
        };
        (self.account, self.lane, self.joined) = (account, lane, true);
        news
    }

    fn announce(&mut self, condition: Condition) -> Option<&'static str> {
        let news = match condition {
            _ if condition == self.announced => return None,
            Condition::KeepingUp => "caught up",
            Condition::Away => "away",
            Condition::Spilling => "spilling",
            Condition::Full if self.announced == Condition::KeepingUp => "lane full",
            _ => return None,
        };
        self.announced = condition;
        Some(news)
    }
}
