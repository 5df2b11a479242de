//! How names and ids are spelled in a record.

/// The most bytes that a record keeps of any name or id.
pub(crate) const MAX_LABEL_BYTES: usize = 256;
/// Enough JSON for a label in which every character is escaped.
pub(crate) const MAX_ESCAPED_LABEL_BYTES: usize = MAX_LABEL_BYTES * 6;

/// Cuts text that a client chose to the length that a record keeps.
pub(crate) fn label(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_LABEL_BYTES));
    text
}

/// A prefix, and the first 16 hex digits of a digest.
pub(super) fn short_digest(prefix: &str, digest: &[u8]) -> String {
    prefix.chars().chain(digest_hex(digest, 16)).collect()
}

/// The last so many hex digits of a digest's first eight bytes.
pub(crate) fn digest_hex(digest: &[u8], digits: u32) -> impl Iterator<Item = char> {
    hex(digest.first_chunk().copied().map_or(0, u64::from_be_bytes), digits)
}

/// The last so many hex digits of a number. `format!` would run far more code, and each request would have to load
/// that into the processor's cache again.
pub(super) fn hex(number: u64, digits: u32) -> impl Iterator<Item = char> {
    (0..digits).rev().filter_map(move |place| char::from_digit((number >> (4 * place)) as u32 & 15, 16))
}
