//! Chat completions, and text completions, which share their options and their chunks.

use super::definition::{Assembly, Content, Dialect, Meaning, PLAIN, UsageShape};
use super::facts::Facts;
use super::fields::{self, Field, Flag, RequestFields, Value};
use super::node::{self, Node};
use super::plan::{Addition, AskedBy, Delivery, Plan, Request, UsageChunk};
use crate::Api;
use crate::engine::Extension;
use crate::json::{ELEMENT, Kind};
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] = &[
    CHAT,
    COMPLETIONS,
    // Many conversations in one chat-shaped body.
    Dialect { paths: &["/v1/chat/completions/batch"], in_request: in_batch, assembly: None, ..CHAT },
    // vLLM's text completion of token ids, which always returns the output's.
    Dialect {
        paths: &["/inference/v1/generate"],
        in_request: in_generate,
        plan: plan_stream,
        assembly: None,
        ..COMPLETIONS
    },
];

pub(super) const CHAT: Dialect = Dialect {
    api: Api::Chat,
    paths: &["/v1/chat/completions", "/chat/completions"],
    plan: plan_chat,
    counts_reasoning: true,
    reasoning_keys: Some(("completion_tokens_details", "reasoning_tokens")),
    assembly: Some(Assembly { label: Some(r#""chat.completion""#), write_texts: write_message }),
    ..COMPLETIONS
};

pub(super) const COMPLETIONS: Dialect = Dialect {
    api: Api::Completions,
    paths: &["/v1/completions"],
    in_request,
    additions: &[
        &INCLUDE_USAGE,
        &RETURN_TOKEN_IDS,
        &SGLEXT_INPUT_IDS,
        &SGLEXT_OUTPUT_IDS,
        &NVEXT_IDS,
        &RUNNING_TIMINGS,
    ],
    plan: plan_completion,
    in_event: in_response,
    in_body: in_response,
    meaning,
    usage: UsageShape::Chat,
    is_edited: true,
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
const STREAMED_TOKEN_IDS: Addition = Addition { extension: Some(Extension::StreamedTokenIds), ..RETURN_TOKEN_IDS };
const SGLEXT_INPUT_IDS: Addition = Addition {
    extension: Some(Extension::SglextIds),
    hides: &[Node::IdCarrier, Node::PromptIds],
    ..Addition::flag(Field::SglextInputIds, "return_input_ids_in_sglext")
};
const SGLEXT_OUTPUT_IDS: Addition = Addition {
    extension: Some(Extension::SglextIds),
    hides: &[Node::IdCarrier, Node::OutputIdLists, Node::OutputIds],
    ..Addition::flag(Field::SglextOutputIds, "return_output_ids_in_sglext")
};
const NVEXT_IDS: Addition = Addition {
    extension: Some(Extension::NvextIds),
    parent: Some((Field::Nvext, "nvext")),
    field: Field::NvextFields,
    key: "extra_fields",
    value: r#"["completion_token_ids"]"#,
    hides: &[Node::IdCarrier, Node::OutputIds],
};
const RUNNING_USAGE: Addition = Addition { extension: Some(Extension::RunningUsage), ..CONTINUOUS_USAGE };
const NO_RUNNING_USAGE: Addition = Addition { value: "false", ..CONTINUOUS_USAGE };
const RUNNING_TIMINGS: Addition = Addition {
    extension: Some(Extension::RunningTimings),
    ..Addition::flag(Field::TimingsPerToken, "timings_per_token")
};

const fn stream_option(field: Field, key: &'static str) -> Addition {
    Addition { parent: Some((Field::StreamOptions, "stream_options")), ..Addition::flag(field, key) }
}

pub(super) fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    Some(match (parent, key) {
        (Field::Root, b"stream_options") => Field::StreamOptions,
        (Field::Root, b"return_token_ids") => Field::ReturnTokenIds,
        (Field::Root, b"return_input_ids_in_sglext") => Field::SglextInputIds,
        (Field::Root, b"return_output_ids_in_sglext") => Field::SglextOutputIds,
        (Field::Root, b"nvext") => Field::Nvext,
        (Field::Root, b"n") => Field::Choices,
        (Field::Root, b"echo") => Field::Echo,
        (Field::Root, b"continue_final_message") => Field::ContinueFinalMessage,
        (Field::Root, b"timings_per_token") => Field::TimingsPerToken,
        (Field::Root, b"reasoning_effort") => Field::Effort,
        (Field::Root, b"prompt_embeds") => Field::Embeds,
        (Field::Root, _) if is_unstreamable(key) => Field::Unstreamable,
        (Field::StreamOptions, b"include_usage") => Field::IncludeUsage,
        (Field::StreamOptions, b"continuous_usage_stats") => Field::ContinuousUsage,
        (Field::Nvext, b"extra_fields") => Field::NvextFields,
        (Field::Embeds, ELEMENT) => Field::EmbedsPart,
        _ => return fields::common(parent, key),
    })
}

fn in_generate(parent: Field, key: &[u8]) -> Option<Field> {
    match (parent, key) {
        (Field::Root, b"token_ids") => Some(Field::Prompt),
        (Field::Root, b"sampling_params") => Some(Field::Sampling),
        _ => in_request(parent, key),
    }
}

/// A batch is never streamed, whatever its request says.
fn in_batch(parent: Field, key: &[u8]) -> Option<Field> {
    in_request(parent, key).filter(|field| *field != Field::Stream)
}

/// Whether a field puts something into a whole reply that an assembled one would lack. Engines keep adding `return_`
/// fields of that kind.
fn is_unstreamable(key: &[u8]) -> bool {
    matches!(key, b"use_beam_search" | b"best_of" | b"audio")
        || key.starts_with(b"return_")
        || key.ends_with(b"logprobs")
        || key.ends_with(b"_transfer_params")
}

fn plan_chat(request: &Request<'_>) -> Plan {
    let mut plan = plan_stream(request);
    // A stream's ids count it if the client leaves. A whole reply needs them only to count its reasoning.
    if plan.delivery != Delivery::Whole {
        plan.add(&STREAMED_TOKEN_IDS, request);
        ask_for_nvext_ids(request, &mut plan);
        // These come only at the end, so they too serve only the reasoning count.
        if request.policy.wants_ids {
            plan.add(&SGLEXT_INPUT_IDS, request);
            plan.add(&SGLEXT_OUTPUT_IDS, request);
        }
    } else if request.policy.wants_ids {
        plan.add(&RETURN_TOKEN_IDS, request);
        ask_for_nvext_ids(request, &mut plan);
    }
    plan.give_up_if(plan.choices > request.settings.limits.choices as u64, Skip::TooManyChoices);
    plan
}

fn plan_completion(request: &Request<'_>) -> Plan {
    let mut plan = Plan { echoes_prompt: request.fields.is_on(Field::Echo), ..plan_stream(request) };
    plan.choices = plan.choices.saturating_mul(request.fields.prompts());
    // With `echo`, vLLM would send the ids in place of the echoed text.
    if plan.delivery != Delivery::Whole && !plan.echoes_prompt {
        plan.add(&STREAMED_TOKEN_IDS, request);
        ask_for_nvext_ids(request, &mut plan);
    }
    plan
}

fn ask_for_nvext_ids(request: &Request<'_>, plan: &mut Plan) {
    let is_editable = request.fields.spilled.is_none() && is_object_or_unset(request.fields, Field::Nvext);
    if plan.choices == 1 && is_editable {
        plan.add(&NVEXT_IDS, request);
    }
}

fn is_object_or_unset(fields: &RequestFields, field: Field) -> bool {
    !fields.has(field) || fields.value(field) == Some(&Value::Container(Kind::Object))
}

/// Decides whether the engine streams, and if so asks it for the usage.
fn plan_stream(request: &Request<'_>) -> Plan {
    let (fields, mut plan) = (request.fields, Plan::new(request));
    if request.may_restream
        && fields.spilled.is_none()
        && streams_alike(fields)
        && request.may_get(&INCLUDE_USAGE)
        && plan.add(&STREAM, request)
    {
        plan.delivery = Delivery::Restream;
    }
    if plan.delivery != Delivery::Whole {
        set_stream_options(request, &mut plan);
    }
    if plan.delivery == Delivery::Stream && plan.add(&RUNNING_TIMINGS, request) {
        plan.timings_per_token = AskedBy::Us;
    }
    // vLLM refuses such a value. An engine that takes it may stream with no usage.
    let is_unclear = |field| fields.flag(field) == Flag::Invalid;
    let has_odd_options = plan.delivery == Delivery::Stream && !is_object_or_unset(fields, Field::StreamOptions);
    plan.give_up_if(
        is_unclear(Field::Stream) || is_unclear(Field::IncludeUsage) || has_odd_options,
        Skip::UnreadableRequest,
    );
    plan
}

fn set_stream_options(request: &Request<'_>, plan: &mut Plan) {
    let (fields, engine) = (request.fields, &request.policy.engine);
    if !is_object_or_unset(fields, Field::StreamOptions) || !request.may_get(&INCLUDE_USAGE) {
        return;
    }
    // Options that have already been forwarded can only be changed by sending them again under the same key.
    let repeats_key = fields.spilled.is_some() && fields.value(Field::StreamOptions).is_some();
    if repeats_key && !(engine.takes_repeated_keys && fields.is_unused(Field::IncludeUsage)) {
        plan.uncountable = fields.spilled.filter(|_| fields.is_unused(Field::IncludeUsage));
        return;
    }
    let may_be_implied = fields.has(Field::StreamOptions) && fields.flag(Field::IncludeUsage) == Flag::Absent;
    if plan.add(&INCLUDE_USAGE, request) {
        if plan.delivery == Delivery::Stream {
            plan.usage_chunk = if may_be_implied { UsageChunk::HiddenUnlessImplied } else { UsageChunk::Hidden };
        }
        if repeats_key && plan.running_usage == AskedBy::Client {
            plan.additions.push(&CONTINUOUS_USAGE);
        }
        // Asking for the final usage must not turn on a running usage that the client would not have had.
        if engine.options_imply_running_usage && !may_be_implied && !fields.has(Field::ContinuousUsage) {
            plan.add(&NO_RUNNING_USAGE, request);
        }
    }
    if plan.delivery == Delivery::Stream && plan.add(&RUNNING_USAGE, request) {
        plan.running_usage = AskedBy::Us;
    }
}

/// Whether a stream of this request assembles into the reply that the engine would have given whole.
fn streams_alike(fields: &RequestFields) -> bool {
    [Field::StreamOptions, Field::Echo, Field::ReturnTokenIds, Field::SglextInputIds, Field::SglextOutputIds]
        .into_iter()
        .all(|field| fields.is_unused(field))
        && fields.flag(Field::IncludeReasoning) != Flag::Off
        && !fields.unstreamable
}

pub(super) fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, b"choices") => Node::Choices,
        (Node::Root, b"request_id") => Node::Id,
        (Node::Root, b"sglext" | b"nvext") => Node::IdCarrier,
        (Node::Root, b"object") => Node::Label,
        (Node::Root, b"system_fingerprint") => Node::Fingerprint,
        (Node::Root, b"prompt_progress") => Node::Progress,
        (Node::Root, b"prompt_text") => Node::PromptText,
        (Node::Root | Node::Choice, b"prompt_token_ids") => Node::PromptIds,
        (Node::Choices, ELEMENT) => Node::Choice,
        (Node::Choice, b"index") => Node::Index,
        (Node::Choice, b"delta" | b"message") => Node::Delta,
        (Node::Choice, b"token_ids" | b"response_token_ids") => Node::OutputIds,
        (Node::Choice, b"usage") => Node::ChoiceUsage,
        (Node::Choice, b"logprobs") => Node::Logprobs,
        (Node::Choice, b"finish_reason") => Node::FinishReason,
        (Node::Choice, b"stop_reason") => Node::StopReason,
        (Node::Choice, b"text") | (Node::Delta, b"content") => Node::Answer,
        (Node::Delta, b"reasoning") => Node::Thought,
        (Node::Delta, b"reasoning_content") => Node::ThoughtAlias,
        (Node::Delta, b"tool_calls") => Node::ToolCall,
        (Node::IdCarrier, b"input_ids") => Node::PromptIds,
        (Node::IdCarrier, b"output_ids") => Node::OutputIdLists,
        (Node::IdCarrier, b"completion_token_ids") => Node::OutputIds,
        (Node::IdCarrier, _) => Node::Unrelated,
        (Node::Vendor, b"usage") => Node::VendorUsage,
        (Node::Root, _) if key != ELEMENT => node::common(parent, key).unwrap_or(Node::Vendor),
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
