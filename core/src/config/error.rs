//! What is wrong with a configuration, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// A setting that cannot be used. It reads `FILE:LINE: KEY: what is wrong; what to do`, leaving out the parts that do
/// not apply, and never quotes a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    pub(super) file: Option<PathBuf>,
    pub(super) line: Option<u64>,
    pub(super) key: Option<String>,
    pub(super) message: String,
}

impl ConfigError {
    /// The file with the fault.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The line of the fault, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// The key as files spell it, such as `topicPolicies[0].maxRetries`.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// What is wrong and what to do, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn new(key: impl Into<String>, message: impl Into<String>) -> ConfigError {
        let key = Some(key.into()).filter(|key| !key.is_empty());
        ConfigError { file: None, line: None, key, message: message.into() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        if let Some(key) = &self.key {
            write!(f, "{}: ", key.escape_debug())?;
        }
        f.write_str(&self.message)
    }
}

/// The sentence again, since `unwrap` and a `main` that returns an error print this form.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConfigError({self})")
    }
}

impl std::error::Error for ConfigError {}
