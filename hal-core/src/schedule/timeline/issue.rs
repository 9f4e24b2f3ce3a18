//! Giving the backlog's steps to the backend, in order.
//!
//! The thread that adds to an idle backlog issues what it can without waiting for anything, which
//! is usually all of it. A step that has to wait is left to the backlog's worker.

use std::sync::Arc;
use std::time::Duration;

use super::Timeline;
use super::host_block::as_callback;
use super::native::{call_backend, wait_until_idle};
use super::queue::{Fence, Locked, Native, Queue};
use super::step::Step;
use super::timepoint::Timepoint;
use super::wait::Until;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Command, Ticket, Timing};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::{Ordering, ProcessLocal, Worker, catch_panic};

/// What became of the backlog's first step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The backend has work for it.
    Queued,
    /// It is over, or was skipped.
    Done,
    /// It is still there.
    Blocked,
}

impl Timeline {
    pub(super) fn ensure_worker(self: &Arc<Self>, queue: &mut Locked<'_>) -> Result<()> {
        if !queue.has_worker {
            let timeline = Arc::clone(self);
            Worker::reserve()?.run(move || timeline.serve_backlog());
            queue.has_worker = true;
        }
        Ok(())
    }

    fn serve_backlog(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        while let Some(front) = queue.backlog.front() {
            if queue.is_draining || matches!(front, Step::Turn) {
                self.changed.wait(&mut queue);
            } else {
                self.drain_backlog(&mut queue, |_| true);
            }
        }
        queue.has_worker = false;
    }

    /// Sees to it that the backlog drains, after the caller has added to it.
    pub(super) fn start_draining(self: &Arc<Self>, queue: &mut Locked<'_>) {
        if queue.has_worker || queue.is_draining {
            return;
        }
        // Other threads may add steps meanwhile, and this caller should not stay for those.
        let last = self.accepted();
        queue.is_draining = true;
        while !queue.has_worker && self.issued() < last && has_issuable_front(queue) {
            match self.try_issue_front(queue) {
                Progress::Blocked => break,
                progress => self.finish_step(queue, progress == Progress::Queued),
            }
        }
        queue.is_draining = false;
        self.changed.notify_all();
        // Steps that can wait for the program had their worker before they were accepted. So with
        // no thread to be had, only a driver is left to wait for, and this thread can do that.
        if has_issuable_front(queue) && self.ensure_worker(queue).is_err() {
            self.drain_backlog(queue, |queue| !queue.has_worker);
        }
    }

    /// Issues steps, waiting as long as they need, up to the backlog's end or a thread's turn, and
    /// only while `is_ours` says that the job is this thread's.
    fn drain_backlog(self: &Arc<Self>, queue: &mut Locked<'_>, is_ours: fn(&Queue) -> bool) {
        queue.is_draining = true;
        while is_ours(queue) && has_issuable_front(queue) {
            let progress = match self.try_issue_front(queue) {
                Progress::Blocked => self.issue_front_blocking(queue),
                progress => progress,
            };
            if progress != Progress::Blocked {
                self.finish_step(queue, progress == Progress::Queued);
            }
        }
        queue.is_draining = false;
        self.changed.notify_all();
    }

    /// Whether `command` needs neither room in the backend nor supervision.
    #[inline]
    pub(super) fn can_issue(&self, command: &Command) -> bool {
        !self.is_backend_full() && self.time_limit(command).is_none()
    }

    #[inline]
    pub(super) fn is_backend_full(&self) -> bool {
        self.issued() - self.ended() >= self.device.backend_depth()
    }

    /// The limit that this layer has to enforce on `command`.
    #[inline]
    pub(in crate::schedule) fn time_limit(&self, command: &Command) -> Option<Duration> {
        self.device.launch_limit().filter(|_| matches!(command, Command::Launch(_)))
    }

    /// An error is the backend's refusal, which leaves nothing queued.
    ///
    /// # Safety
    /// The command is step `count`, and all steps before it are issued. It suits the backend, and
    /// its memory stays alive and free of conflicts until the step has ended.
    #[inline(always)]
    pub(super) unsafe fn submit_native(
        &self,
        queue: &mut Locked<'_>,
        count: u64,
        command: &Command,
    ) -> Result<()> {
        if self.has_timed_steps() {
            self.time_start(queue, count, command);
        }
        let ticket = Ticket::new(count);
        // SAFETY: the caller's promise.
        match self.lend_native(queue, |native| unsafe { native.submit(ticket, command) }) {
            Ok(answer) => answer.map_err(|refusal| self.device.observe(refusal)),
            Err(panic) => {
                // A part of the command may be running, so it counts as queued, and as failed.
                self.fail_after_panic(queue, count, panic);
                Ok(())
            }
        }
    }

