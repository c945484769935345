//! JSON text as a tree with lines.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{ConfigError, Node, Value};

/// Deeper than any setting lies, and shallow enough for the stack.
const MAX_DEPTH: usize = 16;

pub(super) fn parse(text: &str) -> Result<Node, ConfigError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let root: &RawValue = serde_json::from_str(text).map_err(|error| invalid(&error, error.line() as u64))?;
    let source = Source { text, line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect() };
    source.node(root, root, 0)
}

struct Source<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    /// The tree of `raw`, on the line of `start`. Both are slices of the text, so their addresses give their places.
    fn node(&self, start: &RawValue, raw: &RawValue, depth: usize) -> Result<Node, ConfigError> {
        let offset = start.get().as_ptr().addr() - self.text.as_ptr().addr();
        let line = self.line_ends.partition_point(|end| *end < offset) as u64 + 1;
        let (text, invalid) = (raw.get(), |error| invalid(&error, line));
        let value = match text.as_bytes()[0] {
            _ if depth > MAX_DEPTH => return Err(invalid(de::Error::custom("it is nested too deeply"))),
            b'{' => {
                let entries = raw.deserialize_map(Entries).map_err(invalid)?.into_iter().map(|(key, value)| {
                    Ok((serde_json::from_str(key.get()).map_err(invalid)?, self.node(key, value, depth + 1)?))
                });
                Value::Map(entries.collect::<Result<_, _>>()?)
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
                Value::List(items.into_iter().map(|item| self.node(item, item, depth + 1)).collect::<Result<_, _>>()?)
            }
            b'"' => Value::Scalar(serde_json::from_str(text).map_err(invalid)?),
            b'n' => Value::Null,
            _ => Value::Scalar(text.to_owned()),
        };
        Ok(Node { line, value })
    }
}

/// Reads an object's entries in order, repeated keys included.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn invalid(error: &serde_json::Error, line: u64) -> ConfigError {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    ConfigError { line: Some(line), ..ConfigError::new("", format!("not valid JSON: {cause}")) }
}
