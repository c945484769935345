//! Rules for the names of namespaces, topics and principals.

use super::{Checked, require};
use crate::config::{WireFormat, is_reserved_topic_event, pattern_prefix};
use crate::model::MAX_NAME;

pub(super) fn any(key: &str, name: &str) -> Checked {
    require!(!name.is_empty(), key, "a name cannot be empty");
    require!(name.len() <= MAX_NAME, key, "a name of {} bytes is too long; use at most {MAX_NAME}", name.len());
    require!(
        name.trim() == name && !name.contains(char::is_control),
        key,
        "{name:?} has a control character, or a space at one end; remove it"
    );
    Ok(())
}

pub(super) fn namespace(key: &str, path: &str) -> Checked {
    any(key, path)?;
    require!(path.starts_with('/'), key, "a namespace starts with a slash; write {:?}", format!("/{path}"));
    // A comma ends the namespace in a packet, and clients cut their URL at the other two.
    require!(!path.contains([',', '?', '#']), key, "no client can ask for {path:?}; remove the comma, ? or #");
    Ok(())
}

pub(super) fn topic(key: &str, topic: &str, wire_format: WireFormat) -> Checked {
    any(key, topic)?;
    require!(
        !pattern_prefix(topic).unwrap_or(topic).contains(['*', '{', '}']),
        key,
        "{topic:?} is not a pattern; a pattern has one * or {{principal}}, at its end"
    );
    require!(!topic.contains(", "), key, "{topic:?} would be one topic; write several as a list, such as [bid, ask]");
    require!(
        wire_format != WireFormat::TopicEvent || !is_reserved_topic_event(topic),
        key,
        "under TOPIC_EVENT a topic is an event, and the event {topic:?} has another meaning; rename the topic"
    );
    Ok(())
}
