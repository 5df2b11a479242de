//! Listing records in the order of their start.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;

use jiff::Timestamp;
use toktally_core::Record;

use super::selection::Selection;
use super::snapshot::Snapshot;
use crate::store::index::Extent;
use crate::store::rows::{self, Stored};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// Some records, newest first.
pub struct Page {
    pub records: Vec<Stored>,
    /// Gives the page after this one, if there is one.
    pub next: Option<Cursor>,
}

/// The last record of a page. It goes into a URL as text, and stays good while records are added.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    time_us: i64,
    id: String,
}

impl Snapshot {
    /// Visits the selected records by time and then by id, until `visit` breaks off.
    pub fn records<E: From<Error>>(
        &self,
        selection: &Selection,
        order: Order,
        mut visit: impl FnMut(Stored) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        // Segments are in the order of arrival, so their times overlap. This merges them, and opens each as late as it can.
        let position = |time_us: i64| if order == Order::OldestFirst { time_us } else { -time_us };
        let with_start = |extent: Extent| (position(extent.first_us).min(position(extent.last_us)), extent);
        let mut unopened: Vec<_> = self.candidates(selection)?.into_iter().map(with_start).collect();
        unopened.sort_unstable_by_key(|(start, _)| Reverse(*start));
        let mut waiting = BinaryHeap::new();
        loop {
            let next = waiting.peek().map(|&Reverse((position, _, _))| position);
            if let Some((_, extent)) = unopened.pop_if(|(start, _)| next.is_none_or(|next| *start <= next)) {
                if let Some((segment, rows)) = self.select(selection, extent)? {
                    let (time_us, seq) = (segment.times_us()?, segment.seqs()?);
                    waiting
                        .extend(rows.into_iter().map(|row| Reverse((position(time_us(row)), extent.table, seq(row)))));
                }
                continue;
            }
            let Some(next) = next else { return Ok(()) };
            let mut simultaneous = Vec::new();
            while let Some(&Reverse((_, table, seq))) = waiting.peek().filter(|first| first.0.0 == next) {
                waiting.pop();
                simultaneous.push(rows::at(&self.db, table, seq)?);
            }
            simultaneous.sort_unstable_by(|one, other| one.record.id.cmp(&other.record.id));
            if order == Order::NewestFirst {
                simultaneous.reverse();
            }
            for mut stored in simultaneous {
                if self.only_tenant.is_some() {
                    hide_cache_model(&mut stored.record);
                }
                if visit(stored)?.is_break() {
                    return Ok(());
                }
            }
        }
    }

    /// The time of the record that comes first in that order.
    pub(crate) fn first_time(&self, order: Order) -> Result<Option<Timestamp>> {
        let mut start = None;
        self.records(&Selection::default(), order, |stored| -> Result<_> {
            start = Timestamp::from_microsecond(stored.time_us).ok();
            Ok(ControlFlow::Break(()))
        })?;
        Ok(start)
    }

    /// Up to `limit` of the selected records, newest first, starting after `after`.
    pub fn page(&self, selection: &Selection, after: Option<&Cursor>, limit: usize) -> Result<Page> {
        let end = after.and_then(|after| Timestamp::from_microsecond(after.time_us.saturating_add(1)).ok());
        let selection = Selection { until: selection.until.into_iter().chain(end).min(), ..selection.clone() };
        let mut page = Page { records: Vec::new(), next: None };
        self.records(&selection, Order::NewestFirst, |stored| -> Result<_> {
            if after.is_some_and(|after| (stored.time_us, &stored.record.id) >= (after.time_us, &after.id)) {
                return Ok(ControlFlow::Continue(()));
            }
            if page.records.len() == limit {
                page.next =
                    page.records.last().map(|last| Cursor { time_us: last.time_us, id: last.record.id.clone() });
                return Ok(ControlFlow::Break(()));
            }
            page.records.push(stored);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(page)
    }
}

/// The cache model's figures tell of other tenants' prompts, so a viewer's records have none.
fn hide_cache_model(record: &mut Record) {
    (record.reusable_tokens, record.lost_tokens, record.cache_curve, record.prefix) = (None, None, None, None);
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_{}", self.time_us, self.id)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(time_us, id): (&str, &str)| Some(Self { time_us: time_us.parse().ok()?, id: id.to_owned() });
        text.split_once('_').and_then(read).ok_or("expected the `next` of an earlier page")
    }
}
