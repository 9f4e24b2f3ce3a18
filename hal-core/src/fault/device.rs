//! A device and its memory, with every call counted.

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use super::injector::{Call, Injector};
use super::stream::FaultyStream;
use crate::alloc::{AddressSpace, Allocator, Block, Request, Reservation};
use crate::backend::{Device, GrantedTimeout};
use crate::error::{Error, Result};
use crate::native::{MemoryKind, Module, Segment, Stream, StreamOptions};
use crate::properties::{DeviceMemory, Properties};
use crate::source::{Code, ModuleSource};

impl Injector {
    /// A device that behaves as `device` does, but for this injector's faults. Give it to
    /// [`DeviceHandle::new`](crate::DeviceHandle::new).
    pub fn wrap(&self, device: Arc<dyn Device>) -> Arc<dyn Device> {
        Arc::new(Faulty { inner: device, injector: self.clone() })
    }

    fn admit_bytes(&self, size: usize) -> Result<()> {
        self.admit(Call::Allocate, || Error::out_of_memory(size))
    }
}

struct Faulty<T> {
    inner: T,
    injector: Injector,
}

impl<T> Faulty<T> {
    fn around<U>(&self, inner: U) -> Faulty<U> {
        Faulty { inner, injector: self.injector.clone() }
    }

    fn unless_lost(&self) -> Result<&T> {
        self.injector.count(Call::Other).map(|_| &self.inner)
    }
}

// SAFETY: the properties, segments and modules are the inner device's own, and each stream passes
// its work to one of that device.
unsafe impl Device for Faulty<Arc<dyn Device>> {
    fn properties(&self) -> &Properties {
        self.inner.properties()
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        Some(Arc::new(self.around(self.inner.allocator(kind)?)))
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        self.injector.admit_handle()?;
        Ok(Box::new(FaultyStream::new(self.inner.create_stream(options)?, &self.injector)))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        self.unless_lost()?.load(source, code)
    }

    fn memory(&self) -> DeviceMemory {
        self.inner.memory()
    }

    fn reserve(&self, kind: MemoryKind, size: usize) -> Result<Reservation> {
        let Reservation { segment, space } = self.unless_lost()?.reserve(kind, size)?;
        Ok(Reservation::new(segment, self.around(space)))
    }

    unsafe fn register(&self, start: NonNull<u8>, size: usize, map: bool) -> Result<Segment> {
        self.injector.admit_bytes(size)?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.register(start, size, map) }
    }

    fn pointer_kind(&self, address: u64) -> Option<MemoryKind> {
        self.inner.pointer_kind(address)
    }

    fn enable_peer(&self, peer: &dyn Device) -> bool {
        self.inner.enable_peer(peer.wrapped().unwrap_or(peer))
    }

    fn set_operation_timeout(&self, limit: Option<Duration>) -> Result<GrantedTimeout> {
        self.unless_lost()?.set_operation_timeout(limit)
    }

    fn wrapped(&self) -> Option<&dyn Device> {
        Some(&*self.inner)
    }
}

impl Allocator for Faulty<Arc<dyn Allocator>> {
    fn allocate(&self, request: &Request) -> Result<Block> {
        self.injector.admit_bytes(request.size)?;
        self.inner.allocate(request)
    }

    fn allocate_near(&self, request: &Request, near: u64) -> Result<Block> {
        self.injector.admit_bytes(request.size)?;
        self.inner.allocate_near(request, near)
    }

    fn free(&self, block: Block) {
        self.inner.free(block);
    }

    fn trim(&self) {
        self.inner.trim();
    }
}

// SAFETY: a range is committed exactly when the inner space has committed it.
unsafe impl AddressSpace for Faulty<Box<dyn AddressSpace>> {
    fn granularity(&self) -> usize {
        self.inner.granularity()
    }

    unsafe fn commit(&self, offset: usize, size: usize) -> Result<()> {
        self.injector.admit_bytes(size)?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.commit(offset, size) }
    }

    unsafe fn decommit(&self, offset: usize, size: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.inner.decommit(offset, size) }
    }
}
