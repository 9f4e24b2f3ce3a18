//! Locks that carry a [rank](super::rank). None of them is poisoned by a panic, so a callback that
//! panics cannot break a later `Drop`.
//!
//! They keep no state outside the lock itself. A table of sleeping threads, such as `parking_lot`
//! has, is corrupt in the child of a fork.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::rank::{LockRecord, Rank};
use super::raw;

fn unpoisoned<T>(result: Result<T, PoisonError<T>>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

/// Without poisoning, a lock must not make the public types that hold it count as unwind safe.
type Unpoisoned = PhantomData<raw::SpinMutex<()>>;

pub(crate) struct Guard<G> {
    raw: G,
    record: LockRecord,
}

impl<G> Guard<G> {
    /// Checks the order before `lock` can block.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    fn new<R: Rank>(mutex: &impl Sized, lock: impl FnOnce() -> G) -> Self {
        let record = LockRecord::new(R::LEVEL, std::ptr::from_ref(mutex).addr());
        Self { raw: lock(), record }
    }
}

impl<G: Deref> Deref for Guard<G> {
    type Target = G::Target;

    #[inline]
    fn deref(&self) -> &G::Target {
        &self.raw
    }
}

impl<G: DerefMut> DerefMut for Guard<G> {
    #[inline]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.raw
    }
}

/// The ordinary lock, whose waiters sleep.
pub(crate) struct Mutex<T, R>(raw::Mutex<T>, PhantomData<(R, Unpoisoned)>);

pub(crate) type MutexGuard<'a, T> = Guard<raw::MutexGuard<'a, T>>;

impl<T, R: Rank> Mutex<T, R> {
    #[inline]
    pub(crate) const fn new(value: T) -> Self {
        Self(raw::Mutex::new(value), PhantomData)
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        Guard::new::<R>(self, || unpoisoned(self.0.lock()))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        unpoisoned(self.0.get_mut())
    }
}

impl<T: Default, R: Rank> Default for Mutex<T, R> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// For statics, and other state that may outlive a run of the model checker: always a real lock.
pub(crate) struct StaticMutex<T, R>(std::sync::Mutex<T>, PhantomData<(R, Unpoisoned)>);

impl<T, R: Rank> StaticMutex<T, R> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value), PhantomData)
    }

    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> Guard<std::sync::MutexGuard<'_, T>> {
        Guard::new::<R>(self, || unpoisoned(self.0.lock()))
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

/// For state that one thread nearly always has to itself, and holds only for moments. Unlocking is
/// a plain store, which halves the cost, and so wakes nobody: waiters poll.
pub(crate) struct SpinMutex<T, R>(raw::SpinMutex<T>, PhantomData<R>);

pub(crate) type SpinGuard<'a, T> = Guard<raw::SpinGuard<'a, T>>;

impl<T, R: Rank> SpinMutex<T, R> {
    #[inline]
    pub(crate) const fn new(value: T) -> Self {
        Self(raw::SpinMutex::new(value), PhantomData)
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
        Guard::new::<R>(self, || self.0.lock())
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

impl<T> SpinGuard<'_, T> {
    /// Runs `work` with the lock released.
    #[inline(always)]
    pub(crate) fn unlocked<U>(&mut self, work: impl FnOnce() -> U) -> U {
        let Self { raw, record } = self;
        record.released(|| raw::SpinGuard::unlocked(raw, work))
    }
}

/// Lets the holder of a [`SpinMutex`] sleep until another changes the state. Notify it while
/// holding that lock. A notification that nobody waits for costs one load.
#[derive(Default)]
pub(crate) struct Condvar {
    /// A waiter holds it from before it lets go of the state until it sleeps, so it misses nothing.
    gate: raw::Mutex<()>,
    raw: raw::Condvar,
    /// Read and written under the state's lock.
    has_waiters: AtomicBool,
}

impl Condvar {
    pub(crate) fn wait<T>(&self, guard: &mut SpinGuard<'_, T>) {
        let gate = self.prepare_to_wait();
        guard.unlocked(|| drop(self.raw.wait(gate)));
    }

    /// As [`Self::wait`], for at most `timeout`. The model checker has no clock, so there a wait
    /// that only a timeout would end shows as a deadlock.
    pub(crate) fn wait_for<T>(&self, guard: &mut SpinGuard<'_, T>, timeout: Duration) {
        let gate = self.prepare_to_wait();
        guard.unlocked(|| drop(self.raw.wait_timeout(gate, timeout)));
    }

    fn prepare_to_wait(&self) -> raw::MutexGuard<'_, ()> {
        self.has_waiters.store(true, Ordering::Relaxed);
        unpoisoned(self.gate.lock())
    }

    #[inline]
    pub(crate) fn notify_all(&self) {
        if self.has_waiters.load(Ordering::Relaxed) {
            self.wake_all();
        }
    }

    #[cold]
    fn wake_all(&self) {
        self.has_waiters.store(false, Ordering::Relaxed);
        drop(self.gate.lock());
        self.raw.notify_all();
    }

    /// Unlike [`Self::notify_all`], this may also be called just after the lock is released.
    #[cfg(not(hal_shuttle))]
    pub(crate) fn notify_one(&self) {
        drop(self.gate.lock());
        self.raw.notify_one();
    }
}
