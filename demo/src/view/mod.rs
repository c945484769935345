//! Draws the board.
//!
//! ```text
//!  name  scenarios                                  rate  clock
//!  the story
//!  who is behind, and whether the ledgers are right
//! ╭ the clients: a grid, a roster or a map ────────────────────╮
//! ╭ the selected client ─────────────────╮╭ events ────────────╮
//!  how to join
//!  keys
//! ```

mod focus;
mod grid;
mod map;
mod roster;
mod stream;
#[cfg(test)]
mod tests;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;
use streamfence_top::widgets::{self, figure, inset};
use streamfence_top::{keys, text, theme};

use crate::audit::Verdict;
use crate::board::Board;
use crate::controls::KEYS;
use crate::scenario::{OPEN_TOPICS, Scenario, Shape, Side};

pub fn draw(board: &Board, area: Rect, buffer: &mut Buffer) {
    let hints = keys::hints(KEYS, area.width - 1);
    let roomy = area.height >= 32;
    let gap = Length(roomy.into());
    let heights = [Length(1), gap, Length(2), Length(1), gap, Fill(1), Length(1), Length(hints.len() as u16)];
    let [top, _, caption, state, _, body, join, footer] = area.layout(&Layout::vertical(heights));
    header(board, inset(top), buffer);
    // The lines stay short enough to read at a glance, however wide the window is.
    let told = widgets::wrap([Line::styled(board.caption.clone(), theme::STRONG)], (area.width - 2).min(100));
    widgets::stack(told, caption, buffer);
    widgets::ends(verdict(board), load(board), inset(state), buffer);

    let wanted = match board.scenario.shape {
        Shape::Grid => grid::height(roomy),
        Shape::Roster => roster::height(board, roomy),
        Shape::Map => map::height(board, body.width, body.height.saturating_sub(6)),
    };
    let [clients, lower] = body.layout(&Layout::vertical([Length(wanted), Fill(1)]));
    match board.scenario.shape {
        Shape::Grid => grid::draw(board, roomy, clients, buffer),
        Shape::Roster => roster::draw(board, roomy, clients, buffer),
        Shape::Map => map::draw(board, clients, buffer),
    }
    if lower.height > 2 {
        focus::draw(board, lower, buffer);
    }
    invitation(board, inset(join), buffer);
    Text::from(hints).render(Rect { x: footer.x + 1, width: footer.width - 1, ..footer }, buffer);
    if board.helping {
        help(board, area, buffer);
    }
}

/// How far the up and down keys move the selection.
pub fn clients_per_row(scenario: &Scenario) -> usize {
    match scenario.shape {
        Shape::Grid => scenario.topics.len(),
        Shape::Roster => 1,
        Shape::Map => 50,
    }
}

fn header(board: &Board, area: Rect, buffer: &mut Buffer) {
    let mut tabs = Line::from(Span::styled("StreamFence ", theme::ACCENT.bold()));
    for (index, scenario) in board.scenarios.iter().enumerate() {
        let style = if scenario.name == board.scenario.name { theme::SELECTED } else { theme::MUTED };
        tabs.push_span(Span::styled(format!(" {} {} ", index + 1, scenario.name), style));
    }
    let clock = match board.frozen {
        true => Span::styled(" FROZEN ", theme::SELECTED),
        false => Span::styled(text::clock(board.last.at_ms), theme::MUTED),
    };
    widgets::ends(tabs, vec![vec![clock]], area, buffer);
}

fn verdict(board: &Board) -> Line<'static> {
    let all = board.clients.len() as u64;
    let joined = board.clients.iter().filter(|client| client.joined).count() as u64;
    let behind = board.clients.iter().filter(|client| client.is_behind()).count() as u64;
    let wrong = board.clients.iter().find_map(|client| match client.verdict() {
        Verdict::Wrong(why) => Some(format!("× Mismatch for {}: {why}.", client.part.name)),
        _ => None,
    });
    if let Some(wrong) = wrong {
        return Line::styled(wrong, theme::BAD.bold());
    }
    let of_all = |some| format!("{} of {}", text::count(some), text::plural(all, "client"));
    let who = match behind {
        _ if joined < all => return Line::raw(format!("{} connected.", of_all(joined))),
        0 => Span::styled(format!("{} keeping up.", of_all(all)), theme::GOOD),
        _ => Span::styled(format!("{} behind.", of_all(behind)), theme::WARN),
    };
    Line::from(vec![who, Span::styled(" ✓ Every message is accounted for.", theme::GOOD)])
}

fn load(board: &Board) -> Vec<Vec<Span<'static>>> {
    let per_second = |rate| format!("{}/s", text::rate(rate));
    vec![figure("feed", per_second(board.rate.into())), figure("delivered", per_second(board.meter.rates().delivered))]
}

fn invitation(board: &Board, area: Rect, buffer: &mut Buffer) {
    let mut left = Line::from(figure("Join in:", tail_command(board, Side::Feed)));
    if board.last.outsiders > 0 {
        left.push_span(Span::styled(
            format!("  {} joined", text::count(board.last.outsiders as u64)),
            theme::GOOD.bold(),
        ));
    }
    widgets::ends(left, vec![figure("Watch:", top_command(board))], area, buffer);
}

fn tail_command(board: &Board, side: Side) -> String {
    format!("streamfence tail {} {}", board.ports[side as usize].url(side), OPEN_TOPICS[side as usize].name)
}

fn top_command(board: &Board) -> String {
    format!("streamfence-top {} {}", board.ports[0].management, board.ports[1].management)
}

fn help(board: &Board, area: Rect, buffer: &mut Buffer) {
    let mut lines = keys::help(KEYS);
    lines.extend([Line::default(), Line::styled("The servers are real, and open to your own clients:", theme::STRONG)]);
    let commands = [
        tail_command(board, Side::Feed),
        tail_command(board, Side::Control),
        top_command(board),
        format!("io(\"{}\")", board.ports[0].url(Side::Feed)),
        format!("  .emit(\"subscribe\", {{ topic: \"{}\" }})", OPEN_TOPICS[0].name),
        "  .on(\"topic-message\", console.log)".into(),
    ];
    lines.extend(commands.map(Line::raw));
    widgets::overlay("Help", lines, area, buffer);
}
