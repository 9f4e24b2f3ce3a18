//! The same primitives as shuttle provides them.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

pub(super) use shuttle::sync::{Condvar, Mutex, MutexGuard};

use crate::error::Result;

/// Spinning would never end under the model's scheduler, so this one sleeps too.
pub(super) struct SpinMutex<T>(Mutex<T>);

/// The inner guard is absent only within `unlocked`.
pub(crate) struct SpinGuard<'a, T>(&'a SpinMutex<T>, Option<MutexGuard<'a, T>>);

impl<T> SpinMutex<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(super) fn lock(&self) -> SpinGuard<'_, T> {
        SpinGuard(self, Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub(super) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> SpinGuard<'_, T> {
    pub(super) fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        guard.1 = None;
        let result = work();
        *guard = guard.0.lock();
        result
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.1.as_ref().expect("the guard is locked")
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.1.as_mut().expect("the guard is locked")
    }
}

pub(crate) struct Worker;

impl Worker {
    pub(crate) fn reserve() -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn run(self, job: impl FnOnce() + Send + 'static) {
        shuttle::thread::spawn(job);
    }
}

pub(super) fn thread_number() -> usize {
    shuttle::current::me().into()
}
