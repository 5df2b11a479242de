//! The sidecar's side of discovery. The core's `Monitor` decides what is asked and when.
//!
//! `task` carries its probes, and publishes a `snapshot` of what is known. Requests reach both through `shared`.

mod counter;
mod shared;
mod snapshot;
mod status;
mod task;

pub(super) use self::shared::SharedMonitor;
pub(super) use self::snapshot::EngineSnapshot;
pub(super) use self::status::status;
pub(super) use self::task::DiscoveryTask;
