//! Joins the stage to the board: plays the story, takes samples and obeys keys.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use ratatui::prelude::*;
use streamfence_top::{Screen, keys, text};

use crate::board::Board;
use crate::controls::{self, Action, KEYS};
use crate::scenario::{Scenario, Shape, Side};
use crate::stage::{Ports, Stage};
use crate::{Error, Options, Report, view};

/// The running demo. Dropping it stops its servers and clients and deletes its files.
#[derive(Debug)]
pub struct Demo {
    options: Options,
    /// The error, once something has failed.
    stage: Result<Stage, Error>,
    board: Board,
    story: Story,
    /// When the first scenario's clients had all joined.
    began: Option<Instant>,
    next_sample: Instant,
}

#[derive(Debug, Default)]
struct Story {
    /// When this telling began.
    began: Option<Instant>,
    next_beat: usize,
    /// The user has selected a client, so the story leaves the selection alone.
    selection_taken: bool,
    /// The user has changed what happens, so the story would no longer be true.
    abandoned: bool,
}

impl Demo {
    /// Starts the servers and the clients of the first scenario.
    pub fn start(options: Options) -> Result<Demo, Error> {
        let ports = [
            Ports { clients: options.feed_port, management: options.feed_management_port },
            Ports { clients: options.control_port, management: options.control_management_port },
        ];
        let (stage, board) = set(options.scenario, &options, ports)?;
        Ok(Demo { options, stage: Ok(stage), board, story: Story::default(), began: None, next_sample: Instant::now() })
    }

    /// What is happening, in plain words.
    pub fn caption(&self) -> &str {
        &self.board.caption
    }

    /// Where the servers listen.
    pub fn addresses(&self) -> String {
        let describe = |side: Side| {
            let ports = self.board.ports[side as usize];
            format!("{} (management port {})", ports.url(side), ports.management)
        };
        Side::BOTH.map(describe).join(", ")
    }

    /// The management ports of the feed server and the control server.
    pub fn management_ports(&self) -> [u16; 2] {
        self.board.ports.map(|ports| ports.management)
    }

    /// Lets every client catch up, and checks each ledger against the client's own count.
    pub fn finish(self) -> Result<Report, Error> {
        Report::settle(self.board.scenario, &mut self.stage?)
    }

    fn tell(&mut self) {
        let (Ok(stage), story, scenario) = (&mut self.stage, &mut self.story, self.board.scenario) else { return };
        if !stage.all_joined() {
            return;
        }
        self.began.get_or_insert_with(Instant::now);
        if story.abandoned {
            return;
        }
        let mut now = story.began.get_or_insert_with(Instant::now).elapsed().as_secs();
        if now >= scenario.length {
            (story.began, story.next_beat, now) = (Some(Instant::now()), 0, 0);
            stage.actors.iter().for_each(|actor| actor.direct(|_| actor.part.conduct));
        }
        while let Some(beat) = scenario.story.get(story.next_beat).filter(|beat| beat.at <= now) {
            story.next_beat += 1;
            beat.cues.iter().for_each(|cue| stage.cue(*cue));
            self.board.caption = beat.says.into();
            if !story.selection_taken {
                self.board.select(beat.focus);
            }
        }
    }

    fn sample(&mut self) {
        let Ok(stage) = &self.stage else { return };
        let (crowded, selected) = (self.board.scenario.shape == Shape::Map, self.board.selected);
        self.next_sample = Instant::now() + Duration::from_millis(if crowded { 250 } else { 100 });
        match stage.sample(|index| !crowded || index == selected) {
            Ok(sample) => self.board.take(sample),
            Err(error) => self.stage = Err(error),
        }
    }

    fn switch(&mut self, scenario: &'static Scenario) {
        // The old servers must let go of their ports first.
        self.stage = Err("no scenario is running".into());
        self.stage = set(scenario, &self.options, self.board.ports).map(|(stage, board)| {
            (self.board, self.story) = (board, Story::default());
            stage
        });
    }

    fn act(&mut self, action: Action) {
        let (Ok(stage), board) = (&self.stage, &mut self.board) else { return };
        let said = match action {
            Action::Move(columns, rows) => {
                let step = columns + rows * view::clients_per_row(board.scenario) as isize;
                let target = board.selected.checked_add_signed(step).filter(|target| *target < board.clients.len());
                board.select(target.unwrap_or(board.selected));
                self.story.selection_taken = true;
                return;
            }
            Action::Toggle(fault) => {
                let actor = &stage.actors[board.selected];
                let on = !actor.account(false).conduct.has(fault);
                actor.direct(|conduct| conduct.with(fault, on));
                controls::describe(&actor.part.name, fault, on)
            }
            Action::Burst => {
                stage.feed.burst();
                format!("A burst: {} times the rate, for one second.", board.scenario.burst)
            }
            Action::Faster | Action::Slower => {
                let rate = if let Action::Faster = action { board.rate * 2 } else { board.rate / 2 };
                stage.feed.set_rate(rate.min(board.scenario.rate * 16));
                board.rate = stage.feed.rate();
                format!("The feed now sends {} a second.", text::plural(board.rate.into(), "message"))
            }
            Action::Scenario(index) => {
                return self.options.scenarios().get(index).into_iter().for_each(|next| self.switch(next));
            }
            Action::Restart => return self.switch(self.board.scenario),
            Action::Freeze => return board.frozen = !board.frozen,
            Action::Help => return board.helping = true,
            Action::Quit => return,
        };
        (board.caption, board.frozen) = (format!("{said} You are in charge now; r restarts the story."), false);
        self.story.abandoned = true;
    }
}

impl Screen for Demo {
    fn update(&mut self) -> bool {
        if self.board.frozen {
            // The story waits too, so that the reader misses none of it.
            let paused = std::mem::replace(&mut self.next_sample, Instant::now()).elapsed();
            self.story.began = self.story.began.map(|began| began + paused);
            return false;
        }
        let due = Instant::now() >= self.next_sample;
        if due {
            self.tell();
            self.sample();
        }
        due
    }

    fn key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let helping = std::mem::take(&mut self.board.helping);
        match keys::action(KEYS, key) {
            Some(Action::Quit) => return ControlFlow::Break(()),
            Some(action) if !helping => self.act(action),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn draw(&self, area: Rect, buffer: &mut Buffer) {
        view::draw(&self.board, area, buffer);
    }

    fn is_over(&self) -> bool {
        let time_is_up = |(began, seconds): (Instant, u64)| began.elapsed().as_secs() >= seconds;
        self.stage.is_err() || self.began.zip(self.options.seconds).is_some_and(time_is_up)
    }
}

fn set(scenario: &'static Scenario, options: &Options, ports: [Ports; 2]) -> Result<(Stage, Board), Error> {
    let stage = Stage::set(scenario, options, ports)?;
    let cast = stage.actors.iter().map(|actor| actor.part.clone());
    let board = Board::new(scenario, options.scenarios(), cast, stage.servers.ports);
    Ok((stage, board))
}
