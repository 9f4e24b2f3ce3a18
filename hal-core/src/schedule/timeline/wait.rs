//! Learning that steps have ended.
//!
//! A wait with no deadline asks the driver itself. A query or a timed wait cannot, because the
//! driver may not come back. It sends a *probe*: a worker asks, and the caller waits for the answer
//! only for as long as it may. A probe that is late stands in for later ones until it returns, so
//! polling a stalled driver neither waits again nor piles up threads.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::Timeline;
use super::host_block::{BlockedWait, is_in_callback};
use super::native::call_backend;
use super::queue::{Fence, Locked};
use crate::error::Result;
use crate::native::{Fault, Status};
use crate::schedule::deadline::{Deadline, Stall};
use crate::schedule::errand;
use crate::sync::{AtomicBool, Ordering};

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Until {
    /// The step no longer touches memory.
    Ended,
    /// It has ended, or is known to have failed.
    Decided,
}

/// A worker's question to the driver about step `count`.
pub(super) struct Probe {
    count: u64,
    /// Set under the queue's lock.
    has_returned: AtomicBool,
}

impl Timeline {
    #[inline]
    pub(super) fn has_reached(&self, count: u64, until: Until) -> bool {
        self.ended() >= count || (until == Until::Decided && self.has_failed_by(count))
    }

    /// Blocks until step `count` has come that far.
    pub(super) fn reach(
        self: &Arc<Self>,
        count: u64,
        deadline: Deadline,
        until: Until,
    ) -> Result<(), Stall> {
        if self.device.is_inherited() {
            return Err(Stall::Forked);
        }
        if self.has_reached(count, until) {
            return Ok(());
        }
        let mut queue = self.queue.lock();
        let mut waited = Ok(());
        while !self.has_reached(count, until) {
            waited?;
            waited = if !self.can_ask_driver(&mut queue, count, deadline) {
                self.wait_on_host(&mut queue, count, deadline, until)
            } else if let Deadline::Never = deadline {
                self.ask_driver(&mut queue, count, deadline)
            } else {
                self.probe(&mut queue, count, deadline)
            };
        }
        Ok(())
    }

    fn can_ask_driver(&self, queue: &mut Locked<'_>, count: u64, deadline: Deadline) -> bool {
        let is_being_asked = queue.late_probes.iter().any(|probe| probe.count <= count);
        self.can_fence(queue, count) && (matches!(deadline, Deadline::Never) || !is_being_asked)
    }

    /// Sleeps until the step has come that far, or the driver can be asked about it.
    fn wait_on_host(
        self: &Arc<Self>,
        queue: &mut Locked<'_>,
        count: u64,
        deadline: Deadline,
        until: Until,
    ) -> Result<(), Stall> {
        let may_deadlock = is_in_callback() && !matches!(deadline, Deadline::Now);
        let show = || BlockedWait::on(&self.at(count), until, deadline);
        let blocked = may_deadlock.then(|| queue.unlocked(show)).transpose()?;
        let mut slept = Ok(());
        while slept.is_ok()
            && !self.has_reached(count, until)
            && !self.can_ask_driver(queue, count, deadline)
        {
            slept = deadline.sleep(&self.changed, queue);
        }
        if blocked.is_some() {
            queue.unlocked(|| drop(blocked));
        }
        slept
    }

    /// As [`Self::ask_driver`], through a worker.
    fn probe(
        self: &Arc<Self>,
        queue: &mut Locked<'_>,
        count: u64,
        deadline: Deadline,
    ) -> Result<(), Stall> {
        let probe = Arc::new(Probe { count, has_returned: AtomicBool::new(false) });
        let (timeline, own) = (Arc::clone(self), Arc::clone(&probe));
        let ask = move || {
            let mut queue = timeline.queue.lock();
            let answer = timeline.ask_driver(&mut queue, count, deadline);
            own.has_returned.store(true, Ordering::Relaxed);
            queue.late_probes.retain(|late| !Arc::ptr_eq(late, &own));
            timeline.changed.notify_all();
            answer
        };
        queue.unlocked(|| errand::run(deadline, ask)).unwrap_or_else(|| {
            if !probe.has_returned.load(Ordering::Relaxed) {
                queue.late_probes.push(probe);
            }
            Err(Stall::TimedOut)
        })
    }

