//! Buffers: their memory, and the checks on each use.

mod mapping;
mod unwritten;

use std::fmt;
use std::ops::Range;

use hal_runtime::{AllocOptions, Error, MemoryKind, Result, StreamHandle};
use parking_lot::Mutex;
use wgpu::{BufferUsages, COPY_BUFFER_ALIGNMENT};

use self::mapping::{MapState, Mapping};
use self::unwritten::Unwritten;
use crate::context::Context;
use crate::error::require;
use crate::graphics::unsupported;

/// A range of a buffer's memory, as the layer knows it.
pub(crate) type View = hal_runtime::Buffer<u8>;

pub(crate) struct Buffer {
    pub(crate) size: u64,
    usage: BufferUsages,
    label: String,
    state: Mutex<State>,
}

struct State {
    /// `None` once the buffer is destroyed. The layer keeps the memory while work still uses it.
    memory: Option<View>,
    unwritten: Unwritten,
    map: MapState,
    /// The submission that a mapping must wait for.
    last_use: u64,
}

impl Buffer {
    pub(crate) fn new(context: &Context, desc: &wgpu::BufferDescriptor<'_>) -> Result<Self> {
        let &wgpu::BufferDescriptor { label, size, usage, mapped_at_creation } = desc;
        check_usage(usage)?;
        let most = context.limits().max_buffer_size;
        require!(size <= most, "the size {size} exceeds max_buffer_size, which is {most}");
        require!(
            !mapped_at_creation || size.is_multiple_of(COPY_BUFFER_ALIGNMENT),
            "a buffer that is mapped at creation needs a size that is a multiple of 4, not {size}"
        );
        let options = label.into_iter().fold(AllocOptions::new(), AllocOptions::label);
        let is_mappable = usage.intersects(BufferUsages::MAP_READ | BufferUsages::MAP_WRITE);
        let memory = match is_mappable {
            true => context.device.alloc_with(size as usize, &options.kind(MemoryKind::Pinned))?,
            false => context.stream.alloc_with(size as usize, &options)?,
        };
        if is_mappable {
            // The pool may give memory that work still uses. Waiting here spares a poll that wait.
            drop(memory.write()?);
        }
        let (mut unwritten, mut map) = (Unwritten::all(size), MapState::Unmapped);
        if mapped_at_creation {
            let host = match is_mappable {
                true => memory.clone(),
                false => context.device.alloc_pinned(size as usize)?,
            };
            map = MapState::Mapped(Mapping::new(host, 0..size, &mut unwritten, !is_mappable)?);
        }
        let state = State { memory: Some(memory), unwritten, map, last_use: 0 };
        Ok(Self { size, usage, label: label.unwrap_or_default().into(), state: state.into() })
    }

    /// `size` bytes from `offset`, or all that follow it, for a call that needs `usage`.
    pub(crate) fn range(
        &self,
        usage: BufferUsages,
        offset: u64,
        size: Option<u64>,
    ) -> Result<Range<u64>> {
        require!(
            self.usage.contains(usage),
            "{self} has the usage {:?}, not {usage:?}",
            self.usage
        );
        require!(offset <= self.size, "the offset {offset} is past the end of {self}");
        let size = size.unwrap_or(self.size - offset);
        require!(size <= self.size - offset, "{size} bytes at offset {offset} overrun {self}");
        Ok(offset..offset + size)
    }

    /// As [`Self::range`], for a call that works on whole words.
    pub(crate) fn transfer_range(
        &self,
        usage: BufferUsages,
        offset: u64,
        size: Option<u64>,
    ) -> Result<Range<u64>> {
        let range = self.range(usage, offset, size)?;
        let size = range.end - range.start;
        require!(
            (offset | size).is_multiple_of(COPY_BUFFER_ALIGNMENT),
            "the offset {offset} and the size {size} must be multiples of 4"
        );
        Ok(range)
    }

    pub(crate) fn require_not_destroyed(&self) -> Result<()> {
        require!(self.state.lock().memory.is_some(), "{self} is destroyed");
        Ok(())
    }

    /// Checks that the queue may use the buffer.
    pub(crate) fn require_available(&self) -> Result<()> {
        self.require_not_destroyed()?;
        let is_unmapped = matches!(self.state.lock().map, MapState::Unmapped);
        require!(is_unmapped, "{self} is mapped, or waits to be");
        Ok(())
    }

    pub(crate) fn note_use(&self, submission: u64) {
        self.state.lock().last_use = submission;
    }

    /// A view for work that may read it. Like all that queues work, it needs the context's order.
    pub(crate) fn view(&self, stream: &StreamHandle, range: &Range<u64>) -> Result<View> {
        loop {
            let state = self.state.lock();
            let Some(gap) = state.unwritten.first_in(range) else {
                return state.slice(range);
            };
            drop(state);
            self.overwrite(gap, |view| stream.fill(view, 0))?;
        }
    }

    /// Lets `write` queue work that writes all of `range`. A full stream can make that call wait, so
    /// the buffer is not locked meanwhile.
    pub(crate) fn overwrite(
        &self,
        range: Range<u64>,
        write: impl FnOnce(&View) -> Result<()>,
    ) -> Result<()> {
        let view = self.state.lock().slice(&range)?;
        write(&view)?;
        self.state.lock().unwritten.remove(&range);
        Ok(())
    }
}

impl State {
    fn slice(&self, range: &Range<u64>) -> Result<View> {
        let memory = self.memory.as_ref().ok_or_else(|| Error::invalid("the buffer is destroyed"));
        memory?.slice(range.start as usize..range.end as usize)
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the buffer {:?} of {} bytes", self.label, self.size)
    }
}

fn check_usage(usage: BufferUsages) -> Result<()> {
    if usage.intersects(BufferUsages::BLAS_INPUT | BufferUsages::TLAS_INPUT) {
        return Err(unsupported("ray tracing"));
    }
    require!(!usage.is_empty() && BufferUsages::all().contains(usage), "{usage:?} is no usage");
    for (map, copy) in [
        (BufferUsages::MAP_READ, BufferUsages::COPY_DST),
        (BufferUsages::MAP_WRITE, BufferUsages::COPY_SRC),
    ] {
        let is_allowed = !usage.contains(map) || (map | copy).contains(usage);
        require!(is_allowed, "{map:?} can only be combined with {copy:?}");
    }
    Ok(())
}
