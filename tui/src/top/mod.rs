//! `streamfence-top`: who is falling behind on running servers, and what the servers do about it.

mod controls;
mod list;
mod source;
mod view;
mod watched;

use std::collections::HashMap;
use std::ops::ControlFlow;

use crossterm::event::KeyEvent;
use ratatui::prelude::*;

use self::list::{List, Row};
pub use self::source::{Address, Reading, Source};
use self::watched::{LaneKey, LaneRow, Link, TopicRow, Watched, lane_key};
use crate::Screen;
use crate::meter::{Flow, History};

/// How many lanes of each server the usual view needs, and how many have their history kept.
const WORST_LANES: usize = 200;
/// How many are fetched to filter them, to sort them another way, or to follow one that is no longer among the worst.
const MANY_LANES: usize = 50_000;

/// The dashboard's state.
#[derive(Debug)]
pub struct Top {
    source: Option<Source>,
    servers: Vec<Watched>,
    /// The rates of all servers together.
    rates: Flow,
    history: History<Flow>,
    /// Waiting messages and lag.
    lane_history: HashMap<LaneKey, History<(u64, u64)>>,
    topics: List<TopicRow>,
    lanes: List<LaneRow>,
    focus: Focus,
    detail: Option<Detail>,
    filter: String,
    typing: bool,
    frozen: bool,
    helping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Focus {
    Lanes,
    Topics,
}

/// What the detail view is about, with its row for as long as it exists.
#[derive(Debug)]
enum Detail {
    Lane(LaneKey, Option<Box<LaneRow>>),
    Topic(<TopicRow as Row>::Key, Option<Box<TopicRow>>),
}

impl Top {
    /// A dashboard of these servers, which shows what it is given through [`take`](Self::take).
    pub fn new(addresses: &[Address]) -> Top {
        Top {
            source: None,
            servers: addresses.iter().map(|address| Watched::new(address.to_string())).collect(),
            rates: Flow::default(),
            history: History::default(),
            lane_history: HashMap::new(),
            topics: List::new(view::TOPIC_COLUMNS),
            lanes: List::new(view::LANE_COLUMNS),
            focus: Focus::Lanes,
            detail: None,
            filter: String::new(),
            typing: false,
            frozen: false,
            helping: false,
        }
    }

    /// Makes [`Screen::update`] take its readings from `source`.
    pub fn reading_from(self, source: Source) -> Top {
        Top { source: Some(source), ..self }
    }

    /// Takes in one server's answer.
    pub fn take(&mut self, Reading { server, at_ms, result }: Reading) {
        let Some(watched) = self.servers.get_mut(server) else { return };
        watched.take(at_ms, result);
        self.remember_lanes(server);
        self.refill();
        // One server sets the pace, so that a chart moves by one bar for each round of readings.
        if server == self.servers.iter().position(|server| server.link == Link::Up).unwrap_or(0) {
            self.history.push(self.rates);
        }
    }

    /// Whether every server answered when it was last asked.
    pub fn all_answer(&self) -> bool {
        self.servers.iter().all(|server| server.link == Link::Up)
    }

    fn followed_lane(&self) -> Option<&LaneKey> {
        match &self.detail {
            Some(Detail::Lane(key, _)) => Some(key),
            _ => None,
        }
    }

    fn remember_lanes(&mut self, server: usize) {
        let mut known: HashMap<_, _> = self.lane_history.extract_if(|key, _| key.0 == server).collect();
        for (rank, lane) in self.servers[server].snapshot.lanes.iter().enumerate() {
            let key = lane_key(server, lane);
            if rank < WORST_LANES || self.followed_lane() == Some(&key) {
                let mut history = known.remove(&key).unwrap_or_default();
                history.push((lane.ledger.waiting, lane.lag_ms));
                self.lane_history.insert(key, history);
            }
        }
    }

    fn refill(&mut self) {
        let (mut topics, mut lanes) = (Vec::new(), Vec::new());
        for (index, server) in self.servers.iter().enumerate() {
            let label = if self.servers.len() > 1 { format!("{} ", index + 1) } else { String::new() };
            topics.extend(server.topic_rows(index, &label));
            lanes.extend(server.lane_rows(index, &label));
        }
        self.rates = Flow::default();
        topics.iter().for_each(|topic| self.rates += topic.rates);
        // The detail keeps its own row, so that it stays open when that stops matching the filter.
        match &mut self.detail {
            Some(Detail::Lane(key, row)) => *row = find(&lanes, key),
            Some(Detail::Topic(key, row)) => *row = find(&topics, key),
            None => {}
        }
        self.topics.fill(topics, &self.filter);
        self.lanes.fill(lanes, &self.filter);
        if let Some(source) = &self.source {
            let usual = self.filter.is_empty() && self.lanes.is_worst_first() && self.followed_lane().is_none();
            source.set_lane_limit(if usual { WORST_LANES } else { MANY_LANES });
        }
    }
}

impl Screen for Top {
    fn update(&mut self) -> bool {
        let mut readings: Vec<_> = self.source.iter().flat_map(|source| source.readings.try_iter()).collect();
        readings.retain(|_| !self.frozen);
        let changed = !readings.is_empty();
        readings.into_iter().for_each(|reading| self.take(reading));
        changed
    }

    fn key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        self.press(key)
    }

    fn draw(&self, area: Rect, buffer: &mut Buffer) {
        view::draw(self, area, buffer);
    }
}

fn find<T: Row + Clone>(rows: &[T], key: &T::Key) -> Option<Box<T>> {
    rows.iter().find(|row| row.key() == *key).cloned().map(Box::new)
}
