//! Log lines that clients cause. They are rationed, so that no client can flood the log.

use std::fmt;

use crate::model::Time;

const LINES: u32 = 10;
const PERIOD_MS: u64 = 60_000;

/// Each subject has its own ration, so that a flood of one hides no other.
#[derive(Clone, Copy, Debug)]
pub(super) enum Subject {
    Protocol,
    Origin,
    Auth,
    Limit,
    SlowClient,
}

#[derive(Debug, Default)]
pub(super) struct Logbook([Ration; 5]);

#[derive(Debug, Default)]
struct Ration {
    until: Time,
    lines: u32,
    skipped: u64,
}

impl Logbook {
    pub fn warn(&mut self, subject: Subject, now: Time, line: fmt::Arguments) {
        let ration = &mut self.0[subject as usize];
        if now >= ration.until {
            (ration.until, ration.lines) = (now.after_ms(PERIOD_MS), 0);
        }
        if ration.lines == LINES {
            ration.skipped += 1;
            return;
        }
        ration.lines += 1;
        match std::mem::take(&mut ration.skipped) {
            0 => log::warn!(target: "streamfence", "{line}"),
            skipped => log::warn!(target: "streamfence", "{line} ({skipped} more like this were not logged)"),
        }
    }
}

/// A client's text, cut short and with its control characters escaped.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self.0[..self.0.floor_char_boundary(255)])
    }
}
