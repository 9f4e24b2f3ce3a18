//! Free blocks, found by size and merged by address.
//!
//! A merged block carries the pending work of all its parts. If any two neighbours merged, the work
//! of one stalled stream would spread over memory that other streams need. So blocks are sorted
//! into *lanes* by the stream whose work is on them, and merge only within a lane. A stream takes
//! from its own lane and from the ready lane, which holds the idle blocks.
//!
//! While only one stream allocates, that stream is *favoured*: its unfinished blocks count as ready
//! and merge freely, so that placement does not depend on how far the device has come.
//!
//! No operation walks the whole list. Unfinished blocks are also kept in order of their work, which
//! finds those that have finished, and in [`runs`], which finds neighbours of different lanes that
//! are large enough together. A search gives up after a fixed number of blocks or streams that are
//! of no use. The pool may then grow although a fit exists, which costs memory and nothing else.

mod runs;
#[cfg(all(test, not(hal_shuttle)))]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::ops::{Bound, Range};

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

pub(super) use self::runs::Edge;
use self::runs::{Run, Runs};
use crate::alloc::allocator::Request;
use crate::alloc::block::Block;
use crate::alloc::key_set::KeySet;
use crate::schedule::{StreamId, Timepoint};

/// Unfinished blocks merge up to this size, since a merged block stays unfinished until its
/// newest work has ended.
const LARGEST_UNFINISHED_MERGE: usize = 4 << 20;
/// How many blocks a search rejects or compares before it stops.
const CANDIDATES: usize = 64;
/// How many streams without progress [`FreeList::settle`] looks at before it stops.
const STALLED_STREAMS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Lane(u64);

impl Lane {
    /// No work is left, except that of the favoured stream.
    const READY: Self = Self(0);
    const SEVERAL_STREAMS: Self = Self(u64::MAX);

    fn of(stream: StreamId) -> Self {
        Self(stream.0)
    }
}

/// Lane, size, then position. The chunk stands in for the address, which differs between runs.
type SizeKey = (Lane, usize, u32, usize);

/// A stream, a step of it, and the key of a block that waits for that step.
type WorkKey = (StreamId, u64, usize);

struct FreeBlock {
    block: Block,
    lane: Lane,
}

impl FreeBlock {
    fn size_key(&self) -> SizeKey {
        (self.lane, self.block.size(), self.block.owner.chunk, self.block.offset())
    }

    /// The work whose end can move an unfinished block to another lane. While two streams still
    /// use a block, it does not matter what further ones do.
    fn work_keys(&self, key: usize) -> impl Iterator<Item = WorkKey> {
        self.block.pending.iter().take(2).map(move |point| (point.stream(), point.count, key))
    }
}

pub(super) fn start_of(block: &Block) -> Edge {
    (block.owner.chunk, block.offset())
}

fn end_of(block: &Block) -> Edge {
    (block.owner.chunk, block.offset() + block.size())
}

/// The bytes from `address` to the next multiple of `align`.
pub(super) fn padding(address: u64, align: usize) -> usize {
    address.wrapping_neg() as usize & (align - 1)
}

pub(super) fn fits(block: &Block, request: &Request) -> bool {
    block.size().saturating_sub(padding(block.address(), request.align)) >= request.size
}

#[derive(Default)]
pub(super) struct FreeList {
    entries: Slab<FreeBlock>,
    by_size: BTreeMap<SizeKey, usize>,
    by_start: FxHashMap<Edge, usize>,
    by_end: FxHashMap<Edge, usize>,
    /// The blocks outside the ready lane.
    by_work: BTreeSet<WorkKey>,
    /// All runs but those that are a single ready block.
    runs: Runs,
    /// The stream whose unfinished blocks lie in the ready lane.
    favoured: Option<StreamId>,
    /// Includes every block of the ready lane that has work of that stream on it.
    favoured_keys: KeySet,
    /// Includes every block that has changed since [`Self::next_unswept`] gave it.
    unswept: KeySet,
    /// The streams at which [`Self::settle`] and [`Self::next_to_poll`] stopped.
    settled_last: Option<StreamId>,
    polled_last: Option<StreamId>,
    /// Where the pool last grew in place.
    frontier: Option<Edge>,
    bytes: usize,
    /// The bytes outside the ready lane, in all and by lane.
    unfinished_bytes: usize,
    lane_bytes: FxHashMap<Lane, usize>,
}

