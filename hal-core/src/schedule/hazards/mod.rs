//! The hazard tracker, which knows who uses each byte of one allocation.
//!
//! Two uses of memory conflict if they overlap and at least one of them writes. An earlier use
//! that conflicts with a new one is a *hazard*, and the new use has to wait for it. For each byte
//! the tracker remembers the step that last wrote it and the steps that have read it since, each as
//! a [`Timepoint`]. Older uses can be forgotten, because that last write already waited for them.
//! A stream runs its steps in order, so only the latest step of each stream is kept.
//!
//! Queueing a step takes two calls under one hold of the tracker's lock.
//! [`HazardTracker::find_hazards`] says what the step depends on, and [`HazardTracker::note`]
//! records the step once it is accepted. The tracker itself never waits and never asks a backend.
//! It goes by what the timelines already know.
//!
//! There are two kinds of dependency. *Order* says which steps must have ended first. It is kept by
//! whole *granules*, since some devices touch the bytes around those that they were asked for.
//! *Failure* says whose results are read, so that a step fails if its input was never computed.
//! It follows the very bytes, and a write matters to it until the write is known to have succeeded,
//! which can be long after it has ended.
//!
//! The host uses memory through *guards*. A guard can live for any length of time, so a use that
//! conflicts with one is refused and not queued behind it.
//!
//! Freeing memory does not wait for the work on it. The next owner's tracker *inherits* that work,
//! and orders every use behind it. It inherits no failure, since the old contents mean nothing.
//!
//! Most allocations are only ever used whole, and have a single history. A use of a part splits
//! that into *pieces*, and *compaction* now and then joins the pieces whose work is over.

#[cfg(all(test, not(hal_shuttle)))]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::timeline::{Timeline, Timepoint, Timepoints};
use crate::error::{Error, ErrorKind, Result};
use crate::source::Access;

/// The uses of one range that a new use may have to follow.
#[derive(Clone, Default, PartialEq)]
struct History {
    write: Option<Timepoint>,
    reads: Timepoints,
}

impl History {
    #[inline]
    fn set_write(&mut self, timeline: &Arc<Timeline>, count: u64) {
        self.reads.clear();
        match &mut self.write {
            Some(point) if point.is_on(timeline) => point.count = count,
            write => *write = Some(timeline.at(count)),
        }
    }

    fn forget_past(&mut self) {
        self.write.take_if(|write| write.has_succeeded());
        self.reads.forget_ended();
    }

    #[inline]
    fn drain_into(&mut self, points: &mut Timepoints) {
        points.append(&mut self.reads);
        if let Some(write) = self.write.take() {
            points.add(write);
        }
    }
}

/// What a new use depends on.
#[derive(Default)]
pub(crate) struct Hazards {
    /// The steps that must end before the use starts.
    pub(crate) order: Timepoints,
    /// The writes to the very bytes that will be read, unless they are known to have succeeded.
    /// If one of them fails, so does the use.
    pub(crate) sources: Timepoints,
    /// The writes of other timelines to the very bytes that will be written, unless they are known
    /// to have succeeded.
    pub(crate) overwritten: Timepoints,
}

/// The uses of one allocation that later uses may depend on.
pub(crate) struct HazardTracker {
    size: usize,
    /// A power of two. Uses that share an aligned run of this many bytes are ordered.
    granule: usize,
    /// The work of the memory's earlier owners. It passes on order, never failure.
    inherited: Timepoints,
    /// Every range but the last, by its end. Empty until a part of the allocation is used.
    pieces: BTreeMap<usize, History>,
    last: History,
    /// Pieces made or stepped over since equal ones were last joined.
    fragmentation: usize,
    guards: Vec<(Range<usize>, Access)>,
}

impl HazardTracker {
    #[inline]
    pub(crate) fn new(size: usize, granule: usize, inherited: Timepoints) -> Self {
        let (pieces, last, guards) = Default::default();
        Self { size, granule, inherited, pieces, last, fragmentation: 0, guards }
    }

    /// A quick way to know that a use by `own` has no hazards, in the commonest cases.
    #[inline]
    pub(crate) fn is_clear(&self, access: Access, own: &Timeline) -> bool {
        let is_past = |point: &Timepoint| point.is_on(own) || point.has_ended();
        self.pieces.is_empty()
            && self.guards.is_empty()
            && self.inherited.iter().all(is_past)
            && self
                .last
                .write
                .as_ref()
                .is_none_or(|write| write.is_on(own) || write.has_succeeded())
            && (!access.writes() || self.last.reads.iter().all(is_past))
    }

    /// Adds what a use of `range` depends on, apart from steps of `own`, which are in order anyway.
    /// Fails if a host guard excludes the use.
    #[inline]
    pub(crate) fn find_hazards(
        &self,
        range: &Range<usize>,
        access: Access,
        own: Option<&Timeline>,
        hazards: &mut Hazards,
    ) -> Result<()> {
        self.check_guards(range, access)?;
        let is_foreign = |point: &Timepoint| own.is_none_or(|own| !point.is_on(own));
        let follow = |point: &Timepoint, order: &mut Timepoints| {
            if is_foreign(point) && !point.has_ended() {
                order.keep(point);
            }
        };
        self.inherited.iter().for_each(|point| follow(point, &mut hazards.order));
        let mut visit = |history: &History, shares_bytes: bool| {
            if let Some(write) = history.write.as_ref().filter(|write| is_foreign(write)) {
                follow(write, &mut hazards.order);
                if shares_bytes && !write.has_succeeded() {
                    if access.reads() {
                        hazards.sources.keep(write);
                    }
                    if access.writes() {
                        hazards.overwritten.keep(write);
                    }
                }
            }
            if access.writes() {
                history.reads.iter().for_each(|read| follow(read, &mut hazards.order));
            }
        };
        if self.pieces.is_empty() {
            visit(&self.last, true);
            return Ok(());
        }
        // Order is kept by whole granules, but failure follows the very bytes.
        let mut start = range.start & !(self.granule - 1);
        let wide_end = range.end.next_multiple_of(self.granule);
        for (&end, history) in self.pieces.range(start + 1..).chain([(&self.size, &self.last)]) {
            visit(history, start < range.end && range.start < end);
            if end >= wide_end {
                break;
            }
            start = end;
        }
        Ok(())
    }

