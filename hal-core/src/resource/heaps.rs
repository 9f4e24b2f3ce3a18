//! A device's allocators and statistics, for each kind of memory.

use std::sync::Arc;

use crate::alloc::{
    Allocator, DriverAllocator, HeapAllocator, LiveStats, Pool, Reservation, ReservedStats,
    trace_path_from_env,
};
use crate::backend::Device;
use crate::error::{Error, Result};
use crate::native::MemoryKind;
use crate::schedule::{DeviceId, DeviceState};
use crate::sync::{AtomicU64, Mutex, Ordering, WeakList, rank};
use crate::trace::Trace;

/// An allocator that is set on a stream or on the device, for as long as something draws from it
/// that way. The user may keep the allocator itself for longer.
pub(super) struct AllocatorUse(pub(super) Arc<dyn Allocator>);

/// One kind of memory that a device allocates.
struct Heap {
    driver: Arc<DriverAllocator>,
    pool: Arc<Pool>,
    custom: Mutex<Option<Arc<AllocatorUse>>, rank::Handle>,
}

pub(crate) const ALLOCATED_KINDS: [MemoryKind; 3] =
    [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed];
pub(crate) const ALL_KINDS: [MemoryKind; 5] = {
    let [device, pinned, managed] = ALLOCATED_KINDS;
    [device, pinned, managed, MemoryKind::Registered, MemoryKind::Pageable]
};

/// A device's allocators and accounts, indexed by kind.
pub(crate) struct DeviceHeaps {
    heaps: Vec<Heap>,
    pub(crate) workspace: Arc<Pool>,
    pub(crate) live: [Arc<LiveStats>; ALL_KINDS.len()],
    /// External memory is listed for pointer queries, but is not ours to count.
    pub(crate) external: [Arc<LiveStats>; ALL_KINDS.len()],
    /// The allocators that streams draw from in place of the pool.
    stream_allocators: WeakList<AllocatorUse>,
    /// Raised when an allocator changes, so that streams look again.
    generation: AtomicU64,
    trace: Option<(&'static Trace, DeviceId)>,
}

impl DeviceHeaps {
    pub(crate) fn new(native: &Arc<dyn Device>, device_state: &Arc<DeviceState>) -> Result<Self> {
        let properties = Arc::new(native.properties().clone());
        let heap = |kind| {
            let (device, device_state) = (Arc::clone(native), Arc::clone(device_state));
            let native: Arc<dyn Allocator> = match native.allocator(kind) {
                Some(allocator) => allocator,
                None if kind != MemoryKind::Device => Arc::new(HeapAllocator::new(kind)),
                None => return Err(Error::invalid("the backend has no device allocator")),
            };
            let driver = Arc::new(DriverAllocator {
                native,
                properties: Arc::clone(&properties),
                reserve_addresses: Arc::new(move || reserve_addresses(&*device, kind)),
                device_state,
                reserved: Arc::default(),
                returns: Arc::default(),
            });
            let pool = Arc::new(Pool::over_driver(Arc::clone(&driver)));
            Ok(Heap { driver, pool, custom: Mutex::default() })
        };
        let heaps: Vec<_> = ALLOCATED_KINDS.into_iter().map(heap).collect::<Result<_>>()?;
        let live = ALL_KINDS.map(|_| LiveStats::new());
        if let Some(path) = trace_path_from_env() {
            let started = live[MemoryKind::Device as usize].add_recorder(&path);
            started.map_err(|error| error.context("HAL_ALLOC_TRACE"))?;
        }
        let driver = Arc::clone(&heaps[MemoryKind::Device as usize].driver);
        Ok(Self {
            heaps,
            workspace: Arc::new(Pool::over_driver(driver)),
            live,
            external: ALL_KINDS.map(|_| LiveStats::new()),
            stream_allocators: WeakList::default(),
            generation: AtomicU64::new(0),
            trace: device_state.trace.map(|trace| (trace, device_state.id)),
        })
    }

    /// Trims the device's own pools, apart from `failed`. Says whether that freed anything.
    #[cold]
    pub(crate) fn trim_others(&self, failed: &Arc<dyn Allocator>) -> bool {
        let pools = self.heaps.iter().map(|heap| &heap.pool).chain([&self.workspace]);
        let others =
            pools.filter(|pool| !std::ptr::addr_eq(Arc::as_ptr(pool), Arc::as_ptr(failed)));
        let freed = |pool: &Arc<Pool>| {
            let before = pool.reserved();
            pool.trim();
            before.saturating_sub(pool.reserved())
        };
        others.map(freed).sum::<usize>() > 0
    }

