//! Telling a forked child from the process that it was copied from.
//!
//! A fork copies all memory but only the calling thread. In the child, a driver's threads and ours
//! are gone, and a lock that one of them held stays held. So nothing that was made before the fork
//! may be used there, or even dropped.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// One process in a line of forks. Unlike a process id, it costs one load to check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

#[cfg(unix)]
fn count_forks() {
    use std::sync::atomic::AtomicBool;

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }

    // Not a `Once`, which a fork could leave running for good. Counting a fork twice is harmless.
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    if !IS_COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only changes an atomic, which is allowed in the child of any process.
        let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_COUNTING.fetch_or(status == 0, Ordering::Release);
    }
}

/// A value that is dropped only by the process that made it. A forked child leaks its copy.
pub(crate) struct ProcessLocal<T> {
    value: ManuallyDrop<T>,
    owner: Process,
}

impl<T> ProcessLocal<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), owner: Process::current() }
    }
}

impl<T> Deref for ProcessLocal<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for ProcessLocal<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.owner.is_current() {
            // SAFETY: this is the only place that drops the value, and nothing uses it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
