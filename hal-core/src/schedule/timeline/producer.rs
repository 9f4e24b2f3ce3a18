//! Accepting a step: finding what it must follow, and noting what it uses.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::host_block::{Blocked, as_callback, is_in_callback};
use super::timepoint::{Timepoint, Timepoints};
use super::wait::Until;
use super::{Locked, Queue, Step, Timeline};
use crate::error::{Error, Result};
use crate::native::{Command, Operation, Stream, Ticket};
use crate::schedule::deadline::{Deadline, Stall};
use crate::schedule::hazards::{HazardTracker, Hazards};
use crate::source::Access;
use crate::sync::{MutexGuard, SpinGuard, SpinMutex, rank};
use crate::trace::Category;

/// A non-empty range that a step touches.
pub(crate) struct Use<'a> {
    pub(crate) tracker: &'a SpinMutex<HazardTracker, rank::Hazards>,
    pub(crate) range: Range<usize>,
    pub(crate) access: Access,
    /// The backend touches it as soon as it gets the command, so waiting there would be too late.
    pub(crate) is_eager: bool,
    /// No result depends on what is read, so a failure to write it does not spread.
    pub(crate) ignores_failure: bool,
    /// What errors and traces call the buffer.
    pub(crate) name: &'a dyn std::fmt::Display,
}

/// The trackers of one step, locked together. Were they taken one by one, two steps could each
/// end up behind the other.
#[derive(Default)]
struct Trackers<'a>(SmallVec<[(usize, SpinGuard<'a, HazardTracker>); 8]>);

impl Use<'_> {
    #[inline]
    fn address(&self) -> usize {
        std::ptr::from_ref(self.tracker).addr()
    }
}

impl<'a> Trackers<'a> {
    /// In order of address. A step has so few that selecting beats sorting.
    #[inline]
    fn lock(&mut self, uses: &[Use<'a>]) {
        let mut locked = 0;
        while let Some(next) =
            uses.iter().filter(|used| used.address() > locked).min_by_key(|used| used.address())
        {
            locked = next.address();
            self.0.push((locked, next.tracker.lock()));
        }
    }

    #[inline]
    fn of(&mut self, used: &Use<'a>) -> &mut HazardTracker {
        let found = self.0.iter_mut().find(|(address, _)| *address == used.address());
        &mut found.expect("the tracker of every use is locked").1
    }
}

/// What to admit: a borrowed command is only cloned if it has to wait.
#[expect(clippy::large_enum_variant, reason = "lives for one call")]
enum Work<'a> {
    Command(&'a Command),
    Step(Step),
}

impl Timeline {
    /// Queues a command behind whatever its uses conflict with, and returns its count.
    ///
    /// # Safety
    /// The command suits the backend, and `uses` covers all that it touches. The exception is
    /// memory that the caller keeps alive and free of conflicts until the command has ended.
    #[inline]
    pub(crate) unsafe fn submit(self: &Arc<Self>, uses: &[Use], command: &Command) -> Result<u64> {
        self.admit(uses, Work::Command(command))
    }

    /// Queues any other step.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    pub(crate) unsafe fn enqueue(self: &Arc<Self>, uses: &[Use], step: Step) -> Result<u64> {
        self.admit(uses, Work::Step(step))
    }

    /// Queues a step that touches no memory and reports the stream's outcome, so that a failed
    /// stream takes it too.
    pub(crate) fn enqueue_observer(self: &Arc<Self>, step: Step) -> Result<Timepoint> {
        self.device.check()?;
        let mut queue = self.lock_with_room();
        let is_idle = queue.backlog.is_empty();
        let point = self.at(self.defer(&mut queue, step, &[]));
        if is_idle {
            self.drain_backlog(queue, false);
        }
        Ok(point)
    }

    /// Makes later steps follow `point`, and share its failure.
    pub(crate) fn follow(
        self: &Arc<Self>,
        point: &Timepoint,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let mut queue = self.lock_with_room();
        self.check()?;
        if point.is_on(self) || point.has_succeeded() {
            return Ok(());
        }
        let is_idle = queue.backlog.is_empty();
        // The wait is a step even when it is redundant, to have a count at which to fail.
        let wait = timeout.is_none().then(|| self.wait_step(&mut queue, point)).flatten();
        let step = wait.unwrap_or_else(|| match timeout {
            Some(_) => Step::WaitOnHost(point.clone(), timeout),
            None => Step::Record(None),
        });
        let count = self.defer(&mut queue, step, &[]);
        if let Some(track) = &mut queue.track {
            track.accept_wait(count, point.stream().0, point.count, Category::Wait);
        }
        self.rely_on(&mut queue, count, point);
        if is_idle {
            self.drain_backlog(queue, false);
        }
        Ok(())
    }

