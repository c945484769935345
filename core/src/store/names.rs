//! File names for users' text and for numbered segments.

use std::fmt::Write;

const MAX_LEN: usize = 120;
const HASH_LEN: usize = 17;

/// A name that stays one path component, and distinct from others, on any file system, whether it ignores case or not.
/// One that would be too long is cut, and ends in its `hash`.
pub(super) fn escape(text: &str, hash: impl FnOnce(&str) -> u64) -> String {
    let mut name = String::new();
    for (index, byte) in text.bytes().enumerate() {
        let inner_dot = byte == b'.' && index > 0 && index + 1 < text.len();
        let plain = matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_') || inner_dot;
        if plain && !(index == 0 && is_windows_device(text)) {
            name.push(byte.into());
        } else {
            let _ = write!(name, "%{byte:02X}");
        }
    }
    match name.len() {
        0 => "%".into(),
        1..=MAX_LEN => name,
        _ => format!("{}~{:016x}", &name[..MAX_LEN - HASH_LEN], hash(text)),
    }
}

pub(super) fn segment_name(number: u64, extension: &str) -> String {
    format!("{number:08}.{extension}")
}

/// The number in a name that [`segment_name`] could have made.
pub(super) fn segment_number(name: &str, extension: &str) -> Option<u64> {
    name.split_once('.')?.0.parse().ok().filter(|number| segment_name(*number, extension) == name)
}

fn is_windows_device(text: &str) -> bool {
    let stem = text.split('.').next().unwrap_or(text).as_bytes();
    matches!(
        stem,
        b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_one_harmless_component() {
        for (text, name) in [
            ("orders.eu-1", "orders.eu-1"),
            ("..", "%2E%2E"),
            ("../a/b", "%2E.%2Fa%2Fb"),
            (".lock", "%2Elock"),
            ("Ab%41", "%41b%2541"),
            ("é\0\\", "%C3%A9%00%5C"),
            ("nul.txt", "%6Eul.txt"),
            ("", "%"),
        ] {
            assert_eq!(escape(text, |_| 0), name);
        }
        assert_eq!(escape(&"a".repeat(255), |_| 0xbeef), format!("{}~000000000000beef", "a".repeat(103)));
    }

    #[test]
    fn only_our_own_names_are_segments() {
        assert_eq!(segment_number("00000012.spill", "spill"), Some(12));
        for other in ["12.spill", "+0000012.spill", "00000012.spill.bak", "00000012.log", "notes.spill"] {
            assert_eq!(segment_number(other, "spill"), None);
        }
    }
}
