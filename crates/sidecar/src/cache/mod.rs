//! The live model of the engine's prefix cache. It keeps keyed hashes, and never text or token ids.
//!
//! The `model` is shared by all requests. Each `request` hashes its prompt as it passes: the parts into an `outline`, to
//! compare with the conversation's earlier `turns`, and the ids into blocks, to look up in the index. The engine's
//! metrics give the size of its `pool` of blocks.

mod digest;
mod model;
mod outline;
mod pool;
mod request;
mod turns;

pub(crate) use model::CacheModel;
pub(crate) use pool::Pool;
pub(crate) use request::listen;
