//! What is remembered about a range of bytes, and what that means for a new use.

use std::ops::Range;
use std::sync::Arc;

use crate::schedule::timeline::{Timeline, Timepoint, Timepoints};
use crate::source::Access;
use crate::visits;

/// The uses of one range that a new use may have to follow.
#[derive(Clone, Default, PartialEq)]
pub(super) struct History {
    pub(super) write: Option<Timepoint>,
    pub(super) reads: Timepoints,
}

/// Who writes a range, having waited for its earlier uses.
#[derive(Clone, Copy)]
pub(super) enum Writer<'a> {
    /// The step with that count.
    Step(&'a Arc<Timeline>, u64),
    /// The host, whose write leaves nothing to wait for.
    Host,
}

impl Writer<'_> {
    /// Tidies reads that the writer has waited for, and that remain because they cover more bytes.
    #[inline]
    pub(super) fn note_followed(self, reads: &mut Timepoints) {
        match self {
            Self::Step(timeline, _) => reads.note_follower(timeline.id),
            Self::Host => reads.forget_ended(),
        }
    }
}

impl History {
    #[inline]
    pub(super) fn overwrite(&mut self, writer: Writer) {
        self.reads.clear();
        match (&mut self.write, writer) {
            (Some(point), Writer::Step(timeline, count)) if point.is_on(timeline) => {
                point.count = count
            }
            (write, Writer::Step(timeline, count)) => *write = Some(timeline.at(count)),
            (write, Writer::Host) => *write = None,
        }
    }

    /// Drops the uses that can no longer delay or fail another.
    pub(super) fn forget_past(&mut self) {
        self.write.take_if(|write| write.has_succeeded());
        self.reads.forget_ended();
    }

    #[inline]
    pub(super) fn drain_into(&mut self, points: &mut Timepoints) {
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

/// Collects the hazards of a new use from the earlier uses that it is shown.
pub(super) struct Search<'a> {
    pub(super) bytes: Range<usize>,
    /// The bytes, widened to whole granules.
    pub(super) granules: Range<usize>,
    pub(super) access: Access,
    /// The timeline of the new use, whose own steps are in order anyway.
    pub(super) own: Option<&'a Timeline>,
    pub(super) hazards: &'a mut Hazards,
}

impl Search<'_> {
    #[inline]
    fn is_foreign(&self, point: &Timepoint) -> bool {
        visits::count(1);
        self.own.is_none_or(|own| !point.is_on(own))
    }

    #[inline]
    pub(super) fn follow(&mut self, points: &Timepoints) {
        if points.is_empty() || self.own.is_some_and(|own| points.has_follower(own.id)) {
            return;
        }
        for point in points.iter() {
            if self.is_foreign(point) && !point.has_ended() {
                self.hazards.order.keep(point);
            }
        }
    }

    #[inline]
    pub(super) fn visit_reads(&mut self, reads: &Timepoints) {
        if self.access.writes() {
            self.follow(reads);
        }
    }

    /// Takes in a write that shares a granule with the new use, and perhaps bytes too.
    #[inline]
    pub(super) fn visit_write(&mut self, write: &Timepoint, shares_bytes: bool) {
        if !self.is_foreign(write) {
            return;
        }
        if !write.has_ended() {
            self.hazards.order.keep(write);
        }
        if shares_bytes && !write.has_succeeded() {
            if self.access.reads() {
                self.hazards.sources.keep(write);
            }
            if self.access.writes() {
                self.hazards.overwritten.keep(write);
            }
        }
    }

    #[inline]
    pub(super) fn visit(&mut self, history: &History, shares_bytes: bool) {
        if let Some(write) = &history.write {
            self.visit_write(write, shares_bytes);
        }
        self.visit_reads(&history.reads);
    }
}

/// Whether two non-empty ranges have a byte in common.
#[inline]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
