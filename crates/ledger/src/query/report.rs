//! A table of usage with all that is needed to show it.

use toktally_core::{Money, Pricing};

use super::groups::{Row, Table};
use super::key::{Key, Label};
use super::options::ReportOptions;
use super::selection::Selection;
use super::snapshot::Snapshot;
use super::totals::{Sum, Totals};
use crate::Result;

/// The name of the row that has all the groups beyond a top N.
const OTHERS: &str = "(others)";

/// Made by `new`, and then written in one of the formats with `write`.
pub struct Report {
    pub selection: Selection,
    pub keys: Vec<Key>,
    /// If `other_groups` is above 0, the last one has the totals of that many groups.
    pub rows: Vec<Row>,
    pub other_groups: usize,
    pub total: Totals,
    pub split: Option<Split>,
    pub has_prices: bool,
    pub currency: Option<String>,
}

/// A fixed bill, divided over the rows.
pub struct Split {
    pub amount: Money,
    /// By cost, or else by tokens.
    pub is_by_cost: bool,
    /// One for each row. None if the rows have nothing to divide it by.
    pub shares: Option<Vec<Money>>,
}

impl Report {
    pub fn new(snapshot: &Snapshot, selection: Selection, options: &ReportOptions, pricing: &Pricing) -> Result<Self> {
        let has_prices = !pricing.is_empty();
        let grouping = options.rows.grouping(has_prices);
        let [Table { mut rows, others, other_groups, total }] = snapshot.tables(&selection, pricing, [&grouping])?;
        if other_groups > 0 {
            let label = Label { start_us: 0, text: Some(OTHERS.into()) };
            rows.push(Row { labels: vec![label; grouping.keys.len()], totals: others });
        }
        let split = options.split.map(|bill| {
            let cost = |totals: &Totals| totals[Sum::Cost] + totals[Sum::EstimatedCost];
            let is_by_cost = cost(&total) > 0;
            let weight = |row: &Row| if is_by_cost { cost(&row.totals) } else { row.totals.all_tokens() };
            Split { amount: bill.amount(), is_by_cost, shares: bill.divide(&Vec::from_iter(rows.iter().map(weight))) }
        });
        let currency = pricing.currency().map(str::to_owned);
        Ok(Self { selection, keys: grouping.keys, rows, other_groups, total, split, has_prices, currency })
    }

    /// The share of the split bill of a row, or of the total for `None`.
    pub fn share(&self, row: Option<usize>) -> Option<Money> {
        let split = self.split.as_ref()?;
        split.shares.as_ref().map(|shares| row.map_or(split.amount, |row| shares[row]))
    }
}
