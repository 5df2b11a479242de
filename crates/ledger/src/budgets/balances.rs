//! What each name has spent in the current periods.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use toktally_core::{Pricing, Record, Settings};

use super::rules::{Action, Budget, Budgets, NAMELESS, Unit, name_in};
use crate::Result;
use crate::query::{Filter, Key, Period, Selection, Snapshot, Sums, show_time, time_zone};

/// Clients choose names, so an account follows only this many, beside those that a budget lists.
pub(super) const MAX_NAMES: usize = if cfg!(test) { 10 } else { 20_000 };

/// Made by `new` and filled by `read`. A tracker then calls `advance` before each use, and `add` for each new record.
pub(super) struct Balances {
    pub budgets: Vec<Budget>,
    pub accounts: Vec<Account>,
    pub pricing: Pricing,
    zone: TimeZone,
}

/// The spending for all the budgets that have the same `per`, period and unit.
pub(super) struct Account {
    per: Key,
    period: Period,
    unit: Unit,
    pub range_us: Range<i64>,
    /// The places of its general budgets in [`Balances::budgets`].
    general: Vec<usize>,
    /// Every name that any budget of this `per` lists, with the places of its budgets in this account, if it has some.
    listed: HashMap<String, Vec<usize>>,
    spent: HashMap<String, u128>,
}

/// How one budget stands, over all of its names.
pub struct BudgetUse {
    pub per: String,
    pub period: String,
    pub action: &'static str,
    /// The largest share of the limit that any name has spent.
    pub highest_share: f64,
    pub exhausted_names: u64,
}

impl Balances {
    /// With nothing spent.
    pub(super) fn new(budgets: &Budgets, settings: &Settings, now_us: i64) -> Self {
        // The settings have checked the zone's name.
        let zone = time_zone(settings.pricing().time_zone()).unwrap_or(TimeZone::UTC);
        let mut accounts: Vec<Account> = Vec::new();
        for Budget { per, period, unit, .. } in budgets.0.iter().cloned() {
            if !accounts.iter().any(|account| (&account.per, account.period, account.unit) == (&per, period, unit)) {
                let (range_us, general) = (period.around(now_us, &zone), Vec::new());
                accounts.push(Account {
                    per,
                    period,
                    unit,
                    range_us,
                    general,
                    listed: HashMap::new(),
                    spent: HashMap::new(),
                });
            }
        }
        for (place, budget) in budgets.0.iter().enumerate() {
            for account in accounts.iter_mut().filter(|account| account.per == budget.per) {
                let own = ((account.period, account.unit) == (budget.period, budget.unit)).then_some(place);
                account.general.extend(own.filter(|_| budget.names.is_empty()));
                budget
                    .recorded_names(settings)
                    .into_iter()
                    .for_each(|name| account.listed.entry(name).or_default().extend(own));
            }
        }
        Self { budgets: budgets.0.clone(), accounts, pricing: settings.pricing().clone(), zone }
    }

    /// Adds up the ledger's spending. The accounts that have a general budget and the same period share one scan.
    pub(super) fn read(mut self, snapshot: &Snapshot) -> Result<Self> {
        let mut accounts = Vec::from_iter(&mut self.accounts);
        accounts.sort_by_key(|account| (account.general.is_empty(), account.range_us.start, account.range_us.end));
        let is_alike =
            |one: &&mut Account, other: &&mut Account| !other.general.is_empty() && one.range_us == other.range_us;
        for alike in accounts.chunk_by_mut(is_alike) {
            let empty = |it: &&mut Account| Sums::new(it.per.clone(), it.unit.addend(), it.reserved_names());
            let mut sums = Vec::from_iter(alike.iter().map(empty));
            snapshot.add_up(&alike[0].selection(), &self.pricing, &mut sums)?;
            for (account, sums) in alike.iter_mut().zip(sums) {
                // The largest first, since an account has room for only so many names.
                for (name, spent) in sums.largest_first() {
                    account.add(name.unwrap_or(NAMELESS), spent);
                }
            }
        }
        Ok(self)
    }

    /// Begins a new period wherever the last has ended.
    pub(super) fn advance(&mut self, now_us: i64) {
        for account in self.accounts.iter_mut().filter(|account| now_us >= account.range_us.end) {
            account.range_us = account.period.around(now_us, &self.zone);
            account.spent.clear();
        }
    }