    /// Issues the first step if that needs no wait, other than within a call to the backend.
    fn try_issue_front(self: &Arc<Self>, queue: &mut Locked<'_>) -> Progress {
        let count = self.issued() + 1;
        match &queue.backlog[0] {
            _ if queue.is_submitting => Progress::Blocked,
            // A failed stream skips its work but keeps its waits: others follow it for order.
            Step::Command(_) | Step::Indirect(_) | Step::BlockingCopy(_)
                if self.has_failed_by(count) =>
            {
                Progress::Done
            }
            Step::Graph(_) if self.has_failed_by(count) => self.skip_graph(queue),
            Step::Wait(point) | Step::WaitOnHost(point, _) if point.has_ended() => Progress::Done,
            Step::Empty => Progress::Done,
            Step::Event if queue.unfenced == 0 => Progress::Done,
            Step::Untracked | Step::Mark if matches!(queue.native, Native::Closed) => {
                Progress::Done
            }
            Step::Untracked => Progress::Queued,
            _ if queue.is_lent() => Progress::Blocked,
            Step::Command(command) if self.can_issue(command) => self.issue_command(queue),
            Step::Graph(_) => self.try_issue_graph(queue),
            Step::Indirect(_) => self.try_issue_indirect(queue),
            Step::Mark => Progress::Queued,
            Step::Wait(point) if !self.is_backend_full() => {
                let point = point.clone();
                self.issue_wait(queue, &point)
            }
            Step::Event => {
                self.record_fence(queue, Timing::Off);
                Progress::Done
            }
            Step::TimedEvent(slot) => {
                let slot = Arc::clone(slot);
                if let Some(event) = self.record_fence(queue, Timing::On) {
                    let _ = slot.set(ProcessLocal::new(event));
                }
                Progress::Done
            }
            _ => Progress::Blocked,
        }
    }

    fn issue_command(&self, queue: &mut Locked<'_>) -> Progress {
        let count = self.issued() + 1;
        let Step::Command(command) = take_front(queue) else { return Progress::Done };
        // SAFETY: it was the backlog's first step, and was accepted with its uses.
        match unsafe { self.submit_native(queue, count, &command) } {
            Ok(()) => Progress::Queued,
            Err(refusal) => {
                // Its caller has long been told that it was accepted.
                self.fail(queue, count, refusal);
                Progress::Done
            }
        }
    }

    /// Has the backend wait for a fence of the other stream, or else turns to waiting on the host.
    fn issue_wait(&self, queue: &mut Locked<'_>, point: &Timepoint) -> Progress {
        let fence = queue.unlocked(|| point.timeline.fence_for_peer(point.count));
        let Some(Fence { event, count }) = fence else {
            return if point.has_ended() { Progress::Done } else { Progress::Blocked };
        };
        if !matches!(queue.native, Native::Idle(_)) {
            // This may be the event's last reference, and releasing it calls the backend.
            let _ = queue.unlocked(|| call_backend(|| drop(event)));
            if matches!(queue.native, Native::Closed) {
                queue.backlog[0] = Step::WaitOnHost(point.clone(), None);
            }
            return Progress::Blocked;
        }
        let is_waiting =
            matches!(self.lend_native(queue, move |ours| ours.wait_event(&event)), Ok(Ok(())));
        if !is_waiting {
            queue.backlog[0] = Step::WaitOnHost(point.clone(), None);
            return Progress::Blocked;
        }
        let peer = queue.peer(point.stream());
        peer.awaited = peer.awaited.max(count);
        Progress::Queued
    }

