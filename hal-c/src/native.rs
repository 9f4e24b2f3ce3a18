//! The drivers' own handles, for vendors' libraries and for programs that use a driver themselves.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use hal_runtime::opencl::{self, NativeDevice};
use hal_runtime::{BufferUse, DeviceHandle, Error, Result, StreamHandle, acl};

use crate::boundary::{call, check_flags, create, null};
use crate::buffer::hal_buffer_t;
use crate::callback::{hal_buffer_use_t, read_uses};
use crate::device::hal_device_t;
use crate::host_memory::{HAL_WRAP_READ_ONLY, finish_wrapping};
use crate::library::hal_release_fn_t;
use crate::status::{hal_status_t, run_callback};
use crate::stream::hal_stream_t;

/// Where a driver reaches a buffer.
#[repr(C)]
#[derive(Debug)]
pub struct hal_native_buffer_t {
    /// A `cl_mem`, or an address on the NPU. It is NULL if the buffer is empty, or is host memory
    /// that the device's kernels cannot reach.
    pub memory: *mut c_void,
    /// The bytes from the start of `memory` to the buffer's first, which is 0 on Ascend.
    pub offset: usize,
    /// The buffer's size in bytes, or 0 if `memory` is NULL.
    pub size: usize,
}

const UNREACHABLE: hal_native_buffer_t =
    hal_native_buffer_t { memory: null_mut(), offset: 0, size: 0 };

/// Queues work on `queue`, which is a `cl_command_queue` or an `aclrtStream` whose context is
/// current. Any result but `HAL_SUCCESS` fails the stream.
pub type hal_native_work_fn_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        queue: *mut c_void,
        buffers: *const hal_native_buffer_t,
        count: usize,
    ) -> MaybeUninit<hal_status_t>,
>;

/// The backends whose handles C can use. wgpu's are Rust objects, and the host has none.
enum Driver<'a> {
    OpenCl(NativeDevice<'a>),
    Acl,
}

impl<'a> Driver<'a> {
    fn of(device: &'a DeviceHandle) -> Result<Self> {
        match device.info().backend.as_str() {
            "opencl" => NativeDevice::of(device).map(Self::OpenCl),
            "acl" => Ok(Self::Acl),
            other => {
                Err(Error::unsupported(format!("the {other} backend has no native handles for C")))
            }
        }
    }
}

/// Gives an OpenCL device's `cl_context` and `cl_device_id`, or an Ascend device's `aclrtContext`
/// and NULL. They are valid while the device is open. Other backends have no native handles.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_get_native(
    device: Option<&hal_device_t>,
    context: Option<&mut *mut c_void>,
    device_id: Option<&mut *mut c_void>,
) -> hal_status_t {
    call(|| {
        let (device, context, device_id) = (&need!(device).0, need!(context), need!(device_id));
        (*context, *device_id) = match Driver::of(device)? {
            Driver::OpenCl(native) => (native.context(), native.device()),
            Driver::Acl => (acl::context(device)?, null_mut()),
        };
        Ok(())
    })
}

/// Makes a device from the program's `cl_context` and one `cl_device_id` of it, which are retained.
/// Each call gives a separate device, with its own pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_adopt_opencl(
    context: *mut c_void,
    device_id: *mut c_void,
    device: Option<&mut *mut hal_device_t>,
) -> hal_status_t {
    create(device, || {
        if context.is_null() || device_id.is_null() {
            return Err(null("the context or the device_id"));
        }
        // SAFETY: each handle is a live object of its type.
        unsafe { opencl::adopt_device(context, device_id) }.map(hal_device_t::new)
    })
}

/// Makes a device that works in the program's `aclrtContext`, such as torch_npu's. The context must
/// outlive the device and all its work. The device's first stream puts it in stop mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_adopt_acl(
    context: *mut c_void,
    device: Option<&mut *mut hal_device_t>,
) -> hal_status_t {
    create(device, || {
        // SAFETY: the context is null, or alive for as long as the comment says.
        DeviceHandle::new(unsafe { acl::Acl::new().adopt_context(context) }?).map(hal_device_t::new)
    })
}

