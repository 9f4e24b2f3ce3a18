//! Calls to the native stream, which are all made with the queue unlocked.

use std::sync::Arc;
use std::time::Duration;

use super::Timeline;
use super::queue::{Fence, Locked, Native};
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Event, Fault, Stream, Timing};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::{Worker, catch_panic, log};

/// Long enough for a batching backend to gather hundreds of launches.
const FLUSH_DELAY: Duration = Duration::from_millis(2);
/// How long a stream that wants another's fence waits for a call into that one's backend.
const PATIENCE_WITH_PEERS: Duration = Duration::from_millis(1);

/// Makes a call into a backend, and turns its panic into an error.
#[inline(always)]
pub(super) fn call_backend<R>(call: impl FnOnce() -> R) -> Result<R> {
    catch_panic("the backend", call).map_err(|panic| panic.with_kind(ErrorKind::Driver))
}

/// Waits for all that the native stream has, outside of the timeline's own fences.
pub(super) fn wait_until_idle(native: &mut dyn Stream) -> Result<(), Fault> {
    match native.record(Timing::Off) {
        Ok(event) => event.wait(),
        Err(_) => native.finish(),
    }
}

impl Timeline {
    /// Lets `work` have the native stream with the queue unlocked. Fails if `work` panics, or if
    /// the stream is not there to lend.
    #[inline(always)]
    pub(super) fn lend_native<R>(
        &self,
        queue: &mut Locked<'_>,
        work: impl FnOnce(&mut dyn Stream) -> R,
    ) -> Result<R> {
        let mut native = match std::mem::replace(&mut queue.native, Native::Lent) {
            Native::Idle(native) => native,
            absent => {
                queue.native = absent;
                return Err(unavailable());
            }
        };
        let result = queue.unlocked(|| call_backend(|| work(&mut *native)));
        queue.native = Native::Idle(native);
        self.changed.notify_all();
        result
    }

    /// After a panic, nobody knows what the backend left running. So from now on only draining
    /// the native stream counts as proof that work has ended.
    #[cold]
    pub(super) fn fail_after_panic(&self, queue: &mut Locked<'_>, count: u64, panic: Error) {
        queue.distrusts_events = true;
        self.fail(queue, count, panic);
    }

    /// Calls the native stream out of turn, for a setting that is no part of its order.
    pub(crate) fn configure(&self, set: impl FnOnce(&mut dyn Stream) -> Result<()>) -> Result<()> {
        self.device.check_process()?;
        let mut queue = self.queue.lock();
        while queue.is_lent() {
            if self.is_lent_to_caller() {
                return Err(Stall::WouldDeadlock.into());
            }
            self.changed.wait(&mut queue);
        }
        self.lend_native(&mut queue, set)?
    }

    /// The first fence at or after step `count`, which is recorded now if need be. There is none
    /// if the step has ended or is not issued yet, or if the native stream is lent.
    pub(super) fn fence_covering(&self, queue: &mut Locked<'_>, count: u64) -> Option<Fence> {
        if count <= self.ended() || !self.can_fence(queue, count) {
            return None;
        }
        if queue.fences.back().is_none_or(|last| last.count < count) {
            self.record_fence(queue, Timing::Off);
        }
        let first = queue.fences.partition_point(|fence| fence.count < count);
        queue.fences.get(first).filter(|_| count > self.ended()).cloned()
    }

    /// As [`Self::fence_covering`], but sits out a short call such as the timer's flush. Giving up
    /// hands both streams to their workers, which then wake each other at every dependency.
    pub(super) fn fence_for_peer(&self, count: u64) -> Option<Fence> {
        let (mut queue, mut patience) = (self.queue.lock(), None);
        while self.ended() < count && count <= self.issued() && !self.can_fence(&mut queue, count) {
            let patience =
                patience.get_or_insert_with(|| Deadline::after(Some(PATIENCE_WITH_PEERS)));
            if patience.sleep(&self.changed, &mut queue).is_err() {
                break;
            }
        }
        self.fence_covering(&mut queue, count)
    }

    /// Whether step `count` has a fence or can get one now. If only the native stream is missing,
    /// its borrower is asked to record one, so that a busy producer cannot starve a waiter.
    pub(super) fn can_fence(&self, queue: &mut Locked<'_>, count: u64) -> bool {
        if count > self.issued() {
            return false;
        }
        let is_possible =
            !queue.is_lent() || queue.fences.back().is_some_and(|last| last.count >= count);
        queue.wants_fence |= !is_possible;
        is_possible
    }

