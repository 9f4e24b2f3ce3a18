//! Turning a request for a buffer into a checked block from an allocator, and counting it.

#[cfg(all(test, not(hal_shuttle)))]
mod tests;

use std::sync::Arc;

use bytemuck::Pod;

use super::allocators::release_staging;
use super::buffer::Buffer;
use super::stats::memory_stats;
use crate::alloc::{AllocOptions, Allocator, Block, LiveBuffer, LiveKey, PagePolicy, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::native::{MemoryKind, Segment};
use crate::properties::Feature;
use crate::resource::{
    Alias, Allocation, CachedAllocation, DeviceHandle, Lookup, MemorySource, StreamHandle, View,
};
use crate::schedule::StreamId;

/// How many live buffers an out-of-memory error names.
const NAMED_BUFFERS: usize = 5;

/// A buffer for no stream in particular.
pub(crate) fn on_device<T: Pod>(
    device: &DeviceHandle,
    len: usize,
    options: &AllocOptions,
) -> Result<Buffer<T>> {
    buffer(MemorySource::of_device(device, options.kind)?, len, None, options)
}

/// Device memory with no options, from the stream's cache if that has the size.
#[inline]
pub(crate) fn plain_on_stream<T: Pod>(stream: &StreamHandle, len: usize) -> Result<Buffer<T>> {
    let size = len.saturating_mul(Buffer::<T>::ELEMENT_SIZE);
    match stream.0.reuse_cache.find(stream.device(), size, align_of::<T>())? {
        Lookup::Hit(cached) => Ok(Buffer::from_view(revive(cached)?.into())),
        Lookup::Miss(source) => buffer(source, len, Some(stream.id()), &AllocOptions::new()),
    }
}

pub(crate) fn on_stream<T: Pod>(
    stream: &StreamHandle,
    len: usize,
    options: &AllocOptions,
) -> Result<Buffer<T>> {
    match options.kind {
        MemoryKind::Device if *options == AllocOptions::new() => plain_on_stream(stream, len),
        MemoryKind::Device => buffer(stream.memory_source()?, len, Some(stream.id()), options),
        // The host is likely to come first, and could not use a block that is still busy.
        _ => on_device(stream.device(), len, options),
    }
}

/// A buffer over memory that this layer does not own.
///
/// # Safety
/// The segment is one that the device's backend can use, or is `Pageable`.
pub(crate) unsafe fn wrap_segment(device: &DeviceHandle, segment: Segment) -> Result<Buffer> {
    let (source, size) = (MemorySource::external(device, segment.kind()), segment.size());
    make_live(source, Some(Block::new(segment)), size, &AllocOptions::new()).map(Buffer::from_view)
}

/// A buffer that is an alias, over a block that it has borrowed.
pub(super) fn wrap_alias(source: Arc<MemorySource>, block: Block, alias: Alias) -> Result<Buffer> {
    let live_key = count(&source, &block, block.size(), None)?;
    let mut allocation = Allocation::aliased(source, block, alias);
    allocation.live_key = Some(live_key);
    Ok(Buffer::from_view(allocation.into()))
}

pub(super) fn empty(device: &DeviceHandle, kind: MemoryKind) -> Buffer {
    Buffer::from_view(Allocation::new(MemorySource::external(device, kind), None, 0).into())
}

/// Memory for the layer's own use, which the list of live buffers does not show.
pub(crate) fn scratch(
    source: Arc<MemorySource>,
    size: usize,
    stream: Option<StreamId>,
) -> Result<Allocation> {
    let block = checked_block(&source, size, stream, &AllocOptions::new())?;
    Ok(Allocation::new(source, block, size))
}

/// Pinned memory for the layer's own copies.
pub(crate) fn pinned_scratch(device: &DeviceHandle, size: usize) -> Result<Allocation> {
    scratch(MemorySource::of_device(device, MemoryKind::Pinned)?, size, None)
}

/// A buffer that counts as live.
#[inline]
pub(crate) fn buffer<T: Pod>(
    source: Arc<MemorySource>,
    len: usize,
    stream: Option<StreamId>,
    options: &AllocOptions,
) -> Result<Buffer<T>> {
    let size = len.saturating_mul(Buffer::<T>::ELEMENT_SIZE);
    let view = if align_of::<T>() > source.device.limits().alignment {
        let align = options.align.unwrap_or(1).max(align_of::<T>());
        live_view(source, size, stream, &options.clone().align(align))
    } else {
        live_view(source, size, stream, options)
    };
    view.map(Buffer::from_view)
}

#[inline]
fn live_view(
    source: Arc<MemorySource>,
    size: usize,
    stream: Option<StreamId>,
    options: &AllocOptions,
) -> Result<View> {
    if size <= source.device.limits().max_allocation && size > 0 {
        source.live.check_budget(size).map_err(|error| explain(&source, error, size))?;
    }
    let block = checked_block(&source, size, stream, options)?;
    make_live(source, block, size, options)
}

/// Makes a block a live allocation, or frees it if the budget has no room.
// An allocation is large, so it is built last, in the place where it stays.
#[inline(always)]
fn make_live(
    source: Arc<MemorySource>,
    block: Option<Block>,
    size: usize,
    options: &AllocOptions,
) -> Result<View> {
    let counted = block.as_ref().map(|block| count(&source, block, size, options.label.clone()));
    let live_key = match counted.transpose() {
        Ok(live_key) => live_key,
        Err(error) => {
            drop(Allocation::new(source, block, size));
            return Err(error);
        }
    };
    let mut allocation = Allocation::new(source, block, size);
    (allocation.live_key, allocation.is_plain) = (live_key, *options == AllocOptions::new());
    allocation.align_log2 = options.align.map_or(0, |align| align.trailing_zeros() as u8);
    Ok(allocation.into())
}

/// Makes a cached allocation count as live again.
#[inline]
fn revive(mut cached: CachedAllocation) -> Result<CachedAllocation> {
    let Allocation { block, size, live_key, source, .. } = &mut *cached;
    source.device.state().check()?;
    *live_key = block.as_ref().map(|block| count(source, block, *size, None)).transpose()?;
    Ok(cached)
}

/// Adds a block to the live buffers, unless that would break the budget.
#[inline(always)]
fn count(
    source: &MemorySource,
    block: &Block,
    size: usize,
    label: Option<Arc<str>>,
) -> Result<LiveKey> {
    let added = source.live.add(LiveBuffer { label, address: block.address(), size });
    let live_key = added.map_err(|error| explain(source, error, size))?;
    source.device.heaps().trace(source.kind);
    Ok(live_key)
}

/// `None` if the size is 0.
#[inline(always)]
fn checked_block(
    source: &MemorySource,
    size: usize,
    stream: Option<StreamId>,
    options: &AllocOptions,
) -> Result<Option<Block>> {
    let request = request(&source.device, size, stream, options)?;
    let Some(allocator) = source.allocator.as_ref().filter(|_| size > 0) else {
        return Ok(None);
    };
    let block = match ask(&**allocator, &request, options.near) {
        Ok(block) => block,
        Err(error) => ask_again(source, allocator, &request, options.near, error)
            .map_err(|error| explain(source, error, size))?,
    };
    // Allocators are safe code, so nothing that they return is taken on trust.
    if let Some(flaw) = flaw_of(source, &block, &request) {
        let message = format!("the allocator answered {request:?} with {block:?}, which {flaw}");
        allocator.free(block);
        return Err(Error::invalid(message));
    }
    Ok(Some(block))
}

#[inline]
fn ask(allocator: &dyn Allocator, request: &Request, near: Option<u64>) -> Result<Block> {
    match near {
        Some(near) => allocator.allocate_near(request, near),
        None => allocator.allocate(request),
    }
}

#[inline(always)]
fn flaw_of(source: &MemorySource, block: &Block, request: &Request) -> Option<&'static str> {
    if block.device() != Some(source.device.state().id) {
        Some("is not this device's")
    } else if block.segment().kind() != source.kind {
        Some("is another kind of memory")
    } else if block.size() < request.size {
        Some("is too small")
    } else {
        (block.address() & (request.align as u64 - 1) != 0).then_some("is misaligned")
    }
}

