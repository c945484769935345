//! What decides whether one message replaces another. Lanes share a message's key, so it is hashed once for all.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};
use std::rc::Rc;
use std::sync::LazyLock;

/// Publishers choose the keys, so they must not be able to foresee a hash.
static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub(super) type KeyMap<T> = HashMap<Key, T, BuildHasherDefault<Known>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Key(Rc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    hash: u64,
    /// A broadcast and a message for one client never replace each other.
    private: bool,
    text: Box<str>,
}

impl Key {
    pub fn new(text: &str, private: bool) -> Key {
        Key(Rc::new(Parts { hash: SEED.hash_one(text), private, text: text.into() }))
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Passes on the hash that a [`Key`] has.
#[derive(Default)]
pub(super) struct Known(u64);

impl Hasher for Known {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a key writes one u64");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
