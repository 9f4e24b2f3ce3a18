//! Where allocations come from and go back to.

use std::sync::{Arc, Weak};

use super::allocation::Recorder;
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
    /// Present for a stream that records a graph, whose buffers may become temporaries.
    pub(crate) recorder: Option<Weak<dyn Recorder>>,
}

impl MemorySource {
    pub(crate) fn new(
        device: &DeviceHandle,
        kind: MemoryKind,
        allocator: Arc<dyn Allocator>,
    ) -> Self {
        let live = Arc::clone(device.heaps().live(kind));
        let (allocator, device) = (Some(allocator), device.clone());
        Self { kind, allocator, live, device, reuse_cache: None, recorder: None }
    }

    /// The same source, for the buffers that `recorder` may make temporaries of.
    pub(crate) fn recorded_by(self, recorder: Option<&Arc<dyn Recorder>>) -> Self {
        Self { recorder: recorder.map(Arc::downgrade), ..self }
    }

    /// The device's present allocator of that kind.
    pub(crate) fn of_device(device: &DeviceHandle, kind: MemoryKind) -> Result<Arc<Self>> {
        Ok(Arc::new(Self::new(device, kind, device.heaps().allocator(kind)?)))
    }

    /// The aligned runs of bytes within which uses of this memory are ordered.
    #[inline(always)]
    pub(crate) fn granule(&self) -> usize {
        match self.kind {
            MemoryKind::Device => self.device.constraints().granule,
            MemoryKind::Managed | MemoryKind::Registered => {
                self.device.constraints().mapped_granule
            }
            _ => 1,
        }
    }

    /// For memory that no allocator gave.
    pub(crate) fn external(device: &DeviceHandle, kind: MemoryKind) -> Arc<Self> {
        let live = Arc::clone(&device.heaps().external[kind as usize]);
        let device = device.clone();
        Arc::new(Self { kind, allocator: None, live, device, reuse_cache: None, recorder: None })
    }
}
