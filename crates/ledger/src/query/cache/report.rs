//! Adding the selected records up.

use std::collections::BTreeMap;

use toktally_core::CachedSource;

use super::losses::{Loss, Losses};
use super::traces::Traces;
use crate::cache::{Curve, Sample, Totals};
use crate::query::group_index::GroupIndex;
use crate::query::key::{Key, Label};
use crate::query::selection::Selection;
use crate::query::snapshot::Snapshot;
use crate::store::index::Segment;
use crate::{Error, Result};

/// The most rows of a report that the sidecar makes for its admin port.
const MAX_BOUNDED_ROWS: usize = 10_000;

#[derive(Clone, clap::Args)]
pub struct CacheOptions {
    /// One row for each of these, separated by commas: any key of `report --by`
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_value = "model")]
    by: Vec<Key>,
    /// How many of the clients, and of the sessions, that lose the most to name
    #[arg(long, value_name = "N", default_value = "5")]
    top: usize,
    /// The tokens that one replica's cache holds. Records that have only a trace need it for the hit rate by size
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(512..))]
    cache_tokens: Option<u64>,
}

/// Made by `new`, and then written in one of the formats with `write`.
pub struct CacheReport {
    pub(super) selection: Selection,
    pub(super) keys: Vec<Key>,
    pub(crate) rows: BTreeMap<Vec<Label>, Totals>,
    pub(crate) total: Totals,
    pub(crate) clients: Vec<Loss>,
    pub(crate) sessions: Vec<Loss>,
    pub(super) traces: Traces,
}

impl CacheOptions {
    pub(crate) fn by(key: Key, top: usize) -> Self {
        Self { by: vec![key], top, cache_tokens: None }
    }
}

impl CacheReport {
    pub fn new(snapshot: &Snapshot, selection: Selection, options: &CacheOptions) -> Result<Self> {
        let keys = Key::distinct(&options.by);
        let traces = Traces::replay(snapshot, &selection, options.cache_tokens)?;
        let (mut index, mut by_group) = (GroupIndex::new(&keys, &selection.zone), Vec::new());
        let mut losses = ["client", "session"].map(|field| Losses::by(field, &selection.zone));
        for extent in snapshot.candidates(&selection)? {
            let Some((segment, mut rows)) = snapshot.select(&selection, extent)? else { continue };
            let prompt = segment.column("prompt_tokens")?;
            rows.retain(|&row| prompt.number(row).is_some());
            let groups = index.assign(&segment, &rows)?;
            if snapshot.is_bounded && index.len() > MAX_BOUNDED_ROWS {
                return Err(Error::TooManyRows);
            }
            by_group.resize_with(index.len(), Totals::default);
            let sample = samples(&segment, &traces)?;
            rows.iter().zip(groups).for_each(|(&row, group)| by_group[group].count(&sample(row)));

            let (lost, change) = (segment.column("lost_tokens")?, segment.column("prompt_change")?);
            rows.retain(|&row| lost.number(row) > Some(0) && change.number(row).is_some());
            if !rows.is_empty() {
                losses.iter_mut().try_for_each(|losses| losses.count(&segment, &rows))?;
            }
        }
        let mut total = Totals::default();
        by_group.iter().for_each(|totals| total.add(totals));
        let rows = by_group.into_iter().enumerate().map(|(group, totals)| (index.labels(group), totals)).collect();
        let [clients, sessions] = losses.map(|losses| losses.top(options.top));
        Ok(Self { selection, keys, rows, total, clients, sessions, traces })
    }
}

/// Gives what a row says about the cache.
fn samples<'a>(segment: &'a Segment<'_>, traces: &'a Traces) -> Result<impl Fn(usize) -> Sample + 'a> {
    let column = |name| segment.column(name);
    let (prompt, cached, source) = (column("prompt_tokens")?, column("cached_tokens")?, column("cached_source")?);
    let (reusable, lost, curve) = (column("reusable_tokens")?, column("lost_tokens")?, column("cache_curve")?);
    let is_modelled = Vec::from_iter(source.names().map(|name| name == Some(CachedSource::Model.as_str())));
    let curves = Vec::from_iter(curve.names().map(|text| Curve::parse(text?)));
    let seq = if traces.instances > 0 { Some(segment.seqs()?) } else { None };
    Ok(move |row: usize| {
        let mut sample = Sample {
            prompt: prompt.number(row).unwrap_or(0),
            cached: cached.number(row),
            measured: cached.number(row).filter(|_| !is_modelled[source.codes[row] as usize]),
            reusable: reusable.number(row),
            lost: lost.number(row).unwrap_or(0),
            curve: curves[curve.codes[row] as usize],
            traced: None,
        };
        if let Some(seq) = &seq {
            traces.complete(segment.extent.table, seq(row), &mut sample);
        }
        sample
    })
}