impl FreeList {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The bytes that waited for another stream than `stream` when they were last looked at.
    pub(super) fn bytes_withheld_from(&self, stream: Option<StreamId>) -> usize {
        let own = stream.and_then(|stream| self.lane_bytes.get(&Lane::of(stream)));
        self.unfinished_bytes - own.unwrap_or(&0)
    }

    /// The lane of a block whose ended work has just been forgotten.
    fn lane_for(&self, block: &Block) -> Lane {
        let mut streams = block.pending.iter().map(Timepoint::stream);
        match (streams.next(), streams.next()) {
            (None, _) => Lane::READY,
            (only, None) if only == self.favoured => Lane::READY,
            (Some(only), None) => Lane::of(only),
            _ => Lane::SEVERAL_STREAMS,
        }
    }

    fn link(&mut self, block: Block, lane: Lane) {
        let (key, start, end) = (self.entries.vacant_key(), start_of(&block), end_of(&block));
        let entry = FreeBlock { block, lane };
        self.bytes += entry.block.size();
        self.by_start.insert(start, key);
        self.by_end.insert(end, key);
        self.by_size.insert(entry.size_key(), key);
        self.unswept.insert(key);
        if lane != Lane::READY {
            self.by_work.extend(entry.work_keys(key));
            self.unfinished_bytes += entry.block.size();
            *self.lane_bytes.entry(lane).or_default() += entry.block.size();
        } else if !entry.block.pending.is_empty() {
            self.favoured_keys.insert(key);
        }
        self.entries.insert(entry);
        if lane != Lane::READY || !self.runs.is_empty() {
            self.join_runs(start, end);
        }
    }

    fn unlink(&mut self, key: usize) -> Block {
        let entry = self.entries.remove(key);
        let (start, end) = (start_of(&entry.block), end_of(&entry.block));
        self.by_size.remove(&entry.size_key());
        self.by_start.remove(&start);
        self.by_end.remove(&end);
        self.bytes -= entry.block.size();
        if entry.lane != Lane::READY {
            entry.work_keys(key).for_each(|work| _ = self.by_work.remove(&work));
            self.unfinished_bytes -= entry.block.size();
            let left = self.lane_bytes.remove(&entry.lane).unwrap_or(0) - entry.block.size();
            self.lane_bytes.extend((left > 0).then_some((entry.lane, left)));
        }
        if !self.runs.is_empty()
            && let Some(run) = self.runs.take_around(start)
        {
            self.add_run(run.start, start.1);
            self.add_run(end, run.start.1 + run.size);
        }
        entry.block
    }

    /// Makes one run of a new block and the free memory on both sides of it.
    fn join_runs(&mut self, mut start: Edge, mut end: Edge) {
        if let Some(&key) = self.by_end.get(&start) {
            let before = start_of(&self.entries[key].block);
            start = self.runs.take_around(before).map_or(before, |run| run.start);
        }
        if let Some(after) = self.at(end).map(end_of) {
            end.1 = self.runs.take_around(end).map_or(after.1, |run| run.start.1 + run.size);
        }
        self.add_run(start, end.1);
    }

    fn add_run(&mut self, start: Edge, end: usize) {
        if start.1 < end {
            let (first, size) = (&self.entries[self.by_start[&start]], end - start.1);
            let is_one_block = first.block.size() == size;
            if !is_one_block || first.lane != Lane::READY {
                self.runs.insert(Run { start, size, is_one_block });
            }
        }
    }

    pub(super) fn insert(&mut self, mut block: Block) {
        block.pending.forget_ended();
        let lane = self.lane_for(&block);
        if let Some(&key) = self.by_end.get(&start_of(&block))
            && self.may_merge(key, &block, lane)
        {
            block = self.unlink(key).joined(block);
        }
        if let Some(&key) = self.by_start.get(&end_of(&block))
            && self.may_merge(key, &block, lane)
        {
            block = block.joined(self.unlink(key));
        }
        self.link(block, lane);
    }

