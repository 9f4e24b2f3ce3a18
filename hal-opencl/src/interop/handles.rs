//! A device's raw handles, and the adoption of an application's own.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use hal_core::backend::Span;
use hal_core::{
    Allocator, Buffer, DeviceHandle, Error, ErrorKind, External, MemoryKind, Result, Segment,
    StreamHandle,
};
use ocl::ffi;

use super::buffer_object::BufferObject;
use crate::context::Context;
use crate::device::OpenDevice;
use crate::discovery;
use crate::driver::{fork, os};
use crate::memory::{Memory, Region, SvmAllocator};
use crate::stream::ClStream;

/// Makes a device from the application's `cl_context` and one `cl_device_id` of it. Both are
/// retained. Each call gives a separate device, with its own pool.
///
/// # Safety
/// Each handle is null, which is refused, or a live object of its type.
pub unsafe fn adopt_device(context: *mut c_void, device: *mut c_void) -> Result<DeviceHandle> {
    let listed = discovery::devices()?;
    // SAFETY: the caller vouches for both.
    let context = unsafe { Context::adopt(context, device, listed) }?;
    DeviceHandle::new(Arc::new(OpenDevice::new(context)?))
}

/// The OpenCL side of an open device. Its raw handles are valid while the device is open.
///
/// ```no_run
/// # fn main() -> hal_core::Result<()> {
/// use hal_core::{Backend, DeviceHandle};
/// use hal_opencl::{NativeDevice, OpenCl};
///
/// let device = DeviceHandle::new(OpenCl.open(0)?)?;
/// let context = NativeDevice::of(&device)?.context();
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct NativeDevice<'a> {
    handle: &'a DeviceHandle,
    open: &'a OpenDevice,
}

impl<'a> NativeDevice<'a> {
    /// Refuses a device of another backend.
    pub fn of(handle: &'a DeviceHandle) -> Result<Self> {
        let other = || Error::invalid(format!("{} is no OpenCL device", handle.info().id()));
        let open: &OpenDevice = handle.native().ok_or_else(other)?;
        fork::check()?;
        if open.context.hardware.is_pocl_cpu() {
            // With the handles, other code can run kernels of its own.
            os::survive_division_by_zero(true);
        }
        Ok(Self { handle, open })
    }

    pub(super) fn diagnose(&self, error: Error) -> Error {
        self.open.context.diagnose(error)
    }

    /// The `cl_context`.
    pub fn context(&self) -> *mut c_void {
        self.open.context.raw()
    }

    /// The `cl_device_id`.
    pub fn device(&self) -> *mut c_void {
        self.open.context.hardware.raw()
    }

    /// Makes a stream from the application's in-order `cl_command_queue`, which is retained.
    ///
    /// # Safety
    /// `queue` is null, which is refused, or a live queue. Commands that the application queues
    /// outside [`enqueue_native`](crate::enqueue_native) leave this layer's memory alone.
    pub unsafe fn adopt_queue(&self, queue: *mut c_void) -> Result<StreamHandle> {
        // SAFETY: the caller vouches for the queue, and `adopt` checks that it is this device's.
        unsafe {
            Ok(self.handle.adopt_stream(Box::new(ClStream::adopt(&self.open.context, queue)?)))
        }
    }

    /// Makes a buffer from the application's `cl_mem`, a buffer or sub-buffer of this context. It
    /// is retained until the last view and the last work on it are gone. `CL_MEM_READ_ONLY` gives
    /// a read-only buffer, and other limits on access are refused.
    ///
    /// # Safety
    /// `mem` is null, which is refused, or a live memory object. Earlier commands on it have ended,
    /// or are ahead on the adopted queue that first writes it. While it is wrapped, its bytes are
    /// used only through the result.
    pub unsafe fn wrap_buffer(&self, mem: *mut c_void) -> Result<Buffer<u8>> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.external_buffer(mem) }?.into_buffer()
    }

    /// As [`Self::wrap_buffer`], with the chance to add a [release hook](External::on_release).
    ///
    /// # Safety
    /// As for [`Self::wrap_buffer`].
    pub unsafe fn external_buffer(&self, mem: *mut c_void) -> Result<External> {
        let context = &self.open.context;
        // SAFETY: the caller vouches for the object.
        let object = unsafe { BufferObject::retain(mem) }?;
        if object.context()? != context.raw() {
            return Err(Error::invalid("the cl_mem is no buffer of this device's context"));
        }
        let host =
            ffi::CL_MEM_HOST_NO_ACCESS | ffi::CL_MEM_HOST_READ_ONLY | ffi::CL_MEM_HOST_WRITE_ONLY;
        if object.flags & (host | ffi::CL_MEM_WRITE_ONLY) != 0 {
            return Err(Error::invalid("the cl_mem is write-only or limits the host's access"));
        }
        let (origin, size, is_read_only) = (object.offset(), object.size(), object.is_read_only());
        if !origin.is_multiple_of(context.granule()) {
            let message = "the sub-buffer is aligned for another device of its context";
            return Err(Error::new(ErrorKind::Misaligned, message));
        }
        // A sub-buffer cannot have sub-buffers, so views are cut from its parent.
        let memory = Memory::new(context, object.root, object.root_size, origin..origin + size);
        // SAFETY: the bytes belong to this context, and the caller hands over their use.
        let external = unsafe {
            External::from_segment(self.handle, Segment::new(MemoryKind::Device, size, memory))
        };
        Ok(if is_read_only { external.read_only() } else { external })
    }

    /// The `cl_mem` that holds a buffer in this device's memory, and the buffer's offset in it. It
    /// is usually a sub-buffer, so that it can be used while streams work on its neighbours.
    ///
    /// The object does not keep the pool from reusing the bytes, so keep `buffer` too. Commands on
    /// it are ordered with this layer's work only within [`enqueue_native`](crate::enqueue_native).
    pub fn buffer_object(&self, buffer: &Buffer<u8>) -> Result<(BufferObject, usize)> {
        let is_usable = buffer.device() == self.handle && !buffer.is_empty();
        let unusable = || Error::invalid(format!("{buffer:?} is empty or on another device"));
        let (segment, offset) = buffer.segment().filter(|_| is_usable).ok_or_else(unusable)?;
        // SAFETY: a buffer lies in its segment, and keeps it alive beyond this call.
        let span = unsafe { Span::new(segment, offset, buffer.size()) };
        let region = Region::around(&span)?;
        let window = region.window().map_err(|error| self.diagnose(error))?;
        // SAFETY: the window is alive.
        Ok((unsafe { BufferObject::retain(window.raw()) }?, region.offset()))
    }

    /// A source of device memory whose [addresses](Buffer::address) are real pointers, from
    /// coarse-grained shared virtual memory. It caches nothing, so put a pool over it.
    /// Unsupported before OpenCL 2.0.
    pub fn svm_allocator(&self) -> Result<Arc<dyn Allocator>> {
        let native = Arc::new(SvmAllocator::new(&self.open.capacity)?);
        // SAFETY: its segments are device memory of this context.
        unsafe { self.handle.adopt_allocator(MemoryKind::Device, native) }
    }
}

impl fmt::Debug for NativeDevice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NativeDevice(context {:p}, device {:p})", self.context(), self.device())
    }
}
