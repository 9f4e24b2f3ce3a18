//! The state behind a pool's lock. Nothing here blocks or calls another allocator.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use slab::Slab;

use super::arena::Arena;
use super::free::FreeList;
use crate::alloc::allocator::Request;
use crate::alloc::block::{Block, DroppedBlocks, Owner};
use crate::error::Error;
use crate::schedule::{StreamId, Timepoint};

/// Blocks up to this size have segments of their own, so that they cannot pin large ranges.
const LARGEST_SMALL: usize = 64 << 10;
/// How far unfinished free memory may exceed the peak in use before the pool stops growing.
const RUN_AHEAD: usize = 64 << 20;
/// A pool that holds no more than this never waits in order to stay small.
const LOWEST_CEILING: usize = 36 << 20;

/// The size classes, each with its own chunks and free list. A chunk's class is the lowest bit of its number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Small = 0,
    Large = 1,
}

impl Class {
    #[inline]
    pub(super) fn for_size(size: usize) -> Self {
        if size <= LARGEST_SMALL { Self::Small } else { Self::Large }
    }

    #[inline]
    pub(super) fn of(block: &Block) -> Self {
        if block.owner.chunk & 1 == 0 { Self::Small } else { Self::Large }
    }

    fn chunk(self, key: usize) -> u32 {
        (key as u32) << 1 | self as u32
    }
}

/// The number of the arena's chunk, which no segment has.
pub(super) const ARENA_CHUNK: u32 = u32::MAX;

/// The key of the block's chunk in [`PoolState::chunks`], where the arena has no entry.
fn chunk_key(block: &Block) -> usize {
    (block.owner.chunk >> 1) as usize
}

/// A block from the allocator below, which the pool cuts its own blocks from.
struct Chunk {
    offset: usize,
    size: usize,
    class: Class,
    former_owner: Owner,
    /// The bytes that are out of the free lists.
    used: usize,
    /// Whether it is in [`PoolState::emptied`].
    is_listed: bool,
}

/// The wholly free chunks of one class that a caller wants.
pub(super) struct Selection {
    pub(super) class: Class,
    /// Only smaller chunks are taken.
    pub(super) below: usize,
    /// No more are taken once the pool holds at most so many bytes.
    pub(super) keep: usize,
    /// How many unusable chunks end the search.
    pub(super) attempts: usize,
}

/// Notices when a single stream does all the allocating, so that the free lists can favour it.
#[derive(Default)]
struct Demand {
    stream: Option<StreamId>,
    /// How many requests in a row that stream has made.
    streak: usize,
    /// The streak after which a stream is favoured. It grows each time that another stream
    /// interrupts the favoured one, since every change sorts blocks into other lanes.
    threshold: usize,
}

pub(super) struct PoolState {
    free: [FreeList; 2],
    chunks: Slab<Chunk>,
    /// The class, size and key of every wholly free chunk. A chunk that is used again stays until
    /// a search finds that out, which keeps this set out of a warm loop.
    emptied: BTreeSet<(Class, usize, usize)>,
    demand: Demand,
    pub(super) arena: Option<Arc<Arena>>,
    /// The bytes of all chunks and commits, with those that a thread is just asking for.
    pub(super) reserved: usize,
    /// The most bytes that were out of the free lists at once, since the last trim.
    pub(super) peak_in_use: usize,
    pub(super) cap: Option<usize>,
    /// The largest block that the allocator below gives, once it has refused one.
    pub(super) largest_segment: usize,
}

impl PoolState {
    pub(super) fn new() -> Self {
        Self {
            free: Default::default(),
            chunks: Slab::new(),
            emptied: BTreeSet::new(),
            demand: Demand::default(),
            arena: None,
            reserved: 0,
            peak_in_use: 0,
            cap: None,
            largest_segment: usize::MAX,
        }
    }

    pub(super) fn list(&mut self, class: Class) -> &mut FreeList {
        &mut self.free[class as usize]
    }

    pub(super) fn in_use(&self) -> usize {
        self.reserved - self.free.iter().map(FreeList::bytes).sum::<usize>()
    }

    /// The bytes that the cap leaves.
    pub(super) fn room(&self) -> usize {
        self.cap.unwrap_or(usize::MAX).saturating_sub(self.reserved)
    }

    /// The error for a request that the cap leaves no room for.
    pub(super) fn over_cap(&self, size: usize) -> Error {
        Error::over_limit(size, "the pool's cap", self.cap.unwrap_or(usize::MAX))
    }

    /// The most that the pool has had in use, or will have once it has served `request`.
    pub(super) fn needed(&self, request: &Request) -> usize {
        self.peak_in_use.max(self.in_use().saturating_add(request.size))
    }

    /// The most that the pool should hold then. Beyond that, waiting is better than growing.
    pub(super) fn ceiling(&self, request: &Request) -> usize {
        (self.needed(request) / 4).saturating_mul(7).max(LOWEST_CEILING)
    }

    pub(super) fn put(&mut self, block: Block) {
        let key = chunk_key(&block);
        if let Some(chunk) = self.chunks.get_mut(key) {
            chunk.used -= block.size();
            if chunk.used == 0 && !std::mem::replace(&mut chunk.is_listed, true) {
                self.emptied.insert((chunk.class, chunk.size, key));
            }
        }
        self.list(Class::of(&block)).insert(block);
    }

    /// Runs `search` on the request's list, once no stream but the request's is favoured there.
    pub(super) fn serve(
        &mut self,
        request: &Request,
        search: impl FnOnce(&mut FreeList) -> Option<Block>,
    ) -> Option<Block> {
        self.note_demand(request.stream);
        let block = search(self.list(Class::for_size(request.size)))?;
        if let Some(chunk) = self.chunks.get_mut(chunk_key(&block)) {
            chunk.used += block.size();
        }
        self.peak_in_use = self.peak_in_use.max(self.in_use());
        Some(block)
    }

