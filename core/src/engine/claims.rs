//! Subscriptions that wait for the journal, and consumers that it takes away.

use super::Engine;
use super::subscribe::REPLACED;
use crate::delivery::LaneId;
use crate::model::ErrorCode;

/// A `subscribe` that is answered once its lane's claim is stored.
#[derive(Debug)]
pub(super) struct Unanswered {
    client: usize,
    link: u64,
    callback: Option<u64>,
}

/// A client that repeats its `subscribe` without end is not remembered without end.
const MAX_UNANSWERED: usize = 16;

impl Engine {
    /// Answers a `subscribe`, now or when the journal has the lane.
    pub(super) fn confirm(&mut self, key: usize, lane: LaneId, resumed: bool, callback: Option<u64>) {
        if !self.delivery.is_claiming(lane) {
            self.send_subscribed(key, lane, resumed, callback);
            return self.delivery.resume(lane);
        }
        let waiting = self.unanswered.entry(lane).or_default();
        waiting.push(Unanswered { client: key, link: self.clients[key].link, callback });
        if waiting.len() > MAX_UNANSWERED {
            let oldest = waiting.remove(0);
            self.refuse_unanswered(
                &oldest,
                ErrorCode::LimitExceeded,
                "16 later requests wait for the same subscription",
            );
        }
    }

    pub(super) fn hear_claims(&mut self) {
        for (lane, result) in std::mem::take(&mut self.delivery.out.claimed) {
            match result {
                Ok(resumed) => {
                    self.answer_unanswered(lane, resumed);
                    if let Some((key, info)) = self.delivery.owner(lane).zip(self.delivery.info(lane))
                        && let Ok(index) = self.clients[key].position(&info.topic)
                    {
                        self.resume_lane(key, index);
                    }
                }
                Err(why) => self.revoke(lane, ErrorCode::LimitExceeded, &why),
            }
        }
    }

    /// Answers those who wait for a lane, as its claim is stored or no longer matters.
    pub(super) fn answer_unanswered(&mut self, lane: LaneId, resumed: bool) {
        for request in self.unanswered.remove(&lane).unwrap_or_default() {
            if self.is_awaited(&request) && self.delivery.owner(lane) == Some(request.client) {
                self.send_subscribed(request.client, lane, resumed, request.callback);
            } else {
                self.refuse_unanswered(&request, ErrorCode::ConsumerReplaced, REPLACED);
            }
        }
    }

    /// Takes a lane from its client, which is told why, and ends it.
    pub(super) fn revoke(&mut self, lane: LaneId, code: ErrorCode, why: &str) {
        let Some(topic) = self.delivery.info(lane).map(|lane| lane.topic.clone()) else { return };
        self.evict_consumer(lane, &topic, code, why);
        for request in self.unanswered.remove(&lane).unwrap_or_default() {
            self.refuse_unanswered(&request, code, why);
        }
        self.end_lane(lane);
    }

    fn refuse_unanswered(&mut self, request: &Unanswered, code: ErrorCode, why: &str) {
        if self.is_awaited(request) {
            self.refuse_callback(request.client, code, why, request.callback);
        }
    }

    fn is_awaited(&self, request: &Unanswered) -> bool {
        self.clients.get(request.client).is_some_and(|client| client.link == request.link)
    }
}
