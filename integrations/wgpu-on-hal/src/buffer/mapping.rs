//! Mapping a buffer.
//!
//! A mappable buffer lives in pinned memory, so the program's view is that memory itself. Any other
//! buffer that is mapped at creation gets pinned memory for the time, which is copied when it is
//! unmapped. wgpu's own `Buffer` keeps views from overlapping, and from outliving `unmap`.

use std::mem;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use hal_runtime::{Error, ErrorKind, Result, WriteGuard};
use wgpu::custom::{
    BufferInterface, BufferMapCallback, BufferMappedRangeInterface, DispatchBufferMappedRange,
};
use wgpu::{BufferAsyncError, BufferUsages, MAP_ALIGNMENT, MapMode, MapRangeError, WriteOnly};

use super::unwritten::Unwritten;
use super::{Buffer, View};
use crate::context::Context;
use crate::device::Device;
use crate::error::require;
use crate::object::Object;
use crate::progress::Waiter;

pub(super) enum MapState {
    Unmapped,
    Pending(Range<u64>, BufferMapCallback),
    Mapped(Mapping),
}

pub(super) struct Mapping {
    range: Range<u64>,
    whole: MappedRange,
    /// Keeps queued work away from the memory.
    guard: WriteGuard<u8>,
    /// The memory is not the buffer's own.
    is_staged: bool,
}

impl Mapping {
    /// `memory` stands for `range` of a buffer.
    pub(super) fn new(
        memory: View,
        range: Range<u64>,
        unwritten: &mut Unwritten,
        is_staged: bool,
    ) -> Result<Self> {
        let mut guard = memory.write()?;
        while let Some(gap) = unwritten.first_in(&range) {
            guard[(gap.start - range.start) as usize..(gap.end - range.start) as usize].fill(0);
            unwritten.remove(&gap);
        }
        let whole = MappedRange { bytes: NonNull::from(&mut *guard), owner: Some(memory) };
        Ok(Self { range, whole, guard, is_staged })
    }

    fn part(&self, part: &Range<u64>) -> Option<MappedRange> {
        let is_inside = self.range.start <= part.start && part.end <= self.range.end;
        let is_aligned = part.start.is_multiple_of(MAP_ALIGNMENT) && part.end.is_multiple_of(4);
        let len = part.end.checked_sub(part.start).filter(|_| is_inside && is_aligned)?;
        let offset = (part.start - self.range.start) as usize;
        // SAFETY: the part lies within the mapped bytes.
        let start = unsafe { self.whole.bytes.cast::<u8>().add(offset) };
        let bytes = NonNull::slice_from_raw_parts(start, len as usize);
        Some(MappedRange { bytes, owner: self.whole.owner.clone() })
    }
}

/// Mapped bytes, which stay valid even if their buffer is destroyed.
#[derive(Debug)]
struct MappedRange {
    bytes: NonNull<[u8]>,
    owner: Option<View>,
}

// SAFETY: it is a slice of plain bytes together with their owner.
unsafe impl Send for MappedRange {}
// SAFETY: as above, and a shared reference only reads.
unsafe impl Sync for MappedRange {}

impl BufferMappedRangeInterface for MappedRange {
    fn len(&self) -> usize {
        self.bytes.len()
    }

    unsafe fn read_slice(&self) -> &[u8] {
        // SAFETY: the owner keeps the bytes alive. No work uses a mapped or destroyed buffer, and
        // wgpu gives out no writable view that overlaps this one.
        unsafe { self.bytes.as_ref() }
    }

    unsafe fn write_slice(&mut self) -> WriteOnly<'_, [u8]> {
        // SAFETY: as above, and wgpu lets no view at all overlap a writable one.
        unsafe { WriteOnly::new(self.bytes) }
    }
}

impl Buffer {
    /// Checks a request to map, and gives the submission that it has to wait for.
    fn check_mapping(&self, context: &Context, mode: MapMode, range: &Range<u64>) -> Result<u64> {
        context.require_not_lost()?;
        let usage = match mode {
            MapMode::Read => BufferUsages::MAP_READ,
            MapMode::Write => BufferUsages::MAP_WRITE,
        };
        let offset = range.start;
        self.transfer_range(usage, offset, Some(range.end.saturating_sub(offset)))?;
        require!(offset.is_multiple_of(MAP_ALIGNMENT), "the offset {offset} is no multiple of 8");
        self.require_available()?;
        let last_use = self.state.lock().last_use;
        // A write through the queue belongs to a submission that the program has not made yet.
        if last_use > context.progress.submitted() {
            context.end_submission()?;
        }
        Ok(last_use)
    }

