//! Refusing waits that could never end.
//!
//! A callback or foreign work *blocks* its stream: no later step is issued until it returns. If it
//! waits for such a step, or for anything that in turn waits for one, it would wait for ever. So
//! each thread remembers which streams it blocks, and a wait from such a thread first follows the
//! chain of waits from its target. If that leads back to the thread, the wait is refused.
//!
//! The chain can pass through other callbacks, so each shows on its stream what it is waiting for.

use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Timeline;
use super::step::Step;
use super::timepoint::Timepoint;
use super::timepoints::Timepoints;
use super::wait::Until;
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::thread_local;

thread_local! {
    /// For each stream that this thread blocks, the first step that cannot end meanwhile. That is
    /// step 0 for foreign work, which has the native stream and so stops new fences too. There are
    /// several when foreign work runs within a callback or within other foreign work.
    static BLOCKS: RefCell<Vec<Timepoint>> = const { RefCell::new(Vec::new()) };
}

/// A thread that is exiting blocks nothing.
fn with_blocks<R: Default>(work: impl FnOnce(&mut Vec<Timepoint>) -> R) -> R {
    BLOCKS.try_with(|blocks| work(&mut blocks.borrow_mut())).unwrap_or_default()
}

/// Whether this thread is running a callback or foreign work, and so blocking a stream.
pub(crate) fn is_in_callback() -> bool {
    with_blocks(|blocks| !blocks.is_empty())
}

/// Runs user code that blocks a stream from `first` on.
pub(super) fn as_callback<R>(first: Timepoint, work: impl FnOnce() -> R) -> R {
    struct Unblock;
    impl Drop for Unblock {
        fn drop(&mut self) {
            with_blocks(Vec::pop);
        }
    }
    with_blocks(|blocks| blocks.push(first));
    let _unblock = Unblock;
    work()
}

/// The thread that blocks a stream from step `first` on is waiting for `target`.
pub(super) struct CallbackWait {
    first: u64,
    target: Arc<(Timepoint, Until)>,
}

/// Shows this thread's wait on the streams that it blocks. Drop it with no stream locked.
pub(crate) struct BlockedWait {
    blocks: SmallVec<[Timepoint; 2]>,
    shown: Option<Arc<(Timepoint, Until)>>,
}

impl BlockedWait {
    /// Refuses to wait for a point that cannot be reached before this thread's callback returns.
    pub(super) fn on(point: &Timepoint, until: Until, deadline: Deadline) -> Result<Self, Stall> {
        let blocks = with_blocks(|blocks| blocks.iter().cloned().collect());
        let mut wait = Self { blocks, shown: None };
        if wait.blocks.is_empty() {
            return Ok(wait);
        }
        // Shown before looking, so that the last of a circle to arrive sees all the others. A
        // wait with a timeout ends by itself, and so traps nobody else.
        if let Deadline::Never = deadline {
            let target = wait.shown.insert(Arc::new((point.clone(), until)));
            for block in &wait.blocks {
                let shown = CallbackWait { first: block.count, target: Arc::clone(target) };
                block.timeline.queue.lock().callback_waits.push(shown);
            }
        }
        if wait.leads_back(point) { Err(Stall::WouldDeadlock) } else { Ok(wait) }
    }

    fn leads_back(&self, point: &Timepoint) -> bool {
        let (mut seen, mut open) = (Timepoints::default(), vec![point.clone()]);
        while let Some(point) = open.pop() {
            let Timepoint { timeline, count } = &point;
            if self.blocks.iter().any(|block| block.is_on(timeline) && block.count <= *count) {
                return true;
            }
            if !seen.iter().any(|old| old.is_on(timeline) && old.count >= *count) {
                seen.keep(&point);
                timeline.add_unissued_waits(*count, &mut open);
            }
        }
        false
    }
}

impl Drop for BlockedWait {
    fn drop(&mut self) {
        let Some(own) = &self.shown else { return };
        for block in self.blocks.iter().filter(|block| !block.timeline.device.is_inherited()) {
            let mut queue = block.timeline.queue.lock();
            queue.callback_waits.retain(|wait| !Arc::ptr_eq(&wait.target, own));
        }
    }
}

impl Timeline {
    /// Whether this thread is running a callback or foreign work of this stream.
    pub(crate) fn is_blocked_by_caller(&self) -> bool {
        with_blocks(|blocks| blocks.iter().any(|block| block.is_on(self)))
    }

    /// Whether this thread is running foreign work of this stream.
    pub(super) fn is_lent_to_caller(&self) -> bool {
        with_blocks(|blocks| blocks.iter().any(|block| block.is_on(self) && block.count == 0))
    }

    /// Adds what the steps up to `count` wait for, with no timeout, before they reach the backend.
    fn add_unissued_waits(&self, count: u64, points: &mut Vec<Timepoint>) {
        let queue = self.queue.lock();
        let awaited = self.backlog_up_to(&queue, count).filter_map(|step| match step {
            Step::Wait(point) | Step::WaitOnHost(point, None) => Some(point),
            _ => None,
        });
        points.extend(awaited.filter(|point| !point.has_ended()).cloned());
        for CallbackWait { first, target } in &queue.callback_waits {
            let (point, until) = &**target;
            if *first <= count && !point.timeline.has_reached(point.count, *until) {
                points.push(point.clone());
            }
        }
    }
}
