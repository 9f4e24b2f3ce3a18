//! A stream's source of device memory, and the small allocations that it has dropped last.
//!
//! A cached allocation keeps its block, its hazard tracker and its place on the heap, so a size
//! that comes again costs little more than its entry in the statistics.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use triomphe::UniqueArc;

use super::allocation::Allocation;
use super::device::DeviceHandle;
use super::heaps::AllocatorUse;
use super::memory_source::MemorySource;
use crate::alloc::{Block, ReclaimableCache, size_hash};
use crate::error::Result;
use crate::native::MemoryKind;
use crate::schedule::StreamId;
use crate::sync::{SpinMutex, rank};
use crate::visits;

const SLOTS: usize = 16;

pub(crate) type CachedAllocation = UniqueArc<Allocation>;

#[repr(align(128))]
pub(crate) struct ReuseCache {
    /// The stream's identity, which changes when it is renewed.
    stream: AtomicU64,
    /// Nothing is dropped under this lock, since that can call a user's allocator.
    state: SpinMutex<CacheState, rank::ReuseCache>,
}

#[derive(Default)]
struct CacheState {
    /// It refers back to this cache, so the stream clears it when dropped.
    source: Option<Arc<MemorySource>>,
    /// The device's generation that it follows, or `None` if the stream has its own allocator.
    generation: Option<u64>,
    /// From that source, by a hash of their size. The stream can use each without a wait.
    cached: [Option<CachedAllocation>; SLOTS],
    /// Whether the pool knows that there may be something to reclaim here.
    is_registered: bool,
    /// Has the device trim the source's allocator, if that is not the pool.
    _custom: Option<Arc<AllocatorUse>>,
}

impl CacheState {
    fn of(
        source: Option<Arc<MemorySource>>,
        generation: Option<u64>,
        _custom: Option<Arc<AllocatorUse>>,
    ) -> Self {
        Self { source, generation, cached: Default::default(), is_registered: false, _custom }
    }

    fn has_own_allocator(&self) -> bool {
        self.source.is_some() && self.generation.is_none()
    }

    #[inline]
    fn source_in(&self, generation: u64) -> Option<&Arc<MemorySource>> {
        self.source.as_ref().filter(|_| self.generation.is_none_or(|seen| seen == generation))
    }

    #[inline]
    fn slot(&mut self, size: usize) -> &mut Option<CachedAllocation> {
        &mut self.cached[size_hash(size, SLOTS)]
    }
}

/// Where a new buffer comes from.
pub(crate) enum Lookup {
    /// An allocation of the right size, which does not count as live yet.
    Hit(CachedAllocation),
    /// The source to ask for a new one.
    Miss(Arc<MemorySource>),
}

impl ReuseCache {
    pub(crate) fn new(stream: StreamId) -> Arc<Self> {
        Arc::new(Self { stream: stream.0.into(), state: SpinMutex::default() })
    }

    fn stream(&self) -> StreamId {
        StreamId(self.stream.load(Ordering::Relaxed))
    }

    /// Empties the cache, whose allocations the renewed stream could not use without a wait.
    pub(crate) fn renew(&self, stream: StreamId) {
        self.stream.store(stream.0, Ordering::Relaxed);
        let _cached = std::mem::take(&mut self.state.lock().cached);
    }

    /// Takes an allocation of this size out of the cache, if there is one.
    #[inline]
    pub(crate) fn find(
        self: &Arc<Self>,
        device: &DeviceHandle,
        size: usize,
        align: usize,
    ) -> Result<Lookup> {
        let generation = device.heaps().generation();
        let mut state = self.state.lock();
        if state.generation == Some(generation)
            && align <= device.limits().alignment
            && let Some(allocation) = state.slot(size).take_if(|allocation| allocation.size == size)
        {
            drop(state);
            return Ok(Lookup::Hit(allocation));
        }
        let source = state.source_in(generation).cloned();
        drop(state);
        source.map_or_else(|| self.switch_source(device, generation), Ok).map(Lookup::Miss)
    }

