//! The names under which traffic is exposed. They are public: add to them, and never change one.

use std::fmt;

use toktally_core::{Api, Money};
use toktally_ledger::fleet::{gen_ai_operation, gen_ai_provider};

use super::exposition::Page;
use super::histogram::Histogram;
use super::labels::Label;
use super::traffic::{ErrorType, Operation, Traffic};

/// In the record's words.
const TOKEN_KINDS: [&str; 4] = ["prompt", "cached", "completion", "reasoning"];
/// In OpenTelemetry's words, and Envoy AI Gateway's for the two subsets.
const TOKEN_TYPES: [&str; 4] = ["input", "cached_input", "output", "reasoning"];

pub(super) fn write(page: &mut Page, traffic: &Traffic) -> fmt::Result {
    write_gen_ai(page, traffic)?;
    write_usage(page, traffic)?;
    write_diagnostics(page, traffic)
}

fn write_gen_ai(page: &mut Page, traffic: &Traffic) -> fmt::Result {
    let operations: Vec<_> = traffic
        .operations
        .iter()
        .map(|(&(api, model), operation)| (gen_ai_labels(traffic, api, model), operation))
        .collect();

    let mut family = page.histogram("gen_ai_client_token_usage", "Tokens in a request")?;
    for ([name, provider, model], operation) in &operations {
        for (kind, histogram) in TOKEN_TYPES.into_iter().zip(&operation.tokens) {
            family.buckets(&[*name, *provider, *model, ("gen_ai_token_type", kind)], histogram)?;
        }
    }

    let mut family =
        page.histogram("gen_ai_server_request_duration_seconds", "Time from a request's start to its end")?;
    for ([name, provider, model], operation) in &operations {
        for (error, histogram) in &operation.durations {
            let error = match error {
                None => String::new(),
                Some(ErrorType::Aborted) => "aborted".to_owned(),
                Some(ErrorType::Broken) => "broken".to_owned(),
                Some(ErrorType::Status(status)) => status.to_string(),
            };
            family.buckets(&[*name, *provider, *model, ("error_type", &error)], histogram)?;
        }
    }

    let mut write = |name, help, histogram: fn(&Operation) -> &Histogram| {
        let mut family = page.histogram(name, help)?;
        operations.iter().try_for_each(|(labels, operation)| family.buckets(labels, histogram(operation)))
    };
    write("gen_ai_server_time_to_first_token_seconds", "Time to the first token, queueing included", |o| {
        &o.first_token
    })?;
    write("gen_ai_server_time_per_output_token_seconds", "A request's mean time per later token", |o| &o.per_token)?;
    write("gen_ai_client_operation_time_per_output_chunk_seconds", "Each gap between token events", |o| &o.gaps)
}

fn gen_ai_labels(traffic: &Traffic, api: Api, model: Label) -> [(&'static str, &str); 3] {
    [
        ("gen_ai_operation_name", gen_ai_operation(api)),
        ("gen_ai_provider_name", gen_ai_provider(api)),
        ("gen_ai_request_model", traffic.models.value(model)),
    ]
}

fn write_usage(page: &mut Page, traffic: &Traffic) -> fmt::Result {
    let pairs = || {
        traffic.usage.iter().map(|(&(model, tenant), usage)| {
            (("model", traffic.models.value(model)), ("tenant", traffic.tenants.value(tenant)), usage)
        })
    };

    let mut family = page.counter("toktally_requests_total", "Metered requests that have ended")?;
    for (model, tenant, usage) in pairs() {
        for (outcome, count) in &usage.requests {
            family.value(&[model, tenant, ("outcome", outcome.as_str())], *count as f64)?;
        }
    }

    let mut family =
        page.counter("toktally_tokens_total", "Tokens; cached is a part of prompt, and reasoning of completion")?;
    for (model, tenant, usage) in pairs() {
        for (kind, by_source) in TOKEN_KINDS.into_iter().zip(&usage.tokens) {
            for (source, count) in by_source {
                family.value(&[model, tenant, ("kind", kind), ("source", source)], *count as f64)?;
            }
        }
    }

    let mut family = page.counter(
        "toktally_share_base_tokens_total",
        "Prompt tokens of requests with a cached count, and completion tokens of those with a reasoning count",
    )?;
    for (&(api, model), operation) in &traffic.operations {
        for (kind, tokens) in ["cached", "reasoning"].into_iter().zip(operation.share_bases) {
            let labels = [("api", api.as_str()), ("model", traffic.models.value(model)), ("kind", kind)];
            family.value(&labels, tokens as f64)?;
        }
    }

    let mut family = page.counter("toktally_cost_total", "What priced requests cost")?;
    for (model, tenant, usage) in pairs() {
        for (kind, femtos) in &usage.cost_femtos {
            let cost = *femtos as f64 / 10_f64.powi(Money::PLACES.cast_signed());
            family.value(&[model, tenant, ("kind", kind), ("currency", &traffic.currency)], cost)?;
        }
    }

    let mut family = page.counter("toktally_audio_seconds_total", "Audio whose length the engine reported")?;
    pairs()
        .filter(|(.., usage)| usage.audio_seconds > 0.0)
        .try_for_each(|(model, tenant, usage)| family.value(&[model, tenant], usage.audio_seconds))
}

fn write_diagnostics(page: &mut Page, traffic: &Traffic) -> fmt::Result {
    let mut family = page.counter("toktally_skipped_requests_total", "Requests on which accounting gave up")?;
    for (reason, count) in &traffic.skipped {
        family.value(&[("reason", reason)], *count as f64)?;
    }

    let mut family =
        page.counter("toktally_unmetered_posts_total", "POSTs that reached the engine and left no record")?;
    for (path, count) in &traffic.unrecorded {
        family.value(&[("path", traffic.paths.value(*path))], *count as f64)?;
    }

    let mut family = page.counter(
        "toktally_reasoning_disagreements_total",
        "Requests whose reasoning count differs from the engine's own",
    )?;
    for (&(api, model), operation) in &traffic.operations {
        family
            .value(&[("api", api.as_str()), ("model", traffic.models.value(model))], operation.disagreements as f64)?;
    }

    let mut family =
        page.counter("toktally_label_overflows_total", "Served requests counted as (other) because a label is full")?;
    family.value(&[("label", "model")], traffic.models.overflows as f64)?;
    family.value(&[("label", "tenant")], traffic.tenants.overflows as f64)
}
