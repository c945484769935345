//! Draws the dashboard.
//!
//! ```text
//!  name  servers                                      clients  memory
//!  what is happening, in a sentence
//! ╭ published ╮╭ delivered ╮╭ lag ╮╭ lost ╮
//!  overflows by policy, retries, spill
//! ╭ topics ───────────────────────────────╮   or the detail of one row
//! ╭ lanes ────────────────────────────────╮
//!  keys
//! ```

mod detail;
mod summary;
mod tables;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;

pub(super) use self::tables::{LANE_COLUMNS, TOPIC_COLUMNS};
use super::controls::KEYS;
use super::watched::Link;
use super::{Detail, Top};
use crate::widgets::{self, inset};
use crate::{keys, text, theme};

pub(super) fn draw(top: &Top, area: Rect, buffer: &mut Buffer) {
    let hints = hints(top, area.width - 2);
    let layout = Layout::vertical([Length(1), Fill(1), Length(hints.len() as u16)]);
    let [header, body, footer] = area.layout(&layout);
    summary::header(top, inset(header), buffer);
    if top.servers.iter().all(|server| server.link != Link::Up) {
        nobody_answers(top, body, buffer);
    } else {
        figures(top, body, buffer);
    }
    Text::from(hints).render(inset(footer), buffer);
    if top.helping {
        help(area, buffer);
    }
}

fn figures(top: &Top, area: Rect, buffer: &mut Buffer) {
    let rest = widgets::stack(widgets::wrap(summary::news(top), area.width - 2), area, buffer);
    match &top.detail {
        Some(Detail::Lane(key, row)) => detail::lane(top, key, row.as_deref(), rest, buffer),
        Some(Detail::Topic(_, row)) => detail::topic(top, row.as_deref(), rest, buffer),
        None => {
            let tall = match area.height {
                0..19 => 0,
                19..30 => 4,
                _ => 6,
            };
            let [tiles, rest] = rest.layout(&Layout::vertical([Length(tall), Fill(1)]));
            summary::tiles(&top.rates, &top.history, tiles, buffer);
            let rest = widgets::stack(summary::policies(top, area.width - 2), rest, buffer);
            tables::draw(top, rest, buffer);
        }
    }
}

fn nobody_answers(top: &Top, area: Rect, buffer: &mut Buffer) {
    let mut lines = vec![Line::default()];
    lines.extend(top.servers.iter().filter_map(summary::trouble));
    lines.extend([
        Line::default(),
        Line::raw("The dashboard keeps asking, and carries on as soon as a server answers."),
        Line::default(),
        Line::styled("It needs a server's managementPort, not the port that clients use.", theme::MUTED),
        Line::styled("`streamfence serve` and `streamfence-demo` both open one on 9093.", theme::MUTED),
    ]);
    let inner = widgets::panel("Waiting for a server", "", area, buffer);
    Text::from(widgets::wrap(lines, inner.width)).render(inner, buffer);
}

fn hints(top: &Top, width: u16) -> Vec<Line<'static>> {
    if !top.typing {
        return keys::hints(KEYS, width);
    }
    vec![Line::from(vec![
        Span::styled("filter ", theme::ACCENT.bold()),
        Span::raw(text::clean(&top.filter)),
        Span::styled(" ", theme::SELECTED),
        Span::styled("   enter keeps it, esc clears it", theme::MUTED),
    ])]
}

fn help(area: Rect, buffer: &mut Buffer) {
    let mut lines = keys::help(KEYS);
    lines.push(Line::default());
    lines.extend(
        [
            "A lane is the bounded queue of one client for one topic.",
            "Its lag is the age of its oldest undelivered message.",
            "Percentiles are of the time from publishing to delivery.",
            "An overflow is a policy acting on one message in one lane.",
        ]
        .map(Line::raw),
    );
    widgets::overlay("Help", lines, area, buffer);
}
