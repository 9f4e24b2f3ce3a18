//! The state behind a pool's lock. Nothing here blocks or calls another allocator.

use std::sync::Arc;

use slab::Slab;

use super::arena::Arena;
use super::free::FreeList;
use crate::alloc::allocator::Request;
use crate::alloc::block::{Block, Owner, SegmentRef};
use crate::schedule::{StreamId, Timepoint};

/// Blocks up to this size have segments of their own, so that they cannot pin large ranges.
const LARGEST_SMALL: usize = 64 << 10;
/// How far unfinished free memory may exceed the peak in use before the pool stops growing.
const RUN_AHEAD: usize = 64 << 20;

/// The size classes, each with its own chunks and free list. A chunk's class is the lowest bit of its number.
#[derive(Clone, Copy, PartialEq, Eq)]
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

/// A block from the allocator below, which the pool cuts its own blocks from.
struct Chunk {
    origin: SegmentRef,
    offset: usize,
    size: usize,
    class: Class,
    former_owner: Owner,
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

    pub(super) fn put(&mut self, block: Block) {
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
            self.free.iter_mut().for_each(|list| list.favour(favoured));
            demand.streak += 1;
        }
    }

    /// Searches again after moving the blocks whose work is known to have ended, and also tries
    /// runs of neighbours. It does not ask the driver.
    pub(super) fn take_settled(&mut self, request: &Request) -> Option<Block> {
        self.serve(request, |list| {
            let has_unfinished = list.settle();
            list.take_best(request).or_else(|| {
                let is_ready = |block: &Block| block.is_ready_for(request.stream);
                has_unfinished.then(|| list.take_run(request, is_ready))?
            })
        })
    }

    /// Takes a block whose next owner may have to wait for another stream, though not for a callback.
    pub(super) fn take_unfinished(&mut self, request: &Request) -> Option<Block> {
        self.serve(request, |list| {
            list.take_run(request, |block| block.is_ready_for(request.stream) || !block.is_held())
        })
    }

    /// Whether so much waits for other streams that growing would only let a producer run away.
    pub(super) fn is_far_ahead(&self, request: &Request) -> bool {
        let blocks = self.free[Class::for_size(request.size) as usize].unfinished();
        let others = blocks.filter(|block| !block.is_ready_for(request.stream));
        others.map(Block::size).sum::<usize>() > self.peak_in_use.saturating_add(RUN_AHEAD)
    }

    /// The work of other streams on the free blocks that might serve `request`.
    pub(super) fn work_of_other_streams(&self, request: &Request) -> Vec<Timepoint> {
        let mut work = work_on(self.free[Class::for_size(request.size) as usize].unfinished());
        work.retain(|point| Some(point.stream()) != request.stream);
        work
    }

    /// The work on all free blocks.
    pub(super) fn work(&self) -> Vec<Timepoint> {
        work_on(self.free.iter().flat_map(FreeList::blocks))
    }

    /// Makes a block from the allocator below this pool's own.
    pub(super) fn adopt(&mut self, block: &mut Block, pool: u64, class: Class) {
        let owner = Owner { pool, chunk: class.chunk(self.chunks.vacant_key()) };
        let former_owner = std::mem::replace(&mut block.owner, owner);
        let (origin, offset, size) = (block.origin(), block.offset(), block.size());
        self.chunks.insert(Chunk { origin, offset, size, class, former_owner });
        self.reserved += size;
    }

    /// Finds the blocks that their holders dropped rather than freed.
    pub(super) fn recover_dropped(&mut self, pool: u64) {
        let chunks = self.chunks.iter().map(|(_, chunk)| &chunk.origin);
        let origins = chunks.chain(self.arena.iter().map(|arena| arena.origin()));
        let blocks: Vec<_> = origins.flat_map(|origin| origin.take_dropped(pool)).collect();
        blocks.into_iter().for_each(|block| self.put(block));
    }

    /// Gives up wholly free, `usable` chunks, smallest first, until at most `keep` bytes are
    /// reserved. The result is for the allocator below.
    pub(super) fn take_free_chunks(
        &mut self,
        keep: usize,
        usable: impl Fn(&Block) -> bool,
    ) -> Vec<Block> {
        let mut keys: Vec<_> = self.chunks.iter().map(|(key, chunk)| (chunk.size, key)).collect();
        keys.sort_unstable();
        let mut taken = Vec::new();
        for (size, key) in keys {
            let Chunk { offset, class, former_owner, .. } = self.chunks[key];
            if self.reserved > keep
                && let Some(mut block) =
                    self.list(class).take_range((class.chunk(key), offset), size, &usable)
            {
                block.owner = former_owner;
                self.chunks.remove(key);
                self.reserved -= size;
                taken.push(block);
            }
        }
        taken
    }

    /// Gives up the wholly free, `usable` commits. The result is for [`Arena::release`].
    pub(super) fn take_free_commits(&mut self, usable: impl Fn(&Block) -> bool) -> Vec<Block> {
        let Some(arena) = &self.arena else { return Vec::new() };
        let taken = arena.take_free_commits(&mut self.free[Class::Large as usize], usable);
        self.reserved -= taken.iter().map(Block::size).sum::<usize>();
        taken
    }
}

/// The unfinished points of `blocks`, by stream and oldest first.
fn work_on<'a>(blocks: impl Iterator<Item = &'a Block>) -> Vec<Timepoint> {
    let points = blocks.flat_map(|block| block.pending.iter());
    let mut work: Vec<_> = points.filter(|point| !point.has_ended()).cloned().collect();
    work.sort_unstable_by_key(|point| (point.stream(), point.count));
    work.dedup();
    work
}
