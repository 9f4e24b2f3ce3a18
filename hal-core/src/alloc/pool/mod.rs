//! The caching pool.
//!
//! A request looks in its thread's [`cache`], then in the [`free`] lists, and only then makes the
//! pool [`grow`]: in an [`arena`] where the device has virtual memory, otherwise by segments.

mod arena;
mod cache;
mod free;
mod grow;
mod state;

use std::fmt;
use std::sync::{Arc, Weak};

use self::cache::ThreadCache;
pub(crate) use self::cache::size_hash;
use self::state::{Class, PoolState};
use super::allocator::{Allocator, Bandwidth, PagePolicy, Request};
use super::block::Block;
use super::driver::{DriverAllocator, poll_work};
use crate::error::{Error, Result};
use crate::sync::{
    AtomicBool, Mutex, Ordering, Padded, SHARDS, SpinMutex, WeakList, rank, thread_shard,
};

/// Sizes are rounded up to this, so that no free block is too small to use.
const QUANTUM: usize = 64;

/// A cache above a pool, of blocks that the pool takes for used.
pub(crate) trait ReclaimableCache: Send + Sync {
    /// Hands them all to `take`. It is called under the pool's lock.
    fn reclaim(&self, take: &mut dyn FnMut(Block));
}

/// An allocator that keeps what it takes from another, and splits and merges it.
///
/// A stream gets its own freed blocks again at once, and another stream's when their work has
/// ended. It gets an unfinished one, and so waits for that stream, only when memory is short.
///
/// ```
/// use std::sync::Arc;
/// use hal_core::backend::HeapAllocator;
/// use hal_core::{Allocator, MemoryKind, Pool, Request};
///
/// let pool = Pool::new(Arc::new(HeapAllocator::new(MemoryKind::Pageable)));
/// let block = pool.allocate(&Request::new(1000))?;
/// let address = block.address();
/// pool.free(block);
/// let again = pool.allocate(&Request::new(1000))?;
/// assert_eq!(again.address(), address);
/// pool.free(again);
/// pool.trim();
/// assert_eq!(pool.reserved(), 0);
/// # Ok::<(), hal_core::Error>(())
/// ```
pub struct Pool {
    /// Marks this pool's blocks. Never 0.
    id: u64,
    upstream: Arc<dyn Allocator>,
    enabled: AtomicBool,
    /// The driver to ask for an arena, until that has been tried.
    unreserved: Mutex<Option<Arc<DriverAllocator>>, rank::ArenaSetup>,
    caches: [Padded<SpinMutex<ThreadCache, rank::ThreadCache>>; SHARDS],
    upper_caches: WeakList<dyn ReclaimableCache>,
    state: Mutex<PoolState, rank::Pool>,
}