    /// Counts a record in the periods in which it started, and describes each budget that it uses up.
    pub(super) fn add(&mut self, record: &Record, time_us: i64) -> Vec<String> {
        let (cost, mut used_up) = (self.pricing.cost(record), Vec::new());
        for account in self.accounts.iter_mut().filter(|account| account.range_us.contains(&time_us)) {
            let (name, amount) = (name_in(record, &account.per), account.unit.addend()(record, cost));
            let Some(spent) = account.add(&name, amount) else { continue };
            let budgets = account.budgets_of(&name).iter().map(|&place| &self.budgets[place]);
            let crossed = budgets.filter(|budget| (spent - amount + 1..=spent).contains(&budget.limit));
            used_up.extend(crossed.map(|budget| budget.describe(&name, self.pricing.currency())));
        }
        used_up
    }

    /// The message for a request that a budget refuses. Of several, it names the one that resets last.
    /// It leaves out what was spent, since the engine has not yet checked that the request is from whom it says.
    pub(super) fn refusal(&self, request: &Record) -> Option<String> {
        let refusing = self.accounts.iter().filter_map(|account| {
            let name = name_in(request, &account.per);
            let spent = account.spent_by(&name);
            let mut budgets = account.budgets_of(&name).iter().map(|&place| &self.budgets[place]);
            let budget = budgets.find(|budget| budget.action == Action::Refuse && spent >= budget.limit)?;
            Some((budget, name, account.range_us.end))
        });
        let (budget, name, end_us) = refusing.max_by_key(|(.., end_us)| *end_us)?;
        let budget = budget.describe(&name, self.pricing.currency());
        Some(format!("The {budget} is used up. It resets at {}.", self.show(end_us)))
    }

    /// One for each budget, in their order.
    pub(super) fn uses(&self) -> Vec<BudgetUse> {
        let unused = |budget: &Budget| BudgetUse {
            per: budget.per.to_string(),
            period: Key::Period(budget.period).to_string(),
            action: budget.action.word(),
            highest_share: 0.0,
            exhausted_names: 0,
        };
        let mut uses: Vec<_> = self.budgets.iter().map(unused).collect();
        for (place, _, spent) in self.accounts.iter().flat_map(Account::entries) {
            let (budget, used) = (&self.budgets[place], &mut uses[place]);
            // A budget of 0 shuts names out on purpose, which is nothing to raise an alert about.
            if budget.limit > 0 {
                used.highest_share = used.highest_share.max(budget.share(spent));
                used.exhausted_names += u64::from(spent >= budget.limit);
            }
        }
        uses
    }

    pub(super) fn is_full(&self) -> bool {
        self.accounts.iter().any(|account| !account.general.is_empty() && account.spent.len() >= MAX_NAMES)
    }

    /// A time in the zone of the settings.
    pub(super) fn show(&self, time_us: i64) -> String {
        show_time(Timestamp::from_microsecond(time_us).unwrap_or(Timestamp::MAX), &self.zone)
    }
}

impl Account {
    /// The place of a budget, a name that it applies to, and what that has spent. Listed names are there even with 0.
    pub(super) fn entries(&self) -> impl Iterator<Item = (usize, &str, u128)> {
        let unspent = self.listed.keys().filter(|name| !self.spent.contains_key(*name)).map(|name| (name, &0));
        let names = self.spent.iter().chain(unspent);
        names.flat_map(|(name, &spent)| self.budgets_of(name).iter().map(move |&place| (place, name.as_str(), spent)))
    }

    fn budgets_of(&self, name: &str) -> &[usize] {
        self.listed.get(name).unwrap_or(&self.general)
    }

    fn spent_by(&self, name: &str) -> u128 {
        self.spent.get(name).copied().unwrap_or(0)
    }

    /// Whether a name is followed however many others there are.
    fn is_reserved(&self, name: &str) -> bool {
        name == NAMELESS || self.listed.contains_key(name)
    }

    /// As records have them.
    fn reserved_names(&self) -> impl Iterator<Item = Option<&str>> {
        self.listed.keys().map(|name| Some(name.as_str())).chain([None])
    }

    /// Gives the name's new sum, if it is followed. Spending nothing takes no room, so refused requests fill none.
    fn add(&mut self, name: &str, amount: u128) -> Option<u128> {
        if amount == 0 || self.budgets_of(name).is_empty() {
            return None;
        }
        if let Some(spent) = self.spent.get_mut(name) {
            *spent += amount;
            return Some(*spent);
        }
        (self.spent.len() < MAX_NAMES || self.is_reserved(name)).then(|| {
            self.spent.insert(name.to_owned(), amount);
            amount
        })
    }

    /// The records of its period. Without a general budget, only those of the listed names.
    fn selection(&self) -> Selection {
        let [since, until] = [self.range_us.start, self.range_us.end].map(|us| Timestamp::from_microsecond(us).ok());
        let values = self.reserved_names().map(|name| name.map(str::to_owned)).collect();
        let listed = self.general.is_empty().then(|| Filter { key: self.per.clone(), values, excludes: false });
        Selection { since, until, filters: listed.into_iter().collect(), ..Selection::default() }
    }
}
