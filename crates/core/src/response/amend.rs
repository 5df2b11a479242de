//! The edits that put our figures into a response.

use crate::dialect::{Facts, Node, UsageShape};
use crate::figures::Figures;
use crate::json::{Edits, Span};
use crate::observed::Observed;
use crate::{Counts, ReasoningSource, TimingsStyle, UsageOptions, make_usage};

/// Corrects the request's final usage, and adds its cost, and `timings` beside it.
pub(super) fn final_usage(facts: &Facts, observed: &Observed, edits: &mut Edits) {
    // A usage of zeros is no usage, and an estimate never goes into a response.
    let Some(usage) = facts.object(Node::Usage).filter(|_| observed.reported().has_counts()) else { return };
    let figures = Figures::of(observed);
    if let Some(cost) = figures.cost(observed) {
        edits.set_raw(usage, "cost", facts.span(Node::Cost), cost.to_string().as_bytes());
    }
    let Some(counts) = figures.counts.complete().filter(|_| observed.context().dialect.is_edited) else { return };
    if !observed.reported().usage.exceeds_its_parts && !observed.has_usage_by_choice() {
        // The engine's 0 is no reason to write anything.
        if figures.counts.reasoning_source != ReasoningSource::Engine || figures.counts.reasoning > Some(0) {
            reasoning(facts, observed, usage, counts, edits);
        }
        let options = UsageOptions::default().prompt_tokens_details(observed.context().settings.prompt_tokens_details);
        let made = make_usage(counts, options);
        if is_chat_usage(observed) && facts.count(Node::TotalTokens) != Some(made.total_tokens) {
            edits.set(usage, "total_tokens", facts.span(Node::TotalTokens), &made.total_tokens);
        }
        if let Some(details) = made.prompt_tokens_details.filter(|_| is_chat_usage(observed)) {
            match facts.object(Node::PromptDetails) {
                Some(_) if facts.has(Node::CachedTokens) => {}
                Some(object) => {
                    edits.set(object, "cached_tokens", facts.span(Node::CachedTokens), &made.cached_tokens())
                }
                None => edits.set(usage, "prompt_tokens_details", facts.span(Node::PromptDetails), &details),
            }
        }
    }
    timings(facts, observed, &figures, edits);
}

/// Gives a chunk's running usage the running reasoning count of its choice.
pub(super) fn running_usage(facts: &Facts, observed: &Observed, edits: &mut Edits) {
    let count =
        facts.count(Node::CompletionTokens).and_then(|total| observed.tokens().reasoning_of(facts.index, total));
    if let (Some(usage), Some(count)) = (facts.object(Node::Usage), count) {
        reasoning(facts, observed, usage, Counts::new(0, count).reasoning(Some(count)), edits);
    }
}

pub(super) fn timings(facts: &Facts, observed: &Observed, figures: &Figures, edits: &mut Edits) {
    let (Some(root), Some(timings)) = (facts.object(Node::Root), figures.timings(observed)) else { return };
    edits.set(root, "timings", facts.span(Node::Timings), &timings);
    // If llama-swap sees vLLM's time as well, it takes the cached tokens off this style's `prompt_n` a second time.
    if let Some(field) =
        facts.field(Node::FirstTokenTime).filter(|_| observed.context().settings.timings == TimingsStyle::LlamaCpp)
    {
        edits.remove(field.member.clone());
    }
}

fn reasoning(facts: &Facts, observed: &Observed, usage: Span, counts: Counts, edits: &mut Edits) {
    let (Some((details_key, key)), Some(count)) = (observed.context().dialect.reasoning_keys, counts.reasoning) else {
        return;
    };
    if facts.has(Node::FlatReasoningTokens) && facts.count(Node::FlatReasoningTokens) != Some(count) {
        edits.set(usage, "reasoning_tokens", facts.span(Node::FlatReasoningTokens), &count);
    }
    let null = facts.span(Node::CompletionDetails);
    match facts.object(Node::CompletionDetails) {
        Some(_) if facts.count(Node::ReasoningTokens) == Some(count) => {}
        Some(details) => edits.set(details, key, facts.span(Node::ReasoningTokens), &count),
        None if is_chat_usage(observed) && (!observed.is_stream() || observed.context().restreams()) => {
            edits.set(usage, details_key, null, &make_usage(counts, UsageOptions::default()).completion_tokens_details);
        }
        // A running usage gets this with each token, and serde would take longer over its key than all the rest.
        None => edits.set_with(usage, details_key, null, |text| {
            [b"{\"", key.as_bytes(), b"\":"].into_iter().for_each(|part| text.extend_from_slice(part));
            text.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
            text.push(b'}');
        }),
    }
}

fn is_chat_usage(observed: &Observed) -> bool {
    observed.context().dialect.usage == UsageShape::Chat
}
