//! The dashboard: HTML from the server, with nothing to build and nothing to load.
//!
//! The admin port finds the [`Page`] of a path, and has a [`Dashboard`] render it. A page reads the ledger through the
//! API's snapshot and takes the API's filters, so a viewer's limits and every figure are the same in both. maud escapes
//! all text that is not marked `PreEscaped`.

mod chart;
mod context;
mod controls;
mod frame;
mod link;
mod pages;
mod range;
mod render;
mod table;
mod timeline;
mod view;
mod widgets;

pub use context::{Dashboard, EngineStatus, Fixes, ModelStatus, SidecarStatus};
pub use frame::CONTENT_SECURITY_POLICY;
pub use link::Page;
pub use render::Rendered;
