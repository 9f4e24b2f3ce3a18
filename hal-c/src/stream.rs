//! Streams.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use hal_runtime::{Priority, StreamHandle, StreamOptions};

use crate::boundary::{
    self, Options, answer, call, check_flags, create, decode, optional_text, read_options, timeout,
};
use crate::device::hal_device_t;
use crate::status::hal_status_t;

/// An in-order queue of work on a device. Calls return once their work is queued.
///
/// Work that conflicts with another stream's waits for it by itself. The first failure sticks: the
/// stream then refuses work, and everything that it should have written reports that failure.
pub struct hal_stream_t(pub(crate) StreamHandle);

impl hal_stream_t {
    /// A handle for C code in the same program, whose pointer is that of the `Arc`.
    pub fn from_rust(stream: StreamHandle) -> Arc<Self> {
        Arc::new(Self(stream))
    }
}

/// How a stream ranks against the device's others. It never changes a result.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_priority_t {
    /// The default.
    HAL_PRIORITY_NORMAL = 0,
    /// Background work.
    HAL_PRIORITY_LOW = 1,
    /// Work that should overtake the rest.
    HAL_PRIORITY_HIGH = 2,
}

meanings!(hal_priority_t => Priority {
    HAL_PRIORITY_NORMAL => Priority::Normal,
    HAL_PRIORITY_LOW => Priority::Low,
    HAL_PRIORITY_HIGH => Priority::High,
});

/// A hint for a stream: spend memory and set-up time to make launches cheaper.
pub const HAL_STREAM_FAST_LAUNCH: u32 = 1;
/// A hint for a stream: spend processor time to notice completion sooner.
pub const HAL_STREAM_FAST_SYNC: u32 = 2;

/// How to make a stream.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_stream_options_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The name in errors and traces, or NULL.
    pub label: *const c_char,
    /// The rank against other streams.
    pub priority: MaybeUninit<hal_priority_t>,
    /// Any of `HAL_STREAM_FAST_LAUNCH` and `HAL_STREAM_FAST_SYNC`.
    pub flags: u32,
}

// SAFETY: it has only numbers and a raw pointer.
unsafe impl Options for hal_stream_options_t {}

/// Makes a stream. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_create(
    device: Option<&hal_device_t>,
    options: *const hal_stream_options_t,
    stream: Option<&mut *mut hal_stream_t>,
) -> hal_status_t {
    create(stream, || {
        // SAFETY: the options are null or start with their size, and the label is null or a string.
        let (label, priority, flags) = unsafe {
            let given = read_options(options)?;
            (optional_text(given.label, "label")?, decode(given.priority)?, given.flags)
        };
        check_flags(flags, HAL_STREAM_FAST_LAUNCH | HAL_STREAM_FAST_SYNC)?;
        let mut options = StreamOptions::new()
            .priority(priority)
            .fast_launch(flags & HAL_STREAM_FAST_LAUNCH != 0)
            .fast_sync(flags & HAL_STREAM_FAST_SYNC != 0);
        options.label = label.map(str::to_owned);
        need!(device).0.stream_with(&options).map(hal_stream_t)
    })
}

/// Adds a reference to a stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_retain(stream: *const hal_stream_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(stream) }
}

/// Gives up a reference to a stream. It does not wait, and the queued work goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_release(stream: *mut hal_stream_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(stream) }
}

/// A new handle to the stream's device.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_get_device(
    stream: Option<&hal_stream_t>,
    device: Option<&mut *mut hal_device_t>,
) -> hal_status_t {
    create(device, || Ok(hal_device_t::new(need!(stream).0.device().clone())))
}

/// Waits for everything that is queued so far, and gives the stream's failure if it has one.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_synchronize(
    stream: Option<&hal_stream_t>,
    timeout_ns: u64,
) -> hal_status_t {
    call(|| match (&need!(stream).0, timeout(timeout_ns)) {
        (stream, Some(timeout)) => stream.synchronize_timeout(timeout),
        (stream, None) => stream.synchronize(),
    })
}

/// Says without blocking whether everything that is queued so far has succeeded, or gives the
/// stream's failure.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_query(
    stream: Option<&hal_stream_t>,
    is_done: Option<&mut bool>,
) -> hal_status_t {
    answer(is_done, || need!(stream).0.is_done())
}

/// Hands batched work to the driver now. Without this it is handed over within a few milliseconds.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_flush(stream: Option<&hal_stream_t>) -> hal_status_t {
    call(|| need!(stream).0.flush())
}

/// Makes a stream that is known to have failed take work again. Its failed results stay failed
/// until a fill, a copy or a write-only output overwrites them. A WGSL output is write-only only
/// after `hal_source_set_write_only`.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_renew(stream: Option<&hal_stream_t>) -> hal_status_t {
    call(|| need!(stream).0.renew())
}
