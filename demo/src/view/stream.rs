//! A client's stream, drawn with one mark for each message, and its outcome in words.

use ratatui::prelude::*;
use streamfence_top::{text, theme};

use crate::board::Watched;
use crate::stage::Fate;

const WAITING: (&str, Style) = ("○", theme::WARN);

/// The latest messages in publish order, and then some of those that still wait.
pub fn strip(client: &Watched, width: u16) -> Line<'static> {
    let (fates, width) = (&client.account.fates, usize::from(width));
    let room = (width / 3).max(width.saturating_sub(fates.len()));
    // A reliable message that has come and awaits its ack is already among the fates.
    let lane = &client.lane.now;
    let waiting = ((lane.queued + lane.spilled) as usize).min(room);
    let past = fates[fates.len().saturating_sub(width - waiting)..].iter().map(|fate| mark(*fate).0);
    past.chain(std::iter::repeat_n(WAITING, waiting)).map(|(mark, style)| Span::styled(mark, style)).collect()
}

/// Explains the marks of these fates, and the one for waiting.
pub fn legend(fates: &[Fate]) -> Line<'static> {
    key(fates.iter().map(|fate| mark(*fate)).chain([(WAITING, "waiting")]))
}

/// Marks beside their names.
pub fn key(entries: impl IntoIterator<Item = ((&'static str, Style), &'static str)>) -> Line<'static> {
    let entry = |((mark, style), name)| {
        [Span::raw("  "), Span::styled(mark, style), Span::styled(format!(" {name}"), theme::MUTED)]
    };
    entries.into_iter().flat_map(entry).skip(1).collect()
}

/// What falling behind has cost the client, the worst first. It ends with "none lost" if that is so.
pub fn costs(client: &Watched) -> Vec<Span<'static>> {
    let lane = &client.lane.now;
    let costs = [
        (lane.ledger.lost, "lost", theme::BAD),
        (lane.spilled, "on disk", theme::DISK),
        (lane.ledger.superseded, "replaced", theme::REPLACED),
        (client.account.counts.duplicates, "resent", theme::ACCENT),
    ];
    let costs = costs.into_iter().filter(|(count, ..)| *count > 0);
    // At most four characters, so that the longest name still fits a narrow column.
    let brief = |count: u64| match count {
        1000..9950 => format!("{:.1}k", count as f64 / 1000.0),
        9950..100_000 => format!("{}k", (count + 500) / 1000),
        _ => text::short(count),
    };
    let costs = costs.map(|(count, name, style)| Span::styled(format!("{} {name}", brief(count)), style));
    costs.chain((lane.ledger.lost == 0).then_some(Span::styled("none lost", theme::GOOD))).collect()
}

/// How old messages are when they reach the client.
pub fn lateness(client: &Watched) -> Span<'static> {
    match client.account.counts.late_ms {
        0 => Span::raw("<1 ms"),
        ms @ ..100 => Span::raw(text::millis(ms)),
        ms @ ..1000 => Span::raw(format!("{:.1} s", ms as f64 / 1000.0)),
        ms => Span::styled(text::millis(ms), theme::STRONG),
    }
}

fn mark(fate: Fate) -> ((&'static str, Style), &'static str) {
    match fate {
        Fate::Received => (("●", theme::GOOD), "received"),
        Fate::Resent => (("◆", theme::ACCENT), "resent"),
        Fate::Lost => (("×", theme::BAD), "lost"),
        Fate::Replaced => (("~", theme::REPLACED), "replaced"),
    }
}
