//! Totals gathered into groups, and priced.

use std::collections::HashMap;

use rust_decimal::Decimal;
use toktally_core::Api;

use super::sums::{Sum, Totals};
use crate::Prices;
use crate::settings::{Billable, Price};

/// What the records in one [`Totals`] have in common.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    /// A record's time, or the start of a rollup's span.
    pub time_us: i64,
    pub model: Option<&'a str>,
    pub tenant: Option<&'a str>,
    pub api: Api,
}

/// One row's name. What is not grouped by keeps its default.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Group {
    pub period_start_us: i64,
    pub model: Option<String>,
    pub tenant: Option<String>,
    pub api: Api,
}

impl Group {
    pub(crate) fn key(&self) -> Key<'_> {
        let (model, tenant) = (self.model.as_deref(), self.tenant.as_deref());
        Key { time_us: self.period_start_us, model, tenant, api: self.api }
    }
}

/// The dimensions that tell groups apart.
#[derive(Clone, Copy, Default)]
pub(crate) struct By {
    pub period_us: Option<i64>,
    pub model: bool,
    pub tenant: bool,
    pub api: bool,
}

impl By {
    pub(crate) fn group(self, key: Key<'_>) -> Group {
        Group {
            period_start_us: self.period_us.map_or(0, |period| key.time_us - key.time_us.rem_euclid(period)),
            model: key.model.filter(|_| self.model).map(str::to_owned),
            tenant: key.tenant.filter(|_| self.tenant).map(str::to_owned),
            api: if self.api { key.api } else { Api::default() },
        }
    }
}

/// Gathers totals into rows. A report calls `add` for everything that a snapshot yields, and then `finish`.
pub(crate) struct Groups<'a> {
    by: By,
    prices: &'a Prices,
    max_rows: usize,
    rows: HashMap<Group, Row<'a>>,
    /// The groups that came after `max_rows` others.
    rest: Row<'a>,
}

/// The rows in order, and the total of everything that was added.
pub(crate) struct Table {
    pub rows: Vec<(Group, Summary)>,
    pub total: Summary,
    /// False if some groups are only in the total.
    pub complete: bool,
}

impl<'a> Groups<'a> {
    pub(crate) fn new(by: By, prices: &'a Prices, max_rows: usize) -> Self {
        Self { by, prices, max_rows, rows: HashMap::new(), rest: Row::default() }
    }

    pub(crate) fn add(&mut self, key: Key<'_>, totals: &Totals) {
        let group = self.by.group(key);
        let has_room = self.rows.len() < self.max_rows || self.rows.contains_key(&group);
        let row = if has_room { self.rows.entry(group).or_default() } else { &mut self.rest };
        row.add(totals, key.model.and_then(|model| self.prices.find(model)));
    }

    pub(crate) fn finish(self) -> Table {
        let complete = self.rest.totals.is_empty();
        let mut total = self.rest.priced();
        let mut rows: Vec<_> = self.rows.into_iter().map(|(group, row)| (group, row.priced())).collect();
        rows.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        rows.iter().for_each(|(_, row)| total.add(row));
        Table { rows, total, complete }
    }
}

#[derive(Default)]
struct Row<'a> {
    totals: Totals,
    charges: Vec<Charge<'a>>,
}

/// What a row used at one price. It is priced once, at the end, so that audio is rounded once.
struct Charge<'a> {
    price: &'a Price,
    requests: u128,
    exact: Billable,
    estimated: Billable,
}

impl<'a> Row<'a> {
    fn add(&mut self, totals: &Totals, price: Option<&'a Price>) {
        self.totals.add(totals);
        let Some(price) = price.filter(|_| totals.counted() > 0) else { return };
        let (requests, exact, estimated) = (totals.counted(), totals.exact(), totals.estimated());
        match self.charges.iter_mut().find(|charge| std::ptr::eq(charge.price, price)) {
            Some(charge) => {
                charge.requests += requests;
                charge.exact += exact;
                charge.estimated += estimated;
            }
            None => self.charges.push(Charge { price, requests, exact, estimated }),
        }
    }

    fn priced(self) -> Summary {
        let mut summary = Summary { unpriced: self.totals.counted(), totals: self.totals, ..Summary::default() };
        for Charge { price, requests, exact, estimated } in self.charges {
            summary.charge(requests, price.cost(&exact), price.cost(&estimated));
        }
        summary
    }
}

#[derive(Default)]
pub(crate) struct Summary {
    pub totals: Totals,
    /// Of exact counts. None if no request has a price.
    pub cost: Option<Decimal>,
    pub estimated_cost: Option<Decimal>,
    /// Requests with usage that are in neither cost.
    pub unpriced: u128,
}

impl Summary {
    /// Cached over prompt tokens. None if the engine never said what was cached.
    pub(crate) fn cache_hit_rate(&self) -> Option<f64> {
        self.share(Sum::KnowCached, self.totals[Sum::CachedInput], self.totals.exact().prompt())
    }

    /// Reasoning over completion tokens. None if no request has an exact reasoning count.
    pub(crate) fn reasoning_share(&self) -> Option<f64> {
        self.share(Sum::KnowReasoning, self.totals[Sum::Reasoning], self.totals[Sum::Output])
    }

    pub(crate) fn has_estimates(&self) -> bool {
        self.totals[Sum::Estimated] + self.totals[Sum::EstimatedReasoning] > 0
    }

    fn share(&self, known: Sum, part: u128, whole: u128) -> Option<f64> {
        (self.totals[known] > 0 && whole > 0).then(|| (part as f64 / whole as f64 * 1e6).round() / 1e6)
    }

    fn add(&mut self, row: &Self) {
        self.totals.add(&row.totals);
        self.unpriced += row.totals.counted();
        self.charge(row.totals.counted() - row.unpriced, row.cost, row.estimated_cost);
    }

    /// Adds the costs of some unpriced requests. They stay unpriced if a cost is unknown or beyond a decimal's range.
    fn charge(&mut self, requests: u128, exact: Option<Decimal>, estimated: Option<Decimal>) {
        let sum = |so_far: Option<Decimal>, more: Option<Decimal>| so_far.unwrap_or_default().checked_add(more?);
        if let (Some(exact), Some(estimated)) = (sum(self.cost, exact), sum(self.estimated_cost, estimated)) {
            (self.cost, self.estimated_cost) = (Some(exact.normalize()), Some(estimated.normalize()));
            self.unpriced -= requests;
        }
    }
}
