//! The selected client in full, and the latest events.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;
use streamfence_top::widgets::{self, Chart};
use streamfence_top::{text, theme};

use super::stream;
use crate::audit::Verdict;
use crate::board::{Board, Watched};
use crate::scenario::Shape;
use crate::stage::Fate;

const LABEL: u16 = 8;

pub fn draw(board: &Board, area: Rect, buffer: &mut Buffer) {
    let beside = if area.width >= 116 { (area.width - 78).min(56) } else { 0 };
    let [own, log] = area.layout(&Layout::horizontal([Fill(1), Length(beside)]));
    client(board, own, buffer);
    if !log.is_empty() {
        events(board, log, buffer);
    }
}

fn client(board: &Board, area: Rect, buffer: &mut Buffer) {
    let client = board.chosen();
    // A roster shows every stream already.
    let with_stream = board.scenario.shape != Shape::Roster;
    let legend = match with_stream {
        true => stream::legend(&[Fate::Received, Fate::Lost, Fate::Replaced]),
        false => {
            let stored = if client.part.topic.durable { "in Redis" } else { "on disk" };
            let [memory, disk] = [board.last.queued_bytes, board.last.spill_bytes].map(text::bytes);
            Line::styled(format!("all lanes hold {memory} in memory, {disk} {stored}"), Color::Reset)
        }
    };
    let inner = widgets::panel(Line::styled(format!("▸ {}", client.part.name), theme::ACCENT), legend, area, buffer);
    if !client.joined {
        return;
    }
    let width = inner.width - LABEL;
    let mut rows =
        vec![("server", widgets::equation(&client.lane.now.ledger, width)), ("client", vec![counted(client)])];
    if client.part.topic.durable {
        let (published, received) = (text::count(board.last.published), text::count(client.account.counts.received));
        rows = vec![
            ("feed", vec![format!("{published} published on node 1").into()]),
            ("client", vec![format!("{received} received, on whichever node").into()]),
        ];
    } else if with_stream {
        rows.insert(0, ("stream", vec![stream::strip(client, width)]));
    }
    let needed = rows.iter().map(|(_, lines)| lines.len() as u16).sum::<u16>();
    // In a low panel the sums matter more than the sentence, and the chart takes only what is left.
    let mut said = widgets::wrap([Line::raw(client.lane.explain())], inner.width);
    said.truncate(inner.height.saturating_sub(needed).into());
    let [sentence, mut rest] = inner.layout(&Layout::vertical([Length(said.len() as u16), Fill(1)]));
    Text::from(said).render(sentence, buffer);
    for (label, lines) in rows {
        let [row, below] = rest.layout(&Layout::vertical([Length(lines.len() as u16), Fill(1)]));
        Text::from(lines).render(labelled(label, row, buffer), buffer);
        rest = below;
    }
    if rest.height > 2 {
        let [_, chart] = rest.layout(&Layout::vertical([Length(1), Fill(1)]));
        // With room above the limit, a bounded lane shows as a plateau and a spilling one as a slope.
        let (top, style) = (client.lane.limit as f64 * 2.0, theme::WARN);
        let waiting = Chart { history: &client.backlog, value: |waiting| *waiting as f64, top, style };
        waiting.render(labelled("backlog\nhistory", chart, buffer), buffer);
    }
}

/// Draws a label in a row's left margin, and returns the rest of the row.
fn labelled(label: &str, row: Rect, buffer: &mut Buffer) -> Rect {
    let [margin, rest] = row.layout(&Layout::horizontal([Length(LABEL), Fill(1)]));
    Text::styled(label, theme::MUTED).render(margin, buffer);
    rest
}

/// The client's own count, and how it compares with the server's.
fn counted(client: &Watched) -> Line<'static> {
    let counts = &client.account.counts;
    // These are both received and lost, and without a word the sums would look wrong.
    let unacked = match counts.given_up {
        0 => String::new(),
        count => format!(" ({} never acked)", text::count(count)),
    };
    let (received, lost) = (text::count(counts.received), text::count(counts.told_lost));
    let own = format!("{received} received{unacked}, told of {lost} lost  ");
    let verdict = match client.verdict() {
        Verdict::Exact => Span::styled("✓ matches", theme::GOOD),
        Verdict::InTransit(count) | Verdict::DiedInTransit(count) => {
            Span::styled(format!("✓ {} not yet confirmed", text::count(count)), theme::MUTED)
        }
        Verdict::Wrong(why) => Span::styled(format!("× {why}"), theme::BAD.bold()),
    };
    Line::from(vec![Span::raw(own), verdict])
}

fn events(board: &Board, area: Rect, buffer: &mut Buffer) {
    let inner = widgets::panel("Events", "", area, buffer);
    let line = |(at, what): &(u64, String)| Line::from(widgets::figure(&text::clock(*at), what));
    let mut lines: Vec<_> = board.events.latest(inner.height).map(line).collect();
    if lines.is_empty() {
        lines.push(Line::styled("None yet.", theme::MUTED));
    }
    Text::from(lines).render(inner, buffer);
}
