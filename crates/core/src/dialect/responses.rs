//! OpenAI's Responses API.

use super::definition::{Content, Dialect, Meaning, PLAIN};
use super::facts::Facts;
use super::fields::{self, Field, Flag};
use super::node::{self, Node};
use super::plan::{Addition, Plan, Request};
use crate::Api;
use crate::engine::Extension;
use crate::json::ELEMENT;
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] = &[
    RESPONSES,
    // Its reply is a summary of the input, which has no messages to ask for.
    Dialect { paths: &["/v1/responses/compact", "/responses/compact"], additions: &[], plan: Plan::new, ..RESPONSES },
];

const RESPONSES: Dialect = Dialect {
    api: Api::Responses,
    paths: &["/v1/responses", "/responses"],
    in_request,
    additions: &[&RESPONSE_MESSAGES],
    plan,
    in_event,
    in_body,
    meaning,
    // Ollama gives the whole thought as its summary.
    thought_labels: &[
        b"reasoning_text",
        b"summary_text",
        b"response.reasoning_text.delta",
        b"response.reasoning.delta",
        b"response.reasoning_summary_text.delta",
    ],
    counts_reasoning: true,
    is_edited: true,
    reasoning_keys: Some(("output_tokens_details", "reasoning_tokens")),
    ..PLAIN
};

/// The raw input and output, with their token ids.
const RESPONSE_MESSAGES: Addition = Addition {
    extension: Some(Extension::ResponseMessages),
    hides: &[Node::InputMessages, Node::OutputMessages],
    ..Addition::flag(Field::ResponseMessages, "enable_response_messages")
};

fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    Some(match (parent, key) {
        (Field::Root, b"enable_response_messages") => Field::ResponseMessages,
        (Field::Root, b"input") => Field::Messages,
        // Options for the answer, and no text of the prompt.
        (Field::Root, b"text") => return None,
        (Field::Root, b"store") => Field::Store,
        (Field::Root, b"background") => Field::Background,
        (Field::Root, b"previous_response_id") => Field::PreviousResponse,
        (Field::Root, b"continue_final_message") => Field::ContinueFinalMessage,
        (Field::Root, b"reasoning") => Field::ReasoningOptions,
        (Field::ReasoningOptions, b"effort") => Field::Effort,
        _ => return fields::common(parent, key),
    })
}

fn plan(request: &Request<'_>) -> Plan {
    let (fields, policy, mut plan) = (request.fields, request.policy, Plan::new(request));
    let is_stored = match fields.flag(Field::Store) {
        Flag::On | Flag::Invalid => policy.stores_responses.unwrap_or(true),
        Flag::Off | Flag::Null => false,
        // By default vLLM stores nothing. Where a wrong guess would keep a hidden thought, we do not guess.
        Flag::Absent => policy.stores_responses.unwrap_or(fields.has(Field::PreviousResponse) || plan.hides_reasoning),
    };
    // A stored response would keep the messages that we ask for, and show them when it is fetched.
    if policy.wants_ids && !policy.is_harmony && !is_stored && !fields.is_on(Field::Background) {
        plan.add(&RESPONSE_MESSAGES, request);
    }
    // In the background the engine goes on when the client leaves, even a stream, and keeps the answer to be fetched.
    plan.give_up_if(!fields.is_unused(Field::Background), Skip::NoUsage);
    plan
}

/// A stream's text is read from its deltas, so the copy in the last event's `output` is passed over.
fn in_event(parent: Node, key: &[u8]) -> Option<Node> {
    match (parent, key) {
        (Node::Root, b"type") => Some(Node::Label),
        (Node::Root, b"response") => Some(Node::Envelope),
        (Node::Root, b"delta") => Some(Node::Answer),
        (Node::Root, b"item") => Some(Node::OutputItem),
        _ => in_response(parent, key),
    }
}

fn in_body(parent: Node, key: &[u8]) -> Option<Node> {
    match (parent, key) {
        (Node::Root, b"output") => Some(Node::Output),
        (Node::Output, ELEMENT) => Some(Node::OutputItem),
        (Node::OutputItem, b"content" | b"summary") => Some(Node::Parts),
        (Node::Parts, ELEMENT) => Some(Node::Part),
        (Node::Part, b"type") => Some(Node::Label),
        (Node::Part, b"text") => Some(Node::Answer),
        _ => in_response(parent, key),
    }
}

fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root | Node::Envelope, b"input_messages") => Node::InputMessages,
        (Node::Root | Node::Envelope, b"output_messages") => Node::OutputMessages,
        (Node::InputMessages, ELEMENT) => Node::InputMessage,
        (Node::OutputMessages, ELEMENT) => Node::OutputMessage,
        (Node::InputMessage, b"tokens") => Node::PromptIds,
        (Node::OutputMessage, b"tokens") => Node::OutputIds,
        (Node::Root | Node::Envelope, b"status") => Node::Status,
        (Node::Root | Node::Envelope, b"incomplete_details") => Node::Ending,
        (Node::Ending, b"reason") => Node::Status,
        (Node::OutputItem, b"call_id") => Node::CallId,
        (Node::OutputItem, b"caller") => Node::Caller,
        (Node::Caller, b"caller_id") => Node::CallingProgram,
        _ => return node::common(parent, key),
    })
}

fn meaning(facts: &Facts) -> Meaning {
    let failed = facts.is_error() || matches!(facts.label.as_slice(), b"response.failed" | b"response.error");
    let terminal = failed || matches!(facts.label.as_slice(), b"response.completed" | b"response.incomplete");
    // Events that carry the response, such as `response.created`, leave before or after generation.
    let is_generated = !terminal && facts.label.starts_with(b"response.") && !facts.has(Node::Envelope);
    Meaning { content: Content::of(is_generated, terminal && facts.object(Node::Usage).is_some()), terminal, failed }
}