    fn may_merge(&self, key: usize, block: &Block, lane: Lane) -> bool {
        let other = &self.entries[key];
        other.lane == lane
            && (lane == Lane::READY
                || (lane != Lane::SEVERAL_STREAMS
                    && other.block.size() + block.size() <= LARGEST_UNFINISHED_MERGE
                    && !other.block.is_ready_for(None)))
    }

    /// Returns `size` bytes from `skip` bytes into `block`, and keeps what lies around them.
    pub(super) fn cut(&mut self, mut block: Block, skip: usize, size: usize) -> Block {
        if let Some(rest) = block.try_split_off(skip) {
            self.insert(std::mem::replace(&mut block, rest));
        }
        if let Some(rest) = block.try_split_off(size) {
            self.insert(rest);
        }
        block
    }

    /// Returns the first part of `block` that serves `request`, and keeps the rest.
    pub(super) fn cut_for(&mut self, block: Block, request: &Request) -> Block {
        let skip = padding(block.address(), request.align);
        self.cut(block, skip, request.size)
    }

    fn at_least(&self, lane: Lane, size: usize) -> impl Iterator<Item = usize> {
        let larger = self.by_size.range((lane, size, 0, 0)..);
        larger.take_while(move |(place, _)| place.0 == lane).map(|(_, &key)| key)
    }

    /// Orders the blocks that fit, by size. The one at the frontier comes last, so that placement
    /// does not depend on how far the pool has grown, and a loop's second round repeats its first.
    fn cost(&self, key: usize) -> usize {
        let block = &self.entries[key].block;
        if Some(end_of(block)) == self.frontier { usize::MAX } else { block.size() }
    }

    fn best_in(&self, lane: Lane, request: &Request) -> Option<usize> {
        let mut frontier = None;
        for key in self.at_least(lane, request.size).take(CANDIDATES) {
            if fits(&self.entries[key].block, request) {
                if self.cost(key) < usize::MAX {
                    return Some(key);
                }
                frontier = Some(key);
            }
        }
        frontier.or_else(|| self.at_least(lane, request.size.checked_add(request.align)?).next())
    }

    fn own_lane(&self, request: &Request) -> Option<Lane> {
        request.stream.filter(|_| request.stream != self.favoured).map(Lane::of)
    }

    /// The best fit that needs no wait for another stream.
    pub(super) fn take_best(&mut self, request: &Request) -> Option<Block> {
        let own = self.own_lane(request).and_then(|lane| self.best_in(lane, request));
        let key = match (own, self.best_in(Lane::READY, request)) {
            (Some(own), Some(ready)) if self.cost(ready) < self.cost(own) => ready,
            (own, ready) => own.or(ready)?,
        };
        let block = self.unlink(key);
        Some(self.cut_for(block, request))
    }

    /// As [`Self::take_best`], for the place closest to `near`.
    pub(super) fn take_near(&mut self, request: &Request, near: u64) -> Option<Block> {
        let lanes = self.own_lane(request).into_iter().chain([Lane::READY]);
        let keys = lanes.flat_map(|lane| self.at_least(lane, request.size).take(CANDIDATES));
        let places = keys.filter(|&key| fits(&self.entries[key].block, request)).map(|key| {
            let block = &self.entries[key].block;
            let first = block.address() + padding(block.address(), request.align) as u64;
            let last = block.address() + (block.size() - request.size) as u64;
            (key, near.clamp(first, last) & !(request.align as u64 - 1))
        });
        let (key, address) = places.min_by_key(|(_, address)| address.abs_diff(near))?;
        let block = self.unlink(key);
        let skip = (address - block.address()) as usize;
        Some(self.cut(block, skip, request.size))
    }

    /// Whether so many bytes in a row would be free if all work had ended, and are not yet.
    pub(super) fn has_run(&self, size: usize) -> bool {
        self.runs.at_least(size, true).chain(self.runs.at_least(size, false)).next().is_some()
    }

    /// Serves `request` from several `usable` neighbours, whatever their lanes.
    pub(super) fn take_run(
        &mut self,
        request: &Request,
        usable: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        self.take_from_runs(request, false, &usable)
    }

