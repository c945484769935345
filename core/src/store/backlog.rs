//! What both kinds of journal work out about a consumer, and what they say when they refuse.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use crate::config::{Family, Routes};
use crate::model::{
    ConsumerSnapshot, LogName, Page, Position, PublishError, Reply, Span, Stretch, Time, parse_consumer_address,
};

/// The address under which messages wait for a topic's first consumer.
pub(super) const UNCLAIMED: &str = "";

/// How far one look for expired messages reads, and how soon the next may follow.
const EXPIRY_PAGES: usize = 64;
const EXPIRY_STEP_MS: u64 = 100;

/// What a consumer at `position` has yet to settle before `end_seq`. `skips` are the positions that hold nothing for
/// it, in ascending order.
pub(super) fn backlog(position: &Position, end_seq: u64, skips: &[Range<u64>], message_bytes: u64) -> Vec<Stretch> {
    let open = position.open.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[run.len() - 1] + 1);
    let stretch = |seqs: Range<u64>| {
        let (first_seq, mut end) = (seqs.start, seqs.end.min(end_seq));
        let mut count = end.saturating_sub(first_seq);
        let before_end = &skips[..skips.partition_point(|skip| skip.start < end)];
        for skip in before_end.iter().rev().take_while(|skip| skip.end > first_seq) {
            count = count.saturating_sub(skip.end.min(end).saturating_sub(skip.start.max(first_seq)));
            if skip.end >= end {
                end = skip.start;
            }
        }
        (count > 0).then_some(Stretch { first_seq, end_seq: end, count, bytes: count * message_bytes })
    };
    open.chain(std::iter::once(position.next..end_seq)).filter_map(stretch).collect()
}

/// Finds the end of the unclaimed messages that have waited `ttl_ms`, and when to look again.
pub(super) fn expired_prefix(
    log: &Arc<LogName>,
    mut seqs: Range<u64>,
    now: Time,
    ttl_ms: u64,
    mut read: impl FnMut(&Span) -> Result<Page, String>,
) -> Result<(u64, Time), String> {
    for _ in 0..EXPIRY_PAGES {
        let page = read(&Span::of_journal(log, &UNCLAIMED.into(), seqs.clone()))?;
        if page.batches.is_empty() {
            return Ok((seqs.end, now));
        }
        for batch in page.batches {
            let due = batch.published.after_ms(ttl_ms);
            if due > now {
                return Ok((seqs.start, due.max(now.after_ms(EXPIRY_STEP_MS))));
            }
            seqs.start = batch.end_seq();
        }
    }
    Ok((seqs.start, now))
}

/// A row of the list of consumers. Unclaimed messages have none.
pub(super) fn describe(log: &LogName, address: &str, connected: bool, backlog: &[Stretch]) -> Option<ConsumerSnapshot> {
    let (principal, consumer) = parse_consumer_address(address)?;
    let backlog = backlog.iter().map(|stretch| stretch.count).sum();
    let (namespace, topic) = (log.namespace.to_string(), log.topic.to_string());
    Some(ConsumerSnapshot { namespace, topic, principal, consumer, connected, backlog })
}

pub(super) fn answer_list(mut consumers: Vec<ConsumerSnapshot>, reply: &Reply<Vec<ConsumerSnapshot>>) {
    consumers.sort_by_key(|consumer| Reverse(consumer.backlog));
    let _ = reply.try_send(consumers);
}

/// The family that takes a family's outcomes.
pub(super) fn outcome_family(routes: &Routes, family: usize) -> Option<usize> {
    let family = &routes.families[family];
    routes.family(family.namespace, family.policy.outcome_topic.as_deref()?)
}

/// The refusal at a family's quota. `address` is the last consumer of `topic`, which holds the most.
pub(super) fn quota_error(family: &Family, topic: &str, address: &str) -> PublishError {
    let cause = match parse_consumer_address(address) {
        Some((Some(principal), name)) => format!("the consumer {name:?} of {principal:?} is furthest behind"),
        Some((None, name)) => format!("the consumer {name:?} is furthest behind"),
        None => "the most messages wait for a first consumer".into(),
    };
    let (declared, quota) = (&family.declared, family.policy.max_spill_bytes);
    PublishError::Limit(format!("the log of {declared:?} has reached maxSpillBytes ({quota}): {cause}, on {topic:?}"))
}

pub(super) fn consumer_limit_error(family: &Family) -> String {
    format!("{:?} has reached maxConsumers ({})", family.declared, family.policy.max_consumers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_leaves_out_what_is_settled_or_for_others() {
        let position = Position { next: 10, open: vec![3, 4, 7] };
        let stretches = |skips: &[Range<u64>]| {
            let stretches = backlog(&position, 20, skips, 1).into_iter();
            stretches.map(|stretch| (stretch.first_seq..stretch.end_seq, stretch.count)).collect::<Vec<_>>()
        };
        assert_eq!(stretches(&[]), [(3..5, 2), (7..8, 1), (10..20, 10)]);
        assert_eq!(stretches(&[1..2, 8..12, 14..15, 17..18, 18..25]), [(3..5, 2), (7..8, 1), (10..17, 4)]);
        assert_eq!(stretches(&[0..5, 9..20]), [(7..8, 1)]);
    }
}
