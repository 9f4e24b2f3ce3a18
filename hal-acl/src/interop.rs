//! ACL's own handles, for vendor operators and for applications that use ACL themselves.

use std::ffi::c_void;
use std::sync::Arc;

use hal_core::{
    Buffer, Device, DeviceHandle, Error, External, Feature, ForeignWork, MemoryKind, Pod, Result,
    Segment, StreamHandle,
};

use crate::call::Raw;
use crate::device::AclDevice;
use crate::owned::Queue;
use crate::stream::AclStream;

/// An `aclrtContext`.
pub type NativeContext = *mut c_void;

/// An `aclrtStream`.
pub type NativeStream = *mut c_void;

fn backend_of(device: &DeviceHandle) -> Result<&AclDevice> {
    device.native().ok_or_else(|| Error::invalid(format!("{device:?} is not an ACL device")))
}

/// The device's context, which stays valid while the device is open.
pub fn context(device: &DeviceHandle) -> Result<NativeContext> {
    Ok(backend_of(device)?.context().raw().0)
}

/// Where the NPU's kernels reach the buffer, or NULL if it is empty.
///
/// Use it only in [foreign work](StreamHandle::foreign) that declares the buffer. For registered
/// memory this is the mapped address, which ACL's copies must not be given.
pub fn address<T: Pod>(buffer: &Buffer<T>) -> Result<*mut c_void> {
    backend_of(buffer.device())?;
    let Some((segment, offset)) = buffer.segment().filter(|_| !buffer.is_empty()) else {
        return Ok(std::ptr::null_mut());
    };
    let start = segment.device_address();
    let start = start.ok_or_else(|| Error::invalid(format!("kernels cannot reach {buffer:?}")))?;
    Ok(Raw::at(start + offset as u64).0)
}

/// Wraps `size` bytes of the application's memory on this NPU, such as a tensor of torch_npu.
/// Free them in [`External::on_release`]. Where ACL can tell, it is asked whether the first and the
/// last byte are this NPU's.
///
/// # Safety
/// If the bytes are this NPU's memory, or ACL cannot tell, they lie in one allocation that lasts
/// until the memory is released. Earlier work on them has ended, and until the release they are
/// used only through the result. After a fault on a 310P, the application destroys its
/// [adopted streams](adopt_stream) before it frees them.
pub unsafe fn external(device: &DeviceHandle, start: *mut c_void, size: usize) -> Result<External> {
    let (backend, first) = (backend_of(device)?, Raw(start).address());
    let last = first.checked_add(size.saturating_sub(1) as u64).filter(|_| first != 0);
    let can_tell = device.capabilities().is_native(Feature::PointerQuery);
    let is_own = |address| !can_tell || backend.pointer_kind(address) == Some(MemoryKind::Device);
    if !last.is_some_and(|last| is_own(first) && is_own(last)) {
        let device = device.info().id();
        return Err(Error::invalid(format!(
            "{size} bytes at {start:p} are not memory of {device}"
        )));
    }
    // SAFETY: the caller hands over these bytes of the NPU, whose context the segment keeps.
    unsafe {
        let segment = Segment::new(MemoryKind::Device, size, Arc::clone(backend.context()));
        Ok(External::from_segment(device, segment.with_device_address(first)))
    }
}

/// Calls `queue` with the stream of some [foreign work](StreamHandle::foreign), and with its
/// context current. The stream is valid only during the call.
///
/// ```no_run
/// # use hal_core::{Access, Buffer, Result, StreamHandle};
/// # type Pointer = *mut std::ffi::c_void;
/// # unsafe fn vendor_relu(_: Pointer, _: Pointer) -> Result<()> { Ok(()) }
/// fn relu(stream: &StreamHandle, x: &Buffer<f32>) -> Result<()> {
///     let data = hal_acl::address(x)?;
///     // SAFETY: the operator queues on this stream alone, and touches only `x`.
///     unsafe {
///         stream.foreign(&[x.used_as(Access::ReadWrite)], |work| {
///             hal_acl::with_stream(work, |native| vendor_relu(data, native))
///         })
///     }
/// }
/// ```
pub fn with_stream<R>(
    work: &mut ForeignWork<'_>,
    queue: impl FnOnce(NativeStream) -> Result<R>,
) -> Result<R> {
    // The caller's errors stay apart from ACL's, which would fail the whole device.
    work.stream::<AclStream>()?.queue().lend(|stream| queue(stream.0))?
}

/// Puts the safe layer over the application's stream, such as torch_npu's current one. `device`
/// must work in that stream's context: see [`Acl::adopt_context`](crate::Acl::adopt_context).
///
/// The stream is never destroyed. Its context is put in stop mode, and after a fault its work is
/// aborted. A 310P cannot abort, so there the device's memory is never freed after a fault.
///
/// # Safety
/// `stream` is an `aclrtStream` that outlives the result and the work queued through it. It is
/// not being captured, and has none of the flags that make synchronisation return early. The
/// application's own work on it touches this layer's memory only as declared foreign work. After a
/// fault on a 310P, the application destroys the stream before it reads or drops the host memory,
/// or another device's memory, that the stream's work uses.
pub unsafe fn adopt_stream(device: &DeviceHandle, stream: NativeStream) -> Result<StreamHandle> {
    if stream.is_null() {
        return Err(Error::invalid("the stream to adopt is NULL"));
    }
    // SAFETY: the caller vouches for the stream, and ACL refuses one of another context.
    unsafe {
        let queue = Queue::borrow(backend_of(device)?.context(), Raw(stream))?;
        Ok(device.adopt_stream(Box::new(AclStream::new(queue))))
    }
}
