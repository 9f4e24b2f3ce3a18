//! Reading and setting what a signal does.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

pub(super) fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: the action is plain data, and the call only fills it in.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        action
    }
}

/// # Safety
/// The action's handler has the type that its flags say, and is safe to run in a signal.
pub(super) unsafe fn set_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the caller vouches for the action.
    unsafe { libc::sigaction(signal, action, null_mut()) };
}
