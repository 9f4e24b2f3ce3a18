//! Locks that carry a [rank](super::rank). None of them is poisoned by a panic, so a callback that
//! panics cannot break a later `Drop`.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::rank::{LockRecord, Rank};
use super::raw;

macro_rules! ranked_lock {
    ($(#[$doc:meta])* $lock:ident($raw:ty), $guard:ident($raw_guard:ty)) => {
        $(#[$doc])*
        pub(crate) struct $lock<T, R>($raw, PhantomData<R>);

        pub(crate) struct $guard<'a, T> {
            raw: $raw_guard,
            _record: LockRecord,
        }

        impl<T, R: Rank> $lock<T, R> {
            #[inline]
            pub(crate) const fn new(value: T) -> Self {
                Self(<$raw>::new(value), PhantomData)
            }

            #[inline]
            #[cfg_attr(debug_assertions, track_caller)]
            pub(crate) fn lock<'a>(&'a self) -> $guard<'a, T> {
                let _record = LockRecord::new(R::LEVEL, std::ptr::from_ref(self).addr());
                $guard { raw: self.0.lock(), _record }
            }
        }

        impl<T: Default, R: Rank> Default for $lock<T, R> {
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.raw
            }
        }

        impl<T> DerefMut for $guard<'_, T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.raw
            }
        }
    };
}

ranked_lock! {
    /// The ordinary lock, whose waiters sleep.
    Mutex(raw::Mutex<T>), MutexGuard(raw::MutexGuard<'a, T>)
}

ranked_lock! {
    /// For state that one thread nearly always has to itself, and holds only for moments.
    /// Unlocking is a plain store, which halves the cost, and so wakes nobody: waiters poll.
    SpinMutex(raw::SpinMutex<T>), SpinGuard(raw::SpinGuard<'a, T>)
}

ranked_lock! {
    /// For statics. They outlive any run of the model checker, so this is always a real lock.
    StaticMutex(parking_lot::Mutex<T>), StaticGuard(parking_lot::MutexGuard<'a, T>)
}

impl<T, R> Mutex<T, R> {
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

impl<T, R> SpinMutex<T, R> {
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

impl<T> MutexGuard<'_, T> {
    /// Runs `work` with the lock released.
    #[inline(always)]
    pub(crate) fn unlocked<U>(guard: &mut Self, work: impl FnOnce() -> U) -> U {
        let Self { raw, _record: record } = guard;
        record.released(|| raw::MutexGuard::unlocked(raw, work))
    }
}

#[derive(Default)]
pub(crate) struct Condvar(raw::Condvar);

impl Condvar {
    pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.0.wait(&mut guard.raw);
    }

    /// As [`Self::wait`], for at most `timeout`.
    pub(crate) fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) {
        self.0.wait_for(&mut guard.raw, timeout);
    }

    #[inline]
    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}
