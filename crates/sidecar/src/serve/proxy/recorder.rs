//! One request's way into the metrics and the sinks.

use std::sync::Arc;

use toktally_core::Finished;

use super::context::Shared;
use super::paths;
use crate::metrics::{Metrics, Stream};
use crate::serve::client::Client;
use crate::serve::sinks::JournalWrite;

pub(super) struct Recorder {
    pub(super) shared: Arc<Shared>,
    /// Holding the client makes a shutdown wait for this request's record, even after the client has left.
    pub(super) client: Arc<Client>,
    /// Measures the gaps between tokens, if the response is a stream.
    pub(super) stream: Option<Stream>,
}

impl Recorder {
    pub(super) fn record(&mut self, finished: Finished) -> Option<JournalWrite> {
        self.shared.discovery.observe(&finished.record);
        self.shared.sinks.record(finished, self.stream.take())
    }
}

/// A POST to a route that is not metered. If it is dropped after reaching the engine, the metrics count it.
pub(super) struct UnrecordedPost {
    metrics: Metrics,
    path: String,
    pub(super) progress: PostProgress,
}

/// In the order in which they can occur.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PostProgress {
    NotSent,
    Sent,
    /// The engine answered with a 2xx status.
    Served,
    /// Its reply had a usage, so it has a record after all.
    Recorded,
}

impl UnrecordedPost {
    pub(super) fn new(shared: &Shared, path: &str) -> Box<Self> {
        let (metrics, path) = (shared.sinks.metrics.clone(), paths::without_ids(path));
        Box::new(Self { metrics, path, progress: PostProgress::NotSent })
    }
}

impl Drop for UnrecordedPost {
    fn drop(&mut self) {
        if matches!(self.progress, PostProgress::Sent | PostProgress::Served) {
            self.metrics.observe_unrecorded_post(&self.path, self.progress == PostProgress::Served);
        }
    }
}
