//! Host memory of every kind.

use std::any::Any;
use std::ptr::NonNull;

use hal_core::backend::Span;
use hal_core::{Error, MemoryKind, Result, Segment};

cfg_if::cfg_if! {
    if #[cfg(target_os = "linux")] {
        mod linux;
        use linux as platform;
    } else {
        mod portable;
        use portable as platform;
    }
}

pub(crate) use platform::{
    CAN_RESERVE, allocator, capacity, has_huge_pages, reserve, system_memory,
};

/// A segment that the host and kernels reach at the same address.
///
/// # Safety
/// The bytes are valid, and the segment's alone until it drops `owner`.
pub(crate) unsafe fn segment(
    kind: MemoryKind,
    start: NonNull<u8>,
    size: usize,
    owner: impl Any + Send + Sync,
) -> Segment {
    let address = start.as_ptr().expose_provenance() as u64;
    // SAFETY: the caller's promise, and on this device a kernel's address is the host's.
    unsafe { Segment::new(kind, size, owner).with_host_ptr(start).with_device_address(address) }
}

pub(crate) fn bytes(span: Span) -> Result<*mut [u8]> {
    let start = span.host_ptr().ok_or_else(|| Error::invalid("the memory is not the host's"))?;
    Ok(std::ptr::slice_from_raw_parts_mut(start, span.size()))
}
