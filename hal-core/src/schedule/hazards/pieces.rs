//! The histories of an allocation's parts, in a tree that keeps wide uses cheap.
//!
//! A leaf is a short list of adjoining pieces, and a few parts need no more than one leaf. A leaf
//! that grows too long becomes a branch, which cuts its bytes in half. The depth is thus at most
//! the logarithm of the size, and nothing ever needs balancing.
//!
//! Think of a cache that gets one row written and then all rows read, again and again. Its pieces
//! cannot be joined, since each has its own write, and any of those may yet fail. So a use stops at
//! each branch that it covers, and only goes down to the leaves at its two ends:
//!
//! - A read finds its hazards in the branch's *summary*, which has each stream's latest write below
//!   it. A write makes the summaries above it stale, and the next read that needs one renews it.
//! - A read is noted on the branch, where every later write to a part of it passes by.
//! - A write does look at all the pieces that it covers, but then replaces them with one. Each
//!   piece pays for that once.

use std::cell::{Ref, RefCell};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use super::history::{History, Search, Writer, overlap};
use crate::schedule::timeline::{Timeline, Timepoint, Timepoints};
use crate::visits;

/// The most pieces in a leaf.
const LEAF_CAPACITY: usize = 16;

/// Bytes that have one history.
pub(super) struct Piece {
    bytes: Range<usize>,
    history: History,
}

/// A node of the tree. Only the root can be empty, and it is until a part is used.
pub(super) enum Pieces {
    /// The pieces in order, with no gap between them.
    Leaf(Vec<Piece>),
    Branch(Box<Branch>),
}

pub(super) struct Branch {
    bytes: Range<usize>,
    middle: usize,
    halves: [Pieces; 2],
    /// The reads of all its bytes. They stay when a part is written, so the next write to that part
    /// waits for them again. That delays nothing, since it also waits for the write that did.
    reads: Timepoints,
    summary: RefCell<Summary>,
}

#[derive(Default)]
struct Summary {
    is_current: bool,
    writes: Timepoints,
}

impl Branch {
    fn is_within(&self, range: &Range<usize>) -> bool {
        range.start <= self.bytes.start && self.bytes.end <= range.end
    }

    /// The index of the half that a range lies in, unless it crosses the middle. The range overlaps
    /// the branch. A narrow use goes down the tree by this alone, in tail calls.
    #[inline]
    fn half_with(&self, range: &Range<usize>) -> Option<usize> {
        let is_high = range.end > self.middle;
        (!is_high || range.start >= self.middle).then_some(is_high.into())
    }

    /// Each stream's latest write to a byte of the branch, unless it is known to have succeeded.
    fn writes(&self) -> Ref<'_, Timepoints> {
        let mut summary = self.summary.borrow_mut();
        if summary.is_current {
            summary.writes.retain(|write| !write.has_succeeded());
        } else {
            self.halves.iter().for_each(|half| half.add_writes_to(&mut summary.writes));
            summary.is_current = true;
        }
        drop(summary);
        Ref::map(self.summary.borrow(), |summary| &summary.writes)
    }

    #[inline]
    fn discard_summary(&mut self) {
        let summary = self.summary.get_mut();
        if take(&mut summary.is_current) {
            summary.writes.clear();
        }
    }
}

impl Default for Pieces {
    #[inline]
    fn default() -> Self {
        Self::Leaf(Vec::new())
    }
}

