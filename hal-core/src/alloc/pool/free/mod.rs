//! Free blocks, found by size and merged by address.
//!
//! A merged block carries the pending work of all its parts. If any two neighbours merged, the work
//! of one stalled stream would spread over memory that other streams need. So blocks are sorted
//! into *lanes* by the stream whose work is on them, and merge only within a lane. A stream takes
//! from its own lane and from the ready lane, which holds the idle blocks.
//!
//! While only one stream allocates, that stream is *favoured*: its unfinished blocks count as ready
//! and merge freely, so that placement does not depend on how far the device has come.

#[cfg(all(test, not(hal_shuttle)))]
mod tests;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::alloc::allocator::Request;
use crate::alloc::block::Block;
use crate::schedule::StreamId;

/// Unfinished blocks merge up to this size, since a merged block stays unfinished until its
/// newest work has ended.
const LARGEST_UNFINISHED_MERGE: usize = 4 << 20;
/// How many blocks a search tries for their alignment, or compares for their distance.
const CANDIDATES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

struct FreeBlock {
    block: Block,
    lane: Lane,
}

impl FreeBlock {
    fn size_key(&self) -> SizeKey {
        (self.lane, self.block.size(), self.block.owner.chunk, self.block.offset())
    }
}

/// A place between two bytes: the chunk, and the offset in its segment.
type Edge = (u32, usize);

fn start_of(block: &Block) -> Edge {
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
    /// The stream whose unfinished blocks lie in the ready lane.
    favoured: Option<StreamId>,
    /// Where the pool last grew in place.
    frontier: Option<Edge>,
    bytes: usize,
}

impl FreeList {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.entries.iter().map(|(_, entry)| &entry.block)
    }

    /// The blocks that had work on them when they were last looked at.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &Block> {
        self.unfinished_keys().map(|key| &self.entries[key].block)
    }

    fn unfinished_keys(&self) -> impl Iterator<Item = usize> {
        self.by_size.range((Lane(1), 0, 0, 0)..).map(|(_, &key)| key)
    }

    fn lane_for(&self, block: &Block) -> Lane {
        let mut streams = block.unfinished_streams();
        match (streams.next(), streams.next()) {
            (None, _) => Lane::READY,
            (only, None) if only == self.favoured => Lane::READY,
            (Some(only), None) => Lane::of(only),
            _ => Lane::SEVERAL_STREAMS,
        }
    }

    fn link(&mut self, block: Block, lane: Lane) {
        let key = self.entries.vacant_key();
        self.bytes += block.size();
        self.by_start.insert(start_of(&block), key);
        self.by_end.insert(end_of(&block), key);
        let entry = FreeBlock { block, lane };
        self.by_size.insert(entry.size_key(), key);
        self.entries.insert(entry);
    }

    fn unlink(&mut self, key: usize) -> Block {
        let entry = self.entries.remove(key);
        self.by_size.remove(&entry.size_key());
        self.by_start.remove(&start_of(&entry.block));
        self.by_end.remove(&end_of(&entry.block));
        self.bytes -= entry.block.size();
        entry.block
    }

    pub(super) fn insert(&mut self, mut block: Block) {
        let lane = self.lane_for(&block);
        if let Some(&key) = self.by_end.get(&start_of(&block))
            && self.may_merge(key, &block, lane)
        {
            let before = self.unlink(key);
            block = self.joined(before, block);
        }
        if let Some(&key) = self.by_start.get(&end_of(&block))
            && self.may_merge(key, &block, lane)
        {
            let after = self.unlink(key);
            block = self.joined(block, after);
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

    /// Merges two neighbours.
    pub(super) fn joined(&mut self, mut first: Block, second: Block) -> Block {
        if let Err(apart) = first.merge(second) {
            self.link(apart, Lane::SEVERAL_STREAMS);
        }
        first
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

    /// Serves `request` from the shortest run of `usable` neighbours, whatever their lanes.
    pub(super) fn take_run(
        &mut self,
        request: &Request,
        usable: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        let if_usable =
            |key: Option<&usize>| key.map(|&key| &self.entries[key].block).filter(|b| usable(b));
        let firsts = self.blocks().filter(|block| {
            usable(block) && if_usable(self.by_end.get(&start_of(block))).is_none()
        });
        let runs = firsts.filter_map(|first| {
            let next = |block: &&Block| if_usable(self.by_start.get(&end_of(block)));
            let size: usize = std::iter::successors(Some(first), next).map(Block::size).sum();
            let room = size.saturating_sub(padding(first.address(), request.align));
            (room >= request.size).then_some((size, start_of(first)))
        });
        let (_, start) = runs.min()?;
        let mut block = self.unlink(self.by_start[&start]);
        while !fits(&block, request) {
            let next = self.unlink(self.by_start[&end_of(&block)]);
            block = self.joined(block, next);
        }
        Some(self.cut_for(block, request))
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

    /// Takes the `size` bytes at `start` if they are all free, and `usable`.
    pub(super) fn take_range(
        &mut self,
        start: Edge,
        size: usize,
        usable: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        let mut covered = 0;
        while covered < size {
            covered += self.at((start.0, start.1 + covered)).filter(|block| usable(block))?.size();
        }
        let mut block = self.unlink(self.by_start[&start]);
        while block.size() < size {
            let next = self.unlink(self.by_start[&end_of(&block)]);
            block = self.joined(block, next);
        }
        Some(self.cut(block, 0, size))
    }

    /// Splits a chunk's blocks wherever `next_edge` says, so that ranges can be taken by their
    /// start. [`Self::rebuild`] undoes it.
    pub(super) fn split_at_edges(&mut self, chunk: u32, next_edge: impl Fn(usize) -> usize) {
        let in_chunk = self.entries.iter().filter(|(_, entry)| entry.block.owner.chunk == chunk);
        for (key, lane) in in_chunk.map(|(key, entry)| (key, entry.lane)).collect::<Vec<_>>() {
            let mut rest = Some(self.unlink(key));
            while let Some(mut block) = rest {
                rest = block.try_split_off(next_edge(block.offset()) - block.offset());
                self.link(block, lane);
            }
        }
    }

    pub(super) fn set_frontier(&mut self, newest: &Block) {
        self.frontier = Some(end_of(newest));
    }

    /// Moves the blocks whose work is known to have ended. Says whether any are left unfinished.
    pub(super) fn settle(&mut self) -> bool {
        let moved = self.unfinished_keys().filter(|&key| {
            let entry = &self.entries[key];
            self.lane_for(&entry.block) != entry.lane
        });
        let keys: Vec<_> = moved.collect();
        let blocks: Vec<_> = keys.into_iter().map(|key| self.unlink(key)).collect();
        blocks.into_iter().for_each(|block| self.insert(block));
        self.unfinished_keys().next().is_some()
    }

    pub(super) fn favour(&mut self, stream: Option<StreamId>) {
        if std::mem::replace(&mut self.favoured, stream) != stream {
            self.rebuild();
        }
    }

    /// Sorts every block into its lane anew.
    pub(super) fn rebuild(&mut self) {
        let empty = Self { favoured: self.favoured, frontier: self.frontier, ..Self::default() };
        for (_, entry) in std::mem::replace(self, empty).entries {
            self.insert(entry.block);
        }
    }
}
