//! Calling a driver on behalf of a thread that must not block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::deadline::Deadline;
use crate::sync::{Condvar, SpinMutex, Worker, rank};

/// How long a call that should return at once may take before its driver counts as stalled.
const GRACE: Duration = Duration::from_millis(10);

/// How long a worker may take to start. That is up to the system's scheduler, and a busy machine
/// is no reason to report finished work as pending.
const GRACE_TO_START: Duration = Duration::from_millis(250);

enum Errand<T> {
    Sent,
    Started(Instant),
    Returned(T),
}

/// Runs `call` on a worker and gives its result, or `None` if it has not returned by the deadline.
/// The call always gets a moment, even if the deadline has passed. If no thread can be had, the
/// caller's own makes the call, since a late answer is better than none.
pub(super) fn run<T: Send + 'static>(
    deadline: Deadline,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let Ok(worker) = Worker::reserve() else { return Some(call()) };
    let shared = Arc::new((SpinMutex::<_, rank::Leaf>::new(Errand::Sent), Condvar::default()));
    let (theirs, sent) = (Arc::clone(&shared), Instant::now());
    worker.run(move || {
        let (errand, returned) = &*theirs;
        *errand.lock() = Errand::Started(Instant::now());
        let result = call();
        let mut errand = errand.lock();
        *errand = Errand::Returned(result);
        returned.notify_all();
    });

    let (errand, returned) = &*shared;
    let mut errand = errand.lock();
    loop {
        let grace = match *errand {
            // Looks again soon, since the worker does not signal its start.
            Errand::Sent => GRACE_TO_START.saturating_sub(sent.elapsed()).min(GRACE),
            Errand::Started(at) => GRACE.saturating_sub(at.elapsed()),
            Errand::Returned(_) => break,
        };
        match deadline.remaining().map(|remaining| remaining.max(grace)) {
            Some(Duration::ZERO) => return None,
            Some(patience) => returned.wait_for(&mut errand, patience),
            None => returned.wait(&mut errand),
        }
    }
    match std::mem::replace(&mut *errand, Errand::Sent) {
        Errand::Returned(result) => Some(result),
        _ => None,
    }
}