    /// Does the first step, or waits until [`Self::try_issue_front`] is worth another try.
    fn issue_front_blocking(self: &Arc<Self>, queue: &mut Locked<'_>) -> Progress {
        let count = self.issued() + 1;
        let wait_for = |count: u64| self.reach(count, Deadline::Never, Until::Ended);
        let needs_native = !matches!(queue.backlog[0], Step::Host(..) | Step::WaitOnHost(..));
        if queue.is_submitting || (needs_native && queue.is_lent()) {
            self.changed.wait(queue);
            return Progress::Blocked;
        }
        let result = match &queue.backlog[0] {
            Step::Command(_) | Step::Graph(_) | Step::Indirect(_) | Step::Wait(_)
                if self.is_backend_full() =>
            {
                let oldest = self.ended() + 1;
                let _ = queue.unlocked(|| wait_for(oldest));
                return Progress::Blocked;
            }
            Step::Graph(list) => {
                let commands = list.commands().len();
                if let Some(oldest) = self.graph_in_the_way(queue, commands) {
                    let _ = queue.unlocked(|| wait_for(oldest));
                }
                return Progress::Blocked;
            }
            Step::Indirect(indirect) if self.can_offer(queue, indirect) => {
                return Progress::Blocked;
            }
            // A supervised launch runs alone, so that its time is its own.
            Step::Command(command) if self.time_limit(command).is_none() => {
                return Progress::Blocked;
            }
            Step::Command(_) | Step::Indirect(_) | Step::BlockingCopy(_)
                if self.ended() < count - 1 =>
            {
                let _ = queue.unlocked(|| wait_for(count - 1));
                return Progress::Blocked;
            }
            Step::Command(command) => {
                let Some(limit) = self.time_limit(command) else { return Progress::Blocked };
                return self.issue_supervised(queue, limit);
            }
            Step::Indirect(_) => return self.resolve_indirect(queue),
            Step::Wait(point) => {
                let point = point.clone();
                self.share_overdue_failure(queue, &point);
                queue.unlocked(|| point.timeline.wait_for_fence_of(point.count));
                return Progress::Blocked;
            }
            Step::WaitOnHost(point, None) => {
                let point = point.clone();
                self.share_overdue_failure(queue, &point);
                queue.unlocked(|| point.wait_ended(Deadline::Never))
            }
            Step::WaitOnHost(point, Some(timeout)) => {
                let (point, timeout) = (point.clone(), *timeout);
                queue.unlocked(|| {
                    wait_for(count - 1)?;
                    wait_or_expire(&point, timeout)
                })
            }
            &Step::BlockingCopy(copy) => {
                // SAFETY: the copy was accepted with its uses, and the stream is idle.
                let copied = self.lend_native(queue, |native| unsafe { native.copy_now(&copy) });
                match copied {
                    Ok(answer) => answer.map_err(|error| self.device.observe(error)),
                    Err(panic) => {
                        self.fail_after_panic(queue, count, panic);
                        return Progress::Queued;
                    }
                }
            }
            Step::Host(..) => {
                let Step::Host(name, task) = take_front(queue) else { return Progress::Done };
                queue.unlocked(|| {
                    // Its own dependencies count too, since a host copy reads other streams' results.
                    let before = wait_for(count - 1)
                        .and_then(|()| self.resolve_dependencies(count, Deadline::Never))
                        .unwrap_or_else(|stall| Err(stall.into()));
                    catch_panic(format_args!("a {name}"), || {
                        as_callback(self.at(count), || task(before))
                    })?
                })
            }
            _ => return Progress::Blocked,
        };
        if let Err(error) = result {
            self.fail(queue, count, error);
        }
        Progress::Done
    }

    /// Runs a launch on the idle stream under a time limit. It counts as issued only once it has
    /// really ended: until then waiters sleep where its expiry can wake them. The timer has a
    /// thread of its own, because a driver may run the whole kernel within any of these calls.
    fn issue_supervised(self: &Arc<Self>, queue: &mut Locked<'_>, limit: Duration) -> Progress {
        let (timeline, count) = (Arc::clone(self), self.issued() + 1);
        let deadline = Deadline::after(Some(limit));
        match Worker::reserve() {
            Ok(timer) => timer.run(move || timeline.expire_unless_issued(count, deadline, limit)),
            Err(error) => {
                self.fail(queue, count, error);
                return Progress::Done;
            }
        }
        let progress = self.issue_command(queue);
        if progress == Progress::Queued {
            // Any fault of its own is reported by the stream's next event.
            let _ = self.lend_native(queue, wait_until_idle);
        }
        progress
    }

    fn expire_unless_issued(&self, count: u64, deadline: Deadline, limit: Duration) {
        let mut queue = self.queue.lock();
        while self.issued() < count {
            if deadline.sleep(&self.changed, &mut queue).is_err() {
                let message = format!("a launch ran for longer than its limit of {limit:?}");
                return self.fail(&mut queue, count, Error::new(ErrorKind::Expired, message));
            }
        }
    }

    /// Counts the next step as issued. `is_queued` says whether the backend got work for it.
    #[inline(always)]
    pub(super) fn finish_step(self: &Arc<Self>, queue: &mut Locked<'_>, is_queued: bool) {
        let count = self.issued() + 1;
        if self.has_timed_steps() {
            self.time_end(queue, count, is_queued);
        }
        if !std::mem::take(&mut queue.is_submitting) {
            queue.backlog.pop_front();
            queue.callback_waits.clear();
        }
        self.issued.store(count, Ordering::Release);
        if is_queued {
            queue.unfenced += 1;
            queue.is_unflushed = self.device.needs_flush;
        } else if queue.unfenced == 0 {
            // It gave the backend nothing, so it ends with the step before it.
            match queue.fences.back_mut() {
                Some(fence) => fence.count = count,
                None => self.set_ended(queue, count),
            }
        }
        self.check_invariants(queue);
        self.changed.notify_all();
        self.keep_backend_moving(queue);
    }
}

/// A turn is issued by the thread whose turn it is.
fn has_issuable_front(queue: &Locked<'_>) -> bool {
    queue.backlog.front().is_some_and(|front| !matches!(front, Step::Turn))
}

/// Takes the first step out to work on it with the queue unlocked, and keeps its place.
pub(super) fn take_front(queue: &mut Locked<'_>) -> Step {
    std::mem::replace(&mut queue.backlog[0], Step::Empty)
}

fn wait_or_expire(point: &Timepoint, timeout: Duration) -> Result<()> {
    match point.outcome(Deadline::after(Some(timeout))) {
        Ok(outcome) => outcome,
        Err(Stall::TimedOut) => {
            let message = format!("the stream waited {timeout:?} for an event");
            Err(Error::new(ErrorKind::Expired, message))
        }
        Err(stall) => Err(stall.into()),
    }
}
