//! Judges what each lane's clients received against what was published for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::history::{History, Lane, Published, seq_of};
use super::wire::Packet;
use crate::config::{DeliveryMode, TopicPolicy};
use crate::model::{Ledger, OverflowAction, QueuedMessage};

/// What a run did to one lane.
pub(super) struct Circumstances {
    /// Its account, if it was connected when everything had come to rest.
    pub at_rest: Option<Ledger>,
    /// Its client never held a message back.
    pub never_behind: bool,
    /// Reads from the disk may have failed.
    pub damaged: bool,
}

/// The outcome that each reliable message must have had.
pub(super) type Fates = Vec<(u64, &'static str)>;

struct Judge<'a> {
    lane: &'a Lane,
    policy: &'a TopicPolicy,
    published: &'a BTreeMap<u64, Published>,
    reliable: bool,
    replaces: bool,
    received: BTreeSet<u64>,
    /// The count and reason of each gap, by its position.
    gaps: BTreeMap<u64, (u64, &'a str)>,
    /// The offered positions that a gap has announced.
    announced: BTreeSet<u64>,
    /// All offered positions up to this one are accounted for.
    reached: u64,
    /// From where a `RECONNECT` gap excuses what is missing before the next message.
    doubt: Option<u64>,
    reconnected: bool,
    /// The last position for each key, of broadcasts and of messages for this lane alone.
    newest: HashMap<(bool, &'a str), u64>,
}

pub(super) fn judge(history: &History, lane: &Lane, policy: &TopicPolicy, run: &Circumstances) -> Fates {
    let nothing = BTreeMap::new();
    let mut judge = Judge {
        lane,
        policy,
        published: history.topics.get(&lane.name).unwrap_or(&nothing),
        reliable: policy.delivery_mode == DeliveryMode::AtLeastOnce,
        replaces: policy.coalesce
            || matches!(policy.overflow_action, OverflowAction::Coalesce | OverflowAction::SnapshotOnly),
        received: BTreeSet::new(),
        gaps: BTreeMap::new(),
        announced: BTreeSet::new(),
        reached: 0,
        doubt: None,
        reconnected: false,
        newest: HashMap::new(),
    };
    for (_, packets) in &lane.channels {
        let mut copies = HashMap::new();
        for packet in packets {
            match packet.body["metadata"]["seq"].as_u64() {
                Some(seq) => judge.message(seq, packet, copies.entry(seq).or_default()),
                None => judge.gap(&packet.body, run),
            }
        }
    }
    if let Some(ledger) = run.at_rest {
        judge.at_rest(ledger);
    }
    if run.never_behind {
        assert!(lane.offered.iter().all(|seq| judge.received.contains(seq)), "a lane that kept up lost messages");
    }
    if judge.reliable { judge.fates(run) } else { Fates::new() }
}

/// Checks that each receipt counts the lanes that there were.
pub(super) fn check_receipts(history: &History) {
    for (name, published) in &history.topics {
        let lanes: Vec<_> = history.lanes.iter().filter(|lane| lane.name == *name).collect();
        for (seq, receipt) in published.iter().filter_map(|(seq, it)| Some((seq, it.receipt.as_ref()?))) {
            let offered = lanes.iter().filter(|lane| lane.offered.binary_search(seq).is_ok()).count();
            assert_eq!(receipt.admitted as usize + receipt.refused.len(), offered, "{name:?}: {receipt:?}");
        }
    }
}

impl<'a> Judge<'a> {
    fn message(&mut self, seq: u64, packet: &Packet, copies: &mut usize) {
        let post = &self.published.get(&seq).unwrap_or_else(|| panic!("{seq} was never published")).post;
        assert!(post.is(packet), "{post:?} came as {packet:?}");
        let live = self.lane.offered.binary_search(&seq).is_ok();
        assert!(live || (self.policy.retain && post.client.is_none()), "{seq} was not for this lane");

        // After a reconnect, a retained value may be one that has come before or that a gap announces.
        let replaying = self.policy.retain && self.reconnected;
        *copies += 1;
        let allowed = self.lane.retries.get(&seq).unwrap_or(&0) + self.lane.retransmits + self.lane.channels.len() - 1;
        let first = self.received.insert(seq);
        if self.reliable && !first {
            return assert!(*copies <= 1 + allowed, "{seq} came again for no reason");
        }
        assert!(first || replaying, "{seq} came twice");
        let before = self.newest.insert((post.client.is_some(), post.key.as_deref().unwrap_or_default()), seq);
        assert!(before.is_none_or(|before| before <= seq), "{seq} came after {before:?}, which is newer for its key");
        if replaying {
            return;
        }
        assert!(!self.refused(seq), "{seq} came though its receipt says that it was refused");
        assert!(live || self.received.last() == Some(&seq), "the retained value {seq} came after a newer message");
        if live && !self.replaces {
            assert!(seq > self.reached, "{seq} came after {}", self.reached);
            assert!(self.announced.last().is_none_or(|last| *last < seq), "{seq} came after a gap at or behind it");
            self.account_for(seq);
            (self.reached, self.doubt) = (seq, None);
        }
    }

    fn gap(&mut self, gap: &'a Value, run: &Circumstances) {
        use OverflowAction::{Coalesce, DropOldest, RejectNew, SnapshotOnly, SpillToDisk};
        let (seq, reason) = (gap["seq"].as_u64().unwrap(), gap["reason"].as_str().unwrap());
        let count = match (reason, self.policy.overflow_action, gap["count"].as_u64()) {
            ("RECONNECT", _, None) if !self.reliable && self.lane.channels.len() > 1 => {
                (self.doubt, self.reconnected) = (Some(self.doubt.map_or(seq, |doubt| doubt.min(seq))), true);
                return;
            }
            ("RETRY_EXHAUSTED", _, Some(1)) => {
                assert!(self.lane.exhausted.iter().any(|it| seq_of(&it.message_id) == seq), "{gap} was not reported");
                self.gaps.insert(seq, (1, reason));
                return;
            }
            ("DROPPED", DropOldest | Coalesce | SnapshotOnly, Some(count @ 1..))
            | ("REJECTED", RejectNew, Some(count @ 1..))
            | ("SPILL_LIMIT", SpillToDisk, Some(count @ 1..)) => count,
            _ => panic!("{gap} cannot happen here"),
        };
        if let Some(earlier) = self.gaps.insert(seq, (count, reason)) {
            assert!(self.lane.channels.len() + self.lane.retransmits > 1, "{gap} came again for no reason");
            return assert_eq!(earlier, (count, reason), "the gap at {seq} has changed");
        }
        // What was lost on disk cannot be read, so such a gap may start early, at a message for another client.
        let start = self.lane.offered.partition_point(|offered| *offered < seq);
        assert!(self.lane.offered.get(start) == Some(&seq) || reason == "SPILL_LIMIT", "{gap} names no message");
        if self.replaces {
            return;
        }
        for &lost in self.lane.offered.get(start..start + count as usize).expect("the gap counts too many") {
            let came = self.received.contains(&lost) && !(self.policy.retain && self.reconnected);
            assert!(self.announced.insert(lost) && !came, "{gap} covers {lost}, which is accounted for");
            let refusal = reason == "REJECTED" || (self.reliable && !run.damaged);
            let receipt = &self.published[&lost].receipt;
            assert!(!refusal || receipt.is_none() || self.refused(lost), "{gap} covers {receipt:?}");
        }
    }

    /// Checks that a gap has announced all that is missing before `end`.
    fn account_for(&self, end: u64) {
        let offered = &self.lane.offered[self.lane.offered.partition_point(|seq| *seq <= self.reached)..];
        for seq in offered.iter().take_while(|seq| **seq < end) {
            // A message that was given up has its own gap. `fates` judges whether it should have come first.
            let known = self.announced.contains(seq) || self.received.contains(seq) || self.gave_up(*seq);
            assert!(known || self.doubt.is_some_and(|doubt| doubt <= *seq), "{seq} was lost in silence");
        }
    }

    fn at_rest(&self, ledger: Ledger) {
        assert_eq!(ledger.waiting, 0, "the lane is stuck");
        if !self.replaces {
            self.account_for(u64::MAX);
        }
        let lost: u64 = self.gaps.values().map(|(count, _)| count).sum();
        if !self.reconnected {
            let retained = self.received.iter().filter(|seq| self.lane.offered.binary_search(seq).is_err()).count();
            let delivered = self.received.iter().filter(|seq| !self.gave_up(**seq)).count();
            let seen = ((self.lane.offered.len() + retained) as u64, delivered as u64, lost);
            assert_eq!((ledger.offered, ledger.delivered, ledger.lost), seen, "the ledger is not what the client saw");
        }
        assert!(self.replaces || ledger.superseded == 0);

        // The last value of each key must have come, unless a gap stands for it.
        let one_key = self.policy.overflow_action == OverflowAction::SnapshotOnly;
        let mut last = HashMap::new();
        for (seq, Published { post, .. }) in self.published {
            let (live, direct) = (self.lane.offered.binary_search(seq).is_ok(), post.client.is_some());
            let retained = self.policy.retain && !direct;
            if live || retained {
                let owed = (live && !self.reconnected) || (retained && post.payload.json != "null");
                last.insert((direct, post.key.as_deref().filter(|_| !one_key)), owed.then_some(seq));
            }
        }
        let missing: Vec<_> = last.into_values().flatten().filter(|seq| !self.received.contains(seq)).collect();
        assert!(missing.len() as u64 <= lost, "the newest values {missing:?} never came");
    }

    fn fates(&self, run: &Circumstances) -> Fates {
        let (count, undelivered) = &self.lane.undelivered;
        assert!(*count == undelivered.len() as u64 || run.damaged, "{count} were undelivered: {undelivered:?}");
        let mut fates = BTreeMap::new();
        // The ping of a 2.x client, whose id has a `#`, shows that it is alive but not what it has read.
        let unproven = self.lane.clients.iter().any(|id| id.contains('#'));
        for (messages, fate) in [(&self.lane.exhausted, "RETRY_EXHAUSTED"), (undelivered, "CLOSED")] {
            for QueuedMessage { message_id, key, payload } in messages {
                let (seq, post) = (seq_of(message_id), &self.published[&seq_of(message_id)].post);
                assert!((key, payload) == (&post.key, &post.payload), "the listener got another payload for {seq}");
                assert!(fates.insert(seq, fate).is_none() && !self.refused(seq), "{seq} has two fates");
                assert!(
                    fate == "CLOSED" || unproven || self.received.contains(&seq),
                    "{seq} was given up on a dead link"
                );
            }
        }
        for &seq in self.lane.offered.iter().filter(|seq| !self.refused(**seq)) {
            let fate = *fates.entry(seq).or_insert("ACKED");
            assert!(fate != "ACKED" || self.received.contains(&seq) || run.damaged, "{seq} has no fate");
        }
        fates.into_iter().collect()
    }

    fn gave_up(&self, seq: u64) -> bool {
        matches!(self.gaps.get(&seq), Some((_, "RETRY_EXHAUSTED")))
    }

    fn refused(&self, seq: u64) -> bool {
        let mut refusers = self.published[&seq].receipt.iter().flat_map(|receipt| &receipt.refused);
        self.lane.offered.binary_search(&seq).is_ok() && refusers.any(|id| self.lane.clients.contains(id))
    }
}
