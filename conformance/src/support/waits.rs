//! Waiting by a query and by a future.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake};
use std::thread::{self, Thread};

use hal_core::Result;

pub(crate) fn poll_until(is_done: impl Fn() -> Result<bool>) -> Result<()> {
    poll_for(|| Ok(is_done()?.then_some(())))
}

/// Calls `attempt` until it gives something.
pub(crate) fn poll_for<T>(attempt: impl Fn() -> Result<Option<T>>) -> Result<T> {
    loop {
        match attempt()? {
            Some(found) => return Ok(found),
            None => thread::yield_now(),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls `future` each time that it wakes this thread.
pub(crate) fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let waker = Arc::new(Unpark(thread::current())).into();
    let mut future = pin!(future.into_future());
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}
