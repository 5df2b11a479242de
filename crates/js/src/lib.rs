//! The toktally core as a WebAssembly module, for the npm package in `npm/`.
//!
//! Nothing here is public API: the package wraps it and frees every object. Structured values cross as JSON text, and
//! times as milliseconds.

mod clock;
mod exchange;
mod headers;
mod meter;
mod rules;

pub use exchange::Exchange;
pub use meter::Meter;
pub use rules::{compute_timings, count_reasoning_tokens, make_usage};
