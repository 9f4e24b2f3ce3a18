//! The parts of a pool, and the two ways in which free memory moves down through them: from the
//! caches to the free lists, and from there to the allocator below.

use std::sync::Arc;

use super::reservation::{CapReservation, Reservations};
use super::state::{Class, PoolState, Selection};
use super::thread_cache::ThreadCache;
use crate::alloc::allocator::Allocator;
use crate::alloc::block::{Block, DroppedBlocks};
use crate::alloc::driver::DriverAllocator;
use crate::alloc::waiting::{Throttle, poll_work};
use crate::sync::{Mutex, Ordering, Padded, SHARDS, SpinMutex, WeakList, rank, thread_shard};

/// How many busy chunks or commits a search for idle ones passes before it gives up.
pub(super) const BUSY_ATTEMPTS: usize = 8;

/// A cache above a pool. The pool counts the blocks in it as in use.
pub(crate) trait ReclaimableCache: Send + Sync {
    /// Hands all of its blocks to `take`. It is called under the pool's lock.
    fn reclaim(&self, take: &mut dyn FnMut(Block));
}

pub(super) struct PoolInner {
    /// Marks this pool's blocks, and is never 0.
    pub(super) id: u64,
    pub(super) upstream: Arc<dyn Allocator>,
    /// The driver to ask for an arena, until that has been tried.
    pub(super) arena_driver: Mutex<Option<Arc<DriverAllocator>>, rank::ArenaSetup>,
    thread_caches: [Padded<SpinMutex<ThreadCache, rank::ThreadCache>>; SHARDS],
    /// The caches that have taken a block since they were last emptied.
    pub(super) upper_caches: WeakList<dyn ReclaimableCache>,
    pub(super) dropped: Arc<DroppedBlocks>,
    pub(super) throttle: Throttle,
    pub(super) reservations: Reservations,
    pub(super) state: Mutex<PoolState, rank::Pool>,
}

impl PoolInner {
    pub(super) fn new(upstream: Arc<dyn Allocator>) -> Self {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            upstream,
            arena_driver: Mutex::new(None),
            thread_caches: Default::default(),
            upper_caches: WeakList::default(),
            dropped: Arc::default(),
            throttle: Throttle::default(),
            reservations: Reservations::default(),
            state: Mutex::new(PoolState::new()),
        }
    }

    #[inline]
    pub(super) fn thread_cache(&self) -> &SpinMutex<ThreadCache, rank::ThreadCache> {
        &self.thread_caches[thread_shard()].0
    }

    /// Holds room under the cap for a caller that has locked `state`.
    pub(super) fn hold_room(&self, state: &mut PoolState, size: usize) -> CapReservation<'_> {
        CapReservation::new(&self.reservations, &self.state, state, size)
    }

    /// Moves the blocks that are cached or were dropped into the free lists.
    pub(super) fn reclaim_blocks(&self) {
        let mut state = self.state.lock();
        // They are taken under the lock, so that no other thread finds the list empty before their
        // blocks have arrived. They are dropped after it, since one may own the last of its device.
        let upper_caches = self.upper_caches.take();
        upper_caches.iter().for_each(|cache| cache.reclaim(&mut |block| state.put(block)));
        for cache in &self.thread_caches {
            cache.0.lock().drain().for_each(|block| state.put(block));
        }
        let dropped = std::mem::take(&mut *self.dropped.lock());
        dropped.into_iter().for_each(|block| state.put(block));
        drop(state);
    }

    /// Returns every chunk and commit that is wholly free. One with work on it reaches the driver
    /// when that has ended.
    pub(super) fn release_all(&self) {
        self.release(|_| true, usize::MAX);
    }

    /// Returns wholly free chunks and commits with no work on them, until `attempts` had some.
    pub(super) fn release_idle(&self, attempts: usize) {
        self.release(|block| block.is_ready_for(None), attempts);
    }

    fn release(&self, usable: impl Fn(&Block) -> bool, attempts: usize) {
        self.reclaim_blocks();
        let mut state = self.state.lock();
        let all_of = |class| Selection { class, below: usize::MAX, keep: 0, attempts };
        let mut chunks = state.take_free_chunks(all_of(Class::Small), &usable).0;
        chunks.extend(state.take_free_chunks(all_of(Class::Large), &usable).0);
        let (commits, arena) = (state.take_free_commits(usable, attempts), state.arena.clone());
        drop(state);
        // Memory whose work proves to have ended reaches the driver before this returns.
        poll_work(chunks.iter().chain(&commits).flat_map(|block| block.pending.iter()));
        chunks.into_iter().for_each(|block| self.upstream.free(block));
        if let Some(arena) = arena {
            commits.into_iter().for_each(|block| arena.release(block));
        }
    }
}
