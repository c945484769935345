//! A column for each policy, and a row for each kind of client.

use ratatui::layout::Constraint::{Length, Min};
use ratatui::prelude::*;
use streamfence::OverflowAction;
use streamfence_top::widgets::{self, Condition};
use streamfence_top::{text, theme};

use super::stream;
use crate::board::{Board, Watched};
use crate::scenario::Fault;

pub fn height(roomy: bool) -> u16 {
    if roomy { 17 } else { 12 }
}

pub fn draw(board: &Board, roomy: bool, area: Rect, buffer: &mut Buffer) {
    let note = Line::styled("▇ how full the lane is, and how late data arrives", theme::MUTED);
    let inner = widgets::panel(board.scenario.title, note, area, buffer);
    let wide = inner.width >= 110;
    let topics = board.scenario.topics;
    let label = Length(if wide { 11 } else { 7 });
    // At 80 columns this is all the room there is, and the first policy has the shortest name.
    let widths = (0..topics.len()).map(|index| Min(if index == 0 { 12 } else { 13 }));
    let columns = Layout::horizontal([label].into_iter().chain(widths)).spacing(if wide { 3 } else { 1 }).split(inner);
    let mut put = |lines: Vec<Line>, column: Rect, y: u16| {
        let height = lines.len() as u16;
        Text::from(lines).render(Rect { y: inner.y + y, height, ..column }.intersection(inner), buffer);
    };

    put(vec![Line::styled("policy", theme::MUTED), Line::styled("keeps", theme::MUTED)], columns[0], 0);
    for (topic, column) in topics.iter().zip(&columns[1..]) {
        let heading = Line::styled(topic.action.as_str(), theme::STRONG);
        put(vec![heading, Line::styled(kept(topic.action), theme::MUTED)], *column, 0);
    }
    let (first, pitch) = if roomy { (3, 4) } else { (2, 3) };
    for (index, client) in board.clients.iter().enumerate() {
        let (y, column) = (first + (index / topics.len()) as u16 * pitch, columns[1 + index % topics.len()]);
        if index % topics.len() == 0 {
            let pace = format!("{}{}/s", if wide { "reads " } else { "" }, pace(client, board.rate));
            put(vec![Line::styled(client.part.role, theme::STRONG), Line::styled(pace, theme::MUTED)], columns[0], y);
        }
        if !client.joined {
            continue;
        }
        let mut lines = cell(client, column.width, wide);
        if roomy {
            lines.push(stream::strip(client, column.width));
        }
        if index == board.selected {
            lines[1].spans[0].style = lines[1].spans[0].style.reversed();
            put(vec![Line::styled("▸", theme::ACCENT)], Rect { x: column.x - 1, width: 1, ..column }, y);
        }
        put(lines, column, y);
    }
}

fn cell(client: &Watched, width: u16, wide: bool) -> Vec<Line<'static>> {
    let conduct = client.account.conduct;
    let mut state = match conduct.absence() {
        None => vec![stream::lateness(client), Span::styled(" late", theme::MUTED)],
        Some(absence) if wide => vec![Span::styled(absence, theme::WARN)],
        Some(_) => vec![Span::styled(held(client), theme::WARN)],
    };
    state.truncate(if wide { 2 } else { 1 });
    let mut first = Line::from(client.lane.gauge(width.saturating_sub(12).max(6)));
    first.push_span(" ");
    first.extend(state);
    vec![first, Line::from(stream::costs(client).swap_remove(0))]
}

/// What waits for a client that takes nothing, in at most six characters.
fn held(client: &Watched) -> String {
    match (client.lane.condition(), client.lane.now.queued) {
        (Condition::Away, _) => "away".into(),
        (Condition::Full | Condition::Spilling, _) => "full".into(),
        (_, queued @ ..10) => format!("{queued} kept"),
        (_, queued) => queued.to_string(),
    }
}

/// The messages a second that the client is willing to read.
fn pace(client: &Watched, rate: u32) -> String {
    let conduct = client.account.conduct;
    text::rate(match conduct.absence() {
        Some(_) => 0.0,
        None if conduct.has(Fault::Slow) => client.part.pace.as_secs_f64().recip().min(rate.into()),
        None => rate.into(),
    })
}

/// What a policy keeps for a client that is behind.
fn kept(action: OverflowAction) -> &'static str {
    match action {
        OverflowAction::RejectNew => "the oldest",
        OverflowAction::DropOldest => "the newest",
        OverflowAction::Coalesce => "one per key",
        OverflowAction::SnapshotOnly => "just the last",
        OverflowAction::SpillToDisk => "everything",
        _ => "nothing",
    }
}
