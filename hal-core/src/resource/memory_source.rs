//! Where allocations come from and go back to.

use std::sync::Arc;

use super::device::DeviceHandle;
use super::reuse_cache::ReuseCache;
use crate::alloc::{Allocator, LiveStats};
use crate::error::Result;
use crate::native::MemoryKind;

/// An allocator, with the device that it serves and the statistics that count its buffers. Each
/// stream has its own, so that threads on different streams share no reference count.
#[repr(align(128))]
pub(crate) struct MemorySource {
    pub(crate) kind: MemoryKind,
    /// `None` for external memory.
    pub(crate) allocator: Option<Arc<dyn Allocator>>,
    pub(crate) live: Arc<LiveStats>,
    pub(crate) device: DeviceHandle,
    /// Present for a stream that draws from the default pool. Other allocators see every request.
    pub(super) reuse_cache: Option<Arc<ReuseCache>>,
}

impl MemorySource {
    pub(crate) fn new(
        device: &DeviceHandle,
        kind: MemoryKind,
        allocator: Arc<dyn Allocator>,
    ) -> Self {
        let live = Arc::clone(device.heaps().live(kind));
        Self { kind, allocator: Some(allocator), live, device: device.clone(), reuse_cache: None }
    }

    /// The device's present allocator of that kind.
    pub(crate) fn of_device(device: &DeviceHandle, kind: MemoryKind) -> Result<Arc<Self>> {
        Ok(Arc::new(Self::new(device, kind, device.heaps().allocator(kind)?)))
    }

    /// For memory that no allocator gave.
    pub(crate) fn external(device: &DeviceHandle, kind: MemoryKind) -> Arc<Self> {
        let live = Arc::clone(&device.heaps().external[kind as usize]);
        Arc::new(Self { kind, allocator: None, live, device: device.clone(), reuse_cache: None })
    }
}
