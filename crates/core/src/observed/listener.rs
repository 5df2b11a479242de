//! How a document's long values, its texts and its token ids, are handed over while it is still being read.

use crate::dialect::Node;

/// Enough of a text to tell whether it is empty, or starts with a thought's tag.
pub(super) const TEXT_START_BYTES: usize = 32;

/// What one event adds to one choice.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Output<'a> {
    pub(crate) index: u64,
    pub(crate) ids: Option<&'a [u32]>,
    /// Both texts are still escaped, and cut at [`Listener::text_limit`].
    pub(crate) thought: &'a [u8],
    pub(crate) answer: &'a [u8],
    /// The length of both texts before they were cut.
    pub(crate) text_bytes: u64,
    /// The ids came outside any choice, and are those of text that came earlier.
    pub(crate) ids_follow_text: bool,
    pub(crate) calls_tool: bool,
    pub(crate) finishes: bool,
}

/// Called by a document's reader with the values that are too long to keep. `()` ignores them.
pub(crate) trait Listener {
    /// How many bytes of a text the listener needs.
    fn text_limit(&self) -> usize {
        TEXT_START_BYTES
    }
    /// How many of a prompt's last ids the listener needs, or `None` for all of them. The others are only counted.
    fn last_prompt_ids_needed(&self) -> Option<usize> {
        None
    }
    /// The text of the prompt ids that are only counted, as in `,1,4093`.
    fn unread_prompt_ids(&mut self, _text: &[u8]) {}
    fn prompt_ids(&mut self, _ids: &[u32]) {}
    /// The prompt of the choice with this index has ended, and had so many ids.
    fn prompt_end(&mut self, _index: u64, _ids: u64) {}
    fn output(&mut self, _output: Output<'_>) {}
    /// The escaped text of a `Model`, an `Id`, a `FinishReason` or a `Status`. A `CallId` and a `CallingProgram` come
    /// with no text.
    fn word(&mut self, _node: Node, _text: &[u8]) {}
}

impl Listener for () {}
