//! The host's access to buffers, and buffers over the program's own host memory.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

use hal_runtime::{Access, Error, ErrorKind, External, Pinning, Result};

use crate::boundary::{self, check_flags, create, decode, null, with_release};
use crate::buffer::hal_buffer_t;
use crate::device::hal_device_t;
use crate::library::hal_release_fn_t;
use crate::status::hal_status_t;

/// The host's hold on a buffer's bytes. While it lasts, a conflicting use gives `HAL_ERROR_BUSY`.
pub struct hal_mapping_t {
    _guard: Box<dyn Send + Sync>,
}

/// What work or the host does with a range of memory.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum hal_access_t {
    /// Reads it.
    HAL_ACCESS_READ = 1,
    /// Replaces all of it, so that an earlier failure to write it no longer matters.
    HAL_ACCESS_WRITE = 2,
    /// Reads and writes it, or writes only a part.
    HAL_ACCESS_READ_WRITE = 3,
}

meanings!(hal_access_t => Access {
    HAL_ACCESS_READ => Access::Read,
    HAL_ACCESS_WRITE => Access::Write,
    HAL_ACCESS_READ_WRITE => Access::ReadWrite,
});

/// A flag of `hal_buffer_map`: while conflicting work is pending, give `HAL_ERROR_TIMEOUT` at once.
pub const HAL_MAP_NO_WAIT: u32 = 1;

/// A flag of wrapped memory: refuse every write to it.
pub const HAL_WRAP_READ_ONLY: u32 = 1;
/// A flag of wrapped host memory: pin it, so that copies need no staging.
pub const HAL_WRAP_PINNED: u32 = 2;
/// A flag of wrapped host memory: pin it, and let kernels use it in place where the device can.
pub const HAL_WRAP_MAPPED: u32 = 4;

/// Waits for the work that conflicts with `access`, and lets the host use the bytes at `data` until
/// `hal_buffer_unmap`. It gives the failure of an earlier write, whatever the access. Device memory
/// is refused. `flags` is 0 or `HAL_MAP_NO_WAIT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_buffer_map(
    buffer: Option<&hal_buffer_t>,
    access: MaybeUninit<hal_access_t>,
    flags: u32,
    mapping: Option<&mut *mut hal_mapping_t>,
    data: Option<&mut *mut c_void>,
) -> hal_status_t {
    create(mapping, || {
        let data = need!(data);
        *data = null_mut();
        check_flags(flags, HAL_MAP_NO_WAIT)?;
        let (buffer, waits) = (&need!(buffer).0, flags & HAL_MAP_NO_WAIT == 0);
        let guard: Option<Box<dyn Send + Sync>> =
            // SAFETY: C passes a number.
            if unsafe { decode(access) }?.writes() {
                let guard = if waits { Some(buffer.write()?) } else { buffer.try_write()? };
                guard.map(|mut guard| {
                    *data = guard.as_mut_ptr().cast();
                    Box::new(guard) as _
                })
            } else {
                let guard = if waits { Some(buffer.read()?) } else { buffer.try_read()? };
                guard.map(|guard| {
                    *data = guard.as_ptr().cast_mut().cast();
                    Box::new(guard) as _
                })
            };
        let pending = || Error::new(ErrorKind::Timeout, "work on the buffer is pending");
        Ok(hal_mapping_t { _guard: guard.ok_or_else(pending)? })
    })
}

/// Ends a mapping, on any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_buffer_unmap(mapping: *mut hal_mapping_t) {
    // SAFETY: the caller gives up the mapping.
    unsafe { boundary::release(mapping) }
}

/// Makes a buffer over `size` bytes of the program's host memory, with no copy.
///
/// `release` may be NULL, and runs after the last view is released and the last work has ended.
/// Until then the program uses the bytes only through the buffer. `flags` has any of
/// `HAL_WRAP_READ_ONLY`, `HAL_WRAP_PINNED` and `HAL_WRAP_MAPPED`. What the driver cannot do with
/// the memory is done through staged copies, with the same results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_wrap_host_memory(
    device: Option<&hal_device_t>,
    data: *mut c_void,
    size: usize,
    flags: u32,
    release: hal_release_fn_t,
    user_data: *mut c_void,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(buffer, || {
        check_flags(flags, HAL_WRAP_READ_ONLY | HAL_WRAP_PINNED | HAL_WRAP_MAPPED)?;
        // An empty buffer gets an address that suits every type.
        let start = NonNull::new(data).or((size == 0).then(|| NonNull::<u128>::dangling().cast()));
        let (device, start) = (&need!(device).0, start.ok_or_else(|| null("data"))?.cast());
        let limit = (usize::MAX - data.addr()).min(isize::MAX.cast_unsigned());
        if size > limit {
            return Err(Error::too_large("the size", size as u64, limit as u64));
        }
        // SAFETY: the caller hands the bytes over until `release` is called.
        unsafe {
            let external = match flags & !HAL_WRAP_READ_ONLY {
                0 => External::from_raw(device, start, size),
                HAL_WRAP_PINNED => External::register(device, start, size, Pinning::Copies)?,
                _ => External::register(device, start, size, Pinning::Mapped)?,
            };
            finish_wrapping(external, size, flags, release, user_data)
        }
    })
}

/// A buffer over the first `size` bytes of `external`.
///
/// # Safety
/// Any thread may call `release` once with `user_data`.
pub(crate) unsafe fn finish_wrapping(
    external: External,
    size: usize,
    flags: u32,
    release: hal_release_fn_t,
    user_data: *mut c_void,
) -> Result<hal_buffer_t> {
    let external = if flags & HAL_WRAP_READ_ONLY == 0 { external } else { external.read_only() };
    let wrap =
        |user_data| external.on_release(move || drop(user_data)).into_buffer()?.slice(..size);
    // SAFETY: the caller's promise.
    unsafe { with_release(release, user_data, wrap) }.map(hal_buffer_t)
}
