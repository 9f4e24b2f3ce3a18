//! The options of an allocation.

use std::sync::Arc;

use super::allocator::{Bandwidth, PagePolicy};
use crate::native::MemoryKind;

/// How to allocate a buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocOptions {
    /// `Device`, `Pinned` or `Managed`.
    pub kind: MemoryKind,
    /// The name in errors and in the list of live buffers.
    pub label: Option<Arc<str>>,
    /// An alignment in bytes beyond the device's: a power of two up to 2 MiB.
    pub align: Option<usize>,
    /// An [address](crate::Buffer::address) to be close to, if possible.
    pub near: Option<u64>,
    /// The size of pages.
    pub pages: PagePolicy,
    /// The speed of memory.
    pub bandwidth: Bandwidth,
}

impl AllocOptions {
    /// Device memory with no other option set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the kind of memory.
    pub fn kind(self, kind: MemoryKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the label.
    pub fn label(self, label: impl Into<Arc<str>>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Sets the alignment.
    pub fn align(self, align: usize) -> Self {
        Self { align: Some(align), ..self }
    }

    /// Sets the address to be close to.
    pub fn near(self, address: u64) -> Self {
        Self { near: Some(address), ..self }
    }

    /// Sets the page policy.
    pub fn pages(self, pages: PagePolicy) -> Self {
        Self { pages, ..self }
    }

    /// Sets the bandwidth hint.
    pub fn bandwidth(self, bandwidth: Bandwidth) -> Self {
        Self { bandwidth, ..self }
    }
}
