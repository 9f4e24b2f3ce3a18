//! The hazard tracker, which knows who uses each byte of one allocation.
//!
//! Two uses of memory conflict if they overlap and at least one of them writes. An earlier use
//! that conflicts with a new one is a *hazard*, and the new use has to wait for it. For each byte
//! the tracker remembers the step that last wrote it and the steps that have read it since. A *step*
//! is one entry in a stream's queue, or *timeline*, and a [`Timepoint`] names it. Older uses can be
//! forgotten, because that last write already waited for them. A stream runs its steps in order, so
//! only the latest step of each stream is kept. A large set of steps also remembers its *followers*:
//! the streams that are already ordered behind all of it, which skip the set until it gains a step.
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
//! Most allocations are only ever used whole, and have a single [`History`]. A use of a part splits
//! that into [`Pieces`], and *compaction* now and then joins the pieces whose work is over. The
//! amortised cost of a use grows with the logarithm of the number of pieces and guards, and with the
//! number of streams that have unresolved work on its bytes.

mod guards;
mod history;
mod pieces;
#[cfg(all(test, not(hal_shuttle)))]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use self::guards::Guards;
pub(crate) use self::history::Hazards;
use self::history::{History, Search, Writer};
use self::pieces::Pieces;
use super::timeline::{Timeline, Timepoint, Timepoints};
use crate::error::{Error, ErrorKind, Result};
use crate::source::Access;
use crate::visits;

/// So many pieces may be made before a compaction, which spares a loop over fixed views from
/// remaking its pieces.
const COMPACTION_INTERVAL: usize = 8 << 10;

/// The uses of one allocation that later uses may depend on. Every range is non-empty.
pub(crate) struct HazardTracker {
    size: usize,
    /// A power of two. Uses that share an aligned run of this many bytes are ordered.
    granule: usize,
    /// The work of the memory's earlier owners. It passes on order, never failure.
    inherited: Timepoints,
    /// The reads of the whole allocation. The write is here only while there are no pieces.
    whole: History,
    pieces: Pieces,
    /// Counts down with each new piece. It does with each read of the whole too, so that a buffer
    /// that was filled in parts and is now only read returns to having a single history.
    until_compaction: usize,
    /// Absent until the first guard is taken, since most allocations never have one.
    guards: Option<Box<Guards>>,
    has_been_written: bool,
}

impl HazardTracker {
    #[inline]
    pub(crate) fn new(size: usize, granule: usize, inherited: Timepoints) -> Self {
        let (whole, pieces, guards) = Default::default();
        let until_compaction = COMPACTION_INTERVAL;
        let has_been_written = false;
        Self { size, granule, inherited, whole, pieces, until_compaction, guards, has_been_written }
    }

    /// Whether a step has ever written the allocation, however long ago.
    pub(crate) fn has_been_written(&self) -> bool {
        self.has_been_written
    }

    /// A quick way to know that a use by `own` has no hazards, in the commonest cases.
    #[inline]
    pub(crate) fn is_clear(&self, access: Access, own: &Timeline) -> bool {
        let is_past = |point: &Timepoint| {
            visits::count(1);
            point.is_on(own) || point.has_ended()
        };
        let History { write, reads } = &self.whole;
        self.pieces.is_empty()
            && self.guards.as_ref().is_none_or(|guards| guards.is_empty())
            && (self.inherited.has_follower(own.id) || self.inherited.iter().all(is_past))
            && write.as_ref().is_none_or(|write| write.is_on(own) || write.has_succeeded())
            && (!access.writes() || reads.iter().all(is_past))
    }

