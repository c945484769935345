//! Rules for namespaces and topic policies.

use std::collections::BTreeMap;

use super::{Checked, LONGEST_MS, MOST, MOST_BYTES, access, names, ranges, require};
use crate::config::{ConfigError, DeliveryMode, Routes, Spec, TopicPolicy, WireFormat};
use crate::config::{child, namespace_key, pattern_prefix, policy_key};
use crate::model::OverflowAction;

pub(super) fn check(spec: &Spec) -> Checked {
    let mut declared = BTreeMap::new();
    for (index, policy) in spec.topic_policies.iter().enumerate() {
        let section = policy_key(index);
        let wire_format = spec.namespaces[&policy.namespace].wire_format;
        names::namespace(&child(&section, "namespace"), &policy.namespace)?;
        require!(!policy.topics.is_empty(), child(&section, "topics"), "missing; name at least one topic");
        for (place, topic) in policy.topics.iter().enumerate() {
            let key = format!("{section}.topics[{place}]");
            names::topic(&key, topic, wire_format)?;
            // Two patterns with one prefix cover the same names, however they end.
            let covered = (&policy.namespace, pattern_prefix(topic).ok_or(topic));
            if let Some((other, first)) = declared.insert(covered, (index, topic)) {
                let other = policy_key(other);
                let message = format!("{topic:?} is already declared, as {first:?} in {other}; keep one of them");
                return Err(ConfigError::new(key, message));
            }
        }
        limits(policy, &section)?;
        durability(spec, policy, &section)?;
        reliability(policy, &section, wire_format)?;
        access::policy(spec, policy, &section)?;
    }
    for (path, namespace) in &spec.namespaces {
        names::namespace(&namespace_key(path), path)?;
        if namespace.wire_format == WireFormat::SocketIoQueue {
            queue(spec, path)?;
        }
    }
    outcomes(spec)
}

fn limits(policy: &TopicPolicy, section: &str) -> Checked {
    require!(
        (1.0..=100.0).contains(&policy.retry_backoff),
        child(section, "retryBackoff"),
        "{} is out of range; use a factor from 1.0, which keeps the timeout as it is, to 100",
        policy.retry_backoff
    );
    ranges(
        section,
        [
            ("maxQueuedMessagesPerClient", policy.max_queued_messages_per_client.into(), 1..=MOST),
            ("maxQueuedBytesPerClient", policy.max_queued_bytes_per_client, 1..=MOST_BYTES),
            ("ackTimeoutMs", policy.ack_timeout_ms, 1..=LONGEST_MS),
            ("maxInFlight", policy.max_in_flight.into(), 1..=MOST),
            ("maxRetainedBytes", policy.max_retained_bytes, 1..=MOST_BYTES),
            ("maxSpillBytes", policy.max_spill_bytes, 1..=MOST_BYTES),
            ("consumerTtlMs", policy.consumer_ttl_ms, 1..=LONGEST_MS),
            ("maxConsumers", policy.max_consumers as u64, 1..=MOST),
        ],
    )
}

fn durability(spec: &Spec, policy: &TopicPolicy, section: &str) -> Checked {
    if !policy.durable {
        return Ok(());
    }
    let key = child(section, "durable");
    require!(
        policy.delivery_mode == DeliveryMode::AtLeastOnce,
        key,
        "only acknowledged messages can be durable; set deliveryMode: AT_LEAST_ONCE"
    );
    require!(
        policy.overflow_action == OverflowAction::SpillToDisk,
        child(section, "overflowAction"),
        "a durable topic keeps its backlog on disk; use SPILL_TO_DISK, or remove the key"
    );
    require!(
        spec.durable_path.is_some() || spec.cluster.is_some(),
        key,
        "there is nowhere to keep the messages; set durablePath to a directory, or cluster.redisUrl"
    );
    Ok(())
}

fn reliability(policy: &TopicPolicy, section: &str, wire_format: WireFormat) -> Checked {
    use OverflowAction::{Disconnect, RejectNew, SpillToDisk};

    if policy.delivery_mode != DeliveryMode::AtLeastOnce {
        require!(
            policy.outcome_topic.is_none(),
            child(section, "outcomeTopic"),
            "only acknowledged messages have an outcome; set deliveryMode: AT_LEAST_ONCE"
        );
        return Ok(());
    }
    require!(
        matches!(policy.overflow_action, RejectNew | SpillToDisk | Disconnect),
        child(section, "overflowAction"),
        "{} discards messages, which AT_LEAST_ONCE must not; use REJECT_NEW, SPILL_TO_DISK or DISCONNECT",
        policy.overflow_action.as_str()
    );
    require!(
        !policy.coalesce,
        child(section, "coalesce"),
        "replaces messages, which AT_LEAST_ONCE must not; set it to false"
    );
    require!(
        policy.max_retries >= 1 || wire_format == WireFormat::SocketIoQueue,
        child(section, "maxRetries"),
        "AT_LEAST_ONCE needs to resend; set maxRetries to 1 or more"
    );
    require!(
        policy.max_in_flight <= policy.max_queued_messages_per_client,
        child(section, "maxInFlight"),
        "{} is more than a lane holds; lower it, or raise maxQueuedMessagesPerClient from {}",
        policy.max_in_flight,
        policy.max_queued_messages_per_client
    );
    Ok(())
}

/// Clients of socket.io-queue name no topic and no consumer, so the namespace must leave no choice.
fn queue(spec: &Spec, path: &str) -> Checked {
    let policies = spec.topic_policies.iter().enumerate().filter(|(_, policy)| policy.namespace == path);
    let topics: Vec<_> =
        policies.flat_map(|(index, policy)| policy.topics.iter().map(move |topic| (index, policy, topic))).collect();
    require!(
        topics.len() == 1,
        child(&namespace_key(path), "wireFormat"),
        "SOCKET_IO_QUEUE needs exactly one topic in the namespace, which has {}",
        topics.len()
    );
    let (index, policy, topic) = topics[0];
    let key = |name| child(&policy_key(index), name);
    require!(pattern_prefix(topic).is_none(), key("topics"), "SOCKET_IO_QUEUE takes no pattern; give an exact name");
    require!(
        policy.delivery_mode == DeliveryMode::AtLeastOnce,
        key("deliveryMode"),
        "SOCKET_IO_QUEUE needs a reliable topic; set deliveryMode: AT_LEAST_ONCE"
    );
    require!(
        !policy.durable,
        key("durable"),
        "clients of SOCKET_IO_QUEUE cannot name a consumer; remove the key, or use another wireFormat"
    );
    Ok(())
}

/// Each outcome topic must exist, and outcomes must not cause outcomes without end.
fn outcomes(spec: &Spec) -> Checked {
    let routes = Routes::new(spec);
    let target = |policy: &TopicPolicy| {
        let family = routes.family(routes.namespace(&policy.namespace)?, policy.outcome_topic.as_ref()?)?;
        Some(&*routes.families[family].policy)
    };
    for (index, policy) in spec.topic_policies.iter().enumerate() {
        let Some(topic) = &policy.outcome_topic else { continue };
        let key = child(&policy_key(index), "outcomeTopic");
        require!(pattern_prefix(topic).is_none(), key, "{topic:?} is a pattern; give an exact name");
        require!(target(policy).is_some(), key, "{topic:?} is not a topic of {}; declare it", policy.namespace);
        let mut chain = std::iter::successors(Some(policy), |policy| target(policy));
        require!(
            chain.nth(spec.topic_policies.len()).is_none(),
            key,
            "each outcome on {topic:?} would cause another, without end; give it a policy with no outcomeTopic"
        );
    }
    Ok(())
}
