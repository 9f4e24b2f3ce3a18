//! The pointer that a program passes along with its callbacks.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use hal_runtime::Result;

use crate::library::hal_release_fn_t;

/// A program's pointer, which is released when this is dropped.
pub(crate) struct UserData {
    pointer: *mut c_void,
    release: OnceLock<hal_release_fn_t>,
}

// SAFETY: the header says that callbacks run on any thread, and only they look behind the pointer.
unsafe impl Send for UserData {}
// SAFETY: as for `Send`.
unsafe impl Sync for UserData {}

impl UserData {
    pub(crate) fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(Some(release)) = self.release.get() {
            // SAFETY: the caller of `with_release` vouched for this call.
            as_callback(|| unsafe { release(self.pointer) });
        }
    }
}

/// Lets `body` keep the pointer. `release` is called after its last use, unless `body` fails: a
/// call that fails takes nothing over.
///
/// # Safety
/// Any thread may call `release` once with the pointer.
pub(crate) unsafe fn with_release<T>(
    release: hal_release_fn_t,
    pointer: *mut c_void,
    body: impl FnOnce(Arc<UserData>) -> Result<T>,
) -> Result<T> {
    let user_data = Arc::new(UserData { pointer, release: OnceLock::new() });
    let value = body(Arc::clone(&user_data))?;
    user_data.release.get_or_init(|| release);
    Ok(value)
}

thread_local!(static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

/// Calls one of the program's functions, which cannot unwind.
pub(crate) fn as_callback<T>(function: impl FnOnce() -> T) -> T {
    let outer = IS_IN_CALLBACK.replace(true);
    let value = function();
    IS_IN_CALLBACK.set(outer);
    value
}

pub(crate) fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}
