//! Changing and trimming the allocators that buffers come from.

use std::sync::Arc;

use crate::alloc::{Allocator, DriverAllocator};
use crate::error::Result;
use crate::native::MemoryKind;
use crate::resource::{ALLOCATED_KINDS, DeviceHandle};
use crate::schedule::Deadline;

/// Wraps a backend's further allocator so that its segments count as the device's.
///
/// # Safety
/// The segments of `native` work on the device as its own of that kind do.
pub(crate) unsafe fn adopt(
    device: &DeviceHandle,
    kind: MemoryKind,
    native: Arc<dyn Allocator>,
) -> Result<Arc<dyn Allocator>> {
    let driver = DriverAllocator::clone(device.heaps().driver(kind)?);
    Ok(Arc::new(DriverAllocator { native, ..driver }))
}

pub(crate) fn trim(device: &DeviceHandle) {
    if device.state().is_inherited() {
        return;
    }
    let mut allocators = Vec::new();
    for stream in device.0.streams.alive() {
        let staging = std::mem::take(&mut *stream.staging.lock());
        drop(staging);
        let source = stream.reuse_cache.current_source();
        allocators.extend(source.and_then(|source| source.allocator.clone()));
    }
    // From the top of each stack down, so that what one releases the next can release too.
    allocators.extend(device.heaps().allocators());
    allocators.iter().for_each(|allocator| allocator.trim());
    device.state().finish_releases(Deadline::Never);
    ALLOCATED_KINDS.into_iter().for_each(|kind| device.heaps().trace(kind));
}
