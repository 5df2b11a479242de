//! The report on the prefix cache: what was reused, what was missed, and why.

pub(crate) mod advice;
mod data;
mod losses;
mod output;
mod report;
mod terminal;
mod traces;

pub(crate) use losses::Loss;
pub use output::CacheFormat;
pub use report::{CacheOptions, CacheReport};
