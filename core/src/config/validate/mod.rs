//! The rules that a spec must keep. Each error names a key, says what is wrong and says what to do.

mod access;
mod names;
mod server;
mod topics;

use std::ops::RangeInclusive;

use super::{ConfigError, Spec, child};

type Checked = Result<(), ConfigError>;

/// The longest time that a setting may give: ten years, in milliseconds.
const LONGEST_MS: u64 = 3650 * 24 * 3_600_000;
/// The largest total of bytes that a setting may give, 1 PiB. Sums of such totals cannot overflow.
const MOST_BYTES: u64 = 1 << 50;
/// The largest count that a setting may give.
const MOST: u64 = i32::MAX as u64;

/// Returns the first fault of a spec whose effective values are filled in.
pub(super) fn spec(spec: &Spec, has_validator: bool) -> Checked {
    server::check(spec)?;
    access::check(spec, has_validator)?;
    topics::check(spec)
}

/// Fails at `$key` with the formatted message, unless `$holds`.
macro_rules! require {
    ($holds:expr, $key:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::config::ConfigError::new($key, format!($($message)+)));
        }
    };
}
use require;

/// Checks that each number of `section` lies in its range.
fn ranges<const N: usize>(section: &str, numbers: [(&str, u64, RangeInclusive<u64>); N]) -> Checked {
    for (key, value, range) in numbers {
        require!(value >= *range.start(), child(section, key), "{value} is too low; use at least {}", range.start());
        require!(value <= *range.end(), child(section, key), "{value} is too high; use at most {}", range.end());
    }
    Ok(())
}
