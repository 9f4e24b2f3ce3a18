//! Shuttle's primitives behind the part of parking_lot's interface that this crate uses.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::time::Duration;

pub(super) use self::{Mutex as SpinMutex, MutexGuard as SpinGuard};

pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

/// The inner guard is absent only within `unlocked` and `wait`.
pub(crate) struct MutexGuard<'a, T>(&'a Mutex<T>, Option<shuttle::sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(self, Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> MutexGuard<'_, T> {
    pub(crate) fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        guard.1 = None;
        let result = work();
        *guard = guard.0.lock();
        result
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.1.as_ref().expect("the guard is locked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.1.as_mut().expect("the guard is locked")
    }
}

#[derive(Default)]
pub(crate) struct Condvar(shuttle::sync::Condvar);

impl Condvar {
    pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        let woken = guard.1.take().map(|inner| self.0.wait(inner));
        guard.1 = woken.map(|inner| inner.unwrap_or_else(PoisonError::into_inner));
    }

    /// The model has no clock, so a wait that only a timeout would end shows as a deadlock.
    pub(crate) fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) {
        self.wait(guard);
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

pub(crate) fn spawn(job: impl FnOnce() + Send + 'static) {
    shuttle::thread::spawn(job);
}

pub(crate) fn thread_number() -> usize {
    shuttle::current::me().into()
}
