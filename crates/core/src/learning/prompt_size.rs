//! Measures a prompt as it passes, in the things that tokenizers split text at. No text is kept.

use std::sync::LazyLock;

/// Text is sampled in blocks of this many bytes. The number is prime, so that a repeating text is not always met at
/// the same place.
const BLOCK_BYTES: u64 = 31;
/// Of a long text, one block in this many is read.
const MAX_STRIDE: u64 = 16;
/// The length of a `\uXXXX` escape. So many bytes before a block are read but not counted, to know what it starts in.
const LEAD_IN_BYTES: u64 = 6;

/// What a request's prompt is made of. The request's reader fills it in.
#[derive(Clone, Debug, Default)]
pub(crate) struct PromptSize {
    pub(crate) messages: u64,
    /// Images, sounds and files.
    pub(crate) media: u64,
    /// A prompt that was given as token ids.
    pub(crate) token_ids: u64,
    pub(crate) text: TextSize,
    /// The tool definitions, which chat templates write out as JSON.
    pub(crate) tools: TextSize,
}

impl PromptSize {
    pub(crate) fn is_empty(&self) -> bool {
        self.messages + self.media + self.token_ids + self.text.bytes + self.tools.bytes == 0
    }
}

/// Counts in JSON-escaped text. Past the first 2 KB they come from a sample, whose blocks depend only on the position,
/// so the counts are the same however the text is cut into pieces.
#[derive(Clone, Debug, Default)]
pub(crate) struct TextSize {
    pub(super) bytes: u64,
    /// By [`Feature`].
    pub(super) counts: [u64; Feature::Ideographic as usize + 1],
    last: Last,
}

/// What is counted in a text.
#[derive(Clone, Copy, Debug)]
pub(super) enum Feature {
    /// A byte that counts for nothing.
    Nothing,
    /// A run of letters. A capital after a small letter starts another.
    Word,
    Digit,
    /// A symbol that starts a run of them, and one that does not.
    FirstSymbol,
    FurtherSymbol,
    /// A line break or a tab.
    Break,
    /// A space that follows a space.
    Indent,
    /// A character beyond ASCII: of the alphabets, or of any other script.
    Alphabetic,
    Ideographic,
}

/// What the last byte was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Last {
    #[default]
    Other,
    Small,
    Capital,
    Space,
    Symbol,
    Backslash,
    /// Inside `\uXXXX`, with so many digits to come.
    Escape4,
    Escape3,
    Escape2,
    Escape1,
}

impl TextSize {
    /// Starts another string, so that its first word does not join the last one.
    pub(crate) fn begin(&mut self) {
        self.last = Last::Other;
    }

    pub(crate) fn add(&mut self, mut text: &[u8]) {
        while !text.is_empty() {
            let (weight, length) = stretch_at(self.bytes);
            let (stretch, rest) = text.split_at(length.min(text.len() as u64) as usize);
            match weight {
                Some(weight) => self.count(stretch, weight),
                None => self.last = Last::Other,
            }
            self.bytes += stretch.len() as u64;
            text = rest;
        }
    }

    pub(super) fn amount(&self, feature: Feature) -> f64 {
        self.counts.get(feature as usize).map_or(0.0, |count| *count as f64)
    }

    /// Real text would send a branch the wrong way every few bytes, so each step is looked up.
    fn count(&mut self, text: &[u8], weight: u64) {
        let (steps, mut last) = (&*STEPS, self.last);
        for &byte in text {
            let Some(&(feature, now)) = steps.get(usize::from(byte)).and_then(|row| row.get(last as usize)) else {
                break;
            };
            if let Some(count) = self.counts.get_mut(feature as usize) {
                *count += weight;
            }
            last = now;
        }
        self.last = last;
    }
}

/// [`step`] by the byte, and then by the last one.
static STEPS: LazyLock<[[(Feature, Last); 10]; 256]> = LazyLock::new(|| {
    use Last::{Backslash, Capital, Escape1, Escape2, Escape3, Escape4, Other, Small, Space, Symbol};
    let lasts = [Other, Small, Capital, Space, Symbol, Backslash, Escape4, Escape3, Escape2, Escape1];
    std::array::from_fn(|byte| lasts.map(|last| step(last, byte as u8)))
});

