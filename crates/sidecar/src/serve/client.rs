//! What one client's connection is doing, which decides when it may be closed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Admission, Slot};

/// How long a drain spares a new connection, whose first request is probably on its way.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(1);

/// The listener makes one for each connection, and `connection` calls `begin_request` for each request. It counts
/// towards `max_connections` and holds up a drain for as long as a response, a tunnel or an unfinished record has it.
pub(super) struct Client {
    pub(super) admission: Arc<Admission>,
    activity: Mutex<Activity>,
    slot: Slot,
}

#[derive(Clone, Copy)]
enum Activity {
    New { since: Instant },
    Serving { requests: usize },
    Idle { since: Instant },
}

impl Client {
    pub(super) fn new(admission: Arc<Admission>, slot: Slot) -> Arc<Self> {
        Arc::new(Self { admission, activity: Mutex::new(Activity::New { since: Instant::now() }), slot })
    }

    pub(super) fn begin_request(self: &Arc<Self>, is_http2: bool) -> RequestGuard {
        let mut activity = self.activity();
        let others = if let Activity::Serving { requests } = *activity { requests } else { 0 };
        *activity = Activity::Serving { requests: others + 1 };
        let place = match is_http2 {
            false => Place::Http1,
            true if others == 0 => Place::FirstStream,
            true => self.slot.another().map_or(Place::Refused, |_slot| Place::FurtherStream { _slot }),
        };
        RequestGuard { client: self.clone(), place }
    }

    /// Ready when a drain should close the connection after its present response.
    pub(super) async fn draining(&self) {
        self.admission.draining().await;
        let activity = *self.activity();
        if let Activity::New { since } = activity {
            Box::pin(tokio::time::sleep_until(since + FIRST_REQUEST_GRACE)).await;
        }
    }

    /// Ready once no request has been under way for `timeout`. A request's head must arrive within that time too.
    pub(super) async fn idle_for(&self, timeout: Duration) {
        loop {
            let since = match *self.activity() {
                Activity::New { since } | Activity::Idle { since } if since.elapsed() >= timeout => return,
                Activity::New { since } | Activity::Idle { since } => since,
                Activity::Serving { .. } => Instant::now(),
            };
            tokio::time::sleep_until(since + timeout).await;
        }
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps the connection from counting as idle, from a request's head until its response's last byte is written.
pub(super) struct RequestGuard {
    pub(super) client: Arc<Client>,
    place: Place,
}

/// Each HTTP/2 stream beyond the first needs a further connection to the engine, so it needs a slot of its own.
enum Place {
    Http1,
    FirstStream,
    FurtherStream { _slot: Slot },
    Refused,
}

impl RequestGuard {
    pub(super) fn is_http1(&self) -> bool {
        matches!(self.place, Place::Http1)
    }

    pub(super) fn is_admitted(&self) -> bool {
        !matches!(self.place, Place::Refused)
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        let mut activity = self.client.activity();
        *activity = match *activity {
            Activity::Serving { requests: requests @ 2.. } => Activity::Serving { requests: requests - 1 },
            _ => Activity::Idle { since: Instant::now() },
        };
    }
}
