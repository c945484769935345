//! What a client has asked for, kept so that it can ask again after a reconnect.

use std::collections::VecDeque;
use std::fmt;

use super::Gap;

/// How many gaps of a topic are remembered in order to recognise their repeats.
const REMEMBERED_GAPS: usize = 1024;

/// A topic to subscribe to, with its options. A topic's name alone converts into one.
#[derive(Clone)]
pub struct Subscription {
    pub(super) topic: String,
    pub(super) window: Option<u32>,
    pub(super) consumer: Option<String>,
    pub(super) token: Option<String>,
}

impl Subscription {
    /// A subscription with no options.
    pub fn new(topic: impl Into<String>) -> Subscription {
        Subscription { topic: topic.into(), window: None, consumer: None, token: None }
    }

    /// Lets the server send at most this many messages ahead of [`done`](super::Message::done).
    pub fn window(self, messages: u32) -> Subscription {
        Subscription { window: Some(messages), ..self }
    }

    /// Names the lane, so that it outlives this client and another can take it up. A durable topic needs this.
    pub fn consumer(self, name: impl Into<String>) -> Subscription {
        Subscription { consumer: Some(name.into()), ..self }
    }

    /// A token for this topic, in place of the connection's.
    pub fn token(self, token: impl Into<String>) -> Subscription {
        Subscription { token: Some(token.into()), ..self }
    }
}

impl<T: AsRef<str>> From<T> for Subscription {
    fn from(topic: T) -> Subscription {
        Subscription::new(topic.as_ref())
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Subscription");
        fields.field("topic", &self.topic).field("window", &self.window).field("consumer", &self.consumer);
        fields.finish_non_exhaustive()
    }
}

/// The server's answer to a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[non_exhaustive]
pub struct Subscribed {
    /// Whether the lane existed already.
    pub resumed: bool,
    /// The window in force, which the topic's policy may have lowered.
    pub window: Option<u32>,
}

/// The client's record of one lane.
pub(super) struct Lane {
    pub subscription: Subscription,
    pub paused: bool,
    /// The first position and the count of recent gaps.
    gaps: VecDeque<(u64, u64)>,
    renewal: Renewal,
}

/// Whether `resumed` can be believed.
#[derive(Clone, Copy, PartialEq)]
enum Renewal {
    Safe,
    /// A subscription that may have made a new lane has no answer yet.
    Asked,
    /// Its answer was lost, so the next one may be resuming that new lane.
    Doubtful,
}

impl Lane {
    pub fn new(subscription: Subscription) -> Lane {
        Lane { subscription, paused: false, gaps: VecDeque::new(), renewal: Renewal::Safe }
    }

    /// The part of a gap that has not been reported. A repeat may have grown by merging with later losses.
    pub fn news(&mut self, gap: Gap) -> Option<Gap> {
        let (Some(seq), Some(count)) = (gap.seq, gap.count) else { return Some(gap) };
        if let Some((_, known)) = self.gaps.iter_mut().find(|(first, _)| *first == seq) {
            let more = count.checked_sub(*known).filter(|more| *more > 0)?;
            *known = count;
            return Some(Gap { count: Some(more), seq: None, ..gap });
        }
        if self.gaps.len() == REMEMBERED_GAPS {
            self.gaps.pop_front();
        }
        self.gaps.push_back((seq, count));
        Some(gap)
    }

    pub fn begin_renewal(&mut self, recovered: bool) {
        self.renewal = match self.renewal {
            Renewal::Safe if recovered => Renewal::Safe,
            Renewal::Safe => Renewal::Asked,
            Renewal::Asked | Renewal::Doubtful => Renewal::Doubtful,
        };
    }

    /// Takes the server's answer, and tells whether the lane is surely the one that the client had.
    pub fn end_renewal(&mut self, resumed: bool) -> bool {
        let survived = std::mem::replace(&mut self.renewal, Renewal::Safe) != Renewal::Doubtful && resumed;
        if !survived {
            // A new lane's positions may repeat the old one's.
            self.gaps.clear();
        }
        survived
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GapReason;

    #[test]
    fn a_lane_that_an_unanswered_renewal_may_have_made_is_not_believed() {
        let mut lane = Lane::new("t".into());
        let mut survives = |sessions_recovered: &[bool], resumed| {
            sessions_recovered.iter().for_each(|recovered| lane.begin_renewal(*recovered));
            lane.end_renewal(resumed)
        };
        assert!(survives(&[true, true], true) && survives(&[true, false], true));
        assert!(!survives(&[false], false) && !survives(&[false, true], true));
        assert!(survives(&[true], true));
    }

    #[test]
    fn a_repeated_gap_is_counted_once() {
        let mut lane = Lane::new("t".into());
        let mut news = |seq, count| {
            let gap = Gap { topic: "t".into(), count, reason: GapReason::Rejected, seq: Some(seq) };
            lane.news(gap).map(|gap| gap.count)
        };
        assert_eq!(news(5, Some(3)), Some(Some(3)));
        assert_eq!(news(20, Some(1)), Some(Some(1)));
        assert_eq!(news(5, Some(3)), None);
        assert_eq!(news(20, Some(4)), Some(Some(3)));
        assert_eq!(news(20, Some(4)), None);
        assert_eq!(news(20, None), Some(None));
    }
}
