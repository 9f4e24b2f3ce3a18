//! Awaiting an event under any executor.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::event::EventHandle;
use crate::error::Result;
use crate::schedule::{BlockedWait, PendingJob, Timepoint};
use crate::sync::{Mutex, rank};

/// The outcome of the work before an [`EventHandle`].
#[must_use = "futures do nothing unless polled"]
pub struct EventFuture {
    point: Option<Timepoint>,
    /// Present once a poll has found the work pending.
    wake_up: Option<WakeUp>,
    /// Lets other callbacks see that the one which polled last is waiting for the event.
    awaiting: Option<BlockedWait>,
}

/// The task to wake, and the job that will do it. Dropping this lets go of both.
struct WakeUp {
    /// The job refers to it weakly.
    waker: Arc<Mutex<Waker, rank::Handle>>,
    _job: PendingJob,
}

impl WakeUp {
    fn new(point: &Timepoint, waker: &Waker) -> Result<Self> {
        let waker = Arc::new(Mutex::<_, rank::Handle>::new(waker.clone()));
        let weak = Arc::downgrade(&waker);
        let _job = point.when_resolved(move || {
            if let Some(waker) = weak.upgrade() {
                // An executor's code never runs under our lock.
                let task = std::mem::replace(&mut *waker.lock(), Waker::noop().clone());
                task.wake();
            }
        })?;
        Ok(Self { waker, _job })
    }

    fn set_waker(&self, waker: Waker) {
        let _previous = std::mem::replace(&mut *self.waker.lock(), waker);
    }
}

impl IntoFuture for &EventHandle {
    type Output = Result<()>;
    type IntoFuture = EventFuture;

    fn into_future(self) -> EventFuture {
        EventFuture { point: self.point(), wake_up: None, awaiting: None }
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
        let Self { point, wake_up, awaiting } = self.get_mut();
        let Some(point) = point else { return Poll::Ready(Ok(())) };
        *awaiting = None;
        // Before looking, so that a wake-up in between goes to the right task.
        if let Some(wake_up) = wake_up {
            wake_up.set_waker(context.waker().clone());
        }
        if let Some(outcome) = point.poll() {
            *wake_up = None;
            return Poll::Ready(outcome);
        }
        *awaiting = Some(point.begin_await()?);
        if wake_up.is_none() {
            *wake_up = Some(WakeUp::new(point, context.waker())?);
        }
        Poll::Pending
    }
}

impl fmt::Debug for EventFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventFuture").finish_non_exhaustive()
    }
}
