//! What a budget is, and whom it applies to.

use std::borrow::Cow;
use std::time::Duration;

use toktally_core::{Money, Record, Settings};

use crate::Retention;
use crate::query::{Addend, COST, Key, NO_NAME, Period, TOKENS, UNAUTHORIZED};
use crate::store::index::normal_user;
use crate::text::count;

/// The name that the requests without one share. No request can claim it, since a blank name is not recorded.
pub(super) const NAMELESS: &str = "";

/// The `[[budgets]]` of the settings file, in their order. Made by [`Budgets::read`].
#[derive(Clone, Debug, Default)]
pub struct Budgets(pub(super) Vec<Budget>);

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub per: Key,
    /// As they were typed. A budget without any is a general one: it is for each name that no budget of its `per` lists.
    pub names: Vec<String>,
    pub period: Period,
    pub unit: Unit,
    /// In tokens, or in femtos of the currency.
    pub limit: u128,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Cost,
    Tokens,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Warn,
    Refuse,
}

impl Budgets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Refuses a retention that would delete a period's first records while they still count.
    pub fn check_retention(&self, retention: &Retention) -> Result<(), String> {
        let days = |budget: &Budget| match budget.period {
            Period::Month => 31,
            Period::Week => 7,
            _ => 1,
        };
        let is_short =
            |budget| retention.limit().is_some_and(|kept| kept < Duration::from_secs(days(budget) * 24 * 3600));
        self.0.iter().enumerate().find(|(_, budget)| is_short(budget)).map_or(Ok(()), |(index, budget)| {
            let days = days(budget);
            Err(format!(
                "budgets[{index}].period: spending comes from the ledger, so `retention` must be at least {days}d"
            ))
        })
    }

    pub(crate) fn lists_users(&self) -> bool {
        self.0.iter().any(|budget| budget.per == Key::Field("user") && !budget.names.is_empty())
    }

    /// The budgets of one tenant alone. Those per user or tag are left out, as their spending crosses tenants.
    pub(crate) fn of_tenant(&self, tenant: &str) -> Self {
        let per_tenant = self.0.iter().filter(|budget| budget.per == Key::Field("tenant"));
        let lists_it = |budget: &Budget| budget.names.iter().any(|name| name == tenant);
        let is_listed = per_tenant.clone().any(lists_it);
        let own = per_tenant.filter(|budget| if is_listed { lists_it(budget) } else { budget.names.is_empty() });
        Self(own.map(|budget| Budget { names: vec![tenant.to_owned()], ..budget.clone() }).collect())
    }
}

impl Budget {
    /// Its `names` as records have them.
    pub(super) fn recorded_names(&self, settings: &Settings) -> Vec<String> {
        let recorded = |name: &String| match &self.per {
            _ if name == NO_NAME => Some(NAMELESS.to_owned()),
            Key::Field("user") => settings.recorded_user(name),
            _ => Some(name.clone()),
        };
        let mut names: Vec<_> = self.names.iter().filter_map(recorded).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The share of the limit that is spent. A limit of 0 is used up from the start.
    pub(crate) fn share(&self, spent: u128) -> f64 {
        if self.limit == 0 { 1.0 } else { spent as f64 / self.limit as f64 }
    }

    /// As in `budget of 50 EUR per month for user "anna"`.
    pub(super) fn describe(&self, name: &str, currency: Option<&str>) -> String {
        let limit = match (self.unit, currency) {
            (Unit::Tokens, _) => format!("{} tokens", count(self.limit)),
            (Unit::Cost, Some(currency)) => format!("{} {currency}", Money::from_femtos(self.limit)),
            (Unit::Cost, None) => Money::from_femtos(self.limit).to_string(),
        };
        let per = &self.per;
        let whose = if name == NAMELESS { format!("requests without a {per}") } else { format!("{per} {name:?}") };
        format!("budget of {limit} per {} for {whose}", Key::Period(self.period))
    }
}

impl Unit {
    /// What one record spends, estimates included.
    pub(super) fn addend(self) -> Addend {
        if self == Self::Cost { COST } else { TOKENS }
    }

    pub(super) fn word(self) -> &'static str {
        if self == Self::Cost { "cost" } else { "tokens" }
    }
}

impl Action {
    pub(super) fn word(self) -> &'static str {
        if self == Self::Refuse { "refuse" } else { "warn" }
    }
}

/// The row of `report --by PER` that a record is in.
pub(super) fn name_in<'a>(record: &'a Record, per: &Key) -> Cow<'a, str> {
    let name = match per {
        _ if matches!(record.status, Some(401 | 403)) => return UNAUTHORIZED.into(),
        Key::Field("user") => return normal_user(record.user.as_deref().unwrap_or(NAMELESS)),
        Key::Tag(key) => {
            let respelt = || record.tags.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|tag| tag.1);
            record.tags.get(key).or_else(respelt)
        }
        _ => record.tenant.as_ref(),
    };
    name.map_or(NAMELESS, String::as_str).into()
}
