//! The caching pool.
//!
//! Drivers allocate slowly, and many wait for the device when memory is freed. So the pool takes
//! memory in large *chunks*, cuts [`Block`]s from them, and keeps the blocks that come back. A chunk
//! is one block from the allocator below, and usually a whole *segment*: one allocation of the
//! driver's. Small and large blocks never share a chunk, so a small, long-lived buffer cannot pin a
//! large range. Where the device has virtual memory, large blocks come from an [`arena`] instead:
//! one range of addresses, to which memory is committed as needed, and in which any two neighbours
//! can merge.
//!
//! A block may be freed while queued work still uses it. It carries the *timepoints* of that work,
//! each a position in one stream, and is *unfinished* until they have ended. Its next buffer is
//! ordered behind them, so no choice that the pool makes can cause a race. A bad choice only makes
//! one stream wait for another. The pool therefore gives a stream idle blocks and the stream's own
//! unfinished ones, which need no wait because a stream runs in order.
//!
//! A request goes down these steps until one serves it:
//!
//! 1. The [`thread_cache`] has recently freed blocks of exact sizes, and needs no shared lock.
//! 2. The [`free`] lists give the best fit, and split it. They are part of the pool's [`state`].
//! 3. After such a *miss*, the pool empties all caches into the lists, asks the driver which work
//!    has ended, and looks again. This and the following steps are in [`grow`].
//! 4. The pool grows, unless too much of its free memory is only waiting for other streams. It
//!    first returns free segments too small for the request, and may wait for them to become idle.
//! 5. If the cap or the driver refuses, the pool returns its idle memory and tries again. Then it
//!    takes another stream's unfinished block, and at last it waits for the work on free blocks.
//!
//! One lock guards the state. It is never held while the allocator below or the driver is called.
//! A call's cost does not grow with the number of blocks, chunks or streams, except where it has
//! to wait for the device: only then does it go through all unfinished blocks or active streams.

mod arena;
mod external;
mod free;
mod grow;
mod holes;
mod inner;
mod reservation;
mod state;
mod thread_cache;

use std::fmt;
use std::sync::{Arc, Weak};

use self::inner::PoolInner;
pub(crate) use self::inner::ReclaimableCache;
use self::state::Class;
pub(crate) use self::thread_cache::size_hash;
use super::allocator::{Allocator, Bandwidth, PagePolicy, Request};
use super::block::Block;
use super::driver::DriverAllocator;
use crate::error::{Error, Result};
use crate::sync::{AtomicBool, Ordering};

/// Sizes are rounded up to this, so that no free block is too small to use.
const QUANTUM: usize = 64;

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
    enabled: AtomicBool,
    inner: PoolInner,
}

impl Pool {
    /// An empty pool that grows by segments from `upstream`.
    pub fn new(upstream: Arc<dyn Allocator>) -> Self {
        Self { enabled: AtomicBool::new(true), inner: PoolInner::new(upstream) }
    }

    /// A pool that grows in place if the driver can.
    pub(crate) fn over_driver(driver: Arc<DriverAllocator>) -> Self {
        let pool = Self::new(Arc::clone(&driver) as _);
        pool.inner.state.lock().largest_segment = driver.properties.limits.max_allocation;
        *pool.inner.arena_driver.lock() = Some(driver);
        pool
    }

    /// Registers a cache, which the pool empties before it next grows or is trimmed, and then forgets.
    pub(crate) fn register_cache(&self, cache: Weak<dyn ReclaimableCache>) {
        self.inner.upper_caches.add(cache);
    }

    /// Whether the block is one of this pool's small ones. Only those may wait in a cache above
    /// the pool, since large ones must merge with their neighbours at once.
    #[inline]
    pub(crate) fn is_own_small(&self, block: &Block) -> bool {
        block.owner.pool == self.inner.id && Class::of(block) == Class::Small
    }

