//! All that is known of one lane or one topic, with its history.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::*;

use super::summary;
use crate::top::Top;
use crate::top::watched::{LaneKey, LaneRow, TopicRow};
use crate::widgets::{self, Chart, figure};
use crate::{text, theme};

const CLOSE: &str = "esc closes";

pub(super) fn lane(top: &Top, key: &LaneKey, row: Option<&LaneRow>, area: Rect, buffer: &mut Buffer) {
    let Some(LaneRow { server, client, topic, lane }) = row else { return gone("lane", area, buffer) };
    let (now, width) = (&lane.now, area.width - 4);
    let condition = lane.condition();
    let mut state = Line::from(lane.gauge(13));
    state.extend([
        Span::styled(format!(" {}", condition.label()), condition.style().bold()),
        Span::raw(format!("   {} of {} in memory", text::count(lane.depth()), text::count(lane.limit))),
    ]);
    let named = |label, name: &Option<String>| name.as_ref().map(|name| figure(label, text::clean(name)));
    let who = [
        Some(figure("client", text::clean(&now.client_id))),
        named("principal", &now.principal),
        named("consumer", &now.consumer),
        Some(figure("transport", if now.polling { "long-polling" } else { "WebSocket" })),
        Some(figure("server", top.servers[*server].name.clone())),
    ];
    let mut what = policy(&lane.action, lane.reliable);
    what.push(figure("queued", text::bytes(now.queued_bytes)));
    what.extend(now.window.map(|window| figure("unacked", format!("{} of {window}", now.in_flight))));
    what.push(figure("retries", text::count(now.retries)));
    what.push(figure("on disk", format!("{} ({})", text::count(now.spilled), text::bytes(now.spilled_bytes))));

    let mut lines = vec![state, Line::raw(lane.explain()), Line::default()];
    lines.extend(widgets::equation(&now.ledger, width));
    lines.push(Line::default());
    lines.extend(widgets::flow(who.into_iter().flatten(), "   ", width));
    lines.extend(widgets::flow(what, "   ", width));
    let rest = facts(&format!("{client} on {topic}"), lines, area, buffer);

    let Some(history) = top.lane_history.get(key) else { return };
    let waiting =
        Chart { history, value: |(waiting, _)| *waiting as f64, top: lane.limit as f64, style: theme::ACCENT };
    let lag = Chart { history, value: |(_, lag)| *lag as f64, top: 100.0, style: theme::WARN };
    let charts =
        [("Waiting", waiting, now.ledger.waiting, text::count as fn(_) -> _), ("Lag", lag, now.lag_ms, text::millis)];
    for ((title, chart, now, show), place) in
        charts.into_iter().zip(rest.layout::<2>(&Layout::horizontal([Fill(1); 2])))
    {
        let peak = format!("peak {}", show(chart.peak(place.width.saturating_sub(4)) as u64));
        chart.render(widgets::panel(format!("{title} {}", show(now)), peak, place, buffer), buffer);
    }
}

pub(super) fn topic(top: &Top, row: Option<&TopicRow>, area: Rect, buffer: &mut Buffer) {
    let Some(TopicRow { server, name, stats, rates }) = row else { return gone("topic", area, buffer) };
    let width = area.width - 4;
    let counts =
        |items: &[(&str, u64)]| items.iter().map(|(label, value)| figure(label, text::count(*value))).collect();
    let losses = &stats.losses;
    let lag = |(label, share)| figure(label, rates.lag(share).map_or("-".into(), |lag| lag.to_string()));
    let mut declared = policy(&stats.overflow_action, stats.reliable);
    declared.push(figure("lane limit", text::count(stats.max_queued)));
    let groups: [Vec<_>; 6] = [
        declared,
        counts(&[("lanes", stats.lanes), ("behind", stats.lanes_behind), ("deepest", stats.depth_max)]),
        counts(&[("published", stats.published), ("overflows", stats.overflows), ("retries", stats.retries)]),
        counts(&[
            ("dropped", losses.dropped),
            ("rejected", losses.rejected),
            ("given up", losses.retry_exhausted),
            ("spill limit", losses.spill_limit),
            ("closed", losses.closed),
        ]),
        [("lag p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999)].map(lag).into(),
        vec![figure("on disk", text::bytes(stats.spill_bytes)), figure("retained", text::bytes(stats.retained_bytes))],
    ];
    let mut lines = widgets::equation(&stats.ledger, width);
    lines.push(Line::default());
    lines.extend(groups.into_iter().flat_map(|group| widgets::flow(group, "   ", width)));
    let rest = facts(name, lines, area, buffer);
    if let Some(history) = top.servers[*server].history(stats) {
        summary::tiles(rates, history, rest, buffer);
    }
}

fn policy(action: &str, reliable: bool) -> Vec<Vec<Span<'static>>> {
    vec![
        figure("policy", text::clean(action)),
        figure("delivery", if reliable { "AT_LEAST_ONCE" } else { "BEST_EFFORT" }),
    ]
}

/// Draws a panel just tall enough for `lines`, and returns the space below it.
fn facts(title: &str, lines: Vec<Line<'static>>, area: Rect, buffer: &mut Buffer) -> Rect {
    let lines = widgets::wrap(lines, area.width - 4);
    let [own, rest] = area.layout(&Layout::vertical([Length(lines.len() as u16 + 2), Fill(1)]));
    Text::from(lines).render(widgets::panel(title, CLOSE, own, buffer), buffer);
    rest
}

fn gone(what: &str, area: Rect, buffer: &mut Buffer) {
    facts("Detail", vec![Line::raw(format!("This {what} has ended, or its server is lost."))], area, buffer);
}
