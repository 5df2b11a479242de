//! One module for each page, and those for the parts that are large or shared.

mod breakdown;
pub(super) mod budgets;
pub(super) mod cache;
mod exactness;
mod first_steps;
pub(super) mod request;
mod request_list;
pub(super) mod requests;
pub(super) mod status;
pub(super) mod usage;
mod usage_charts;
