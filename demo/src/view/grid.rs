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
    let widths = topics.iter().map(|topic| Min(topic.action.as_str().len().max(12) as u16));
    let columns = Layout::horizontal([label].into_iter().chain(widths)).spacing(if wide { 3 } else { 1 }).split(inner);
    let mut put = |lines: Vec<Line>, column: Rect, y: u16| {
        let height = lines.len() as u16;
        Text::from(lines).render(Rect { y: inner.y + y, height, ..column }.intersection(inner), buffer);
    };

    for (topic, column) in topics.iter().zip(&columns[1..]) {
        let heading = Line::styled(topic.action.as_str(), theme::STRONG);
        put(vec![heading, Line::styled(meaning(topic.action, wide), theme::MUTED)], *column, 0);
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
    let mut first = Line::from(client.lane.gauge(width.saturating_sub(if wide { 11 } else { 6 }).max(7).min(width)));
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

fn meaning(action: OverflowAction, wide: bool) -> &'static str {
    let (short, long) = match action {
        OverflowAction::RejectNew => ("keeps oldest", "keeps the oldest"),
        OverflowAction::DropOldest => ("keeps newest", "keeps the newest"),
        OverflowAction::Coalesce => ("one per key", "keeps one per key"),
        OverflowAction::SnapshotOnly => ("only the last", "keeps the last one"),
        OverflowAction::SpillToDisk => ("keeps all", "keeps everything"),
        _ => ("", ""),
    };
    if wide { long } else { short }
}
