//! Strings and arrays that cross the boundary.

use std::ffi::{CStr, CString, c_char};

use hal_runtime::{Error, ErrorKind, Result};

#[cold]
pub(crate) fn null(name: &str) -> Error {
    Error::invalid(format!("{name} is NULL"))
}

/// # Safety
/// `pointer` is null, or a C string that lasts for `'a`.
pub(crate) unsafe fn optional_text<'a>(
    pointer: *const c_char,
    name: &str,
) -> Result<Option<&'a str>> {
    if pointer.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map(Some).map_err(|error| Error::invalid(format!("{name} is not UTF-8: {error}")))
}

/// # Safety
/// As for [`optional_text`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { optional_text(pointer, name) }?.ok_or_else(|| null(name))
}

/// Text for C, in which a zero byte would end it early.
pub(crate) fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// Whether a slice can be made of a non-empty array.
#[inline]
fn check_array<T>(pointer: *const T, len: usize, name: &str) -> Result<()> {
    let limit = isize::MAX.cast_unsigned() / size_of::<T>();
    if pointer.is_null() || len > limit || !pointer.is_aligned() {
        return Err(bad_array(pointer.is_null(), len, limit, name));
    }
    Ok(())
}

#[cold]
fn bad_array(is_null: bool, len: usize, limit: usize, name: &str) -> Error {
    if is_null {
        null(name)
    } else if len > limit {
        Error::too_large(format_args!("the length of {name}"), len as u64, limit as u64)
    } else {
        Error::new(ErrorKind::Misaligned, format!("{name} is not aligned for its type"))
    }
}

/// An empty array may be null.
///
/// # Safety
/// `pointer` is null, or points to `len` values that last for `'a`, if any memory could hold them.
#[inline]
pub(crate) unsafe fn array<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise, and the check.
    check_array(pointer, len, name).map(|()| unsafe { std::slice::from_raw_parts(pointer, len) })
}

/// # Safety
/// As for [`array`], and nothing else uses the values meanwhile.
pub(crate) unsafe fn array_mut<'a, T>(
    pointer: *mut T,
    len: usize,
    name: &str,
) -> Result<&'a mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check_array(pointer, len, name)?;
    // SAFETY: the caller's promise, and the check.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer, len) })
}
