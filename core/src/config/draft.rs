//! Settings as they were written, and the step from there to a valid spec.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{ConfigError, Spec, WireFormat, validate};
use crate::model::OverflowAction;

/// A spec that is not yet validated, and which of its keys were written where.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pub spec: Spec,
    pub(super) file: Option<PathBuf>,
    /// Each written key, such as `topicPolicies[0].maxRetries`, with its line unless code set it.
    pub(super) written: BTreeMap<String, Option<u64>>,
}

impl Draft {
    /// Notes that code set this key, so that no error blames the file for it or for what it holds.
    pub fn set_by_code(&mut self, key: String) {
        for opening in ['.', '['] {
            let prefix = format!("{key}{opening}");
            let inside = self.written.range_mut(prefix.clone()..).take_while(|(inner, _)| inner.starts_with(&prefix));
            inside.for_each(|(_, line)| *line = None);
        }
        self.written.insert(key, None);
    }

    /// The validated spec. `has_validator` tells whether the application checks tokens itself.
    pub fn finish(mut self, has_validator: bool) -> Result<Spec, ConfigError> {
        self.fill_in();
        validate::spec(&self.spec, has_validator).map_err(|error| self.locate(error))?;
        Ok(self.spec)
    }

    /// Gives an error the line of its key, or else of the nearest written key around that.
    pub(super) fn locate(&self, mut error: ConfigError) -> ConfigError {
        let key = error.key().unwrap_or_default();
        let ends = key.rmatch_indices(['.', '[']).map(|(end, _)| end);
        let found = std::iter::once(key.len()).chain(ends).find_map(|end| self.written.get(&key[..end]));
        if found != Some(&None) {
            error.line = error.line.or(found.copied().flatten());
            error.file.clone_from(&self.file);
        }
        error
    }

    /// Sets the values that depend on others, and gives those with several spellings their usual one.
    fn fill_in(&mut self) {
        let spec = &mut self.spec;
        spec.path = match spec.path.trim_matches('/') {
            "" => "/".into(),
            inner => format!("/{inner}/"),
        };
        spec.origin.iter_mut().for_each(|origin| *origin = as_browsers_send(origin));
        for (index, policy) in spec.topic_policies.iter_mut().enumerate() {
            let unwritten = |key| !self.written.contains_key(&child(&policy_key(index), key));
            let wire_format = spec.namespaces.entry(policy.namespace.clone()).or_default().wire_format;
            if policy.durable && unwritten("maxRetries") {
                policy.max_retries = u32::MAX;
            }
            if policy.durable && unwritten("overflowAction") {
                policy.overflow_action = OverflowAction::SpillToDisk;
            } else if wire_format == WireFormat::SocketIoQueue && unwritten("overflowAction") {
                policy.overflow_action = OverflowAction::Disconnect;
            }
        }
    }
}

/// The key of the policy at `index`.
pub(crate) fn policy_key(index: usize) -> String {
    format!("topicPolicies[{index}]")
}

/// The key of the namespace at `path`.
pub(crate) fn namespace_key(path: &str) -> String {
    child("namespaces", path)
}

/// The key `name` inside `section`, which is empty at the top.
pub(crate) fn child(section: &str, name: &str) -> String {
    if section.is_empty() { name.to_owned() } else { format!("{section}.{name}") }
}

/// An origin in lower case, without a final slash or its scheme's default port.
fn as_browsers_send(origin: &str) -> String {
    let origin = origin.strip_suffix('/').unwrap_or(origin).to_ascii_lowercase();
    let default_port = |(scheme, port)| origin.strip_suffix(port).filter(|_| origin.starts_with(scheme));
    [("http://", ":80"), ("https://", ":443")].into_iter().find_map(default_port).unwrap_or(&origin).to_owned()
}
