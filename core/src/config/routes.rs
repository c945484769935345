//! From a namespace and a concrete topic's name to the declaration that governs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{DeliveryMode, Spec, TopicPolicy, WireFormat};
use crate::model::MAX_NAME;

/// The namespaces and declared topics of a valid spec, each under a fixed index.
#[derive(Debug)]
pub(crate) struct Routes {
    /// Sorted by path.
    pub namespaces: Vec<Route>,
    pub families: Vec<Family>,
}

#[derive(Debug)]
pub(crate) struct Route {
    pub path: Arc<str>,
    pub wire_format: WireFormat,
    pub protected: bool,
    exact: BTreeMap<Arc<str>, usize>,
    /// Longest prefix first.
    patterns: Vec<usize>,
}

/// One declared topic: a name, or a pattern that stands for many.
#[derive(Debug)]
pub(crate) struct Family {
    /// An index into `Routes::namespaces`.
    pub namespace: usize,
    pub declared: Arc<str>,
    pub policy: Arc<TopicPolicy>,
    pub protected: bool,
}

/// The end of a pattern whose topics each belong to one principal.
pub(super) const PRINCIPAL: &str = "{principal}";

impl Family {
    /// What a pattern's names start with.
    pub fn prefix(&self) -> Option<&str> {
        pattern_prefix(&self.declared)
    }

    /// The principal that a concrete name of a private family belongs to.
    pub fn owner<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(self.declared.strip_suffix(PRINCIPAL)?)
    }

    pub fn reliable(&self) -> bool {
        self.policy.delivery_mode == DeliveryMode::AtLeastOnce
    }
}

impl Routes {
    pub fn new(spec: &Spec) -> Routes {
        let route = |(path, namespace): (&String, &super::NamespaceSpec)| Route {
            path: path.as_str().into(),
            wire_format: namespace.wire_format,
            protected: spec.protects_namespace(path),
            exact: BTreeMap::new(),
            patterns: Vec::new(),
        };
        let mut routes = Routes { namespaces: spec.namespaces.iter().map(route).collect(), families: Vec::new() };
        for policy in &spec.topic_policies {
            let namespace = routes.namespace(&policy.namespace).expect("validation lists every namespace");
            let (protected, policy) = (spec.protects_topic(policy), Arc::new(policy.clone()));
            for topic in &policy.topics {
                let family = Family { namespace, declared: topic.as_str().into(), policy: policy.clone(), protected };
                let (route, index) = (&mut routes.namespaces[namespace], routes.families.len());
                match family.prefix() {
                    Some(_) => route.patterns.push(index),
                    None => drop(route.exact.insert(family.declared.clone(), index)),
                }
                routes.families.push(family);
            }
        }
        for route in &mut routes.namespaces {
            route.patterns.sort_by_key(|index| std::cmp::Reverse(routes.families[*index].prefix().map(str::len)));
        }
        routes
    }

    pub fn namespace(&self, path: &str) -> Option<usize> {
        self.namespaces.binary_search_by(|route| (*route.path).cmp(path)).ok()
    }

    /// The family of a concrete name. A name that itself looks like a pattern has none, since a client that subscribed
    /// to `orders.*` would wait in vain.
    pub fn family(&self, namespace: usize, topic: &str) -> Option<usize> {
        let route = &self.namespaces[namespace];
        route.exact.get(topic).copied().or_else(|| {
            let reserved = route.wire_format == WireFormat::TopicEvent && is_reserved_topic_event(topic);
            if topic.len() > MAX_NAME || topic.ends_with('*') || reserved {
                return None;
            }
            let matches = |prefix: &str| topic.len() > prefix.len() && topic.starts_with(prefix);
            route.patterns.iter().copied().find(|index| self.families[*index].prefix().is_some_and(matches))
        })
    }
}

/// What the names of a declared pattern start with. An exact name has no prefix.
pub(super) fn pattern_prefix(declared: &str) -> Option<&str> {
    declared.strip_suffix('*').or_else(|| declared.strip_suffix(PRINCIPAL))
}

/// Whether stock clients fail on an event of this name.
pub(crate) fn is_reserved_event(name: &str) -> bool {
    ["connect", "connect_error", "disconnect", "disconnecting", "newListener", "removeListener"].contains(&name)
}

/// Whether a topic of this name, sent as an event of its own, would break a client or pass for one of our replies.
pub(crate) fn is_reserved_topic_event(name: &str) -> bool {
    is_reserved_event(name)
        || ["gap", "error", "subscribed", "unsubscribed", "control", "authenticated"].contains(&name)
}