/// What a byte counts as, and what it is to the next one.
fn step(last: Last, byte: u8) -> (Feature, Last) {
    match (last, byte) {
        (Last::Small | Last::Capital, b'a'..=b'z') => (Feature::Nothing, Last::Small),
        (Last::Capital, b'A'..=b'Z') => (Feature::Nothing, Last::Capital),
        (Last::Backslash, b'u') => (Feature::Nothing, Last::Escape4),
        (Last::Backslash, b'n' | b'r' | b't') => (Feature::Break, Last::Other),
        (Last::Backslash, _) => (Feature::FirstSymbol, Last::Symbol),
        (Last::Escape4, b'0') => (Feature::Alphabetic, Last::Escape3),
        (Last::Escape4, _) => (Feature::Ideographic, Last::Escape3),
        (Last::Escape3, _) => (Feature::Nothing, Last::Escape2),
        (Last::Escape2, _) => (Feature::Nothing, Last::Escape1),
        (Last::Escape1, _) => (Feature::Nothing, Last::Other),
        (_, b'a'..=b'z') => (Feature::Word, Last::Small),
        (_, b'A'..=b'Z') => (Feature::Word, Last::Capital),
        (_, b'0'..=b'9') => (Feature::Digit, Last::Other),
        (Last::Space, b' ') => (Feature::Indent, Last::Space),
        (_, b' ') => (Feature::Nothing, Last::Space),
        (_, b'\\') => (Feature::Nothing, Last::Backslash),
        // Layout of the JSON itself, and the further bytes of a character.
        (_, 0..0x20 | 0x80..0xC0) => (Feature::Nothing, Last::Other),
        (_, 0xC0..0xE0) => (Feature::Alphabetic, Last::Other),
        (_, 0xE0..) => (Feature::Ideographic, Last::Other),
        (Last::Symbol, _) => (Feature::FurtherSymbol, Last::Symbol),
        _ => (Feature::FirstSymbol, Last::Symbol),
    }
}

/// The stretch of text from this position on: the weight that it counts with, or `None` to skip it, and its length.
fn stretch_at(position: u64) -> (Option<u64>, u64) {
    let block = position / BLOCK_BYTES;
    // The stride doubles each time that the text's length does.
    let stride = (1_u64 << (block / 32).max(1).ilog2()).min(MAX_STRIDE);
    // It is a power of two, so this rounds up to its next multiple.
    match (((block + stride - 1) & !(stride - 1)) * BLOCK_BYTES).saturating_sub(position) {
        0 => (Some(stride), BLOCK_BYTES - position % BLOCK_BYTES),
        gap @ ..=LEAD_IN_BYTES => (Some(0), gap),
        gap => (None, gap - LEAD_IN_BYTES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(text: &str, piece: usize) -> [u64; 8] {
        let mut size = TextSize::default();
        text.as_bytes().chunks(piece).for_each(|piece| size.add(piece));
        let [_, words, digits, runs, further, breaks, indents, alphabetic, ideographic] = size.counts;
        [words, digits, runs + further, runs, breaks, indents, alphabetic, ideographic]
    }

    #[test]
    fn a_character_counts_the_same_escaped_or_not() {
        assert_eq!(measure(r"if maxSize(42):\n   é 川", 99), [3, 2, 3, 2, 1, 2, 1, 1]);
        assert_eq!(measure(r"if maxSize(42):\n   \u00e9 \u5ddd", 99), [3, 2, 3, 2, 1, 2, 1, 1]);
    }

    #[test]
    fn the_sample_of_a_long_text_is_close_and_independent_of_cuts() {
        let text = r"The mill, by the river.\n\u5ddd ".repeat(4000);
        let [words, _, symbols, _, breaks, _, _, ideographic] = measure(&text, usize::MAX);
        for (counted, truth) in [(words, 20_000), (symbols, 8000), (breaks, 4000), (ideographic, 4000)] {
            assert!(counted.abs_diff(truth) * 20 < truth, "{counted} for {truth}");
        }
        assert_eq!(measure(&text, 7), measure(&text, usize::MAX));
    }
}