    /// Lets `work` use the native stream as one step, on this thread, once its turn has come.
    /// An error from `work` fails the stream, since what it should have written is missing.
    ///
    /// # Safety
    /// As for [`Self::submit`], for whatever `work` queues.
    pub(crate) unsafe fn take_turn<R>(
        self: &Arc<Self>,
        uses: &[Use],
        work: impl FnOnce(&mut dyn Stream) -> Result<R>,
    ) -> Result<R> {
        if self.is_blocked_by_caller() {
            return Err(Stall::WouldDeadlock.into());
        }
        let count = self.admit(uses, Work::Step(Step::Turn))?;
        let blocked = Blocked::on(&self.at(count), Until::Ended, Deadline::Never);
        let mut queue = self.queue.lock();
        while let ahead @ 1.. = (count - self.issued() - 1) as usize {
            if let Err(stall) = blocked {
                queue.backlog[ahead] = Step::Untracked;
                self.fail(&mut queue, count, stall.into());
                return Err(stall.into());
            }
            self.changed.wait(&mut queue);
        }
        MutexGuard::unlocked(&mut queue, || drop(blocked));
        let result = match self.failure.get().cloned() {
            // It may have come from another device, so it says nothing about this one.
            Some(failure) => Err(failure),
            None => self.lend_native(&mut queue, |native| {
                catch_unwind(AssertUnwindSafe(|| as_callback(self.at(0), || work(native))))
                    .unwrap_or_else(|payload| Err(Error::panicked("foreign work", payload)))
                    .map_err(|error| self.device.observe(error))
            }),
        };
        if let Err(error) = &result {
            self.fail(&mut queue, count, error.clone());
        }
        queue.backlog.pop_front();
        self.advance(&mut queue, true);
        self.drain_backlog(queue, false);
        result
    }

    /// Calls the native stream out of turn, for a setting that is no part of its order.
    pub(crate) fn configure(&self, set: impl FnOnce(&mut dyn Stream) -> Result<()>) -> Result<()> {
        let mut queue = self.queue.lock();
        loop {
            match &mut queue.native {
                Some(native) => return set(&mut **native),
                None if self.is_blocked_by_caller() => return Err(Stall::WouldDeadlock.into()),
                None => self.changed.wait(&mut queue),
            }
        }
    }

