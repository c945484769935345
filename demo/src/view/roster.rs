//! A row for each client: who it is, its lane, and its stream.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;
use streamfence_top::{text, theme, widgets};

use super::stream;
use crate::board::{Board, Watched};
use crate::stage::Fate;

pub fn height(board: &Board, roomy: bool) -> u16 {
    board.clients.len() as u16 * 3 + if roomy { 4 } else { 1 }
}

pub fn draw(board: &Board, roomy: bool, area: Rect, buffer: &mut Buffer) {
    let legend = stream::legend(&[Fate::Received, Fate::Resent, Fate::Lost]);
    let mut rest = widgets::panel(board.scenario.title, legend, area, buffer);
    let lane_width = if rest.width >= 100 { 30 } else { 22 };
    let columns = Layout::horizontal([Length(19), Length(lane_width), Fill(1)]).spacing(1);
    let mut next = |height| {
        let [row, below] = rest.layout(&Layout::vertical([Length(height), Fill(1)]));
        rest = below;
        row.layout::<3>(&columns)
    };
    if roomy {
        for (title, place) in
            ["CLIENT", "ITS LANE ON THE SERVER", "ITS STREAM, ONE MARK A MESSAGE"].into_iter().zip(next(2))
        {
            Line::styled(title, theme::MUTED).render(place, buffer);
        }
    }
    for (index, client) in board.clients.iter().enumerate() {
        let [who, lane, seen] = next(3);
        let selected = index == board.selected;
        let name = Span::styled(client.part.name.as_str(), if selected { theme::SELECTED } else { theme::STRONG });
        let doing = match client.account.conduct.absence() {
            Some(absence) => Line::styled(absence, theme::WARN.bold()),
            None if client.part.topic.durable && client.lane.now.connected => {
                Line::styled(format!("on {}", client.account.node()), theme::ACCENT)
            }
            None if client.part.topic.durable && client.joined => Line::styled("its node is down", theme::WARN.bold()),
            None => Line::styled(client.part.about, theme::MUTED),
        };
        Text::from(vec![name.into(), doing]).render(who, buffer);
        if selected && !who.is_empty() {
            buffer.set_string(who.x - 1, who.y, "▸", theme::ACCENT);
        }
        if client.joined {
            lane_text(client, lane.width).render(lane, buffer);
            stream_text(client, seen.width).render(seen, buffer);
        }
    }
}

fn lane_text(client: &Watched, width: u16) -> Text<'static> {
    let (lane, condition) = (&client.lane, client.lane.condition());
    let mut first = Line::from(lane.gauge(width.saturating_sub(11)));
    first.push_span(Span::styled(condition.label(), condition.style()));
    let mut second = format!("{} queued", text::short(lane.now.queued + lane.now.spilled));
    match lane.now.window {
        None if client.part.topic.durable => second = "Redis has its backlog".into(),
        _ if lane.now.spilled > 0 => second += &format!(", {}", text::bytes(lane.now.spilled_bytes)),
        Some(_) if lane.reliable => second += &format!(", {} unacked", lane.now.in_flight),
        _ => {}
    }
    Text::from(vec![first, Line::styled(second, if client.is_behind() { theme::PLAIN } else { theme::MUTED })])
}

fn stream_text(client: &Watched, width: u16) -> Text<'static> {
    let mut items: Vec<_> = stream::costs(client).into_iter().map(|cost| vec![cost]).collect();
    // What matters most comes first, so that it survives a narrow column.
    if client.lane.now.ledger.lost == 0 {
        items.rotate_right(1);
    }
    if client.account.conduct.absence().is_none() {
        items.push(vec![stream::lateness(client), Span::styled(" late", theme::MUTED)]);
    }
    Text::from(vec![stream::strip(client, width), widgets::flow(items, "  ", width).swap_remove(0)])
}
