//! Filling a connection's outbox from its session: heartbeats and replies first, then lanes and events in turn.

use std::collections::BTreeMap;

use serde::Serialize;

use super::connection::State;
use super::plain::Awaited;
use super::session::PacketQueue;
use super::{Engine, Outbox};
use crate::config::WireFormat;
use crate::delivery::{Gap, Offer, Sink};
use crate::model::{Encoded, GapReason, Meter};
use crate::protocol::engineio::{self, Framing};
use crate::protocol::wire::{self, Outgoing, Style};

/// A lane's turn, where others wait for theirs.
const QUANTUM: Budget = Budget { bytes: 16 << 10, packets: 4 };
/// How often a poll gets a noop while its session upgrades.
const NUDGE_MS: u64 = 100;

#[derive(Clone, Copy, Debug)]
struct Budget {
    bytes: usize,
    packets: usize,
}

struct Writer<'a> {
    outbox: &'a mut Outbox,
    framing: Framing,
    meter: &'a Meter,
    /// Framed packets of this connection alone, not yet in the outbox.
    own: Vec<u8>,
    left: Budget,
    /// What the present lane or queue has left of its turn.
    turn: Budget,
    taken: usize,
}

struct LaneWriter<'a, 'b> {
    writer: &'a mut Writer<'b>,
    namespace: &'a str,
    spelling: &'a str,
    format: WireFormat,
    heartbeats: (u64, u64),
    callbacks: &'a mut BTreeMap<u64, Awaited>,
    serial: &'a mut u64,
    ack_required: bool,
}

impl Engine {
    /// Gives a connection about `bytes` of what its session has, and tells whether the session has more for it.
    pub(super) fn fill(&mut self, key: usize, bytes: usize) -> bool {
        let connection = &mut self.connections[key];
        let (State::Socket { session: session_key, .. } | State::Poll { session: session_key, .. }) = connection.state
        else {
            return false;
        };
        let session = &mut self.sessions[session_key];
        if session.connection != Some(key) {
            return false;
        }
        let (polling, framing, meter) = (session.is_polling(), session.framing, &self.outbound);
        let left = Budget { bytes, packets: if polling { self.spec.max_packets_per_poll } else { usize::MAX } };
        let outbox = &mut connection.outbox;
        let mut writer = Writer { outbox, framing, meter, own: Vec::new(), left, turn: left, taken: 0 };

        let pinged = session.heartbeat.ping_due;
        if pinged {
            writer.push(engineio::PING, &[]);
            (session.heartbeat.ping_due, session.heartbeat.pings) = (false, session.heartbeat.pings + 1);
        }
        writer.drain(&mut session.replies);
        while session.replies.is_empty() && !(session.ready.is_empty() && session.events.is_empty()) {
            let (before, shared) = (writer.taken, session.ready.len() + usize::from(!session.events.is_empty()) > 1);
            writer.begin_turn(shared);
            // A turn with no room must not count, or large messages would keep the events waiting for ever.
            if !writer.has_room(1) {
                break;
            }
            if session.ready.is_empty() || !std::mem::replace(&mut session.events_had_turn, true) {
                writer.drain(&mut session.events);
                if !session.ready.is_empty() || writer.taken > before {
                    continue;
                }
                break;
            }
            let Some((owner, lane)) = session.ready.pop_front() else { break };
            let Some(client) = self.clients.get_mut(owner).filter(|it| it.session == Some(session_key)) else {
                continue;
            };
            let mut sink = LaneWriter {
                writer: &mut writer,
                namespace: &client.info.namespace,
                spelling: &client.spelling,
                format: self.routes.namespaces[client.namespace].wire_format,
                heartbeats: (session.heartbeat.pings, session.heartbeat.pongs),
                callbacks: &mut client.callbacks,
                serial: &mut self.serial,
                ack_required: false,
            };
            let more = self.delivery.take(lane, owner, &mut sink);
            session.unwritten.extend(sink.ack_required.then_some((owner, lane)));
            if more && writer.taken == before {
                session.ready.push_front((owner, lane));
                break;
            }
            session.ready.extend(more.then_some((owner, lane)));
            session.events_had_turn = false;
        }
        let more = !(session.replies.is_empty() && session.ready.is_empty() && session.events.is_empty());
        if !polling {
            writer.finish();
            return more;
        }

        session.carried_data = writer.taken > usize::from(pinged);
        let nudge =
            session.upgrade.as_mut().and_then(|upgrade| upgrade.nudge_at.as_mut()).filter(|at| **at <= self.now);
        let nudged = nudge.filter(|_| writer.taken == 0).map(|at| *at = self.now.after_ms(NUDGE_MS)).is_some();
        if nudged {
            writer.push(engineio::NOOP, &[]);
        }
        if writer.finish() > 0
            && let State::Poll { responder, .. } = &connection.state
        {
            connection.outbox.consume(framing.lead());
            connection.outbox.push_front(responder.head(200, connection.outbox.len()), meter);
            connection.state = State::Answering { session: session_key, keep_alive: responder.keep_alive };
        }
        if nudged {
            self.arm_session(session_key);
        }
        false
    }
}

