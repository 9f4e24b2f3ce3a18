//! Awaiting an event under any executor.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::event::EventHandle;
use crate::error::Result;
use crate::schedule::Timepoint;
use crate::sync::{Mutex, rank};

/// The outcome of the work before an [`EventHandle`].
#[must_use = "futures do nothing unless polled"]
pub struct EventFuture {
    point: Option<Timepoint>,
    /// Shared with the job that wakes it, once there is one.
    waker: Option<Arc<Mutex<Waker, rank::Handle>>>,
}

impl IntoFuture for &EventHandle {
    type Output = Result<()>;
    type IntoFuture = EventFuture;

    fn into_future(self) -> EventFuture {
        EventFuture { point: self.point(), waker: None }
    }
}

impl IntoFuture for EventHandle {
    type Output = Result<()>;
    type IntoFuture = EventFuture;

    fn into_future(self) -> EventFuture {
        (&self).into_future()
    }
}

impl Future for EventFuture {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { point, waker } = self.get_mut();
        let Some(point) = point else { return Poll::Ready(Ok(())) };
        // Before looking, so that a wake-up in between goes to the right task.
        if let Some(waker) = waker {
            waker.lock().clone_from(context.waker());
        }
        if let Some(outcome) = point.poll() {
            return Poll::Ready(outcome);
        }
        if waker.is_none() {
            let shared = Arc::clone(waker.insert(Arc::new(Mutex::new(context.waker().clone()))));
            point.when_decided(move || {
                let waker = shared.lock().clone();
                waker.wake();
            });
        }
        Poll::Pending
    }
}

impl fmt::Debug for EventFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventFuture").finish_non_exhaustive()
    }
}
