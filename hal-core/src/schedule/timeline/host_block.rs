//! Refusing waits that could never end.
//!
//! A callback or foreign work *blocks* its stream: no later step is issued until it returns. If it
//! waits for such a step, or for anything that in turn waits for one, it would wait for ever. So
//! each thread remembers which streams it blocks, and a wait from such a thread first follows the
//! chain of waits from its target. If that leads back to the thread, the wait is refused.
//!
//! The chain can pass through other callbacks, so each shows on its stream what it is waiting for.
//! One that waits for the first of several steps is only stuck if all of them lead back.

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
    target: Arc<Target>,
}

/// A wait that ends when any of the points has come that far.
struct Target {
    any_of: SmallVec<[Timepoint; 1]>,
    until: Until,
}

/// What a search knows of the waits for several points that it has met: whether each leads back.
type Verdicts = Vec<(Arc<Target>, bool)>;

/// Shows this thread's wait on the streams that it blocks. Drop it with no stream locked.
pub(crate) struct BlockedWait {
    blocks: SmallVec<[Timepoint; 2]>,
    shown: Option<Arc<Target>>,
}

impl BlockedWait {
    /// Refuses to wait for a point that cannot be reached before this thread's callback returns.
    pub(super) fn on(point: &Timepoint, until: Until, deadline: Deadline) -> Result<Self, Stall> {
        Self::new(std::slice::from_ref(point), until, deadline)
    }

    /// As [`Self::on`], for a wait for the first outcome among `points`.
    pub(crate) fn on_any(points: &[Timepoint], deadline: Deadline) -> Result<Self, Stall> {
        Self::new(points, Until::Decided, deadline)
    }

    fn new(any_of: &[Timepoint], until: Until, deadline: Deadline) -> Result<Self, Stall> {
        let blocks = with_blocks(|blocks| blocks.iter().cloned().collect());
        let mut wait = Self { blocks, shown: None };
        if wait.blocks.is_empty() {
            return Ok(wait);
        }
        // Shown before looking, so that the last of a circle to arrive sees all the others. A
        // wait with a timeout ends by itself, and so traps nobody else.
        if let Deadline::Never = deadline {
            let target = wait.shown.insert(Arc::new(Target { any_of: any_of.into(), until }));
            for block in &wait.blocks {
                let shown = CallbackWait { first: block.count, target: Arc::clone(target) };
                block.timeline.queue.lock().callback_waits.push(shown);
            }
        }
        let verdicts = &mut Verdicts::new();
        let is_stuck = any_of.iter().all(|point| wait.leads_back(point, verdicts));
        if is_stuck { Err(Stall::WouldDeadlock) } else { Ok(wait) }
    }

    fn leads_back(&self, point: &Timepoint, verdicts: &mut Verdicts) -> bool {
        let (mut seen, mut open, mut choices) =
            (Timepoints::default(), vec![point.clone()], Vec::new());
        while let Some(point) = open.pop() {
            let Timepoint { timeline, count } = &point;
            if self.blocks.iter().any(|block| block.is_on(timeline) && block.count <= *count) {
                return true;
            }
            if !seen.iter().any(|old| old.is_on(timeline) && old.count >= *count) {
                seen.keep(&point);
                timeline.add_unissued_waits(*count, &mut open, &mut choices);
            }
        }
        choices.into_iter().any(|choice| self.all_lead_back(choice, verdicts))
    }

    fn all_lead_back(&self, choice: Arc<Target>, verdicts: &mut Verdicts) -> bool {
        if let Some((_, verdict)) = verdicts.iter().find(|(known, _)| Arc::ptr_eq(known, &choice)) {
            return *verdict;
        }
        let place = verdicts.len();
        // A point that leads to this very wait is no way out of it.
        verdicts.push((Arc::clone(&choice), true));
        let is_stuck = choice.any_of.iter().all(|point| self.leads_back(point, verdicts));
        if !is_stuck {
            // The later verdicts may rest on that assumption.
            verdicts.truncate(place + 1);
            verdicts[place].1 = false;
        }
        is_stuck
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
    /// A wait for the first of several points goes to `choices`.
    fn add_unissued_waits(
        &self,
        count: u64,
        points: &mut Vec<Timepoint>,
        choices: &mut Vec<Arc<Target>>,
    ) {
        let queue = self.queue.lock();
        let awaited = self.backlog_up_to(&queue, count).filter_map(|step| match step {
            Step::Wait(point) | Step::WaitOnHost(point, None) => Some(point),
            _ => None,
        });
        points.extend(awaited.filter(|point| !point.has_ended()).cloned());
        for CallbackWait { first, target } in &queue.callback_waits {
            let is_reached =
                |point: &Timepoint| point.timeline.has_reached(point.count, target.until);
            match &*target.any_of {
                any_of if *first > count || any_of.iter().any(is_reached) => {}
                [point] => points.push(point.clone()),
                _ => choices.push(Arc::clone(target)),
            }
        }
    }
}
