//! Counts the entries that the tracker looks at, so that tests can check its cost without a clock.

#[cfg(test)]
thread_local!(pub(super) static DONE: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// Does nothing outside of tests.
#[inline(always)]
pub(in crate::schedule) fn count(_entries: usize) {
    #[cfg(test)]
    DONE.set(DONE.get() + _entries);
}
