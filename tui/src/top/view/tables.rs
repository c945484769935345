//! The tables of topics and of lanes.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;

use super::summary::topic_total;
use crate::top::watched::{LaneRow, TopicRow};
use crate::top::{Focus, Top};
use crate::widgets::{self, Column};
use crate::{text, theme};

type Topics = Column<TopicRow>;
type Lanes = Column<LaneRow>;

pub(in crate::top) const TOPIC_COLUMNS: &[Topics] = &[
    Topics::text("TOPIC", Fill(1), |row, _| row.name.clone().into()).sorted(|a, b| a.name.cmp(&b.name)),
    Topics::text("POLICY", Length(13), |row, _| text::clean(&row.stats.overflow_action).into()).from_width(70),
    Topics::figures("LANES", 6, |row, _| number(row.stats.lanes, theme::PLAIN))
        .sorted(|a, b| b.stats.lanes.cmp(&a.stats.lanes)),
    Topics::figures("BEHIND", 6, |row, _| number(row.stats.lanes_behind, theme::WARN))
        .sorted(|a, b| b.stats.lanes_behind.cmp(&a.stats.lanes_behind)),
    Topics::figures("IN/s", 6, |row, _| rate(row.rates.published, theme::PLAIN))
        .sorted(|a, b| b.rates.published.total_cmp(&a.rates.published))
        .from_width(86),
    Topics::figures("OUT/s", 6, |row, _| rate(row.rates.delivered, theme::PLAIN))
        .sorted(|a, b| b.rates.delivered.total_cmp(&a.rates.delivered)),
    Topics::figures("LAG p99", 8, |row, _| row.rates.lag(0.99).map_or_else(nothing, |lag| lag.to_string().into()))
        .sorted(|a, b| b.rates.lag(0.99).cmp(&a.rates.lag(0.99))),
    Topics::figures("OVERFLOW/s", 11, |row, _| rate(row.rates.overflows, theme::WARN))
        .sorted(|a, b| b.rates.overflows.total_cmp(&a.rates.overflows))
        .from_width(110),
    Topics::figures("LOST/s", 7, |row, _| rate(row.rates.lost, theme::BAD))
        .sorted(|a, b| b.rates.lost.total_cmp(&a.rates.lost)),
    Topics::figures("RETRY/s", 8, |row, _| rate(row.rates.retries, theme::WARN))
        .sorted(|a, b| b.rates.retries.total_cmp(&a.rates.retries))
        .from_width(104),
    Topics::figures("SPILL", 8, |row, _| size(row.stats.spill_bytes))
        .sorted(|a, b| b.stats.spill_bytes.cmp(&a.stats.spill_bytes))
        .from_width(95),
];

pub(in crate::top) const LANE_COLUMNS: &[Lanes] = &[
    Lanes::text("CLIENT", Fill(2), |row, _| row.client.clone().into()).sorted(|a, b| a.client.cmp(&b.client)),
    Lanes::text("TOPIC", Fill(3), |row, _| row.topic.clone().into()).sorted(|a, b| a.topic.cmp(&b.topic)),
    Lanes::text("STATE", Length(10), |row, _| Line::styled(row.lane.condition().label(), row.lane.condition().style()))
        .sorted(|a, b| b.lane.condition().cmp(&a.lane.condition())),
    Lanes::text("QUEUE", Length(9), |row, width| row.lane.gauge(width).into()).from_width(70),
    Lanes::figures("WAITING", 7, |row, _| number(row.lane.now.ledger.waiting, theme::PLAIN))
        .sorted(|a, b| b.lane.now.ledger.waiting.cmp(&a.lane.now.ledger.waiting)),
    Lanes::figures("LAG", 7, |row, _| {
        unless_zero(row.lane.now.lag_ms == 0, text::millis(row.lane.now.lag_ms), theme::PLAIN)
    })
    .sorted(|a, b| b.lane.now.lag_ms.cmp(&a.lane.now.lag_ms)),
    Lanes::figures("LOST", 6, |row, _| number(row.lane.now.ledger.lost, theme::BAD))
        .sorted(|a, b| b.lane.now.ledger.lost.cmp(&a.lane.now.ledger.lost)),
    Lanes::figures("UNACKED", 8, |row, _| match row.lane.now.window {
        Some(window) => format!("{}/{window}", row.lane.now.in_flight).into(),
        None => nothing(),
    })
    .from_width(110),
    Lanes::figures("RETRIES", 8, |row, _| number(row.lane.now.retries, theme::WARN))
        .sorted(|a, b| b.lane.now.retries.cmp(&a.lane.now.retries))
        .from_width(104),
    Lanes::figures("ON DISK", 8, |row, _| size(row.lane.now.spilled_bytes))
        .sorted(|a, b| b.lane.now.spilled_bytes.cmp(&a.lane.now.spilled_bytes))
        .from_width(95),
];

pub(super) fn draw(top: &Top, area: Rect, buffer: &mut Buffer) {
    let on_topics = top.focus == Focus::Topics;
    let most = if on_topics { area.height.saturating_sub(5) } else { (area.height / 2).max(4) };
    let wanted = top.topics.rows.len().clamp(1, 1000) as u16 + 3;
    let [topics, lanes] = area.layout(&Layout::vertical([Length(wanted.min(most)), Fill(1)]));

    let filtered = !top.filter.is_empty();
    let title = |name, order, focused| {
        let filter = if filtered { format!(", matching \"{}\"", text::clean(&top.filter)) } else { String::new() };
        Line::styled(format!("{name}, {order}{filter}"), if focused { theme::ACCENT } else { theme::PLAIN })
    };
    let empty = |usual| if filtered { "Nothing matches. Esc clears the filter." } else { usual };

    let note = text::plural(top.topics.rows.len() as u64, "topic");
    let inner = widgets::panel(title("Topics", top.topics.order(), on_topics), note, topics, buffer);
    top.topics.table(on_topics, empty("No topic is declared.")).render(inner, buffer);

    let inner = widgets::panel(title("Lanes", top.lanes.order(), !on_topics), lane_count(top), lanes, buffer);
    top.lanes.table(!on_topics, empty("A lane appears when a client subscribes.")).render(inner, buffer);
}

/// Says when the table is drawn from only some of the lanes.
fn lane_count(top: &Top) -> String {
    let all = topic_total(top, |topic| topic.lanes);
    let fetched = top.servers.iter().map(|server| server.snapshot.lanes.len() as u64).sum();
    let among = match fetched < all {
        true => format!("the worst {} of {}", text::count(fetched), text::count(all)),
        false => text::plural(fetched, "lane"),
    };
    if top.filter.is_empty() { among } else { format!("{} of {among}", text::count(top.lanes.rows.len() as u64)) }
}

fn number(value: u64, style: Style) -> Line<'static> {
    unless_zero(value == 0, text::short(value), style)
}

fn rate(value: f64, style: Style) -> Line<'static> {
    unless_zero(value == 0.0, text::rate(value), style)
}

fn size(value: u64) -> Line<'static> {
    unless_zero(value == 0, text::bytes(value), theme::DISK)
}

fn unless_zero(zero: bool, text: String, style: Style) -> Line<'static> {
    if zero { nothing() } else { Line::styled(text, style) }
}

fn nothing() -> Line<'static> {
    Line::styled("-", theme::MUTED)
}
