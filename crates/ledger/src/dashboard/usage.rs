//! The figures on the page.

use jiff::Timestamp;
use toktally_core::Pricing;

use crate::Result;
use crate::query::{Grouping, Key, Period, Row, Selection, Snapshot, Sort, Stored, Table, Totals};
use crate::store::{DAY_US, HOUR_US};

const MAX_PERIODS: i64 = 100;
/// The most names that a filter's list offers.
const MAX_NAMES: usize = 200;
const RECENT_REQUESTS: usize = 12;
const MINUTE_US: i64 = HOUR_US / 60;

pub(super) struct Usage {
    pub total: Totals,
    pub series: Series,
    pub models: Ranking,
    pub tenants: Ranking,
    pub apis: Vec<String>,
    pub recent: Vec<Stored>,
}

/// Usage by model or by tenant.
pub(super) struct Ranking {
    /// Most tokens first.
    pub rows: Vec<(Option<String>, Totals)>,
    /// The number of names, those beyond [`MAX_NAMES`] included.
    pub groups: usize,
}

/// Totals of equal periods, the empty ones included.
pub(super) struct Series {
    start_us: i64,
    pub period_us: i64,
    pub periods: Vec<Totals>,
}

impl Usage {
    pub(super) fn read(
        snapshot: &Snapshot,
        selection: Selection,
        oldest: Timestamp,
        pricing: &Pricing,
    ) -> Result<Self> {
        let (since_us, until_us) = (selection.range_us().start, selection.range_us().end);
        // The charts leave out the time before the ledger began, so that a young one is more than a single bar.
        let began_us = oldest.as_microsecond().min(until_us - 30 * MINUTE_US);
        let mut series = Series::over(since_us.max(began_us), until_us);
        let by = |key| Grouping { keys: vec![key], ..Grouping::default() };
        let top = |name| Grouping { sort: Sort::Tokens, top: Some(MAX_NAMES), ..by(Key::Field(name)) };
        let groupings =
            [&by(Key::Period(Period::Fixed(series.period_us))), &top("model"), &top("tenant"), &by(Key::Field("api"))];
        let [periods, models, tenants, apis] = snapshot.tables(&selection, pricing, groupings)?;
        periods.rows.iter().for_each(|row| series.add(row.labels[0].start_us, &row.totals));
        let apis = ranking(apis).rows.into_iter().filter_map(|(name, _)| name).collect();
        let recent = snapshot.page(&selection, None, RECENT_REQUESTS)?.records;
        Ok(Self { total: periods.total, series, models: ranking(models), tenants: ranking(tenants), apis, recent })
    }
}

fn ranking(table: Table) -> Ranking {
    let named = |Row { mut labels, totals }| (labels.remove(0).text, totals);
    Ranking { groups: table.rows.len() + table.other_groups, rows: table.rows.into_iter().map(named).collect() }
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
