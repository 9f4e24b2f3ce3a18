//! Statuses, and each thread's last error.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use hal_runtime::{Error, ErrorKind, Result};

use crate::boundary::{as_callback, c_string, call, decode, describe, encode, name};

/// The outcome of a call. The numbers never change, and later versions may add more.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum hal_status_t {
    /// The call worked.
    HAL_SUCCESS = 0,
    /// An argument makes no sense for this call.
    HAL_ERROR_INVALID_ARGUMENT = 1,
    /// A range reaches outside its buffer, or an index did in a checked kernel.
    HAL_ERROR_OUT_OF_BOUNDS = 2,
    /// An offset or a size does not suit the type of the elements.
    HAL_ERROR_MISALIGNED = 3,
    /// A request exceeds a fixed limit, so freeing memory would not help.
    HAL_ERROR_TOO_LARGE = 4,
    /// The device, the pool's cap or the budget has no room now.
    HAL_ERROR_OUT_OF_MEMORY = 5,
    /// The driver has no streams, events or similar handles left.
    HAL_ERROR_EXHAUSTED = 6,
    /// The call would write to a read-only buffer.
    HAL_ERROR_READ_ONLY = 7,
    /// The memory or object is in a use that excludes this call, such as a mapping.
    HAL_ERROR_BUSY = 8,
    /// A callback asked to wait for work that waits for the callback.
    HAL_ERROR_WOULD_DEADLOCK = 9,
    /// A wait on the host ran out of time. The work goes on, and can be waited for again.
    HAL_ERROR_TIMEOUT = 10,
    /// A stream's timed wait or a launch's time limit ran out. The stream has failed.
    HAL_ERROR_EXPIRED = 11,
    /// The device or this version of the library cannot do this.
    HAL_ERROR_UNSUPPORTED = 12,
    /// No kernel, variable or device has that name.
    HAL_ERROR_NOT_FOUND = 13,
    /// Code did not build. The error's message has the compiler's log.
    HAL_ERROR_COMPILE = 14,
    /// Queued work failed while it ran.
    HAL_ERROR_EXECUTION = 15,
    /// The device is gone. Release what belongs to it, and open it again.
    HAL_ERROR_DEVICE_LOST = 16,
    /// A backend's driver or hardware is absent.
    HAL_ERROR_UNAVAILABLE = 17,
    /// A driver call failed for a reason that has no status of its own.
    HAL_ERROR_DRIVER = 18,
    /// The library has met a fault of its own.
    HAL_ERROR_INTERNAL = 19,
}

/// What a status stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Success,
    Failure(ErrorKind),
    Panic,
}

meanings!(hal_status_t => Outcome {
    HAL_SUCCESS => Outcome::Success,
    HAL_ERROR_INVALID_ARGUMENT => Outcome::Failure(ErrorKind::InvalidArgument),
    HAL_ERROR_OUT_OF_BOUNDS => Outcome::Failure(ErrorKind::OutOfBounds),
    HAL_ERROR_MISALIGNED => Outcome::Failure(ErrorKind::Misaligned),
    HAL_ERROR_TOO_LARGE => Outcome::Failure(ErrorKind::TooLarge),
    HAL_ERROR_OUT_OF_MEMORY => Outcome::Failure(ErrorKind::OutOfMemory),
    HAL_ERROR_EXHAUSTED => Outcome::Failure(ErrorKind::Exhausted),
    HAL_ERROR_READ_ONLY => Outcome::Failure(ErrorKind::ReadOnly),
    HAL_ERROR_BUSY => Outcome::Failure(ErrorKind::Busy),
    HAL_ERROR_WOULD_DEADLOCK => Outcome::Failure(ErrorKind::WouldDeadlock),
    HAL_ERROR_TIMEOUT => Outcome::Failure(ErrorKind::Timeout),
    HAL_ERROR_EXPIRED => Outcome::Failure(ErrorKind::Expired),
    HAL_ERROR_UNSUPPORTED => Outcome::Failure(ErrorKind::Unsupported),
    HAL_ERROR_NOT_FOUND => Outcome::Failure(ErrorKind::NotFound),
    HAL_ERROR_COMPILE => Outcome::Failure(ErrorKind::Compile),
    HAL_ERROR_EXECUTION => Outcome::Failure(ErrorKind::Execution),
    HAL_ERROR_DEVICE_LOST => Outcome::Failure(ErrorKind::DeviceLost),
    HAL_ERROR_UNAVAILABLE => Outcome::Failure(ErrorKind::Unavailable),
    HAL_ERROR_DRIVER => Outcome::Failure(ErrorKind::Driver),
    HAL_ERROR_INTERNAL => Outcome::Panic,
});

/// The details of an error. A figure that does not apply is -1.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_error_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The position of the bad argument, entry of a batch, or command of a graph.
    pub index: i64,
    /// The size or count that was asked for.
    pub requested: i64,
    /// The limit that the request met.
    pub limit: i64,
    /// The driver's own code, if `has_driver_code` is set.
    pub driver_code: i64,
    /// What the failed call returned, or `HAL_SUCCESS` if no call has failed on this thread.
    pub status: hal_status_t,
    /// Whether the driver gave a code.
    pub has_driver_code: bool,
}