    /// Covers the issued steps with a fence. The native stream must be idle. A timed event is
    /// returned, and its fence is for the next step, which the caller is issuing.
    pub(super) fn record_fence(
        &self,
        queue: &mut Locked<'_>,
        timing: Timing,
    ) -> Option<Arc<dyn Event>> {
        let (issued, unfenced, may_record) =
            (self.issued(), queue.unfenced, !queue.distrusts_events);
        (queue.wants_fence, queue.wants_flush, queue.is_unflushed) = (false, false, false);
        let recorded = self.lend_native(queue, |native| {
            let recorded = may_record.then(|| call_backend(|| native.record(timing)).flatten());
            if let Some(Err(error)) = &recorded {
                let error = self.device.observe(error.clone());
                log(|| tracing::warn!(%error, "no event could be recorded; draining the stream"));
            }
            // Without an event, only draining the stream shows when its memory is free.
            recorded.and_then(Result::ok).ok_or_else(|| self.finish_native(native, issued))
        });
        // Steps that need no native stream may have been issued meanwhile.
        queue.unfenced -= unfenced;
        let covered = if queue.unfenced == 0 { self.issued() } else { issued };
        match recorded.unwrap_or_else(|error| Err(Err(error.into()))) {
            Ok(event) => {
                let timed = (timing == Timing::On).then(|| Arc::clone(&event));
                let count = covered + u64::from(timed.is_some());
                queue.fences.push_back(Fence { count, event });
                timed
            }
            Err(outcome) => {
                self.conclude(queue, covered, outcome);
                None
            }
        }
    }

    /// Waits for all of the native stream's work, which is the steps up to `issued`.
    fn finish_native(&self, native: &mut dyn Stream, issued: u64) -> Result<(), Fault> {
        let outcome = call_backend(|| native.finish())
            .unwrap_or_else(|panic| Err(panic.with_kind(ErrorKind::DeviceLost).into()));
        self.draw(issued);
        outcome
    }

    /// After a step was issued: records a fence or flushes if one is due, or starts the timer that
    /// will flush. Work must run even if nobody calls the stream again.
    #[inline(always)]
    pub(super) fn keep_backend_moving(self: &Arc<Self>, queue: &mut Locked<'_>) {
        let is_fence_due = queue.wants_fence || queue.unfenced >= self.device.backend_depth() / 2;
        if is_fence_due || queue.wants_flush || (queue.is_unflushed && !queue.has_flusher) {
            self.fence_or_flush(queue, is_fence_due);
        }
    }

    #[cold]
    fn fence_or_flush(self: &Arc<Self>, queue: &mut Locked<'_>, is_fence_due: bool) {
        if is_fence_due && queue.unfenced > 0 && !queue.is_lent() {
            self.record_fence(queue, Timing::Off);
        }
        if queue.is_unflushed && !queue.has_flusher {
            let timeline = Arc::clone(self);
            let started = Worker::reserve().map(|timer| timer.run(move || timeline.flush_often()));
            (queue.has_flusher, queue.wants_flush) = (started.is_ok(), started.is_err());
        }
        if queue.wants_flush {
            self.flush(queue);
        }
    }

    /// Starts the work that the backend has, without waiting for the timer.
    pub(crate) fn flush_now(&self) -> Result<()> {
        self.check()?;
        self.flush(&mut self.queue.lock());
        Ok(())
    }

    fn flush(&self, queue: &mut Locked<'_>) {
        queue.wants_flush = queue.is_lent();
        if queue.wants_flush || !std::mem::take(&mut queue.is_unflushed) {
            return;
        }
        if let Err(panic) = self.lend_native(queue, |native| native.flush()) {
            self.fail_after_panic(queue, self.ended() + 1, panic);
        }
    }

    /// Flushes at every tick, until one passes with no new step.
    fn flush_often(&self) {
        let mut seen = self.issued();
        loop {
            std::thread::sleep(FLUSH_DELAY);
            let mut queue = self.queue.lock();
            if queue.is_unflushed {
                self.flush(&mut queue);
            } else if seen == self.issued() {
                queue.has_flusher = false;
                return;
            }
            seen = self.issued();
        }
    }
}

#[cold]
fn unavailable() -> Error {
    Error::invalid("the stream is closed")
}
