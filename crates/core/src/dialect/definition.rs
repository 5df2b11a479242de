//! What a dialect has to say about its API.

use super::facts::Facts;
use super::fields::{self, FieldSchema, RequestFields};
use super::node::{self, Node, Schema};
use super::plan::{Addition, Plan, Request};
use crate::Api;

/// One API, as data and pure functions.
///
/// An exchange finds its dialect by `paths`, reads the request through `in_request`, and calls `plan` when the request
/// is complete. It then reads the response through `in_event` or `in_body`, and calls `meaning` for each event.
#[derive(Debug)]
pub(crate) struct Dialect {
    /// What its records give as `api`.
    pub(crate) api: Api,
    pub(crate) paths: &'static [&'static str],
    /// Whether an engine takes PUT on these paths, as well as POST.
    pub(crate) takes_put: bool,

    pub(crate) request_format: RequestFormat,
    pub(crate) in_request: FieldSchema,
    /// Where several APIs share a path: the dialect that a request's body belongs to.
    pub(crate) by_request: Option<fn(&RequestFields) -> &'static Dialect>,
    /// All that `plan` may add. A request is held from the first member that one of these would change.
    pub(crate) additions: &'static [&'static Addition],
    pub(crate) plan: fn(&Request<'_>) -> Plan,

    pub(crate) in_event: Schema,
    pub(crate) in_body: Schema,
    pub(crate) meaning: fn(&Facts) -> Meaning,
    /// The labels under which text in the place of an answer is a thought.
    pub(crate) thought_labels: &'static [&'static [u8]],
    pub(crate) usage: UsageShape,
    /// Whether a stream has no last event, and is over when all its choices are.
    pub(crate) ends_with_last_choice: bool,
    /// Whether its records have a reasoning count.
    pub(crate) counts_reasoning: bool,
    /// Whether our figures go into its replies. If not, the client gets the engine's own bytes.
    pub(crate) is_edited: bool,
    /// Where the reasoning count goes in a reply: the key of the usage's details object, and the key in that.
    pub(crate) reasoning_keys: Option<(&'static str, &'static str)>,
    /// Whether a whole reply can be plain text, so that only one declared as JSON is read.
    pub(crate) has_text_replies: bool,
    /// How a stream is put together into a whole reply, if `restream` is possible.
    pub(crate) assembly: Option<Assembly>,
    /// Where several APIs take the same request: the one that answered, from the reply's id.
    pub(crate) api_of_reply: fn(&[u8]) -> Option<Api>,
}

/// The defaults: JSON both ways, nothing added or edited, and the usage in its usual place.
pub(super) const PLAIN: Dialect = Dialect {
    api: Api::Chat,
    paths: &[],
    takes_put: false,
    request_format: RequestFormat::Json,
    in_request: fields::common,
    by_request: None,
    additions: &[],
    plan: Plan::new,
    in_event: node::common,
    in_body: node::common,
    meaning: |facts| Meaning { failed: facts.is_error(), ..Meaning::default() },
    thought_labels: &[],
    usage: UsageShape::Plain,
    ends_with_last_choice: false,
    counts_reasoning: false,
    is_edited: false,
    reasoning_keys: None,
    has_text_replies: false,
    assembly: None,
    api_of_reply: |_| None,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestFormat {
    Json,
    Multipart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UsageShape {
    /// Nothing is generated, so there is no completion.
    PromptOnly,
    /// Counts of the prompt and the completion.
    Plain,
    /// The same, with a prompt count that leaves out the tokens read from the cache and written to it.
    CacheApart,
    /// The counts with chat's `total_tokens` and `prompt_tokens_details`, which we complete.
    Chat,
}

/// How a whole reply differs from the chunks of a stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Assembly {
    /// The reply's `object`, as JSON, if it is not that of the chunks.
    pub(crate) label: Option<&'static str>,
    /// Writes the members of a choice that hold its texts, which come escaped and in the order of [`Self::TEXTS`].
    pub(crate) write_texts: fn(&[Vec<u8>; 3], &mut Vec<u8>),
}

impl Assembly {
    pub(crate) const TEXTS: [Node; 3] = [Node::Answer, Node::Thought, Node::ThoughtAlias];
}

/// What an event means for the accounting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Meaning {
    pub(crate) content: Content,
    /// Nothing of the answer follows.
    pub(crate) terminal: bool,
    /// It reports an error.
    pub(crate) failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Content {
    /// Generation caused the event, so its arrival times a token.
    Generated,
    /// Its usage is the whole request's, not a running total.
    FinalUsage,
    #[default]
    Other,
}

impl Content {
    pub(super) fn of(is_generated: bool, has_final_usage: bool) -> Self {
        match (is_generated, has_final_usage) {
            (_, true) => Self::FinalUsage,
            (true, false) => Self::Generated,
            (false, false) => Self::Other,
        }
    }
}
