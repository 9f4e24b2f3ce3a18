//! Handing steps to the backend, in order. A step that would block moves the job to a worker.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::host_block::as_callback;
use super::timepoint::Timepoint;
use super::wait::Until;
use super::{Fence, Locked, Queue, Step, Timeline};
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Command, Event, Status, Stream, Ticket, Timing};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::{self, MutexGuard, Ordering};

/// What became of the backlog's front.
enum Progress {
    /// The backend has work for it.
    Queued,
    /// It is over, or was skipped.
    Done,
    WouldBlock,
}

impl Timeline {
    /// Works through the backlog. Only the thread that is responsible for it may call this.
    pub(super) fn drain_backlog(self: &Arc<Self>, mut queue: Locked<'_>, may_block: bool) {
        while let Some(step) = queue.backlog.front() {
            if matches!(step, Step::Turn) {
                // Its thread takes the backlog over.
                return;
            }
            let issued = match self.issue_front(&mut queue) {
                Progress::WouldBlock if may_block => self.issue_front_blocking(&mut queue),
                issued => issued,
            };
            if let Progress::WouldBlock = issued {
                if may_block {
                    continue;
                }
                let timeline = Arc::clone(self);
                drop(queue);
                return sync::spawn(move || timeline.drain_backlog(timeline.queue.lock(), true));
            }
            queue.backlog.pop_front();
            self.advance(&mut queue, matches!(issued, Progress::Queued));
        }
    }

    /// Whether the backend can have `command` now.
    #[inline]
    pub(super) fn can_issue(&self, command: &Command) -> bool {
        !self.is_backend_full() && self.time_limit(command).is_none()
    }

    #[inline]
    fn is_backend_full(&self) -> bool {
        self.issued() - self.ended() >= self.device.queue_depth
    }

    #[inline]
    fn time_limit(&self, command: &Command) -> Option<Duration> {
        self.device.launch_limit().filter(|_| matches!(command, Command::Launch(_)))
    }

    /// Gives the backend `command`, or else the command at the backlog's front.
    ///
    /// # Safety
    /// The command was admitted, and all steps before it have been issued.
    #[inline]
    pub(super) unsafe fn submit_native(
        &self,
        queue: &mut Queue,
        ticket: Ticket,
        command: Option<&Command>,
    ) -> Result<()> {
        let command = match (command, queue.backlog.front()) {
            (Some(command), _) | (None, Some(Step::Command(command))) => command,
            _ => return Ok(()),
        };
        let native = queue.native.as_mut().ok_or_else(closed)?;
        // SAFETY: admission ordered the command behind its conflicts and tied its memory to it.
        sync::unranked(|| unsafe { native.submit(ticket, command) })
            .map_err(|error| self.device.observe(error))
    }

    fn issue_front(&self, queue: &mut Locked<'_>) -> Progress {
        let count = self.issued() + 1;
        match &queue.backlog[0] {
            // A failed stream skips its work but keeps its waits: others follow it for order.
            Step::Command(_) | Step::BlockingCopy(_) if self.has_failed_by(count) => Progress::Done,
            Step::Command(command) if self.can_issue(command) => self.issue_command(queue),
            Step::Wait(point) | Step::WaitOnHost(point, _) if point.has_ended() => Progress::Done,
            Step::Wait(point) if !self.is_backend_full() => {
                let point = point.clone();
                self.issue_wait(queue, &point)
            }
            Step::Record(None) => {
                self.mark_unmarked(queue);
                Progress::Done
            }
            Step::Record(Some(stamp)) => {
                let stamp = Arc::clone(stamp);
                if let Some(event) = self.record(queue, Timing::On, count) {
                    let _ = stamp.set(event);
                }
                Progress::Done
            }
            Step::Untracked if queue.closing => Progress::Done,
            Step::Untracked => Progress::Queued,
            _ => Progress::WouldBlock,
        }
    }

