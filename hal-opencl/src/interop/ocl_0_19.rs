//! The raw handles as counted references of `ocl` 0.19. For the other direction, pass `as_ptr()`.

use ocl::core::{CommandQueue, Context, DeviceId, Mem};

use super::handles::NativeDevice;
use super::work::{NativeBuffer, NativeWork};

impl NativeDevice<'_> {
    /// [`Self::context`] as `ocl`'s type.
    pub fn ocl_context(&self) -> Context {
        // SAFETY: the context is alive, and the result retains it.
        unsafe { Context::from_raw_copied_ptr(self.context()) }
    }

    /// [`Self::device`] as `ocl`'s type.
    pub fn ocl_device(&self) -> DeviceId {
        // SAFETY: the device is alive.
        unsafe { DeviceId::from_raw(self.device()) }
    }
}

impl NativeWork<'_> {
    /// [`Self::queue`] as `ocl`'s type.
    pub fn ocl_queue(&self) -> CommandQueue {
        // SAFETY: the queue is alive, and the result retains it.
        unsafe { CommandQueue::from_raw_copied_ptr(self.queue()) }
    }
}

impl NativeBuffer<'_> {
    /// [`Self::mem`] as `ocl`'s type.
    pub fn ocl_mem(&self) -> Mem {
        // SAFETY: the buffer is alive, and the result retains it.
        unsafe { Mem::from_raw_copied_ptr(self.mem()) }
    }
}
