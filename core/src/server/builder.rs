//! Describing a server in code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Hooks;
use crate::config::{
    AuthMode, ClusterSpec, ConfigError, DeliveryMode, Draft, JwtSpec, ManagementPort, Secret, Spec, TlsSpec,
    TopicPolicy, TransportMode, WireFormat, child, key_of, namespace_key, policy_key, policy_keys, server_keys,
    setters,
};
use crate::model::OverflowAction;

/// The settings of a server that has not started. Each key of a configuration file is a method here, in snake_case.
///
/// No method fails: [`spec`](Self::spec) and [`start`](Self::start) check the settings together.
///
/// ```
/// use streamfence::{Namespace, OverflowAction, ServerBuilder};
///
/// let feed = Namespace::new("/feed").topic("prices.*").overflow_action(OverflowAction::Coalesce);
/// let spec = ServerBuilder::default().port(9092).namespace(feed).spec()?;
/// assert_eq!(spec.topic_policies[0].max_queued_messages_per_client, 64);
/// # Ok::<(), streamfence::ConfigError>(())
/// ```
#[derive(Debug, Default)]
pub struct ServerBuilder {
    draft: Draft,
    namespaces: Vec<Namespace>,
    pub(super) hooks: Hooks,
}

impl ServerBuilder {
    /// Starts from a YAML or JSON file. YAML and UTF-16 need the feature `yaml`.
    ///
    /// This checks keys and types. The rules between settings are checked later, since code may yet add to them.
    pub fn from_file(path: impl AsRef<Path>) -> Result<ServerBuilder, ConfigError> {
        Draft::from_file(path.as_ref()).map(ServerBuilder::from_draft)
    }

    /// Starts from YAML text, as [`from_file`](Self::from_file) does from a file. Fails without the feature `yaml`.
    pub fn from_yaml(text: &str) -> Result<ServerBuilder, ConfigError> {
        Draft::from_yaml(text).map(ServerBuilder::from_draft)
    }

    /// Starts from JSON text, as [`from_file`](Self::from_file) does from a file.
    pub fn from_json(text: &str) -> Result<ServerBuilder, ConfigError> {
        Draft::from_json(text).map(ServerBuilder::from_draft)
    }

    /// Adds a namespace with one policy. Add the same path again for topics that need another policy.
    #[must_use]
    pub fn namespace(mut self, namespace: Namespace) -> Self {
        self.namespaces.push(namespace);
        self
    }

    /// Adds a fixed token, which proves `principal`. Tokens are asked for only under [`AuthMode::Token`].
    #[must_use]
    pub fn static_token(mut self, principal: impl Into<String>, token: impl Into<Secret>) -> Self {
        self.edit("static_tokens").static_tokens.insert(principal.into(), token.into());
        self
    }

    /// Adds fixed tokens, from pairs of a principal and its token.
    #[must_use]
    pub fn static_tokens(self, tokens: impl IntoIterator<Item = (impl Into<String>, impl Into<Secret>)>) -> Self {
        tokens.into_iter().fold(self, |builder, (principal, token)| builder.static_token(principal, token))
    }

    /// Adds a web origin that may connect besides the server's own host, such as `https://app.example.com`. `*` is
    /// all, and `null` is local files.
    #[must_use]
    pub fn origin(mut self, origin: impl Into<String>) -> Self {
        self.edit("origin").origin.push(origin.into());
        self
    }

    /// The settings that a server would run with, or the first fault in them. It opens no file and no port.
    pub fn spec(&self) -> Result<Spec, ConfigError> {
        let mut draft = self.draft.clone();
        let mut paths: BTreeMap<&str, Vec<&Namespace>> = BTreeMap::new();
        for namespace in &self.namespaces {
            paths.entry(&namespace.policy.namespace).or_default().push(namespace);
        }
        for (path, parts) in paths {
            declare(&mut draft, path, &parts)?;
        }
        // Policy keys with no topic are a slip, which validation reports.
        for namespace in self.namespaces.iter().filter(|namespace| !namespace.written.is_empty()) {
            let section = policy_key(draft.spec.topic_policies.len());
            namespace.written.iter().for_each(|field| draft.set_by_code(child(&section, &key_of(field))));
            draft.set_by_code(section);
            draft.spec.topic_policies.push(namespace.policy.clone());
        }
        draft.finish(self.hooks.has_validator())
    }