    fn note_demand(&mut self, stream: Option<StreamId>) {
        let demand = &mut self.demand;
        if demand.stream != stream {
            if demand.stream.is_some() && demand.streak > demand.threshold {
                demand.threshold = demand.threshold.saturating_mul(4).max(16);
            }
            (demand.stream, demand.streak) = (stream, 0);
        }
        if demand.streak <= demand.threshold {
            let favoured = stream.filter(|_| demand.streak == demand.threshold);
            let moved: usize = self.free.iter_mut().map(|list| list.favour(favoured)).sum();
            if favoured.is_none() {
                // The requests before the next change pay for moving these blocks back.
                demand.threshold = demand.threshold.max(moved);
            }
            demand.streak += 1;
        }
    }

    /// Searches again after moving the blocks whose work is known to have ended, and also tries
    /// runs of neighbours. It does not ask the driver.
    pub(super) fn take_settled(&mut self, request: &Request) -> Option<Block> {
        self.serve(request, |list| {
            list.settle();
            let is_ready = |block: &Block| block.is_ready_for(request.stream);
            list.take_best(request).or_else(|| list.take_run(request, is_ready))
        })
    }

    /// Takes a block whose next owner may have to wait for another stream, though not for a
    /// callback.
    pub(super) fn take_unfinished(&mut self, request: &Request) -> Option<Block> {
        let usable = |block: &Block| block.is_ready_for(request.stream) || !block.is_held();
        self.serve(request, |list| list.take_unfinished(request, usable))
    }

    /// Whether so much waits for other streams that growing would only let a producer run away.
    pub(super) fn is_far_ahead(&self, request: &Request) -> bool {
        let list = &self.free[Class::for_size(request.size) as usize];
        list.bytes_withheld_from(request.stream) > self.peak_in_use.saturating_add(RUN_AHEAD)
    }

    /// Whether the program's needs are rising, and growing would take the pool past its ceiling.
    pub(super) fn is_outgrown(&self, request: &Request) -> bool {
        self.needed(request) > self.peak_in_use
            && self.reserved.saturating_add(request.size) > self.ceiling(request)
    }

    /// Whether the program's needs are rising, and `growth` more bytes would give the pool about
    /// twice what it needs. A pool that holds less than half as much so far may have them anyway.
    pub(super) fn would_double(&self, request: &Request, growth: usize) -> bool {
        let needed = self.needed(request);
        needed > self.peak_in_use
            && self.reserved >= growth / 2
            && (self.reserved + growth) / 2 > needed - needed / 64
    }

    /// The work on all free blocks.
    pub(super) fn work(&mut self) -> Vec<Timepoint> {
        self.free.iter_mut().flat_map(FreeList::work).collect()
    }

    /// Makes a block from the allocator below this pool's own. It counts as free until it is served.
    pub(super) fn adopt(
        &mut self,
        block: &mut Block,
        pool: u64,
        dropped: &Arc<DroppedBlocks>,
        class: Class,
    ) {
        let owner = Owner { pool, chunk: class.chunk(self.chunks.vacant_key()) };
        block.register_pool(pool, dropped);
        let former_owner = std::mem::replace(&mut block.owner, owner);
        let (offset, size) = (block.offset(), block.size());
        self.chunks.insert(Chunk { offset, size, class, former_owner, used: 0, is_listed: false });
        self.reserved += size;
    }

    /// Gives up the selected chunks whose blocks are all `usable`, smallest first, for the
    /// allocator below. Also returns some work on the first one that was not.
    pub(super) fn take_free_chunks(
        &mut self,
        Selection { class, below, keep, mut attempts }: Selection,
        usable: impl Fn(&Block) -> bool,
    ) -> (Vec<Block>, Option<Timepoint>) {
        let (mut taken, mut obstacle) = (Vec::new(), None);
        let (mut from, to) = (Bound::Included((class, 0, 0)), Bound::Excluded((class, below, 0)));
        while self.reserved > keep
            && attempts > 0
            && let Some(&listed @ (_, size, key)) = self.emptied.range((from, to)).next()
        {
            from = Bound::Excluded(listed);
            let (chunk, list) = (&mut self.chunks[key], &mut self.free[class as usize]);
            let start = (class.chunk(key), chunk.offset);
            if chunk.used > 0 {
                chunk.is_listed = false;
                self.emptied.remove(&listed);
                continue;
            }
            if let Some(busy) = list.blocks_from(start).find(|block| !usable(block)) {
                let mut work = busy.pending.iter().filter(|point| !point.has_ended());
                obstacle = obstacle.or_else(|| work.next().cloned());
                attempts -= 1;
                continue;
            }
            let mut block = list.take_range(start, start.1..start.1 + size);
            block.owner = self.chunks.remove(key).former_owner;
            self.emptied.remove(&listed);
            self.reserved -= size;
            taken.push(block);
        }
        (taken, obstacle)
    }

    /// Gives up wholly free, `usable` commits. The result is for [`Arena::release`].
    pub(super) fn take_free_commits(
        &mut self,
        usable: impl Fn(&Block) -> bool,
        attempts: usize,
    ) -> Vec<Block> {
        let Some(arena) = &self.arena else { return Vec::new() };
        let taken =
            arena.take_free_commits(&mut self.free[Class::Large as usize], usable, attempts);
        self.reserved -= taken.iter().map(Block::size).sum::<usize>();
        taken
    }
}
