//! The records that a page is about.

use jiff::Timestamp;

use super::context::Dashboard;
use super::link::{Link, Page};
use super::range::{Range, RangeOptions};
use crate::Error;
use crate::api::{ApiError, Route};
use crate::query::{Key, Label, Order, Selection, SelectionOptions, Snapshot};

/// The parameters of every page that has a range and filters.
#[derive(clap::Args)]
pub(super) struct ViewOptions {
    #[command(flatten)]
    range: RangeOptions,
    #[command(flatten)]
    selection: SelectionOptions,
}

/// A page opens one from its address, queries its snapshot, and takes its links from it.
pub(super) struct View<'a> {
    pub dashboard: &'a Dashboard<'a>,
    /// The page's own address.
    pub link: Link,
    pub snapshot: Snapshot,
    /// Its ends are those of `range`.
    pub selection: Selection,
    pub range: Range,
    /// The time of the first record that the caller may see.
    pub oldest: Timestamp,
}

impl<'a> View<'a> {
    /// None if the caller has no records at all.
    pub(super) fn open(
        dashboard: &'a Dashboard<'a>,
        link: &Link,
        options: ViewOptions,
    ) -> Result<Option<Self>, ApiError> {
        let selection = options.selection.selection(dashboard.api.settings)?;
        let snapshot = match dashboard.api.snapshot() {
            Err(Error::Missing(_)) => return Ok(None),
            snapshot => snapshot?,
        };
        let Some(oldest) = snapshot.first_time(Order::OldestFirst)? else { return Ok(None) };
        let range = options.range.resolve(&selection, dashboard.now, oldest)?;
        let selection = Selection { since: Some(range.since), until: Some(range.until), ..selection }.checked()?;
        let link = link.without(if range.is_picked { &["range", "since", "until"] } else { &["from", "to"] });
        Ok(Some(Self { dashboard, link, snapshot, selection, range, oldest }))
    }

    /// The same records as CSV, from the API.
    pub(super) fn csv(&self, route: Route) -> Link {
        let selected = self.link.to(Page::Usage).with_range(self.range.since, self.range.until);
        selected.at(route.path()).with("format", "csv")
    }

    /// A page of the records in one row of a table. None for a name that is empty, which no filter can ask for.
    pub(super) fn narrowed(&self, page: Page, keys: &[Key], labels: &[Label]) -> Option<Link> {
        let (mut link, mut range_us) = (self.link.to(page), self.selection.range_us());
        for (key, label) in keys.iter().zip(labels) {
            link = match key {
                Key::Period(period) => {
                    let period = period.around(label.start_us, &self.range.zone);
                    range_us = range_us.start.max(period.start)..range_us.end.min(period.end);
                    let [since, until] = [range_us.start, range_us.end].map(Timestamp::from_microsecond);
                    link.with_range(since.ok()?, until.ok()?)
                }
                _ if label.text.as_deref() == Some("") => return None,
                _ => link.with_name(key, label.text.as_deref()),
            };
        }
        Some(link)
    }
}
