//! Adding the selected records up.

use std::collections::BTreeMap;

use toktally_core::CachedSource;

use super::losses::{Loss, Losses};
use super::traces::Traces;
use crate::cache::{Curve, Sample, Totals};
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
    pub(super) rows: BTreeMap<Vec<Label>, Totals>,
    pub(super) total: Totals,
    pub(super) clients: Vec<Loss>,
    pub(super) sessions: Vec<Loss>,
    pub(super) traces: Traces,
}

impl CacheReport {
    pub fn new(snapshot: &Snapshot, selection: Selection, options: &CacheOptions) -> Result<Self> {
        let mut keys = Vec::new();
        for key in &options.by {
            keys.extend((!keys.contains(key)).then(|| key.clone()));
        }
        let traces = Traces::replay(snapshot, &selection, options.cache_tokens)?;
        let (rows, total, clients, sessions) = Default::default();
        let mut report = Self { selection, keys, rows, total, clients, sessions, traces };
        let mut losses = [Losses::default(), Losses::default()];
        for extent in snapshot.candidates(&report.selection)? {
            if let Some((segment, rows)) = snapshot.select(&report.selection, extent)? {
                report.add_rows(&segment, &rows, &mut losses)?;
            }
            if snapshot.is_bounded && report.rows.len() > MAX_BOUNDED_ROWS {
                return Err(Error::TooManyRows);
            }
        }
        [report.clients, report.sessions] = losses.map(|losses| losses.top(options.top));
        Ok(report)
    }

    fn add_rows(&mut self, segment: &Segment<'_>, rows: &[usize], losses: &mut [Losses; 2]) -> Result<()> {
        let number = |name| segment.column(name);
        let (prompt, cached) = (number("prompt_tokens")?, number("cached_tokens")?);
        let (reusable, lost, seq) = (number("reusable_tokens")?, number("lost_tokens")?, segment.seqs()?);
        let (source, curve) = (text(segment, "cached_source")?, text(segment, "cache_curve")?);
        let (change, losers) = (text(segment, "prompt_change")?, [text(segment, "client")?, text(segment, "session")?]);
        let names = self.keys.iter().map(|key| key.names(segment)).collect::<Result<Vec<_>>>()?;
        let (time_us, zone) = (segment.times_us()?, &self.selection.zone);
        // Each key's label stays until a row has another, since naming a period is slow.
        let mut labels = vec![Label::default(); self.keys.len()];
        let mut periods = vec![0..0; self.keys.len()];
        for &row in rows {
            let Some(prompt) = prompt.number(row) else { continue };
            let mut sample = Sample {
                prompt,
                cached: cached.number(row),
                measured: cached.number(row).filter(|_| source(row) != Some(CachedSource::Model.as_str())),
                reusable: reusable.number(row),
                lost: lost.number(row).unwrap_or(0),
                curve: curve(row).and_then(Curve::parse),
                traced: None,
            };
            self.traces.complete(segment.extent.table, seq(row), &mut sample);
            for (place, key) in self.keys.iter().enumerate() {
                if let Some(names) = &names[place] {
                    labels[place].text = names.by_code[names.column.codes[row] as usize].as_deref().map(str::to_owned);
                } else if let Key::Period(period) = key
                    && !periods[place].contains(&time_us(row))
                {
                    periods[place] = period.around(time_us(row), zone);
                    labels[place] =
                        Label { start_us: periods[place].start, text: period.label(periods[place].start, zone) };
                }
            }
            match self.rows.get_mut(&labels) {
                Some(totals) => totals.count(&sample),
                None => self.rows.entry(labels.clone()).or_default().count(&sample),
            }
            self.total.count(&sample);
            if let Some(change) = change(row).filter(|_| sample.lost > 0) {
                losses.iter_mut().zip(&losers).for_each(|(losses, name)| losses.count(name(row), change, sample.lost));
            }
        }
        Ok(())
    }
}

/// Gives a row's value in a column of names.
type Text<'a> = Box<dyn Fn(usize) -> Option<&'a str> + 'a>;

fn text<'a>(segment: &'a Segment<'_>, name: &'static str) -> Result<Text<'a>> {
    let column = segment.column(name)?;
    let by_code = Vec::from_iter(column.names());
    Ok(Box::new(move |row| by_code[column.codes[row] as usize]))
}
