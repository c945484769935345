//! The latest value of each key of a topic.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crate::model::{Batch, Content};

/// What a value counts beyond its key and payload, so that the quota also bounds very many small ones.
const OVERHEAD: u64 = 64;

#[derive(Debug, Default)]
pub(super) struct Retained {
    /// By position, so that a lane's replay is a range.
    values: BTreeMap<u64, Arc<Batch>>,
    positions: HashMap<Box<str>, u64>,
}

impl Retained {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn first_in(&self, range: Range<u64>) -> Option<&Arc<Batch>> {
        self.values.range(range.start..).next().filter(|(seq, _)| **seq < range.end).map(|(_, value)| value)
    }

    pub fn admits(&self, content: Content, used: u64, limit: u64) -> bool {
        used + cost(content) <= limit
            || content.json == "null"
            || self.positions.contains_key(content.key.unwrap_or_default())
    }

    /// Keeps `content` in `holder`, an empty batch at its position, or removes its key if it is null.
    ///
    /// `used` is the family's total. Only a new key is refused for passing `limit`.
    pub fn put(&mut self, content: Content, mut holder: Batch, used: &mut u64, limit: u64) -> bool {
        let (key, removal) = (content.key.unwrap_or_default(), content.json == "null");
        if !self.admits(content, *used, limit) {
            return false;
        }
        match self.positions.get_mut(key).map(|position| std::mem::replace(position, holder.first_seq)) {
            Some(position) => *used -= self.values.remove(&position).map_or(0, |old| cost(old.get(0))),
            None => drop(self.positions.insert(key.into(), holder.first_seq)),
        }
        if removal {
            self.positions.remove(key);
        } else {
            *used += cost(content);
            holder.push(content);
            holder.shrink_to_fit();
            self.values.insert(holder.first_seq, Arc::new(holder));
        }
        true
    }
}

fn cost(content: Content) -> u64 {
    content.size() + content.key.map_or(0, str::len) as u64 + OVERHEAD
}
