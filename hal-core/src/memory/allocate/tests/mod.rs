//! The time and the memory that allocation takes, on a device that has no bytes and runs no work.

mod cost;
mod growth;

use std::sync::Arc;

use crate::alloc::testing::{Lazy, segment};
use crate::alloc::{AddressSpace, Allocator, Block, Request, Reservation};
use crate::backend::Device;
use crate::error::{Error, Result};
use crate::memory::Buffer;
use crate::native::{MemoryKind, Module, Segment, Stream, StreamOptions};
use crate::properties::{DeviceInfo, DeviceKind, Properties};
use crate::resource::{DeviceHandle, StreamHandle};
use crate::source::{Code, ModuleSource};

const MIB: usize = 1 << 20;

/// A device whose work ends only when it is waited for.
fn open(in_place: bool) -> DeviceHandle {
    open_with(in_place, || Box::new(Lazy))
}

fn open_with(in_place: bool, new_stream: fn() -> Box<dyn Stream>) -> DeviceHandle {
    let mut properties = Properties::new(DeviceInfo::new("test", 0, "test", DeviceKind::Software));
    properties.constraints.max_fill_pattern = 1;
    properties.limits.queue_depth = 1 << 20;
    properties.limits.max_allocation = 1 << 40;
    DeviceHandle::new(Arc::new(Empty { properties, in_place, new_stream })).unwrap()
}

/// Queues work on a buffer.
fn touch(stream: &StreamHandle, buffer: Buffer) -> Buffer {
    stream.fill(&buffer, 0).unwrap();
    buffer
}

struct Empty {
    properties: Properties,
    in_place: bool,
    new_stream: fn() -> Box<dyn Stream>,
}

// SAFETY: nothing of this device ever touches memory.
unsafe impl Device for Empty {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        (kind == MemoryKind::Device).then(|| Arc::new(NoMemory) as _)
    }

    fn create_stream(&self, _: &StreamOptions) -> Result<Box<dyn Stream>> {
        Ok((self.new_stream)())
    }

    fn load(&self, _: &ModuleSource, _: &Code) -> Result<Box<dyn Module>> {
        Err(Error::unsupported("the device has no kernels"))
    }

    fn reserve(&self, kind: MemoryKind, size: usize) -> Result<Reservation> {
        if !self.in_place || kind != MemoryKind::Device {
            return Err(Error::unsupported("the device has no virtual memory"));
        }
        // SAFETY: the segment has no pointer, so none of its bytes can be reached.
        Ok(Reservation::new(unsafe { Segment::new(kind, size, ()) }, NoMemory))
    }
}

struct NoMemory;

impl Allocator for NoMemory {
    fn allocate(&self, request: &Request) -> Result<Block> {
        Ok(segment(request.size))
    }
}

// SAFETY: no byte is ever used.
unsafe impl AddressSpace for NoMemory {
    fn granularity(&self) -> usize {
        MIB
    }

    unsafe fn commit(&self, _: usize, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn decommit(&self, _: usize, _: usize) {}
}