    /// Maps the buffer if it waits for that, and for no submission after `ended`.
    pub(crate) fn finish_mapping(
        &self,
        ended: u64,
        is_lost: bool,
    ) -> Option<(BufferMapCallback, Result<()>)> {
        let state = &mut *self.state.lock();
        let (range, callback) = match mem::replace(&mut state.map, MapState::Unmapped) {
            MapState::Pending(range, callback)
                if state.last_use <= ended && state.memory.is_some() =>
            {
                (range, callback)
            }
            // The request was aborted, and another may have taken its place.
            other => {
                state.map = other;
                return None;
            }
        };
        let memory = match is_lost {
            true => Err(Error::new(ErrorKind::DeviceLost, "the device is lost")),
            false => state.slice(&range),
        };
        let mapping = memory.and_then(|it| Mapping::new(it, range, &mut state.unwritten, false));
        Some((callback, mapping.map(|mapping| state.map = MapState::Mapped(mapping))))
    }

    /// For a buffer that is destroyed or dropped.
    pub(crate) fn abort_mapping(&self) {
        let previous = mem::replace(&mut self.state.lock().map, MapState::Unmapped);
        if let MapState::Pending(_, callback) = previous {
            callback(Err(BufferAsyncError));
        }
    }

    /// Gives the callback of a request that this aborts.
    fn unmap(&self, context: &Context) -> Result<Option<BufferMapCallback>> {
        let _order = context.order.lock();
        self.require_not_destroyed()?;
        let previous = mem::replace(&mut self.state.lock().map, MapState::Unmapped);
        match previous {
            MapState::Unmapped => Err(Error::invalid(format!("{self} is not mapped"))),
            MapState::Pending(_, callback) => Ok(Some(callback)),
            MapState::Mapped(Mapping { range, whole, guard, is_staged }) => {
                drop(guard);
                if is_staged && let Some(staging) = &whole.owner {
                    self.overwrite(range, |view| context.stream.copy(staging, view))?;
                }
                Ok(None)
            }
        }
    }
}

impl BufferInterface for Object<Buffer> {
    fn map_async(&self, mode: MapMode, range: Range<u64>, callback: BufferMapCallback) {
        let order = self.context.order.lock();
        let checked = (self.valid())
            .and_then(|buffer| Ok((buffer, buffer.check_mapping(&self.context, mode, &range)?)));
        match checked {
            Ok((buffer, submission)) => {
                buffer.state.lock().map = MapState::Pending(range, callback);
                self.context.progress.add_waiter(submission, Waiter::Mapping(Arc::clone(buffer)));
                drop(order);
                self.context.call_last_waiters();
            }
            Err(error) => {
                drop(order);
                self.context.report::<()>("Buffer::map_async", &self.label, Err(error));
                callback(Err(BufferAsyncError));
            }
        }
    }

    fn get_mapped_range(
        &self,
        range: Range<u64>,
    ) -> Result<DispatchBufferMappedRange, MapRangeError> {
        let mapped = self.valid().ok().and_then(|buffer| match &buffer.state.lock().map {
            MapState::Mapped(mapping) => mapping.part(&range),
            _ => None,
        });
        if mapped.is_none() && !range.is_empty() {
            refuse_view(&self.context)?;
        }
        let nothing = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);
        let mapped = mapped.unwrap_or(MappedRange { bytes: nothing, owner: None });
        Ok(DispatchBufferMappedRange::custom(mapped))
    }

    fn unmap(&self) {
        let aborted = self.valid().and_then(|buffer| buffer.unmap(&self.context));
        if let Some(Some(callback)) = self.context.report("Buffer::unmap", &self.label, aborted) {
            callback(Err(BufferAsyncError));
        }
    }

    fn destroy(&self) {
        let Ok(buffer) = self.valid() else { return };
        let order = self.context.order.lock();
        buffer.state.lock().memory = None;
        drop(order);
        buffer.abort_mapping();
    }
}

/// Only wgpu can make a `MapRangeError`. So this asks it for a view of an empty buffer that was
/// never mapped, which we allow and it refuses.
fn refuse_view(context: &Arc<Context>) -> Result<(), MapRangeError> {
    let device = wgpu::Device::from_custom(Device(Arc::clone(context)));
    let usage = BufferUsages::COPY_DST;
    let empty = wgpu::BufferDescriptor { label: None, size: 0, usage, mapped_at_creation: false };
    device.create_buffer(&empty).get_mapped_range(..).map(drop)
}
