//! The parts of a pool, and the two ways in which free memory moves down through them: from the
//! caches to the free lists, and from there to the allocator below.

use std::sync::Arc;

use super::state::PoolState;
use super::thread_cache::ThreadCache;
use crate::alloc::allocator::Allocator;
use crate::alloc::block::Block;
use crate::alloc::driver::DriverAllocator;
use crate::sync::{Mutex, Ordering, Padded, SHARDS, SpinMutex, WeakList, rank, thread_shard};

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
    pub(super) upper_caches: WeakList<dyn ReclaimableCache>,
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
            state: Mutex::new(PoolState::new()),
        }
    }

    #[inline]
    pub(super) fn thread_cache(&self) -> &SpinMutex<ThreadCache, rank::ThreadCache> {
        &self.thread_caches[thread_shard()].0
    }

    /// Moves the blocks that are cached or were dropped into the free lists.
    pub(super) fn reclaim_blocks(&self) {
        let upper_caches = self.upper_caches.alive();
        let mut state = self.state.lock();
        upper_caches.iter().for_each(|cache| cache.reclaim(&mut |block| state.put(block)));
        for cache in &self.thread_caches {
            cache.0.lock().drain().for_each(|block| state.put(block));
        }
        state.recover_dropped(self.id);
    }

    /// Returns the chunks and commits that are wholly free and `usable`.
    pub(super) fn release(&self, usable: impl Fn(&Block) -> bool) {
        self.reclaim_blocks();
        let mut state = self.state.lock();
        let (chunks, commits) =
            (state.take_free_chunks(0, &usable), state.take_free_commits(usable));
        let arena = state.arena.clone();
        drop(state);
        chunks.into_iter().for_each(|block| self.upstream.free(block));
        if let Some(arena) = arena {
            commits.into_iter().for_each(|block| arena.release(block));
        }
    }
}
