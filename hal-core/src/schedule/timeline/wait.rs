//! Learning that steps have ended, and whether they succeeded.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::host_block::{Blocked, is_in_callback};
use super::timepoint::Timepoint;
use super::{Fence, Locked, Queue, Timeline};
use crate::error::Result;
use crate::native::{Fault, Status};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::{MutexGuard, Ordering};

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Until {
    /// The step no longer touches memory.
    Ended,
    /// It has ended, or is known to have failed.
    Decided,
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
        if self.has_reached(count, until) {
            return Ok(());
        }
        let may_deadlock = is_in_callback() && !matches!(deadline, Deadline::Now);
        // Declared first, so that it outlives the lock.
        let mut blocked = None;
        let mut queue = self.queue.lock();
        loop {
            let mark = self.mark_covering(&mut queue, count);
            if self.has_reached(count, until) {
                return Ok(());
            }
            if let Some(mark) = mark {
                drop(queue);
                drop(blocked);
                return self.wait_for_mark(&mark, deadline);
            }
            if may_deadlock && blocked.is_none() {
                let block = || Blocked::on(&self.at(count), until, deadline);
                blocked = Some(MutexGuard::unlocked(&mut queue, block)?);
            } else {
                deadline.sleep(&self.changed, &mut queue)?;
            }
        }
    }

    /// Blocks until [`Self::mark_covering`] has a mark for `count`, or none is needed.
    pub(super) fn wait_until_markable(&self, count: u64) {
        let mut queue = self.queue.lock();
        while self.mark_covering(&mut queue, count).is_none() && self.ended() < count {
            self.changed.wait(&mut queue);
        }
    }

    /// Before a worker waits for `point` to end: fails this stream as soon as that is known to be
    /// the outcome, since the wait may then never be over.
    pub(super) fn share_overdue_failure(&self, queue: &mut Locked<'_>, point: &Timepoint) {
        MutexGuard::unlocked(queue, || {
            let (timeline, count) = (&point.timeline, point.count);
            let is_open = || timeline.issued() < count && !timeline.has_failed_by(count);
            let mut queue = timeline.queue.lock();
            while is_open() {
                timeline.changed.wait(&mut queue);
            }
        });
        if point.overdue_failure().is_some() {
            let mut reliances = queue.reliances.iter();
            let first = reliances.find_map(|(at, source)| Some((*at, source.overdue_failure()?)));
            if let Some((at, failure)) = first {
                self.fail(queue, at, failure);
            }
        }
    }

    pub(super) fn wait_for_mark(&self, mark: &Fence, deadline: Deadline) -> Result<(), Stall> {
        let outcome = match deadline.remaining() {
            None => mark.event.wait(),
            Some(Duration::ZERO) => outcome_of(mark.event.query())?,
            Some(remaining) => outcome_of(mark.event.wait_timeout(remaining))?,
        };
        if outcome.as_ref().is_err_and(|fault| fault.command.is_none()) {
            // The backend cannot name the command, so the last good mark must say where it was.
            let marks = self.queue.lock().marks.clone();
            for earlier in marks.iter().take_while(|earlier| earlier.count < mark.count) {
                let outcome = earlier.event.wait();
                self.conclude(&mut self.queue.lock(), earlier.count, outcome);
            }
        }
        self.conclude(&mut self.queue.lock(), mark.count, outcome);
        Ok(())
    }

    /// Notes that the steps up to `count` have ended.
    pub(super) fn conclude(&self, queue: &mut Queue, count: u64, outcome: Result<(), Fault>) {
        if count <= self.ended() {
            return;
        }
        if let Err(Fault { error, command }) = outcome {
            self.device.observe_fault(&error);
            self.fail(queue, command.map_or(self.ended() + 1, |ticket| ticket.0), error);
        }
        self.set_ended(queue, count);
        while queue.marks.pop_front_if(|mark| mark.count <= count).is_some() {}
        self.changed.notify_all();
    }

    /// The outcome of step `count`, which has ended or is known to have failed.
    pub(super) fn resolve_status(&self, count: u64) -> Result<()> {
        if self.succeeded.load(Ordering::Acquire) < count {
            self.judge_reliances(count)?;
            self.succeeded.fetch_max(count, Ordering::AcqRel);
        }
        Ok(())
    }

    /// Whether anything up to step `count` failed or relied on a failure. All steps before it
    /// have ended, or one is known to have failed.
    pub(super) fn judge_reliances(&self, count: u64) -> Result<()> {
        // A chain may run through any number of streams, so it is kept off the call stack.
        let mut sources = SmallVec::<[Timepoint; 4]>::new();
        loop {
            let (timeline, count) =
                sources.last().map_or((self, count), |at| (&at.timeline, at.count));
            match timeline.unjudged_source(count) {
                Ok(Some(source)) => sources.push(source),
                Ok(None) if sources.is_empty() => return Ok(()),
                Err(failure) if sources.is_empty() => return Err(failure),
                Ok(None) => {
                    timeline.succeeded.fetch_max(count, Ordering::AcqRel);
                    sources.pop();
                }
                Err(_) => _ = sources.pop(),
            }
        }
    }

    /// Takes in the known outcomes of what the steps up to `count` relied on, and returns the first
    /// source that has none yet. Going oldest first rules out circles: whatever a source relied on
    /// in this stream is older, and so already judged.
    fn unjudged_source(&self, count: u64) -> Result<Option<Timepoint>> {
        let mut queue = self.queue.lock();
        loop {
            self.check_step(count)?;
            let Some(oldest) = queue.reliances.front().filter(|(at, _)| *at <= count).cloned()
            else {
                return Ok(None);
            };
            let (at, source) = &oldest;
            self.succeeded.fetch_max(at - 1, Ordering::AcqRel);
            if !source.has_succeeded() {
                // This stream waited for the source, so this returns at once.
                let decided =
                    MutexGuard::unlocked(&mut queue, || source.wait_decided(Deadline::Never));
                match decided.and_then(|()| source.timeline.check_step(source.count)) {
                    Ok(()) => return Ok(Some(oldest.1)),
                    Err(error) => self.fail(&mut queue, *at, error),
                }
            }
            queue.reliances.pop_front_if(|front| *front == oldest);
        }
    }
}

fn outcome_of(status: Status) -> Result<Result<(), Fault>, Stall> {
    match status {
        Status::Pending => Err(Stall::TimedOut),
        Status::Succeeded => Ok(Ok(())),
        Status::Failed(fault) => Ok(Err(fault)),
    }
}
