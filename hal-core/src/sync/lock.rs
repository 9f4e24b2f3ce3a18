//! Locks that carry a [rank](super::rank). None of them is poisoned by a panic, so a callback that
//! panics cannot break a later `Drop`.
//!
//! They are built on the standard library's, which keep no state outside the lock itself. A table
//! of sleeping threads, such as `parking_lot` has, is corrupt in the child of a fork.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

#[cfg(hal_shuttle)]
use shuttle::sync as raw;
#[cfg(not(hal_shuttle))]
use std::sync as raw;

use super::rank::{LockRecord, Rank};

/// The ordinary lock, whose waiters sleep.
pub(crate) struct Mutex<T, R>(raw::Mutex<T>, PhantomData<R>);

pub(crate) struct MutexGuard<'a, T> {
    mutex: &'a raw::Mutex<T>,
    /// Absent only within [`Self::unlocked`] and a [`Condvar`]'s wait.
    raw: Option<raw::MutexGuard<'a, T>>,
    record: LockRecord,
}

impl<T, R: Rank> Mutex<T, R> {
    #[inline]
    pub(crate) const fn new(value: T) -> Self {
        Self(raw::Mutex::new(value), PhantomData)
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let record = LockRecord::new(R::LEVEL, std::ptr::from_ref(self).addr());
        MutexGuard { mutex: &self.0, raw: Some(lock(&self.0)), record }
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[inline]
fn lock<T>(mutex: &raw::Mutex<T>) -> raw::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Default, R: Rank> Default for Mutex<T, R> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> MutexGuard<'_, T> {
    /// Runs `work` with the lock released.
    #[inline(always)]
    pub(crate) fn unlocked<U>(guard: &mut Self, work: impl FnOnce() -> U) -> U {
        guard.raw = None;
        let result = guard.record.released(work);
        guard.raw = Some(lock(guard.mutex));
        result
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.raw.as_ref().expect("the guard is locked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.raw.as_mut().expect("the guard is locked")
    }
}

/// Notify it while holding the mutex that its waiters use. It counts them, so that a notification
/// that nobody waits for costs no call to the system.
#[derive(Default)]
pub(crate) struct Condvar {
    raw: raw::Condvar,
    waiters: AtomicUsize,
}

impl Condvar {
    pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.counted(guard, |raw| self.raw.wait(raw).unwrap_or_else(PoisonError::into_inner));
    }

    /// As [`Self::wait`], for at most `timeout`. The model checker has no clock, so there a wait
    /// that only a timeout would end shows as a deadlock.
    pub(crate) fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) {
        self.counted(guard, |raw| {
            self.raw.wait_timeout(raw, timeout).unwrap_or_else(PoisonError::into_inner).0
        });
    }

    fn counted<'a, T>(
        &self,
        guard: &mut MutexGuard<'a, T>,
        wait: impl FnOnce(raw::MutexGuard<'a, T>) -> raw::MutexGuard<'a, T>,
    ) {
        self.waiters.fetch_add(1, Ordering::Relaxed);
        guard.raw = guard.raw.take().map(wait);
        self.waiters.fetch_sub(1, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn notify_all(&self) {
        if self.waiters.load(Ordering::Relaxed) > 0 {
            self.raw.notify_all();
        }
    }

    #[cfg(not(hal_shuttle))]
    pub(crate) fn notify_one(&self) {
        if self.waiters.load(Ordering::Relaxed) > 0 {
            self.raw.notify_one();
        }
    }
}

/// The guard of a lock that is never released in the middle.
pub(crate) struct PlainGuard<G> {
    raw: G,
    _record: LockRecord,
}

impl<G: Deref> Deref for PlainGuard<G> {
    type Target = G::Target;

    #[inline]
    fn deref(&self) -> &G::Target {
        &self.raw
    }
}

impl<G: DerefMut> DerefMut for PlainGuard<G> {
    #[inline]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.raw
    }
}

/// For statics, and other state that may outlive a run of the model checker: always a real lock.
pub(crate) struct StaticMutex<T, R>(std::sync::Mutex<T>, PhantomData<R>);

impl<T, R: Rank> StaticMutex<T, R> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value), PhantomData)
    }

    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> PlainGuard<std::sync::MutexGuard<'_, T>> {
        let _record = LockRecord::new(R::LEVEL, std::ptr::from_ref(self).addr());
        PlainGuard { raw: self.0.lock().unwrap_or_else(PoisonError::into_inner), _record }
    }
}

impl<T: Default, R: Rank> Default for StaticMutex<T, R> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: std::fmt::Debug, R> std::fmt::Debug for StaticMutex<T, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(hal_shuttle)]
pub(crate) use self::{Mutex as SpinMutex, MutexGuard as SpinGuard};
#[cfg(not(hal_shuttle))]
pub(crate) use spinning::{SpinGuard, SpinMutex};

#[cfg(not(hal_shuttle))]
mod spinning {
    use std::cell::Cell;
    use std::marker::PhantomData;
    use std::time::Duration;

    use super::{LockRecord, PlainGuard, Rank};

    /// For state that one thread nearly always has to itself, and holds only for moments.
    /// Unlocking is a plain store, which halves the cost, and so wakes nobody: waiters poll.
    pub(crate) struct SpinMutex<T, R>(spin::mutex::SpinMutex<T, YieldThenNap>, PhantomData<R>);

    pub(crate) type SpinGuard<'a, T> = PlainGuard<spin::mutex::SpinMutexGuard<'a, T>>;

    impl<T, R: Rank> SpinMutex<T, R> {
        #[inline]
        pub(crate) const fn new(value: T) -> Self {
            Self(spin::mutex::SpinMutex::new(value), PhantomData)
        }

        #[inline]
        #[cfg_attr(debug_assertions, track_caller)]
        pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
            let _record = LockRecord::new(R::LEVEL, std::ptr::from_ref(self).addr());
            PlainGuard { raw: self.0.lock(), _record }
        }

        #[inline]
        pub(crate) fn get_mut(&mut self) -> &mut T {
            self.0.get_mut()
        }
    }

    impl<T: Default, R: Rank> Default for SpinMutex<T, R> {
        fn default() -> Self {
            Self::new(T::default())
        }
    }

    struct YieldThenNap;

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
}
