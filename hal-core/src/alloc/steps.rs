//! Counts each look at a block, a buffer or a cache, so that tests can bound the cost of a call
//! without timing it. Outside the crate's own tests it does nothing.

#[cfg(all(test, not(hal_shuttle)))]
thread_local!(static STEPS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

#[inline(always)]
pub(crate) fn count_step() {
    #[cfg(all(test, not(hal_shuttle)))]
    STEPS.set(STEPS.get() + 1);
}

/// The steps that `work` takes on this thread.
#[cfg(all(test, not(hal_shuttle)))]
pub(crate) fn steps_of(work: impl FnOnce()) -> u64 {
    let before = STEPS.get();
    work();
    STEPS.get() - before
}
