//! The closing account of a run, as JSON or as a table.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;
use streamfence::Ledger;
use streamfence_top::text;

use crate::Error;
use crate::audit::{self, Verdict};
use crate::scenario::{Conduct, Scenario};
use crate::stage::{Counts, Sample, Stage};

/// How long the clients may go without progress before their differences count as real.
const PATIENCE: Duration = Duration::from_secs(10);

/// Every lane's ledger beside its client's own count, after all have caught up.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    scenario: &'static str,
    /// Whether every ledger adds up and matches what its client counted.
    pub balanced: bool,
    /// The messages that each topic had.
    published: u64,
    clients: usize,
    /// Clients of one role on one topic are summed.
    groups: Vec<Group>,
    problems: Vec<String>,
    #[serde(skip)]
    clustered: bool,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    role: &'static str,
    topic: &'static str,
    policy: &'static str,
    clients: u64,
    server: Ledger,
    client: Seen,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Seen {
    received: u64,
    told_lost: u64,
    given_up: u64,
    died_in_transit: u64,
    duplicates: u64,
    reconnects: u64,
}

impl Report {
    /// Stops the feed, cures every client, and waits for the counts to agree or to stop changing.
    pub(crate) fn settle(scenario: &Scenario, stage: &mut Stage) -> Result<Report, Error> {
        stage.feed.stop();
        stage.actors.iter().for_each(|actor| actor.direct(|_| Conduct::default()));
        let (mut progress, mut moved) = (0, Instant::now());
        loop {
            let sample = stage.sample(|_| false)?;
            let heard =
                sample.clients.iter().map(|(account, _)| account.counts.received + account.counts.told_lost).sum();
            if heard != progress {
                (progress, moved) = (heard, Instant::now());
            }
            let report = Report::of(scenario, stage, &sample);
            // What seems to have died in transit may only be late.
            let sure =
                report.groups.iter().all(|group| group.client.died_in_transit == 0) || moved.elapsed() > PATIENCE / 20;
            if (report.balanced && sure) || moved.elapsed() > PATIENCE {
                return Ok(report);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn of(scenario: &Scenario, stage: &Stage, sample: &Sample) -> Report {
        let published = sample.published;
        let (mut groups, mut problems) = (Vec::<Group>::new(), Vec::new());
        for (part, (account, lane)) in stage.actors.iter().map(|actor| &actor.part).zip(&sample.clients) {
            let ledger = lane.as_ref().map(|lane| lane.now.ledger).unwrap_or_default();
            let verdict = audit::settled(part.topic, &ledger, &account.counts, published);
            if let Verdict::Wrong(why) = verdict {
                problems.push(format!("{}: {why}", part.name));
            }
            let (role, topic, policy) = (part.role, part.topic.name, part.topic.action.as_str());
            let index =
                groups.iter().position(|group| (group.role, group.topic) == (role, topic)).unwrap_or_else(|| {
                    groups.push(Group { role, topic, policy, ..Group::default() });
                    groups.len() - 1
                });
            groups[index].add(&ledger, &account.counts, verdict);
        }
        let (balanced, clients, clustered) = (problems.is_empty(), sample.clients.len(), scenario.is_clustered());
        Report { scenario: scenario.name, balanced, published, clients, groups, problems, clustered }
    }
}

impl Group {
    fn add(&mut self, ledger: &Ledger, counts: &Counts, verdict: Verdict) {
        let Group { server, client, .. } = self;
        self.clients += 1;
        server.offered += ledger.offered;
        server.delivered += ledger.delivered;
        server.superseded += ledger.superseded;
        server.lost += ledger.lost;
        server.waiting += ledger.waiting;
        client.received += counts.received;
        client.told_lost += counts.told_lost;
        client.given_up += counts.given_up;
        client.duplicates += counts.duplicates;
        client.reconnects += counts.reconnects;
        if let Verdict::DiedInTransit(count) = verdict {
            client.died_in_transit += count;
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |f: &mut fmt::Formatter<'_>, who: &str, [a, b, c, d, e, g]: [String; 6]| {
            writeln!(f, "{who:<23}{a:>8}{b:>10}{c:>11}{d:>7} |{e:>9}{g:>10}")
        };
        writeln!(f, "{:23}{:^37}|{:^19}", "", "the server's ledger", "the client's count")?;
        row(f, "", ["offered", "delivered", "superseded", "lost", "received", "told lost"].map(String::from))?;
        for Group { role, topic, clients, server, client, .. } in &self.groups {
            let who =
                if *clients == 1 { format!("{role}, {topic}") } else { format!("{} {role}", text::count(*clients)) };
            let figures =
                [server.offered, server.delivered, server.superseded, server.lost, client.received, client.told_lost];
            row(f, &who, figures.map(text::short))?;
        }
        writeln!(f)?;
        let sum = |count: fn(&Seen) -> u64| self.groups.iter().map(|group| count(&group.client)).sum::<u64>();
        for (count, what) in [
            (sum(|seen| seen.given_up), "Received, never acknowledged, and so counted as lost"),
            (sum(|seen| seen.died_in_transit), "Died with a cut link, which a gap event announced"),
        ] {
            if count > 0 {
                writeln!(f, "{what}: {}.", text::count(count))?;
            }
        }
        if self.balanced && self.clustered {
            writeln!(
                f,
                "Each client got all {} messages, in order. A ledger covers only its last node.",
                self.published
            )?;
        } else if self.balanced {
            writeln!(f, "Every message is accounted for: each ledger matches its client's own count.")?;
        }
        self.problems.iter().take(20).try_for_each(|problem| writeln!(f, "MISMATCH {problem}"))
    }
}
