//! The locks, atomics and threads that the ordering and pooling code is built on. Under
//! `--cfg hal_shuttle` they are shuttle's, whose scheduler explores their interleavings.

mod lock;
mod process;
pub(crate) mod rank;
mod unwind;
mod weak_list;

pub(crate) use lock::{Condvar, Mutex, MutexGuard, SpinGuard, SpinMutex, StaticMutex};
pub(crate) use process::{Process, ProcessLocal};
pub(crate) use rank::unranked;
pub(crate) use unwind::{catch_panic, log};
pub(crate) use weak_list::WeakList;

cfg_if::cfg_if! {
    if #[cfg(hal_shuttle)] {
        pub(crate) use shuttle::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
        pub(crate) use shuttle::thread_local;

        pub(crate) struct Worker;

        impl Worker {
            pub(crate) fn reserve() -> crate::error::Result<Self> {
                Ok(Self)
            }

            pub(crate) fn run(self, job: impl FnOnce() + Send + 'static) {
                shuttle::thread::spawn(job);
            }
        }

        fn thread_number() -> usize {
            shuttle::current::me().into()
        }
    } else {
        mod workers;

        pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
        pub(crate) use std::thread_local;

        pub(crate) use workers::Worker;
        pub use workers::wait_for_background_work;

        #[inline]
        fn thread_number() -> usize {
            static NEXT: AtomicUsize = AtomicUsize::new(0);
            thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Ordering::Relaxed));
            NUMBER.with(|number| *number)
        }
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
    thread_number() % SHARDS
}
