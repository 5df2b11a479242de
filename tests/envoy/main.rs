//! The filter in real Envoy. Starting Envoy compiles the module, so each test makes one Envoy serve several cases.

mod buffers;
mod client;
mod configuration;
mod discovery;
mod endings;
mod golden;
mod later_filters;
mod metrics;
mod module;
mod protocols;
mod rate_limit;
mod rig;
mod routes;
mod shipped;
