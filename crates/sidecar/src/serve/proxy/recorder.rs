//! One request's way into the metrics and the sinks.

use std::sync::Arc;

use toktally_core::Finished;

use super::context::Shared;
use crate::metrics::Stream;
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
    pub(super) fn record(&mut self, finished: &Finished) -> Option<JournalWrite> {
        self.shared.sinks.metrics.observe(finished, self.stream.take());
        self.shared.discovery.observe(&finished.record);
        self.shared.sinks.append(&finished.record)
    }
}
