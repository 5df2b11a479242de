//! The figures on the page.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use toktally_core::Api;

use crate::selection::Selection;
use crate::snapshot::{Order, Snapshot};
use crate::store::rows::Stored;
use crate::store::{DAY_US, HOUR_US};
use crate::totals::{By, Group, Groups, Sum, Summary, Table, Totals};
use crate::{Prices, Result};

const MAX_PERIODS: i64 = 100;
/// Anyone can make up a model's name or an API key, and the page is made in the sidecar's memory.
pub(super) const MAX_NAMES: usize = 5000;
const RECENT_REQUESTS: u128 = 12;
const MINUTE_US: i64 = HOUR_US / 60;

pub(super) struct Usage {
    pub total: Summary,
    pub series: Series,
    pub models: Ranking,
    pub tenants: Ranking,
    pub apis: BTreeSet<Api>,
    pub recent: Vec<Stored>,
}

/// Usage by model or by tenant.
pub(super) struct Ranking {
    /// Most tokens first.
    pub rows: Vec<(Option<String>, Summary)>,
    /// False if there are more than [`MAX_NAMES`] names, and the later ones are left out.
    pub complete: bool,
}

/// Totals of equal periods, the empty ones included.
pub(super) struct Series {
    start_us: i64,
    pub period_us: i64,
    pub periods: Vec<Totals>,
}

impl Usage {
    pub(super) fn read(snapshot: &Snapshot, selection: Selection, oldest: Timestamp, prices: &Prices) -> Result<Self> {
        let (since_us, until_us) = selection.bounds_us();
        // The charts leave out the time before the ledger began, so that a young one is more than a single bar.
        let began_us = oldest.as_microsecond().min(until_us - 30 * MINUTE_US);
        let mut series = Series::over(since_us.max(began_us), until_us);
        let mut models = Groups::new(By { model: true, ..By::default() }, prices, MAX_NAMES);
        let mut tenants = Groups::new(By { tenant: true, ..By::default() }, prices, MAX_NAMES);
        let mut apis = BTreeSet::new();
        snapshot.totals(&selection, Some(series.period_us), |key, totals| {
            series.add(key.time_us, totals);
            models.add(key, totals);
            tenants.add(key, totals);
            apis.insert(key.api);
        })?;
        // The series says where the last requests are, so that a rare filter does not search the whole range.
        let mut recent = Vec::new();
        for (index, totals) in series.periods.iter().enumerate().rev() {
            let wanted = totals[Sum::Requests].min(RECENT_REQUESTS - recent.len() as u128);
            if wanted > 0 {
                let until = series.time(index + 1).into_iter().chain(selection.until).min();
                snapshot.records(&Selection { until, ..selection.clone() }, Order::Newest(wanted), |stored| {
                    recent.push(stored);
                    Ok::<_, crate::Error>(())
                })?;
            }
        }
        let (models, total) = ranked(models.finish(), |row| row.model);
        let (tenants, _) = ranked(tenants.finish(), |row| row.tenant);
        Ok(Self { total, series, models, tenants, apis, recent })
    }
}

/// The ranking, and the total.
fn ranked(table: Table, name: fn(Group) -> Option<String>) -> (Ranking, Summary) {
    let mut rows: Vec<_> = table.rows.into_iter().map(|(group, summary)| (name(group), summary)).collect();
    rows.sort_by_key(|(_, summary)| Reverse(summary.totals.exact_tokens()));
    (Ranking { rows, complete: table.complete }, table.total)
}

impl Series {
    fn over(since_us: i64, until_us: i64) -> Self {
        let shortest = (until_us - since_us) / MAX_PERIODS;
        let period_us = [MINUTE_US, 5 * MINUTE_US, HOUR_US, 3 * HOUR_US]
            .into_iter()
            .find(|&period| period >= shortest)
            .unwrap_or((shortest / DAY_US + 1) * DAY_US);
        let start_us = since_us - since_us.rem_euclid(period_us);
        let periods = (until_us - 1 - start_us) / period_us + 1;
        Self { start_us, period_us, periods: vec![Totals::default(); periods as usize] }
    }

    fn add(&mut self, time_us: i64, totals: &Totals) {
        if let Some(period) = self.periods.get_mut(((time_us - self.start_us) / self.period_us) as usize) {
            period.add(totals);
        }
    }

    /// When a period starts.
    pub(super) fn time(&self, index: usize) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.start_us + index as i64 * self.period_us).ok()
    }
}
