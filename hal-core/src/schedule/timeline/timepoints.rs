//! Sets of positions in streams.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Timeline;
use super::timepoint::{StreamId, Timepoint};
use super::wait::Until;
use crate::error::Result;
use crate::schedule::deadline::Deadline;

/// The latest point of each of some streams.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Timepoints(SmallVec<[Timepoint; 1]>);

impl Timepoints {
    pub(crate) fn of_distinct_streams(points: Vec<Timepoint>) -> Self {
        Self(points.into())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Timepoint> {
        self.0.iter()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        if !self.is_empty() {
            self.0.clear();
        }
    }

    /// Raises the stream's point if there is one, which touches no reference count.
    #[inline]
    fn raise(&mut self, timeline: &Timeline, count: u64) -> bool {
        let known = self.0.iter_mut().find(|point| point.is_on(timeline));
        known.map(|point| point.count = point.count.max(count)).is_some()
    }

    #[inline]
    pub(crate) fn add_at(&mut self, timeline: &Arc<Timeline>, count: u64) {
        if !self.raise(timeline, count) {
            self.push(Timepoint { timeline: Arc::clone(timeline), count });
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, point: Timepoint) {
        if !point.has_ended() && !self.raise(&point.timeline, point.count) {
            self.push(point);
        }
    }

    /// As [`Self::add_at`] for a set whose ended points still matter, because they may have failed.
    pub(crate) fn keep(&mut self, point: &Timepoint) {
        if !self.raise(&point.timeline, point.count) {
            self.0.push(point.clone());
        }
    }

    fn push(&mut self, point: Timepoint) {
        self.forget_ended();
        self.0.push(point);
    }

    /// Moves the unfinished points of `other` here.
    #[inline]
    pub(crate) fn append(&mut self, other: &mut Self) {
        while let Some(point) = other.0.pop() {
            self.add(point);
        }
    }

    #[inline]
    pub(crate) fn forget_ended(&mut self) {
        if !self.is_empty() {
            self.0.retain(|point| !point.has_ended());
        }
    }

    /// Whether `stream` could follow them all without a wait, by what is already known.
    #[inline]
    pub(crate) fn are_behind(&self, stream: Option<StreamId>) -> bool {
        self.iter().all(|point| Some(point.stream()) == stream || point.has_ended())
    }

    pub(crate) fn wait_ended(&self, deadline: Deadline) -> Result<()> {
        self.iter().try_for_each(|point| point.wait_ended(deadline))
    }

    /// Runs `job` once every point has ended: at once if they have, otherwise on a worker.
    pub(crate) fn then(self, job: impl FnOnce() + Send + 'static) {
        self.then_boxed(Box::new(job));
    }

    fn then_boxed(mut self, job: Box<dyn FnOnce() + Send>) {
        self.forget_ended();
        match self.0.pop() {
            Some(Timepoint { timeline, count }) => {
                timeline.when(count, Until::Ended, Box::new(move || self.then_boxed(job)));
            }
            None => job(),
        }
    }
}
