//! Accepting steps.

use std::sync::Arc;
use std::time::Duration;

use super::Timeline;
use super::host_block::is_in_callback;
use super::origin::Origin;
use super::queue::{Locked, Native, Queue};
use super::step::{Step, wait_slice};
use super::timepoint::Timepoint;
use super::timepoints::Timepoints;
use super::wait::Until;
use crate::error::Result;
use crate::native::Command;
use crate::schedule::deadline::Deadline;
use crate::sync::Ordering;
use crate::trace::{Category, Entry, Slice};

/// How long a producer waits for another thread's call into the backend. After that the driver
/// counts as stalled, and the producer leaves its step in the backlog.
const PATIENCE_WITH_CALLS: Duration = Duration::from_millis(50);

/// The right to add steps to a timeline. It holds the queue's lock, so the steps get consecutive
/// counts. Steps that were pushed start on their way in [`Self::finish`].
pub(in crate::schedule) struct Producer<'a> {
    timeline: &'a Arc<Timeline>,
    queue: Locked<'a>,
}

impl<'a> Producer<'a> {
    /// Waits while the queue is full, which slows a producer that has run too far ahead.
    #[inline(always)]
    pub(in crate::schedule) fn new(timeline: &'a Arc<Timeline>) -> Result<Self> {
        timeline.device.check_process()?;
        let mut queue = timeline.queue.lock();
        if queue.is_lent() || timeline.step_in_the_way(&queue).is_some() {
            timeline.wait_for_room(&mut queue);
        }
        Ok(Self { timeline, queue })
    }

    #[inline]
    pub(in crate::schedule) fn timeline(&self) -> &'a Arc<Timeline> {
        self.timeline
    }

    /// The count that the next step will get.
    #[inline]
    pub(in crate::schedule) fn next_count(&self) -> u64 {
        self.timeline.accepted() + 1
    }

    /// Starts the backlog's worker, if there is none. This comes before any step that needs one is
    /// pushed, so that a shortage of threads refuses the call and strands nothing.
    pub(in crate::schedule) fn ensure_worker(&mut self) -> Result<()> {
        self.timeline.ensure_worker(&mut self.queue)
    }

    /// Whether a wait for `point` can last for as long as the program likes, rather than only for
    /// as long as a driver takes. Foreign work may itself have the stream that a fence must go on.
    pub(in crate::schedule) fn must_wait_on_host(&self, point: &Timepoint) -> bool {
        !point.is_issued()
            || is_in_callback()
            || !Arc::ptr_eq(&point.timeline.device, &self.timeline.device)
    }

    /// Orders later steps behind `point`, unless they already are.
    pub(in crate::schedule) fn push_wait(&mut self, point: &Timepoint) {
        if let Some(wait) = self.wait_step(point) {
            self.push(wait, String::new);
        }
    }

    fn wait_step(&mut self, point: &Timepoint) -> Option<Step> {
        let peer = self.queue.peer(point.stream());
        if peer.awaited >= point.count {
            return None;
        }
        peer.awaited = point.count;
        Some(if Arc::ptr_eq(&point.timeline.device, &self.timeline.device) {
            Step::Wait(point.clone())
        } else {
            Step::WaitOnHost(point.clone(), None)
        })
    }

    /// Puts a step in the backlog, and returns its count. `uses` describes it for a trace.
    pub(in crate::schedule) fn push(&mut self, step: Step, uses: impl FnOnce() -> String) -> u64 {
        let count = self.accept(|| step.slice(uses()));
        self.queue.backlog.push_back(step);
        count
    }

    /// Notes that the next step holds those commands of a graph.
    pub(in crate::schedule) fn set_origin_of_next(&mut self, origin: &Arc<Origin>) {
        let (count, succeeded) = (self.next_count(), self.timeline.succeeded());
        self.queue.origins.add(count..=count, origin, succeeded);
    }

    #[inline(always)]
    fn accept(&mut self, slice: impl FnOnce() -> Slice) -> u64 {
        let count = self.accept_untimed();
        if self.timeline.device.is_timed() {
            self.timeline.time(count, Entry::Step(slice()));
        }
        count
    }

    #[inline(always)]
    fn accept_untimed(&mut self) -> u64 {
        let (timeline, count) = (self.timeline, self.next_count());
        if !self.queue.is_listed {
            self.queue.is_listed = true;
            timeline.device.list(timeline);
        }
        timeline.accepted.store(count, Ordering::Release);
        count
    }

    /// Makes step `count` fail if one of `sources` does.
    pub(in crate::schedule) fn depend_on(&mut self, count: u64, sources: &Timepoints) {
        for source in sources.iter() {
            self.timeline.add_dependency(&mut self.queue, count, source);
        }
    }

    /// Issues as much of the backlog as can be issued now, and leaves the rest to a worker.
    pub(in crate::schedule) fn finish(mut self) {
        self.timeline.check_invariants(&self.queue);
        self.timeline.start_draining(&mut self.queue);
    }

    /// Whether the backend can have `command` now, from this thread.
    #[inline]
    pub(in crate::schedule) fn can_submit(&self, command: &Command) -> bool {
        self.timeline.accepted() == self.timeline.issued()
            && matches!(self.queue.native, Native::Idle(_))
            && self.timeline.can_issue(command)
    }

    /// Gives the backend `command`, without copying it to the backlog, and returns its count.
    ///
    /// The step depends on `sources`. If the backend refuses it, the step stays as an empty one,
    /// because other threads may already follow it. It then depends on `overwritten` instead: the
    /// results that it would have replaced, and which therefore still count.
    ///
    /// # Safety
    /// [`Self::can_submit`] holds, the command suits the backend, and its memory stays alive and
    /// free of conflicts until the step has ended.
    #[inline(always)]
    pub(in crate::schedule) unsafe fn submit(
        mut self,
        command: &Command,
        uses: impl FnOnce() -> String,
        dependencies: Option<(&Timepoints, &Timepoints)>,
    ) -> Result<u64> {
        let timeline = self.timeline;
        let count = self.accept(|| Slice::of_command(command, uses()));
        self.queue.is_submitting = true;
        // SAFETY: the caller's promise, and all steps before this one are issued.
        let answer = unsafe { timeline.submit_native(&mut self.queue, count, command) };
        if let Some((sources, overwritten)) = dependencies {
            self.depend_on(count, if answer.is_ok() { sources } else { overwritten });
        }
        if answer.is_err() {
            timeline.discard_timing(&mut self.queue, count);
        }
        timeline.finish_step(&mut self.queue, answer.is_ok());
        answer.map(|()| count)
    }
}

