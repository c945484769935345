//! The events that the server itself answers.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Engine;
use super::dispatch::Halt;
use super::subscribe::Subscribe;
use crate::model::{ControlAction, ErrorCode, MAX_NAME};
use crate::protocol::request::{Fields, Verb};

#[derive(Clone, Copy, Serialize)]
struct Controlled<'a> {
    topic: Option<&'a str>,
    action: ControlAction,
    window: Option<u32>,
    paused: bool,
}

impl Engine {
    pub(super) fn handle_request(
        &mut self,
        key: usize,
        verb: Verb,
        fields: &Fields,
        callback: Option<u64>,
        text: &str,
        attachments: &[Vec<u8>],
    ) -> Result<(), Halt> {
        let malformed = || Halt::malformed(verb);
        let topic = || fields.topic.as_deref().ok_or_else(malformed);
        let window = || fields.window.map(|size| window_size(size).ok_or_else(malformed)).transpose();
        match verb {
            Verb::Ack => self.handle_ack(key, fields, callback, text)?,
            Verb::Publish => {
                let payload = fields.payload.ok_or_else(malformed)?;
                self.publish_for_client(key, topic()?, payload.get(), fields, attachments, callback)?;
            }
            Verb::Subscribe => {
                let (token, consumer) = (fields.token.as_deref(), fields.consumer.as_deref());
                if consumer.is_some_and(|name| !(1..=MAX_NAME).contains(&name.len())) {
                    return Err(malformed());
                }
                self.subscribe(key, Subscribe { topic: topic()?, token, window: window()?, consumer }, callback)?;
            }
            Verb::Unsubscribe => {
                let topic = topic().ok().filter(|topic| topic.len() <= MAX_NAME).ok_or_else(malformed)?;
                self.unsubscribe(key, topic)?;
                self.answer(key, "unsubscribed", &json!({ "topic": topic }), callback);
            }
            Verb::Control => {
                let window = window()?;
                let action = fields.action.filter(|action| *action != ControlAction::Window || window.is_some());
                self.control(key, fields.topic.as_deref(), action.ok_or_else(malformed)?, window, callback)?;
            }
            Verb::Authenticate => self.authenticate(key, fields.token.as_deref().ok_or_else(malformed)?, callback)?,
            Verb::QueueControl => {
                let id = fields.control_id.ok_or_else(malformed)?;
                let success = queue_action(fields).is_some_and(|(action, size)| self.control_queue(key, action, size));
                self.answer(key, "control", &json!({ "control_id": id, "success": success }), callback);
            }
            Verb::QueueRetransmit => drop(self.control_queue(key, ControlAction::Retransmit, None)),
        }
        Ok(())
    }

    fn control(
        &mut self,
        key: usize,
        topic: Option<&str>,
        action: ControlAction,
        window: Option<u32>,
        callback: Option<u64>,
    ) -> Result<(), Halt> {
        let client = &self.clients[key];
        let indexes = match topic.map(|topic| client.position(topic)) {
            Some(Ok(index)) => self.proven_lane(key, index).map(|_| index..index + 1)?,
            Some(Err(_)) => {
                return Err(Halt::refuse(ErrorCode::NotSubscribed, "the client has no lane for this topic"));
            }
            None => 0..client.lanes.len(),
        };
        let (mut answer, mut answered) =
            (Controlled { topic, action, window, paused: action == ControlAction::Pause }, false);
        for index in indexes {
            let Ok(lane) = self.proven_lane(key, index) else { continue };
            self.delivery.control(lane, action, window);
            (answer.window, answer.paused) = self.delivery.flow(lane);
            let name = self.clients[key].lanes[index].topic.clone();
            self.answer(key, "control", &Controlled { topic: Some(&name), ..answer }, None);
            answered = true;
        }
        if !answered {
            self.answer(key, "control", &answer, None);
        }
        self.answer_callback(key, &answer, callback);
        Ok(())
    }

    /// Controls a `SOCKET_IO_QUEUE` client's one lane, and tells whether that could be done.
    fn control_queue(&mut self, key: usize, action: ControlAction, size: Option<u32>) -> bool {
        let Some(held) = self.clients[key].lanes.first() else { return false };
        let limit = self.routes.families[held.family].policy.max_queued_messages_per_client;
        let Some(lane) = self.proven_lane(key, 0).ok().filter(|_| size.is_none_or(|size| size <= limit)) else {
            return false;
        };
        if action == ControlAction::Retransmit {
            self.forget_queue_callbacks(key, u64::MAX);
        }
        self.delivery.control(lane, action, size);
        true
    }
}

fn window_size(size: u64) -> Option<u32> {
    (size > 0).then(|| size.try_into().unwrap_or(u32::MAX))
}

fn queue_action(fields: &Fields) -> Option<(ControlAction, Option<u32>)> {
    #[derive(Deserialize)]
    struct Parameters {
        size: u64,
    }
    Some(match fields.control? {
        1 => {
            let Parameters { size } = serde_json::from_str(fields.control_parameters?.get()).ok()?;
            (ControlAction::Window, Some(window_size(size)?))
        }
        2 => (ControlAction::Pause, None),
        3 => (ControlAction::Resume, None),
        4 => (ControlAction::Retransmit, None),
        _ => return None,
    })
}
