//! Sets of positions in streams.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Timeline;
use super::timepoint::{StreamId, Timepoint};
use super::wait::Until;
use crate::error::Result;
use crate::schedule::deadline::Deadline;
use crate::visits;

/// The latest point of each of some streams.
///
/// Adding a point takes amortised constant time, however many streams there are. A set of one
/// point, which is what nearly every buffer has, stays off the heap.
#[derive(Clone)]
pub(crate) struct Timepoints(Points);

#[derive(Clone)]
enum Points {
    Inline(Option<Timepoint>),
    /// A set stays here when it shrinks, so that filling it again allocates nothing.
    Spilled(Box<Spilled>),
}

#[derive(Clone, Default)]
struct Spilled {
    points: SmallVec<[Timepoint; 4]>,
    /// Where each of the first `index.len()` points is. The next search adds the others.
    index: FxHashMap<StreamId, usize>,
    /// How many points were left when the ended ones were last removed.
    survivors: usize,
    /// Streams that are known to be ordered behind all the points.
    followers: FxHashSet<StreamId>,
}

impl Spilled {
    /// Up to this many points, looking at all of them is quicker than keeping an index. It is lower
    /// in unit tests, so that their few streams reach both cases.
    const FEW: usize = if cfg!(test) { 2 } else { 8 };

    /// The stream's point, which the caller is about to raise or add.
    fn find_to_change(&mut self, timeline: &Timeline) -> Option<&mut Timepoint> {
        if !self.followers.is_empty() {
            self.followers = FxHashSet::default();
        }
        if self.points.len() <= Self::FEW {
            visits::count(self.points.len());
            return self.points.iter_mut().find(|point| point.is_on(timeline));
        }
        for position in self.index.len()..self.points.len() {
            visits::count(1);
            self.index.insert(self.points[position].stream(), position);
        }
        self.index.get(&timeline.id).map(|&position| &mut self.points[position])
    }

    fn pop(&mut self) -> Option<Timepoint> {
        self.reset_index();
        self.survivors = 0;
        self.points.pop()
    }

    fn retain(&mut self, keep: impl Fn(&Timepoint) -> bool) {
        let before = self.points.len();
        visits::count(before);
        self.points.retain(|point| keep(point));
        self.survivors = self.points.len();
        if self.survivors < before {
            self.reset_index();
        }
    }

    fn note_follower(&mut self, stream: StreamId) {
        if !self.followers.contains(&stream) {
            self.retain(|point| !point.has_ended());
            if self.points.len() > Self::FEW {
                self.followers.insert(stream);
            }
        }
    }

    fn reset_index(&mut self) {
        if let used @ 1.. = self.index.len() {
            self.index.clear();
            // Clearing takes time in proportion to the capacity, which may be from a larger set.
            self.index.shrink_to(used);
        }
    }
}

impl Default for Timepoints {
    #[inline]
    fn default() -> Self {
        Self(Points::Inline(None))
    }
}

impl PartialEq for Timepoints {
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

impl Timepoints {
    pub(crate) fn of_distinct_streams(points: Vec<Timepoint>) -> Self {
        Self(Points::Spilled(Box::new(Spilled { points: points.into(), ..Spilled::default() })))
    }

    #[inline]
    fn as_slice(&self) -> &[Timepoint] {
        match &self.0 {
            Points::Inline(point) => point.as_slice(),
            Points::Spilled(spilled) => &spilled.points,
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.as_slice().is_empty()
    }

    #[inline]
    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Timepoint> {
        self.as_slice().iter()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.retain(|_| false);
    }

    #[inline]
    pub(crate) fn retain(&mut self, keep: impl Fn(&Timepoint) -> bool) {
        match &mut self.0 {
            Points::Inline(point) => drop(point.take_if(|point| !keep(point))),
            Points::Spilled(spilled) => spilled.retain(keep),
        }
    }

    #[inline]
    pub(crate) fn forget_ended(&mut self) {
        self.retain(|point| !point.has_ended());
    }

    /// Notes that `stream` has been ordered behind all the points, and drops the ended ones.
    ///
    /// A point only counts as ended once somebody has asked its stream, which may be never. So a
    /// large set remembers its followers, to spare them from going through it again at each use.
    #[inline]
    pub(crate) fn note_follower(&mut self, stream: StreamId) {
        match &mut self.0 {
            Points::Inline(_) => self.forget_ended(),
            Points::Spilled(spilled) => spilled.note_follower(stream),
        }
    }

    /// Whether `stream` is remembered to be ordered behind all the points.
    #[inline]
    pub(crate) fn has_follower(&self, stream: StreamId) -> bool {
        matches!(&self.0, Points::Spilled(spilled) if spilled.followers.contains(&stream))
    }

    /// Adds step `count` of `timeline`. Points that have ended may be dropped to make room.
    #[inline]
    pub(crate) fn add_at(&mut self, timeline: &Arc<Timeline>, count: u64) {
        if !self.raise(timeline, count) {
            self.make_room();
            self.push(timeline.at(count));
        }
    }

    /// As [`Self::add_at`], unless the point has ended.
    #[inline]
    pub(crate) fn add(&mut self, point: Timepoint) {
        if !point.has_ended() && !self.raise(&point.timeline, point.count) {
            self.make_room();
            self.push(point);
        }
    }

    /// As [`Self::add_at`] for a set whose ended points still matter, because they may have failed.
    pub(crate) fn keep(&mut self, point: &Timepoint) {
        if !self.raise(&point.timeline, point.count) {
            self.push(point.clone());
        }
    }

    /// Moves the unfinished points of `other` here.
    #[inline]
    pub(crate) fn append(&mut self, other: &mut Self) {
        while let Some(point) = other.pop() {
            self.add(point);
        }
    }

    /// Raises the stream's point if there is one, which touches no reference count.
    #[inline]
    fn raise(&mut self, timeline: &Timeline, count: u64) -> bool {
        let known = match &mut self.0 {
            Points::Inline(point) => point.as_mut().filter(|point| point.is_on(timeline)),
            Points::Spilled(spilled) => spilled.find_to_change(timeline),
        };
        known.map(|point| point.count = point.count.max(count)).is_some()
    }

    /// Drops the ended points. A large set only does so once it has doubled, to spread the cost.
    #[inline]
    fn make_room(&mut self) {
        match &self.0 {
            Points::Spilled(spilled)
                if (Spilled::FEW..2 * spilled.survivors).contains(&spilled.points.len()) => {}
            _ => self.forget_ended(),
        }
    }

    #[inline]
    fn push(&mut self, point: Timepoint) {
        match &mut self.0 {
            Points::Inline(slot @ None) => *slot = Some(point),
            _ => self.push_spilled(point),
        }
    }

    fn push_spilled(&mut self, point: Timepoint) {
        match &mut self.0 {
            Points::Inline(first) => {
                let points = first.take().into_iter().chain([point]).collect();
                self.0 = Points::Spilled(Box::new(Spilled { points, ..Spilled::default() }));
            }
            Points::Spilled(spilled) => spilled.points.push(point),
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<Timepoint> {
        match &mut self.0 {
            Points::Inline(point) => point.take(),
            Points::Spilled(spilled) => spilled.pop(),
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
        match std::iter::from_fn(|| self.pop()).find(|point| !point.has_ended()) {
            Some(Timepoint { timeline, count }) => {
                timeline.when(count, Until::Ended, Box::new(move || self.then_boxed(job)));
            }
            None => job(),
        }
    }
}
