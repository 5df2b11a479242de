//! Tests of the built program: the admin port, its metrics, shipping to a fleet's stores, and `doctor`.

mod access;
mod api;
mod budgets;
mod doctor;
#[path = "../../crates/xtask/src/outage_drill/drill.rs"]
mod drill;
mod metrics;
mod otlp;
mod prometheus;
mod scene;
mod shipping;
mod spans;
mod sql;

const BINARY: &str = env!("CARGO_BIN_EXE_toktally");
