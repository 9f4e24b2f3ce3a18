//! The traits through which a backend offers its devices.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use super::accounts::Accounts;
use crate::alloc::{Allocator, Reservation};
use crate::error::{Error, Result};
use crate::native::{MemoryKind, Module, Segment, Stream, StreamOptions};
use crate::properties::{DeviceInfo, DeviceMemory, Properties};
use crate::source::{Code, ModuleSource};

/// A family of devices behind one driver interface.
///
/// ```
/// use hal_core::{Backend, DeviceHandle};
///
/// let backend: &dyn Backend = &hal_host::Host;
/// let first = backend.devices()?.remove(0);
/// let device = DeviceHandle::new(backend.open(first.index)?)?;
/// assert_eq!(device.info().backend, backend.name());
/// # Ok::<(), hal_core::Error>(())
/// ```
pub trait Backend: Send + Sync {
    /// The name in selectors, such as `opencl`.
    fn name(&self) -> &str;

    /// Other names that select it.
    fn aliases(&self) -> &[&str] {
        &[]
    }

    /// The devices, without creating a context. When there is none, an
    /// [`Unavailable`](crate::ErrorKind::Unavailable) error that says what to install.
    fn devices(&self) -> Result<Vec<DeviceInfo>>;

    /// Opens the device with that index anew.
    fn open(&self, index: usize) -> Result<Arc<dyn Device>>;
}

/// A backend's open device. Any thread may call it, with no set-up. Programs hold a
/// [`DeviceHandle`](crate::DeviceHandle) instead.
///
/// Streams, events, segments and modules can outlive this value, so each keeps alive the driver
/// state that it needs.
///
/// # Safety
/// The properties are true and never change. Streams, segments and modules from this device work
/// with each other. Segments from its allocators have the kind that was asked for.
pub unsafe trait Device: Any + Send + Sync {
    /// The device's identity, limits, features and constraints.
    fn properties(&self) -> &Properties;

    /// The driver's allocator for a kind of memory, with no caching. `Device` memory is required.
    /// For `Pinned` or `Managed`, `None` makes `hal-core` emulate it with host memory.
    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>>;

    /// A new stream, ordered with no other.
    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>>;

    /// Builds `code`, which is the part of `source` in one of the device's formats. A failure is
    /// a [`Compile`](crate::ErrorKind::Compile) error with the log. The source has only the
    /// signatures for which this code was chosen, so the code may hold further kernels.
    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>>;

    /// The driver's figures for the device's memory.
    fn memory(&self) -> DeviceMemory {
        DeviceMemory::default()
    }

    /// At least `size` bytes of addresses for a pool to grow in. After an error the pool uses
    /// separate segments.
    fn reserve(&self, kind: MemoryKind, size: usize) -> Result<Reservation> {
        let _ = (kind, size);
        Err(Error::unsupported("the device has no virtual memory"))
    }

    /// Pins the user's memory, as a `Registered` segment of exactly these bytes whose drop undoes
    /// it. With `map`, the segment has a device address if the driver can give one. After
    /// `Unsupported`, `hal-core` stages its copies instead.
    ///
    /// # Safety
    /// The bytes stay valid, and are touched only through the segment, until it is dropped.
    unsafe fn register(&self, start: NonNull<u8>, size: usize, map: bool) -> Result<Segment> {
        let _ = (start, size, map);
        Err(Error::unsupported("the driver cannot register host memory"))
    }

    /// The kind of this device's memory at an address that `hal-core` does not know, if the
    /// driver knows it.
    fn pointer_kind(&self, address: u64) -> Option<MemoryKind> {
        let _ = address;
        None
    }

    /// Lets this device's streams copy to and from `peer`'s memory, and says whether they now
    /// can. It may be called repeatedly.
    fn enable_peer(&self, peer: &dyn Device) -> bool {
        let _ = peer;
        false
    }

    /// Sets or lifts the driver's limit on one launch's run time. After `Unsupported`, `hal-core`
    /// watches launches itself.
    fn set_operation_timeout(&self, limit: Option<Duration>) -> Result<GrantedTimeout> {
        let _ = limit;
        Err(Error::unsupported("the driver cannot limit an operation's time"))
    }

    /// Offers the accounts of a handle that is being made for this device, to a backend that takes
    /// memory for its own use. The devices that this one [wraps](Self::wrapped) are offered them too.
    /// A wrapper may hide a device, so the backend must bound that memory without them as well.
    fn attach(&self, accounts: &Accounts) {
        let _ = accounts;
    }

    /// The device that this one is a wrapper around, so that its native handles stay in reach.
    fn wrapped(&self) -> Option<&dyn Device> {
        None
    }
}

/// What a limit on run time applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeoutScope {
    /// The streams of this device.
    Device,
    /// Every user of the driver in this process.
    Process,
}

/// The limit on one launch's run time that is really in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GrantedTimeout {
    /// The limit after the driver's rounding, or `None` if there is none.
    pub limit: Option<Duration>,
    /// What it applies to.
    pub scope: TimeoutScope,
}

impl GrantedTimeout {
    /// The two facts.
    pub fn new(limit: Option<Duration>, scope: TimeoutScope) -> Self {
        Self { limit, scope }
    }
}
