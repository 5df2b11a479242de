//! Tests of the built program: the ledger, its commands and the dashboard.

mod cache;
mod dashboard;
mod export;
mod forget;
mod import;
#[path = "../../crates/xtask/src/kill_drill/rounds.rs"]
mod kill_rounds;
mod migration;
mod month_end;
mod reconcile;
mod report;
mod scenario;
mod serving;
mod spreadsheets;
