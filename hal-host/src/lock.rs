//! The standard library's locks, without poisoning.
//!
//! They keep no state outside the lock itself, so a device opened in the child of a fork works.

use std::sync::{LockResult, Mutex, MutexGuard, PoisonError};

/// No state here is left half changed by a panic.
pub(crate) fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}
