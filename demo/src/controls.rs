//! The demo's keys.

use crossterm::event::KeyCode::{self, Char};
use streamfence_top::keys::Binding;

use crate::scenario::Fault;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Columns, then rows.
    Move(isize, isize),
    Toggle(Fault),
    Burst,
    Faster,
    Slower,
    Scenario(usize),
    Restart,
    Freeze,
    Help,
    Quit,
}

#[rustfmt::skip]
pub const KEYS: &[Binding<Action>] = &[
    Binding { label: "↑↓←→", hint: "select", help: "Select a client.", keys: &[
        (KeyCode::Up, Action::Move(0, -1)), (KeyCode::Down, Action::Move(0, 1)),
        (KeyCode::Left, Action::Move(-1, 0)), (KeyCode::Right, Action::Move(1, 0)),
    ] },
    Binding { label: "s", hint: "stall", help: "Stall it, or wake it.", keys: &[(Char('s'), Action::Toggle(Fault::Stall))] },
    Binding { label: "a", hint: "hold acks", help: "Withhold its acks, or send them.", keys: &[(Char('a'), Action::Toggle(Fault::Withhold))] },
    Binding { label: "c", hint: "cut link", help: "Cut its link, or mend it.", keys: &[(Char('c'), Action::Toggle(Fault::Cut))] },
    Binding { label: "b", hint: "burst", help: "Send a burst.", keys: &[(Char('b'), Action::Burst)] },
    Binding { label: "+-", hint: "rate", help: "Double or halve the feed's rate.", keys: &[
        (Char('+'), Action::Faster), (Char('='), Action::Faster), (Char('-'), Action::Slower),
    ] },
    Binding { label: "1 2 …", hint: "", help: "Switch to that scenario.", keys: &[
        (Char('1'), Action::Scenario(0)), (Char('2'), Action::Scenario(1)), (Char('3'), Action::Scenario(2)),
        (Char('4'), Action::Scenario(3)), (Char('5'), Action::Scenario(4)), (Char('6'), Action::Scenario(5)),
    ] },
    Binding { label: "r", hint: "", help: "Restart this one, with its story.", keys: &[(Char('r'), Action::Restart)] },
    Binding { label: "space", hint: "", help: "Freeze the screen, or let it run again.", keys: &[(Char(' '), Action::Freeze)] },
    Binding { label: "?", hint: "help", help: "Show this help.", keys: &[(Char('?'), Action::Help)] },
    Binding { label: "q", hint: "quit", help: "Quit, and print every ledger. So does Ctrl-C.", keys: &[(Char('q'), Action::Quit)] },
];

/// What to say when the user gives a client a fault, or takes it away.
pub fn describe(name: &str, fault: Fault, on: bool) -> String {
    let effect = match (fault, on) {
        (Fault::Stall, true) => "stops reading. Its socket or its window fills, and then its lane",
        (Fault::Stall, false) => "reads again, and gets what its lane kept",
        (Fault::Withhold, true) => "withholds its acks. Its window fills, and then its lane",
        (Fault::Withhold, false) => "acknowledges again",
        (Fault::Cut, true) => "loses its link. Its lane stays on the server, and keeps filling",
        (Fault::Cut, false) => "reconnects, and gets what its lane kept",
        (Fault::Slow, true) => "slows down",
        (Fault::Slow, false) => "speeds up",
    };
    format!("\"{name}\" {effect}.")
}
