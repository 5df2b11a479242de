//! Speech to text. The request is a form, and a stream has either chat's chunks or typed events.

use super::chat;
use super::definition::{Content, Dialect, Meaning, PLAIN, RequestFormat};
use super::facts::Facts;
use super::fields::{self, Field};
use super::node::Node;
use super::plan::{Addition, Delivery, Plan, Request, UsageChunk};
use crate::Api;
use crate::engine::Extension;
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] = &[
    TRANSCRIPTION,
    Dialect { api: Api::Translation, paths: &["/v1/audio/translations"], plan: plan_translation, ..TRANSCRIPTION },
];

const TRANSCRIPTION: Dialect = Dialect {
    api: Api::Transcription,
    paths: &["/v1/audio/transcriptions", "/audio/transcriptions"],
    request_format: RequestFormat::Multipart,
    in_request,
    additions: &[&INCLUDE_USAGE],
    plan,
    in_event: in_response,
    in_body: in_response,
    meaning,
    is_edited: true,
    has_text_replies: true,
    ..PLAIN
};

const INCLUDE_USAGE: Addition =
    Addition { extension: Some(Extension::AudioUsage), ..Addition::flag(Field::IncludeUsage, "stream_include_usage") };

fn in_request(parent: Field, name: &[u8]) -> Option<Field> {
    match name {
        b"stream_include_usage" => Some(Field::IncludeUsage),
        b"stream_continuous_usage_stats" => Some(Field::ContinuousUsage),
        b"response_format" => Some(Field::Format),
        // A hint for the transcription, and only a small part of what the model reads.
        b"prompt" => None,
        _ => fields::common(parent, name),
    }
}

fn plan(request: &Request<'_>) -> Plan {
    let mut plan = Plan::new(request);
    if plan.delivery == Delivery::Stream && plan.add(&INCLUDE_USAGE, request) {
        plan.usage_chunk = UsageChunk::Hidden;
    }
    plan
}

/// A whole translation gives the audio's duration only in its verbose form, and never a usage.
fn plan_translation(request: &Request<'_>) -> Plan {
    let mut plan = plan(request);
    let is_verbose = request.fields.text(Field::Format) == Some("verbose_json");
    plan.give_up_if(plan.delivery == Delivery::Whole && !is_verbose, Skip::NoUsage);
    plan
}

fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    match (parent, key) {
        (Node::Usage, b"seconds") | (Node::Root, b"duration") => Some(Node::Seconds),
        (Node::Root, b"type") => Some(Node::Label),
        (Node::Root, b"delta") => Some(Node::Answer),
        _ => chat::in_response(parent, key),
    }
}

fn meaning(facts: &Facts) -> Meaning {
    let as_chunk = chat::meaning(facts);
    match facts.label.as_slice() {
        b"transcript.text.done" => Meaning { terminal: true, ..as_chunk },
        label if label.starts_with(b"transcript.") && as_chunk.content == Content::Other => {
            Meaning { content: Content::Generated, ..as_chunk }
        }
        _ => as_chunk,
    }
}