    /// Adds what a use of `range` depends on, apart from steps of `own`, which are in order anyway.
    /// Steps that `own` was ordered behind by an earlier use may be left out of the order too.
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
        self.search(range, access, own, hazards);
        Ok(())
    }

    /// All the unfinished work on `range`, whatever guards it has.
    pub(crate) fn work_on(&self, range: &Range<usize>) -> Timepoints {
        let mut hazards = Hazards::default();
        self.search(range, Access::Write, None, &mut hazards);
        hazards.order
    }

    /// Orders later uses by granules of at least that size.
    pub(crate) fn widen_granule(&mut self, granule: usize) {
        self.granule = self.granule.max(granule);
    }

    #[inline]
    fn search(
        &self,
        range: &Range<usize>,
        access: Access,
        own: Option<&Timeline>,
        hazards: &mut Hazards,
    ) {
        let mask = self.granule - 1;
        let granules = range.start & !mask..(range.end + mask) & !mask;
        let mut search = Search { bytes: range.clone(), granules, access, own, hazards };
        search.follow(&self.inherited);
        search.visit(&self.whole, true);
        if !self.pieces.is_empty() {
            self.pieces.find_hazards(&mut search);
        }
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
        self.inherited.note_follower(timeline.id);
        self.has_been_written |= access.writes();
        match (range.len() == self.size, access.writes()) {
            (true, true) => self.overwrite_whole(Writer::Step(timeline, count)),
            (false, true) => self.overwrite_part(range, Writer::Step(timeline, count)),
            (true, false) => self.read_whole(timeline, count),
            (false, false) => self.read_part(range, timeline, count),
        }
    }

    /// Forgets the uses of `range`, after the host has waited for them in order to write it.
    pub(crate) fn note_host_write(&mut self, range: &Range<usize>) {
        if range.len() == self.size {
            return self.overwrite_whole(Writer::Host);
        }
        self.whole.forget_past();
        // Splitting a history that has nothing to forget would only slow later uses down.
        if self.whole.write.is_some() || !self.pieces.is_empty() {
            self.overwrite_part(range, Writer::Host);
        }
    }

    #[inline]
    fn read_whole(&mut self, timeline: &Arc<Timeline>, count: u64) {
        self.whole.reads.add_at(timeline, count);
        if !self.pieces.is_empty() {
            self.count_towards_compaction(1);
        }
    }

    fn read_part(&mut self, range: &Range<usize>, timeline: &Arc<Timeline>, count: u64) {
        let made = self.split().note_read(range, timeline, count);
        self.count_towards_compaction(made);
    }

    #[inline]
    fn overwrite_whole(&mut self, writer: Writer) {
        self.inherited.clear();
        if !self.pieces.is_empty() {
            self.pieces.clear();
        }
        self.whole.overwrite(writer);
    }

    fn overwrite_part(&mut self, range: &Range<usize>, writer: Writer) {
        writer.note_followed(&mut self.whole.reads);
        let made = self.split().overwrite(range, writer);
        self.count_towards_compaction(made);
    }

    /// The pieces, of which there is at least one from now on.
    #[inline]
    fn split(&mut self) -> &mut Pieces {
        if self.pieces.is_empty() {
            self.pieces.reset(0..self.size, self.whole.write.take());
        }
        &mut self.pieces
    }

    #[inline]
    fn count_towards_compaction(&mut self, amount: usize) {
        match self.until_compaction.checked_sub(amount) {
            Some(left) => self.until_compaction = left,
            None => self.compact(),
        }
    }

    #[cold]
    fn compact(&mut self) {
        // Waiting for as many new pieces as are left keeps the amortised cost constant.
        self.until_compaction = self.pieces.compact().max(COMPACTION_INTERVAL);
        if let Some(History { write, mut reads }) = self.pieces.take_single() {
            self.whole.write = write;
            self.whole.reads.append(&mut reads);
        }
    }

    /// Hands all unfinished work over, for the memory's next owner to follow.
    #[inline]
    pub(crate) fn drain_into(&mut self, points: &mut Timepoints) {
        points.append(&mut self.inherited);
        self.whole.drain_into(points);
        if !self.pieces.is_empty() {
            self.pieces.drain_into(points);
        }
    }

    /// Starts afresh for a new owner, who inherits the unfinished work. Returns that work. No guard
    /// can be left, since a guard keeps its allocation from changing owners.
    #[inline]
    pub(crate) fn restart(&mut self) -> &Timepoints {
        self.whole.drain_into(&mut self.inherited);
        if !self.pieces.is_empty() {
            self.pieces.drain_into(&mut self.inherited);
        }
        self.until_compaction = COMPACTION_INTERVAL;
        &self.inherited
    }

    /// Fails if a host guard excludes a use of `range`.
    #[inline]
    pub(crate) fn check_guards(&self, range: &Range<usize>, access: Access) -> Result<()> {
        let conflict = self.guards.as_ref().and_then(|guards| guards.find_conflict(range, access));
        conflict.map_or(Ok(()), |guarded| {
            Err(Error::new(ErrorKind::Busy, format!("a host guard holds bytes {guarded:?}")))
        })
    }

    /// Keeps conflicting uses away from `range`. The caller has just found its hazards.
    pub(crate) fn add_guard(&mut self, range: Range<usize>, access: Access) {
        self.inherited.forget_ended();
        self.guards.get_or_insert_default().add(range, access);
    }

    pub(crate) fn remove_guard(&mut self, range: Range<usize>, access: Access) {
        if let Some(guards) = &mut self.guards {
            guards.remove(range, access);
        }
    }
}