    /// Waits for memory that is on its way back to the driver. Says whether there was any.
    pub(crate) fn await_returns(&self, kind: MemoryKind) -> bool {
        self.heap(kind).is_ok_and(|heap| heap.driver.returns.wait_after_refusal())
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn device_pool(&self) -> &Arc<Pool> {
        &self.heaps[MemoryKind::Device as usize].pool
    }

    pub(crate) fn live(&self, kind: MemoryKind) -> &Arc<LiveStats> {
        &self.live[kind as usize]
    }

    /// What is held from the driver, for a kind that is allocated.
    pub(crate) fn reserved(&self, kind: MemoryKind) -> Option<&ReservedStats> {
        self.heaps.get(kind as usize).map(|heap| &*heap.driver.reserved)
    }

    /// The allocator that new buffers of this kind come from.
    pub(crate) fn allocator(&self, kind: MemoryKind) -> Result<Arc<dyn Allocator>> {
        let heap = self.heap(kind)?;
        let custom = heap.custom.lock().as_ref().map(|custom| Arc::clone(&custom.0));
        Ok(custom.unwrap_or_else(|| Arc::clone(&heap.pool) as _))
    }

    /// The allocator that is set for device memory, if any.
    pub(super) fn custom_device_allocator(&self) -> Option<Arc<AllocatorUse>> {
        self.heaps[MemoryKind::Device as usize].custom.lock().clone()
    }

    /// Lists an allocator among [`Self::stream_allocators`], until the result is dropped.
    pub(super) fn start_using(&self, allocator: Arc<dyn Allocator>) -> Arc<AllocatorUse> {
        let used = Arc::new(AllocatorUse(allocator));
        self.stream_allocators.add(Arc::downgrade(&used));
        used
    }

    /// The allocators that streams may draw from other than the pool, newest first.
    pub(crate) fn stream_allocators(&self) -> Vec<Arc<dyn Allocator>> {
        let used = self.stream_allocators.alive();
        used.iter().rev().map(|used| Arc::clone(&used.0)).collect()
    }

    pub(crate) fn set_allocator(
        &self,
        kind: MemoryKind,
        allocator: Option<Arc<dyn Allocator>>,
    ) -> Result<()> {
        let allocator = allocator.map(|allocator| match kind {
            MemoryKind::Device => self.start_using(allocator),
            _ => Arc::new(AllocatorUse(allocator)),
        });
        let previous = std::mem::replace(&mut *self.heap(kind)?.custom.lock(), allocator);
        self.generation.fetch_add(1, Ordering::Release);
        drop(previous);
        Ok(())
    }

    pub(crate) fn pool(&self, kind: MemoryKind) -> Result<&Arc<Pool>> {
        Ok(&self.heap(kind)?.pool)
    }

    pub(crate) fn driver(&self, kind: MemoryKind) -> Result<&Arc<DriverAllocator>> {
        Ok(&self.heap(kind)?.driver)
    }

    /// The device's allocators, each before the pool that it may be stacked on.
    pub(crate) fn allocators(&self) -> Vec<Arc<dyn Allocator>> {
        let mut allocators = Vec::new();
        for heap in &self.heaps {
            allocators.extend(heap.custom.lock().as_ref().map(|custom| Arc::clone(&custom.0)));
            allocators.push(Arc::clone(&heap.pool) as _);
        }
        allocators.push(Arc::clone(&self.workspace) as _);
        allocators
    }

    /// Adds the present figures to the trace, if one is being written.
    #[inline]
    pub(crate) fn trace(&self, kind: MemoryKind) {
        if let Some((trace, device)) = self.trace {
            self.write_counters(trace, device, kind);
        }
    }

    #[cold]
    fn write_counters(&self, trace: &Trace, device: DeviceId, kind: MemoryKind) {
        if let Some(reserved) = self.reserved(kind) {
            let (live, _) = self.live[kind as usize].live_and_peak();
            trace.memory(device.0, &format!("{kind:?} memory"), live, reserved.stats().reserved);
        }
    }

    fn heap(&self, kind: MemoryKind) -> Result<&Heap> {
        let heap = self.heaps.get(kind as usize);
        heap.ok_or_else(|| Error::invalid(format!("{kind:?} memory is wrapped, not allocated")))
    }
}

/// Addresses for all of the device's memory, and half as many again for gaps.
fn reserve_addresses(device: &dyn Device, kind: MemoryKind) -> Result<Reservation> {
    const GIB: u64 = 1 << 30;
    let total = device.memory().total.unwrap_or(32 * GIB).min(1024 * GIB);
    let size = usize::try_from((total + total / 2).next_multiple_of(GIB));
    device.reserve(kind, size.unwrap_or(GIB as usize))
}
