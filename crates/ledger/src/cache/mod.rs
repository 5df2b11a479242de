//! The model of a prefix cache, and the sums that explain one.
//!
//! The sidecar runs an [`Index`] over live traffic, and a report runs one over a fleet's traces. Each request leaves a
//! [`Curve`], and becomes a [`Sample`] in some [`Totals`].

mod curve;
mod index;
mod prefix;
mod totals;

pub use curve::{Curve, SIZES};
pub use index::Index;
pub(crate) use prefix::Prefix;
pub use totals::{Sample, Totals, Verdict};
