//! A mark for each client of a crowd, or for each few where there is no room for all.

use ratatui::prelude::*;
use streamfence_top::widgets::{self, Condition};

use super::stream;
use crate::board::Board;

/// The height that shows the crowd in the most detail, up to `most`.
pub fn height(board: &Board, width: u16, most: u16) -> u16 {
    let marks = board.clients.len().div_ceil(share(board, Size::new(width, most)));
    marks.div_ceil(usize::from(width - 4)) as u16 + 2
}

pub fn draw(board: &Board, area: Rect, buffer: &mut Buffer) {
    let share = share(board, area.as_size());
    let title = match share {
        1 => format!("{}, one mark a client", board.scenario.title),
        _ => format!("{}, {share} to a mark", board.scenario.title),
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

/// How many clients each mark stands for in a panel of this size. A mark shows the worst of them.
fn share(board: &Board, panel: Size) -> usize {
    let cells = usize::from(panel.width - 4) * usize::from(panel.height.saturating_sub(2));
    board.clients.len().div_ceil(cells.max(1))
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
