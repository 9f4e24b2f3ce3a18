//! Callbacks and foreign work hold up their stream, so a wait from within them can close a circle.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::timepoint::{Timepoint, Timepoints};
use super::wait::Until;
use super::{Step, Timeline};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::thread_local;

thread_local! {
    /// For each stream that this thread holds up, the first step that cannot end meanwhile. There
    /// are several when foreign work runs within a callback or within other foreign work.
    static HOLDS: RefCell<Vec<Timepoint>> = const { RefCell::new(Vec::new()) };
}

/// A thread that is exiting holds nothing.
fn with_holds<R: Default>(work: impl FnOnce(&mut Vec<Timepoint>) -> R) -> R {
    HOLDS.try_with(|holds| work(&mut holds.borrow_mut())).unwrap_or_default()
}

/// Whether this thread is running a callback or foreign work, and so holding up a stream.
pub(crate) fn is_in_callback() -> bool {
    with_holds(|holds| !holds.is_empty())
}

/// Runs user code that holds up a stream from `first` on.
pub(super) fn as_callback<R>(first: Timepoint, work: impl FnOnce() -> R) -> R {
    struct Release;
    impl Drop for Release {
        fn drop(&mut self) {
            with_holds(Vec::pop);
        }
    }
    with_holds(|holds| holds.push(first));
    let _release = Release;
    work()
}

/// What the thread that holds up a stream from step `first` on is itself waiting for.
pub(super) struct HolderWait {
    first: u64,
    point: Timepoint,
    until: Until,
}

/// Shows this thread's wait on the streams that it holds up. Drop it with no stream locked.
pub(super) struct Blocked(SmallVec<[Timepoint; 2]>);

impl Blocked {
    /// Refuses to wait for a point that cannot be reached before this thread's callback returns.
    pub(super) fn on(point: &Timepoint, until: Until, deadline: Deadline) -> Result<Self, Stall> {
        let blocked = Self(with_holds(|holds| holds.iter().cloned().collect()));
        if blocked.0.is_empty() {
            return Ok(blocked);
        }
        // Shown before looking, so that the last of a circle to arrive sees all the others. A
        // wait with a timeout ends by itself, and so traps nobody else.
        if let Deadline::Never = deadline {
            for hold in &blocked.0 {
                let wait = HolderWait { first: hold.count, point: point.clone(), until };
                hold.timeline.queue.lock().holder_wait = Some(wait);
            }
        }
        if blocked.holds_back(point) { Err(Stall::WouldDeadlock) } else { Ok(blocked) }
    }

    fn holds_back(&self, point: &Timepoint) -> bool {
        let (mut seen, mut open) = (Timepoints::default(), vec![point.clone()]);
        while let Some(point) = open.pop() {
            if self.0.iter().any(|hold| hold.is_on(&point.timeline) && hold.count <= point.count) {
                return true;
            }
            if !seen.iter().any(|old| old.is_on(&point.timeline) && old.count >= point.count) {
                seen.keep(&point);
                point.timeline.add_held_waits(point.count, &mut open);
            }
        }
        false
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        for hold in &self.0 {
            // The point is released after the lock, since it may be the last of another stream.
            let _wait = hold.timeline.queue.lock().holder_wait.take();
        }
    }
}

impl Timeline {
    /// Whether this thread is running a callback or foreign work of this stream.
    pub(crate) fn is_blocked_by_caller(&self) -> bool {
        with_holds(|holds| holds.iter().any(|hold| hold.is_on(self)))
    }

    /// Adds what the steps up to `count` wait for, with no timeout, before they reach the backend.
    fn add_held_waits(&self, count: u64, points: &mut Vec<Timepoint>) {
        let queue = self.queue.lock();
        let steps = queue.backlog.iter().take(count.saturating_sub(self.issued()) as usize);
        let awaited = steps.filter_map(|step| match step {
            Step::Wait(point) | Step::WaitOnHost(point, None) => Some(point),
            _ => None,
        });
        points.extend(awaited.filter(|point| !point.has_ended()).cloned());
        if let Some(HolderWait { first, point, until }) = &queue.holder_wait
            && *first <= count
            && !point.timeline.has_reached(point.count, *until)
        {
            points.push(point.clone());
        }
    }
}
