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
mod search;
mod settle;
#[cfg(all(test, not(hal_shuttle)))]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;

pub(super) use self::runs::Edge;
use self::runs::{Run, Runs};
use crate::alloc::allocator::Request;
use crate::alloc::block::Block;
use crate::alloc::key_set::KeySet;
use crate::schedule::{StreamId, Timepoint};

/// Unfinished blocks merge up to this size, since a merged block stays unfinished until its
/// newest work has ended.
const LARGEST_UNFINISHED_MERGE: usize = 4 << 20;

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
}
