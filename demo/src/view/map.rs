//! A mark for each client of a crowd, or for each few where there is no room for all.

use ratatui::prelude::*;
use streamfence_top::widgets::{self, Condition};

use super::stream;
use crate::board::Board;

pub fn draw(board: &Board, area: Rect, buffer: &mut Buffer) {
    let cells = usize::from(area.width.saturating_sub(4)) * usize::from(area.height.saturating_sub(2));
    let share = board.clients.len().div_ceil(cells.max(1));
    let title = match share {
        1 => format!("{}, one mark a client", board.scenario.title),
        _ => format!("{}, worst of each {share}", board.scenario.title),
    };
    let states = [Condition::KeepingUp, Condition::Behind, Condition::Full, Condition::Away];
    let legend = stream::key(states.map(|state| (mark(state), state.label())));
    let inner = widgets::panel(title, legend, area, buffer);
    for ((index, group), place) in board.clients.chunks(share).enumerate().zip(inner.positions()) {
        let worst = group.iter().filter(|client| client.joined).map(|client| client.lane.condition()).max();
        if let Some((mark, style)) = worst.map(mark) {
            buffer[place].set_symbol(mark).set_style(if index == board.selected / share {
                style.reversed()
            } else {
                style
            });
        }
    }
}

fn mark(condition: Condition) -> (&'static str, Style) {
    let mark = match condition {
        Condition::KeepingUp => "·",
        Condition::Away => "○",
        Condition::Full | Condition::Spilling => "■",
        Condition::Behind | Condition::Paused => "●",
    };
    (mark, condition.style())
}
