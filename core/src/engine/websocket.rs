//! A session's WebSocket, and the upgrade to it from polling.

use super::Engine;
use super::connection::State;
use crate::model::{DisconnectReason, Time};
use crate::protocol::engineio::{self, Carrier, Framing, Incoming};
use crate::protocol::http::{Head, Refusal, Responder};
use crate::protocol::websocket::{self, Closing, Message};

const UPGRADE_TIMEOUT_MS: u64 = 10_000;
/// How much a connection's messages may inflate to before the others get their turn.
const INFLATE_BUDGET: usize = 1 << 20;
const MAX_UNWRITTEN_PONGS: u16 = 256;

/// A WebSocket that a polling session is trying. Until the client commits to it, all data stays on polling, so an
/// upgrade that fails half-way loses nothing.
#[derive(Debug)]
pub(super) struct Upgrade {
    pub connection: usize,
    carrier: Carrier,
    /// Once probed, the client waits for its poll to end: when to answer one even with nothing to carry.
    pub nudge_at: Option<Time>,
}

impl Engine {
    /// Handles the whole frames at the front of `input`, and tells their length if there were any.
    pub(super) fn read_frames(&mut self, key: usize, session: usize, input: &mut [u8]) -> Option<usize> {
        let (mut used, mut handled, limit) = (0, 0, self.spec.max_frame_payload_length);
        let budget = input.len() + INFLATE_BUDGET;
        while used < input.len() && matches!(self.connections[key].state, State::Socket { .. }) {
            // An upgrade goes on, since nothing would release its connection and it is what lets replies flow.
            if self.sessions[session].connection == Some(key) && self.must_hold(key, session) {
                break;
            }
            let connection = &mut self.connections[key];
            if handled > budget || connection.pongs > MAX_UNWRITTEN_PONGS {
                connection.held = true;
                self.runnable.extend((handled > budget).then_some(key));
                break;
            }
            let State::Socket { reader, .. } = &mut connection.state else { break };
            let result = match reader.read(&mut input[used..], limit) {
                Ok(None) => break,
                Ok(Some((length, message))) => {
                    used += length;
                    handled += message.len();
                    if self.continue_acks(if let Message::Text(text) = &message { Some(text) } else { None }) {
                        continue;
                    }
                    self.handle_message(key, session, message)
                }
                Err(closing) => {
                    self.end_acks();
                    Err(closing)
                }
            };
            match result {
                Ok(()) => {}
                Err(closing) if self.sessions[session].connection == Some(key) => self.break_off(session, closing),
                Err(closing) => self.abandon_upgrade(session, closing),
            }
        }
        let closed = !matches!(self.connections[key].state, State::Socket { .. });
        (used > 0 || closed).then_some(used)
    }

    pub(super) fn begin_upgrade(
        &mut self,
        key: usize,
        session: usize,
        head: &Head,
        responder: &mut Responder,
    ) -> Result<(), Refusal> {
        if self.sessions[session].upgrade.is_some() || self.sessions[session].ending.is_some() {
            return self.turn_away_websocket(key, head, responder);
        }
        let carrier = self.accept_websocket(key, session, head, responder)?;
        self.sessions[session].upgrade = Some(Box::new(Upgrade { connection: key, carrier, nudge_at: None }));
        self.set_deadline(key, Some(self.now.after_ms(UPGRADE_TIMEOUT_MS)));
        self.sessions[session].post.into_iter().for_each(|post| self.release(post));
        Ok(())
    }

    /// The protocol has a session's second WebSocket opened and then closed, rather than refused.
    pub(super) fn turn_away_websocket(
        &mut self,
        key: usize,
        head: &Head,
        responder: &mut Responder,
    ) -> Result<(), Refusal> {
        // It is closed before anything looks for its session.
        self.accept_websocket(key, usize::MAX, head, responder)?;
        self.close_websocket(key, Closing::protocol("the session has a WebSocket already, or is closing"));
        Ok(())
    }

    /// Gives up on an upgrade, if there is one. The session goes on polling.
    pub(super) fn abandon_upgrade(&mut self, session: usize, closing: Closing) {
        if let Some(upgrade) = self.sessions[session].upgrade.take() {
            self.close_websocket(upgrade.connection, closing);
            self.arm_session(session);
        }
    }

    pub(super) fn close_websocket(&mut self, key: usize, closing: Closing) {
        if matches!(self.connections[key].state, State::Socket { .. }) {
            self.send_frame(key, |frame| websocket::push_close(frame, closing));
            self.close_connection(key);
        }
    }

    fn handle_message(&mut self, key: usize, session: usize, message: Message) -> Result<(), Closing> {
        let upgrading = self.sessions[session].connection != Some(key);
        match message {
            Message::Text(text) if upgrading => return self.advance_upgrade(key, session, &text),
            Message::Binary(_) if upgrading => return Err(Closing::protocol("data came before the upgrade")),
            Message::Text(text) => return self.handle_packet(session, Incoming::Text(&text)),
            Message::Binary(bytes) => {
                let packet = self.sessions[session].framing.version.binary(&bytes).map_err(Closing::protocol)?;
                return self.handle_packet(session, packet);
            }
            Message::Ping(payload) => {
                self.connections[key].pongs += 1;
                self.send_frame(key, |frame| websocket::push_pong(frame, payload));
            }
            Message::Close(code) if upgrading => self.abandon_upgrade(session, Closing::new(code, "")),
            Message::Close(code) => {
                self.close_session(session, Closing::new(code, ""), DisconnectReason::TransportLost)
            }
            Message::Nothing => {}
        }
        Ok(())
    }

    fn advance_upgrade(&mut self, key: usize, session: usize, packet: &str) -> Result<(), Closing> {
        let state = &mut self.sessions[session];
        let Some(upgrade) = &mut state.upgrade else { return Ok(()) };
        let framing = Framing { carrier: upgrade.carrier, ..state.framing };
        match packet {
            engineio::PROBE if upgrade.nudge_at.is_none() => {
                upgrade.nudge_at = Some(self.now);
                self.send_frame(key, |frame| framing.push(frame, engineio::PROBE_REPLY, &[]));
                self.touch_session(session);
            }
            engineio::UPGRADE => {
                (state.upgrade, state.framing) = (None, framing);
                self.polling.remove(&state.id);
                self.upgraded.insert(state.id.clone());
                if let Some(poll) = state.connection.replace(key) {
                    self.dismiss_poll(poll, Some(Framing { carrier: Carrier::Polling, ..framing }));
                }
                self.set_deadline(key, None);
                self.touch(key);
                self.sessions[session].clients.clone().into_iter().for_each(|client| self.resume_lanes(client));
                self.end_upgrade_wait(session);
            }
            _ => return Err(Closing::protocol("data came before the upgrade")),
        }
        Ok(())
    }

    fn send_frame(&mut self, key: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let mut frame = Vec::new();
        write(&mut frame);
        self.connections[key].outbox.push(frame, &self.outbound);
        self.touch(key);
    }
}
