//! The last request of each conversation.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::outline::Outline;

/// What an entry takes besides its turn's lists.
const ENTRY_BYTES: usize = 320;

/// What is remembered of a request.
#[derive(Default)]
pub(super) struct Turn {
    pub(super) outline: Outline,
    pub(super) prompt_tokens: u64,
    /// The prompt's full blocks, and their size.
    pub(super) blocks: Vec<u64>,
    pub(super) block_tokens: u64,
    /// False if the blocks' hashes are made up.
    pub(super) has_ids: bool,
}

/// Turns by key. Beyond its limit it forgets those that were stored longest ago.
pub(super) struct Turns {
    by_key: BTreeMap<u64, (u64, Arc<Turn>)>,
    /// The keys, by the number of the call that stored them.
    by_age: BTreeMap<u64, u64>,
    stored: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Turns {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { by_key: BTreeMap::new(), by_age: BTreeMap::new(), stored: 0, bytes: 0, max_bytes }
    }

    pub(super) fn get(&self, key: u64) -> Option<Arc<Turn>> {
        self.by_key.get(&key).map(|(_, turn)| turn.clone())
    }

    pub(super) fn store(&mut self, key: u64, turn: Arc<Turn>) {
        self.remove(key);
        (self.stored, self.bytes) = (self.stored + 1, self.bytes + bytes(&turn));
        self.by_age.insert(self.stored, key);
        self.by_key.insert(key, (self.stored, turn));
        while self.bytes > self.max_bytes
            && let Some(&oldest) = self.by_age.values().next()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, key: u64) {
        if let Some((number, turn)) = self.by_key.remove(&key) {
            self.by_age.remove(&number);
            self.bytes -= bytes(&turn);
        }
    }
}

fn bytes(turn: &Turn) -> usize {
    ENTRY_BYTES + size_of_val(turn.blocks.as_slice()) + size_of_val(turn.outline.messages.as_slice())
}
