//! Which topics an identity may use.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Family;
use crate::model::Time;

/// What a valid token says about its bearer.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub principal: Arc<str>,
    pub expires: Option<Time>,
    /// A JWT's `topics` claim. Without one, the token sets no limit of its own.
    pub(super) topics: Option<Arc<TopicsClaim>>,
}

/// For each namespace, names and patterns that end in `*`.
pub(super) type TopicsClaim = BTreeMap<String, Vec<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Subscribe,
    Publish,
}

impl Identity {
    /// An identity that never expires and is limited by the policies alone.
    pub fn named(principal: Arc<str>) -> Identity {
        Identity { principal, expires: None, topics: None }
    }

    /// Whether the token is good for this namespace's handlers and plain events.
    pub fn may_enter(&self, namespace: &str) -> bool {
        self.topics.as_ref().is_none_or(|claim| claim.contains_key(namespace))
    }

    fn claims(&self, namespace: &str, topic: &str) -> bool {
        let covers =
            |entry: &String| entry.strip_suffix('*').map_or(entry == topic, |prefix| topic.starts_with(prefix));
        self.topics.as_ref().is_none_or(|claim| claim.get(namespace).is_some_and(|list| list.iter().any(covers)))
    }
}

/// Whether a client may subscribe or publish to a concrete `topic` of `family`. The caller sees to expiry.
pub(crate) fn may_use(
    identity: Option<&Identity>,
    namespace: &str,
    family: &Family,
    topic: &str,
    access: Access,
) -> bool {
    let listed = match access {
        Access::Subscribe => family.policy.subscribers.as_deref(),
        Access::Publish => family.policy.publishers.as_deref(),
    };
    let owner = family.owner(topic);
    let restricted = listed.is_some() || owner.is_some();
    if !family.protected && !restricted {
        return true;
    }
    identity.is_some_and(|identity| {
        let principal = &*identity.principal;
        let named = owner == Some(principal) || listed.is_some_and(|list| list.iter().any(|name| name == principal));
        (named || !restricted) && identity.claims(namespace, topic)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::TopicPolicy;

    fn family(declared: &str, protected: bool, policy: TopicPolicy) -> Family {
        Family { namespace: 0, declared: declared.into(), policy: Arc::new(policy), protected }
    }

    /// Which of nobody, alice, bob and root are admitted.
    fn admitted(family: &Family, topic: &str, access: Access) -> Vec<&'static str> {
        let admits = |name: &&str| {
            let identity = (*name != "nobody").then(|| Identity::named((*name).into()));
            may_use(identity.as_ref(), "/feed", family, topic, access)
        };
        ["nobody", "alice", "bob", "root"].into_iter().filter(admits).collect()
    }

    #[test]
    fn a_protected_topic_admits_every_token_and_an_open_one_everybody() {
        let admitted = |protected| admitted(&family("t", protected, TopicPolicy::default()), "t", Access::Subscribe);
        assert_eq!(admitted(true), ["alice", "bob", "root"]);
        assert_eq!(admitted(false), ["nobody", "alice", "bob", "root"]);
    }

    #[test]
    fn each_list_limits_its_own_access_even_on_an_open_topic() {
        let family = family("t", false, TopicPolicy { publishers: Some(vec!["root".into()]), ..Default::default() });
        assert_eq!(admitted(&family, "t", Access::Publish), ["root"]);
        assert_eq!(admitted(&family, "t", Access::Subscribe), ["nobody", "alice", "bob", "root"]);
    }

    #[test]
    fn a_private_topic_admits_its_owner_and_those_listed() {
        for protected in [true, false] {
            let policy = TopicPolicy { publishers: Some(vec!["root".into()]), ..Default::default() };
            let family = family("cmd.{principal}", protected, policy);
            assert_eq!(admitted(&family, "cmd.alice", Access::Subscribe), ["alice"]);
            assert_eq!(admitted(&family, "cmd.alice", Access::Publish), ["alice", "root"]);
            assert_eq!(admitted(&family, "cmd.alice2", Access::Subscribe), [""; 0]);
        }
    }

    #[test]
    fn a_topics_claim_narrows_and_never_widens() {
        let claim = TopicsClaim::from([("/feed".into(), vec!["prices.*".into(), "user.42".into(), "cmd.bob".into()])]);
        let alice = Identity { topics: Some(Arc::new(claim)), ..Identity::named("alice".into()) };
        let may = |namespace, declared, topic| {
            may_use(Some(&alice), namespace, &family(declared, true, TopicPolicy::default()), topic, Access::Subscribe)
        };
        assert!(may("/feed", "*", "prices.eu") && may("/feed", "*", "user.42"));
        assert!(!may("/feed", "*", "user.421") && !may("/feed", "*", "prices") && !may("/other", "*", "user.42"));
        assert!(!may("/feed", "cmd.{principal}", "cmd.bob") && !may("/feed", "cmd.{principal}", "cmd.alice"));
        assert!(alice.may_enter("/feed") && !alice.may_enter("/other"));
    }
}
