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
/// same lane, so it needs neither, and consecutive ones go to the lane together. Anything else that the connection
/// sends, or the end of its input, ends the run.
#[derive(Debug, Default)]
pub(super) struct LastAck {
    /// The lane, the id's epoch, and whether it was cumulative.
    meaning: Option<(LaneId, u64, bool)>,
    text: Vec<u8>,
    digits: Range<usize>,
    /// Positions that have been acknowledged, of which the lane has yet to hear.
    gathered: Range<u64>,
}

impl LastAck {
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
            self.delivery.acknowledge(lane, id, 1, cumulative);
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

    /// Handles an Engine.IO packet if it continues a run of acks, and tells whether it does. Otherwise the run ends.
    pub(super) fn continue_acks(&mut self, text: Option<&str>) -> bool {
        if self.last_ack.meaning.is_none() {
            return false;
        }
        let Some(seq) = text.and_then(|text| self.last_ack.position(text.as_bytes().strip_prefix(b"4")?)) else {
            self.end_acks();
            return false;
        };
        if seq != self.last_ack.gathered.end {
            self.pass_on_acks();
            self.last_ack.gathered = seq..seq;
        }
        self.last_ack.gathered.end += 1;
        true
    }

    pub(super) fn end_acks(&mut self) {
        self.pass_on_acks();
        self.last_ack.meaning = None;
    }

    fn pass_on_acks(&mut self) {
        let Range { start: seq, end } = std::mem::take(&mut self.last_ack.gathered);
        if let Some((lane, epoch, cumulative)) = self.last_ack.meaning.filter(|_| end > seq) {
            self.delivery.acknowledge(lane, MessageId { epoch, seq }, end - seq, cumulative);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LastAck;

    #[test]
    fn only_the_digits_of_the_id_may_differ() {
        let text = br#"2["ack",{"topic":"t7","messageId":"a1-9"}]"#;
        let last = LastAck { text: text.into(), digits: 38..39, ..LastAck::default() };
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
