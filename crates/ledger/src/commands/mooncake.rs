//! `toktally export --format mooncake`: when each request came, how long it was, and which prefixes it shared.

use std::io::Write;
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::ensure;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde_json::json;

use super::console::note;
use crate::cache::Prefix;
use crate::query::{Order, Selection, Snapshot};
use crate::text::count;

pub(super) fn write(snapshot: &Snapshot, selection: &Selection, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    // Blocks are numbered as they first appear, so that not even their hashes leave the ledger.
    let mut blocks = IndexSet::<u64, RandomState>::default();
    let (mut start_us, mut untraced) = (None, 0_u64);
    snapshot.records(selection, Order::OldestFirst, |stored| {
        match Prefix::of(&stored.record) {
            Some(Prefix { hashes, tokens, .. }) => {
                let line = json!({
                    "timestamp": (stored.time_us - *start_us.get_or_insert(stored.time_us)) / 1000,
                    "input_length": tokens,
                    // An engine refuses a request for no tokens.
                    "output_length": stored.record.completion_tokens.unwrap_or(0).max(1),
                    "hash_ids": Vec::from_iter(hashes.into_iter().map(|hash| blocks.insert_full(hash).0)),
                });
                writeln!(out, "{line}")?;
            }
            None => untraced += 1,
        }
        anyhow::Ok(ControlFlow::Continue(()))
    })?;
    out.flush()?;
    ensure!(start_us.is_some(), "none of the selected records has a `prefix`; set cache.trace = true to record them");
    if untraced > 0 {
        note(format_args!("Requests left out because they have no `prefix`: {}", count(untraced)));
    }
    Ok(ExitCode::SUCCESS)
}
