//! How a prompt is handed over as it passes, so that it can be hashed without being kept.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::Record;

/// A step through a request's prompt. Bytes are as the client wrote them, and may be cut anywhere.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "internal"), expect(dead_code, reason = "only the sidecar reads every kind"))]
pub enum Piece<'a> {
    /// The top-level `system` or `instructions` begins.
    SystemBegins,
    /// The next message begins.
    MessageBegins,
    /// That system prompt or message ends.
    PartEnds,
    /// Some of a string or a number. Labels, and markers such as `cache_control`, are left out.
    Text(&'a [u8]),
    /// That string ends.
    TextEnds,
    /// Some of a message's role.
    Role(&'a [u8]),
    /// Some of an image, a sound or a file, which token ids do not tell apart.
    Media(&'a [u8]),
    /// Some of the tool definitions.
    Tools(&'a [u8]),
    /// Some of `cache_salt`.
    Salt(&'a [u8]),
}

/// What is known of a request once it has been read.
#[cfg_attr(not(feature = "internal"), expect(dead_code, reason = "only the sidecar reads every field"))]
pub struct PromptFacts<'a> {
    /// It says whose request it is.
    pub record: &'a Record,
    /// The model that the request names.
    pub model: Option<&'a str>,
    /// Whether the engine is asked for a stream.
    pub is_stream: bool,
    /// False if the engine adds a stored conversation to the prompt, or cuts it.
    pub has_whole_prompt: bool,
    /// How many outputs the prompt gets.
    pub choices: u64,
}

/// Follows one request. The exchange calls the methods in their order here, and leaves out those that it has nothing for.
///
/// Ids come as text, each whole and with a comma before it: `,1,4093,198`. That is how an engine sends them, and
/// hashing the text takes a fraction of the time of parsing it.
pub trait PromptListener: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Takes the next piece of the request.
    fn piece(&mut self, piece: Piece<'_>);
    /// The request has been read to its end.
    fn request_read(&mut self, facts: &PromptFacts<'_>);
    /// A successful response begins. Gives whether the listener wants the output's ids.
    fn response_begins(&mut self) -> bool {
        false
    }
    /// Takes ids of the prompt and, after `prompt_ends`, of the output. A request with several prompts gives none.
    fn ids(&mut self, text: &[u8]);
    /// The prompt had so many ids.
    fn prompt_ends(&mut self, ids: u64);
    /// Adds to the record of a request that the engine took on.
    fn finish(&mut self, record: &mut Record);
}
