//! Where the admin port does work that blocks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, thread};

use tokio::sync::{mpsc, oneshot};

/// A thread that runs one job at a time, until this is dropped.
///
/// Tokio's blocking pool will not do, because a thread whose priority has been lowered cannot raise it again. Nor will a
/// thread for each job: glibc gives new threads different heaps, and each heap keeps the memory of its largest job.
pub(super) struct JobThread {
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl JobThread {
    /// The thread calls `prepare` before its first job.
    pub(super) fn start(name: &str, prepare: fn()) -> io::Result<Self> {
        let (jobs, mut waiting) = mpsc::channel::<Box<dyn FnOnce() + Send>>(1);
        thread::Builder::new().name(name.into()).spawn(move || {
            prepare();
            while let Some(job) = waiting.blocking_recv() {
                _ = catch_unwind(AssertUnwindSafe(job));
            }
        })?;
        Ok(Self { jobs })
    }

    /// `None` if `work` panics. If the future is dropped before its turn, `work` is never called.
    pub(super) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (finish, finished) = oneshot::channel();
        let job = move || {
            if !finish.is_closed() {
                _ = finish.send(work());
            }
        };
        self.jobs.send(Box::new(job)).await.ok()?;
        finished.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn every_job_runs_on_one_thread_even_after_a_panic() {
        let jobs = JobThread::start("test", || {}).unwrap();
        let first = jobs.run(|| thread::current().id()).await.unwrap();
        assert_ne!(first, thread::current().id());
        assert_eq!(jobs.run(|| -> u8 { panic!("a bug in a query") }).await, None);
        assert_eq!(jobs.run(|| thread::current().id()).await, Some(first));
    }

    #[tokio::test]
    async fn a_job_whose_client_has_left_is_not_run() {
        let jobs = JobThread::start("test", || {}).unwrap();
        let (release, released) = std::sync::mpsc::channel::<()>();
        let (start, started) = oneshot::channel();
        let mut slow = pin!(jobs.run(move || (start.send(()), released.recv())));
        let mut context = Context::from_waker(Waker::noop());
        assert!(slow.as_mut().poll(&mut context).is_pending());
        started.await.unwrap();

        let (report, reported) = oneshot::channel();
        assert!(pin!(jobs.run(move || report.send("it ran"))).poll(&mut context).is_pending());
        drop(release);
        assert_eq!(reported.await.ok(), None);
    }
}
