//! Styles, named by role.
//!
//! Backgrounds and plain text keep the terminal's own colours, and every accent is a mid-tone that reads on both
//! black and white, so one theme serves dark and light terminals. Colour is never the only signal.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

/// Ordinary text.
pub const PLAIN: Style = Style::new();
/// What to read first.
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
/// Labels, borders and figures that are zero.
pub const MUTED: Style = Style::new().fg(Color::Indexed(244));
/// Keys, names and the panel that has the focus.
pub const ACCENT: Style = Style::new().fg(Color::Indexed(32));
/// Keeping up, delivered.
pub const GOOD: Style = Style::new().fg(Color::Indexed(35));
/// Behind, waiting.
pub const WARN: Style = Style::new().fg(Color::Indexed(172));
/// Lost, unreachable.
pub const BAD: Style = Style::new().fg(Color::Indexed(167));
/// On disk.
pub const DISK: Style = Style::new().fg(Color::Indexed(134));
/// Replaced by a newer value.
pub const REPLACED: Style = Style::new().fg(Color::Indexed(37));
/// The selection.
pub const SELECTED: Style = ACCENT.add_modifier(Modifier::BOLD).add_modifier(Modifier::REVERSED);

/// Whether the user wants colour, by the `NO_COLOR` convention.
pub(crate) fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Takes the colours out of a frame. Muted text turns dim, so that it still stands back.
pub(crate) fn remove_colour(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if Some(cell.fg) == MUTED.fg {
            cell.modifier |= Modifier::DIM;
        }
        cell.set_fg(Color::Reset).set_bg(Color::Reset);
    }
}
