//! Keeps a forked child out of its parent's driver, whose threads it lacks and would wait for.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use hal_core::{Error, ErrorKind, Result};

/// The listings that are under way, plus those that have started a driver.
static USES: AtomicUsize = AtomicUsize::new(0);
static IS_INHERITED: AtomicBool = AtomicBool::new(false);

/// Whether the driver's state in this process is a copy of the parent's.
#[inline]
pub(crate) fn is_inherited() -> bool {
    IS_INHERITED.load(Relaxed)
}

pub(crate) fn check() -> Result<()> {
    if is_inherited() {
        let message = "OpenCL was started before this process was forked, and its driver does not \
            survive a fork: fork before listing or opening any device, or start a new program";
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    Ok(())
}

/// While this lives, a forked child counts as having inherited the driver.
pub(crate) struct DriverUse(());

impl DriverUse {
    pub(crate) fn begin() -> Self {
        watch_for_forks();
        USES.fetch_add(1, SeqCst);
        Self(())
    }

    /// Begins a use that never ends.
    pub(crate) fn keep() {
        std::mem::forget(Self::begin());
    }
}

impl Drop for DriverUse {
    fn drop(&mut self) {
        USES.fetch_sub(1, SeqCst);
    }
}

#[cfg(unix)]
fn watch_for_forks() {
    // This is no `Once`, since a child forked in the middle of one would wait for it for ever.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        IS_INHERITED.store(USES.load(SeqCst) > 0, SeqCst);
    }
    // SAFETY: the handler uses only atomics, and it does no harm to register it twice.
    if !IS_WATCHING.load(SeqCst) && unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0
    {
        IS_WATCHING.store(true, SeqCst);
    }
}

#[cfg(not(unix))]
fn watch_for_forks() {}