    #[inline]
    fn admit<'a>(self: &Arc<Self>, uses: &[Use<'a>], work: Work) -> Result<u64> {
        let mut queue = self.lock_with_room();
        // Untracked work is already queued, so it is too late to refuse it.
        if !matches!(work, Work::Step(Step::Untracked)) {
            self.check()?;
        }
        let mut trackers = Trackers::default();
        trackers.lock(uses);
        let was_idle = queue.backlog.is_empty();
        let is_unhindered =
            |used: &Use<'a>| !used.is_eager && trackers.of(used).is_clear(used.access, self);
        let sources = if uses.iter().all(is_unhindered) {
            None
        } else {
            Some(self.add_waits(&mut queue, &mut trackers, uses)?)
        };
        let count = self.accepted(&queue) + 1;
        match work {
            Work::Command(command) if queue.backlog.is_empty() && self.can_issue(command) => {
                if let Some(track) = &mut queue.track {
                    track.accept(count, command.name(), Category::Command, describe(uses));
                }
                // SAFETY: the callers vouch for the command, and it has nothing to wait for.
                unsafe { self.submit_native(&mut queue, Ticket(count), Some(command))? };
                self.advance(&mut queue, true);
            }
            Work::Command(command) => {
                _ = self.defer(&mut queue, Step::Command(command.clone()), uses)
            }
            Work::Step(step) => _ = self.defer(&mut queue, step, uses),
        }

        for used in uses {
            trackers.of(used).note(&used.range, used.access, self, count);
        }
        trackers.0.clear();
        for source in sources.iter().flat_map(Timepoints::iter) {
            self.rely_on(&mut queue, count, source);
        }
        if was_idle && !queue.backlog.is_empty() {
            self.drain_backlog(queue, false);
        }
        Ok(count)
    }

    /// Queues the waits that `uses` need, unless one is refused. Returns the writes that they read.
    fn add_waits<'a>(
        &self,
        queue: &mut Queue,
        trackers: &mut Trackers<'a>,
        uses: &[Use<'a>],
    ) -> Result<Timepoints> {
        let [mut hazards, mut order_only, mut eager] = <[Hazards; 3]>::default();
        for used in uses {
            let tracker = trackers.of(used);
            let into = if used.ignores_failure { &mut order_only } else { &mut hazards };
            let found = tracker.find_hazards(&used.range, used.access, Some(self), into);
            found.map_err(|error| error.context(used.name))?;
            if used.is_eager {
                tracker.find_hazards(&used.range, used.access, None, &mut eager)?;
            }
        }

        for point in eager.order.iter() {
            self.defer(queue, Step::WaitOnHost(point.clone(), None), &[]);
        }
        hazards.order.append(&mut order_only.order);
        for point in hazards.order.iter() {
            if let Some(wait) = self.wait_step(queue, point) {
                self.defer(queue, wait, &[]);
            }
        }
        Ok(hazards.sources)
    }

    /// The step that orders this stream behind `point`, unless it already is.
    fn wait_step(&self, queue: &mut Queue, point: &Timepoint) -> Option<Step> {
        let peer = peer(queue, point);
        if peer.ordered >= point.count {
            return None;
        }
        peer.ordered = point.count;
        Some(if Arc::ptr_eq(&point.timeline.device, &self.device) {
            Step::Wait(point.clone())
        } else {
            Step::WaitOnHost(point.clone(), None)
        })
    }

    /// Makes step `count` fail if `source` does.
    fn rely_on(&self, queue: &mut Queue, count: u64, source: &Timepoint) {
        let peer = peer(queue, source);
        if peer.relied_on < source.count {
            peer.relied_on = source.count;
            queue.reliances.push_back((count, source.clone()));
        }
        if source.timeline.device.may_have_overdue_work() && !self.device.may_have_overdue_work() {
            self.device.expect_overdue_work();
        }
        if let Some(failure) = source.overdue_failure() {
            self.fail(queue, count, failure);
        }
    }

    /// Locks the queue, first slowing a producer that has run too far ahead.
    #[inline]
    fn lock_with_room(self: &Arc<Self>) -> Locked<'_> {
        let mut queue = self.queue.lock();
        while let Some(step) = self.step_in_the_way(&queue)
            && self.make_room(&mut queue, step)
        {}
        queue
    }

    /// The step to wait for before another is accepted, if the queue is that full.
    #[inline]
    fn step_in_the_way(&self, queue: &Queue) -> Option<u64> {
        let (depth, ended, issued) = (self.device.queue_depth, self.ended(), self.issued());
        let unended = self.accepted(queue) - ended;
        // The margin is for the waits that come with a step, so that no worker need issue them.
        if unended >= depth - depth / 64 && issued > ended {
            // Half a queue wakes the producer seldom and keeps the device fed. Steps behind a hold
            // are left out, since the producer may be the one to release it.
            Some(issued.min(ended + depth / 2))
        } else if unended >= depth {
            Some(ended + 1)
        } else {
            let has_too_many = queue.reliances.len() as u64 > 2 * depth;
            queue.reliances.front().filter(|_| has_too_many).map(|(count, _)| *count)
        }
    }

    #[cold]
    fn make_room(self: &Arc<Self>, queue: &mut Locked<'_>, step: u64) -> bool {
        // A callback may be what the queue is waiting for. A failed stream takes next to nothing.
        if is_in_callback() || self.failure.get().is_some() {
            return false;
        }
        MutexGuard::unlocked(queue, || {
            let reached = self.reach(step, Deadline::Never, Until::Decided).is_ok();
            // A failure found here sticks, and the caller sees it next.
            let _ = self.resolve_status(self.ended());
            reached
        })
    }
}

fn peer<'a>(queue: &'a mut Queue, point: &Timepoint) -> &'a mut super::Peer {
    /// Forgetting peers costs only a redundant wait, and streams come and go without limit.
    const REMEMBERED: usize = 4096;
    if queue.peers.len() > REMEMBERED {
        queue.peers.clear();
    }
    queue.peers.entry(point.stream()).or_default()
}

pub(super) fn describe(uses: &[Use]) -> String {
    let verb = |access| match access {
        Access::Read => "reads",
        Access::Write => "writes",
        Access::ReadWrite => "updates",
    };
    let parts = uses.iter().map(|used| format!("{} {}", verb(used.access), used.name));
    parts.collect::<Vec<_>>().join("; ")
}