    /// The bytes that the pool holds, handed out or not.
    pub fn reserved(&self) -> usize {
        self.inner.state.lock().reserved
    }

    /// Whether large blocks come from one range of addresses. A pool finds out at its first.
    pub fn grows_in_place(&self) -> bool {
        self.inner.state.lock().arena.is_some()
    }

    /// The bound on [`Self::reserved`].
    pub fn cap(&self) -> Option<usize> {
        self.inner.state.lock().cap
    }

    /// Bounds [`Self::reserved`], and trims the pool if it is beyond the bound. Blocks that are in
    /// use stay valid. Requests that bypass the pool do not count.
    pub fn set_cap(&self, cap: Option<usize>) {
        self.inner.state.lock().cap = cap;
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

    /// Puts `evicted` back in the free lists, and then takes the best fit from them.
    fn allocate_uncached(&self, request: &Request, evicted: Option<Block>) -> Result<Block> {
        let mut state = self.inner.state.lock();
        if let Some(block) = evicted {
            state.put(block);
        }
        let found = state.serve(request, |list| list.take_best(request));
        drop(state);
        found.map_or_else(|| self.inner.allocate_after_miss(request), Ok)
    }

    fn free_uncached(&self, block: Block, other: Option<Block>) {
        let mut state = self.inner.state.lock();
        state.put(block);
        if let Some(block) = other {
            state.put(block);
        }
    }
}

impl Allocator for Pool {
    #[inline]
    fn allocate(&self, request: &Request) -> Result<Block> {
        let Some(request) = &self.accept(request)? else {
            return self.inner.upstream.allocate(request);
        };
        if Class::for_size(request.size) == Class::Small {
            let cached = self.inner.thread_cache().lock().take_small(request);
            return cached.map_or_else(|| self.allocate_uncached(request, None), Ok);
        }
        let cached = self.inner.thread_cache().lock().take_large(request);
        cached.or_else(|evicted| {
            let block = self.allocate_uncached(request, evicted)?;
            self.inner.thread_cache().lock().note_large(&block, request);
            Ok(block)
        })
    }

    fn allocate_near(&self, request: &Request, near: u64) -> Result<Block> {
        let Some(request) = &self.accept(request)? else {
            return self.inner.upstream.allocate_near(request, near);
        };
        let mut state = self.inner.state.lock();
        self.inner.thread_cache().lock().drain().for_each(|block| state.put(block));
        let found = state.serve(request, |list| list.take_near(request, near));
        drop(state);
        found.map_or_else(|| self.inner.allocate_after_miss(request), Ok)
    }

    /// Takes back any part of one of its blocks. Other blocks go to the allocator below.
    #[inline]
    fn free(&self, block: Block) {
        if block.owner.pool != self.inner.id {
            return self.inner.upstream.free(block);
        }
        if Class::of(&block) == Class::Small {
            let evicted = self.inner.thread_cache().lock().put_small(block);
            if let Some(block) = evicted {
                self.free_uncached(block, None);
            }
        } else {
            let surplus = self.inner.thread_cache().lock().put_large(block);
            if let Some((block, other)) = surplus {
                self.free_uncached(block, other);
            }
        }
        // This is checked last, so that a pool that is just being turned off does not keep the block.
        if !self.is_enabled() {
            self.inner.release_all();
        }
    }

    /// Returns every segment and commit on which no block is in use, without blocking: memory
    /// that queued work still uses reaches the driver when that work has ended.
    fn trim(&self) {
        self.inner.release_all();
        let mut state = self.inner.state.lock();
        state.peak_in_use = state.in_use();
        drop(state);
        self.inner.upstream.trim();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.inner.release_all();
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.inner.state.lock();
        let (reserved, cap) = (state.reserved, state.cap);
        drop(state);
        f.debug_struct("Pool")
            .field("reserved", &reserved)
            .field("cap", &cap)
            .finish_non_exhaustive()
    }
}