    /// Waits in the driver, on this thread, for the fence that covers step `count`. It does nothing
    /// if there can be none now, so the caller looks at the counters afterwards.
    pub(super) fn ask_driver(
        &self,
        queue: &mut Locked<'_>,
        count: u64,
        deadline: Deadline,
    ) -> Result<(), Stall> {
        let Some(fence) = self.fence_covering(queue, count) else { return Ok(()) };
        let covered = fence.count;
        let Some(outcome) = self.wait_for_fence(queue, fence, deadline)? else { return Ok(()) };
        if outcome.as_ref().is_err_and(|fault| fault.command.is_none()) {
            // The backend cannot name the command, so the last good fence must say where it was.
            while let Some(earlier) = queue.fences.front().filter(|f| f.count < covered).cloned() {
                let count = earlier.count;
                if let Some(outcome) = self.wait_for_fence(queue, earlier, Deadline::Never)? {
                    self.conclude(queue, count, outcome);
                }
            }
        }
        self.conclude(queue, covered, outcome);
        Ok(())
    }

    /// The outcome of the fence's work, or `None` if the backend panicked.
    fn wait_for_fence(
        &self,
        queue: &mut Locked<'_>,
        fence: Fence,
        deadline: Deadline,
    ) -> Result<Option<Result<(), Fault>>, Stall> {
        let Fence { count, event } = fence;
        let wait = move || {
            let outcome = match deadline.remaining() {
                None => event.wait(),
                Some(Duration::ZERO) => outcome_of(event.query())?,
                Some(remaining) => outcome_of(event.wait_timeout(remaining))?,
            };
            self.draw(count);
            Ok(outcome)
        };
        match queue.unlocked(|| call_backend(wait)) {
            Ok(outcome) => outcome.map(Some),
            Err(panic) => {
                // The work may still run. With no fences left, the next wait drains the stream.
                self.fail_after_panic(queue, self.ended() + 1, panic);
                queue.unfenced += u64::from(!queue.fences.is_empty());
                self.drop_fences(queue, u64::MAX);
                Ok(None)
            }
        }
    }

    /// Blocks until [`Self::fence_covering`] has a fence for `count`, or none is needed.
    pub(super) fn wait_for_fence_of(&self, count: u64) {
        let mut queue = self.queue.lock();
        while self.ended() < count && !self.can_fence(&mut queue, count) {
            self.changed.wait(&mut queue);
        }
    }

    /// Notes that the steps up to `count` have ended.
    pub(super) fn conclude(&self, queue: &mut Locked<'_>, count: u64, outcome: Result<(), Fault>) {
        if count > self.ended() {
            if let Err(Fault { error, command }) = outcome {
                let first = command.map_or(self.ended() + 1, |command| command.step);
                // Named first, since a lost device repeats the error to every later call.
                let error = match command {
                    Some(command) => queue.origins.name_in(command, error),
                    None => queue.origins.name_suspect_in(first..=count, error),
                };
                self.device.observe_fault(&error);
                self.set_failure(queue, first, error);
            }
            self.set_ended(queue, count);
            self.changed.notify_all();
        }
        self.drop_fences(queue, count);
    }

    /// Releasing an event is a call into the backend too.
    fn drop_fences(&self, queue: &mut Locked<'_>, up_to: u64) {
        let obsolete = queue.fences.partition_point(|fence| fence.count <= up_to);
        let fences: SmallVec<[Fence; 2]> = queue.fences.drain(..obsolete).collect();
        self.check_invariants(queue);
        if obsolete > 0 {
            let _ = queue.unlocked(|| call_backend(|| drop(fences)));
        }
    }

    /// Raises `ended`. The steps that gave the backend work have been [drawn](Self::draw).
    pub(super) fn set_ended(&self, queue: &mut Locked<'_>, count: u64) {
        if count == self.issued() {
            // Only steps without an event are left, so this calls no driver.
            self.draw(count);
        }
        self.ended.store(count, Ordering::Release);
        self.advance_succeeded(queue);
    }
}

fn outcome_of(status: Status) -> Result<Result<(), Fault>, Stall> {
    match status {
        Status::Pending => Err(Stall::TimedOut),
        Status::Succeeded => Ok(Ok(())),
        Status::Failed(fault) => Ok(Err(fault)),
    }
}
