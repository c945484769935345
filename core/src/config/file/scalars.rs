//! Giving a scalar its type. No error here shows the text, which a slip may have made a secret.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

use super::{FromNode, Lines, Node, Value, env};
use crate::config::{
    AuthMode, ConfigError, DeliveryMode, ManagementPort, Secret, TlsVersion, TransportMode, WireFormat,
};
use crate::model::OverflowAction;

/// A type that one scalar gives. The error says what was needed.
trait FromText: Sized {
    fn from_text(text: String) -> Result<Self, String>;
}

impl<T: FromText> FromNode for T {
    fn from_node(node: &Node, key: &str, _: &mut Lines) -> Result<T, ConfigError> {
        let read = match &node.value {
            Value::Scalar(text) => env::expand(text).and_then(T::from_text),
            Value::Blank => Err("has no value; give one, in quotes if it starts with # or &".into()),
            Value::Null => Err("is null; give a value, or write \"null\" in quotes to mean the word".into()),
            Value::List(_) => Err("takes one value, not a list; if the brackets are part of it, use quotes".into()),
            Value::Map(_) => Err("takes one value, not keys; check the indentation, or use quotes".into()),
        };
        read.map_err(|message| node.error(key, message))
    }
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl FromText for $type {
            fn from_text(text: String) -> Result<Self, String> {
                Ok(text.into())
            }
        }
    )*};
}

texts!(String, PathBuf, Secret);

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl FromText for $type {
            fn from_text(text: String) -> Result<Self, String> {
                whole_number(&text, <$type>::MAX as u64).map(|number| number as $type)
            }
        }
    )*};
}

whole_numbers!(u16, u32, u64, usize);

fn whole_number(text: &str, most: u64) -> Result<u64, String> {
    match text.trim().replace('_', "").parse::<i128>() {
        Ok(number) if number < 0 => Err("cannot be negative".into()),
        Ok(number) if number > most.into() => Err(format!("is too high; use at most {most}")),
        Ok(number) => Ok(number as u64),
        Err(_) => {
            Err("needs a whole number with no unit, point or comma; times are in milliseconds, sizes in bytes".into())
        }
    }
}

impl FromText for f64 {
    fn from_text(text: String) -> Result<Self, String> {
        text.trim().parse().map_err(|_| "needs a number such as 1.5".into())
    }
}

impl FromText for bool {
    fn from_text(text: String) -> Result<Self, String> {
        match &*text.trim().to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err("needs true or false".into()),
        }
    }
}

impl FromText for ManagementPort {
    fn from_text(text: String) -> Result<Self, String> {
        match &*text.trim().to_ascii_lowercase() {
            "auto" => Ok(ManagementPort::Auto),
            "off" => Ok(ManagementPort::Off),
            _ => {
                u16::from_text(text).map(Into::into).map_err(|_| "needs a port up to 65535, auto, or 0 for off".into())
            }
        }
    }
}

/// Reads a number, `auto` or `off`, as a file does.
impl FromStr for ManagementPort {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        ManagementPort::from_text(text.into()).map_err(|message| ConfigError::new("", message))
    }
}

macro_rules! choices {
    ($($type:ident: $($variant:ident),*;)*) => {$(
        impl FromText for $type {
            fn from_text(text: String) -> Result<Self, String> {
                // A new variant fails to compile here until it is listed.
                let _ = |($($type::$variant)|*): $type| ();
                choose(&text, &[$($type::$variant),*])
            }
        }
    )*};
}

choices! {
    AuthMode: None, Token;
    DeliveryMode: BestEffort, AtLeastOnce;
    OverflowAction: RejectNew, DropOldest, Coalesce, SnapshotOnly, SpillToDisk, Disconnect;
    TlsVersion: Tls12, Tls13;
    TransportMode: Ws, Wss;
    WireFormat: Envelope, TopicEvent, SocketIoQueue;
}

/// The choice whose serialized name is `text`, whatever its case and its separators.
fn choose<T: Copy + Serialize>(text: &str, choices: &[T]) -> Result<T, String> {
    let name = |choice| serde_json::json!(choice).as_str().unwrap_or_default().to_owned();
    let names: Vec<String> = choices.iter().map(name).collect();
    let found = names.iter().position(|name| letters(name) == letters(text));
    found.map(|index| choices[index]).ok_or_else(|| format!("needs one of {}", names.join(", ")))
}

/// A name in lower case, without separators.
pub(super) fn letters(name: &str) -> Vec<char> {
    name.chars().filter(|c| !"_- ".contains(*c)).map(|c| c.to_ascii_lowercase()).collect()
}
