//! Pings and pongs, and a session's other deadlines.

use super::{Engine, Owner, Transport};
use crate::config::Spec;
use crate::delivery::LaneId;
use crate::model::{DisconnectReason, Time};
use crate::protocol::engineio::Version;
use crate::protocol::websocket::{Closing, code};
use crate::protocol::wire::Outgoing;

#[derive(Debug)]
pub(super) struct Heartbeat {
    /// Pings written, and pongs heard. A pong proves that all before its ping has arrived.
    pub pings: u64,
    pub pongs: u64,
    pub ping_due: bool,
    /// When the link last showed that it carries data, in either direction.
    pub moved: Time,
    /// Pings go on while one is unanswered, since nothing else keeps a slow client from giving up on us.
    next_ping: Time,
    /// Since when an answer has been owed.
    owed: Option<Time>,
    next_look: Time,
    /// Lanes that give up a message if the client proves to be alive, each with its client.
    probes: Vec<(usize, LaneId)>,
}

impl Heartbeat {
    pub fn new(now: Time, spec: &Spec) -> Heartbeat {
        let next_ping = now.after_ms(spec.ping_interval_ms);
        Heartbeat {
            pings: 0,
            pongs: 0,
            ping_due: false,
            moved: now,
            next_ping,
            owed: None,
            next_look: now,
            probes: vec![],
        }
    }

    pub fn deadline(&self, spec: &Spec) -> Option<Time> {
        self.owed.map(|since| since.max(self.moved).after_ms(spec.ping_timeout_ms))
    }
}

impl Engine {
    pub(super) fn hear_pong(&mut self, key: usize) {
        let heartbeat = &mut self.sessions[key].heartbeat;
        if heartbeat.pongs < heartbeat.pings {
            heartbeat.pongs += 1;
            heartbeat.owed.take_if(|_| heartbeat.pongs == heartbeat.pings && !heartbeat.ping_due);
            let pongs = heartbeat.pongs;
            self.confirm_probes(key, pongs);
        }
    }

    /// A 2.x client pings, and we answer. That shows it to be alive, but not what it has received.
    pub(super) fn hear_ping(&mut self, key: usize, data: &str) {
        let heartbeat = &mut self.sessions[key].heartbeat;
        (heartbeat.owed, heartbeat.next_ping) = (None, self.now.after_ms(self.spec.ping_interval_ms));
        self.reply(key, Outgoing::text(format!("3{data}")));
        self.confirm_probes(key, u64::MAX);
    }

    /// Finds out whether the client of a lane that has used up its retries is alive.
    pub(super) fn probe(&mut self, lane: LaneId) {
        let Some(client) = self.delivery.owner(lane) else { return };
        let Some(key) = self.clients[client].session else { return };
        let heartbeat = &mut self.sessions[key].heartbeat;
        if !heartbeat.probes.contains(&(client, lane)) {
            heartbeat.probes.push((client, lane));
        }
        self.delivery.probe(lane, heartbeat.pings + 1);
        if self.sessions[key].framing.version == Version::V4 {
            self.ping(key, self.now);
            self.arm_session(key);
        }
    }

    /// Sets a session's alarm to its nearest deadline.
    pub(super) fn arm_session(&mut self, key: usize) {
        let (session, spec) = (&mut self.sessions[key], &self.spec);
        let heartbeat = &session.heartbeat;
        let nearest = session.ending.or_else(|| {
            let upgrade = session.upgrade.as_deref();
            let deadlines = [
                Some(heartbeat.next_ping),
                heartbeat.deadline(spec).map(|deadline| deadline.min(heartbeat.next_look)),
                session.vacant.map(|since| since.after_ms(spec.connect_timeout_ms)),
                upgrade.and_then(|upgrade| upgrade.nudge_at).filter(|at| *at > self.now),
                session.backlog.as_ref().and_then(|backlog| backlog.deadline(upgrade.is_some())),
            ];
            deadlines.into_iter().flatten().min()
        });
        nearest.into_iter().for_each(|at| self.timers.arm(&mut session.alarm, Owner::Session(key), at));
    }

    pub(super) fn ring_session(&mut self, key: usize, transport: &mut impl Transport) {
        let (session, now) = (&mut self.sessions[key], self.now);
        self.timers.cancel(&mut session.alarm, Owner::Session(key));
        let heartbeat = &mut session.heartbeat;
        if heartbeat.owed.is_some() && heartbeat.next_look <= now {
            heartbeat.next_look = now.after_ms(self.spec.ping_timeout_ms.div_ceil(2));
            // While we hold its input for the disk's sake, the silence is ours.
            let held = session.throttled.is_some_and(|family| self.delivery.is_congested(family));
            if held || session.connection.is_some_and(|key| transport.is_moving(key)) {
                heartbeat.moved = now;
            }
        }
        let passed = |deadline: Option<Time>| deadline.is_some_and(|at| at <= now);
        let timeout = if let Some(ending) = session.ending {
            (ending <= now).then_some((DisconnectReason::TransportLost, ""))
        } else if passed(heartbeat.deadline(&self.spec)) {
            Some((DisconnectReason::PingTimeout, "no heartbeat came within pingTimeoutMs"))
        } else {
            let deadline = session.vacant.map(|since| since.after_ms(self.spec.connect_timeout_ms));
            passed(deadline)
                .then_some((DisconnectReason::ProtocolError, "no namespace was joined within connectTimeoutMs"))
        };
        if let Some((reason, text)) = timeout {
            session.replies.clear();
            return self.close_session(key, Closing::new(code::POLICY, text), reason);
        }
        if session.ending.is_none() && heartbeat.next_ping <= now {
            // An alarm rings a little late, which must not stretch the timeout. A longer delay is not the client's.
            let due = std::mem::replace(&mut heartbeat.next_ping, now.after_ms(self.spec.ping_interval_ms));
            self.ping(key, if now <= due.after_ms(self.spec.ping_timeout_ms / 10) { due } else { now });
        }
        self.touch_session(key);
        self.ring_backlog(key);
        if self.sessions.contains(key) {
            self.arm_session(key);
        }
    }

    /// Has a ping sent, or for a 2.x client, starts to wait for one.
    fn ping(&mut self, key: usize, since: Time) {
        let session = &mut self.sessions[key];
        let heartbeat = &mut session.heartbeat;
        heartbeat.ping_due = session.framing.version == Version::V4;
        if heartbeat.owed.is_none() {
            heartbeat.owed = Some(since);
            heartbeat.next_look = self.now.after_ms(self.spec.ping_timeout_ms / 4);
        }
        self.touch_session(key);
    }

    fn confirm_probes(&mut self, key: usize, pongs: u64) {
        let (clients, delivery) = (&self.clients, &mut self.delivery);
        self.sessions[key].heartbeat.probes.retain(|&(client, lane)| {
            clients.get(client).is_some_and(|client| client.session == Some(key))
                && delivery.confirm_alive(lane, client, pongs)
        });
    }
}
