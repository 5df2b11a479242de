//! Storing, querying and shipping usage records.
//!
//! This crate is internal to the workspace: its Rust API may change in any release. The ledger file, the
//! commands and their output are what stays compatible.
//!
//! A record goes from [`Writer::submit`] to a journal file, and from there to SQLite within a second. The commands,
//! the [`api`] and the [`dashboard`] read both, through [`query`].
//! An [`Outbox`] hands the stored records to a sink in the order they arrived.

#![warn(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed pipe")]

pub mod api;
pub mod budgets;
pub mod cache;
mod commands;
pub mod dashboard;
mod error;
pub mod exposition;
pub mod fleet;
mod histogram;
mod journal;
mod mutex;
mod outbox;
pub mod query;
mod settings;
mod spreadsheet;
mod store;
mod text;
mod writer;

pub use commands::{Command, CommandSettings, run};
pub use error::{Error, Result};
pub use outbox::{Batch, Entry, Lag, Outbox};
pub use settings::pseudonym_key::pseudonym_key;
pub use settings::{Entry as SettingsEntry, LedgerSettings, Retention, default_path};
pub use writer::{Health, Writer};
