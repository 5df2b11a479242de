//! Chat completions, and text completions, which share their options and their chunks.

use super::definition::{Assembly, Content, Dialect, Meaning, PLAIN, UsageShape};
use super::facts::Facts;
use super::fields::{self, Field, Flag, RequestFields, Value};
use super::node::{self, Node};
use super::plan::{Addition, Delivery, Plan, Request, UsageChunk};
use crate::Api;
use crate::engine::Extension;
use crate::json::{ELEMENT, Kind};
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] = &[
    CHAT,
    COMPLETIONS,
    // Many conversations in one chat-shaped body.
    Dialect { paths: &["/v1/chat/completions/batch"], in_request: in_batch, assembly: None, ..CHAT },
];

pub(super) const CHAT: Dialect = Dialect {
    api: Api::Chat,
    paths: &["/v1/chat/completions", "/chat/completions"],
    plan: plan_chat,
    reasoning_keys: Some(("completion_tokens_details", "reasoning_tokens")),
    assembly: Some(Assembly { label: Some(r#""chat.completion""#), write_texts: write_message }),
    ..COMPLETIONS
};

pub(super) const COMPLETIONS: Dialect = Dialect {
    api: Api::Completions,
    paths: &["/v1/completions"],
    in_request,
    additions: &[&INCLUDE_USAGE, &RETURN_TOKEN_IDS],
    plan: plan_completion,
    in_event: in_response,
    in_body: in_response,
    meaning,
    usage: UsageShape::Chat,
    assembly: Some(Assembly { label: None, write_texts: |[text, ..], out| write(out, &[br#""text":""#, text, b"\""]) }),
    ..PLAIN
};

const STREAM: Addition = Addition::flag(Field::Stream, "stream");
const INCLUDE_USAGE: Addition = stream_option(Field::IncludeUsage, "include_usage");
const CONTINUOUS_USAGE: Addition = stream_option(Field::ContinuousUsage, "continuous_usage_stats");
const RETURN_TOKEN_IDS: Addition = Addition {
    extension: Some(Extension::ReturnTokenIds),
    hides: &[Node::PromptIds, Node::OutputIds],
    ..Addition::flag(Field::ReturnTokenIds, "return_token_ids")
};

const fn stream_option(field: Field, key: &'static str) -> Addition {
    Addition { parent: Some((Field::StreamOptions, "stream_options")), ..Addition::flag(field, key) }
}

pub(super) fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    Some(match (parent, key) {
        (Field::Root, b"stream_options") => Field::StreamOptions,
        (Field::Root, b"return_token_ids") => Field::ReturnTokenIds,
        (Field::Root, b"n") => Field::Choices,
        (Field::Root, b"echo") => Field::Echo,
        (Field::Root, b"continue_final_message") => Field::ContinueFinalMessage,
        (Field::Root, b"timings_per_token") => Field::TimingsPerToken,
        (Field::Root, b"reasoning_effort") => Field::Effort,
        (Field::Root, b"prompt") => Field::Prompt,
        (Field::Root, b"prompt_embeds") => Field::Embeds,
        (Field::Root, _) if is_unstreamable(key) => Field::Unstreamable,
        (Field::StreamOptions, b"include_usage") => Field::IncludeUsage,
        (Field::StreamOptions, b"continuous_usage_stats") => Field::ContinuousUsage,
        (Field::Prompt, ELEMENT) => Field::PromptPart,
        (Field::Embeds, ELEMENT) => Field::EmbedsPart,
        _ => return fields::common(parent, key),
    })
}

/// A batch is never streamed, whatever its request says.
fn in_batch(parent: Field, key: &[u8]) -> Option<Field> {
    in_request(parent, key).filter(|field| *field != Field::Stream)
}

/// Whether a field puts something into a whole reply that an assembled one would lack. Engines keep adding `return_`
/// fields of that kind.
fn is_unstreamable(key: &[u8]) -> bool {
    matches!(key, b"tools" | b"functions" | b"use_beam_search" | b"best_of" | b"audio")
        || key.starts_with(b"return_")
        || key.ends_with(b"logprobs")
        || key.ends_with(b"_transfer_params")
}

fn plan_chat(request: &Request<'_>) -> Plan {
    let mut plan = plan_stream(request);
    // A stream's ids count it if the client leaves. A whole reply needs them only to count its reasoning.
    if plan.delivery != Delivery::Whole || request.policy.wants_ids {
        plan.add(&RETURN_TOKEN_IDS, request);
    }
    plan.give_up_if(plan.choices > request.settings.limits.choices as u64, Skip::TooManyChoices);
    plan
}

fn plan_completion(request: &Request<'_>) -> Plan {
    let mut plan = Plan { echoes_prompt: request.fields.is_on(Field::Echo), ..plan_stream(request) };
    plan.choices = plan.choices.saturating_mul(request.fields.prompts());
    // With `echo`, vLLM would send the ids in place of the echoed text.
    if plan.delivery != Delivery::Whole && !plan.echoes_prompt {
        plan.add(&RETURN_TOKEN_IDS, request);
    }
    plan
}

/// Decides whether the engine streams, and if so asks it for the usage.
fn plan_stream(request: &Request<'_>) -> Plan {
    let (fields, mut plan) = (request.fields, Plan::new(request));
    if request.may_restream && fields.spilled.is_none() && streams_alike(fields) && plan.add(&STREAM, request) {
        plan.delivery = Delivery::Restream;
    }
    if plan.delivery != Delivery::Whole && fields.is_unused(Field::IncludeUsage) {
        ask_for_usage(request, &mut plan);
    }
    // vLLM refuses such a value. An engine that takes it may stream with no usage.
    let is_unclear = |field| fields.flag(field) == Flag::Invalid;
    plan.give_up_if(is_unclear(Field::Stream) || is_unclear(Field::IncludeUsage), Skip::UnreadableRequest);
    plan
}

fn ask_for_usage(request: &Request<'_>, plan: &mut Plan) {
    let fields = request.fields;
    let has_options = fields.value(Field::StreamOptions) == Some(&Value::Container(Kind::Object));
    if fields.has(Field::StreamOptions) && !has_options {
        return;
    }
    // Options that have already been forwarded can only be changed by sending them again under the same key.
    let repeats_key = fields.spilled.is_some() && fields.value(Field::StreamOptions).is_some();
    if repeats_key && !request.policy.engine.takes_repeated_keys {
        plan.uncountable = fields.spilled;
        return;
    }
    plan.additions.push(&INCLUDE_USAGE);
    plan.additions.extend((repeats_key && plan.running_usage).then_some(&CONTINUOUS_USAGE));
    plan.usage_chunk = match fields.flag(Field::IncludeUsage) {
        _ if plan.delivery == Delivery::Restream => UsageChunk::Shown,
        Flag::Absent if has_options => UsageChunk::HiddenUnlessImplied,
        _ => UsageChunk::Hidden,
    };
}

/// Whether a stream of this request assembles into the reply that the engine would have given whole.
fn streams_alike(fields: &RequestFields) -> bool {
    [Field::StreamOptions, Field::Echo, Field::ReturnTokenIds].into_iter().all(|field| fields.is_unused(field))
        && fields.flag(Field::IncludeReasoning) != Flag::Off
        && !fields.unstreamable
}

pub(super) fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, b"choices") => Node::Choices,
        (Node::Root, b"id") => Node::Id,
        (Node::Root, b"object") => Node::Label,
        (Node::Root, b"system_fingerprint") => Node::Fingerprint,
        (Node::Root, b"prompt_progress") => Node::Progress,
        (Node::Root, b"prompt_text") => Node::PromptText,
        (Node::Root | Node::Choice, b"prompt_token_ids") => Node::PromptIds,
        (Node::Choices, ELEMENT) => Node::Choice,
        (Node::Choice, b"index") => Node::Index,
        (Node::Choice, b"delta" | b"message") => Node::Delta,
        (Node::Choice, b"token_ids") => Node::OutputIds,
        (Node::Choice, b"logprobs") => Node::Logprobs,
        (Node::Choice, b"finish_reason") => Node::FinishReason,
        (Node::Choice, b"stop_reason") => Node::StopReason,
        (Node::Choice, b"text") | (Node::Delta, b"content") => Node::Answer,
        (Node::Delta, b"reasoning") => Node::Thought,
        (Node::Delta, b"reasoning_content") => Node::ThoughtAlias,
        (Node::Delta, b"tool_calls") => Node::ToolCall,
        (Node::Usage, b"prompt_tokens_details") => Node::PromptDetails,
        (Node::Usage, b"completion_tokens_details") => Node::CompletionDetails,
        (Node::Usage, b"prompt_cache_hit_tokens") => Node::CacheHits,
        (Node::Usage, b"reasoning_tokens") => Node::FlatReasoningTokens,
        (Node::PromptDetails, b"cached_tokens") => Node::CachedTokens,
        (Node::CompletionDetails, b"reasoning_tokens") => Node::ReasoningTokens,
        _ => return node::common(parent, key),
    })
}

pub(super) fn meaning(facts: &Facts) -> Meaning {
    let is_generated = facts.choices > 0 && !facts.has(Node::Progress);
    let content = Content::of(is_generated, facts.choices == 0 && facts.object(Node::Usage).is_some());
    Meaning { content, terminal: false, failed: facts.is_error() }
}

fn write_message([answer, thought, alias]: &[Vec<u8>; 3], out: &mut Vec<u8>) {
    write(out, &[br#""message":{"role":"assistant","content":"#]);
    // vLLM's own reply has a null content when the output ends inside a thought.
    if answer.is_empty() && !(thought.is_empty() && alias.is_empty()) {
        write(out, &[b"null"]);
    } else {
        write(out, &[b"\"", answer, b"\""]);
    }
    for (key, text) in [("reasoning", thought), ("reasoning_content", alias)] {
        if !text.is_empty() {
            write(out, &[b",\"", key.as_bytes(), b"\":\"", text, b"\""]);
        }
    }
    out.push(b'}');
}

fn write(out: &mut Vec<u8>, parts: &[&[u8]]) {
    parts.iter().for_each(|part| out.extend_from_slice(part));
}
