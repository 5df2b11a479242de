//! The index that queries read: the records again, by column, in segments of 8192.
//!
//! Totals that are summed in advance fix the keys, the prices and the time zone. A scan of packed columns fixes none of
//! them, and takes some tens of nanoseconds a record. Everything here is derived from the table `records`, and changes
//! in the same transaction. Records that no built segment covers are read from their rows, so a query is right however
//! far the index has got.

mod build;
mod column;
mod hashes;
mod segment;

pub(crate) use build::{LONG_BACKLOG, backlog, build_next, clear, refresh};
pub(crate) use column::Column;
pub(crate) use hashes::segments_with;
pub use segment::UNAUTHORIZED;
pub(crate) use segment::{Extent, SEGMENT_RECORDS, Segment, extents, normal_user, seq_range};
