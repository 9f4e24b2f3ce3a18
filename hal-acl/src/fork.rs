//! Keeps a forked child away from the ACL that its parent loaded.
//!
//! The child has none of ACL's threads, and any lock of ACL or of this backend may have been held
//! at the fork. So the child takes no lock and makes no call: it gets errors, and its drops release
//! nothing. A child whose parent never loaded ACL is free to load it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use hal_core::{Error, ErrorKind, Result};

/// The number of live [`InUse`] values.
static USES: AtomicUsize = AtomicUsize::new(0);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Whether this process was forked from one that used ACL.
#[inline]
pub(crate) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Fails in such a child.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_child() { Err(refusal()) } else { Ok(()) }
}

#[cold]
fn refusal() -> Error {
    Error::new(
        ErrorKind::DeviceLost,
        "this process was forked after its parent had loaded ACL, which does not survive a fork; \
         fork before listing or opening devices, or start a new program",
    )
}

/// While one of these lives, a child of this process cannot use ACL.
pub(crate) struct InUse(());

impl InUse {
    pub(crate) fn new() -> Result<Self> {
        check()?;
        #[cfg(unix)]
        watch_for_forks()?;
        USES.fetch_add(1, SeqCst);
        Ok(Self(()))
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        USES.fetch_sub(1, SeqCst);
    }
}

/// A handler makes the check a plain load, where comparing process ids would cost each launch a
/// system call.
#[cfg(unix)]
fn watch_for_forks() -> Result<()> {
    extern "C" fn in_child() {
        IS_CHILD.store(USES.load(SeqCst) > 0, Relaxed);
    }
    // A `Once` could be caught halfway by a fork. Two threads may both register, which is harmless.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(SeqCst) {
        // SAFETY: the handler only uses atomics, which is allowed right after a fork.
        if unsafe { libc::pthread_atfork(None, None, Some(in_child)) } != 0 {
            return Err(Error::new(ErrorKind::OutOfMemory, "no memory is left for a fork handler"));
        }
        IS_WATCHING.store(true, SeqCst);
    }
    Ok(())
}
