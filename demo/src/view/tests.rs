//! Whole frames of every scenario, from fixed figures.

use std::ops::ControlFlow;

use crossterm::event::KeyEvent;
use insta::assert_snapshot;
use ratatui::prelude::*;
use streamfence::OverflowAction;
use streamfence_top::widgets::Lane;
use streamfence_top::{Screen, render, to_text};

use crate::board::Board;
use crate::scenario::{Fault, Part, SCENARIOS, Scenario, Side};
use crate::stage::{Account, Counts, Fate, Ports, Sample};

impl Screen for Board {
    fn update(&mut self) -> bool {
        false
    }

    fn key(&mut self, _: KeyEvent) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn draw(&self, area: Rect, buffer: &mut Buffer) {
        super::draw(self, area, buffer);
    }
}

fn empty(scenario: &'static Scenario) -> Board {
    let ports = [9092, 9094].map(|clients| Ports { clients, management: clients + 1 });
    Board::new(scenario, &SCENARIOS[..5 + usize::from(scenario.is_clustered())], (scenario.cast)(2000), ports)
}

/// The board after 400 messages.
fn board(scenario: &'static Scenario) -> Board {
    let mut board = empty(scenario);
    for offered in [100, 200, 300, 400] {
        let clients = board.clients.iter().map(|client| figures(&client.part, offered)).collect();
        let mut sample =
            Sample { at_ms: offered * 20, clients, published: offered, queued_bytes: 300_000, ..Sample::default() };
        sample.totals.delivered = offered as f64 * 6.0;
        board.take(sample);
    }
    board.select(scenario.story[0].focus);
    board.caption = scenario.story[0].says.into();
    board
}

/// A slow client takes one message in five, and a stalled one took the first ten.
fn figures(part: &Part, offered: u64) -> (Account, Option<Lane>) {
    let (topic, limit) = (part.topic, u64::from(part.topic.limit));
    let (delivered, late_ms) = match part.conduct {
        conduct if conduct.has(Fault::Stall) => (10, 0),
        conduct if conduct.has(Fault::Slow) => (offered / 5, 1200),
        _ => (offered, 1),
    };
    let (queued, missed) = match topic.action {
        OverflowAction::Coalesce => (8, Fate::Replaced),
        OverflowAction::SnapshotOnly => (1, Fate::Replaced),
        OverflowAction::SpillToDisk => (limit, Fate::Received),
        _ => (limit, Fate::Lost),
    };
    let queued = queued.min(offered - delivered);
    let rest = |fate| if missed == fate { offered - delivered - queued } else { 0 };
    let (spilled, lost, superseded) = (rest(Fate::Received), rest(Fate::Lost), rest(Fate::Replaced));
    let now = serde_json::json!({
        "connected": true, "queued": queued, "spilled": spilled, "spilledBytes": spilled * 4000, "window": part.window,
        "ledger": {
            "offered": offered, "delivered": delivered, "superseded": superseded, "lost": lost,
            "waiting": queued + spilled,
        },
    });
    let (now, action) = (serde_json::from_value(now).unwrap(), topic.action.as_str().into());
    let slow = part.conduct.has(Fault::Slow);
    let fate = |index: u64| if slow && !index.is_multiple_of(5) { missed } else { Fate::Received };
    let counts = Counts {
        received: delivered,
        told_lost: if slow { lost } else { 0 },
        late_ms,
        newest: delivered,
        ..Counts::default()
    };
    let account = Account {
        server: part.server,
        conduct: part.conduct,
        counts,
        fates: (0..delivered).map(fate).collect(),
        ..Account::default()
    };
    (account, Some(Lane { now, action, limit, reliable: topic.side == Side::Control }))
}

fn small(board: &Board) -> String {
    to_text(&render(board, 80, 24))
}

#[test]
fn every_scenario_at_both_sizes() {
    for scenario in SCENARIOS {
        let board = board(scenario);
        assert_snapshot!(format!("{}_80x24", scenario.name), small(&board));
        assert_snapshot!(format!("{}_120x36", scenario.name), to_text(&render(&board, 120, 36)));
    }
}

#[test]
fn the_help_and_the_first_moment() {
    assert_snapshot!("help", small(&Board { helping: true, ..board(SCENARIOS[0]) }));
    assert_snapshot!("connecting", small(&empty(SCENARIOS[0])));
}

#[test]
fn a_ledger_that_disagrees_with_its_client_is_called_out() {
    let mut board = board(SCENARIOS[0]);
    board.clients[3].account.counts.received += 1;
    let frame = small(&board);
    assert!(frame.contains("Mismatch for fast SNAPSHOT_ONLY") && !frame.contains("accounted for"), "{frame}");
}

#[test]
fn every_scenario_fills_any_size() {
    for scenario in SCENARIOS {
        let mut board = board(scenario);
        board.select(usize::MAX);
        for (width, height) in [(1, 1), (60, 16), (61, 19), (79, 23), (116, 32), (60, 70), (300, 16)] {
            let frame = to_text(&render(&board, width, height));
            assert_eq!(frame.contains("q quit"), width >= 60, "{frame}");
        }
    }
}
