//! A record's `prefix`: hashes from which a fleet's reuse of prompts can be worked out later.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::blocks::Blocks;
use super::listener::{Piece, PromptFacts, PromptListener};
use crate::identity::digest_hex;
use crate::{Record, SettingsError};

/// The tokens under each hash of a `prefix`, as in Mooncake's traces.
pub const TRACE_BLOCK_TOKENS: u64 = 512;
/// A prompt of more than two million tokens gets no `prefix`.
const MAX_BLOCKS: u64 = 4096;
const HASH_DIGITS: u32 = 12;
const KEY_ID_DIGITS: u32 = 4;

/// Writes `KEY:HASH,HASH`. `KEY` tells keys apart, and each hash covers the prompt up to the end of its block.
pub(crate) struct Trace {
    /// Over the salt, the media, the model and the ids so far.
    mac: Hmac<Sha256>,
    blocks: Blocks,
    prefix: String,
    prompt_ids: Option<u64>,
}

impl Trace {
    pub(crate) fn new(key: &[u8]) -> Option<Self> {
        let mac = Hmac::<Sha256>::new_from_slice(key).ok()?;
        let mut prefix = String::new();
        append(&mac, KEY_ID_DIGITS, ':', &mut prefix);
        Some(Self { mac, blocks: Blocks::new(TRACE_BLOCK_TOKENS as usize), prefix, prompt_ids: None })
    }
}

impl PromptListener for Trace {
    fn piece(&mut self, piece: Piece<'_>) {
        if let Piece::Salt(bytes) | Piece::Media(bytes) = piece {
            self.mac.update(bytes);
        }
    }

    fn request_read(&mut self, facts: &PromptFacts<'_>) {
        // No JSON has a NUL byte, so a salt cannot pass for a model.
        for part in ["\0", facts.model.unwrap_or_default(), "\0"] {
            self.mac.update(part.as_bytes());
        }
    }

    fn ids(&mut self, text: &[u8]) {
        if self.prompt_ids.is_none() && self.prefix.len() as u64 <= (MAX_BLOCKS + 1) * u64::from(HASH_DIGITS + 1) {
            self.blocks.add(text, |block| {
                self.mac.update(block);
                append(&self.mac, HASH_DIGITS, ',', &mut self.prefix);
            });
        }
    }

    fn prompt_ends(&mut self, ids: u64) {
        self.prompt_ids = Some(ids);
        if !self.blocks.rest().is_empty() {
            self.mac.update(self.blocks.rest());
            append(&self.mac, HASH_DIGITS, ',', &mut self.prefix);
        }
        self.prefix.pop();
    }

    fn finish(&mut self, record: &mut Record) {
        let is_traced = |ids: &u64| (1..=MAX_BLOCKS * TRACE_BLOCK_TOKENS).contains(ids);
        if self.prompt_ids.filter(is_traced).is_some_and(|ids| record.prompt_tokens == Some(ids)) {
            record.prefix = Some(std::mem::take(&mut self.prefix));
        }
    }
}

fn append(mac: &Hmac<Sha256>, digits: u32, separator: char, prefix: &mut String) {
    let digest = mac.clone().finalize().into_bytes();
    prefix.extend(digest_hex(&digest, digits));
    prefix.push(separator);
}

/// The setting `cache.key`, or else a key that lasts as long as the process.
pub(crate) fn trace_key(given: Option<&str>) -> Result<Vec<u8>, SettingsError> {
    static OF_PROCESS: LazyLock<[u64; 2]> = LazyLock::new(|| [0, 1].map(|half| RandomState::new().hash_one(half)));
    match given.filter(|key| !key.is_empty()) {
        Some(key) => Ok(key.into()),
        // Each of Envoy's workers, and each JavaScript isolate, has memory of its own and so would make another key.
        None if cfg!(target_family = "wasm") => {
            Err(SettingsError::new("cache.key", "`cache.trace` needs it, so that all workers hash a prompt alike"))
        }
        None => Ok(OF_PROCESS.iter().flat_map(|half| half.to_le_bytes()).collect()),
    }
}
