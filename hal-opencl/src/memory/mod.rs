//! Segments: buffer objects, pinned host memory and shared virtual memory.

mod allocators;
mod buffer;
mod svm;

pub(crate) use allocators::{Capacity, DeviceAllocator, PinnedAllocator};
pub(crate) use buffer::{Memory, Region, Window};
pub(crate) use svm::SvmAllocator;
