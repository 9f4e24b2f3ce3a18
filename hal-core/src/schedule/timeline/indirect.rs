//! Giving the backend a launch whose group counts are in memory.
//!
//! A backend that claims such launches is offered the command. For any other, and after a refusal,
//! the backlog's worker waits for the steps before it, reads the counts, and puts an ordinary
//! launch in the step's place. The thread that queued it does that only if no other can be had.

use std::sync::Arc;

use super::Timeline;
use super::issue::{Progress, take_front};
use super::native::wait_until_idle;
use super::queue::{Locked, Queue};
use super::step::{IndirectStep, Step};
use crate::error::{Error, ErrorKind};
use crate::native::{Command, Transfer};
use crate::schedule::deadline::Deadline;

impl Timeline {
    /// Whether the backend may have `step`, which is the backlog's first. This layer can only
    /// enforce a time limit on an ordinary launch. And the backend knows nothing of another
    /// stream's failure, so it would run whatever stale counts that has left, perhaps for years.
    pub(super) fn can_offer(&self, queue: &Queue, step: &IndirectStep) -> bool {
        let count = self.issued() + 1;
        let mut dependencies = queue.dependencies.iter().take_while(|it| it.count <= count);
        step.is_native
            && self.device.launch_limit().is_none()
            && dependencies.all(|dependency| dependency.source.has_succeeded())
    }

    pub(super) fn try_issue_indirect(&self, queue: &mut Locked<'_>) -> Progress {
        let can_offer =
            matches!(&queue.backlog[0], Step::Indirect(step) if self.can_offer(queue, step));
        if !can_offer || self.is_backend_full() {
            return Progress::Blocked;
        }
        let Step::Indirect(mut step) = take_front(queue) else { return Progress::Done };
        let count = self.issued() + 1;
        // SAFETY: it was the backlog's first step, and was accepted with its uses.
        match unsafe { self.submit_native(queue, count, &step.command) } {
            Ok(()) => Progress::Queued,
            Err(refusal) if refusal.kind() == ErrorKind::Unsupported => {
                step.is_native = false;
                queue.backlog[0] = Step::Indirect(step);
                Progress::Blocked
            }
            Err(refusal) => {
                self.fail(queue, count, refusal);
                Progress::Done
            }
        }
    }

    /// Turns the first step into an ordinary launch. All steps before it have ended.
    pub(super) fn resolve_indirect(self: &Arc<Self>, queue: &mut Locked<'_>) -> Progress {
        let Step::Indirect(step) = take_front(queue) else { return Progress::Done };
        let Command::IndirectLaunch(indirect) = &step.command else { return Progress::Done };
        let count = self.issued() + 1;
        // Counts that were never computed must not start a launch, nor be blamed for its failure.
        if let Ok(Err(_)) = queue.unlocked(|| self.resolve_dependencies(count, Deadline::Never)) {
            return Progress::Done;
        }
        if let Some(copy) = step.read_back {
            self.copy_and_wait(queue, count, copy);
            if self.has_failed_by(count) {
                return Progress::Queued;
            }
        }
        let counts = step.read_back.map_or(indirect.counts, |copy| copy.dst).host_ptr();
        let launch = counts.ok_or_else(|| Error::invalid("the host cannot reach the counts"));
        // SAFETY: the span has three words. It is among the step's uses, and its writers have ended.
        let read = |counts: *mut u8| unsafe { counts.cast::<[u32; 3]>().read_unaligned() };
        match launch.and_then(|counts| indirect.resolve(read(counts))) {
            Ok(Some(launch)) => {
                queue.backlog[0] = Step::Command(launch.into());
                return Progress::Blocked;
            }
            Ok(None) => {}
            Err(error) => self.fail(queue, count, error),
        }
        Progress::Done
    }

    /// Makes a copy as a part of step `count`, which fails if the copy does.
    fn copy_and_wait(&self, queue: &mut Locked<'_>, count: u64, copy: Transfer) {
        while queue.is_lent() {
            self.changed.wait(queue);
        }
        // SAFETY: the step was accepted with uses for both spans, and all before it are issued.
        if let Err(refusal) = unsafe { self.submit_native(queue, count, &copy.into()) } {
            return self.fail(queue, count, refusal);
        }
        match self.lend_native(queue, wait_until_idle) {
            Ok(Ok(())) => {}
            Ok(Err(fault)) => {
                self.device.observe_fault(&fault.error);
                self.fail(queue, count, fault.error);
            }
            Err(panic) => self.fail_after_panic(queue, count, panic),
        }
    }
}