impl Pieces {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Leaf(pieces) if pieces.is_empty())
    }

    /// Keeps a leaf's capacity, so that a buffer that is used whole and in parts by turns does not
    /// allocate each time.
    pub(super) fn clear(&mut self) {
        match self {
            Self::Leaf(pieces) => pieces.clear(),
            Self::Branch(_) => *self = Self::default(),
        }
    }

    /// Replaces everything with one piece.
    pub(super) fn reset(&mut self, bytes: Range<usize>, write: Option<Timepoint>) {
        self.clear();
        if let Self::Leaf(pieces) = self {
            pieces.push(Piece { bytes, history: History { write, reads: Timepoints::default() } });
        }
    }

    /// Takes the history out if there is only one piece.
    pub(super) fn take_single(&mut self) -> Option<History> {
        match self {
            Self::Leaf(pieces) if pieces.len() == 1 => pieces.pop().map(|piece| piece.history),
            _ => None,
        }
    }

    pub(super) fn find_hazards(&self, search: &mut Search) {
        visits::count(1);
        match self {
            Self::Leaf(pieces) => {
                let Range { start, end } = search.granules;
                let first = pieces.partition_point(|piece| piece.bytes.end <= start);
                for piece in pieces[first..].iter().take_while(|piece| piece.bytes.start < end) {
                    search.visit(&piece.history, overlap(&piece.bytes, &search.bytes));
                }
            }
            Self::Branch(branch) => {
                search.visit_reads(&branch.reads);
                match branch.half_with(&search.granules) {
                    Some(half) => branch.halves[half].find_hazards(search),
                    None if !search.access.writes() && branch.is_within(&search.bytes) => {
                        branch.writes().iter().for_each(|write| search.visit_write(write, true));
                    }
                    None => branch.halves.iter().for_each(|half| half.find_hazards(search)),
                }
            }
        }
    }

    fn add_writes_to(&self, writes: &mut Timepoints) {
        visits::count(1);
        let add = |write: &Timepoint| {
            visits::count(1);
            if !write.has_succeeded() {
                writes.keep(write);
            }
        };
        match self {
            Self::Leaf(pieces) => {
                pieces.iter().filter_map(|piece| piece.history.write.as_ref()).for_each(add);
            }
            Self::Branch(branch) => branch.writes().iter().for_each(add),
        }
    }

    /// Notes a read of `range` by step `count` of `timeline`. Returns how many pieces that made.
    pub(super) fn note_read(
        &mut self,
        range: &Range<usize>,
        timeline: &Arc<Timeline>,
        count: u64,
    ) -> usize {
        visits::count(1);
        match self {
            Self::Leaf(pieces) => {
                let (covered, made) = isolate(pieces, range);
                visits::count(covered.len());
                for piece in &mut pieces[covered] {
                    piece.history.reads.add_at(timeline, count);
                }
                self.branch_if_full();
                made
            }
            Self::Branch(branch) => match branch.half_with(range) {
                Some(half) => branch.halves[half].note_read(range, timeline, count),
                None if branch.is_within(range) => {
                    branch.reads.add_at(timeline, count);
                    0
                }
                None => branch
                    .halves
                    .iter_mut()
                    .map(|half| half.note_read(range, timeline, count))
                    .sum(),
            },
        }
    }

    /// Notes a write of `range`. Returns how many pieces that made.
    pub(super) fn overwrite(&mut self, range: &Range<usize>, writer: Writer) -> usize {
        visits::count(1);
        match self {
            Self::Leaf(pieces) => {
                let (covered, made) = isolate(pieces, range);
                if covered.len() > 1 {
                    pieces[covered.start].bytes.end = pieces[covered.end - 1].bytes.end;
                    pieces.drain(covered.start + 1..covered.end);
                }
                pieces[covered.start].history.overwrite(writer);
                self.branch_if_full();
                made
            }
            Self::Branch(branch) => {
                branch.discard_summary();
                writer.note_followed(&mut branch.reads);
                match branch.half_with(range) {
                    Some(half) => branch.halves[half].overwrite(range, writer),
                    None if branch.is_within(range) => {
                        let bytes = branch.bytes.clone();
                        self.reset(bytes, None);
                        self.overwrite(range, writer)
                    }
                    None => {
                        branch.halves.iter_mut().map(|half| half.overwrite(range, writer)).sum()
                    }
                }
            }
        }
    }

    #[inline]
    fn branch_if_full(&mut self) {
        if let Self::Leaf(pieces) = self
            && pieces.len() > LEAF_CAPACITY
        {
            *self = Self::branch_of(take(pieces));
        }
    }

    #[cold]
    fn branch_of(mut low: Vec<Piece>) -> Self {
        visits::count(low.len());
        let bytes = low[0].bytes.start..low[low.len() - 1].bytes.end;
        let middle = bytes.start.midpoint(bytes.end);
        let first_high = cut(&mut low, middle);
        let high = low.split_off(first_high);
        low.shrink_to_fit();
        let mut halves = [low, high].map(Self::Leaf);
        halves.iter_mut().for_each(Self::branch_if_full);
        let (reads, summary) = Default::default();
        Self::Branch(Box::new(Branch { bytes, middle, halves, reads, summary }))
    }

    /// Joins neighbours that differ only in work that is over. Returns how many pieces are left.
    pub(super) fn compact(&mut self) -> usize {
        match self {
            Self::Leaf(pieces) => {
                visits::count(pieces.len());
                pieces.iter_mut().for_each(|piece| piece.history.forget_past());
                pieces.dedup_by(|next, piece| {
                    let is_same = next.history == piece.history;
                    if is_same {
                        piece.bytes.end = next.bytes.end;
                    }
                    is_same
                });
                pieces.len()
            }
            Self::Branch(branch) => {
                branch.discard_summary();
                branch.reads.forget_ended();
                let left = branch.halves.iter_mut().map(Self::compact).sum();
                let [Self::Leaf(low), Self::Leaf(high)] = &mut branch.halves else { return left };
                if left > LEAF_CAPACITY / 2 {
                    return left;
                }
                low.append(high);
                for piece in low.iter_mut() {
                    branch.reads.iter().for_each(|read| piece.history.reads.keep(read));
                }
                *self = Self::Leaf(take(low));
                self.compact()
            }
        }
    }

    /// Moves all unfinished work to `points`, and leaves no pieces.
    pub(super) fn drain_into(&mut self, points: &mut Timepoints) {
        match self {
            Self::Leaf(pieces) => {
                pieces.iter_mut().for_each(|piece| piece.history.drain_into(points));
            }
            Self::Branch(branch) => {
                points.append(&mut branch.reads);
                branch.halves.iter_mut().for_each(|half| half.drain_into(points));
            }
        }
        self.clear();
    }

    #[cfg(all(test, not(hal_shuttle)))]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Leaf(pieces) => pieces.len(),
            Self::Branch(branch) => branch.halves.iter().map(Self::len).sum(),
        }
    }
}

/// Cuts a leaf at both ends of `range`. Returns the indices of the pieces within the range, and how
/// many pieces are new.
#[inline]
fn isolate(pieces: &mut Vec<Piece>, range: &Range<usize>) -> (Range<usize>, usize) {
    let before = pieces.len();
    let first = cut(pieces, range.start);
    // A view that has been used before is one piece already.
    let is_one_piece = pieces[first].bytes.end == range.end;
    let end = if is_one_piece { first + 1 } else { cut(pieces, range.end) };
    (first..end, pieces.len() - before)
}

/// Makes sure that no piece straddles `at`, and returns how many lie before it.
#[inline]
fn cut(pieces: &mut Vec<Piece>, at: usize) -> usize {
    let index = pieces.partition_point(|piece| piece.bytes.end <= at);
    let Some(piece) = pieces.get_mut(index).filter(|piece| piece.bytes.start < at) else {
        return index;
    };
    piece.history.reads.forget_ended();
    let rest = Piece { bytes: at..piece.bytes.end, history: piece.history.clone() };
    piece.bytes.end = at;
    pieces.insert(index + 1, rest);
    index + 1
}