    fn from_draft(draft: Draft) -> ServerBuilder {
        ServerBuilder { draft, ..ServerBuilder::default() }
    }

    fn edit(&mut self, field: &str) -> &mut Spec {
        self.draft.set_by_code(key_of(field));
        &mut self.draft.spec
    }
}

server_keys!(setters! { impl ServerBuilder });

/// A Socket.IO namespace, some of its topics, and the policy that they share. With no topic it is a plain namespace,
/// for handlers and `emit`.
///
/// ```
/// use streamfence::{DeliveryMode, Namespace};
///
/// let commands = Namespace::new("/control")
///     .topics(["restart", "deploy.*"])
///     .delivery_mode(DeliveryMode::AtLeastOnce)
///     .max_retries(5);
/// ```
#[derive(Clone, Debug)]
pub struct Namespace {
    policy: TopicPolicy,
    wire_format: Option<WireFormat>,
    /// The policy's fields that were set, since some defaults depend on other settings.
    written: BTreeSet<&'static str>,
}

impl Namespace {
    /// The namespace at `path`, such as `/feed`.
    pub fn new(path: impl Into<String>) -> Namespace {
        let policy = TopicPolicy { namespace: path.into(), ..TopicPolicy::default() };
        Namespace { policy, wire_format: None, written: BTreeSet::new() }
    }

    /// Adds a topic. A name that ends in `*` stands for all that start the same way, and one that ends in
    /// `{principal}` gives each principal a private topic.
    #[must_use]
    pub fn topic(self, topic: impl Into<String>) -> Self {
        self.topics([topic])
    }

    /// Adds several topics.
    #[must_use]
    pub fn topics(mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit("topics").topics.extend(topics.into_iter().map(Into::into));
        self
    }

    /// Whether clients need a token, as under [`AuthMode::Token`] they do by default.
    ///
    /// It holds for these topics. It holds for the whole namespace, with its handlers and plain events, if there is no
    /// topic here or if every policy of the path says the same.
    #[must_use]
    pub fn auth_required(mut self, required: bool) -> Self {
        self.policy.auth_required = Some(required);
        self
    }

    /// The events in which messages reach clients, for the whole namespace. [`WireFormat::Envelope`] by default.
    #[must_use]
    pub fn wire_format(mut self, wire_format: WireFormat) -> Self {
        self.wire_format = Some(wire_format);
        self
    }

    fn edit(&mut self, field: &'static str) -> &mut TopicPolicy {
        self.written.insert(field);
        &mut self.policy
    }
}

policy_keys!(setters! { impl Namespace });

/// Lists the namespace at `path`, with what its `parts` say of the whole.
fn declare(draft: &mut Draft, path: &str, parts: &[&Namespace]) -> Result<(), ConfigError> {
    let section = namespace_key(path);
    let (plain, policies): (Vec<&Namespace>, _) = parts.iter().partition(|part| part.policy.topics.is_empty());
    let mut auth_required =
        agreed(&section, "authRequired", plain.iter().filter_map(|part| part.policy.auth_required))?;
    let wire_format = agreed(&section, "wireFormat", parts.iter().filter_map(|part| part.wire_format))?;

    let spec = &draft.spec;
    if !spec.namespaces.contains_key(path) && spec.topic_policies.iter().all(|policy| policy.namespace != path) {
        let first = policies.first().and_then(|part| part.policy.auth_required);
        let unanimous = policies.iter().all(|part| part.policy.auth_required == first);
        auth_required = auth_required.or(first.filter(|_| unanimous));
        draft.set_by_code(section.clone());
    }
    for (key, set) in [("authRequired", auth_required.is_some()), ("wireFormat", wire_format.is_some())] {
        if set {
            draft.set_by_code(child(&section, key));
        }
    }
    let namespace = draft.spec.namespaces.entry(path.to_owned()).or_default();
    namespace.auth_required = auth_required.or(namespace.auth_required);
    namespace.wire_format = wire_format.unwrap_or(namespace.wire_format);
    Ok(())
}

/// The one value that all parts of a namespace give to `key`, if any does.
fn agreed<T: PartialEq>(
    section: &str,
    key: &str,
    mut values: impl Iterator<Item = T>,
) -> Result<Option<T>, ConfigError> {
    let first = values.next();
    if values.all(|value| Some(value) == first) {
        return Ok(first);
    }
    Err(ConfigError::new(child(section, key), "has two values, and holds for the whole namespace; keep one"))
}
