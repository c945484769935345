//! What every message must pass before it is published, whoever publishes it.

use crate::config::{Routes, WireFormat};
use crate::model::{Content, MAX_NAME, PublishError};
use crate::protocol::json;

pub(crate) fn check_content(routes: &Routes, family: usize, content: Content) -> Result<(), PublishError> {
    let family = &routes.families[family];
    let (size, limit) = (content.size(), family.policy.max_queued_bytes_per_client);
    let invalid = |why: &str| PublishError::Invalid(why.into());
    if size > limit {
        Err(PublishError::TooLarge { size, limit })
    } else if content.key.is_some_and(|key| key.len() > MAX_NAME) {
        Err(invalid("the key is longer than 255 bytes, which is the limit"))
    } else if content.json == "null" && routes.namespaces[family.namespace].wire_format == WireFormat::SocketIoQueue {
        Err(invalid("clients of SOCKET_IO_QUEUE fail on a null payload"))
    } else {
        json::check_payload(content.json, content.attachments.len()).map_err(invalid)
    }
}
