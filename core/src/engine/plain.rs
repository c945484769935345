//! Plain Socket.IO events between clients and the application, and callbacks in both directions.

use super::dispatch::Halt;
use super::{Call, Callback, EmitKind, Engine};
use crate::config::is_reserved_event;
use crate::model::{Args, EmitError, ErrorCode, MAX_NAME, MessageId, Reply, Time};
use crate::protocol::json;
use crate::protocol::packet::{Kind, Packet};
use crate::protocol::wire::Outgoing;

/// A session with this much of the application's packets unsent takes no more.
const MAX_EVENT_BYTES: u64 = 4 << 20;
const MAX_CALLBACKS: usize = 1024;

/// What a client's answer to one of our callbacks is for.
#[derive(Debug)]
pub(super) enum Awaited {
    Application(Reply<Result<Args, EmitError>>, Time),
    /// It acknowledges this `SOCKET_IO_QUEUE` message and all before it.
    Queue(MessageId),
}

impl Awaited {
    pub fn abandon(self) {
        self.resolve(Err(EmitError::Away));
    }

    fn resolve(self, result: Result<Args, EmitError>) {
        if let Awaited::Application(reply, _) = self {
            let _ = reply.send(result);
        }
    }

    fn deadline(&self) -> Option<Time> {
        if let Awaited::Application(_, deadline) = self { Some(*deadline) } else { None }
    }
}

impl Engine {
    pub(super) fn handle_plain(
        &mut self,
        key: usize,
        name: &str,
        packet: Packet,
        attachments: &mut Vec<Vec<u8>>,
    ) -> Result<(), Halt> {
        let client = &self.clients[key];
        if !client.admitted {
            return Err(Halt::refuse(ErrorCode::AuthRejected, "this namespace needs a token"));
        }
        if name.len() > MAX_NAME {
            return Err(Halt::refuse(
                ErrorCode::LimitExceeded,
                "the event's name is longer than 255 bytes, which is the limit",
            ));
        }
        let args = read_args(packet.data, 1, attachments)?;
        let callback = packet.id.map(|id| Callback { link: client.link, id });
        match self.host.call(&client.info, Call::Event { name: name.into(), args, callback }) {
            Ok(true) => {}
            // Socket.IO ignores an event that nobody listens for, but a callback should not hang.
            Ok(false) => self.refuse_callback(key, ErrorCode::BadRequest, "this event has no handler", packet.id),
            Err(_) => return Err(Halt::refuse(ErrorCode::LimitExceeded, "the handlers' queue is full")),
        }
        Ok(())
    }

    /// Takes a client's answer to a callback. One that nobody waits for is stale, and is ignored.
    pub(super) fn handle_answer(
        &mut self,
        key: usize,
        packet: Packet,
        attachments: &mut Vec<Vec<u8>>,
    ) -> Result<(), Halt> {
        let id = packet.id.ok_or(Halt::protocol("an ACK packet needs an id"))?;
        let args = match read_args(packet.data, 0, attachments) {
            Err(Halt::Close(closing)) => return Err(Halt::Close(closing)),
            args => args.map_err(|_| {
                EmitError::Invalid("the client's answer is past a limit on nesting or attachments".into())
            }),
        };
        let client = &mut self.clients[key];
        match (client.callbacks.remove(&id), client.lanes.first()) {
            (Some(Awaited::Queue(message)), Some(held)) => {
                self.delivery.acknowledge(held.lane, message, 1, true);
                self.forget_queue_callbacks(key, id);
            }
            (awaited, _) => awaited.into_iter().for_each(|awaited| awaited.resolve(args.clone())),
        }
        Ok(())
    }

    pub(super) fn forget_queue_callbacks(&mut self, key: usize, before: u64) {
        let queued =
            self.clients[key].callbacks.extract_if(..before, |_, awaited| matches!(awaited, Awaited::Queue(_)));
        queued.for_each(drop);
    }

    pub(super) fn emit(&mut self, client: &str, args: Args, kind: EmitKind, reply: Reply<Result<Args, EmitError>>) {
        match (self.queue_event(client, args, &kind), kind) {
            (Ok((key, Some(id))), EmitKind::Request(_, timeout)) => {
                let deadline = self.now.after(timeout);
                self.clients[key].callbacks.insert(id, Awaited::Application(reply, deadline));
                self.arm_client(key, Some(deadline));
            }
            (result, _) => drop(reply.send(result.map(|_| Args::new()))),
        }
    }

    pub(super) fn expire_callbacks(&mut self, key: usize) {
        let (callbacks, now) = (&mut self.clients[key].callbacks, self.now);
        let late = callbacks.extract_if(.., |_, awaited| awaited.deadline().is_some_and(|at| at <= now));
        late.for_each(|(_, awaited)| awaited.resolve(Err(EmitError::Timeout)));
        let next = callbacks.values().filter_map(Awaited::deadline).min();
        self.arm_client(key, next);
    }

    /// Queues the application's packet, and tells its client and its id.
    fn queue_event(&mut self, client: &str, args: Args, kind: &EmitKind) -> Result<(usize, Option<u64>), EmitError> {
        let (name, id) = match kind {
            EmitKind::Event(name) => (Some(name.as_str()), None),
            EmitKind::Request(name, _) => (Some(name.as_str()), Some(self.next_serial())),
            EmitKind::Answer(callback) => (None, Some(callback.id)),
        };
        let array = write_args(name, &args).map_err(|why| EmitError::Invalid(why.into()))?;
        let key = *self.clients_by_id.get(client).ok_or(EmitError::Away)?;
        let client = &self.clients[key];
        let current = !matches!(kind, EmitKind::Answer(callback) if callback.link != client.link);
        let session = client.session.filter(|_| client.admitted && current).ok_or(EmitError::Away)?;
        let (events, asks) = (&mut self.sessions[session].events, matches!(kind, EmitKind::Request(..)));
        if events.bytes() >= MAX_EVENT_BYTES || (asks && client.callbacks.len() >= MAX_CALLBACKS) {
            return Err(EmitError::Full);
        }
        let head = Packet::new(if name.is_some() { Kind::Event } else { Kind::Ack }, &client.spelling);
        events.push(Outgoing::plain(Packet { id, ..head }, &array, args));
        self.touch_session(session);
        Ok((key, id))
    }
}

fn read_args(array: &str, skip: usize, attachments: &mut Vec<Vec<u8>>) -> Result<Args, Halt> {
    let count = attachments.len();
    let args = Args::from_array(array, skip, std::mem::take(attachments));
    let args = args.map_err(|_| Halt::protocol("a packet's arguments must be a JSON array"))?;
    json::check_arguments(array, count).map_err(|why| Halt::refuse(ErrorCode::LimitExceeded, why))?;
    Ok(args)
}

/// The packet's array, unless stock clients would fail on it.
fn write_args(event: Option<&str>, args: &Args) -> Result<String, &'static str> {
    if event.is_some_and(is_reserved_event) {
        return Err("Socket.IO reserves this event name");
    }
    if event.is_some_and(|name| name.len() > MAX_NAME) {
        return Err("the event's name is longer than 255 bytes, which is the limit");
    }
    if args.len() > json::MAX_ARGUMENTS {
        return Err("more than 99 arguments, which is the limit");
    }
    let mut array = String::new();
    args.write_array(event, &mut array);
    json::check_arguments(&array, args.attachments().len()).map(|()| array)
}
