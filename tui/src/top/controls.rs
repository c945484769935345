//! The dashboard's keys.

use std::ops::ControlFlow;

use crossterm::event::KeyCode::{self, Char};
use crossterm::event::KeyEvent;

use super::list::{Row, Steer};
use super::{Detail, Focus, Top};
use crate::keys::{self, Binding};

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Step(isize),
    Switch,
    Open,
    Back,
    Sort,
    Reverse,
    Filter,
    Freeze,
    Help,
    Quit,
}

#[rustfmt::skip]
pub(super) const KEYS: &[Binding<Action>] = &[
    Binding { label: "↑↓", hint: "select", help: "Select a row. So do j and k.", keys: &[
        (KeyCode::Up, Action::Step(-1)), (KeyCode::Down, Action::Step(1)),
        (Char('k'), Action::Step(-1)), (Char('j'), Action::Step(1)),
    ] },
    Binding { label: "PgUp PgDn", hint: "", help: "Move by 20 rows. Home and End go to the ends.", keys: &[
        (KeyCode::PageUp, Action::Step(-20)), (KeyCode::PageDown, Action::Step(20)),
        (KeyCode::Home, Action::Step(isize::MIN)), (KeyCode::End, Action::Step(isize::MAX)),
    ] },
    Binding { label: "tab", hint: "table", help: "Switch between lanes and topics.", keys: &[(KeyCode::Tab, Action::Switch)] },
    Binding { label: "enter", hint: "detail", help: "Open or close the row's detail and history.", keys: &[(KeyCode::Enter, Action::Open)] },
    Binding { label: "s", hint: "sort", help: "Sort by the next column.", keys: &[(Char('s'), Action::Sort)] },
    Binding { label: "r", hint: "", help: "Reverse the order.", keys: &[(Char('r'), Action::Reverse)] },
    Binding { label: "/", hint: "filter", help: "Filter by client, topic, policy or state.", keys: &[(Char('/'), Action::Filter)] },
    Binding { label: "esc", hint: "", help: "Close the detail, or clear the filter.", keys: &[(KeyCode::Esc, Action::Back)] },
    Binding { label: "space", hint: "", help: "Freeze the screen, or let it run again.", keys: &[(Char(' '), Action::Freeze)] },
    Binding { label: "?", hint: "help", help: "Show this help.", keys: &[(Char('?'), Action::Help)] },
    Binding { label: "q", hint: "quit", help: "Quit. So does Ctrl-C.", keys: &[(Char('q'), Action::Quit)] },
];

impl Top {
    pub(super) fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        if self.typing {
            self.edit_filter(key.code);
            return ControlFlow::Continue(());
        }
        let helping = std::mem::take(&mut self.helping);
        match keys::action(KEYS, key) {
            Some(Action::Quit) => return ControlFlow::Break(()),
            Some(action) if !helping => self.act(action),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Step(by) => {
                self.list().step(by);
                self.detail = self.detail.take().and(self.selection());
                return;
            }
            Action::Switch => {
                self.detail = None;
                self.focus = if self.focus == Focus::Lanes { Focus::Topics } else { Focus::Lanes };
            }
            Action::Open | Action::Back if self.detail.is_some() => self.detail = None,
            Action::Open => self.detail = self.selection(),
            Action::Back => self.filter.clear(),
            Action::Sort => self.list().next_sort(),
            Action::Reverse => self.list().reverse(),
            Action::Filter => (self.typing, self.detail) = (true, None),
            Action::Freeze => self.frozen = !self.frozen,
            Action::Help => self.helping = true,
            Action::Quit => {}
        }
        self.refill();
    }

    fn edit_filter(&mut self, code: KeyCode) {
        match code {
            Char(typed) => self.filter.push(typed),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Esc => (self.typing, self.filter) = (false, String::new()),
            KeyCode::Enter => self.typing = false,
            _ => {}
        }
        self.refill();
    }

    fn list(&mut self) -> &mut dyn Steer {
        match self.focus {
            Focus::Lanes => &mut self.lanes,
            Focus::Topics => &mut self.topics,
        }
    }

    fn selection(&self) -> Option<Detail> {
        match self.focus {
            Focus::Lanes => self.lanes.selected().map(|row| Detail::Lane(row.key(), Some(row.clone().into()))),
            Focus::Topics => self.topics.selected().map(|row| Detail::Topic(row.key(), Some(row.clone().into()))),
        }
    }
}