    /// Serves `request` from `usable` blocks, of which at least one may be another stream's.
    pub(super) fn take_unfinished(
        &mut self,
        request: &Request,
        usable: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        self.take_from_runs(request, true, &usable).or_else(|| self.take_run(request, usable))
    }

    fn take_from_runs(
        &mut self,
        request: &Request,
        is_one_block: bool,
        usable: &impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        let runs = self.runs.at_least(request.size, is_one_block);
        let first = self.find_in_runs(runs, request, usable)?;
        let start = first.offset() + padding(first.address(), request.align);
        Some(self.take_range(start_of(first), start..start + request.size))
    }

    /// The first of some `usable` neighbours that together fit `request`.
    fn find_in_runs(
        &self,
        runs: impl Iterator<Item = Edge>,
        request: &Request,
        usable: &impl Fn(&Block) -> bool,
    ) -> Option<&Block> {
        let mut attempts = CANDIDATES;
        for start in runs {
            let (mut first, mut length) = (None, 0);
            for block in self.blocks_from(start) {
                length += 1;
                if !usable(block) {
                    attempts = attempts.checked_sub(length)?;
                    (first, length) = (None, 0);
                    continue;
                }
                let first = *first.get_or_insert(block);
                let size = end_of(block).1 - first.offset();
                if size.saturating_sub(padding(first.address(), request.align)) >= request.size {
                    return Some(first);
                }
            }
            attempts = attempts.checked_sub(length)?;
        }
        None
    }

    /// The free block that ends where `next` starts.
    pub(super) fn before(&self, next: &Block) -> Option<&Block> {
        self.by_end.get(&start_of(next)).map(|&key| &self.entries[key].block)
    }

    pub(super) fn take_before(&mut self, next: &Block) -> Option<Block> {
        let key = *self.by_end.get(&start_of(next))?;
        Some(self.unlink(key))
    }

    /// The free block that starts there.
    pub(super) fn at(&self, start: Edge) -> Option<&Block> {
        self.by_start.get(&start).map(|&key| &self.entries[key].block)
    }

    /// The free block that starts there, and those that follow it without a gap.
    pub(super) fn blocks_from(&self, start: Edge) -> impl Iterator<Item = &Block> + Clone {
        successors(self.at(start), |block| self.at(end_of(block)))
    }

