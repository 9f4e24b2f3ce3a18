//! Gives the program its signal handlers back.
//!
//! LLVM, which most drivers compile with, installs handlers for 15 signals the first time that it
//! writes a file. They only delete its temporary files and print a report. PoCL has that happen
//! when it starts, and other drivers in their first build. LLVM does not install them again.

use std::ffi::c_int;

use super::actions::{action, set_action};
use super::{division, libraries};

/// The signals below the real-time ones.
const SIGNALS: std::ops::Range<c_int> = 1..32;
/// Libraries that are a driver's even if they were loaded earlier, for instance by Vulkan's.
const COMPILERS: [&str; 4] = ["libLLVM", "libclang", "libpocl", "liboclgrind"];

/// Runs `work`, and then undoes the handlers that a driver has installed meanwhile.
///
/// Another thread of the program may install a handler at the same time, and that one must stay.
/// So a handler is a driver's only if its code is in a compiler or in a newly loaded library.
pub(crate) fn keep_signal_handlers<R>(work: impl FnOnce() -> R) -> R {
    let old_libraries = libraries::loaded();
    let old_actions: Vec<_> = SIGNALS.map(action).collect();
    let result = work();
    for (signal, old) in SIGNALS.zip(old_actions) {
        let handler = action(signal).sa_sigaction;
        let is_changed = handler != old.sa_sigaction;
        let Some(library) = is_changed.then(|| libraries::holding(handler)).flatten() else {
            continue;
        };
        let is_new = !old_libraries.contains(&library) && libraries::loaded().contains(&library);
        if is_new || COMPILERS.iter().any(|prefix| libraries::is_named(&library, prefix)) {
            // SAFETY: the program had installed this action.
            unsafe { set_action(signal, &old) };
            if signal == libc::SIGFPE && libraries::is_named(&library, "libpocl") {
                division::take_over();
            }
        }
    }
    result
}