/// Makes a stream from the program's own, which is of the device's context. An in-order
/// `cl_command_queue` is retained, and an `aclrtStream` must outlive the stream and its work. The
/// program's own work on it touches the library's buffers only in `hal_stream_enqueue_native`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_adopt(
    device: Option<&hal_device_t>,
    queue: *mut c_void,
    stream: Option<&mut *mut hal_stream_t>,
) -> hal_status_t {
    create(stream, || {
        let device = &need!(device).0;
        // SAFETY: the queue is null or as the comment says.
        let adopted = unsafe {
            match Driver::of(device)? {
                Driver::OpenCl(native) => native.adopt_queue(queue),
                Driver::Acl => acl::adopt_stream(device, queue),
            }
        };
        adopted.map(hal_stream_t)
    })
}

/// Makes a buffer over the first `size` bytes of the program's device memory, with no copy. `memory`
/// is a `cl_mem` of the device's context, which is retained, or an address on the NPU.
///
/// Earlier work on it has ended. `release` may be NULL, and runs after the last view is released
/// and the last work has ended. Until then the program uses the memory only through the buffer.
/// `flags` is 0 or `HAL_WRAP_READ_ONLY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_wrap_native_memory(
    device: Option<&hal_device_t>,
    memory: *mut c_void,
    size: usize,
    flags: u32,
    release: hal_release_fn_t,
    user_data: *mut c_void,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    // SAFETY: the caller hands the memory over until `release` is called.
    create(buffer, || unsafe {
        check_flags(flags, HAL_WRAP_READ_ONLY)?;
        let device = &need!(device).0;
        let external = match Driver::of(device)? {
            Driver::OpenCl(native) => native.external_buffer(memory)?,
            Driver::Acl => acl::external(device, memory, size)?,
        };
        finish_wrapping(external, size, flags, release, user_data)
    })
}

/// Lets `work` queue a native library's work on an OpenCL or Ascend stream, ordered like a kernel
/// with those `count` uses. It runs on the calling thread, and queues only on the queue that it
/// gets. What it queues touches the library's buffers only as declared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_enqueue_native(
    stream: Option<&hal_stream_t>,
    uses: *const hal_buffer_use_t,
    count: usize,
    work: hal_native_work_fn_t,
    user_data: *mut c_void,
) -> hal_status_t {
    // SAFETY: the array has `count` entries, and the caller vouches for the work.
    call(|| unsafe {
        let (stream, work, (uses, _)) = (&need!(stream).0, need!(work), read_uses(uses, count)?);
        enqueue(stream, &uses, |queue, buffers| {
            run_callback("native work", || work(user_data, queue, buffers.as_ptr(), buffers.len()))
        })
    })
}

/// # Safety
/// As for [`StreamHandle::foreign`].
unsafe fn enqueue(
    stream: &StreamHandle,
    uses: &[BufferUse<'_>],
    work: impl FnOnce(*mut c_void, Vec<hal_native_buffer_t>) -> Result<()>,
) -> Result<()> {
    let all = 0..uses.len();
    // SAFETY: the caller's promise.
    unsafe {
        match Driver::of(stream.device())? {
            Driver::OpenCl(_) => opencl::enqueue_native(stream, uses, |native| {
                let place = |it: opencl::NativeBuffer| hal_native_buffer_t {
                    memory: it.mem(),
                    offset: it.offset(),
                    size: it.size(),
                };
                work(
                    native.queue(),
                    all.map(|index| native.buffer(index).map_or(UNREACHABLE, place)).collect(),
                )
            }),
            Driver::Acl => stream.foreign(uses, |foreign| {
                let place = |index| {
                    let span = foreign.span(index).ok()?;
                    let memory =
                        std::ptr::with_exposed_provenance_mut(span.device_address()? as usize);
                    Some(hal_native_buffer_t { memory, offset: 0, size: span.size() })
                };
                let buffers = all.map(|index| place(index).unwrap_or(UNREACHABLE)).collect();
                acl::with_stream(foreign, |queue| work(queue, buffers))
            }),
        }
    }
}
