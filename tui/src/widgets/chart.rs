//! Gauges and charts, made of block characters.

use ratatui::prelude::*;
use ratatui::widgets::Sparkline;

use crate::meter::History;
use crate::theme;

/// A bar of `width` cells. It is empty only at zero and full only at the limit.
pub fn gauge(value: u64, limit: u64, width: u16, style: Style) -> Vec<Span<'static>> {
    let width = usize::from(width);
    let filled = match value {
        0 => 0,
        _ if value >= limit => width,
        _ => ((value as f64 / limit as f64 * width as f64) as usize).max(1).min(width),
    };
    vec![Span::styled("▇".repeat(filled), style), Span::styled("·".repeat(width - filled), theme::MUTED)]
}

/// One figure over time, newest on the right, as tall as its area.
#[derive(Debug)]
pub struct Chart<'a, T> {
    /// The readings.
    pub history: &'a History<T>,
    /// Picks the figure from a reading.
    pub value: fn(&T) -> f64,
    /// The chart's top, unless a value is higher.
    pub top: f64,
    /// The bars' style.
    pub style: Style,
}

impl<T> Chart<'_, T> {
    /// The highest of the values that fit in this width.
    pub fn peak(&self, width: u16) -> f64 {
        self.history.latest(width).map(self.value).fold(0.0, f64::max)
    }
}

impl<T> Widget for Chart<'_, T> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        if area.is_empty() {
            return;
        }
        let steps = u64::from(area.height) * 8;
        let top = self.peak(area.width).max(self.top).max(f64::MIN_POSITIVE);
        let bars: Vec<u64> = self
            .history
            .latest(area.width)
            .map(|value| ((self.value)(value) / top * steps as f64).ceil() as u64)
            .collect();
        let [_, used] = area.layout(&Layout::horizontal([Constraint::Fill(1), Constraint::Length(bars.len() as u16)]));
        Sparkline::default().data(bars).max(steps).style(self.style).render(used, buffer);
        // A baseline shows where the chart is while it has nothing to show.
        for x in area.left()..area.right() {
            let cell = &mut buffer[(x, area.bottom() - 1)];
            if cell.symbol() == " " {
                cell.set_symbol("·").set_style(theme::MUTED);
            }
        }
    }
}
