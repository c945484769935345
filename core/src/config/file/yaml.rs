//! YAML text as a tree with lines.
//!
//! A serde parser either guesses a scalar's type, which loses its spelling, or must be told what comes next. So the
//! first pass learns the shape, and the second asks for the text of each scalar.

use std::fmt;

use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Error, MessageFormatter, NonFiniteFloatPolicy, Options, Spanned, UserMessageFormatter};

use super::{ConfigError, NOT_UTF8, Node, Value};

pub(super) fn parse(bytes: &[u8]) -> Result<Node, ConfigError> {
    let explain = |error| explain(&error, bytes);
    let mut root: Node = serde_saphyr::from_reader_with_options(bytes, options()).map_err(explain)?;
    serde_saphyr::with_deserializer_from_reader_with_options(bytes, options(), |yaml| {
        Texts(&mut root).deserialize(yaml)
    })
    .map_err(explain)?;
    Ok(root)
}

fn options() -> Options {
    let mut options = Options::default();
    // A token may look like `1e999` or start with `!`. It must not be quoted in an error or read as nothing.
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.reject_unsupported_tags = true;
    options
}

/// The parser's complaint, without the lines around it, which may hold secrets.
fn explain(error: &Error, bytes: &[u8]) -> ConfigError {
    const HINT: &str = "look for a wrong indent, a missing comma, or a value such as \"*\" that needs quotes";
    let message = match error.original_error() {
        Error::IOError { .. } | Error::InvalidUtf8Input => NOT_UTF8.into(),
        Error::MultipleDocuments { .. } => "a second document starts here; remove the line ---".into(),
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("{key:?} is set twice; keep one"),
        Error::UnsupportedTag { .. } => "a value that starts with ! is read as a tag; put it in quotes".into(),
        _ if memchr::memmem::find(bytes, ":\u{a0}".as_bytes()).is_some() => {
            "a no-break space follows a colon, as after copying from a web page; type a plain space".into()
        }
        other => format!("{}; {HINT}", UserMessageFormatter.format_message(other)),
    };
    ConfigError { line: error.location().map(|location| location.line()), ..ConfigError::new("", message) }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Node, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(yaml)?;
        let value = if matches!(value, Value::Null) && defined.span().is_empty() { Value::Blank } else { value };
        Ok(Node { line: defined.line(), value })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Value, D::Error> {
        yaml.deserialize_any(Shape)
    }
}

/// The first pass. It leaves scalars empty.
struct Shape;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Value, E> {
            Ok(Value::Scalar(String::new()))
        }
    )*};
}

impl<'de> Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    visit_scalars!(visit_bool(bool), visit_f64(f64), visit_str(&str));
    visit_scalars!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, Node { value, .. })) = map.next_entry::<Spanned<String>, Node>()? {
            entries.push((key.value, Node { line: key.defined.line(), value }));
        }
        Ok(Value::Map(entries))
    }
}

/// The second pass. It fills in the scalars of a node.
struct Texts<'a>(&'a mut Node);

impl<'de> DeserializeSeed<'de> for Texts<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        match &mut self.0.value {
            Value::Blank | Value::Null => IgnoredAny::deserialize(yaml).map(drop),
            Value::Scalar(text) => String::deserialize(yaml).map(|written| *text = written),
            Value::List(_) | Value::Map(_) => yaml.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Texts<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what the first pass found")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Value::List(nodes) = &mut self.0.value else { return Err(A::Error::custom("unexpected list")) };
        nodes.iter_mut().try_for_each(|node| items.next_element_seed(Texts(node)).map(drop))?;
        items.next_element::<IgnoredAny>().map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Value::Map(entries) = &mut self.0.value else { return Err(A::Error::custom("unexpected map")) };
        for (_, node) in entries {
            map.next_key::<String>()?;
            map.next_value_seed(Texts(node))?;
        }
        map.next_key::<String>().map(drop)
    }
}
