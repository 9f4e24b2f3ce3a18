//! A backend that only counts its launches, so that all the time measured on it is `hal-core`'s.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hal_core::backend::{Command, Fault, Kernel, Module, Properties, Status, Ticket};
use hal_core::{
    Allocator, Block, Code, Device, DeviceHandle, DeviceInfo, DeviceKind, Error, Event, Format,
    MemoryKind, ModuleSource, Request, Result, Segment, Signature, Stream, StreamOptions, Timing,
};

pub const FORMAT: Format = Format::new("null");

/// The addresses of the buffers that launches were given, in order.
type Log = Arc<Mutex<Vec<Range<u64>>>>;

pub fn open() -> Result<DeviceHandle> {
    open_device(None)
}

/// A device that also keeps what [`take_log`] gives.
pub fn open_with_log() -> Result<DeviceHandle> {
    open_device(Some(Log::default()))
}

fn open_device(log: Option<Log>) -> Result<DeviceHandle> {
    let mut properties = Properties::new(DeviceInfo::new("null", 0, "null", DeviceKind::Software));
    properties.formats = vec![FORMAT];
    DeviceHandle::new(Arc::new(NullDevice { properties, launches: Arc::default(), log }))
}

/// The launches that a null device has got since the last call, once its streams are idle.
pub fn take_launches(device: &DeviceHandle) -> u64 {
    device.native::<NullDevice>().map_or(0, |null| null.launches.swap(0, Ordering::Relaxed))
}

/// The addresses of the buffers of those launches.
pub fn take_log(device: &DeviceHandle) -> Vec<Range<u64>> {
    let log = device.native::<NullDevice>().and_then(|null| null.log.as_ref()?.lock().ok());
    log.map(|mut log| std::mem::take(&mut *log)).unwrap_or_default()
}

struct NullDevice {
    log: Option<Log>,
    properties: Properties,
    launches: Arc<AtomicU64>,
}

// SAFETY: nothing of this device ever touches memory.
unsafe impl Device for NullDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        (kind == MemoryKind::Device).then(|| Arc::new(Nothing) as _)
    }

    fn create_stream(&self, _: &StreamOptions) -> Result<Box<dyn Stream>> {
        let total = Arc::clone(&self.launches);
        Ok(Box::new(NullStream {
            launches: 0,
            total,
            event: Arc::new(Nothing),
            log: self.log.clone(),
        }))
    }

    fn load(&self, _: &ModuleSource, _: &Code) -> Result<Box<dyn Module>> {
        Ok(Box::new(Nothing))
    }
}

/// Has cache lines of its own and counts by itself, so that threads do not meet in the backend.
#[repr(align(128))]
struct NullStream {
    launches: u64,
    total: Arc<AtomicU64>,
    event: Arc<dyn Event>,
    log: Option<Log>,
}

// SAFETY: it touches no memory and keeps no command.
unsafe impl Stream for NullStream {
    unsafe fn submit(&mut self, _: Ticket, command: &Command) -> Result<()> {
        let Command::Launch(launch) = command else {
            return Err(Error::unsupported("the null device has no bytes to copy"));
        };
        if let Some(Ok(mut log)) = self.log.as_deref().map(Mutex::lock) {
            let spans = launch.buffers().iter().flatten();
            log.extend(spans.map(|span| span.address()..span.address() + span.size() as u64));
        }
        self.launches += 1;
        Ok(())
    }

    fn record(&mut self, _: Timing) -> Result<Arc<dyn Event>> {
        self.total.fetch_add(std::mem::take(&mut self.launches), Ordering::Relaxed);
        Ok(Arc::clone(&self.event))
    }

    fn wait_event(&mut self, _: &Arc<dyn Event>) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

/// The allocator, module, kernel and event, none of which has any state.
#[repr(align(128))]
struct Nothing;

impl Allocator for Nothing {
    fn allocate(&self, request: &Request) -> Result<Block> {
        // SAFETY: the segment has no pointer and streams refuse copies, so no byte can be reached.
        Ok(Block::new(unsafe { Segment::new(MemoryKind::Device, request.size, ()) }))
    }
}

// SAFETY: it has no variables.
unsafe impl Module for Nothing {
    fn kernel(&self, _: &Signature) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Nothing))
    }
}

impl Kernel for Nothing {}

// SAFETY: work that does nothing has ended when it is submitted.
unsafe impl Event for Nothing {
    fn query(&self) -> Status {
        Status::Succeeded
    }

    fn wait(&self) -> Result<(), Fault> {
        Ok(())
    }
}
