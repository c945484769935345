//! Names, batches and positions as Redis holds them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use redis::Value;

use super::link::{Fault, Op, parse};
use crate::config::Routes;
use crate::model::{Batch, Commit, LogName, Position, Stretch};
use crate::store::backlog::{backlog, outcome_family};
use crate::store::record::{Reader, StoredBatch, put_batch};

/// What the script tells of a cursor.
pub(super) struct View {
    pub topic: String,
    /// Its address, or once it has ended, a name that starts with `!`.
    pub id: String,
    pub address: String,
    pub position: Position,
    pub end_seq: u64,
    skips: Vec<Range<u64>>,
    message_bytes: u64,
}

impl View {
    pub fn parse(value: Value) -> Result<View, Fault> {
        let (topic, id, address, position, end_seq, skips, message_bytes): (_, _, _, String, _, Vec<(u64, u64)>, _) =
            parse(value)?;
        let mut seqs = position.split(' ').map_while(|seq| seq.parse().ok());
        let position = Position { next: seqs.next().ok_or_else(Fault::unreadable)?, open: seqs.collect() };
        let skips = skips.into_iter().map(|(first, end)| first..end).collect();
        Ok(View { topic, id, address, position, end_seq, skips, message_bytes })
    }

    pub fn backlog(&self) -> Vec<Stretch> {
        backlog(&self.position, self.end_seq, &self.skips, self.message_bytes)
    }
}

pub(super) fn position_text(position: &Position) -> String {
    [position.next].iter().chain(&position.open).map(u64::to_string).collect::<Vec<_>>().join(" ")
}

/// JSON keeps any two names apart, and leaves no line break in them.
pub(super) fn topic_name(log: &LogName) -> String {
    serde_json::json!([log.namespace, log.topic]).to_string()
}

pub(super) fn family_name(routes: &Routes, family: usize) -> String {
    let family = &routes.families[family];
    serde_json::json!([routes.namespaces[family.namespace].path, family.declared]).to_string()
}

/// The topic of this name, if this node declares it.
pub(super) fn log_name(routes: &Routes, name: &str) -> Option<Arc<LogName>> {
    let (namespace, topic): (Arc<str>, Arc<str>) = serde_json::from_str(name).ok()?;
    Some(Arc::new(LogName { family: routes.family(routes.namespace(&namespace)?, &topic)?, namespace, topic }))
}

/// A batch with what only the script could know of it.
pub(super) fn stored<'a>(bytes: &'a [u8], epoch: u64, first_seq: u64, to: &'a str) -> Option<StoredBatch<'a>> {
    let mut batch = Reader(bytes).batch()?;
    first_seq.checked_add(batch.count.into())?;
    (batch.epoch, batch.first_seq, batch.audience) = (epoch, first_seq, Some(to).filter(|to| !to.is_empty()));
    Some(batch)
}

/// A retained value, and its topic.
pub(super) fn retained_value(routes: &Routes, field: &str, value: &[u8]) -> Option<(Arc<LogName>, Batch)> {
    let mut value = Reader(value);
    let (epoch, seq) = (value.u64()?, value.u64()?);
    Some((log_name(routes, field.split_once('\n')?.0)?, stored(value.0, epoch, seq, "")?.decode(0..u64::MAX)?))
}

pub(super) fn commit_op(routes: &Routes, commit: &Commit) -> Op {
    let Commit { log, batch, client, is_outcome, .. } = commit;
    let policy = &routes.families[log.family].policy;
    // A family's name and its quota, which is empty where none applies.
    let quota = |family: Option<usize>| {
        let policy =
            family.map(|family| &routes.families[family].policy).filter(|policy| policy.durable && !is_outcome);
        policy.map(|policy| policy.max_spill_bytes.to_string()).unwrap_or_default()
    };
    let outcomes = outcome_family(routes, log.family);
    let op = Op::new(if *is_outcome { "outcome" } else { "commit" })
        .arg((topic_name(log), family_name(routes, log.family), policy.durable, policy.consumer_ttl_ms))
        .arg(quota(Some(log.family)))
        .arg((outcomes.map(|family| family_name(routes, family)).unwrap_or_default(), quota(outcomes)))
        .arg((batch.audience.as_deref().unwrap_or(""), client.as_deref().unwrap_or(""), batch.len()))
        .bytes(encode(batch));
    let retained = if policy.retain && batch.audience.is_none() && client.is_none() { batch.len() } else { 0 };
    let latest: BTreeMap<&str, usize> =
        (0..retained).map(|index| (batch.get(index).key.unwrap_or(""), index)).collect();
    latest.into_iter().fold(op, |op, (key, index)| {
        let removal = batch.get(index).json == "null";
        op.arg((key, index)).bytes(if removal { Vec::new() } else { encode(&batch.slice(index..index + 1)) })
    })
}

fn encode(batch: &Batch) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(crate::model::record_size(batch) as usize);
    put_batch(&mut bytes, batch);
    bytes
}
