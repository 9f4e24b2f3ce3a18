//! The host with one bug, and the bugs in its properties and builds.

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hal_core::backend::{Module, Properties, Reservation};
use hal_core::{
    Allocator, Backend, Block, Code, Device, DeviceInfo, DeviceMemory, Error, Feature,
    GrantedTimeout, MemoryKind, ModuleSource, Request, Result, Segment, Stream, StreamOptions,
    Support, TimeoutScope,
};
use hal_host::Host;

use crate::bugs::Bug;
use crate::compiler;
use crate::event::Shared;
use crate::memory::{BrokenAllocator, BrokenSpace, SMALL_MEMORY, alias};
use crate::module::BrokenModule;
use crate::stream::BrokenStream;

pub(crate) struct Broken(pub(crate) Bug);

impl Backend for Broken {
    fn name(&self) -> &str {
        Host.name()
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Host.devices()
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let (bug, host) = (self.0, Host.open(index)?);
        let mut properties = host.properties().clone();
        if !bug.needs_growth_in_place() {
            // Separate segments, as most drivers have.
            properties.capabilities.set(Feature::GrowInPlace, Support::Unsupported);
        }
        // The streams take both apart, so that every bug in a command also shows within them.
        properties.capabilities.set(Feature::Graphs, Support::Native);
        properties.capabilities.set(Feature::IndirectLaunch, Support::Native);
        match bug {
            _ if bug.needs_short_grids() => {
                properties.limits.max_groups = [65_535; 3];
                properties.capabilities.set(Feature::LargeGrids, Support::Unsupported);
            }
            Bug::OutOfMemoryHasNoKind => properties.limits.max_allocation = SMALL_MEMORY,
            Bug::LoadsShareVariables => {
                properties.capabilities.set(Feature::DeviceVariables, Support::Native);
            }
            Bug::UnclaimedFeatureLoads => {
                properties.capabilities.set(Feature::F64, Support::Unsupported);
            }
            Bug::TimeLimitIsIgnored => {
                properties.capabilities.set(Feature::OperationTimeout, Support::Native);
            }
            _ => {}
        }
        let (shared, sources, builds, variables) = Default::default();
        Ok(Arc::new(BrokenDevice { bug, host, properties, shared, sources, builds, variables }))
    }
}

struct BrokenDevice {
    bug: Bug,
    host: Arc<dyn Device>,
    properties: Properties,
    shared: Arc<Shared>,
    /// The first source that was loaded under each name.
    sources: Mutex<HashMap<String, ModuleSource>>,
    /// Every source that was built, in order.
    builds: Mutex<Vec<ModuleSource>>,
    variables: Arc<OnceLock<Arc<Block>>>,
}

// SAFETY: with no bug, it is the host. A bug breaks the contract on purpose, in a process that
// exists to show it.
unsafe impl Device for BrokenDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        let kind = match (self.bug, kind) {
            (Bug::ManagedMemoryIsDeviceMemory, MemoryKind::Managed) => MemoryKind::Device,
            _ => kind,
        };
        Some(Arc::new(BrokenAllocator::new(self.bug, kind, self.host.allocator(kind)?)))
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        let queues = [self.host.create_stream(options)?, self.host.create_stream(options)?];
        Ok(Box::new(BrokenStream::new(self.bug, queues, Arc::clone(&self.shared))))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        let mut sources = self.sources.lock().unwrap();
        let first = sources.entry(source.name().into()).or_insert_with(|| source.clone());
        let source = if self.bug == Bug::BuildCacheIgnoresConstants { &*first } else { source };
        let mut builds = self.builds.lock().unwrap();
        builds.push(source.clone());
        let source = &match self.bug {
            Bug::ModuleTableHas256Slots => builds[(builds.len() - 1) % 256].clone(),
            Bug::OnlySixteenConstantsAreSet => (source.constants().skip(16))
                .fold(source.clone(), |changed, (name, _)| changed.constant(name, 0u32)),
            _ => source.clone(),
        };
        let variables = match (self.bug, self.host.allocator(MemoryKind::Device)) {
            (Bug::LoadsShareVariables, Some(allocator)) => {
                let fresh = Arc::new(allocator.allocate(&Request::new(4096))?);
                Some(Arc::clone(self.variables.get_or_init(|| fresh)))
            }
            _ => None,
        };
        let (bug, host) = (self.bug, compiler::load(self.bug, &*self.host, source, code)?);
        Ok(Box::new(BrokenModule { bug, host, source: source.clone(), variables }))
    }

    fn memory(&self) -> DeviceMemory {
        match self.bug {
            Bug::OutOfMemoryHasNoKind | Bug::SegmentsAreNeverFreed | Bug::FullDeviceGivesNoKind => {
                DeviceMemory::new(None, Some(SMALL_MEMORY as u64))
            }
            Bug::HalfOfTheMemoryIsWasted => {
                DeviceMemory::new(Some(SMALL_MEMORY as u64), Some(SMALL_MEMORY as u64))
            }
            _ => self.host.memory(),
        }
    }

    fn reserve(&self, kind: MemoryKind, size: usize) -> Result<Reservation> {
        if !self.bug.needs_growth_in_place() {
            return Err(Error::unsupported("no virtual memory"));
        }
        BrokenSpace::around(self.bug, self.host.reserve(kind, size)?)
    }

    unsafe fn register(&self, start: NonNull<u8>, size: usize, map: bool) -> Result<Segment> {
        if let (Bug::RegistrationMakesACopy, Some(allocator)) =
            (self.bug, self.host.allocator(MemoryKind::Pinned))
        {
            let block = Arc::new(allocator.allocate(&Request::new(size))?);
            let copy = alias(&block, MemoryKind::Registered, size)?;
            if let Some(private) = copy.host_ptr() {
                // SAFETY: the caller lends the source, and the new block has as many bytes.
                unsafe { private.copy_from_nonoverlapping(start, size) };
            }
            return Ok(copy);
        }
        // SAFETY: the caller's promise.
        unsafe { self.host.register(start, size, map) }
    }

    fn set_operation_timeout(&self, limit: Option<Duration>) -> Result<GrantedTimeout> {
        match self.bug {
            Bug::TimeLimitIsIgnored => Ok(GrantedTimeout::new(limit, TimeoutScope::Device)),
            _ => self.host.set_operation_timeout(limit),
        }
    }
}
