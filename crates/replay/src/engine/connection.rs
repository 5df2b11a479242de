//! How a reply breaks the rules of HTTP, which hyper would not let it do.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use tokio::sync::Notify;

/// A reply sets these and notifies `taken`. The connection's task then drops hyper, and does as they say.
#[derive(Default)]
pub(super) struct Connection {
    pub(super) number: u64,
    pub(super) taken: Notify,
    /// Written to the socket as they are.
    pub(super) raw_bytes: OnceLock<Bytes>,
    /// Whether the socket then stays open until the peer closes it.
    pub(super) hangs: AtomicBool,
    pub(super) resets: AtomicBool,
}

impl Connection {
    pub(super) fn reset(&self) {
        self.resets.store(true, Ordering::Relaxed);
        self.taken.notify_one();
    }
}
