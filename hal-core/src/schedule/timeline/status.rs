//! Learning whether steps that have ended also succeeded.
//!
//! A step that reads another stream's result has a [`Dependency`] on it. Nothing is passed on when
//! a step fails. Instead, whoever asks for an outcome resolves the dependencies up to that step,
//! oldest first, and fails this stream at the first whose source failed. The one exception is a
//! failure that comes before its step's end, such as an expired launch. Nobody could wait for that
//! step to end, so its failure is passed on as soon as it is seen.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Timeline;
use super::queue::{Dependency, Locked};
use super::timepoint::Timepoint;
use super::wait::Until;
use crate::error::{Error, Result};
use crate::native::Ticket;
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::Ordering;

/// What the dependencies of some steps come to, by what is known of their sources.
enum Resolution {
    Known(Result<()>),
    /// This source has ended, but has unresolved dependencies of its own.
    Needs(Timepoint),
}

impl Timeline {
    /// Makes step `count` fail if `source` does.
    pub(super) fn add_dependency(&self, queue: &mut Locked<'_>, count: u64, source: &Timepoint) {
        let known = &mut queue.peer(source.stream()).depended_on;
        let is_implied = known.0 >= source.count && known.1 <= count;
        if !is_implied {
            *known = (source.count, count);
            // Later steps may have been accepted while this one was with the backend.
            let place = queue.dependencies.partition_point(|other| other.count <= count);
            queue.dependencies.insert(place, Dependency { count, source: source.clone() });
        }
        if source.timeline.device.may_have_overdue_work() && !self.device.may_have_overdue_work() {
            self.device.expect_overdue_work();
        }
        if let Some(failure) = source.overdue_failure() {
            self.fail_early(queue, count, failure);
        }
    }

    /// Fails step `count`, whose source has failed, before older dependencies are resolved. The
    /// same failure may have reached one of those, and the error must name that one's command.
    fn fail_early(&self, queue: &mut Locked<'_>, count: u64, failure: Error) {
        match self.first_failed_dependency(queue) {
            Some(first) => self.set_failure(queue, count, first),
            None => self.fail(queue, count, failure),
        }
    }

    /// Makes the stream refuse further work if it depends on something that is known to have failed,
    /// such as a helper. Its steps so far get their outcomes when they are asked for.
    pub(crate) fn take_in_known_failure(&self) {
        let mut queue = self.queue.lock();
        if let Some(failure) = self.first_failed_dependency(&queue) {
            self.set_failure(&mut queue, self.accepted() + 1, failure);
        }
    }

    /// The oldest failure elsewhere that this stream depends on, as this stream will report it.
    fn first_failed_dependency(&self, queue: &Locked<'_>) -> Option<Error> {
        queue.dependencies.iter().find_map(|Dependency { count, source }| {
            let failure = source.timeline.check_step(source.count).err()?;
            Some(queue.origins.name_in(Ticket::new(*count), source.timeline.pass_on(failure)))
        })
    }

    /// This stream's failure as that of a stream that depends on it.
    fn pass_on(&self, failure: Error) -> Error {
        if self.is_helper.load(Ordering::Relaxed) { failure } else { failure.inherited() }
    }

    /// Raises `succeeded` as far as is known without asking another stream.
    pub(super) fn advance_succeeded(&self, queue: &mut Locked<'_>) {
        while queue.dependencies.pop_front_if(|oldest| oldest.source.has_succeeded()).is_some() {}
        let unresolved = queue.dependencies.front().map_or(u64::MAX, |oldest| oldest.count);
        let doubtful = unresolved.min(self.failed_from.load(Ordering::Acquire));
        self.succeeded.fetch_max(self.ended().min(doubtful - 1), Ordering::AcqRel);
    }

    /// The outcome of step `count`, which has ended or is known to have failed.
    pub(super) fn resolve_status(
        self: &Arc<Self>,
        count: u64,
        deadline: Deadline,
    ) -> Result<Result<()>, Stall> {
        if self.succeeded() >= count {
            return Ok(Ok(()));
        }
        let outcome = self.resolve_dependencies(count, deadline)?;
        Ok(outcome.map(|()| _ = self.succeeded.fetch_max(count, Ordering::AcqRel)))
    }

    /// Whether anything up to step `count` failed or depended on a failure. All steps before it
    /// have ended, or one is known to have failed.
    pub(super) fn resolve_dependencies(
        self: &Arc<Self>,
        count: u64,
        deadline: Deadline,
    ) -> Result<Result<()>, Stall> {
        // A chain may run through any number of streams, so it is kept off the call stack.
        let mut sources = SmallVec::<[Timepoint; 4]>::new();
        loop {
            let (timeline, count) =
                sources.last().map_or((self, count), |source| (&source.timeline, source.count));
            match timeline.resolve_known(count, deadline)? {
                Resolution::Needs(source) => sources.push(source),
                Resolution::Known(outcome) if sources.is_empty() => return Ok(outcome),
                Resolution::Known(outcome) => {
                    if outcome.is_ok() {
                        timeline.succeeded.fetch_max(count, Ordering::AcqRel);
                    }
                    sources.pop();
                }
            }
        }
    }

    /// Takes in the known outcomes of what the steps up to `count` depend on. Going oldest first
    /// rules out circles: whatever a source depends on in this stream is older, and so resolved.
    fn resolve_known(&self, count: u64, deadline: Deadline) -> Result<Resolution, Stall> {
        let mut queue = self.queue.lock();
        loop {
            let outcome = self.check_step(count);
            let oldest = queue.dependencies.front().filter(|oldest| oldest.count <= count);
            let Some(oldest) = oldest.filter(|_| outcome.is_ok()).cloned() else {
                return Ok(Resolution::Known(outcome));
            };
            let source = &oldest.source;
            self.succeeded.fetch_max(oldest.count - 1, Ordering::AcqRel);
            if !source.has_succeeded() {
                // This stream waited for the source, so only its driver has yet to confirm that.
                let confirm = || source.timeline.reach(source.count, deadline, Until::Decided);
                queue.unlocked(confirm)?;
                match source.timeline.check_step(source.count) {
                    Ok(()) => return Ok(Resolution::Needs(oldest.source)),
                    Err(error) => {
                        self.fail(&mut queue, oldest.count, source.timeline.pass_on(error))
                    }
                }
            }
            queue.dependencies.pop_front_if(|front| *front == oldest);
        }
    }

    /// Before a worker waits for `point` to end: fails this stream as soon as that is known to be
    /// the outcome, since the wait may then never be over.
    pub(super) fn share_overdue_failure(&self, queue: &mut Locked<'_>, point: &Timepoint) {
        queue.unlocked(|| {
            let (other, count) = (&point.timeline, point.count);
            let mut queue = other.queue.lock();
            while other.issued() < count && !other.has_failed_by(count) {
                other.changed.wait(&mut queue);
            }
        });
        if point.overdue_failure().is_some() {
            let overdue = |one: &Dependency| Some((one.count, one.source.overdue_failure()?));
            if let Some((count, failure)) = queue.dependencies.iter().find_map(overdue) {
                self.fail_early(queue, count, failure);
            }
        }
    }
}
