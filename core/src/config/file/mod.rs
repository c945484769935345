//! From a file's text to a draft.
//!
//! Both formats are first parsed into a tree of [`Node`]s that keeps each line and each scalar's text. One reader then
//! gives the text its type. So errors read the same in both formats, and are ours to keep free of secrets.

mod env;
mod json;
mod scalars;
mod sections;
#[cfg(feature = "yaml")]
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{ConfigError, Draft, Spec};

pub(super) use self::sections::{Section, Setting};

/// The largest configuration file. More than this is some other file, or a device.
const MAX_FILE_BYTES: u64 = 16 << 20;

impl Draft {
    pub fn from_file(path: &Path) -> Result<Draft, ConfigError> {
        let file = Some(path.to_owned());
        match read_file(path).and_then(|bytes| parse_file(path, &bytes)).and_then(read) {
            Ok(draft) => Ok(Draft { file, ..draft }),
            Err(error) => Err(ConfigError { file, ..error }),
        }
    }

    pub fn from_yaml(text: &str) -> Result<Draft, ConfigError> {
        read(yaml::parse(text.as_bytes())?)
    }

    pub fn from_json(text: &str) -> Result<Draft, ConfigError> {
        read(json::parse(text)?)
    }
}

/// A value and its line. In a map that is the line of its key.
pub(super) struct Node {
    line: u64,
    value: Value,
}

enum Value {
    /// Nothing at all after a key.
    #[cfg_attr(not(feature = "yaml"), expect(dead_code, reason = "JSON has no blanks"))]
    Blank,
    Null,
    /// The text as written, since only the key tells whether `007` is a number or a token.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// The line of each key that has been read.
type Lines = BTreeMap<String, Option<u64>>;

/// A type that a file can give.
trait FromNode: Sized {
    fn from_node(node: &Node, key: &str, lines: &mut Lines) -> Result<Self, ConfigError>;
}

impl Node {
    fn read<T: FromNode>(&self, key: &str, lines: &mut Lines) -> Result<T, ConfigError> {
        lines.insert(key.to_owned(), Some(self.line));
        T::from_node(self, key, lines)
    }

    fn is_unset(&self) -> bool {
        matches!(self.value, Value::Blank | Value::Null)
    }

    fn error(&self, key: &str, message: impl Into<String>) -> ConfigError {
        ConfigError { line: Some(self.line), ..ConfigError::new(key, message) }
    }
}

fn read(root: Node) -> Result<Draft, ConfigError> {
    if root.is_unset() {
        return Err(ConfigError::new("", "there are no settings in it; write {} to mean the defaults"));
    }
    let mut written = Lines::new();
    let spec = Spec::from_node(&root, "", &mut written)?;
    Ok(Draft { spec, file: None, written })
}

fn read_file(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(bytes),
        Ok(_) => Err(ConfigError::new("", format!("a configuration file has at most {} MiB", MAX_FILE_BYTES >> 20))),
        Err(error) => Err(ConfigError::new("", format!("cannot read the file: {error}"))),
    }
}

/// YAML includes JSON, and its parser also reads UTF-16, so it takes every file when it is built in.
fn parse_file(path: &Path, bytes: &[u8]) -> Result<Node, ConfigError> {
    let named = |format: &str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(format));
    if cfg!(feature = "yaml") || named("yaml") || named("yml") {
        return yaml::parse(bytes);
    }
    json::parse(str::from_utf8(bytes).map_err(|_| ConfigError::new("", NOT_UTF8))?)
}

const NOT_UTF8: &str = "the file is not UTF-8 text; save it as UTF-8";

#[cfg(not(feature = "yaml"))]
mod yaml {
    use super::{ConfigError, Node};

    pub fn parse(_: &[u8]) -> Result<Node, ConfigError> {
        Err(ConfigError::new("", "this build lacks the cargo feature `yaml`; turn it on for streamfence, or use JSON"))
    }
}
