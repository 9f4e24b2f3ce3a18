//! Changing and trimming the allocators that buffers come from.

use std::sync::Arc;

use crate::alloc::{Allocator, DriverAllocator};
use crate::error::Result;
use crate::native::MemoryKind;
use crate::resource::{ALLOCATED_KINDS, DeviceHandle};
use crate::schedule::Deadline;
use crate::visits;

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

/// Frees the unused part of each stream's staging chunk. Says whether there was any.
pub(super) fn release_staging(device: &DeviceHandle) -> bool {
    let streams = device.0.staging_streams.take();
    for stream in &streams {
        visits::count(1);
        let mut staging = stream.staging.lock();
        staging.is_listed = false;
        // A chunk may go back to the user's allocator, and so is dropped after the lock.
        let _unused = staging.unused.take();
        drop(staging);
    }
    !streams.is_empty()
}

pub(crate) fn trim(device: &DeviceHandle) {
    if device.state().is_inherited() {
        return;
    }
    device.0.fallback_hosts.all().iter().for_each(trim);
    release_staging(device);
    let mut allocators = device.heaps().stream_allocators();
    // From the top of each stack down, so that what one releases the next can release too.
    allocators.extend(device.heaps().allocators());
    allocators.iter().for_each(|allocator| allocator.trim());
    device.state().finish_releases(Deadline::Never);
    ALLOCATED_KINDS.into_iter().for_each(|kind| device.heaps().trace(kind));
}
