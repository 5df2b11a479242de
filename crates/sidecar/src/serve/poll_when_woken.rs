//! A future that shares a task with a busy one, and is polled only when it has itself been woken.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

/// A connection's task wakes for every token. This spares it polling hyper and the timers each time.
pub(super) struct PollWhenWoken<F> {
    future: F,
    /// The flag, and a waker that sets it and wakes the task.
    flag: Option<(Arc<WakeFlag>, Waker)>,
}

struct WakeFlag {
    is_set: AtomicBool,
    task: Waker,
}

impl<F> PollWhenWoken<F> {
    pub(super) fn new(future: F) -> Self {
        Self { future, flag: None }
    }
}

impl<F: Future + Unpin> Future for PollWhenWoken<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { future, flag } = &mut *self;
        flag.take_if(|(flag, _)| !flag.task.will_wake(cx.waker()));
        let (flag, waker) = flag.get_or_insert_with(|| {
            let flag = Arc::new(WakeFlag { is_set: AtomicBool::new(true), task: cx.waker().clone() });
            (flag.clone(), flag.into())
        });
        if flag.is_set.load(Ordering::Relaxed) && flag.is_set.swap(false, Ordering::AcqRel) {
            Pin::new(future).poll(&mut Context::from_waker(waker))
        } else {
            Poll::Pending
        }
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_set.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::future::poll_fn;

    use super::*;

    #[tokio::test]
    async fn it_is_polled_again_only_after_its_own_waking() {
        let (polls, waker) = (Cell::new(0), RefCell::new(None));
        let mut future = PollWhenWoken::new(poll_fn(|cx| {
            polls.set(polls.get() + 1);
            waker.replace(Some(cx.waker().clone()));
            Poll::<()>::Pending
        }));
        for expected in 1..=2 {
            for _ in 0..5 {
                assert!(poll_fn(|cx| Poll::Ready(Pin::new(&mut future).poll(cx))).await.is_pending());
            }
            assert_eq!(polls.get(), expected);
            waker.take().unwrap().wake();
        }
    }
}
