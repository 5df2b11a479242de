//! Idle connections to the engine.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::connection::Connection;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// A worker's requests `take` a connection and `put` it back. Only that thread uses it, so its lock is never contended.
pub struct Pool {
    /// Oldest first.
    idle: Mutex<Vec<(Instant, Connection)>>,
    /// A request that is sent just as the engine closes the connection is lost, so ours must expire first.
    idle_timeout: Duration,
}

impl Pool {
    pub fn new(idle_timeout: Duration) -> Self {
        Self { idle: Mutex::default(), idle_timeout }
    }

    pub fn take(&self) -> Option<Connection> {
        let mut idle = self.idle();
        while let Some((since, mut connection)) = idle.pop() {
            if since.elapsed() < self.idle_timeout && !connection.is_lost() {
                return Some(connection);
            }
        }
        None
    }

    pub fn put(&self, connection: Connection) {
        if connection.is_reusable() && !self.idle_timeout.is_zero() {
            self.idle().push((Instant::now(), connection));
        }
    }

    /// Closes connections as they expire. Never returns.
    pub async fn sweep(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.idle().retain(|(since, _)| since.elapsed() < self.idle_timeout);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, Connection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
