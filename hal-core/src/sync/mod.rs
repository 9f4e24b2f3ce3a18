//! The locks, atomics and threads that the ordering and pooling code is built on. Under
//! `--cfg hal_shuttle` they are shuttle's, whose scheduler explores their interleavings.

mod latch;
mod lock;
mod process;
pub(crate) mod rank;
mod unwind;
mod weak_list;

pub(crate) use latch::Latch;
pub(crate) use lock::{Condvar, Mutex, MutexGuard, SpinGuard, SpinMutex, StaticMutex};
pub(crate) use process::{Process, ProcessLocal};
pub(crate) use rank::unranked;
pub(crate) use unwind::{catch_panic, log};
pub(crate) use weak_list::WeakList;

cfg_if::cfg_if! {
    if #[cfg(hal_shuttle)] {
        mod modelled;

        use modelled as raw;
        pub(crate) use modelled::Worker;
        pub(crate) use shuttle::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
        pub(crate) use shuttle::thread_local;
    } else {
        mod real;
        mod workers;

        pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
        pub(crate) use std::thread_local;

        use real as raw;
        pub(crate) use workers::Worker;
        pub use workers::wait_for_background_work;
    }
}

/// A value with a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

/// How many ways state is split that every thread changes often.
pub(crate) const SHARDS: usize = 8;

/// The calling thread's part of such state.
#[inline]
pub(crate) fn thread_shard() -> usize {
    raw::thread_number() % SHARDS
}
