//! The traits through which memory is requested and provided.

use super::block::Block;
use crate::error::Result;
use crate::native::Segment;
use crate::schedule::StreamId;

/// The size of the pages behind an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PagePolicy {
    /// Whatever the backend finds best. Only these requests are pooled.
    #[default]
    Any,
    /// Huge pages if there are any, otherwise normal ones.
    HugeFirst,
    /// Huge pages or an error.
    HugeOnly,
    /// Never huge pages.
    NormalOnly,
}

/// A hint for devices that have heaps of different speeds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bandwidth {
    /// Whatever the backend finds best. Only these requests are pooled.
    #[default]
    Any,
    /// The fast memory.
    High,
    /// The slow memory.
    Low,
}

/// What an [`Allocator`] is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The bytes needed. From `hal-core` it is not 0, includes the device's tail padding and is a
    /// multiple of the device's alignment.
    pub size: usize,
    /// A power of two that must divide the block's address.
    pub align: usize,
    /// The stream that will use the block first, or `None` for the host or an unknown stream.
    pub stream: Option<StreamId>,
    /// The size of pages.
    pub pages: PagePolicy,
    /// The speed of memory.
    pub bandwidth: Bandwidth,
}

impl Request {
    /// So many bytes, aligned to 64.
    pub fn new(size: usize) -> Self {
        Self { size, align: 64, stream: None, pages: PagePolicy::Any, bandwidth: Bandwidth::Any }
    }

    /// The same request for another size.
    pub fn with_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// The same request with another alignment.
    pub fn with_align(self, align: usize) -> Self {
        Self { align, ..self }
    }
}

/// A source of one kind of memory on one device: a driver, a pool, or the user's own policy.
///
/// Allocators stack: one takes [`Block`]s from another, splits and merges them, and hands them
/// on. The trait is safe, because a block is the sole owner of its bytes and carries the work
/// that still uses them, so no implementation can cause an overlap or an early reuse.
///
/// ```
/// use std::sync::Arc;
/// use hal_core::{Allocator, Block, Error, MemoryKind, Request, Result};
///
/// struct SmallOnly(Arc<dyn Allocator>);
///
/// impl Allocator for SmallOnly {
///     fn allocate(&self, request: &Request) -> Result<Block> {
///         if request.size > 4096 {
///             return Err(Error::out_of_memory(request.size));
///         }
///         self.0.allocate(request)
///     }
///
///     fn free(&self, block: Block) {
///         self.0.free(block);
///     }
///
///     fn trim(&self) {
///         self.0.trim(); // the default would stop here, and leave a pool below untrimmed
///     }
/// }
///
/// # let device = hal_host::open()?;
/// let stream = device.stream()?;
/// stream.set_allocator(Some(Arc::new(SmallOnly(device.allocator(MemoryKind::Device)?))))?;
/// assert!(stream.alloc::<u8>(100).is_ok() && stream.alloc::<u8>(5000).is_err());
/// # Ok::<(), hal_core::Error>(())
/// ```
pub trait Allocator: Send + Sync {
    /// A block of at least the requested size and alignment.
    fn allocate(&self, request: &Request) -> Result<Block>;

    /// As [`Self::allocate`], close to the address `near` if possible.
    fn allocate_near(&self, request: &Request, near: u64) -> Result<Block> {
        let _ = near;
        self.allocate(request)
    }

    /// Takes back a block, which queued work may still be using. The default drops it. Then
    /// the [`Pool`](crate::Pool) that it came from finds it again before it grows, or else the
    /// driver gets its segment back once no block and no work is left on it.
    fn free(&self, block: Block) {
        drop(block);
    }

    /// Gives up cached memory.
    fn trim(&self) {}
}

/// Reserved addresses that get memory behind them piece by piece, so that a pool grows in place.
///
/// # Safety
/// The segment's bytes are usable exactly where they are committed, also by commands that span
/// neighbouring commits. Dropping the segment releases whatever is still committed, and until
/// then dropping this value releases nothing.
pub unsafe trait AddressSpace: Send + Sync {
    /// A power of two that divides the segment's address, and every offset and size given here.
    fn granularity(&self) -> usize;

    /// Puts memory behind a range that has none.
    ///
    /// # Safety
    /// The range lies in the segment, which is alive, and overlaps no committed range.
    unsafe fn commit(&self, offset: usize, size: usize) -> Result<()>;

    /// Takes the memory away again.
    ///
    /// # Safety
    /// The range is exactly that of one earlier commit, the segment is alive, and nothing uses
    /// the range any more.
    unsafe fn decommit(&self, offset: usize, size: usize);
}

/// A segment with nothing behind it yet, and the means to change that.
#[non_exhaustive]
pub struct Reservation {
    /// The whole range.
    pub segment: Segment,
    /// Commits parts of it.
    pub space: Box<dyn AddressSpace>,
}

impl std::fmt::Debug for Reservation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reservation").field("segment", &self.segment).finish_non_exhaustive()
    }
}

impl Reservation {
    /// Pairs the two.
    pub fn new(segment: Segment, space: impl AddressSpace + 'static) -> Self {
        Self { segment, space: Box::new(space) }
    }
}