    fn issue_command(&self, queue: &mut Queue) -> Progress {
        let count = self.issued() + 1;
        // SAFETY: it is the backlog's front.
        match unsafe { self.submit_native(queue, Ticket(count), None) } {
            Ok(()) => Progress::Queued,
            Err(error) => {
                // Its caller has long been told that it was accepted.
                self.fail(queue, count, error);
                Progress::Done
            }
        }
    }

    fn issue_wait(&self, queue: &mut Locked<'_>, point: &Timepoint) -> Progress {
        let mark = MutexGuard::unlocked(queue, || {
            point.timeline.mark_covering(&mut point.timeline.queue.lock(), point.count)
        });
        let Some(Fence { event, count }) = mark else {
            return if point.has_ended() { Progress::Done } else { Progress::WouldBlock };
        };
        if queue.native.as_mut().is_none_or(|native| native.wait_event(&event).is_err()) {
            queue.backlog[0] = Step::WaitOnHost(point.clone(), None);
            return Progress::WouldBlock;
        }
        if let Some(peer) = queue.peers.get_mut(&point.stream()) {
            peer.ordered = peer.ordered.max(count);
        }
        Progress::Queued
    }

    /// Does the front step, or waits until [`Self::issue_front`] is worth another try.
    fn issue_front_blocking(self: &Arc<Self>, queue: &mut Locked<'_>) -> Progress {
        let count = self.issued() + 1;
        let drain = |until: u64| self.reach(until, Deadline::Never, Until::Ended);
        let result = match &mut queue.backlog[0] {
            Step::Command(_) | Step::Wait(_) if self.is_backend_full() => {
                let oldest = self.ended() + 1;
                let _ = MutexGuard::unlocked(queue, || drain(oldest));
                return Progress::WouldBlock;
            }
            Step::Command(command) => {
                let Some(limit) = self.time_limit(command) else { return Progress::WouldBlock };
                let _ = MutexGuard::unlocked(queue, || drain(count - 1));
                return self.issue_supervised(queue, limit);
            }
            Step::Wait(point) => {
                let point = point.clone();
                self.share_overdue_failure(queue, &point);
                MutexGuard::unlocked(queue, || point.timeline.wait_until_markable(point.count));
                return Progress::WouldBlock;
            }
            Step::WaitOnHost(point, None) => {
                let point = point.clone();
                self.share_overdue_failure(queue, &point);
                MutexGuard::unlocked(queue, || point.wait_ended(Deadline::Never))
            }
            Step::WaitOnHost(point, Some(timeout)) => {
                let (point, timeout) = (point.clone(), *timeout);
                MutexGuard::unlocked(queue, || {
                    drain(count - 1)?;
                    wait_or_expire(&point, timeout)
                })
            }
            Step::BlockingCopy(copy) => {
                let copy = *copy;
                MutexGuard::unlocked(queue, || drain(count - 1)).map_err(Error::from).and_then(
                    |()| {
                        // SAFETY: the copy was admitted, and the stream is now idle.
                        let copied =
                            self.lend_native(queue, |native| unsafe { native.copy_now(&copy) });
                        copied.map_err(|error| self.device.observe(error))
                    },
                )
            }
            step => match std::mem::replace(step, Step::Untracked) {
                Step::Host(work) => MutexGuard::unlocked(queue, || {
                    let before = drain(count - 1).map_err(Error::from);
                    // Its own count is judged too: a host copy relies on what it reads.
                    let before = before.and_then(|()| self.judge_reliances(count));
                    let callback = || as_callback(self.at(count), || work(before));
                    catch_unwind(AssertUnwindSafe(callback))
                        .unwrap_or_else(|payload| Err(Error::panicked("a callback", payload)))
                }),
                _ => Ok(()),
            },
        };
        if let Err(error) = result {
            self.fail(queue, count, error);
        }
        Progress::Done
    }

