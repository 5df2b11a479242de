//! Adding records up.

mod groups;
mod histogram;
mod sums;

pub(crate) use groups::{By, Group, Groups, Key, Summary, Table};
pub(crate) use histogram::Histogram;
pub(crate) use sums::{Sum, Totals, is_exact, is_reasoning_exact};
