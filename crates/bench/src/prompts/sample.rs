//! What one request asks, before it is spelled for a back end.

use super::media::Audio;

/// For a sample that names no length of its own; vLLM's default.
pub(super) const DEFAULT_OUTPUT_LEN: usize = 256;

pub(crate) struct Sample {
    pub(crate) input: Input,
    pub(crate) prompt_len: usize,
    pub(crate) output_len: usize,
}

impl Sample {
    pub(crate) fn text(text: String, prompt_len: usize, output_len: usize) -> Self {
        Self { input: Input::Text { text, image: None }, prompt_len, output_len }
    }
}

pub(crate) enum Input {
    /// `image` is a URL; a file's content is a `data:` one.
    Text {
        text: String,
        image: Option<String>,
    },
    /// A batch to embed, or a query and then its documents.
    List(Vec<String>),
    Audio(Audio),
}
