//! The version of every release file.

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