    pub(crate) fn source(self: &Arc<Self>, device: &DeviceHandle) -> Result<Arc<MemorySource>> {
        let generation = device.heaps().generation();
        let source = self.state.lock().source_in(generation).cloned();
        source.map_or_else(|| self.switch_source(device, generation), Ok)
    }

    /// Changes to the allocator that the device has now.
    #[cold]
    fn switch_source(
        self: &Arc<Self>,
        device: &DeviceHandle,
        generation: u64,
    ) -> Result<Arc<MemorySource>> {
        let custom = device.heaps().custom_device_allocator();
        let pool = Arc::clone(device.heaps().device_pool()) as _;
        let allocator = custom.as_ref().map_or(pool, |custom| Arc::clone(&custom.0));
        let is_default =
            std::ptr::addr_eq(Arc::as_ptr(&allocator), Arc::as_ptr(device.heaps().device_pool()));
        let source = Arc::new(MemorySource {
            reuse_cache: is_default.then(|| Arc::clone(self)),
            ..MemorySource::new(device, MemoryKind::Device, allocator)
        });
        let mut other = CacheState::of(Some(Arc::clone(&source)), Some(generation), custom);
        let mut state = self.state.lock();
        // Another thread may have given the stream an allocator meanwhile.
        if !state.has_own_allocator() {
            std::mem::swap(&mut *state, &mut other);
        }
        drop(state);
        Ok(source)
    }

    /// Gives the stream an allocator of its own, or none, and empties the cache.
    pub(crate) fn reset(&self, own: Option<Arc<MemorySource>>) {
        let custom = own
            .as_ref()
            .and_then(|own| Some(own.device.heaps().start_using(own.allocator.clone()?)));
        let _old = std::mem::replace(&mut *self.state.lock(), CacheState::of(own, None, custom));
    }

    /// The source, even if the device has changed its allocator since.
    pub(crate) fn current_source(&self) -> Option<Arc<MemorySource>> {
        self.state.lock().source.clone()
    }

    /// The source, if the stream has an allocator of its own.
    pub(crate) fn own_source(&self) -> Option<Arc<MemorySource>> {
        let state = self.state.lock();
        state.has_own_allocator().then(|| state.source.clone()).flatten()
    }

    /// Keeps an allocation without views in its stream's cache, or frees it.
    pub(crate) fn offer(mut allocation: CachedAllocation) {
        allocation.leave_stats();
        let Allocation { own_tracker, block: Some(block), size, is_plain: true, source, .. } =
            &mut *allocation
        else {
            return;
        };
        let Some(reuse_cache) = &source.reuse_cache else { return };
        let pool = source.device.heaps().device_pool();
        if !pool.is_own_small(block)
            || !own_tracker.get_mut().restart().are_behind(Some(reuse_cache.stream()))
        {
            return;
        }
        source.device.heaps().trace(source.kind);
        let (reuse_cache, size) = (Arc::clone(reuse_cache), *size);
        let mut state = reuse_cache.state.lock();
        let is_current = state.source.as_ref().is_some_and(|own| Arc::ptr_eq(own, source));
        if is_current && !state.is_registered {
            state.is_registered = true;
            pool.register_cache(Arc::downgrade(source) as _);
        }
        // This is asked last and under the lock, which a pool that is being turned off takes next.
        let is_wanted = is_current && pool.is_enabled();
        let _surplus =
            if is_wanted { state.slot(size).replace(allocation) } else { Some(allocation) };
        drop(state);
    }
}

impl ReclaimableCache for MemorySource {
    fn reclaim(&self, take: &mut dyn FnMut(Block)) {
        let Some(reuse_cache) = &self.reuse_cache else { return };
        visits::count(1);
        let mut state = reuse_cache.state.lock();
        state.is_registered = false;
        let cached = std::mem::take(&mut state.cached);
        drop(state);
        cached
            .into_iter()
            .flatten()
            .filter_map(|mut allocation| allocation.take_block())
            .for_each(take);
    }
}
