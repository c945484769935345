//! `POST /publish`.

use std::borrow::Cow;
use std::io::Read;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tiny_http::Request;

use super::offers_upgrade;
use super::reply::Reply;
use crate::model::{PublishError, Receipt};
use crate::server::{Handle, Message};

/// An unknown field is refused, since a misspelt `clientId` would send a private message to everyone.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "{namespace, topic, payload, key?, clientId?}")]
struct Entry<'a> {
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    topic: Cow<'a, str>,
    payload: &'a RawValue,
    key: Option<String>,
    client_id: Option<String>,
}

/// What became of one entry. A message that every lane refused has both parts.
#[derive(Serialize)]
struct Outcome {
    #[serde(skip)]
    status: u16,
    #[serde(flatten)]
    receipt: Option<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

#[derive(Serialize)]
struct Fault {
    code: &'static str,
    message: String,
}

pub(super) fn publish(handle: &Handle, request: &mut Request, wait: Duration) -> Result<Reply, Reply> {
    let body = read_body(request, handle.spec().max_http_content_length)?;
    let text =
        str::from_utf8(&body).map_err(|error| Reply::bad_request(format_args!("the body must be UTF-8: {error}")))?;
    let text = text.trim_start_matches('\u{feff}');
    let many = text.trim_start().starts_with('[');
    let entries = if many { serde_json::from_str(text) } else { serde_json::from_str(text).map(|one| vec![one]) };
    let entries: Vec<Entry<'_>> = entries.map_err(Reply::bad_request)?;

    let prepare = |(index, entry)| {
        let place = || if many { format!("entry {index}: ") } else { String::new() };
        Entry::into_message(entry, handle).map_err(|error| refusal(&place(), &error))
    };
    let messages = entries.into_iter().enumerate().map(prepare).collect::<Result<Vec<_>, _>>()?;
    let results = handle.publish_batch(&messages, wait).map_err(|error| refusal("", &error))?;

    let outcomes: Vec<Outcome> = results.into_iter().map(Outcome::from).collect();
    let status = outcomes.iter().map(|outcome| outcome.status).max_by_key(|status| (*status == 429, *status));
    Ok(match &outcomes[..] {
        [one] if !many => Reply::json(one.status, one),
        all => Reply::json(status.unwrap_or(200), &all),
    })
}

impl<'a> Entry<'a> {
    fn into_message(self, handle: &Handle) -> Result<Message<'a>, PublishError> {
        let mut message = Message::raw_json(self.namespace, self.topic, self.payload.get())?;
        if let Some(key) = self.key {
            message = message.key(key);
        }
        if let Some(client_id) = self.client_id {
            message = message.to(client_id);
        }
        handle.check(&message).map(|()| message)
    }
}

impl From<Result<Receipt, PublishError>> for Outcome {
    fn from(result: Result<Receipt, PublishError>) -> Outcome {
        match result {
            Ok(receipt) => Outcome { status: 200, receipt: Some(receipt), error: None },
            Err(error) => {
                let ((status, code), message) = (classify(&error), error.to_string());
                let receipt = if let PublishError::Refused(receipt) = error { Some(receipt) } else { None };
                Outcome { status, receipt, error: Some(Fault { code, message }) }
            }
        }
    }
}

fn refusal(place: &str, error: &PublishError) -> Reply {
    let (status, code) = classify(error);
    Reply::error(status, code, format_args!("{place}{error}"))
}

fn classify(error: &PublishError) -> (u16, &'static str) {
    match error {
        PublishError::Invalid(_) => (400, "BAD_REQUEST"),
        PublishError::UnknownTopic { .. } => (404, "UNKNOWN_TOPIC"),
        PublishError::NotSubscribed(_) => (404, "NOT_SUBSCRIBED"),
        PublishError::TooLarge { .. } => (413, "LIMIT_EXCEEDED"),
        PublishError::Refused(_) => (429, "PUBLISH_REJECTED"),
        PublishError::Limit(_) => (503, "LIMIT_EXCEEDED"),
        PublishError::Unavailable(_) | PublishError::Busy | PublishError::Stopped => (503, "UNAVAILABLE"),
    }
}

fn read_body(request: &mut Request, limit: usize) -> Result<Vec<u8>, Reply> {
    let too_large =
        || Reply::error(413, "LIMIT_EXCEEDED", format_args!("the body is larger than maxHttpContentLength ({limit})"));
    let declared = request.body_length();
    match declared {
        Some(length) if length > limit => return Err(too_large()),
        None if offers_upgrade(request) => {
            return Err(Reply::bad_request("an offer to upgrade needs a Content-Length"));
        }
        _ => {}
    }
    let mut body = Vec::new();
    let read = request.as_reader().take(declared.unwrap_or(limit.saturating_add(1)) as u64).read_to_end(&mut body);
    read.map_err(|error| Reply::bad_request(format_args!("cannot read the body: {error}")))?;
    if body.len() > limit { Err(too_large()) } else { Ok(body) }
}
