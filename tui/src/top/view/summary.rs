//! The top of the screen: the servers, the news and the totals.

use std::collections::BTreeMap;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;
use streamfence::{Snapshot, TopicStats};

use crate::meter::{Flow, History};
use crate::top::Top;
use crate::top::watched::{Link, Watched};
use crate::widgets::{self, Chart, figure};
use crate::{text, theme};

pub(super) fn header(top: &Top, area: Rect, buffer: &mut Buffer) {
    let mut left = Line::from(Span::styled("streamfence-top", theme::ACCENT.bold()));
    if top.frozen {
        left.extend([Span::raw("  "), Span::styled(" FROZEN ", theme::SELECTED)]);
    }
    for (index, server) in top.servers.iter().enumerate() {
        let (mark, style) = match server.link {
            Link::Up if server.snapshot.ready => ("●", theme::GOOD),
            Link::Up | Link::Connecting => ("○", theme::WARN),
            Link::Lost { .. } => ("×", theme::BAD),
        };
        let number = if top.servers.len() > 1 { format!("{} ", index + 1) } else { String::new() };
        left.extend([Span::styled(format!("  {number}{mark} "), style), Span::raw(server.name.clone())]);
    }
    let clients = total(top, |server| sum(&server.namespaces, |space| space.opened.saturating_sub(space.closed)));
    let resident = total(top, |server| server.resident_bytes.unwrap_or(0));
    let buffers = total(top, |server| server.outbound_bytes.saturating_add(server.inbound_bytes));
    let mut right = Vec::new();
    if let Some(uptime) = top.servers.iter().filter(|s| s.link == Link::Up).map(|s| s.snapshot.uptime_ms).min() {
        right.push(figure("clients", text::count(clients)));
        right.extend((resident > 0).then(|| figure("memory", text::bytes(resident))));
        right.extend([figure("buffers", text::bytes(buffers)), figure("up", text::millis(uptime))]);
    }
    widgets::ends(left, right, area, buffer);
}

/// What is happening, in a sentence, and then one for each server in trouble.
pub(super) fn news(top: &Top) -> Vec<Line<'static>> {
    let (lanes, behind) = (topic_total(top, |topic| topic.lanes), topic_total(top, |topic| topic.lanes_behind));
    let state = match (lanes, behind) {
        (0, _) => Span::styled("No client is subscribed.", theme::STRONG),
        (1, 0) => Span::styled("The only lane keeps up.", theme::GOOD.bold()),
        (_, 0) => Span::styled(format!("All {} lanes keep up.", text::count(lanes)), theme::GOOD.bold()),
        _ => {
            let verb = if behind == 1 { "is" } else { "are" };
            let said = format!("{} of {} {verb} behind.", text::count(behind), text::plural(lanes, "lane"));
            Span::styled(said, theme::WARN.bold())
        }
    };
    let loss = match top.rates.lost {
        _ if lanes == 0 => Span::raw(""),
        0.0 => Span::raw(" Nothing is being lost."),
        lost => Span::styled(format!(" Messages are being lost, {} a second.", text::rate(lost)), theme::BAD),
    };
    let mut lines = vec![Line::from(vec![state, loss])];
    lines.extend(top.servers.iter().filter_map(trouble));
    lines
}

pub(super) fn trouble(server: &Watched) -> Option<Line<'static>> {
    let (what, style) = match &server.link {
        Link::Connecting => ("has not answered yet.".into(), theme::MUTED),
        Link::Lost { why, for_ms: None } => (format!("cannot be read: {why}."), theme::BAD),
        Link::Lost { why, for_ms: Some(ms) } => (format!("was lost {} ago: {why}.", text::millis(*ms)), theme::BAD),
        Link::Up if server.snapshot.draining => ("is shutting down.".into(), theme::WARN),
        Link::Up if !server.snapshot.ready => ("is not ready: it takes no publishes.".into(), theme::WARN),
        Link::Up => return None,
    };
    Some(Line::styled(format!("{} {what}", server.name), style))
}

/// Four figures, each over its chart.
pub(super) fn tiles(now: &Flow, history: &History<Flow>, area: Rect, buffer: &mut Buffer) {
    let per_second = |rate| format!("{}/s", text::rate(rate));
    let lag = |share| now.lag(share).map_or("-".into(), |lag| lag.to_string());
    let chart = |value, style| Chart { history, value, top: 1.0, style };
    let tiles = [
        ("Published", per_second(now.published), None, chart(|flow| flow.published, theme::ACCENT)),
        ("Delivered", per_second(now.delivered), None, chart(|flow| flow.delivered, theme::GOOD)),
        (
            "Lag p99",
            lag(0.99),
            Some(lag(0.5)),
            chart(|flow| flow.lag(0.99).map_or(0.0, |lag| lag.millis()), theme::WARN),
        ),
        ("Lost", per_second(now.lost), None, chart(|flow| flow.lost, theme::BAD)),
    ];
    let places: [Rect; 4] = area.layout(&Layout::horizontal([Fill(5), Fill(5), Fill(6), Fill(5)]));
    for ((title, value, median, chart), place) in tiles.into_iter().zip(places) {
        let inner = widgets::panel(title, "", place, buffer);
        let [first, rest] = inner.layout(&Layout::vertical([Length(1), Fill(1)]));
        let median = median.map(|median| figure("p50", median));
        widgets::ends(Line::styled(value, theme::STRONG), median.into_iter().collect(), first, buffer);
        chart.render(rest, buffer);
    }
}

/// Which policies are acting, and what retries and the disk are doing.
pub(super) fn policies(top: &Top, width: u16) -> Vec<Line<'static>> {
    let mut acting = BTreeMap::<String, f64>::new();
    for topic in top.servers.iter().flat_map(|server| server.topic_rows(0, "")) {
        if topic.rates.overflows > 0.0 {
            *acting.entry(text::clean(&topic.stats.overflow_action)).or_default() += topic.rates.overflows;
        }
    }
    let mut items = vec![
        figure("spill", text::bytes(topic_total(top, |topic| topic.spill_bytes))),
        figure("retries/s", text::rate(top.rates.retries)),
        figure("overflows/s", text::rate(top.rates.overflows)),
    ];
    items.extend(acting.iter().map(|(action, rate)| figure(action, text::rate(*rate))));
    widgets::flow(items, "  ", width)
}

pub(super) fn topic_total(top: &Top, value: fn(&TopicStats) -> u64) -> u64 {
    total(top, |server| sum(&server.topics, value))
}

fn total(top: &Top, value: impl Fn(&Snapshot) -> u64) -> u64 {
    sum(&top.servers, |server| value(&server.snapshot))
}

fn sum<T>(items: &[T], value: impl Fn(&T) -> u64) -> u64 {
    items.iter().map(value).fold(0, u64::saturating_add)
}
