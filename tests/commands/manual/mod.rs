//! The manual against the built program.

mod commands;
mod generated;
mod links;
