//! Learning an engine's kind, its models and their marker ids. A host carries the requests.
//!
//! `search` asks the questions once, and yields `findings`. `monitor` decides when to search again.

mod findings;
mod monitor;
mod search;

pub use self::findings::Findings;
pub use self::monitor::{CheckResult, Hint, Monitor};
pub use self::search::{Discovery, Probe};
