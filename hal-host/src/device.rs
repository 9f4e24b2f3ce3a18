//! The processor as a device.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use hal_core::backend::{Accounts, Module, Properties, Reservation};
use hal_core::{
    Allocator, Backend, Code, Device, DeviceHandle, DeviceInfo, DeviceKind, DeviceMemory, Error,
    ErrorKind, Feature, Format, MemoryKind, ModuleSource, Result, Segment, Stream, StreamOptions,
    Support,
};

use crate::lock::lock;
use crate::memory;
use crate::module::HostModule;
use crate::stream::HostStream;
#[cfg(feature = "wgsl")]
use crate::wgsl;

/// The backend. It has one device, which is always there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Host;

/// Opens the host anew, with a pool of its own.
pub fn open() -> Result<DeviceHandle> {
    DeviceHandle::new(Host.open(0)?)
}

impl Backend for Host {
    fn name(&self) -> &str {
        "host"
    }

    fn aliases(&self) -> &[&str] {
        &["cpu"]
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(vec![info()])
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        if index != 0 {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no host:{index}")));
        }
        Ok(Arc::new(HostDevice { properties: properties(), accounts: Mutex::default() }))
    }
}

fn info() -> DeviceInfo {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let name = format!("{} processor, {cores} threads", std::env::consts::ARCH);
    let mut info = DeviceInfo::new("host", 0, name, DeviceKind::Host);
    info.memory = memory::system_memory().total;
    info
}

fn properties() -> Properties {
    let mut properties = Properties::new(info());
    properties.formats = vec![Format::RUST];

    let limits = &mut properties.limits;
    (limits.max_allocation, limits.max_binding) = (memory::capacity(), memory::capacity());
    (limits.max_buffers, limits.max_value_bytes) = (64, 4096);
    // A kernel gets its whole grid in one call, so no grid is split.
    limits.max_items = isize::MAX as u64;
    limits.max_groups = [limits.max_items; 3];
    (limits.max_group_size, limits.max_group_items) = ([1024; 3], 1024);
    limits.max_shared_bytes = 1 << 20;

    let constraints = &mut properties.constraints;
    constraints.max_fill_pattern = 16;
    (constraints.host_copies, constraints.host_bindings) = (true, true);

    let capabilities = &mut properties.capabilities;
    for feature in [
        Feature::EventTiming,
        Feature::TimedHostWait,
        Feature::PinnedMemory,
        Feature::HostRegistration,
        Feature::ZeroCopyMapping,
        Feature::ManagedMemory,
        Feature::PitchedCopy,
        Feature::BatchCopy,
        Feature::LargeGrids,
        Feature::Graphs,
        Feature::IndirectLaunch,
        Feature::F64,
        Feature::I64,
        Feature::NonFiniteFloats,
        Feature::Subnormals,
    ] {
        capabilities.set(feature, Support::Native);
    }
    // Kernels read constants when they run, and convert 16-bit floats in software.
    for feature in [Feature::Constants, Feature::F16, Feature::Bf16] {
        capabilities.set(feature, Support::Emulated);
    }
    capabilities.set(Feature::HugePages, Support::native_if(memory::has_huge_pages()));
    capabilities.set(Feature::GrowInPlace, Support::native_if(memory::CAN_RESERVE));
    #[cfg(feature = "wgsl")]
    wgsl::announce(&mut properties);
    properties
}

struct HostDevice {
    properties: Properties,
    accounts: Mutex<Accounts>,
}

// SAFETY: every segment is host memory, which every stream and kernel of this backend can use.
unsafe impl Device for HostDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        Some(memory::allocator(kind))
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        Ok(Box::new(HostStream::start(options)?))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        #[cfg(feature = "wgsl")]
        if code.format() != Format::RUST {
            let (capabilities, accounts) =
                (&self.properties.capabilities, lock(&self.accounts).clone());
            return Ok(Box::new(wgsl::WgslModule::new(source, code, capabilities, accounts)?));
        }
        Ok(Box::new(HostModule::new(source, code)?))
    }

    fn attach(&self, accounts: &Accounts) {
        *lock(&self.accounts) = accounts.clone();
    }

    fn memory(&self) -> DeviceMemory {
        memory::system_memory()
    }

    fn reserve(&self, kind: MemoryKind, size: usize) -> Result<Reservation> {
        memory::reserve(kind, size)
    }

    unsafe fn register(&self, start: NonNull<u8>, size: usize, _map: bool) -> Result<Segment> {
        // SAFETY: the caller lends the bytes to the segment alone.
        Ok(unsafe { memory::segment(MemoryKind::Registered, start, size, ()) })
    }
}