    /// Runs a launch alone on the stream, so that its time is its own. It counts as issued only
    /// once it has really ended: until then waiters sleep where its expiry can wake them.
    fn issue_supervised(&self, queue: &mut Locked<'_>, limit: Duration) -> Progress {
        let count = self.issued() + 1;
        if self.has_failed_by(count) || matches!(self.issue_command(queue), Progress::Done) {
            return Progress::Done;
        }
        if let Some(Ok(event)) = queue.native.as_mut().map(|native| native.record(Timing::Off))
            && let Status::Pending = MutexGuard::unlocked(queue, || event.wait_timeout(limit))
        {
            let message = format!("a launch ran for longer than its limit of {limit:?}");
            self.fail(queue, count, Error::new(ErrorKind::Expired, message));
            // Any fault of its own is reported by the stream's next event.
            let _ = MutexGuard::unlocked(queue, || event.wait());
        }
        Progress::Queued
    }

    /// Lets `work` have the native stream with the queue unlocked.
    pub(super) fn lend_native<R>(
        &self,
        queue: &mut Locked<'_>,
        work: impl FnOnce(&mut dyn Stream) -> Result<R>,
    ) -> Result<R> {
        let mut native = queue.native.take().ok_or_else(closed)?;
        let result = MutexGuard::unlocked(queue, || work(&mut *native));
        queue.native = Some(native);
        result
    }

    /// Counts one more step as issued.
    #[inline]
    pub(super) fn advance(self: &Arc<Self>, queue: &mut Queue, is_queued: bool) {
        let count = self.issued() + 1;
        self.issued.store(count, Ordering::Release);
        if let Some(track) = &mut queue.track {
            track.issue(count, queue.native.as_mut().filter(|_| is_queued));
        }
        if is_queued {
            queue.unmarked += 1;
            if queue.unmarked >= self.device.queue_depth / 2 {
                self.mark_unmarked(queue);
            } else if self.device.needs_flush && !queue.unflushed {
                self.flush_soon(queue);
            }
        } else if queue.unmarked == 0 {
            // It gave the backend nothing, so it ends with the step before it.
            match queue.marks.back_mut() {
                Some(mark) => mark.count = count,
                None => self.set_ended(queue, count),
            }
        }
        self.changed.notify_all();
    }

    /// The first mark at or after `count`, made now if need be. There is none if the step has
    /// ended or is not issued yet, or while the native stream is lent.
    pub(super) fn mark_covering(&self, queue: &mut Queue, count: u64) -> Option<Fence> {
        if count <= self.ended() || count > self.issued() {
            return None;
        }
        if queue.marks.back().is_none_or(|last| last.count < count) {
            self.mark_unmarked(queue);
        }
        queue.marks.get(queue.marks.partition_point(|mark| mark.count < count)).cloned()
    }

    pub(super) fn mark_unmarked(&self, queue: &mut Queue) {
        if queue.unmarked > 0 {
            self.record(queue, Timing::Off, self.issued());
        }
    }

    fn record(&self, queue: &mut Queue, timing: Timing, count: u64) -> Option<Arc<dyn Event>> {
        let native = queue.native.as_mut()?;
        let recorded = native.record(timing);
        (queue.unmarked, queue.unflushed) = (0, false);
        match recorded {
            Ok(event) => {
                queue.marks.push_back(Fence { count, event: Arc::clone(&event) });
                Some(event)
            }
            Err(error) => {
                // Without an event, only draining the stream shows when its memory is free.
                // That comes first, since a subscriber's panic must leave no work untracked.
                let outcome = native.finish();
                let error = self.device.observe(error);
                tracing::warn!(%error, "no event could be recorded, so the stream was drained");
                self.conclude(queue, self.issued(), outcome);
                None
            }
        }
    }
}

fn wait_or_expire(point: &Timepoint, timeout: Duration) -> Result<()> {
    match point.timeline.reach(point.count, Deadline::after(Some(timeout)), Until::Decided) {
        Err(Stall::TimedOut) => {
            let message = format!("the stream waited {timeout:?} for an event");
            Err(Error::new(ErrorKind::Expired, message))
        }
        reached => {
            reached.map_err(Error::from).and_then(|()| point.timeline.resolve_status(point.count))
        }
    }
}

fn closed() -> Error {
    Error::invalid("the stream is closed")
}
