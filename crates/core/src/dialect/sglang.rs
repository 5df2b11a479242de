//! SGLang's own text completions. Each event has the running counts of its choice in `meta_info`.
//!
//! The text and the ids are not read: an event usually repeats all of them so far.

use super::definition::{Content, Dialect, Meaning, PLAIN};
use super::facts::Facts;
use super::fields::{self, Field};
use super::node::{self, Node};
use super::plan::Plan;
use crate::Api;
use crate::json::ELEMENT;

pub(super) static DIALECTS: &[Dialect] = &[Dialect {
    api: Api::Completions,
    paths: &["/generate", "/vertex_generate"],
    takes_put: true,
    in_request,
    plan: Plan::with_running_counts,
    in_event: in_response,
    in_body: in_response,
    meaning,
    counts_reasoning: true,
    ..PLAIN
}];

fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    match (parent, key) {
        (Field::Root, b"text" | b"input_ids") => Some(Field::Prompt),
        (Field::Root, b"instances") => Some(Field::Text),
        (Field::Root, b"sampling_params") => Some(Field::Sampling),
        _ => fields::common(parent, key),
    }
}

/// With several prompts or choices, a whole reply is a list of replies.
pub(super) fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, b"predictions") => Node::Output,
        (Node::Root | Node::Output, ELEMENT) => Node::Item,
        (Node::Root, b"index") => Node::Index,
        (Node::Root | Node::Item, b"meta_info") => Node::Summand,
        (Node::Summand, b"id") => Node::Id,
        (Node::Summand, b"finish_reason") => Node::Ending,
        (Node::Ending, b"type") => Node::FinishReason,
        _ => return node::common(parent, key),
    })
}

fn meaning(facts: &Facts) -> Meaning {
    Meaning { content: Content::of(facts.has(Node::Summand), false), terminal: false, failed: facts.is_error() }
}
