//! Structs whose first field is their size, so that later versions can append fields.
//!
//! The program and the library may have been built with different versions of a struct. Only the
//! bytes that both know are copied, and an option that the program's struct lacks is 0. A new
//! field must start at the struct's old size, and not in the padding at its end. A size that no
//! release has had, such as that of a pointer, is a mistake.

use std::mem::MaybeUninit;

use hal_runtime::{Error, Result};

use super::{call, null};
use crate::status::hal_status_t;

/// A larger size is taken for a struct that was never initialised.
const MAX_SIZE: usize = 1024;

/// A struct of options.
///
/// # Safety
/// It is `repr(C)` and starts with a `usize`, and any bytes are a valid value of it.
pub(crate) unsafe trait Options: Sized {}

/// # Safety
/// `from` points to a struct that starts with its size.
unsafe fn declared_size<T>(from: *const T) -> Result<usize> {
    // SAFETY: the caller's promise.
    let size = unsafe { from.cast::<usize>().read_unaligned() };
    // No struct has grown yet, which `tests/c/abi.c` checks. One that does must keep taking the
    // size that it was released with.
    if size < size_of::<T>() || size > MAX_SIZE || !size.is_multiple_of(size_of::<usize>()) {
        let name = std::any::type_name::<T>().rsplit(':').next().unwrap_or_default();
        return Err(Error::invalid(format!("struct_size is {size}; set it to sizeof({name})")));
    }
    Ok(size)
}

/// The options, which are all 0 for a null pointer.
///
/// # Safety
/// `from` is null, or points to a struct that starts with its size.
pub(crate) unsafe fn read_options<T: Options>(from: *const T) -> Result<T> {
    let mut options = MaybeUninit::<T>::zeroed();
    // SAFETY: both sides have the bytes that are touched, and any bytes are a valid `T`.
    unsafe {
        if !from.is_null() {
            let size = declared_size(from)?;
            let (from, known) = (from.cast::<u8>(), size.min(size_of::<T>()));
            if (known..size).any(|offset| from.add(offset).read() != 0) {
                return Err(Error::unsupported("an option is set that only a later version knows"));
            }
            options.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from, known);
        }
        Ok(options.assume_init())
    }
}

/// Runs a body whose value goes to `out`, as far as that has room. Its `struct_size` becomes the
/// number of bytes that were filled.
///
/// # Safety
/// `T` starts with a `usize`. `out` is null, or points to a struct that starts with its size.
pub(crate) unsafe fn describe<T>(out: *mut T, body: impl FnOnce() -> Result<T>) -> hal_status_t {
    call(|| {
        if out.is_null() {
            return Err(null("the place for the result"));
        }
        // SAFETY: both sides have the bytes that are touched.
        unsafe {
            let (size, value) = (declared_size(out)?.min(size_of::<T>()), body()?);
            out.cast::<u8>().copy_from_nonoverlapping((&raw const value).cast(), size);
            out.cast::<usize>().write_unaligned(size);
        }
        Ok(())
    })
}