/// Memory that is short may lie idle in a stream's staging chunk or in another of the device's
/// pools, or be on its way back to the driver.
#[cold]
fn ask_again(
    source: &MemorySource,
    allocator: &Arc<dyn Allocator>,
    request: &Request,
    near: Option<u64>,
    error: Error,
) -> Result<Block> {
    if error.kind() != ErrorKind::OutOfMemory {
        return Err(error);
    }
    let heaps = source.device.heaps();
    let had_staging = source.kind == MemoryKind::Pinned && release_staging(&source.device);
    let has_trimmed = heaps.trim_others(allocator) || had_staging;
    let has_waited = heaps.await_returns(source.kind);
    if has_trimmed || has_waited { ask(&**allocator, request, near) } else { Err(error) }
}

#[inline(always)]
fn request(
    device: &DeviceHandle,
    size: usize,
    stream: Option<StreamId>,
    options: &AllocOptions,
) -> Result<Request> {
    const MAX_ALIGN: usize = 2 << 20;
    let limits = device.limits();
    device.state().check()?;
    if size > limits.max_allocation {
        let limit = limits.max_allocation as u64;
        return Err(Error::too_large("the allocation's size", size as u64, limit));
    }
    let align = options.align.unwrap_or(1);
    if !align.is_power_of_two() || align > MAX_ALIGN {
        return Err(Error::invalid(format!("alignment {align} is no power of two up to 2 MiB")));
    }
    if options.pages == PagePolicy::HugeOnly && !device.capabilities().has(Feature::HugePages) {
        return Err(Error::unsupported("the device has no huge pages"));
    }
    Ok(Request {
        size: block_size(device, size),
        align: align.max(limits.alignment),
        stream,
        pages: options.pages,
        bandwidth: options.bandwidth,
    })
}

/// The bytes that a buffer takes. Its size is within the device's limit.
#[inline(always)]
pub(crate) fn block_size(device: &DeviceHandle, size: usize) -> usize {
    let padded = match device.constraints().tail_padding {
        0 => size,
        tail => size.next_multiple_of(tail) + tail,
    };
    let mask = device.limits().alignment - 1;
    (padded + mask) & !mask
}

/// Gives an out-of-memory error the user's own size, the statistics and the largest buffers.
#[cold]
fn explain(source: &MemorySource, error: Error, size: usize) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        return error;
    }
    let largest = source.device.heaps().live(source.kind).largest(NAMED_BUFFERS);
    let largest = largest.into_iter().map(|buffer| (buffer.label, buffer.size)).collect();
    let stats = memory_stats(&source.device, source.kind);
    error.with_requested(size as u64).with_memory(stats, largest)
}
