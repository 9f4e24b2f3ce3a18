//! The state behind a timeline's lock, and what is always true of it.

use std::collections::vec_deque::Iter;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::Timeline;
use super::graph::IssuedGraphs;
use super::host_block::CallbackWait;
use super::jobs::Jobs;
use super::origin::Origins;
use super::step::Step;
use super::timepoint::{StreamId, Timepoint};
use super::wait::Probe;
use crate::native::{Event, Stream};
use crate::sync::SpinGuard;

pub(super) type Locked<'a> = SpinGuard<'a, Queue>;

/// The backend's stream.
pub(super) enum Native {
    Idle(Box<dyn Stream>),
    /// A thread is calling it, with the queue unlocked.
    Lent,
    Closed,
}

/// A native event that covers the steps up to `count`.
#[derive(Clone)]
pub(super) struct Fence {
    pub(super) count: u64,
    pub(super) event: Arc<dyn Event>,
}

/// Step `count` read what `source` wrote, and so fails if that does.
#[derive(Clone, PartialEq)]
pub(super) struct Dependency {
    pub(super) count: u64,
    pub(super) source: Timepoint,
}

/// How far this stream already follows another, so that nothing is added twice.
#[derive(Default)]
pub(super) struct Peer {
    /// The last of its steps that this stream waits for.
    pub(super) awaited: u64,
    /// The last of its steps that this stream depends on, and our step that does.
    pub(super) depended_on: (u64, u64),
}

pub(super) struct Queue {
    pub(super) native: Native,
    /// The step after `issued` is not in the backlog, since its caller is submitting it.
    pub(super) is_submitting: bool,
    /// The other steps that are accepted and not issued.
    pub(super) backlog: VecDeque<Step>,
    /// A thread is issuing the backlog's steps. There is never more than one.
    pub(super) is_draining: bool,
    /// A worker has been started for the backlog, and stays until that is empty.
    pub(super) has_worker: bool,
    pub(super) graphs: IssuedGraphs,
    pub(super) origins: Origins,

    /// Oldest first, and all beyond `ended`.
    pub(super) fences: VecDeque<Fence>,
    /// The commands and waits that the backend got after the last fence.
    pub(super) unfenced: u64,
    /// Somebody needed a fence while the native stream was lent.
    pub(super) wants_fence: bool,
    /// The backend has panicked, so only [`Stream::finish`] can show that work has ended.
    pub(super) distrusts_events: bool,
    /// Questions to the driver whose callers have stopped waiting for the answer.
    pub(super) late_probes: Vec<Arc<Probe>>,

    /// The backend has work that it may not have started.
    pub(super) is_unflushed: bool,
    /// The flush timer fired while the native stream was lent.
    pub(super) wants_flush: bool,
    pub(super) has_flusher: bool,

    /// The unresolved ones, in the order of our steps.
    pub(super) dependencies: VecDeque<Dependency>,
    pub(super) peers: BTreeMap<StreamId, Peer>,
    /// What the callback or foreign work that blocks this stream is itself waiting for.
    pub(super) callback_waits: Vec<CallbackWait>,
    pub(super) jobs: Jobs,
    /// The device lists this timeline as one that may have unfinished business.
    pub(super) is_listed: bool,
}

impl Queue {
    pub(super) fn new(native: Native) -> Self {
        Self {
            native,
            is_submitting: false,
            backlog: VecDeque::new(),
            is_draining: false,
            has_worker: false,
            graphs: IssuedGraphs::default(),
            origins: Origins::default(),
            fences: VecDeque::new(),
            unfenced: 0,
            wants_fence: false,
            distrusts_events: false,
            late_probes: Vec::new(),
            is_unflushed: false,
            wants_flush: false,
            has_flusher: false,
            dependencies: VecDeque::new(),
            peers: BTreeMap::new(),
            callback_waits: Vec::new(),
            jobs: Jobs::default(),
            is_listed: false,
        }
    }

    #[inline]
    pub(super) fn is_lent(&self) -> bool {
        matches!(self.native, Native::Lent)
    }

    pub(super) fn peer(&mut self, stream: StreamId) -> &mut Peer {
        /// Forgetting peers costs only a redundant wait, and streams come and go without limit.
        const REMEMBERED: usize = 4096;
        if self.peers.len() > REMEMBERED {
            self.peers.clear();
        }
        self.peers.entry(stream).or_default()
    }
}

impl Timeline {
    /// The steps up to `count` that are in the backlog.
    pub(super) fn backlog_up_to<'a>(&self, queue: &'a Queue, count: u64) -> Iter<'a, Step> {
        let later = self.accepted().saturating_sub(count) as usize;
        queue.backlog.range(..queue.backlog.len().saturating_sub(later))
    }

    /// Panics in a debug build unless the counters and the queue agree.
    #[inline]
    pub(super) fn check_invariants(&self, queue: &Queue) {
        if !cfg!(debug_assertions) {
            return;
        }
        let (ended, issued, accepted) = (self.ended(), self.issued(), self.accepted());
        let stages = [self.succeeded(), ended, issued, accepted];
        assert!(stages.is_sorted(), "a step has skipped a stage: {stages:?}");
        let waiting = queue.backlog.len() as u64 + u64::from(queue.is_submitting);
        assert_eq!(accepted - issued, waiting, "an accepted step is neither issued nor waiting");

        let fenced = queue.fences.back().map_or(ended, |last| last.count);
        let first = queue.fences.front().map_or(u64::MAX, |first| first.count);
        assert!(ended < first && fenced <= issued, "a fence lies outside the running steps");
        assert!(queue.unfenced > 0 || fenced == issued, "no fence will cover step {issued}");

        let last = queue.dependencies.back().map_or(0, |last| last.count);
        let first = queue.dependencies.front().map_or(0, |first| first.count);
        assert!(first <= last && last <= accepted, "the dependencies are out of order");
    }
}