    /// The blocks that cover `range`, if all of it is free. The free block `within` overlaps it.
    pub(super) fn covering<'a>(
        &'a self,
        range: &Range<usize>,
        within: &'a Block,
    ) -> Option<impl Iterator<Item = &'a Block> + use<'a>> {
        let mut backwards = successors(Some(within), |block| self.before(block));
        let first = backwards.find(|block| block.offset() <= range.start)?;
        let blocks = self.blocks_from(start_of(first));
        let last = blocks.clone().position(|block| end_of(block).1 >= range.end)?;
        Some(blocks.take(last + 1))
    }

    /// Takes `range` out of the blocks from `first` on, which must cover it. What is left of them
    /// keeps only its own work.
    pub(super) fn take_range(&mut self, mut first: Edge, range: Range<usize>) -> Block {
        while let Some(end) = self.at(first).map(end_of).filter(|end| end.1 <= range.start) {
            first = end;
        }
        let mut take_piece = |start: Edge| {
            let block = self.unlink(self.by_start[&start]);
            let from = range.start.max(start.1);
            self.cut(block, from - start.1, range.end - from)
        };
        let mut taken = take_piece(first);
        while taken.size() < range.len() {
            let next = take_piece(end_of(&taken));
            taken = taken.joined(next);
        }
        taken
    }

    /// The start of a block that has changed since this last gave it.
    pub(super) fn next_unswept(&mut self) -> Option<Edge> {
        let mut keys = std::iter::from_fn(|| self.unswept.pop());
        keys.find_map(|key| Some(start_of(&self.entries.get(key)?.block)))
    }

    /// Has [`Self::next_unswept`] give the block again, after all others.
    pub(super) fn sweep_again(&mut self, start: Edge) {
        if let Some(&key) = self.by_start.get(&start) {
            self.unswept.insert(key);
        }
    }

    pub(super) fn set_frontier(&mut self, newest: &Block) {
        self.frontier = Some(end_of(newest));
    }

    /// The stream after `last` that has work on an unfinished block, going round in a circle.
    fn stream_after(&self, last: Option<StreamId>) -> Option<StreamId> {
        let from = last.map_or(Bound::Unbounded, |last| Bound::Excluded((last, u64::MAX, 0)));
        let next = self.by_work.range((from, Bound::Unbounded)).next();
        next.or(self.by_work.first()).map(|work| work.0)
    }

    /// The stream's oldest work on an unfinished block, and that block's key.
    fn oldest_work(&self, stream: StreamId) -> Option<(&Timepoint, usize)> {
        let &(.., key) = self.by_work.range((stream, 0, 0)..).next().filter(|w| w.0 == stream)?;
        let point = self.entries[key].block.pending.iter().find(|point| point.stream() == stream);
        Some((point?, key))
    }

    /// Moves the blocks on which the stream's work is known to have ended. Says whether there
    /// were any.
    pub(super) fn settle_stream(&mut self, stream: StreamId) -> bool {
        let mut has_moved = false;
        while let Some((point, key)) = self.oldest_work(stream)
            && point.has_ended()
        {
            let block = self.unlink(key);
            self.insert(block);
            has_moved = true;
        }
        has_moved
    }

    /// Settles the streams in turn, from where the last call stopped.
    pub(super) fn settle(&mut self) {
        let mut stalled = SmallVec::<[StreamId; STALLED_STREAMS]>::new();
        while stalled.len() < STALLED_STREAMS
            && let Some(stream) = self.stream_after(self.settled_last)
            && !stalled.contains(&stream)
        {
            self.settled_last = Some(stream);
            if !self.settle_stream(stream) {
                stalled.push(stream);
            }
        }
    }

    /// Settles every stream, however many are stalled.
    pub(super) fn settle_all(&mut self) {
        let mut last = None;
        while let Some(stream) = self.stream_after(last).filter(|&next| Some(next) > last) {
            self.settle_stream(stream);
            last = Some(stream);
        }
    }

    /// The oldest work of the next stream in turn, other than `own`.
    pub(super) fn next_to_poll(&mut self, own: Option<StreamId>) -> Option<Timepoint> {
        let next = self.stream_after(self.polled_last);
        let next = if next == own { self.stream_after(own) } else { next };
        let stream = next.filter(|_| next != own)?;
        self.polled_last = Some(stream);
        self.oldest_work(stream).map(|(point, _)| point.clone())
    }

    /// Empties `favoured_keys`, and returns those of them that still belong there.
    fn take_favoured_keys(&mut self) -> Vec<usize> {
        let is_busy =
            |entry: &FreeBlock| entry.lane == Lane::READY && !entry.block.is_ready_for(None);
        let keys = std::iter::from_fn(|| self.favoured_keys.pop());
        keys.filter(|&key| self.entries.get(key).is_some_and(is_busy)).collect()
    }

    /// All work on free blocks that is not known to have ended.
    pub(super) fn work(&mut self) -> Vec<Timepoint> {
        let mut keys = self.take_favoured_keys();
        keys.iter().for_each(|&key| _ = self.favoured_keys.insert(key));
        keys.extend(self.by_size.range((Lane(1), 0, 0, 0)..).map(|(_, &key)| key));
        let points = keys.into_iter().flat_map(|key| self.entries[key].block.pending.iter());
        points.filter(|point| !point.has_ended()).cloned().collect()
    }

    /// Changes the favoured stream, and returns the number of blocks that changed lanes.
    pub(super) fn favour(&mut self, stream: Option<StreamId>) -> usize {
        if std::mem::replace(&mut self.favoured, stream) == stream {
            return 0;
        }
        let mut keys = self.take_favoured_keys();
        keys.extend(stream.into_iter().flat_map(|stream| self.at_least(Lane::of(stream), 0)));
        let blocks: Vec<_> = keys.iter().map(|&key| self.unlink(key)).collect();
        blocks.into_iter().for_each(|block| self.insert(block));
        keys.len()
    }
}
