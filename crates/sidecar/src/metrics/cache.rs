//! The totals of the cache report, by API and model.

use std::fmt;

use toktally_ledger::cache::SIZES;

use super::exposition::Page;
use super::traffic::Traffic;

pub(super) fn write(page: &mut Page, traffic: &Traffic) -> fmt::Result {
    let each = || {
        traffic.operations.iter().map(|(&(api, model), operation)| {
            (("api", api.as_str()), ("model", traffic.models.value(model)), &operation.cache)
        })
    };

    let mut family =
        page.counter("toktally_cache_prompt_tokens_total", "Prompt tokens by what the prefix cache made of them")?;
    for (api, model, totals) in each().filter(|(.., totals)| totals.requests > 0) {
        for (part, tokens) in totals.parts() {
            family.value(&[api, model, ("part", part)], tokens as f64)?;
        }
    }

    let mut family = page.counter(
        "toktally_cache_modelled_tokens_total",
        "Cached tokens that the model gives at each multiple of the cache's size, and the prompt tokens that it saw",
    )?;
    for (api, model, totals) in each().filter(|(.., totals)| totals.modelled_prompt > 0) {
        let others = [("unlimited".to_owned(), totals.curve.reusable), ("prompt".to_owned(), totals.modelled_prompt)];
        for (size, tokens) in SIZES.map(|size| format!("{size}x")).into_iter().zip(totals.curve.by_size).chain(others) {
            family.value(&[api, model, ("size", &size)], tokens as f64)?;
        }
    }

    let mut family = page.counter(
        "toktally_cache_checked_tokens_total",
        "The prompt tokens of requests that have both the engine's cached count and the model's, and those two counts",
    )?;
    for (api, model, totals) in each().filter(|(.., totals)| totals.checked_requests > 0) {
        let counts = [totals.checked_prompt, totals.checked_by_engine, totals.checked_by_model];
        for (kind, tokens) in ["prompt", "engine", "model"].into_iter().zip(counts) {
            family.value(&[api, model, ("kind", kind)], tokens as f64)?;
        }
    }
    Ok(())
}
