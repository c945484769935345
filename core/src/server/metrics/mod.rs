//! A snapshot as Prometheus text.

mod process;

use std::fmt::{Display, Write};

use self::Kind::{Counter, Gauge, Histogram, Untyped};
pub(super) use self::process::resident_bytes;
use crate::model::{NamespaceStats, Snapshot, TopicStats};

/// Every series is there from the start, and every label comes from the spec.
pub(super) fn render(snapshot: &Snapshot) -> String {
    let mut text = Text::default();
    text.namespaces(&snapshot.namespaces);
    let topics: Vec<_> =
        snapshot.topics.iter().map(|t| (labels(&[("namespace", &t.namespace), ("topic", &t.topic)]), t)).collect();
    text.topics(&topics);
    text.reasons(&topics);
    text.lag(&topics);
    text.server(snapshot);
    for (name, kind, help, read) in process::FIGURES {
        if let Some(value) = read() {
            text.family(name, kind, help);
            text.sample(name, "", value);
        }
    }
    text.0
}

#[derive(Clone, Copy)]
enum Kind {
    Counter,
    Gauge,
    Histogram,
    /// For a gauge whose name ends in `_count`, which Prometheus otherwise reserves for histograms.
    Untyped,
}

/// A name, a kind, a help text, and where the value comes from.
type Metric<T> = (&'static str, Kind, &'static str, fn(&T) -> u64);

#[rustfmt::skip]
const NAMESPACE: &[Metric<NamespaceStats>] = &[
    ("wsserver_connections_opened_total", Counter, "Clients that connected.", |n| n.opened),
    ("wsserver_connections_closed_total", Counter, "Clients that disconnected.", |n| n.closed),
    ("wsserver_connections_active", Gauge, "Clients that are connected.", |n| n.opened.saturating_sub(n.closed)),
    ("wsserver_connections_away", Gauge, "Clients that lost their connection and may resume.", |n| n.away),
    ("wsserver_auth_rejected_total", Counter, "Attempts refused for their token.", |n| n.auth_rejected),
    ("wsserver_auth_rate_limited_total", Counter, "Attempts from addresses that had failed too often.",
        |n| n.auth_rate_limited),
];

#[rustfmt::skip]
const TOPIC: &[Metric<TopicStats>] = &[
    ("wsserver_messages_published_total", Counter, "Messages published.", |t| t.published),
    ("wsserver_bytes_published_total", Counter, "Payload bytes published.", |t| t.bytes_published),
    ("wsserver_messages_received_total", Counter, "Messages published by clients.", |t| t.received),
    ("wsserver_bytes_received_total", Counter, "Payload bytes published by clients.", |t| t.bytes_received),
    ("wsserver_messages_offered_total", Counter, "Messages offered to lanes.", |t| t.ledger.offered),
    ("wsserver_messages_delivered_total", Counter, "Messages acknowledged on reliable lanes, or written on others.",
        |t| t.ledger.delivered),
    ("wsserver_messages_waiting", Gauge, "Messages that lanes hold.", |t| t.ledger.waiting),
    ("wsserver_messages_dropped_total", Counter, "Messages dropped as the oldest of a full lane.",
        |t| t.losses.dropped),
    ("wsserver_messages_coalesced_total", Counter, "Messages replaced by a newer value.", |t| t.ledger.superseded),
    ("wsserver_messages_spilled_total", Counter, "Messages that a lane left on disk.", |t| t.spilled),
    ("wsserver_retry_count_total", Counter, "Messages sent again because their ack was late.", |t| t.retries),
    ("wsserver_retry_exhausted_total", Counter, "Messages given up after the last retry.",
        |t| t.losses.retry_exhausted),
    ("wsserver_lane_count", Untyped, "Lanes that exist.", |t| t.lanes),
    ("wsserver_lanes_behind", Gauge, "Lanes that hold a message back.", |t| t.lanes_behind),
    ("wsserver_lane_depth_max", Gauge, "The most messages that one lane holds in memory.", |t| t.depth_max),
    ("wsserver_lane_bytes_max", Gauge, "The most bytes that one lane holds in memory.", |t| t.bytes_max),
    ("wsserver_spill_bytes", Gauge, "The size of the log.", |t| t.spill_bytes),
    ("wsserver_retained_bytes", Gauge, "The size of the retained values.", |t| t.retained_bytes),
];

#[rustfmt::skip]
const SERVER: &[Metric<Snapshot>] = &[
    ("wsserver_ready", Gauge, "1 while the server takes clients and publishes.", |s| s.ready.into()),
    ("wsserver_inbound_buffer_bytes", Gauge, "Memory that unhandled input pins.", |s| s.inbound_bytes),
    ("wsserver_outbound_buffer_bytes", Gauge, "Memory that waiting messages and replies pin.", |s| s.outbound_bytes),
    ("wsserver_listener_events_dropped_total", Counter, "Events that the listener was too slow to be given.",
        |s| s.listener_events_dropped),
];