impl Pool {
    /// An empty pool that grows by segments from `upstream`.
    pub fn new(upstream: Arc<dyn Allocator>) -> Self {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            upstream,
            enabled: AtomicBool::new(true),
            unreserved: Mutex::new(None),
            caches: Default::default(),
            upper_caches: WeakList::default(),
            state: Mutex::new(PoolState::new()),
        }
    }

    /// A pool that grows in place if the driver can.
    pub(crate) fn over_driver(driver: Arc<DriverAllocator>) -> Self {
        let pool = Self::new(Arc::clone(&driver) as _);
        pool.state.lock().largest_segment = driver.properties.limits.max_allocation;
        *pool.unreserved.lock() = Some(driver);
        pool
    }

    /// Has `cache` emptied before the pool grows or is trimmed.
    pub(crate) fn watch(&self, cache: Weak<dyn ReclaimableCache>) {
        self.upper_caches.add(cache);
    }

    /// Whether a cache may keep the block while the pool is on. Large ones must merge at once.
    #[inline]
    pub(crate) fn is_own_small(&self, block: &Block) -> bool {
        block.owner.pool == self.id && Class::of(block) == Class::Small
    }

    /// The bytes that the pool holds, handed out or not.
    pub fn reserved(&self) -> usize {
        self.state.lock().reserved
    }

    /// Whether large blocks come from one range of addresses. A pool finds out at its first.
    pub fn grows_in_place(&self) -> bool {
        self.state.lock().arena.is_some()
    }

    /// The bound on [`Self::reserved`].
    pub fn cap(&self) -> Option<usize> {
        self.state.lock().cap
    }

    /// Bounds [`Self::reserved`], and trims the pool if it is beyond the bound. Blocks that are in
    /// use stay valid. Requests that bypass the pool do not count.
    pub fn set_cap(&self, cap: Option<usize>) {
        self.state.lock().cap = cap;
        if cap.is_some_and(|cap| self.reserved() > cap) {
            self.trim();
        }
    }

    /// Whether the pool is on.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.enabled.load(Ordering::Relaxed)
    }

    /// Turns the pool on or off. While it is off, every request goes to the allocator below, and
    /// the pool returns its memory as the blocks from before come back.
    pub fn set_enabled(&self, enabled: bool) {
        self.enabled.store(enabled, Ordering::Relaxed);
        if !enabled {
            self.trim();
        }
    }

    /// The request as the pool serves it, or `None` if it bypasses the pool.
    #[inline]
    fn accept(&self, request: &Request) -> Result<Option<Request>> {
        if request.pages != PagePolicy::Any
            || request.bandwidth != Bandwidth::Any
            || !self.is_enabled()
        {
            return Ok(None);
        }
        if !request.align.is_power_of_two() {
            return Err(Error::invalid(format!("alignment {} is no power of two", request.align)));
        }
        if request.size > isize::MAX as usize {
            return Err(Error::out_of_memory(request.size));
        }
        Ok(Some(request.with_size(request.size.max(1).next_multiple_of(QUANTUM))))
    }

    #[inline]
    fn cache(&self) -> &SpinMutex<ThreadCache, rank::ThreadCache> {
        &self.caches[thread_shard()].0
    }

    /// Takes the best fit, once `stale` is back in the lists.
    fn allocate_uncached(&self, request: &Request, stale: Option<Block>) -> Result<Block> {
        let mut state = self.state.lock();
        if let Some(block) = stale {
            state.put(block);
        }
        let found = state.serve(request, |list| list.take_best(request));
        drop(state);
        found.map_or_else(|| self.allocate_after_miss(request), Ok)
    }

    fn free_uncached(&self, block: Block, other: Option<Block>) {
        let mut state = self.state.lock();
        state.put(block);
        if let Some(block) = other {
            state.put(block);
        }
    }

    /// Brings every free block into the lists.
    fn gather(&self) {
        let upper_caches = self.upper_caches.alive();
        let mut state = self.state.lock();
        upper_caches.iter().for_each(|cache| cache.reclaim(&mut |block| state.put(block)));
        for cache in &self.caches {
            cache.0.lock().drain().for_each(|block| state.put(block));
        }
        state.recover_dropped(self.id);
    }

    /// Returns the segments and commits that are wholly free and `usable`.
    fn release(&self, usable: impl Fn(&Block) -> bool) {
        self.gather();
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

impl Allocator for Pool {
    #[inline]
    fn allocate(&self, request: &Request) -> Result<Block> {
        let Some(request) = &self.accept(request)? else { return self.upstream.allocate(request) };
        if Class::for_size(request.size) == Class::Small {
            let cached = self.cache().lock().take_small(request);
            return cached.map_or_else(|| self.allocate_uncached(request, None), Ok);
        }
        let cached = self.cache().lock().take_large(request);
        cached.or_else(|stale| {
            let block = self.allocate_uncached(request, stale)?;
            self.cache().lock().note_large(&block, request);
            Ok(block)
        })
    }

    fn allocate_near(&self, request: &Request, near: u64) -> Result<Block> {
        let Some(request) = &self.accept(request)? else {
            return self.upstream.allocate_near(request, near);
        };
        let mut state = self.state.lock();
        self.cache().lock().drain().for_each(|block| state.put(block));
        let found = state.serve(request, |list| list.take_near(request, near));
        drop(state);
        found.map_or_else(|| self.allocate_after_miss(request), Ok)
    }

    /// Takes back any part of one of its blocks. Other blocks go to the allocator below.
    #[inline]
    fn free(&self, block: Block) {
        if block.owner.pool != self.id {
            return self.upstream.free(block);
        }
        if Class::of(&block) == Class::Small {
            let evicted = self.cache().lock().put_small(block);
            if let Some(block) = evicted {
                self.free_uncached(block, None);
            }
        } else {
            let surplus = self.cache().lock().put_large(block);
            if let Some((block, other)) = surplus {
                self.free_uncached(block, other);
            }
        }
        // Asked last, so that the block is not stranded if the pool is being turned off just now.
        if !self.is_enabled() {
            self.release(|_| true);
        }
    }

    /// Returns every segment and commit on which no block is in use, without blocking: memory
    /// that queued work still uses reaches the driver when that work has ended.
    fn trim(&self) {
        self.gather();
        let work = self.state.lock().work();
        poll_work(&work);
        self.release(|_| true);
        let mut state = self.state.lock();
        state.peak_in_use = state.in_use();
        drop(state);
        self.upstream.trim();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.release(|_| true);
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.lock();
        let (reserved, cap) = (state.reserved, state.cap);
        drop(state);
        f.debug_struct("Pool")
            .field("reserved", &reserved)
            .field("cap", &cap)
            .finish_non_exhaustive()
    }
}
