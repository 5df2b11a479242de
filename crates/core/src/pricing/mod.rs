//! What a request costs: one pure rule in exact decimals, so that every host, report and sink agrees.

mod money;
mod rule;
mod time;

pub use money::{Money, ParseMoneyError};
pub(crate) use rule::{Price, Rates};
pub use rule::{PriceHistory, Pricing};
pub(crate) use time::{Zone, parse_time};
