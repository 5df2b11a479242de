//! Exact token accounting for LLM responses: reasoning-token counts, llama.cpp-style `timings`, and one usage
//! [`Record`] for every request, finished or not.
//!
//! This crate has no I/O, no clock and no runtime, and builds for WebAssembly. A host carries the bytes and reads the
//! time. Routing, retries, authentication and tokenising are out of scope.
//!
//! - A proxy makes a [`Meter`] from its [`Settings`], and drives one [`Exchange`] for each request.
//!   A [`Monitor`], or a single [`Discovery`], tells the meter about the engine.
//! - The three rules are also plain functions: [`count_reasoning_tokens`], [`make_usage`] and [`compute_timings`].
//!
//! ```
//! use std::time::Duration;
//! use toktally_core::{Ending, Meter, Settings, Start};
//!
//! let json = r#"{"engine": "vllm", "reasoning": {"parser": "minimax_m2", "token_ids": {"</think>": 9}}}"#;
//! let meter = Meter::new(Settings::from_json(json)?);
//! let now = Duration::ZERO;
//! let mut exchange = meter.begin(Start::new(now, now, 0), "POST", "/v1/chat/completions", |_| None).unwrap();
//!
//! let mut to_engine = Vec::new();
//! exchange.request_bytes(br#"{"messages":[]}"#, &mut to_engine);
//! exchange.request_end(&mut to_engine);
//! exchange.request_sent(now);
//! assert_eq!(to_engine, br#"{"messages":[],"return_token_ids":true}"#);
//!
//! let mut to_client = Vec::new();
//! let body = br#"{"choices":[{"token_ids":[5,6,9,7]}],"usage":{"prompt_tokens":3,"completion_tokens":4}}"#;
//! exchange.response_head(now, 200, |name| (name == "content-type").then_some("application/json".into()));
//! exchange.response_bytes(now, body, &mut to_client);
//! exchange.response_end(now, &mut to_client);
//! assert!(to_client.starts_with(br#"{"choices":[{"token_ids":null}]"#));
//!
//! let record = exchange.finish(now, Ending::Clean).unwrap().record;
//! assert_eq!(record.reasoning_tokens, Some(2));
//! # Ok::<(), toktally_core::SettingsError>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing))]

mod closing;
#[cfg_attr(not(feature = "internal"), expect(unreachable_pub, reason = "`internal` exports it"))]
mod compare;
mod context;
mod dialect;
mod discovery;
mod engine;
mod engine_routes;
mod exchange;
mod field;
mod figures;
mod identity;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
mod json;
mod learning;
mod memory;
mod meter;
mod observed;
mod policy;
#[cfg_attr(not(feature = "internal"), expect(unreachable_pub, reason = "`internal` exports its listener"))]
mod prefix;
mod pricing;
mod record;
mod refusals;
mod request;
mod response;
mod route;
mod rules;
mod settings;
mod settings_error;
mod skip;
#[cfg_attr(not(feature = "internal"), expect(unreachable_pub, reason = "`internal` exports its events"))]
mod sse;

pub use closing::{Ending, Finished};
pub use discovery::{CheckResult, Discovery, Findings, Hint, Monitor, Probe};
pub use exchange::Exchange;
pub use identity::Start;
pub use meter::Meter;
pub use observed::TextToCount;
pub use policy::Profile;
pub use pricing::{Money, ParseMoneyError, PriceHistory, Pricing};
pub use record::{Api, CachedSource, FinishReason, Outcome, ReasoningSource, Record, TimingSource, UsageSource};
pub use response::ResponsePlan;
pub use rules::parsers::parser_names;
pub use rules::reasoning::{Prompt, count_reasoning_tokens};
pub use rules::timings::{Timestamps, Timings, TimingsStyle, compute_timings};
pub use rules::usage::{Counts, Usage, UsageOptions, make_usage};
pub use settings::{Engine, Settings};
pub use settings_error::SettingsError;
pub use skip::Refusal;
