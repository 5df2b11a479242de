//! A future that shares a task with a busy one, and is polled only when it has itself been woken.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

/// A connection's task wakes for every token. Neither hyper nor a timer has anything to do then.
pub(super) struct Seldom<F> {
    future: F,
    /// The alarm, and a waker that rings it.
    alarm: Option<(Arc<Alarm>, Waker)>,
}

struct Alarm {
    has_rung: AtomicBool,
    task: Waker,
}

impl<F> Seldom<F> {
    pub(super) fn new(future: F) -> Self {
        Self { future, alarm: None }
    }
}

impl<F: Future + Unpin> Future for Seldom<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { future, alarm } = &mut *self;
        alarm.take_if(|(alarm, _)| !alarm.task.will_wake(cx.waker()));
        let (alarm, waker) = alarm.get_or_insert_with(|| {
            let alarm = Arc::new(Alarm { has_rung: AtomicBool::new(true), task: cx.waker().clone() });
            (alarm.clone(), alarm.into())
        });
        if alarm.has_rung.load(Ordering::Relaxed) && alarm.has_rung.swap(false, Ordering::AcqRel) {
            Pin::new(future).poll(&mut Context::from_waker(waker))
        } else {
            Poll::Pending
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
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
        let mut seldom = Seldom::new(poll_fn(|cx| {
            polls.set(polls.get() + 1);
            waker.replace(Some(cx.waker().clone()));
            Poll::<()>::Pending
        }));
        for expected in 1..=2 {
            for _ in 0..5 {
                assert!(poll_fn(|cx| Poll::Ready(Pin::new(&mut seldom).poll(cx))).await.is_pending());
            }
            assert_eq!(polls.get(), expected);
            waker.take().unwrap().wake();
        }
    }
}
