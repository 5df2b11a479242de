//! What the report's figures mean, in words that say what to do.

use super::losses::kind;
use super::report::CacheReport;
use crate::cache::{SIZES, Totals, Verdict};
use crate::query::selection::NO_NAME;
use crate::text::{count, percent};

/// A gain in the hit rate below this is not worth a change.
const MIN_GAIN: f64 = 0.01;

/// The model's own error, and what follows from it.
pub(crate) fn check(total: &Totals) -> String {
    let Some([net, absolute]) = total.errors() else {
        return "The model is unchecked: no modelled request has the engine's own cached count. \
                vLLM gives one with --enable-prompt-tokens-details."
            .to_owned();
    };
    let rate = |tokens: u64| percent(Some(tokens as f64 / total.checked_prompt as f64));
    let figures = format!(
        "on {} requests it gave a hit rate of {} and the engine {} (error {:+.1} points, {:.1} request by request)",
        count(total.checked_requests),
        rate(total.checked_by_model),
        rate(total.checked_by_engine),
        net * 100.0,
        absolute * 100.0,
    );
    match total.verdict() {
        Verdict::Agrees => format!("The model agrees with the engine: {figures}."),
        Verdict::Unchecked => format!("The model is unchecked, with too few requests to judge by: {figures}."),
        Verdict::Off => format!(
            "The model is off, so there is no advice: {figures}. Traffic that bypasses toktally, a hybrid model, \
             offloading or several engines behind one address can cause that."
        ),
    }
}

pub(crate) fn advice(report: &CacheReport) -> Vec<String> {
    let total = &report.total;
    if total.verdict() == Verdict::Off {
        return Vec::new();
    }
    let clients = report.clients.iter().filter_map(|loss| {
        let (name, tokens) = (loss.name.as_deref().unwrap_or(NO_NAME), count(loss.tokens));
        Some(format!("Client {name} lost {tokens} tokens because {}", remedy(&loss.change)?))
    });
    clients.chain(on_routing(total)).chain(on_size(total).filter(|_| total.verdict() == Verdict::Agrees)).collect()
}

/// What the figures leave out.
pub(crate) fn notes(report: &CacheReport) -> impl Iterator<Item = String> {
    let total = &report.total;
    let keys = if report.traces.keys > 1 { report.traces.keys as u64 } else { 0 };
    let notes = [
        ("Cached tokens that are the model's estimate", total.estimated_cached),
        ("Unexplained tokens, which are missed or new in requests that the model did not see", total.unexplained),
        ("Requests left out of the parts because they have no cached count", total.uncounted_requests),
        ("Different keys in the traces, whose hashes never match (give every host the same cache.key)", keys),
    ];
    let lacks_size = total.traced_prompt > 0 && total.modelled_prompt == 0;
    let size = lacks_size.then(|| "For the hit rate by size, give one replica's cache with --cache-tokens.".to_owned());
    notes.into_iter().filter(|note| note.1 > 0).map(|(what, number)| format!("{what}: {}", count(number))).chain(size)
}

fn remedy(change: &str) -> Option<&'static str> {
    Some(match kind(change) {
        "tools" => "its tools change between turns. Send the same tools in the same order.",
        "system" => "its system prompt changes between turns. Move a timestamp or the like to the last message.",
        "message" => "it edits or drops earlier messages. Only append, or trim rarely and by a lot.",
        "template" => {
            "the chat template rewrites earlier turns, as by dropping their thoughts. Use one that keeps them."
        }
        _ => return None,
    })
}

fn on_routing(total: &Totals) -> Option<String> {
    let share = (total.traced[0] - total.traced[1]) as f64 / total.traced_prompt as f64;
    let share = percent(Some(Some(share).filter(|share| *share >= MIN_GAIN)?));
    Some(format!(
        "{share} of the prompt tokens were known only to another instance. Route each session or prefix to one replica."
    ))
}

fn on_size(total: &Totals) -> Option<String> {
    let today = total.curve.today();
    let gain = |tokens: u64| tokens.saturating_sub(today) as f64 / total.modelled_prompt as f64;
    let most = gain(*total.curve.by_size.last()?);
    if most < MIN_GAIN {
        return Some("More cache memory would not help: eight times as much adds less than 1 point.".to_owned());
    }
    let (size, tokens) = SIZES.into_iter().zip(total.curve.by_size).find(|(_, tokens)| gain(*tokens) >= most * 0.8)?;
    Some(format!("More cache memory would help: {size} times as much adds {:.1} points.", gain(tokens) * 100.0))
}
