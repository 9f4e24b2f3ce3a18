//! The primitives of an ordinary build.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

type RawSpinMutex = spin::mutex::SpinMutex<(), YieldThenNap>;
pub(super) type SpinMutex<T> = lock_api::Mutex<RawSpinMutex, T>;
pub(super) type SpinGuard<'a, T> = lock_api::MutexGuard<'a, RawSpinMutex, T>;

pub(crate) struct YieldThenNap;

impl spin::RelaxStrategy for YieldThenNap {
    #[cold]
    fn relax() {
        thread_local!(static TRIES: Cell<u8> = const { Cell::new(0) });
        // The holder may have been preempted, and have a lower priority than this thread.
        match TRIES.replace(TRIES.get().wrapping_add(1)) {
            u8::MAX => std::thread::sleep(Duration::from_micros(200)),
            _ => std::thread::yield_now(),
        }
    }
}

#[inline]
pub(super) fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}