impl Timeline {
    /// Queues a step that touches no memory and reports the stream's outcome, so that a failed
    /// stream takes it too.
    pub(crate) fn enqueue_observer(self: &Arc<Self>, step: Step) -> Result<Timepoint> {
        self.device.check()?;
        let mut producer = Producer::new(self)?;
        if matches!(step, Step::Host(..)) {
            producer.ensure_worker()?;
        }
        let count = producer.push(step, String::new);
        producer.finish();
        Ok(self.at(count))
    }

    /// Queues the start or the end of a range, and returns its count.
    pub(crate) fn enqueue_mark(self: &Arc<Self>, mark: Entry) -> Result<u64> {
        let mut producer = Producer::new(self)?;
        let count = producer.accept_untimed();
        self.time(count, mark);
        producer.queue.backlog.push_back(Step::Mark);
        producer.finish();
        Ok(count)
    }

    /// Makes later steps follow `point`, whatever its outcome.
    pub(crate) fn order_behind(self: &Arc<Self>, point: &Timepoint) -> Result<()> {
        let mut producer = Producer::new(self)?;
        if !point.has_ended() {
            producer.ensure_worker()?;
            // The native stream of `point` has failed, so no driver is asked to wait for it.
            producer.push(Step::WaitOnHost(point.clone(), None), String::new);
        }
        producer.finish();
        Ok(())
    }

    /// Makes later steps follow `point`, and share its failure.
    pub(crate) fn follow(
        self: &Arc<Self>,
        point: &Timepoint,
        timeout: Option<Duration>,
    ) -> Result<()> {
        point.timeline.device.check_process()?;
        let mut producer = Producer::new(self)?;
        self.check()?;
        if point.is_on(self) || point.has_succeeded() {
            return Ok(());
        }
        if timeout.is_some() || producer.must_wait_on_host(point) {
            producer.ensure_worker()?;
        }
        let step = match timeout {
            Some(_) => Step::WaitOnHost(point.clone(), timeout),
            // A redundant wait is a step too, to have a count at which to fail.
            None => producer.wait_step(point).unwrap_or(Step::Empty),
        };
        let count = producer.accept(|| wait_slice(point, Category::Wait));
        producer.queue.backlog.push_back(step);
        self.add_dependency(&mut producer.queue, count, point);
        producer.finish();
        Ok(())
    }

    /// The step to wait for before another is accepted, if the queue is that full.
    #[inline]
    fn step_in_the_way(&self, queue: &Queue) -> Option<u64> {
        let (depth, ended, issued) = (self.device.queue_depth, self.ended(), self.issued());
        let unended = self.accepted() - ended;
        // The margin is for the waits that come with a step, so that no worker need issue them.
        if unended >= depth - depth / 64 && issued > ended {
            // Half a queue wakes the producer seldom and keeps the device fed. Steps in the backlog
            // are left out, since the producer may be the one to let them go on.
            Some(issued.min(ended + depth / 2))
        } else if unended >= depth {
            Some(ended + 1)
        } else {
            let has_too_many = queue.dependencies.len() as u64 > 2 * depth;
            queue.dependencies.front().filter(|_| has_too_many).map(|oldest| oldest.count)
        }
    }

    #[cold]
    fn wait_for_room(self: &Arc<Self>, queue: &mut Locked<'_>) {
        let mut patience = None;
        loop {
            let is_worth_retrying = if let Some(step) = self.step_in_the_way(queue) {
                self.make_room(queue, step)
            } else if queue.is_lent() && queue.backlog.is_empty() {
                // The wait keeps the usual way, on which the caller itself hears of a refusal.
                let patience =
                    patience.get_or_insert_with(|| Deadline::after(Some(PATIENCE_WITH_CALLS)));
                patience.sleep(&self.changed, queue).is_ok()
            } else {
                false
            };
            if !is_worth_retrying {
                return;
            }
        }
    }

    pub(super) fn make_room(self: &Arc<Self>, queue: &mut Locked<'_>, step: u64) -> bool {
        // A callback may be what the queue is waiting for. A failed stream takes next to nothing.
        if is_in_callback() || self.failure.get().is_some() {
            return false;
        }
        queue.unlocked(|| {
            let reached = self.reach(step, Deadline::Never, Until::Decided).is_ok();
            // A failure found here sticks, and the caller sees it next.
            let _ = self.resolve_status(self.ended(), Deadline::Never);
            reached
        })
    }
}
