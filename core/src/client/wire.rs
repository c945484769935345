//! The JSON of the events that a client sends and receives.

use std::sync::Weak;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use serde_json::value::RawValue;

use super::line::Line;
use super::{Callback, Error, Event, Message, PlainEvent, Refusal, Subscription};
use crate::protocol::json::{check_arguments, check_payload};
use crate::{Args, ControlAction, Payload};

/// The body of the server's CONNECT.
#[derive(Deserialize)]
pub(super) struct Welcome {
    pub sid: String,
    pub pid: Option<String>,
}

/// Events that repeat what a request's callback gets.
const CONFIRMATIONS: [&str; 4] = ["subscribed", "unsubscribed", "control", "authenticated"];

pub(super) fn hello(token: Option<&str>, pid: Option<&str>) -> String {
    let fields = [("token", token), ("pid", pid)].into_iter();
    serde_json::Value::from_iter(fields.filter_map(|(name, value)| Some((name, value?)))).to_string()
}

pub(super) fn subscribe(subscription: &Subscription) -> String {
    let Subscription { topic, window, consumer, token } = subscription;
    json!(["subscribe", { "topic": topic, "window": window, "consumer": consumer, "token": token }]).to_string()
}

pub(super) fn control(topic: &str, action: ControlAction, window: Option<u32>) -> String {
    json!(["control", { "topic": topic, "action": action, "window": window }]).to_string()
}

pub(super) fn publish(topic: &str, key: Option<&str>, payload: &Payload) -> Result<String, Error> {
    let json = serde_json::from_str::<&RawValue>(&payload.json)?;
    check_payload(json.get(), payload.attachments.len()).map_err(|why| Error::Invalid(why.into()))?;
    Ok(format!(r#"["publish",{{"topic":{},"key":{},"payload":{json}}}]"#, json!(topic), json!(key)))
}

/// The array of an event, or of a callback's answer.
pub(super) fn arguments(event: Option<&str>, args: &Args) -> Result<String, Error> {
    let mut json = String::new();
    args.write_array(event, &mut json);
    check_arguments(&json, args.attachments().len()).map_err(|why| Error::Invalid(why.into()))?;
    Ok(json)
}

/// Reads the answer to a request.
pub(super) fn answer<T: DeserializeOwned>(args: &Args) -> Result<T, Error> {
    args.parse(0).map_err(|error| Error::Io(error.into()))
}

/// Reads a callback's arguments as `{error}`.
pub(super) fn refusal(args: &Args) -> Option<Refusal> {
    #[derive(Deserialize)]
    struct Failure {
        error: Refusal,
    }
    args.parse(0).ok().map(|Failure { error }| error)
}

/// Reads the body of a CONNECT_ERROR.
pub(super) fn connect_error(json: &str) -> Refusal {
    let body: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    let message = body["message"].as_str().unwrap_or(json).to_owned();
    Refusal { message, ..Refusal::deserialize(&body["data"]).unwrap_or_default() }
}

/// Reads an event's array. A confirmation gives nothing.
pub(super) fn event(
    array: &str,
    id: Option<u64>,
    attachments: Vec<Vec<u8>>,
    line: Weak<Line>,
) -> Result<Option<Event>, serde_json::Error> {
    if array.starts_with(r#"["topic-message","#)
        && let Ok((IgnoredAny, Envelope { metadata, payload })) = serde_json::from_str(array)
    {
        let Metadata { topic, message_id: id, seq, key, from, ack_required } = metadata;
        let payload = Payload { json: payload.get().to_owned(), attachments };
        return Ok(Some(Event::Message(Message { topic, id, seq, key, from, ack_required, payload, line })));
    }
    let name: String = Args::from_array(array, 0, Vec::new())?.parse(0)?;
    let args = Args::from_array(array, 1, attachments)?;
    let known = match name.as_str() {
        "gap" => args.parse(0).ok().map(Event::Gap),
        "error" => args.parse(0).ok().filter(|refusal: &Refusal| refusal.code.is_some()).map(Event::Error),
        name if CONFIRMATIONS.contains(&name) && id.is_none() => return Ok(None),
        _ => None,
    };
    let callback = id.map(|id| Callback { id, line });
    Ok(known.or(Some(Event::Plain(PlainEvent { name, args, callback }))))
}

#[derive(Deserialize)]
struct Envelope<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    topic: String,
    message_id: String,
    seq: u64,
    key: Option<String>,
    from: Option<String>,
    ack_required: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorCode, GapReason};

    #[test]
    fn a_gap_or_an_error_of_a_newer_server_is_still_one() {
        let read = |array| event(array, None, Vec::new(), Weak::new()).unwrap().unwrap();
        let gap = read(r#"["gap",{"topic":"t","count":2,"reason":"NEW","seq":1}]"#);
        assert!(matches!(gap, Event::Gap(gap) if gap.reason == GapReason::Unknown));
        let error = read(r#"["error",{"code":"NEW","message":"m"}]"#);
        assert!(matches!(error, Event::Error(error) if error.code == Some(ErrorCode::Unknown)));
    }
}
