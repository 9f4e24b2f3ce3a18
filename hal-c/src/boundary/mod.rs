//! What every function does with its arguments and its result.

/// The value behind a pointer argument, or an error that names the argument if it is null.
macro_rules! need {
    ($argument:ident) => {
        $argument.ok_or_else(|| $crate::boundary::null(stringify!($argument)))?
    };
}

#[macro_use]
mod enums;
mod growable;
mod pointers;
mod user_data;

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use hal_runtime::{Error, Result};

pub(crate) use self::enums::{Enum, check_flags, check_reserved, decode, encode, name};
pub(crate) use self::growable::{Options, describe, read_options};
pub(crate) use self::pointers::{array, array_mut, c_string, null, optional_text, text};
pub(crate) use self::user_data::{UserData, as_callback, is_in_callback, with_release};
use crate::library::HAL_WAIT_FOREVER;
use crate::status::{self, hal_status_t};

/// Runs a function's body. Its error or panic becomes the thread's last error.
#[inline(always)]
pub(crate) fn call(body: impl FnOnce() -> Result<()>) -> hal_status_t {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => hal_status_t::HAL_SUCCESS,
        Ok(Err(error)) => status::report(error),
        Err(payload) => status::report_panic(payload),
    }
}

/// Runs a body whose value goes to `out`, which is checked first.
pub(crate) fn answer<T>(out: Option<&mut T>, body: impl FnOnce() -> Result<T>) -> hal_status_t {
    call(|| {
        let out = out.ok_or_else(|| null("the place for the result"))?;
        body().map(|value| *out = value)
    })
}

/// As [`answer`], for a pointer, which is null after an error.
pub(crate) fn answer_pointer<T>(
    mut out: Option<&mut *mut T>,
    body: impl FnOnce() -> Result<*mut T>,
) -> hal_status_t {
    if let Some(out) = &mut out {
        **out = std::ptr::null_mut();
    }
    answer(out, body)
}

/// Runs a body that makes the object behind a new handle.
pub(crate) fn create<T>(
    out: Option<&mut *mut T>,
    body: impl FnOnce() -> Result<T>,
) -> hal_status_t {
    answer_pointer(out, || body().map(into_handle))
}

/// A handle is the pointer of an `Arc`, and each of its references is one count.
fn into_handle<T>(object: T) -> *mut T {
    Arc::into_raw(Arc::new(object)).cast_mut()
}

/// # Safety
/// `handle` is null or a live handle.
pub(crate) unsafe fn retain<T: Send + Sync>(handle: *const T) {
    if !handle.is_null() {
        // SAFETY: a live handle is an `Arc` with a count.
        unsafe { Arc::increment_strong_count(handle) };
    }
}

/// # Safety
/// `handle` is null, or a handle of which the caller gives up one reference.
pub(crate) unsafe fn release<T: Send + Sync>(handle: *mut T) {
    if !handle.is_null() {
        // SAFETY: that reference is a count of the `Arc`.
        let reference = unsafe { Arc::from_raw(handle) };
        call(|| {
            drop(reference);
            Ok(())
        });
    }
}

/// # Safety
/// `handle` is a live handle.
pub(crate) unsafe fn has_one_reference<T>(handle: *const T) -> bool {
    // SAFETY: a live handle is an `Arc`, whose count this leaves as it is.
    Arc::strong_count(&*ManuallyDrop::new(unsafe { Arc::from_raw(handle) })) == 1
}

/// `None` for [`HAL_WAIT_FOREVER`].
pub(crate) fn timeout(nanoseconds: u64) -> Option<Duration> {
    (nanoseconds != HAL_WAIT_FOREVER).then(|| Duration::from_nanos(nanoseconds))
}

pub(crate) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The entry of a list that a C program asks for by its index.
pub(crate) fn entry<T>(list: &[T], index: usize) -> Result<&T> {
    list.get(index).ok_or_else(|| {
        let message = format!("index {index} is not among the {} entries", list.len());
        Error::new(hal_runtime::ErrorKind::OutOfBounds, message)
    })
}

/// Converts each entry of an array. An error gets the index of its entry.
pub(crate) fn convert_all<'a, T, U>(
    entries: &'a [T],
    convert: impl Fn(&'a T) -> Result<U>,
) -> Result<Vec<U>> {
    let with_index = |(index, entry)| convert(entry).map_err(|error| at_entry(error, index));
    entries.iter().enumerate().map(with_index).collect()
}

#[cold]
fn at_entry(error: Error, index: usize) -> Error {
    error.context(format_args!("entry {index}")).with_index(index)
}
