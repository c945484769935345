//! Figures and foreign text, made short and safe for a terminal.

/// Replaces every character that could steer a terminal or reorder a line. Use it on all text from a server or client.
pub fn clean(text: &str) -> String {
    let steers = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

/// A whole number, with separators: `12,400`.
pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// A whole number in at most six characters: `12,400`, `1.2M`.
pub fn short(value: u64) -> String {
    match value {
        0..100_000 => count(value),
        _ => scaled(value, 1000.0, &["", "k", "M", "G", "T", "P", "E"]),
    }
}

/// A number with its noun: `1 lane`, `2 lanes`.
pub fn plural(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// A rate, without its unit: `0.4`, `12,400`.
pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 0.95 {
        format!("{:.1}", per_second.max(0.1))
    } else {
        short(per_second.round() as u64)
    }
}

/// A size: `512 B`, `1.5 MiB`.
pub fn bytes(value: u64) -> String {
    match value {
        0..1000 => format!("{value} B"),
        _ => scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]),
    }
}

/// A time in its most natural unit: `3 ms`, `6.4 s`, `12 min`.
pub fn millis(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        1000..9950 => format!("{:.1} s", ms as f64 / 1000.0),
        9950..120_000 => format!("{} s", (ms + 500) / 1000),
        120_000..7_200_000 => format!("{} min", ms / 60_000),
        7_200_000..172_800_000 => format!("{} h", ms / 3_600_000),
        _ => format!("{} d", ms / 86_400_000),
    }
}

/// Minutes and seconds: `02:14`.
pub fn clock(ms: u64) -> String {
    format!("{:02}:{:02}", ms / 60_000, ms / 1000 % 60)
}

fn scaled(value: u64, step: f64, units: &[&str; 7]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 {
        (value, unit) = (value / step, unit + 1);
    }
    format!("{value:.*}{}", usize::from(value < 9.95), units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_direction_marks_become_visible() {
        assert_eq!(clean("a\x1b[2J\u{9b}\n\u{202e}é"), "a�[2J���é");
    }

    #[test]
    fn figures_stay_short_at_every_size() {
        assert_eq!([0, 1000, 1_002_003].map(count), ["0", "1,000", "1,002,003"]);
        assert_eq!([99_999, 100_000, 999_999, u64::MAX].map(short), ["99,999", "100k", "1.0M", "18E"]);
        assert_eq!([999, 1023, 12 << 20, u64::MAX].map(bytes), ["999 B", "1.0 KiB", "12 MiB", "16 EiB"]);
        assert_eq!([999, 6400, 9950, 120_000, 172_800_000].map(millis), ["999 ms", "6.4 s", "10 s", "2 min", "2 d"]);
        assert_eq!([0.0, 0.01, 0.96, 12_400.2].map(rate), ["0", "0.1", "1", "12,400"]);
    }
}