struct LastError {
    status: hal_status_t,
    error: Error,
    message: CString,
    /// How many calls have failed on the thread.
    serial: u64,
}

thread_local!(static LAST_ERROR: RefCell<Option<LastError>> = const { RefCell::new(None) });

/// A destructor may call the library after the thread's own values are gone, and then gets `None`.
fn with_last_error<T>(read: impl FnOnce(&LastError) -> T) -> Option<T> {
    LAST_ERROR.try_with(|last| last.borrow().as_ref().map(read)).ok().flatten()
}

fn store(status: hal_status_t, error: Error, message: CString) -> hal_status_t {
    let serial = with_last_error(|last| last.serial).unwrap_or(0) + 1;
    let _previous = LAST_ERROR
        .try_with(|last| last.replace(Some(LastError { status, error, message, serial })));
    status
}

/// Makes `error` the thread's last.
#[cold]
pub(crate) fn report(error: Error) -> hal_status_t {
    let status = encode(Outcome::Failure(error.kind())).unwrap_or(hal_status_t::HAL_ERROR_INTERNAL);
    let message = c_string(&error);
    store(status, error, message)
}

#[cold]
pub(crate) fn report_panic(payload: Box<dyn Any + Send>) -> hal_status_t {
    let error = Error::panicked("the library", payload);
    let message = c_string(error.message());
    store(hal_status_t::HAL_ERROR_INTERNAL, error, message)
}

/// Turns the status of a program's callback into a result. If the callback passes on the status of
/// a call that it made, that call's error is kept whole.
///
/// # Safety
/// `callback` returns a number.
pub(crate) unsafe fn run_callback(
    what: &str,
    callback: impl FnOnce() -> MaybeUninit<hal_status_t>,
) -> Result<()> {
    let before = with_last_error(|last| last.serial);
    // SAFETY: the caller's promise.
    let outcome = unsafe { decode(as_callback(callback)) };
    let kind = match outcome.map_err(|error| error.context(format_args!("the result of {what}")))? {
        Outcome::Success => return Ok(()),
        Outcome::Failure(kind) => kind,
        Outcome::Panic => ErrorKind::Execution,
    };
    let is_own = |last: &LastError| Some(last.serial) != before && last.error.kind() == kind;
    let own = with_last_error(|last| is_own(last).then(|| last.error.clone())).flatten();
    Err(own.unwrap_or_else(|| Error::new(kind, format!("{what} failed"))))
}

/// The name of a status, such as "HAL_ERROR_BUSY". It lasts for good, and is never NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_status_name(status: MaybeUninit<hal_status_t>) -> *const c_char {
    // SAFETY: C passes a number.
    unsafe { name(status) }.unwrap_or(c"an unknown status").as_ptr()
}

/// What went wrong in the last call that failed on this thread, with the compiler's log or the
/// driver's text. It lasts until another call fails there, and is empty if none has.
#[unsafe(no_mangle)]
pub extern "C" fn hal_last_error_message() -> *const c_char {
    const NONE: &CStr = c"";
    with_last_error(|last| last.message.as_ptr()).unwrap_or(NONE.as_ptr())
}

/// The details of the last call that failed on this thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_last_error_info(info: *mut hal_error_info_t) -> hal_status_t {
    let (status, error) = with_last_error(|last| (last.status, last.error.clone())).unzip();
    let figure = |get: fn(&Error) -> Option<u64>| {
        error.as_ref().and_then(get).map_or(-1, |figure| figure.try_into().unwrap_or(i64::MAX))
    };
    let driver_code = error.as_ref().and_then(Error::driver_code);
    let details = hal_error_info_t {
        struct_size: 0,
        index: figure(|error| error.index().map(|index| index as u64)),
        requested: figure(Error::requested),
        limit: figure(Error::limit),
        driver_code: driver_code.unwrap_or(0),
        status: status.unwrap_or(hal_status_t::HAL_SUCCESS),
        has_driver_code: driver_code.is_some(),
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, || Ok(details)) }
}

/// Sets this thread's last error, and returns `status`. A callback that fails returns this, so that
/// whoever meets its failure gets the message. That may be NULL, and need not be UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_set_last_error(
    status: MaybeUninit<hal_status_t>,
    message: *const c_char,
) -> hal_status_t {
    // SAFETY: C passes a number, and null or a string.
    let (outcome, message) = unsafe {
        (decode(status), if message.is_null() { c"no message" } else { CStr::from_ptr(message) })
    };
    let error = |kind| Error::new(kind, message.to_string_lossy());
    match outcome {
        Ok(Outcome::Failure(kind)) => call(|| Err(error(kind))),
        Ok(Outcome::Panic) => {
            store(hal_status_t::HAL_ERROR_INTERNAL, error(ErrorKind::Execution), message.into())
        }
        Ok(Outcome::Success) => report(Error::invalid("HAL_SUCCESS is no error")),
        Err(unknown) => report(unknown),
    }
}