    /// Notes that step `count` of `timeline` uses `range`, having been ordered behind its hazards.
    #[inline]
    pub(crate) fn note(
        &mut self,
        range: &Range<usize>,
        access: Access,
        timeline: &Arc<Timeline>,
        count: u64,
    ) {
        if access.writes() && range.len() == self.size {
            self.inherited.clear();
        }
        match self.exact_piece(range) {
            Some(history) if access.writes() => history.set_write(timeline, count),
            Some(history) => history.reads.add_at(timeline, count),
            None if access.writes() => self.overwrite(range).set_write(timeline, count),
            None => self.note_partial_read(range, timeline, count),
        }
    }

    /// The piece that is just `range`, as there is once a view has been used before.
    #[inline]
    fn exact_piece(&mut self, range: &Range<usize>) -> Option<&mut History> {
        if self.pieces.is_empty() {
            return (range.len() == self.size).then_some(&mut self.last);
        }
        let mut pieces = self.pieces.range_mut(range.start..);
        if range.start > 0 && *pieces.next()?.0 != range.start {
            return None;
        }
        let (&end, history) = pieces.next().unwrap_or((&self.size, &mut self.last));
        (end == range.end).then_some(history)
    }

    fn note_partial_read(&mut self, range: &Range<usize>, timeline: &Arc<Timeline>, count: u64) {
        self.split_around(range);
        let pieces = self.pieces.range_mut(range.start + 1..);
        for (&end, history) in pieces.chain([(&self.size, &mut self.last)]) {
            history.reads.add_at(timeline, count);
            if end >= range.end {
                break;
            }
            self.fragmentation += 1;
        }
    }

    /// Forgets what wrote `range`, after the host has waited for its hazards and replaced it.
    pub(crate) fn note_host_write(&mut self, range: &Range<usize>) {
        if range.len() == self.size {
            self.inherited.clear();
        }
        *self.overwrite(range) = History::default();
    }

    /// Makes `range` one piece, whose history the caller replaces.
    fn overwrite(&mut self, range: &Range<usize>) -> &mut History {
        self.split_around(range);
        while let Some((&end, _)) = self.pieces.range(range.start + 1..range.end).next() {
            self.pieces.remove(&end);
        }
        self.pieces.get_mut(&range.end).unwrap_or(&mut self.last)
    }

    fn split_around(&mut self, range: &Range<usize>) {
        /// So many pieces may stay, which spares a loop over fixed views from remaking them.
        const TOLERATED: usize = 16 << 10;
        if self.fragmentation > TOLERATED.max(self.pieces.len()) {
            self.compact();
        }
        for at in [range.start, range.end].into_iter().filter(|&at| 0 < at && at < self.size) {
            let history = match self.pieces.range(at..).next() {
                Some((&end, _)) if end == at => continue,
                Some((_, covering)) => covering.clone(),
                None => self.last.clone(),
            };
            self.pieces.insert(at, history);
            self.fragmentation += 2;
        }
    }

    /// Joins neighbours that differ only in work that is over.
    #[cold]
    fn compact(&mut self) {
        self.inherited.forget_ended();
        self.last.forget_past();
        let mut next = &self.last;
        let mut redundant = Vec::new();
        for (&end, history) in self.pieces.iter_mut().rev() {
            history.forget_past();
            if history == next {
                redundant.push(end);
            }
            next = history;
        }
        for end in redundant {
            self.pieces.remove(&end);
        }
        self.fragmentation = 0;
    }

    /// Hands all unfinished work over, for the memory's next owner to follow.
    #[inline]
    pub(crate) fn drain_into(&mut self, points: &mut Timepoints) {
        points.append(&mut self.inherited);
        self.last.drain_into(points);
        self.pieces.values_mut().for_each(|history| history.drain_into(points));
    }

    /// Starts afresh for a new owner, who inherits the unfinished work. Returns that work.
    #[inline]
    pub(crate) fn restart(&mut self) -> &Timepoints {
        self.last.drain_into(&mut self.inherited);
        while let Some((_, mut history)) = self.pieces.pop_last() {
            history.drain_into(&mut self.inherited);
        }
        self.fragmentation = 0;
        self.guards.clear();
        &self.inherited
    }

    #[inline]
    pub(crate) fn check_guards(&self, range: &Range<usize>, access: Access) -> Result<()> {
        let conflict = self.guards.iter().find(|(guarded, held)| {
            (held.writes() || access.writes())
                && guarded.start < range.end
                && range.start < guarded.end
        });
        conflict.map_or(Ok(()), |(guarded, _)| {
            Err(Error::new(ErrorKind::Busy, format!("a host guard holds bytes {guarded:?}")))
        })
    }

    /// Keeps conflicting uses away from `range`. The caller has just found its hazards.
    pub(crate) fn add_guard(&mut self, range: Range<usize>, access: Access) {
        self.guards.push((range, access));
    }

    pub(crate) fn remove_guard(&mut self, range: Range<usize>, access: Access) {
        let guard = (range, access);
        if let Some(index) = self.guards.iter().position(|held| *held == guard) {
            self.guards.swap_remove(index);
        }
    }
}