impl Writer<'_> {
    fn begin_turn(&mut self, shared: bool) {
        self.turn = if shared { QUANTUM } else { self.left };
        if self.framing.carrier != engineio::Carrier::Polling {
            self.turn.packets = usize::MAX;
        }
    }

    /// Whether a message of this many packets may follow. The first always may, or it could never be sent.
    fn has_room(&self, packets: usize) -> bool {
        self.left.bytes.min(self.turn.bytes).min(self.turn.packets) > 0
            && (packets <= self.left.packets || self.taken == 0)
    }

    fn spend(&mut self, bytes: usize, packets: usize) {
        for budget in [&mut self.left, &mut self.turn] {
            *budget =
                Budget { bytes: budget.bytes.saturating_sub(bytes), packets: budget.packets.saturating_sub(packets) };
        }
        self.taken += packets;
    }

    fn push(&mut self, text: &str, attachments: &[Vec<u8>]) {
        let before = self.own.len();
        self.framing.push(&mut self.own, text, attachments);
        self.spend(self.own.len() - before, 1 + attachments.len());
    }

    fn drain(&mut self, queue: &mut PacketQueue) {
        while let Some(packet) = queue.pop_if(|packet| self.has_room(1 + packet.attachments.len())) {
            self.push(&packet.text, &packet.attachments);
        }
    }

    /// Moves all into the outbox, and tells how many packets were taken.
    fn finish(mut self) -> usize {
        self.flush_own();
        self.taken
    }

    fn flush_own(&mut self) {
        self.outbox.push(std::mem::take(&mut self.own), self.meter);
    }
}

impl Sink for LaneWriter<'_, '_> {
    fn messages(&mut self, offer: Offer) -> u32 {
        let Offer { topic, run, count, ack_required, .. } = offer;
        let (writer, batch, start) = (&mut *self.writer, run.batch(), run.range().start);
        let (end, packets) = (start + count as usize, |index| 1 + batch.get(index).attachments.len());
        if !writer.has_room(1) {
            return 0;
        }
        if self.format == WireFormat::SocketIoQueue {
            return self.queue_messages(&offer);
        }
        let (framing, bare) = (writer.framing, self.format == WireFormat::TopicEvent);
        let style = Style { framing, namespace: self.namespace, spelling: self.spelling, topic, bare, ack_required };
        let encoded = run.encoded(style.variant(), |batch, meter| {
            let (bytes, bounds) = style.encode(batch);
            Encoded::new(bytes, bounds, meter)
        });
        let (bounds, mut next) = (&encoded.bounds, start);
        if framing.carrier != engineio::Carrier::Polling
            && bounds[end - 1] - bounds[start] < writer.left.bytes.min(writer.turn.bytes)
        {
            writer.spend(bounds[end] - bounds[start], count as usize);
            next = end;
        }
        while next < end && writer.has_room(packets(next)) {
            writer.spend(bounds[next + 1] - bounds[next], packets(next));
            next += 1;
        }
        if next > start {
            let range = bounds[start]..bounds[next];
            writer.flush_own();
            writer.outbox.push_shared(encoded, range);
            self.ack_required |= ack_required;
        }
        (next - start) as u32
    }

    fn gap(&mut self, topic: &str, gap: Gap) -> bool {
        #[derive(Serialize)]
        struct Body<'a> {
            topic: &'a str,
            count: Option<u64>,
            reason: GapReason,
            seq: u64,
        }
        let room = self.writer.has_room(1);
        if room {
            let Gap { seq, count, reason } = gap;
            let body = Body { topic, count: (reason != GapReason::Reconnect).then_some(count), reason, seq };
            self.writer.push(&Outgoing::event(self.spelling, "gap", &body).text, &[]);
        }
        room
    }

    fn heartbeats(&self) -> (u64, u64) {
        self.heartbeats
    }
}

impl LaneWriter<'_, '_> {
    fn queue_messages(&mut self, offer: &Offer) -> u32 {
        let (batch, start) = (offer.run.batch(), offer.run.range().start);
        for offset in 0..offer.count {
            let index = start + offset as usize;
            let content = batch.get(index);
            if !self.writer.has_room(1 + content.attachments.len()) {
                return offset;
            }
            let callback = (offer.last && offset + 1 == offer.count).then(|| {
                *self.serial += 1;
                self.callbacks.insert(*self.serial, Awaited::Queue(batch.id(index)));
                *self.serial
            });
            let text = wire::queue_data(self.spelling, offer.ordinal + u64::from(offset), content, callback);
            self.writer.push(&text, content.attachments);
        }
        offer.count
    }
}
