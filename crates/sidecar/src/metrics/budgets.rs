//! How the budgets stand. No name is a label: `toktally budgets` has those.

use std::fmt;

use toktally_ledger::budgets::{BudgetUse, TrackerHealth};

use super::exposition::{Family, Page};

pub(super) fn write(page: &mut Page, health: &TrackerHealth) -> fmt::Result {
    let each = |mut family: Family, value: fn(&BudgetUse) -> f64| {
        health.budgets.iter().enumerate().try_for_each(|(place, budget)| {
            let (place, BudgetUse { per, period, action, .. }) = (place.to_string(), budget);
            family.value(&[("budget", &place), ("per", per), ("period", period), ("action", action)], value(budget))
        })
    };
    let family = page.gauge("toktally_budget_used_ratio", "The largest share of the budget that any name has spent")?;
    each(family, |budget| budget.highest_share)?;
    let family = page.gauge("toktally_budget_exhausted_names", "Names that have used the budget up")?;
    each(family, |budget| budget.exhausted_names as f64)?;
    page.counter("toktally_budget_refusals_total", "Requests that a budget refused")?
        .value(&[], health.refusals as f64)?;
    page.gauge("toktally_budget_spending_unknown", "1 while the ledger cannot be read, or is too far behind")?
        .value(&[], health.is_spending_unknown.into())?;
    page.gauge("toktally_budget_names_full", "1 while a budget has more names than it can follow")?
        .value(&[], health.is_full.into())
}
