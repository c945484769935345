//! Limits on JSON that passes through unparsed.

use crate::model::Placeholder;

/// The deepest that a user's value may nest.
pub(crate) const MAX_DEPTH: usize = 128;
/// Stock clients drop the connection on a packet with more attachments, arguments or levels around an attachment.
pub(crate) const MAX_ATTACHMENTS: usize = 10;
pub(crate) const MAX_ARGUMENTS: usize = 99;
const MAX_BINARY_DEPTH: usize = 100;

/// Checks a payload, which the envelope wraps in two levels.
pub(crate) fn check_payload(json: &str, attachments: usize) -> Result<(), &'static str> {
    check(json, attachments, MAX_DEPTH, MAX_BINARY_DEPTH - 2)
}

/// Checks a packet's array of arguments.
pub(crate) fn check_arguments(array: &str, attachments: usize) -> Result<(), &'static str> {
    check(array, attachments, MAX_DEPTH + 1, MAX_BINARY_DEPTH)
}

/// Appends `text` as a JSON string.
pub(crate) fn push_string(out: &mut String, text: &str) {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        out.extend(["\"", text, "\""]);
    } else {
        out.push_str(&serde_json::Value::from(text).to_string());
    }
}

/// Walks valid JSON. A parser would refuse lone surrogates, which must pass, and would build a tree.
fn check(json: &str, attachments: usize, max_depth: usize, max_binary_depth: usize) -> Result<(), &'static str> {
    let bytes = json.as_bytes();
    if attachments > MAX_ATTACHMENTS {
        return Err("more than 10 attachments, which is the limit");
    }
    let shallow = || bytes.len() <= 2 * max_depth || memchr::memchr2_iter(b'[', b'{', bytes).nth(max_depth).is_none();
    if attachments == 0 && shallow() {
        return Ok(());
    }
    // Clients walk the whole of a binary packet, so there the lower limit holds for every value.
    let (limit, too_deep) = match attachments {
        0 => (max_depth, "JSON nested deeper than 128 levels, which is the limit"),
        _ => (max_binary_depth, "binary data nested deeper than 100 levels, which is the limit"),
    };
    let (mut open, mut at) = (Vec::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'[' | b'{' if open.len() == limit => return Err(too_deep),
            b'[' | b'{' => open.push(at),
            b']' | b'}' => drop(open.pop()),
            b'"' => {
                let end = string_end(bytes, at);
                if attachments > 0 && is_placeholder_key(json, at, end) {
                    let number = open.last().and_then(|start| Placeholder::number(&json[*start..]));
                    number.filter(|number| *number < attachments).ok_or("a placeholder names no attachment")?;
                }
                at = end;
            }
            _ => {}
        }
        at += 1;
    }
    Ok(())
}

/// The index of the quote that closes the string which opens at `start`.
fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found;
        }
        at += found + 2;
    }
    bytes.len()
}

fn is_placeholder_key(json: &str, start: usize, end: usize) -> bool {
    json.get(end + 1..).is_some_and(|rest| rest.trim_ascii_start().starts_with(':'))
        && serde_json::from_str::<String>(&json[start..=end]).is_ok_and(|key| key == "_placeholder")
}
