//! What the prefix cache sees of a request: the parts of its prompt, and its token ids in blocks.

mod blocks;
mod listener;
mod relay;
mod trace;

#[cfg(feature = "internal")]
pub use blocks::Blocks;
pub use listener::{Piece, PromptFacts, PromptListener};
pub(crate) use relay::PromptRelay;
#[cfg(feature = "internal")]
pub use trace::TRACE_BLOCK_TOKENS;
pub(crate) use trace::{Trace, trace_key};
