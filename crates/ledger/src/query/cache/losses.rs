//! Who loses the most by changing an earlier part of a prompt.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// What one client or session lost to one kind of change.
#[derive(Default)]
pub(super) struct Loss {
    pub name: Option<String>,
    /// The `prompt_change` of the request that lost the most. The others may name another message.
    pub change: String,
    pub requests: u64,
    pub tokens: u64,
    largest: u64,
}

/// By name, and by the first word of `prompt_change`.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<(Option<String>, String), Loss>);

impl Losses {
    pub(super) fn count(&mut self, name: Option<&str>, change: &str, tokens: u64) {
        let loss = self.0.entry((name.map(str::to_owned), kind(change).to_owned())).or_default();
        (loss.requests, loss.tokens) = (loss.requests + 1, loss.tokens.saturating_add(tokens));
        if tokens > loss.largest {
            (loss.largest, loss.change) = (tokens, change.to_owned());
        }
    }

    /// The largest first.
    pub(super) fn top(self, count: usize) -> Vec<Loss> {
        let mut losses = Vec::from_iter(self.0.into_iter().map(|((name, _), loss)| Loss { name, ..loss }));
        losses.sort_by_key(|loss| Reverse(loss.tokens));
        losses.truncate(count);
        losses
    }
}

/// A `prompt_change` without its message's number.
pub(super) fn kind(change: &str) -> &str {
    change.split(' ').next().unwrap_or(change)
}
