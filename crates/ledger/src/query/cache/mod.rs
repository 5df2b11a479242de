//! The report on the prefix cache: what was reused, what was missed, and why.

mod advice;
mod data;
mod losses;
mod output;
mod report;
mod terminal;
mod traces;

pub use output::CacheFormat;
pub use report::{CacheOptions, CacheReport};
