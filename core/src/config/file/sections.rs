//! Reading lists, maps and sections, and explaining a key that is not known.

use std::collections::{BTreeMap, BTreeSet};

use super::scalars::letters;
use super::{FromNode, Lines, Node, Value, env};
use crate::config::{ClusterSpec, ConfigError, JwtSpec, NamespaceSpec, Spec, TlsSpec, TopicPolicy, child};

/// A struct whose fields are keys.
pub(in crate::config) trait Section: Default {
    /// Each key with its field.
    fn settings(&mut self) -> Vec<(String, &mut dyn Setting)>;
}

/// A field that a file can set.
pub(in crate::config) trait Setting {
    fn set(&mut self, node: &Node, key: &str, lines: &mut Lines) -> Result<(), ConfigError>;
}

impl<T: FromNode> Setting for T {
    fn set(&mut self, node: &Node, key: &str, lines: &mut Lines) -> Result<(), ConfigError> {
        node.read(key, lines).map(|value| *self = value)
    }
}

impl<T: FromNode> FromNode for Option<T> {
    fn from_node(node: &Node, key: &str, lines: &mut Lines) -> Result<Self, ConfigError> {
        T::from_node(node, key, lines).map(Some)
    }
}

/// One value stands for a list of one.
impl<T: FromNode> FromNode for Vec<T> {
    fn from_node(node: &Node, key: &str, lines: &mut Lines) -> Result<Self, ConfigError> {
        let items = if let Value::List(items) = &node.value { items } else { std::slice::from_ref(node) };
        items.iter().enumerate().map(|(index, item)| item.read(&format!("{key}[{index}]"), lines)).collect()
    }
}

impl<T: FromNode> FromNode for BTreeMap<String, T> {
    fn from_node(node: &Node, key: &str, lines: &mut Lines) -> Result<Self, ConfigError> {
        let mut map = BTreeMap::new();
        let top_level = keys::<Spec>();
        for (name, node) in entries(node, key)? {
            // Under `staticTokens`, a line `authMode: TOKEN` would pass for a principal and its token.
            if name.contains(char::is_uppercase) && top_level.contains(name) {
                return Err(node.error(&child(key, name), "belongs at the top level; remove its indent"));
            }
            let name = env::expand(name).map_err(|message| node.error(key, message))?;
            let value = node.read(&child(key, &name), lines).map_err(|mut error| {
                // A name with no value may be a token with no name.
                error.key.take_if(|_| node.is_unset());
                error.key.get_or_insert_with(|| key.to_owned());
                error
            })?;
            if map.insert(name.clone(), value).is_some() {
                return Err(node.error(&child(key, &name), TWICE));
            }
        }
        Ok(map)
    }
}

macro_rules! sections {
    ($($type:ty: $rules:expr;)*) => {$(
        impl FromNode for $type {
            fn from_node(node: &Node, key: &str, lines: &mut Lines) -> Result<Self, ConfigError> {
                section(node, key, lines, $rules)
            }
        }
    )*};
}

sections! {
    Spec: Rules::NONE;
    NamespaceSpec: Rules::NONE;
    TopicPolicy: Rules { required: &["namespace"], aliases: &[("topic", "topics")], ..Rules::NONE };
    // The Java StreamFence needs this password for a key store of its own making.
    TlsSpec: Rules { ignored: &["keyStorePassword"], ..Rules::NONE };
    JwtSpec: Rules::NONE;
    ClusterSpec: Rules::NONE;
}

/// What a section asks and allows besides its fields.
struct Rules {
    required: &'static [&'static str],
    aliases: &'static [(&'static str, &'static str)],
    ignored: &'static [&'static str],
}

impl Rules {
    const NONE: Rules = Rules { required: &[], aliases: &[], ignored: &[] };
}

/// Keys whose default admits more than any value does. A blank one, such as a list whose last name was commented out,
/// must not mean the default.
const GUARDS: [&str; 5] = ["authMode", "authRequired", "managementToken", "publishers", "subscribers"];

const TWICE: &str = "is set twice; keep one";

fn section<S: Section>(node: &Node, key: &str, lines: &mut Lines, rules: Rules) -> Result<S, ConfigError> {
    let mut section = S::default();
    let mut settings = section.settings();
    let mut seen = BTreeSet::new();
    for (name, node) in entries(node, key)?.iter().filter(|(name, _)| !rules.ignored.contains(&name.as_str())) {
        let name = rules.aliases.iter().find(|(alias, _)| alias == name).map_or(name.as_str(), |(_, name)| name);
        let Some((_, setting)) = settings.iter_mut().find(|(known, _)| known == name) else {
            return Err(unknown(node, key, name, &keys::<S>()));
        };
        let key = child(key, name);
        if !seen.insert(name) {
            return Err(node.error(&key, TWICE));
        }
        if matches!(node.value, Value::Blank) && GUARDS.contains(&name) {
            return Err(
                node.error(&key, "has no value; give one, in quotes if it starts with # or &, or remove the key")
            );
        }
        if !node.is_unset() {
            setting.set(node, &key, lines)?;
        }
    }
    match rules.required.iter().map(|name| child(key, name)).find(|key| !lines.contains_key(key)) {
        Some(missing) => Err(node.error(&missing, "missing; add it")),
        None => Ok(section),
    }
}

fn entries<'a>(node: &'a Node, key: &str) -> Result<&'a [(String, Node)], ConfigError> {
    match &node.value {
        Value::Map(entries) => Ok(entries),
        Value::Blank | Value::Null => Ok(&[]),
        Value::List(_) => Err(node.error(key, "needs `key: value` pairs, not a list; remove the dashes or brackets")),
        Value::Scalar(_) => Err(node.error(key, "needs `key: value` pairs, with a space after each colon")),
    }
}

fn keys<S: Section>() -> Vec<String> {
    S::default().settings().into_iter().map(|(key, _)| key).collect()
}

fn unknown(node: &Node, section: &str, name: &str, known: &[String]) -> ConfigError {
    let typed = letters(&name.chars().take(64).collect::<String>());
    let scored = known.iter().map(|key| (distance(&typed, &letters(key)), key));
    let (edits, nearest) = scored.min_by_key(|(edits, _)| *edits).expect("a section has keys");
    let homes = [
        (keys::<Spec>(), "at the top level"),
        (keys::<TopicPolicy>(), "in an entry of topicPolicies"),
        (keys::<NamespaceSpec>(), "under a path in namespaces"),
        (keys::<TlsSpec>(), "under tls"),
        (keys::<JwtSpec>(), "under jwt"),
        (keys::<ClusterSpec>(), "under cluster"),
    ];
    let message = match homes.iter().find(|(keys, _)| keys.iter().any(|key| key == name)) {
        Some((_, home)) => format!("unknown key here, where the nearest is {nearest}; it belongs {home}"),
        // `{secret:abc}` and `{secret: a,bc}` make keys of a secret's text.
        None if node.is_unset() && edits > 2 => {
            return node.error(
                section,
                "unknown key with no value; put a space after a colon, and quote a value with a comma",
            );
        }
        None => format!("unknown key; the nearest known key is {nearest}"),
    };
    node.error(&child(section, name), message)
}

/// How far apart two names are: their edit distance, but at most 3 if one holds the other, as `host` is in `hostname`.
fn distance(a: &[char], b: &[char]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, from) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, to) in b.iter().enumerate() {
            let best = (diagonal + usize::from(from != to)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    let holds = |long: &[char], short: &[char]| short.len() >= 4 && long.windows(short.len()).any(|part| part == short);
    if holds(a, b) || holds(b, a) { row[b.len()].min(3) } else { row[b.len()] }
}
