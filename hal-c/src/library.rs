//! The library as a whole.

use std::ffi::c_void;
use std::time::Duration;

use hal_runtime::{Error, ErrorKind};

use crate::boundary::{call, is_in_callback, timeout};
use crate::status::hal_status_t;

/// The major version of this header.
pub const HAL_VERSION_MAJOR: u32 = 0;
/// The minor version of this header.
pub const HAL_VERSION_MINOR: u32 = 1;
/// The patch version of this header.
pub const HAL_VERSION_PATCH: u32 = 0;

/// A timeout that never runs out.
pub const HAL_WAIT_FOREVER: u64 = 0xffff_ffff_ffff_ffff;

/// Says that the library no longer needs `user_data`, nor the memory that came with it. It runs
/// once, on any thread. Keep it brief, since calls that synchronise wait for it.
pub type hal_release_fn_t = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// The version of the loaded library, as `HAL_MAKE_VERSION` writes it. A program works with any
/// library of its soname for which this is at least `HAL_VERSION`.
#[unsafe(no_mangle)]
pub extern "C" fn hal_get_version() -> u32 {
    HAL_VERSION_MAJOR * 1_000_000 + HAL_VERSION_MINOR * 1000 + HAL_VERSION_PATCH
}

/// Waits until no callback or release is left for the library's threads.
///
/// Releasing a handle never waits, so what it held may be freed a little later. A process can exit
/// at any time, but call this first under a leak checker, or if release hooks need an interpreter
/// that is about to shut down. In a callback or a release function it gives
/// `HAL_ERROR_WOULD_DEADLOCK`, and a DLPack deleter must not call it.
#[unsafe(no_mangle)]
pub extern "C" fn hal_wait_for_background_work(timeout_ns: u64) -> hal_status_t {
    call(|| {
        if is_in_callback() {
            return Err(Error::new(
                ErrorKind::WouldDeadlock,
                "a callback is background work itself",
            ));
        }
        let is_idle =
            hal_runtime::wait_for_background_work(timeout(timeout_ns).unwrap_or(Duration::MAX));
        is_idle
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Timeout, "background work is left"))
    })
}
