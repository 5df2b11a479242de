//! `toktally bench`, driven as a user drives it, against the replay engine.

mod audit;
mod backends;
mod datasets;
mod failures;
mod harness;
mod prefixes;
mod report;
mod results;
mod server;
mod single;
