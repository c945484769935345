//! Panels and lines of text.

use ratatui::prelude::*;
use ratatui::widgets::{Block, BorderType, Clear, Padding};

use crate::theme;

/// Draws a titled box with a note at its top right, if that fits, and returns the space inside.
pub fn panel<'a>(title: impl Into<Line<'a>>, note: impl Into<Line<'a>>, area: Rect, buffer: &mut Buffer) -> Rect {
    let padded = |mut line: Line<'a>| {
        line.spans.insert(0, Span::raw(" "));
        line.spans.push(Span::raw(" "));
        line
    };
    let (title, note) = (padded(title.into()), padded(note.into()));
    let fits = note.width() > 2 && title.width() + note.width() + 3 <= area.width.into();
    let style = theme::STRONG.fg(Color::Reset).patch(title.style);
    let mut block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme::MUTED)
        .padding(Padding::horizontal(1))
        .title(title.style(style));
    if fits {
        block = block.title(note.right_aligned());
    }
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

/// Draws a box of text over the middle of the screen.
pub fn overlay(title: &str, lines: Vec<Line>, area: Rect, buffer: &mut Buffer) {
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16 + 4;
    let area = area.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16 + 2));
    Clear.render(area, buffer);
    let inner = panel(title, "any key closes this", area, buffer);
    Text::from(lines).render(inner, buffer);
}

/// Breaks the lines that are too wide between their words.
pub fn wrap(lines: impl IntoIterator<Item = Line<'static>>, width: u16) -> Vec<Line<'static>> {
    let break_up = |line: Line<'static>| {
        if line.width() <= width.into() {
            return vec![line];
        }
        let words = line.spans.iter().flat_map(|span| {
            let style = line.style.patch(span.style);
            span.content.split_whitespace().map(move |word| vec![Span::styled(word.to_owned(), style)])
        });
        flow(words, " ", width)
    };
    lines.into_iter().flat_map(break_up).collect()
}

/// Draws `lines` at the top of `area`, and returns the space below them.
pub fn stack(lines: Vec<Line>, area: Rect, buffer: &mut Buffer) -> Rect {
    let [own, rest] = area.layout(&Layout::vertical([Constraint::Length(lines.len() as u16), Constraint::Fill(1)]));
    Text::from(lines).render(inset(own), buffer);
    rest
}

/// An area without its first and last column, which sets loose text off from the window's edge.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Draws `left` at the start of a row, and at its end as many of `right` as fit.
pub fn ends(left: Line, right: Vec<Vec<Span<'static>>>, area: Rect, buffer: &mut Buffer) {
    let room = area.width.saturating_sub(left.width() as u16 + 2);
    left.render(area, buffer);
    if let Some(line) = flow(right, "   ", room).into_iter().next().filter(|line| line.width() <= room.into()) {
        line.right_aligned().render(area, buffer);
    }
}

/// Sets items side by side, and starts a new line before one that would not fit.
pub fn flow(items: impl IntoIterator<Item = Vec<Span<'static>>>, gap: &'static str, width: u16) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = Vec::new();
    for item in items.into_iter().map(Line::from) {
        match lines.last_mut() {
            Some(line) if line.width() + gap.len() + item.width() <= width.into() => {
                line.push_span(gap);
                line.extend(item);
            }
            _ => lines.push(item),
        }
    }
    lines
}

/// A value after its muted label.
pub fn figure(label: &str, value: impl Into<String>) -> Vec<Span<'static>> {
    vec![Span::styled(format!("{label} "), theme::MUTED), Span::raw(value.into())]
}
