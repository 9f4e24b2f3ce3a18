//! Counts each look at an entry of a list or a tree, so that tests can bound the cost of a call
//! without timing it. Outside the crate's own tests it does nothing.

#[cfg(all(test, not(hal_shuttle)))]
thread_local!(static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

#[inline(always)]
pub(crate) fn count(_entries: usize) {
    #[cfg(all(test, not(hal_shuttle)))]
    VISITS.set(VISITS.get() + _entries);
}

/// The visits that `work` makes on this thread.
#[cfg(all(test, not(hal_shuttle)))]
pub(crate) fn during(work: impl FnOnce()) -> usize {
    let before = VISITS.get();
    work();
    VISITS.get() - before
}
