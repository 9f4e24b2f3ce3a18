//! The backend's [`Device`].

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use hal_core::backend::{Module, Properties, Reservation, Segment};
use hal_core::{
    Allocator, Code, Device, DeviceMemory, Error, Feature, GrantedTimeout, MemoryKind,
    ModuleSource, Priority, Result, Stream, StreamOptions, TimeoutScope,
};

use crate::call::{Api, Cores, Raw};
use crate::fork;
use crate::memory::{self, DriverAllocator};
use crate::module::{AclModule, CUBE_BINARY};
use crate::owned::{Context, Peers, Queue};
use crate::properties::{Hardware, describe};
use crate::stream::AclStream;
use crate::sys::{ACL_STREAM_FAST_LAUNCH, ACL_STREAM_FAST_SYNC};

pub(crate) struct AclDevice {
    context: Arc<Context>,
    peers: Arc<Peers>,
    hardware: Hardware,
    properties: Properties,
}

impl AclDevice {
    pub(crate) fn new(context: Arc<Context>) -> Result<Self> {
        let peers = Peers::new(&context);
        let hardware = Hardware::of(&context, &peers)?;
        let properties = describe(&context, &hardware)?;
        Ok(Self { context, peers, hardware, properties })
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn has(&self, feature: Feature) -> bool {
        self.properties.capabilities.is_native(feature)
    }
}

impl Drop for AclDevice {
    fn drop(&mut self) {
        self.context.close_graphs();
    }
}

// SAFETY: the properties are read from ACL once, and everything is made in the one context.
unsafe impl Device for AclDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        let is_native = match kind {
            MemoryKind::Device | MemoryKind::Pinned => true,
            MemoryKind::Managed => self.has(Feature::ManagedMemory),
            _ => false,
        };
        is_native
            .then(|| Arc::new(DriverAllocator { context: Arc::clone(&self.context), kind }) as _)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        // Without a range, ACL demands 0.
        let priority =
            self.hardware.priorities.map_or(0, |(lowest, highest)| match options.priority {
                Priority::Low => lowest,
                Priority::High => highest,
                _ => lowest.midpoint(highest),
            });
        let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
        let flags = flag(options.fast_launch, ACL_STREAM_FAST_LAUNCH)
            | flag(options.fast_sync, ACL_STREAM_FAST_SYNC);
        let queue = Queue::create(&self.context, priority.cast_unsigned(), flags)?;
        Ok(Box::new(AclStream::new(queue)))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        let Hardware { product, ai_cores, vector_cores, .. } = self.hardware;
        if !self.properties.formats.contains(&code.format()) {
            return Err(Error::unsupported(format!("ACL does not run {}", code.format())));
        }
        let (cores, count) = if product.is_recent() && code.format() != CUBE_BINARY {
            (Cores::Vector, vector_cores)
        } else {
            (Cores::Default, ai_cores)
        };
        Ok(Box::new(AclModule::load(&self.context, source, code, cores, count)?))
    }

    fn memory(&self) -> DeviceMemory {
        let figures = self.context.run(Api::memory_info).ok();
        let (free, total) = figures.map(|(free, total)| (free as u64, total as u64)).unzip();
        DeviceMemory::new(free, total)
    }

    fn reserve(&self, kind: MemoryKind, size: usize) -> Result<Reservation> {
        match self.hardware.granularity.filter(|_| kind == MemoryKind::Device) {
            Some(granularity) => memory::reserve(&self.peers, size, granularity),
            None => Err(Error::unsupported("ACL has no virtual memory of this kind")),
        }
    }

    unsafe fn register(&self, start: NonNull<u8>, size: usize, map: bool) -> Result<Segment> {
        if !self.has(Feature::HostRegistration) {
            return Err(Error::unsupported(
                "registration needs an A2 or later, and Linux after 5.10",
            ));
        }
        // SAFETY: the caller makes the same promise.
        unsafe { memory::register(&self.context, start, size, map) }
    }

    fn pointer_kind(&self, address: u64) -> Option<MemoryKind> {
        let device = self.context.device();
        self.context.run(|api| Ok(api.pointer_kind(Raw::at(address), device))).ok()?
    }

    fn enable_peer(&self, peer: &dyn Device) -> bool {
        let api = self.context.api();
        let peer = (peer as &dyn Any).downcast_ref::<Self>();
        let Some(peer) = peer.filter(|peer| std::ptr::eq(peer.context.api(), api)) else {
            return false;
        };
        let (ours, theirs) = (self.context.device(), peer.context.device());
        // Memory belongs to the NPU, so two contexts on one need nothing. Two NPUs need both sides.
        ours == theirs
            || (self.hardware.product.is_recent()
                && !fork::is_child()
                && api.can_access_peer(ours, theirs)
                && api.can_access_peer(theirs, ours)
                && self.peers.enable(theirs).is_ok()
                && peer.peers.enable(ours).is_ok())
    }

    fn set_operation_timeout(&self, limit: Option<Duration>) -> Result<GrantedTimeout> {
        let granted = self.context.run(|api| api.set_operation_timeout(limit))?;
        Ok(GrantedTimeout::new(granted, TimeoutScope::Process))
    }
}
