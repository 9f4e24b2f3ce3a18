//! Pointer parameters of the C interface.
//!
//! These types have no constructors: their values come only from C callers, who promise that each
//! is NULL or valid for the call, with the length that the other parameters give.

use std::ffi::{CStr, c_char};

use crate::abi::INVALID_PARAM;
use crate::failure::Result;

/// A place for a result.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Fails on NULL. Calls do this first, so that a refused call changes nothing.
    pub(crate) fn required(self) -> Result<Self> {
        ensure!(!self.0.is_null(), INVALID_PARAM, "an output pointer is NULL");
        Ok(self)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(crate) fn set_optional(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the caller promised a writable `T`.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    pub(crate) fn set(self, value: T) -> Result {
        self.required().map(|out| out.set_optional(value))
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits in the caller's `capacity` bytes, and a terminator.
    pub(crate) fn set_text(self, text: &str, capacity: usize) -> Result {
        let out = self.required()?;
        ensure!(capacity > 0, INVALID_PARAM, "the text buffer is empty");
        let length = text.floor_char_boundary(capacity - 1);
        // SAFETY: the caller promised `capacity` writable bytes, and `length` is less.
        unsafe {
            out.0.copy_from_nonoverlapping(text.as_ptr(), length);
            out.0.add(length).write(0);
        }
        Ok(())
    }
}

/// A value that the call reads and then replaces.
#[repr(transparent)]
pub(crate) struct InOut<T>(*mut T);

impl<T: Copy> InOut<T> {
    pub(crate) fn update(self, change: impl FnOnce(T) -> Result<T>) -> Result {
        let old = *In(self.0.cast_const()).get()?;
        Out(self.0).set(change(old)?)
    }
}

/// A value or an array to read.
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

impl<T> In<T> {
    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn optional(&self) -> Option<&T> {
        // SAFETY: the caller promised NULL or a valid `T`.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn get(&self) -> Result<&T> {
        self.slice(1).map(|values| &values[0])
    }

    /// The array whose length the caller gave as `length`.
    pub(crate) fn slice(&self, length: usize) -> Result<&[T]> {
        if length == 0 {
            return Ok(&[]);
        }
        ensure!(!self.0.is_null(), INVALID_PARAM, "an input pointer is NULL");
        ensure!(length <= u32::MAX as usize, INVALID_PARAM, "{length} elements are too many");
        // SAFETY: the caller promised `length` valid elements.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }
}

/// A C string.
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    pub(crate) fn get(&self) -> Result<&str> {
        ensure!(!self.0.is_null(), INVALID_PARAM, "a string is NULL");
        // SAFETY: the caller promised a terminated string.
        let text = unsafe { CStr::from_ptr(self.0) };
        text.to_str().map_err(|_| failure!(INVALID_PARAM, "{text:?} is not UTF-8"))
    }
}

/// An attribute or option: a tag, and a union of which the caller fills only the tag's member.
#[repr(C)]
pub(crate) struct Tagged<const WORDS: usize> {
    pub(crate) tag: u32,
    value: [std::mem::MaybeUninit<u32>; WORDS],
}

impl<const WORDS: usize> Tagged<WORDS> {
    /// # Safety
    /// `T` is the integer type of the member that the tag selects.
    pub(crate) unsafe fn value<T: Copy>(&self) -> T {
        // SAFETY: the C caller filled that member, which starts the union.
        unsafe { self.value.as_ptr().cast::<T>().read_unaligned() }
    }
}

/// The shape of `aclrtMallocConfig`, `aclrtBinaryLoadOptions` and `aclrtLaunchKernelCfg`.
#[repr(C)]
pub(crate) struct Options<const WORDS: usize> {
    items: In<Tagged<WORDS>>,
    count: usize,
}

impl<const WORDS: usize> In<Options<WORDS>> {
    /// NULL means no options, but a list with NULL items is an error.
    pub(crate) fn items(&self) -> Result<&[Tagged<WORDS>]> {
        let Some(options) = self.optional() else { return Ok(&[]) };
        ensure!(!options.items.0.is_null(), INVALID_PARAM, "the configuration's array is NULL");
        options.items.slice(options.count)
    }
}
