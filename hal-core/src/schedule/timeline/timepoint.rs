//! Positions in streams.

use std::sync::Arc;

use super::Timeline;
use super::host_block::{BlockedWait, as_callback};
use super::jobs::PendingJob;
use super::step::Step;
use super::wait::Until;
use crate::error::{Error, Result};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::Ordering;

/// Tells a stream from every other in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub(crate) u64);

impl StreamId {
    pub(crate) fn next() -> Self {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A step of a stream, and so everything before it too.
#[derive(Clone)]
pub(crate) struct Timepoint {
    pub(in crate::schedule) timeline: Arc<Timeline>,
    pub(crate) count: u64,
}

impl PartialEq for Timepoint {
    fn eq(&self, other: &Self) -> bool {
        self.is_on(&other.timeline) && self.count == other.count
    }
}

impl Timepoint {
    #[inline]
    pub(crate) fn stream(&self) -> StreamId {
        self.timeline.id
    }

    #[inline]
    pub(crate) fn is_on(&self, timeline: &Timeline) -> bool {
        std::ptr::eq(&*self.timeline, timeline)
    }

    pub(crate) fn is_issued(&self) -> bool {
        self.timeline.issued.load(Ordering::Acquire) >= self.count
    }

    /// Whether work put on the native stream right now would run after the step. Foreign work
    /// that has its turn is on that stream already, and so is the work behind a returned loan.
    pub(crate) fn is_on_native_stream(&self) -> bool {
        let queue = self.timeline.queue.lock();
        let mut steps = self.timeline.backlog_up_to(&queue, self.count).enumerate();
        (self.is_issued() || !queue.is_submitting)
            && steps.all(|step| matches!(step, (0, Step::Turn) | (_, Step::Untracked)))
    }

    /// By what is already known.
    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.timeline.ended.load(Ordering::Acquire) >= self.count
    }

    /// By what is already known.
    #[inline]
    pub(crate) fn has_succeeded(&self) -> bool {
        self.timeline.succeeded.load(Ordering::Acquire) >= self.count
    }

    /// The failure of a step that has not ended, and as an expired launch may never do so.
    pub(crate) fn overdue_failure(&self) -> Option<Error> {
        self.timeline.check_step(self.count).err().filter(|_| !self.has_ended())
    }

    /// Asks the backend, without blocking.
    pub(crate) fn poll_ended(&self) -> bool {
        self.timeline.reach(self.count, Deadline::Now, Until::Ended).is_ok()
    }

    /// Waits until the step no longer touches memory, whatever its outcome.
    pub(crate) fn wait_ended(&self, deadline: Deadline) -> Result<()> {
        Ok(self.timeline.reach(self.count, deadline, Until::Ended)?)
    }

    /// Waits until the step has ended or is known to have failed, which can be earlier.
    pub(crate) fn wait_decided(&self, deadline: Deadline) -> Result<()> {
        Ok(self.timeline.reach(self.count, deadline, Until::Decided)?)
    }

    /// Waits for the step's outcome.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<()> {
        self.outcome(deadline)?
    }

    /// The outcome, if it can be had without blocking.
    pub(crate) fn poll(&self) -> Option<Result<()>> {
        match self.outcome(Deadline::Now) {
            Err(Stall::TimedOut) => None,
            outcome => Some(outcome.unwrap_or_else(|stall| Err(stall.into()))),
        }
    }

    /// As [`Self::wait`], keeping a wait that gave up apart from work that failed.
    pub(super) fn outcome(&self, deadline: Deadline) -> Result<Result<()>, Stall> {
        self.timeline.reach(self.count, deadline, Until::Decided)?;
        self.timeline.resolve_status(self.count, deadline)
    }

    /// Runs `job` on a worker once [`Self::poll`] has an answer, unless the result is dropped first.
    pub(crate) fn when_resolved(&self, job: impl FnOnce() + Send + 'static) -> Result<PendingJob> {
        self.timeline.when_resolved(self.count, job)
    }

    /// Declares that this thread awaits the step until the result is dropped. Fails if the thread's
    /// own callback keeps the step from ever ending.
    pub(crate) fn begin_await(&self) -> Result<BlockedWait> {
        Ok(BlockedWait::on(self, Until::Decided, Deadline::Never)?)
    }

    /// Runs `work`, before whose end the caller will not let this step end. As in a callback, the
    /// work never waits for room in a queue, and is refused a wait for that step.
    pub(crate) fn held_during<R>(self, work: impl FnOnce() -> R) -> R {
        as_callback(self, work)
    }

    /// The last step up to this one that the backend has been given.
    pub(crate) fn issued_part(&self) -> Self {
        self.timeline.at(self.count.min(self.timeline.issued()))
    }

    /// Whether the stream is dropped, or the layer's own.
    pub(crate) fn is_hidden(&self) -> bool {
        self.timeline.is_hidden.load(Ordering::Relaxed)
    }
}
