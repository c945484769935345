//! The `ack` event, which a reliable topic gets once for every delivery.

use std::ops::Range;

use super::Engine;
use super::dispatch::Halt;
use crate::delivery::LaneId;
use crate::model::MessageId;
use crate::protocol::packet::{Kind, Packet};
use crate::protocol::request::{Fields, Verb};
use crate::protocol::wire::Outgoing;

/// The packet just handled, if it was an ack.
///
/// Acks come in runs that differ only in the digits that end the id. Such a packet would parse the same and find the
/// same lane, so it needs neither. Any other packet, or another connection's turn, ends the run.
#[derive(Debug, Default)]
pub(super) struct LastAck {
    /// The lane, the id's epoch, and whether it was cumulative.
    meaning: Option<(LaneId, u64, bool)>,
    text: Vec<u8>,
    digits: Range<usize>,
}

impl LastAck {
    pub fn forget(&mut self) {
        self.meaning = None;
    }

    /// `id` is a part of `text`, unless it had escapes.
    fn remember(&mut self, text: &str, id: &str, meaning: (LaneId, u64, bool)) {
        let end = id.as_bytes().last().and_then(|last| text.as_bytes().element_offset(last)).map(|last| last + 1);
        if let Some(end) = end {
            self.digits = end - id.bytes().rev().take_while(u8::is_ascii_digit).count()..end;
            text.as_bytes().clone_into(&mut self.text);
            self.meaning = Some(meaning);
        }
    }

    /// The position that `text` acknowledges, if that is all that it changes.
    fn position(&self, text: &[u8]) -> Option<u64> {
        let digits = text.strip_prefix(&self.text[..self.digits.start])?.strip_suffix(&self.text[self.digits.end..])?;
        let append = |seq: u64, byte: &u8| byte.is_ascii_digit().then(|| seq * 10 + u64::from(byte - b'0'));
        (1..20).contains(&digits.len()).then(|| digits.iter().try_fold(0, append))?
    }
}

impl Engine {
    /// Handles the ack whose whole packet is `text`.
    pub(super) fn handle_ack(
        &mut self,
        key: usize,
        fields: &Fields,
        callback: Option<u64>,
        text: &str,
    ) -> Result<(), Halt> {
        let (topic, name) =
            fields.topic.as_deref().zip(fields.message_id.as_deref()).ok_or(Halt::malformed(Verb::Ack))?;
        let lane = self.clients[key].position(topic).ok().and_then(|index| self.proven_lane(key, index).ok());
        if let Some((lane, id)) = lane.zip(MessageId::parse(name)) {
            let cumulative = fields.cumulative == Some(true);
            self.delivery.acknowledge(lane, id, cumulative);
            if callback.is_none() {
                self.last_ack.remember(text, name, (lane, id.epoch, cumulative));
            }
        }
        if callback.is_some() {
            let answer =
                |namespace: &str| Packet { id: callback, data: "[]", ..Packet::new(Kind::Ack, namespace) }.to_text();
            self.send(key, |namespace| Outgoing::text(answer(namespace)));
        }
        Ok(())
    }

    /// Handles a packet if it continues a run of acks, and tells whether it does.
    pub(super) fn continue_acks(&mut self, text: &str) -> bool {
        let Some((lane, epoch, cumulative)) = self.last_ack.meaning else { return false };
        match self.last_ack.position(text.as_bytes()) {
            Some(seq) => self.delivery.acknowledge(lane, MessageId { epoch, seq }, cumulative),
            None => self.last_ack.forget(),
        }
        self.last_ack.meaning.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::LastAck;

    #[test]
    fn only_the_digits_of_the_id_may_differ() {
        let text = br#"2["ack",{"topic":"t7","messageId":"a1-9"}]"#;
        let last = LastAck { meaning: None, text: text.into(), digits: 38..39 };
        let position = |topic: &str, id: &str| {
            last.position(format!(r#"2["ack",{{"topic":"{topic}","messageId":"{id}"}}]"#).as_bytes())
        };
        assert_eq!(position("t7", "a1-10"), Some(10));
        assert_eq!(position("t8", "a1-10"), None);
        assert_eq!(position("t7", "a2-10"), None);
        assert_eq!(position("t7", "a1-"), None);
        assert_eq!(position("t7", r#"a1-1","x":"2"#), None);
        assert_eq!(position("t7", "a1-99999999999999999999"), None);
    }
}
