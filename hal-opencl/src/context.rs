//! The driver state that everything on one open device shares.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use hal_core::backend::Properties;
use hal_core::{Error, Priority, Result};
use ocl::ffi::{self, cl_context, cl_device_id, cl_int};

use crate::driver::info::query;
use crate::driver::object::{ClContext, ClQueue, Owned};
use crate::driver::{library, os};
use crate::fault::Faults;
use crate::hardware::Hardware;

// From `cl_khr_priority_hints`.
const QUEUE_PRIORITY_KHR: u64 = 0x1096;
const PRIORITY_HIGH_KHR: u64 = 1;
const PRIORITY_LOW_KHR: u64 = 4;

type CreateQueueWithProperties = unsafe extern "system" fn(
    cl_context,
    cl_device_id,
    *const u64,
    *mut cl_int,
) -> ffi::cl_command_queue;

/// A `cl_context` and the one device of it that is used.
pub(crate) struct Context {
    handle: Owned<ClContext>,
    pub(crate) hardware: Hardware,
    pub(crate) properties: Properties,
    pub(crate) faults: Arc<Faults>,
    /// The sub-buffers that all segments have in their caches.
    pub(crate) cached_windows: AtomicUsize,
}

impl Context {
    pub(crate) fn create(hardware: Hardware, index: usize) -> Result<Self> {
        let platform = hardware.platform()?.expose_provenance().cast_signed();
        let settings = [ffi::CL_CONTEXT_PLATFORM as isize, platform, 0];
        // SAFETY: the settings end in 0, and the list is one live device.
        let handle = os::keep_signal_handlers(|| unsafe {
            Owned::create("clCreateContext", |code| {
                ffi::clCreateContext(settings.as_ptr(), 1, &hardware.raw(), None, null_mut(), code)
            })
        })?;
        Self::new(handle, hardware, index)
    }

    fn new(handle: Owned<ClContext>, hardware: Hardware, index: usize) -> Result<Self> {
        Ok(Self {
            handle,
            properties: hardware.properties(index)?,
            hardware,
            faults: Arc::default(),
            cached_windows: AtomicUsize::new(0),
        })
    }

    /// Shares an application's context. The device's index is its place among those `listed`.
    ///
    /// # Safety
    /// Each handle is null or alive.
    pub(crate) unsafe fn adopt(
        context: cl_context,
        device: cl_device_id,
        listed: &[Hardware],
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the context.
        let handle = unsafe { Owned::retain(context) }?;
        // SAFETY: the context is alive.
        let members = unsafe { query!(clGetContextInfo(context, ffi::CL_CONTEXT_DEVICES)) };
        if !members.list::<usize>()?.contains(&device.addr()) {
            return Err(Error::invalid("the cl_device_id is not one of the context's devices"));
        }
        // SAFETY: the context keeps its devices alive.
        let hardware = unsafe { Hardware::new(device) }?;
        // A sub-device is not listed, and gets an index that no selector opens.
        let index = listed.iter().position(|other| other.raw() == device).unwrap_or(listed.len());
        Self::new(handle, hardware, index)
    }

    pub(crate) fn raw(&self) -> cl_context {
        self.handle.raw()
    }

    /// The alignment of a sub-buffer's start.
    pub(crate) fn granule(&self) -> usize {
        self.properties.constraints.granule
    }

    /// An in-order queue with the given `cl_command_queue_properties`.
    pub(crate) fn queue(&self, flags: u64) -> Result<Owned<ClQueue>> {
        // SAFETY: the context and its device are alive.
        unsafe {
            Owned::create("clCreateCommandQueue", |code| {
                ffi::clCreateCommandQueue(self.raw(), self.hardware.raw(), flags, code)
            })
        }
    }

    /// An in-order queue that has the priority if the driver knows priorities.
    pub(crate) fn ranked_queue(&self, priority: Priority) -> Result<Owned<ClQueue>> {
        let rank = match priority {
            Priority::High if self.hardware.has_priorities() => PRIORITY_HIGH_KHR,
            Priority::Low if self.hardware.has_priorities() => PRIORITY_LOW_KHR,
            _ => return self.queue(0),
        };
        let name = c"clCreateCommandQueueWithProperties";
        // SAFETY: this is the function's type.
        let Some(create) = (unsafe { library::function::<CreateQueueWithProperties>(name) }) else {
            return self.queue(0);
        };
        let settings = [QUEUE_PRIORITY_KHR, rank, 0];
        // SAFETY: the context and its device are alive, and the settings end in 0.
        unsafe {
            Owned::create("clCreateCommandQueueWithProperties", |code| {
                create(self.raw(), self.hardware.raw(), settings.as_ptr(), code)
            })
        }
    }
}
