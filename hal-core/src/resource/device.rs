//! An open device.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use super::fallback_hosts::FallbackHosts;
use super::heaps::{ALLOCATED_KINDS, DeviceHeaps};
use super::module_cache::ModuleCache;
use super::stream::StreamInner;
use crate::backend::{Accounts, Device};
use crate::error::{Error, Result};
use crate::native::StreamOptions;
use crate::properties::{Capabilities, Constraints, DeviceInfo, Limits, Properties};
use crate::schedule::{DeviceState, Timeline};
use crate::source::Format;
use crate::sync::{Mutex, ProcessLocal, WeakList, rank};
use crate::trace::SlowPaths;

/// An open device. Clones are equal and share everything. The device closes once they, its
/// streams, its buffers and its modules are all dropped.
///
/// ```
/// use hal_core::MemoryKind;
///
/// let device = hal_host::open()?; // or `hal_runtime::open("auto")`
/// let numbers = device.alloc::<u32>(3)?;
/// device.write(&[1, 2, 3], &numbers)?;
/// assert_eq!(device.download(&numbers)?, [1, 2, 3]);
/// assert_eq!(device.memory_stats(MemoryKind::Device).live, 12);
/// # Ok::<(), hal_core::Error>(())
/// ```
#[derive(Clone)]
pub struct DeviceHandle(pub(crate) Arc<DeviceInner>);

pub(crate) struct DeviceInner {
    properties: Properties,
    state: Arc<DeviceState>,
    heaps: ProcessLocal<DeviceHeaps>,
    pub(crate) modules: ProcessLocal<ModuleCache>,
    pub(crate) fallback_hosts: ProcessLocal<FallbackHosts>,
    pub(crate) slow_paths: Arc<SlowPaths>,
    /// The streams that hold a staging chunk.
    pub(crate) staging_streams: WeakList<StreamInner>,
    /// Idle streams for blocking calls. Handles would keep the device open forever.
    pub(super) idle_streams: Mutex<Vec<Arc<Timeline>>, rank::Handle>,
    pub(crate) native: ProcessLocal<Arc<dyn Device>>,
}

impl Drop for DeviceInner {
    fn drop(&mut self) {
        self.idle_streams.get_mut().iter().for_each(Timeline::close);
        self.state.trace.inspect(|trace| trace.flush());
    }
}

impl DeviceHandle {
    /// Puts the safe layer over a backend's device.
    pub fn new(native: Arc<dyn Device>) -> Result<Self> {
        Self::open(native, None)
    }

    /// The slow paths and the kernels of a fallback host count as those of its `owner`.
    pub(super) fn open(native: Arc<dyn Device>, owner: Option<&Self>) -> Result<Self> {
        let mut properties = native.properties().clone();
        let Properties { limits, constraints, .. } = &properties;
        let alignments = [
            limits.alignment,
            constraints.granule,
            constraints.mapped_granule,
            constraints.copy_alignment,
        ];
        if alignments.iter().any(|align| !align.is_power_of_two() || *align > limits.alignment) {
            return Err(Error::invalid(format!("the backend's alignments {alignments:?} clash")));
        }
        properties.capabilities.add_emulations();
        let profiles = owner.map(|owner| Arc::clone(&owner.state().profiles));
        let state = DeviceState::new(&properties, profiles.unwrap_or_default());
        tracing::debug!(device = properties.info.id(), name = properties.info.name, "opened");
        let slow_paths = match owner {
            Some(owner) => Arc::clone(&owner.0.slow_paths),
            None => Arc::new(SlowPaths::new(state.trace.map(|trace| (trace, state.id.0)))),
        };
        let (heaps, mut accounts) =
            (DeviceHeaps::new(&native, &state)?, Accounts::new(&slow_paths));
        for kind in ALLOCATED_KINDS {
            accounts.add(kind, &heaps.driver(kind)?.reserved, heaps.pool(kind)?);
        }
        std::iter::successors(Some(&*native), |device| device.wrapped())
            .for_each(|device| device.attach(&accounts));
        Ok(Self(Arc::new(DeviceInner {
            heaps: ProcessLocal::new(heaps),
            modules: ProcessLocal::new(ModuleCache::default()),
            fallback_hosts: ProcessLocal::new(FallbackHosts::default()),
            slow_paths,
            staging_streams: WeakList::default(),
            idle_streams: Mutex::default(),
            properties,
            state,
            native: ProcessLocal::new(native),
        })))
    }

    /// Which device this is.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.properties.info
    }

    /// The limits that are enforced.
    #[inline]
    pub fn limits(&self) -> &Limits {
        &self.0.properties.limits
    }

    /// Which optional features work, and how.
    pub fn capabilities(&self) -> &Capabilities {
        &self.0.properties.capabilities
    }

    /// The kernel formats that the device runs, best first.
    pub fn formats(&self) -> &[Format] {
        &self.0.properties.formats
    }

    #[inline]
    pub(crate) fn constraints(&self) -> &Constraints {
        &self.0.properties.constraints
    }

    /// Whether the device is known to be gone. Open it again to get a new one.
    pub fn is_lost(&self) -> bool {
        self.state().check().is_err()
    }

    /// The backend's device, if it is a `T`. Backends offer their native handles there.
    pub fn native<T: Device>(&self) -> Option<&T> {
        std::iter::successors(Some(&**self.0.native), |device| device.wrapped())
            .find_map(|device| (device as &dyn Any).downcast_ref())
    }

    /// A reference that does not keep the device open.
    pub fn downgrade(&self) -> WeakDevice {
        WeakDevice(Arc::downgrade(&self.0))
    }

    /// What the device's timelines share.
    #[inline]
    pub(crate) fn state(&self) -> &Arc<DeviceState> {
        &self.0.state
    }

    #[inline]
    pub(crate) fn heaps(&self) -> &DeviceHeaps {
        &self.0.heaps
    }

    /// A timeline over a new stream of the backend.
    pub(crate) fn new_timeline(&self, options: &StreamOptions) -> Result<Arc<Timeline>> {
        let state = self.state();
        state.check()?;
        let native = self.0.native.create_stream(options).map_err(|error| state.observe(error))?;
        Ok(Timeline::new(state, native, options.label.as_deref()))
    }
}

impl PartialEq for DeviceHandle {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for DeviceHandle {}

impl Hash for DeviceHandle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.state().id.hash(state);
    }
}

impl fmt::Debug for DeviceHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}, {:?})", self.info().id(), self.info().name)
    }
}

/// A reference to a device that does not keep it open.
#[derive(Clone, Debug, Default)]
pub struct WeakDevice(Weak<DeviceInner>);

impl WeakDevice {
    /// The device, if it is still open.
    pub fn upgrade(&self) -> Option<DeviceHandle> {
        self.0.upgrade().map(DeviceHandle)
    }
}
