//! The end of a lane, and telling the application each reliable message's fate.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::backlog::{Part, Stored};
use super::lane::Lane;
use super::spill::Reader;
use super::{Context, Delivery, LaneId, Outputs, Run};
use crate::model::{Batch, Content, LaneInfo, Notice, Page, Remains, StoreRequest};

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Fate {
    Acked,
    RetryExhausted,
    Closed,
}

/// An ended lane's stored messages, which are read only to name each one in an outcome.
#[derive(Debug)]
pub(super) struct Estate {
    pub family: usize,
    pub info: LaneInfo,
    pub address: Arc<str>,
    pub stored: VecDeque<Stored>,
}

impl Delivery {
    /// Ends a lane, and tells how many messages are lost with it.
    pub fn end(&mut self, id: LaneId) -> u64 {
        let Some(index) = self.lane(id).map(|lane| lane.topic) else { return 0 };
        // What was published while the lane lived is offered to it, and so is accounted for.
        self.seal_topic(index);
        self.let_go(id);
        let claim = self.next_serial();
        let Some((lost, estate)) = self.with_lane(id, |lane, context| lane.end(claim, context)) else { return 0 };
        let (lane, topic) = (self.lanes.remove(id.index as usize), &mut *self.topics[index]);
        topic.lanes.swap_remove(lane.slot);
        if let Some(moved) = topic.lanes.get(lane.slot) {
            self.lanes[moved.index as usize].slot = lane.slot;
        }
        if lane.cold.info.consumer.is_some() {
            topic.consumers.remove(&lane.cold.address);
            self.families[topic.family].consumers -= 1;
        }
        estate.into_iter().for_each(|estate| self.administer(claim, estate));
        self.release_topic(index);
        lost
    }

    /// Keeps stored messages for as long as the listener may read them, and reads them for their outcomes.
    pub(super) fn administer(&mut self, claim: u64, estate: Box<Estate>) {
        if self.out.notices.is_some() {
            self.claims.insert(claim, estate.stored.iter().map(|stored| stored.segment.clone()).collect());
        }
        if self.routes.families[estate.family].policy.outcome_topic.is_some() {
            self.read_estate(estate);
        }
    }

    /// Reports a page of an ended lane's messages, and reads on.
    pub(super) fn wind_up(&mut self, mut estate: Box<Estate>, page: Option<Page>) {
        let page = page.unwrap_or_default();
        for batch in &page.batches {
            self.out.report(estate.family, &estate.info, batch, 0..batch.len(), Fate::Closed);
        }
        estate.stored[0].advance(&page);
        if estate.stored[0].count == 0 || page.batches.is_empty() {
            estate.stored.pop_front();
        }
        self.read_estate(estate);
    }

    fn read_estate(&mut self, estate: Box<Estate>) {
        if let Some(span) = estate.stored.front().map(|stored| stored.span(&estate.address)) {
            let reader = self.next_serial();
            self.out.store.push(StoreRequest::Read { reader, span });
            self.readers.insert(reader, Reader::Ended(estate));
        }
    }

    pub(super) fn stage_outcomes(&mut self) {
        if self.out.outcomes.is_empty() {
            return;
        }
        let routes = self.routes.clone();
        self.journal.outcomes = true;
        for (source, json) in std::mem::take(&mut self.out.outcomes) {
            let source = &routes.families[source];
            let Some(topic) = &source.policy.outcome_topic else { continue };
            let Some(family) = routes.family(source.namespace, topic) else { continue };
            if let Err(error) = self.stage(family, topic, None, Content { json: &json, ..Content::default() }, false) {
                log::warn!("an outcome was not published to {topic:?}: {error}");
            }
        }
        self.journal.outcomes = false;
    }
}

impl Lane {
    fn end(&mut self, claim: u64, context: &mut Context) -> (u64, Option<Box<Estate>>) {
        context.out.timers.cancel(&mut self.cold.alarm, self.id);
        let mut lost = self.waiting();
        if context.family.durable {
            // They go back to the consumer, and are offered to its next lane.
            self.ledger.offered -= std::mem::take(&mut lost);
        }
        self.count_lost(lost, None, context);
        context.family.stats.ledger.add(self.ledger);
        let estate = (context.family.reliable && lost > 0).then(|| self.bequeath(lost, claim, context));
        context.out.notify(|| Notice::Unsubscribe(self.info()));
        (lost, estate.filter(|estate| !estate.stored.is_empty()))
    }

    fn bequeath(&self, count: u64, claim: u64, context: &mut Context) -> Box<Estate> {
        let (info, address) = (self.info(), self.cold.address.clone());
        let mut estate = Box::new(Estate { family: context.topic.family, info, address, stored: VecDeque::new() });
        let mut remains = Vec::new();
        let mut in_memory = |run: &Run| {
            context.report(&self.cold.info, run, Fate::Closed);
            Remains::Memory(run.batch().clone(), run.range())
        };
        remains
            .extend(self.window.iter().flat_map(|window| window.runs()).chain(self.queue.runs()).map(&mut in_memory));
        for part in self.backlog.iter().flat_map(|backlog| &backlog.parts) {
            match part {
                Part::Loaded(run) => remains.push(in_memory(run)),
                Part::Stored(stored) => {
                    remains.push(Remains::Stored(stored.span(&estate.address)));
                    estate.stored.push_back(stored.clone());
                }
                Part::Gap(_) => {}
            }
        }
        context.out.notify(|| Notice::Undelivered { lane: self.info(), count, remains, claim });
        estate
    }
}

impl Context<'_> {
    /// Publishes the fate of a run's messages, if their topic has an `outcomeTopic`.
    pub fn report(&mut self, lane: &LaneInfo, run: &Run, fate: Fate) {
        if self.policy.outcome_topic.is_some() {
            self.out.report(self.topic.family, lane, run.batch(), run.range(), fate);
        }
    }
}

impl Outputs {
    fn report(&mut self, family: usize, lane: &LaneInfo, batch: &Batch, range: Range<usize>, outcome: Fate) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Report<'a> {
            topic: &'a str,
            message_id: String,
            principal: Option<&'a str>,
            consumer: Option<&'a str>,
            outcome: Fate,
        }
        let (topic, principal, consumer) = (&*lane.topic, lane.principal.as_deref(), lane.consumer.as_deref());
        for message_id in range.map(|index| batch.id(index).to_string()) {
            let json = serde_json::to_string(&Report { topic, message_id, principal, consumer, outcome });
            self.outcomes.extend(json.map(|json| (family, json)));
        }
    }
}
