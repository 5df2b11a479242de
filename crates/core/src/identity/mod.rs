//! The parts of a record that say which request it is, and whose.

mod attribution;
mod sources;
mod start;
mod text;

pub(crate) use self::attribution::{Attribution, Claims, Pseudonyms};
pub(crate) use self::sources::{BodyPaths, BodyValues, PathId, Source};
pub use self::start::Start;
pub(crate) use self::text::{MAX_ESCAPED_LABEL_BYTES, MAX_LABEL_BYTES, digest_hex, label};