#[derive(Default)]
struct Text(String);

impl Text {
    fn namespaces(&mut self, namespaces: &[NamespaceStats]) {
        for (name, kind, help, value) in NAMESPACE {
            self.family(name, *kind, help);
            for stats in namespaces {
                self.sample(name, &labels(&[("namespace", &stats.namespace)]), value(stats));
            }
        }
    }

    fn topics(&mut self, topics: &[(String, &TopicStats)]) {
        for (name, kind, help, value) in TOPIC {
            self.family(name, *kind, help);
            for (labels, stats) in topics {
                self.sample(name, labels, value(stats));
            }
        }
    }

    fn reasons(&mut self, topics: &[(String, &TopicStats)]) {
        let name = "wsserver_queue_overflow_total";
        self.family(name, Counter, "Times that a lane's policy acted.");
        for (labels, stats) in topics {
            self.sample(name, &format!("{labels},reason=\"{}\"", stats.overflow_action), stats.overflows);
        }
        let name = "wsserver_messages_lost_total";
        self.family(name, Counter, "Messages that will never reach a lane's client.");
        for (labels, TopicStats { losses, .. }) in topics {
            for (reason, count) in [
                ("DROPPED", losses.dropped),
                ("REJECTED", losses.rejected),
                ("RETRY_EXHAUSTED", losses.retry_exhausted),
                ("SPILL_LIMIT", losses.spill_limit),
                ("CLOSED", losses.closed),
            ] {
                self.sample(name, &format!("{labels},reason=\"{reason}\""), count);
            }
        }
    }

    fn lag(&mut self, topics: &[(String, &TopicStats)]) {
        let name = "wsserver_delivery_lag_seconds";
        let [bucket, sum, count] = ["bucket", "sum", "count"].map(|part| format!("{name}_{part}"));
        let seconds = |micros: u64| micros as f64 / 1e6;
        self.family(name, Histogram, "Time from publishing to delivery.");
        for (labels, stats) in topics {
            let bounds = TopicStats::LAG_BOUNDS.iter().map(|bound| seconds(*bound).to_string()).chain(["+Inf".into()]);
            let mut total = 0;
            for (index, bound) in bounds.enumerate() {
                total += stats.lag_counts.get(index).unwrap_or(&0);
                self.sample(&bucket, &format!("{labels},le=\"{bound}\""), total);
            }
            self.sample(&sum, labels, seconds(stats.lag_sum_micros));
            self.sample(&count, labels, total);
        }
    }

    fn server(&mut self, snapshot: &Snapshot) {
        for (name, kind, help, value) in SERVER {
            self.family(name, *kind, help);
            self.sample(name, "", value(snapshot));
        }
    }

    fn family(&mut self, name: &str, kind: Kind, help: &str) {
        let kind = match kind {
            Counter => "counter",
            Gauge => "gauge",
            Histogram => "histogram",
            Untyped => "untyped",
        };
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let _ = match labels {
            "" => writeln!(self.0, "{name} {value}"),
            _ => writeln!(self.0, "{name}{{{labels}}} {value}"),
        };
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_in_its_label() {
        let topic =
            TopicStats { namespace: "/a".into(), topic: "x\"} 1\n\\".into(), published: 7, ..Default::default() };
        let text = render(&Snapshot { topics: vec![topic], ..Snapshot::default() });
        assert!(text.contains(r#"wsserver_messages_published_total{namespace="/a",topic="x\"} 1\n\\"} 7"#));
    }

    #[test]
    fn lag_buckets_are_cumulative_and_in_seconds() {
        let mut topic = TopicStats { lag_counts: vec![0; TopicStats::LAG_BOUNDS.len() + 1], ..Default::default() };
        for (micros, count) in [(250, 2), (251, 1), (400_000_000, 1)] {
            topic.record_lag(std::time::Duration::from_micros(micros), count);
        }
        let text =
            render(&Snapshot { topics: vec![topic], ..Snapshot::default() }).replace(r#"namespace="",topic="""#, "");
        for line in [
            r#"_bucket{,le="0.00025"} 2"#,
            r#"_bucket{,le="0.0005"} 3"#,
            r#"_bucket{,le="300"} 3"#,
            r#"_bucket{,le="+Inf"} 4"#,
            "_sum{} 400.000751",
            "_count{} 4",
        ] {
            assert!(text.contains(&format!("wsserver_delivery_lag_seconds{line}\n")), "{line}");
        }
    }
}
