//! Hashes under a key of this process's own. They never leave its memory, so they need only be fast.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::quality::SeedableRandomState;

/// Text is hashed in stretches of this size, so that its hash does not depend on how it arrived.
const STRETCH_BYTES: usize = 1024;

pub(super) fn hash(value: impl Hash) -> u64 {
    static KEY: LazyLock<(u64, SharedSeed)> = LazyLock::new(|| {
        let [one, other] = [0, 1].map(|half| std::hash::RandomState::new().hash_one(half));
        (one, SharedSeed::from_u64(other))
    });
    SeedableRandomState::with_seed(KEY.0, &KEY.1).hash_one(value)
}

/// Some text's hash and length. No text gives the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub(super) hash: u64,
    pub(super) bytes: u64,
}

impl Part {
    pub(super) fn then(self, next: Self) -> Self {
        if next.bytes == 0 { self } else { Self { hash: hash((self, next)), bytes: self.bytes + next.bytes } }
    }
}

/// Takes a text in pieces with `add`, and gives its [`Part`] with `take`.
#[derive(Default)]
pub(super) struct Digest {
    hashed: Part,
    waiting: Vec<u8>,
}

impl Digest {
    pub(super) fn add(&mut self, mut text: &[u8]) {
        while let Some((filling, rest)) = text.split_at_checked(STRETCH_BYTES - self.waiting.len()) {
            if self.waiting.is_empty() {
                self.hashed = extended(self.hashed, filling);
            } else {
                self.waiting.extend_from_slice(filling);
                self.hashed = extended(self.hashed, &self.waiting);
                self.waiting.clear();
            }
            text = rest;
        }
        self.waiting.extend_from_slice(text);
    }

    /// Whether the text is a short one that starts so.
    pub(super) fn starts_with(&self, start: &[u8]) -> bool {
        self.hashed.bytes == 0 && self.waiting.starts_with(start)
    }

    /// The text so far, without the line breaks at its end. They are still JSON's escapes.
    pub(super) fn trimmed(&self) -> Part {
        let mut text = self.waiting.as_slice();
        while let Some(shorter) = text.strip_suffix(br"\n") {
            text = shorter;
        }
        extended(self.hashed, text)
    }

    pub(super) fn take(&mut self) -> Part {
        let hashed = std::mem::take(&mut self.hashed);
        let part = if self.waiting.is_empty() { hashed } else { extended(hashed, &self.waiting) };
        self.waiting.clear();
        part
    }
}

fn extended(part: Part, text: &[u8]) -> Part {
    Part { hash: hash((part.hash, text)), bytes: part.bytes + text.len() as u64 }
}
