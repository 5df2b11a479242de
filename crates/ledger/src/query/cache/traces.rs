//! Runs a fleet's traced prompts through the model, in the order in which they started.

use std::collections::{BTreeMap, BTreeSet};

use toktally_core::internal::TRACE_BLOCK_TOKENS;

use crate::cache::{Curve, Index, Prefix, Sample};
use crate::query::selection::Selection;
use crate::query::snapshot::Snapshot;
use crate::store::rows;
use crate::{Error, Result};

/// For the whole fleet's index, and for all the instances' together. It holds some ten billion tokens.
const INDEX_BYTES: usize = 256 << 20;
/// The most traces that the sidecar replays for its admin port.
const MAX_BOUNDED_TRACES: usize = 100_000;

#[derive(Default)]
pub(super) struct Traces {
    /// By table and `seq`: the curve on the request's own instance, and the tokens that were reusable on any.
    replayed: BTreeMap<(&'static str, i64), (Curve, u64)>,
    has_size: bool,
    pub instances: usize,
    pub keys: usize,
}

impl Traces {
    /// Only the selection's times count, since other people's requests fill the same cache.
    pub(super) fn replay(snapshot: &Snapshot, selection: &Selection, cache_tokens: Option<u64>) -> Result<Self> {
        let in_range = Selection { since: selection.since, until: selection.until, ..Selection::default() };
        let (mut traced, mut instances) = (Vec::new(), BTreeSet::new());
        for extent in snapshot.candidates(&in_range)? {
            let Some((segment, mut rows)) = snapshot.select(&in_range, extent)? else { continue };
            let prefix = segment.column("prefix")?;
            rows.retain(|&row| prefix.number(row).is_some());
            if rows.is_empty() {
                continue;
            }
            let (time_us, seq, instance) = (segment.times_us()?, segment.seqs()?, segment.column("instance")?);
            let names = Vec::from_iter(instance.names());
            instances.extend(rows.iter().map(|&row| names[instance.codes[row] as usize].map(str::to_owned)));
            traced.extend(rows.into_iter().map(|row| (time_us(row), seq(row), extent.table)));
            if snapshot.is_bounded && traced.len() > MAX_BOUNDED_TRACES {
                return Err(Error::TooManyRows);
            }
        }
        traced.sort_unstable();

        let (mut fleet, mut own, mut keys) = (Index::new(INDEX_BYTES), BTreeMap::new(), BTreeSet::new());
        let capacity = |size: f64| (size * (cache_tokens.unwrap_or(0) / TRACE_BLOCK_TOKENS) as f64) as u32;
        let mut replayed = BTreeMap::new();
        for (_, seq, table) in traced {
            let record = rows::at(&snapshot.db, table, seq)?.record;
            let Some(Prefix { key_id, hashes, tokens }) = Prefix::of(&record) else { continue };
            keys.insert(key_id.to_owned());
            let own = own.entry(record.instance.clone()).or_insert_with(|| Index::new(INDEX_BYTES / instances.len()));
            let [own, any] =
                [own, &mut fleet].map(|index| Curve::new(&index.touch(&hashes), tokens, TRACE_BLOCK_TOKENS, capacity));
            replayed.insert((table, seq), (own, any.reusable.max(own.reusable)));
        }
        Ok(Self { replayed, has_size: cache_tokens.is_some(), instances: instances.len(), keys: keys.len() })
    }

    /// Adds what the trace says to a record's sample. A sidecar's own curve is finer, and stays.
    pub(super) fn complete(&self, table: &'static str, seq: i64, sample: &mut Sample) {
        let Some(&(curve, on_any)) = self.replayed.get(&(table, seq)) else { return };
        sample.traced = Some([on_any, curve.reusable]);
        if self.has_size && sample.curve.is_none() {
            sample.curve = Some(curve);
            sample.measured = sample.measured.map(|tokens| tokens - tokens % TRACE_BLOCK_TOKENS);
        }
    }
}
