//! What a scenario is made of.

mod cluster;
mod policies;
mod reconnect;
mod reliable;
mod spill;
mod swarm;

use std::time::Duration;

use streamfence::{DeliveryMode, Namespace, OverflowAction};

/// The last needs Redis.
pub const SCENARIOS: &[&Scenario] = &[
    &policies::SCENARIO,
    &reliable::SCENARIO,
    &spill::SCENARIO,
    &reconnect::SCENARIO,
    &swarm::SCENARIO,
    &cluster::SCENARIO,
];

/// The topics for outside clients, which every scenario has.
pub const OPEN_TOPICS: [Topic; 2] = [
    Topic::best_effort("prices", OverflowAction::DropOldest, 64),
    Topic { action: OverflowAction::RejectNew, ..Topic::reliable("commands") },
];

#[derive(Debug)]
pub struct Scenario {
    pub name: &'static str,
    /// One line, for `--help`.
    pub about: &'static str,
    /// The heading of the main panel.
    pub title: &'static str,
    pub shape: Shape,
    /// Each gets every message of the feed.
    pub topics: &'static [Topic],
    /// Messages a second.
    pub rate: u32,
    /// A burst multiplies the rate by this for a second.
    pub burst: u32,
    /// Bytes added to each message.
    pub padding: usize,
    /// The clients, given the size of a swarm.
    pub cast: fn(usize) -> Vec<Part>,
    /// In order of time, from second 0.
    pub story: &'static [Beat],
    /// When the story starts again, in seconds.
    pub length: u64,
}

impl Scenario {
    /// Whether the two servers are nodes on Redis, each with every topic.
    pub fn is_clustered(&self) -> bool {
        self.topics.iter().any(|topic| topic.durable)
    }
}

/// How the clients are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A column for each topic.
    Grid,
    /// A row for each client.
    Roster,
    /// A mark for each client.
    Map,
}

/// One of the two servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    #[default]
    Feed,
    Control,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Feed, Side::Control];

    pub fn other(self) -> Side {
        Side::BOTH[1 - self as usize]
    }

    pub fn namespace(self) -> &'static str {
        ["/feed", "/control"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Topic {
    pub name: &'static str,
    /// The feed server is best-effort, and the control server reliable.
    pub side: Side,
    pub action: OverflowAction,
    /// The most messages in a lane.
    pub limit: u32,
    pub spill_quota: u64,
    /// Whether its messages and consumers live in Redis.
    pub durable: bool,
}

impl Topic {
    pub const fn best_effort(name: &'static str, action: OverflowAction, limit: u32) -> Topic {
        Topic { name, side: Side::Feed, action, limit, spill_quota: 256 << 20, durable: false }
    }

    pub const fn reliable(name: &'static str) -> Topic {
        Topic { side: Side::Control, ..Topic::best_effort(name, OverflowAction::SpillToDisk, 64) }
    }

    pub fn declare(&self) -> Namespace {
        let namespace = Namespace::new(self.side.namespace())
            .topic(self.name)
            .overflow_action(self.action)
            .max_queued_messages_per_client(self.limit)
            .max_spill_bytes(self.spill_quota);
        if self.side == Side::Feed {
            return namespace;
        }
        let namespace = namespace.delivery_mode(DeliveryMode::AtLeastOnce).max_in_flight(4).ack_timeout_ms(800);
        if self.durable { namespace.durable(true) } else { namespace.max_retries(3) }
    }

    /// Whether newer values replace waiting ones.
    pub fn replaces(&self) -> bool {
        matches!(self.action, OverflowAction::Coalesce | OverflowAction::SnapshotOnly)
    }
}

/// One simulated client.
#[derive(Clone, Debug)]
pub struct Part {
    /// The group that the story directs it by.
    pub role: &'static str,
    pub name: String,
    /// A few words on what kind of client it is.
    pub about: &'static str,
    pub topic: &'static Topic,
    /// The server that it starts on.
    pub server: Side,
    pub window: Option<u32>,
    /// Whether it subscribes under its name, and so comes back from a cut as a new process would.
    pub consumer: bool,
    pub polling: bool,
    /// The time that a message takes it while it is slow.
    pub pace: Duration,
    /// How it behaves when the story starts.
    pub conduct: Conduct,
}

impl Part {
    pub fn new(role: &'static str, about: &'static str, topic: &'static Topic) -> Part {
        let (name, pace, conduct) = (role.into(), Duration::ZERO, Conduct::default());
        Part {
            role,
            name,
            about,
            topic,
            server: topic.side,
            window: None,
            consumer: false,
            polling: false,
            pace,
            conduct,
        }
    }

    /// Makes it handle only this many messages a second. Its window tells the server so at once.
    pub fn slow(self, per_second: u32) -> Part {
        let (pace, conduct) = (Duration::from_secs(1) / per_second, self.conduct.with(Fault::Slow, true));
        Part { pace, conduct, window: Some(1), ..self }
    }

    pub fn stalled(self) -> Part {
        Part { conduct: self.conduct.with(Fault::Stall, true), ..self }
    }
}

/// A way for a client to misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It takes its time over each message.
    Slow,
    /// It does not read its socket.
    Stall,
    /// It reads, and acknowledges nothing.
    Withhold,
    /// Its connection is gone, with no goodbye.
    Cut,
}

/// The faults that a client has now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conduct([bool; 4]);

impl Conduct {
    pub fn has(self, fault: Fault) -> bool {
        self.0[fault as usize]
    }

    pub fn with(mut self, fault: Fault, on: bool) -> Conduct {
        self.0[fault as usize] = on;
        self
    }

    /// Why the client is getting nothing, if it is not.
    pub fn absence(self) -> Option<&'static str> {
        let words = [(Fault::Cut, "link cut"), (Fault::Stall, "not reading"), (Fault::Withhold, "not acking")];
        words.into_iter().find(|(fault, _)| self.has(*fault)).map(|(_, words)| words)
    }
}

/// One step of a story.
#[derive(Debug)]
pub struct Beat {
    /// Seconds from the start.
    pub at: u64,
    /// The client to select, by its place in the cast.
    pub focus: usize,
    pub cues: &'static [Cue],
    /// At most two lines of 78 columns.
    pub says: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub enum Cue {
    /// Gives a role a fault.
    Start(&'static str, Fault),
    /// Takes it away.
    Stop(&'static str, Fault),
    Burst,
    /// Stops the second node of a cluster.
    StopNode,
    /// Starts it again.
    StartNode,
}

#[cfg(test)]
mod tests {
    use ratatui::text::Line;

    use super::*;

    #[test]
    fn every_story_directs_its_own_cast_and_fits_a_small_screen() {
        for scenario in SCENARIOS {
            let cast = (scenario.cast)(100);
            assert_eq!(scenario.story[0].at, 0);
            assert!(scenario.story.iter().map(|beat| beat.at).chain([scenario.length]).is_sorted());
            for beat in scenario.story {
                assert!(beat.focus < cast.len());
                assert!(streamfence_top::widgets::wrap([Line::raw(beat.says)], 78).len() <= 2, "{}", beat.says);
                for cue in beat.cues {
                    if let Cue::Start(role, _) | Cue::Stop(role, _) = cue {
                        assert!(cast.iter().any(|part| part.role == *role), "{role}");
                    }
                }
            }
        }
    }
}
