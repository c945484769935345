//! One table of keys drives the behaviour, the hint bar and the help, so that they cannot drift apart.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::prelude::*;

use crate::{theme, widgets};

/// Related keys and what they do.
#[derive(Debug)]
pub struct Binding<A: 'static> {
    /// Each key with its action.
    pub keys: &'static [(KeyCode, A)],
    /// The keys as shown.
    pub label: &'static str,
    /// A word or two for the hint bar. Empty keeps the keys to the help.
    pub hint: &'static str,
    /// A short sentence for the help.
    pub help: &'static str,
}

/// The action of a key, if it has one.
pub fn action<A: Copy>(bindings: &[Binding<A>], key: KeyEvent) -> Option<A> {
    let plain = !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    let mut keys = bindings.iter().flat_map(|binding| binding.keys);
    keys.find(|(code, _)| plain && *code == key.code).map(|(_, action)| *action)
}

/// The hint bar, in as many lines as `width` calls for.
pub fn hints<A>(bindings: &[Binding<A>], width: u16) -> Vec<Line<'static>> {
    let hint = |binding: &Binding<A>| {
        vec![Span::styled(binding.label, theme::ACCENT.bold()), Span::raw(format!(" {}", binding.hint))]
    };
    widgets::flow(bindings.iter().filter(|binding| !binding.hint.is_empty()).map(hint), "  ", width)
}

/// Every key with its sentence.
pub fn help<A>(bindings: &[Binding<A>]) -> Vec<Line<'static>> {
    let line = |binding: &Binding<A>| {
        Line::from(vec![Span::styled(format!("{:<10}", binding.label), theme::ACCENT.bold()), Span::raw(binding.help)])
    };
    bindings.iter().map(line).collect()
}
