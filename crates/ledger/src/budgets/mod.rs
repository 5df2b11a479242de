//! Budgets: how much each tenant, user or tag value may spend in a period.
//!
//! [`Budgets`] are the rules from the settings. [`Standings`] say where everyone stands, for `toktally budgets` and the
//! API. A sidecar's [`Tracker`] keeps the same figures in memory, so that a request can be refused without a disk read.

mod balances;
mod reader;
mod rules;
mod settings;
mod standings;
#[cfg(test)]
mod tests;
mod tracker;

pub use balances::BudgetUse;
pub use rules::Budgets;
pub(crate) use rules::{Action, Unit};
pub(crate) use standings::{COLUMNS, Standing, Standings, StandingsFormat};
pub use tracker::{Tracker, TrackerHealth};
