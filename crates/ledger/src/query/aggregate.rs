//! The scan that prices the selected records and adds them up.

use toktally_core::Pricing;

use super::groups::{Grouping, Groups, Table};
use super::priced::PricedColumns;
use super::selection::Selection;
use super::snapshot::Snapshot;
use crate::store::index::{Extent, Segment};
use crate::{Error, Result};

impl Snapshot {
    /// A table for each grouping, from one scan of the selected records.
    pub fn tables<const N: usize>(
        &self,
        selection: &Selection,
        pricing: &Pricing,
        groupings: [&Grouping; N],
    ) -> Result<[Table; N]> {
        let mut tables = groupings.map(|grouping| Groups::new(grouping, &selection.zone));
        let extents = self.candidates(selection)?;
        for (number, &extent) in (0..).zip(&extents) {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            let groups = tables.iter_mut().map(|table| table.assign(number, &segment, &rows));
            let groups = groups.collect::<Result<Vec<_>>>()?;
            add_rows(&segment, &rows, pricing, &mut tables, &groups)?;
            if self.is_bounded && tables.iter().any(Groups::is_large) {
                return Err(Error::TooManyRows);
            }
        }
        for table in &mut tables {
            if table.needs_another_scan() {
                self.add_late_groups(selection, pricing, &extents, table)?;
            }
        }
        Ok(tables.map(Groups::finish))
    }

    fn add_late_groups(
        &self,
        selection: &Selection,
        pricing: &Pricing,
        extents: &[Extent],
        table: &mut Groups<'_>,
    ) -> Result<()> {
        for number in table.late_segments() {
            let Some((segment, rows)) = self.select(selection, extents[number as usize])? else { continue };
            let groups = table.assign(number, &segment, &rows)?;
            let (rows, groups): (Vec<_>, Vec<_>) =
                rows.into_iter().zip(groups).filter(|(_, group)| table.is_late(*group)).unzip();
            if !rows.is_empty() {
                add_rows(&segment, &rows, pricing, std::slice::from_mut(table), &[groups])?;
            }
        }
        Ok(())
    }
}

/// `groups` has, for each table, the group of each row.
fn add_rows(
    segment: &Segment<'_>,
    rows: &[usize],
    pricing: &Pricing,
    tables: &mut [Groups<'_>],
    groups: &[Vec<usize>],
) -> Result<()> {
    PricedColumns::read(segment, pricing)?.each(rows, |index, record, cost| {
        for (table, groups) in tables.iter_mut().zip(groups) {
            table.count(groups[index], record, cost);
        }
    });
    let (ttft, tpot) = (segment.column("ttft_ms")?, segment.column("tpot_ms")?);
    for (table, groups) in tables.iter_mut().zip(groups) {
        table
            .count_latencies(rows.iter().zip(groups).map(|(&row, &group)| (group, ttft.number(row), tpot.number(row))));
    }
    Ok(())
}
