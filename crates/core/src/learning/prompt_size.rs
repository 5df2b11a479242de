//! Measures a prompt as it passes, in the things that tokenizers split text at. No text is kept.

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
    /// Runs of letters. A capital after a small letter starts another.
    pub(super) words: u64,
    pub(super) digits: u64,
    pub(super) symbols: u64,
    pub(super) symbol_runs: u64,
    /// Line breaks and tabs.
    pub(super) breaks: u64,
    /// Spaces that follow a space.
    pub(super) indents: u64,
    /// Characters beyond ASCII: of the alphabets, and of all other scripts.
    pub(super) alphabetic: u64,
    pub(super) ideographic: u64,
    last: Last,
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
    Escape(u8),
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
                Some(weight) => stretch.iter().for_each(|&byte| self.last = self.count(byte, weight)),
                None => self.last = Last::Other,
            }
            self.bytes += stretch.len() as u64;
            text = rest;
        }
    }

    #[inline]
    fn count(&mut self, byte: u8, weight: u64) -> Last {
        let (counter, now) = match (self.last, byte) {
            (Last::Small | Last::Capital, b'a'..=b'z') => return Last::Small,
            (Last::Capital, b'A'..=b'Z') => return Last::Capital,
            (Last::Backslash, b'u') => return Last::Escape(4),
            (Last::Backslash, b'n' | b'r' | b't') => (&mut self.breaks, Last::Other),
            (Last::Backslash, _) => (&mut self.symbols, Last::Symbol),
            (Last::Escape(4), b'0') => (&mut self.alphabetic, Last::Escape(3)),
            (Last::Escape(4), _) => (&mut self.ideographic, Last::Escape(3)),
            (Last::Escape(left), _) => return if left > 1 { Last::Escape(left - 1) } else { Last::Other },
            (_, b'a'..=b'z') => (&mut self.words, Last::Small),
            (_, b'A'..=b'Z') => (&mut self.words, Last::Capital),
            (_, b'0'..=b'9') => (&mut self.digits, Last::Other),
            (Last::Space, b' ') => (&mut self.indents, Last::Space),
            (_, b' ') => return Last::Space,
            (_, b'\\') => return Last::Backslash,
            // Layout of the JSON itself, and the further bytes of a character.
            (_, 0..0x20 | 0x80..0xC0) => return Last::Other,
            (_, 0xC0..0xE0) => (&mut self.alphabetic, Last::Other),
            (_, 0xE0..) => (&mut self.ideographic, Last::Other),
            _ => (&mut self.symbols, Last::Symbol),
        };
        *counter += weight;
        self.symbol_runs += if now == Last::Symbol && self.last != Last::Symbol { weight } else { 0 };
        now
    }
}

/// The stretch of text from this position on: the weight that it counts with, or `None` to skip it, and its length.
fn stretch_at(position: u64) -> (Option<u64>, u64) {
    let block = position / BLOCK_BYTES;
    // The stride doubles each time that the text's length does.
    let stride = (1_u64 << (block / 32).max(1).ilog2()).min(MAX_STRIDE);
    match (block.next_multiple_of(stride) * BLOCK_BYTES).saturating_sub(position) {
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
        let TextSize { words, digits, symbols, symbol_runs, breaks, indents, alphabetic, ideographic, .. } = size;
        [words, digits, symbols, symbol_runs, breaks, indents, alphabetic, ideographic]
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
