//! Sending requests on a schedule.

mod arrivals;
mod reply;
mod thought;

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use tokio::task::JoinSet;

use crate::http::Client;
use crate::session::Session;

pub(crate) use arrivals::{arrivals, replayed};
pub(crate) use reply::{Job, Reply, read_events};

/// One request, and the way to read its response.
pub(crate) trait Work: Send + 'static {
    type Output: Send;

    fn perform(self, client: &Client, request_id: &str) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// Requests, and when to send them.
pub(crate) struct Plan<W> {
    pub(crate) work: Vec<W>,
    /// For each request, the time from the start. A request that has none is due at once.
    pub(crate) due: Vec<Duration>,
    pub(crate) max_concurrency: Option<usize>,
}

impl<W> Plan<W> {
    pub(crate) fn at_once(work: Vec<W>, max_concurrency: Option<usize>) -> Self {
        Self { work, due: Vec::new(), max_concurrency }
    }
}

/// The requests that ended, in the plan's order. Ctrl-C leaves out those in flight.
pub(crate) struct Run<T> {
    pub(crate) attempts: Vec<Attempt<T>>,
    pub(crate) elapsed: Duration,
}

impl<T> Run<T> {
    pub(crate) fn successes(&self) -> impl Iterator<Item = &T> {
        self.attempts.iter().filter_map(|attempt| attempt.outcome.as_ref().ok())
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &str> {
        self.attempts.iter().filter_map(|attempt| attempt.outcome.as_ref().err().map(String::as_str))
    }
}

pub(crate) struct Attempt<T> {
    /// Its place in the plan.
    pub(crate) index: usize,
    pub(crate) request_id: String,
    /// When it was sent, from the start of the run.
    pub(crate) sent: Duration,
    pub(crate) outcome: Result<T, String>,
}

/// Sends a command's plans, one [`Runner::run`] after another, until Ctrl-C.
///
/// From its first run on, Ctrl-C stops the runner and no longer the program. So a command prepares all plans before.
pub(crate) struct Runner<'a> {
    session: &'a Session,
    progress: ProgressBar,
    /// `None` once it has come. One future serves all runs, so that a press between two is not lost.
    ctrl_c: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(session: &'a Session, progress: ProgressBar) -> Self {
        let ctrl_c = async {
            if tokio::signal::ctrl_c().await.is_err() {
                std::future::pending().await
            }
        };
        Self { session, progress, ctrl_c: Some(Box::pin(ctrl_c)) }
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.ctrl_c.is_none()
    }

    pub(crate) fn run<W: Work>(&mut self, plan: Plan<W>) -> Result<Run<W::Output>> {
        let session = self.session;
        session.runtime.block_on(self.drive(plan))
    }

    async fn drive<W: Work>(&mut self, plan: Plan<W>) -> Result<Run<W::Output>> {
        let limit = plan.max_concurrency.unwrap_or(usize::MAX);
        let mut attempts = Vec::with_capacity(plan.work.len());
        let mut waiting = plan.work.into_iter().enumerate().peekable();
        let mut in_flight = JoinSet::new();
        let start = Instant::now();
        let due = |index: usize| start + plan.due.get(index).copied().unwrap_or_default();
        while let Some(ctrl_c) = &mut self.ctrl_c {
            // A timer rounds up to the next millisecond, so what is due does not go through one.
            while let Some((index, work)) =
                waiting.next_if(|next| in_flight.len() < limit && due(next.0) <= Instant::now())
            {
                in_flight.spawn(attempt(self.session.client.clone(), self.session.timeout, start, index, work));
            }
            let next = waiting.peek().filter(|_| in_flight.len() < limit).map(|next| due(next.0));
            if next.is_none() && in_flight.is_empty() {
                break;
            }
            tokio::select! {
                biased;
                Some(ended) = in_flight.join_next() => {
                    attempts.push(ended?);
                    self.progress.inc(1);
                }
                () = ctrl_c => self.ctrl_c = None,
                () = tokio::time::sleep_until(next.unwrap_or(start).into()), if next.is_some() => {}
            }
        }
        let elapsed = start.elapsed();
        in_flight.shutdown().await;
        attempts.sort_by_key(|attempt| attempt.index);
        Ok(Run { attempts, elapsed })
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

async fn attempt<W: Work>(
    client: Arc<Client>,
    limit: Duration,
    start: Instant,
    index: usize,
    work: W,
) -> Attempt<W::Output> {
    let request_id = client.new_request_id();
    let sent = start.elapsed();
    let outcome = tokio::time::timeout(limit, work.perform(&client, &request_id)).await;
    let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("not finished within --timeout, {limit:?}")));
    Attempt { index, request_id, sent, outcome: outcome.map_err(|error| format!("{error:#}")) }
}
