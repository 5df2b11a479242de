//! Reading a record's `prefix`.

use toktally_core::Record;
use toktally_core::internal::TRACE_BLOCK_TOKENS;

/// A traced prompt.
pub(crate) struct Prefix<'a> {
    /// Hashes under different keys never match.
    pub key_id: &'a str,
    /// One for each block, the partial last one included.
    pub hashes: Vec<u64>,
    pub tokens: u64,
}

impl<'a> Prefix<'a> {
    /// `None` unless the record has a `prefix` that fits its prompt.
    pub(crate) fn of(record: &'a Record) -> Option<Self> {
        let ((key_id, hashes), tokens) = (record.prefix.as_deref()?.split_once(':')?, record.prompt_tokens?);
        let hashes: Vec<_> = hashes.split(',').map(|hash| u64::from_str_radix(hash, 16).ok()).collect::<Option<_>>()?;
        (hashes.len() as u64 == tokens.div_ceil(TRACE_BLOCK_TOKENS)).then_some(Self { key_id, hashes, tokens })
    }
}
