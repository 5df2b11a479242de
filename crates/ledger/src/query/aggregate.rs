//! The scan that prices the selected records and adds them up.

use toktally_core::{CachedSource, Outcome, PriceHistory, Pricing, ReasoningSource, Record, UsageSource};

use super::groups::{Grouping, Groups, Table};
use super::selection::Selection;
use super::snapshot::Snapshot;
use crate::store::index::{Column, Segment};
use crate::{Error, Result};

impl Snapshot {
    /// A table for each grouping, from one scan of the selected records.
    pub fn tables<const N: usize>(
        &self,
        selection: &Selection,
        pricing: &Pricing,
        groupings: [&Grouping; N],
    ) -> Result<[Table; N]> {
        let mut tables = self.tables_for(selection, pricing, &groupings)?.into_iter();
        Ok(groupings.map(|_| tables.next().unwrap_or_default()))
    }

    /// Like [`tables`](Self::tables), for any number of groupings.
    pub(crate) fn tables_for(
        &self,
        selection: &Selection,
        pricing: &Pricing,
        groupings: &[&Grouping],
    ) -> Result<Vec<Table>> {
        let mut tables = Vec::from_iter(groupings.iter().map(|grouping| Groups::new(grouping, &selection.zone)));
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            let groups = tables.iter_mut().map(|table| table.assign(&segment, &rows)).collect::<Result<Vec<_>>>()?;
            add_rows(&segment, &rows, pricing, &mut tables, &groups)?;
            if self.is_bounded && tables.iter().any(Groups::is_large) {
                return Err(Error::TooManyRows);
            }
        }
        for table in &mut tables {
            if table.needs_another_scan() {
                self.add_late_groups(selection, pricing, table)?;
            }
        }
        Ok(tables.into_iter().map(Groups::finish).collect())
    }

    fn add_late_groups(&self, selection: &Selection, pricing: &Pricing, table: &mut Groups<'_>) -> Result<()> {
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            let groups = table.assign(&segment, &rows)?;
            let (rows, groups): (Vec<_>, Vec<_>) =
                rows.into_iter().zip(groups).filter(|(_, group)| table.is_late(*group)).unzip();
            if !rows.is_empty() {
                add_rows(&segment, &rows, pricing, std::slice::from_mut(table), &[groups])?;
            }
        }
        Ok(())
    }
}

/// Each row's figures go through one [`Record`], so that the rules that price and sum it are those of any record.
/// `groups` has, for each table, the group of each row.
fn add_rows(
    segment: &Segment<'_>,
    rows: &[usize],
    pricing: &Pricing,
    tables: &mut [Groups<'_>],
    groups: &[Vec<usize>],
) -> Result<()> {
    let column = |name| segment.column(name);
    let (prompt, cached, cached_missing) =
        (column("prompt_tokens")?, column("cached_tokens")?, column("cached_missing")?);
    let (completion, reasoning) = (column("completion_tokens")?, column("reasoning_tokens")?);
    let (audio, ttft, tpot, time_us) =
        (column("audio_seconds")?, column("ttft_ms")?, column("tpot_ms")?, segment.times_us()?);
    let outcome = decode(column("outcome")?, Outcome::from_word);
    let usage_source = decode(column("usage_source")?, UsageSource::from_word);
    let reasoning_source = decode(column("reasoning_source")?, ReasoningSource::from_word);
    let cached_source = decode(column("cached_source")?, CachedSource::from_word);
    let cut_in_thought = decode(column("cut_in_thought")?, |flag| flag.parse().ok());
    let model_prices = decode(column("model")?, |name| pricing.history(name));
    let served_prices = decode(column("served_model")?, |name| pricing.history(name));
    let any_prices = pricing.history(Pricing::ANY_MODEL);

    let mut record = Record::default();
    for (index, &row) in rows.iter().enumerate() {
        record.outcome = outcome(row).unwrap_or(Outcome::Failed);
        record.usage_source = usage_source(row).unwrap_or_default();
        record.reasoning_source = reasoning_source(row).unwrap_or_default();
        record.cached_source = cached_source(row).unwrap_or_default();
        record.cached_missing = cached_missing.number(row) == Some(1);
        record.cut_in_thought = cut_in_thought(row);
        record.prompt_tokens = prompt.number(row);
        record.cached_tokens = cached.number(row);
        record.completion_tokens = completion.number(row);
        record.reasoning_tokens = reasoning.number(row);
        record.audio_seconds = audio.number(row).map(f64::from_bits);
        let start = time_us(row).div_euclid(1_000_000);
        let cost = PriceHistory::cost([model_prices(row), served_prices(row), any_prices], start, &record);
        for (table, groups) in tables.iter_mut().zip(groups) {
            let totals = table.totals_for(groups[index], &record, cost);
            totals.count(&record, cost);
            ttft.number(row).into_iter().for_each(|bucket| totals.ttft_ms.count(bucket as u16));
            tpot.number(row).into_iter().for_each(|bucket| totals.tpot_ms.count(bucket as u16));
        }
    }
    Ok(())
}

/// Gives what a row's name means. Each distinct name is looked up once.
fn decode<T: Copy>(column: &Column, meaning: impl Fn(&str) -> Option<T>) -> impl Fn(usize) -> Option<T> {
    let by_code: Vec<Option<T>> = column.names().map(|name| meaning(name?)).collect();
    move |row| by_code[column.codes[row] as usize]
}
