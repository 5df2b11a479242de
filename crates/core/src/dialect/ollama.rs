//! Ollama's own API. A stream has one JSON object on each line, and its last line has the counts and the durations.

use super::definition::{Content, Dialect, Meaning, PLAIN, UsageShape};
use super::facts::Facts;
use super::fields::{self, Field, Flag};
use super::node::{self, Node};
use super::plan::{Delivery, Plan, Request};
use crate::Api;
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] = &[
    CHAT,
    Dialect { api: Api::Completions, paths: &["/api/generate"], in_request: in_generate, ..CHAT },
    EMBED,
    // The older route, whose reply has no count.
    Dialect { paths: &["/api/embeddings"], plan: |request| Plan::uncountable(request, Skip::NoUsage), ..EMBED },
];

const CHAT: Dialect = Dialect {
    api: Api::Chat,
    paths: &["/api/chat"],
    plan,
    in_event: in_response,
    in_body: in_response,
    meaning,
    counts_reasoning: true,
    ..PLAIN
};

const EMBED: Dialect = Dialect {
    api: Api::Embeddings,
    paths: &["/api/embed"],
    in_event: in_response,
    in_body: in_response,
    usage: UsageShape::PromptOnly,
    ..PLAIN
};

/// The prompt of `/api/generate` goes through the model's template, as one message.
fn in_generate(parent: Field, key: &[u8]) -> Option<Field> {
    match (parent, key) {
        (Field::Root, b"prompt") => Some(Field::Messages),
        (Field::Root, b"context") => Some(Field::Prompt),
        (Field::Root, b"images") => Some(Field::Media),
        _ => fields::common(parent, key),
    }
}

/// Ollama streams unless it is told not to.
fn plan(request: &Request<'_>) -> Plan {
    let is_whole = request.fields.flag(Field::Stream) == Flag::Off;
    Plan { delivery: if is_whole { Delivery::Whole } else { Delivery::Stream }, ..Plan::new(request) }
}

fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, b"message") => Node::Delta,
        (Node::Root, b"response") | (Node::Delta, b"content") => Node::Answer,
        (Node::Root | Node::Delta, b"thinking") => Node::Thought,
        (Node::Delta, b"tool_calls") => Node::CallId,
        (Node::Root, b"done") => Node::Done,
        (Node::Root, b"done_reason") => Node::Status,
        (Node::Root, b"prompt_eval_count") => Node::PromptTokens,
        (Node::Root, b"eval_count") => Node::CompletionTokens,
        (Node::Root, b"prompt_eval_duration") => Node::PromptNs,
        (Node::Root, b"eval_duration") => Node::PredictedNs,
        _ => return node::common(parent, key),
    })
}

fn meaning(facts: &Facts) -> Meaning {
    let (is_done, failed) = (facts.is_true(Node::Done), facts.is_error());
    Meaning { content: Content::of(!failed, is_done), terminal: is_done || failed, failed }
}
