//! The order in which locks may be taken.
//!
//! Every lock has a rank in its type. A thread may only take a lock whose rank comes later in the
//! list below than that of every lock it already holds. Several locks of one rank are taken in
//! order of their addresses. No set of threads that keeps this rule can deadlock on the locks.
//!
//! Debug builds check the rule at every lock, so a wrong order fails in any test that runs the
//! code, and not only in the rare interleaving that would hang. Release builds check nothing.

/// A place in the order of locks.
pub(crate) trait Rank {
    const LEVEL: Level;
}

macro_rules! ranks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The ranks as values, outermost first.
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Level { $($name,)* }

        #[cfg(debug_assertions)]
        const LEVELS: &[Level] = &[$(Level::$name,)*];

        $(
            $(#[$doc])*
            pub(crate) enum $name {}

            impl Rank for $name {
                const LEVEL: Level = Level::$name;
            }
        )*
    };
}

ranks! {
    /// A stream's helper streams on other devices, held while one is created.
    PeerStreams,
    /// The map of a device's built modules.
    ModuleCache,
    /// One entry of that map or one of its kernels, held while that is built.
    ModuleBuild,
    /// The small state behind a handle, such as an event's latest recording or a storage's buffer.
    Handle,
    /// The commands that a graph's recorder has so far.
    GraphRecorder,
    /// Held while a pool reserves its range of addresses.
    ArenaSetup,
    /// A pool's free lists and totals.
    Pool,
    /// A stream's cached allocations.
    ReuseCache,
    /// A thread's cached blocks.
    ThreadCache,
    /// The uncommitted ranges of an arena.
    ArenaHoles,
    /// The committed ranges of an arena.
    ArenaCommits,
    /// A timeline's queue. A thread holds at most one.
    Queue,
    /// An allocation's hazards. A step holds those of all its buffers.
    Hazards,
    /// The files to which allocations are being recorded.
    Recorders,
    /// The peaks of live bytes.
    LiveTotals,
    /// One shard of the live buffers. Exact totals need all of them.
    LiveShard,
    /// How far a stream's track in the trace has been drawn.
    TraceClock,
    /// Counters and short lists, under which nothing is taken but a registry.
    Leaf,
    /// A list from which an object removes itself when dropped, which can happen under any lock.
    Registry,
    /// The list of worker threads and their jobs.
    #[cfg_attr(hal_shuttle, expect(dead_code, reason = "the model checker runs the threads"))]
    Workers,
}

cfg_if::cfg_if! {
    if #[cfg(debug_assertions)] {
        pub(super) use checked::LockRecord;
        pub(crate) use checked::unranked;
    } else {
        /// Takes no space, and checks nothing.
        #[derive(Clone, Copy)]
        pub(super) struct LockRecord;

        impl LockRecord {
            #[inline(always)]
            pub(super) fn new(_: Level, _address: usize) -> Self {
                Self
            }

            #[inline(always)]
            pub(super) fn released<T>(&mut self, work: impl FnOnce() -> T) -> T {
                work()
            }
        }

        #[inline(always)]
        pub(crate) fn unranked<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
    }
}

#[cfg(debug_assertions)]
mod checked {
    use std::cell::RefCell;

    use super::{LEVELS, Level};
    use crate::sync::thread_local;

    /// For each rank, how many locks the thread holds and the address of the last one.
    type HeldLocks = [(usize, usize); LEVELS.len()];

    const NONE: HeldLocks = [(0, 0); LEVELS.len()];

    thread_local!(static HELD: RefCell<HeldLocks> = const { RefCell::new(NONE) });

    /// A thread whose local values are already gone is not checked.
    fn with_held<T: Default>(work: impl FnOnce(&mut HeldLocks) -> T) -> T {
        HELD.try_with(|held| work(&mut held.borrow_mut())).unwrap_or_default()
    }

    /// Counts one lock as held by this thread, until it is dropped.
    pub(in crate::sync) struct LockRecord {
        level: Level,
        address: usize,
    }

    impl LockRecord {
        /// Panics if the thread may not take this lock now.
        #[track_caller]
        pub(in crate::sync) fn new(level: Level, address: usize) -> Self {
            let innermost = with_held(|held| {
                let index = held.iter().rposition(|&(count, _)| count > 0)?;
                Some((index, held[index].1))
            });
            if let Some(innermost) = innermost {
                let outer = LEVELS[innermost.0];
                assert!(
                    innermost < (level as usize, address),
                    "lock order: a {level:?} lock is taken under a {outer:?} lock"
                );
            }
            let record = Self { level, address };
            record.count();
            record
        }

        fn count(&self) {
            with_held(|held| {
                let (count, last) = &mut held[self.level as usize];
                (*count, *last) = (*count + 1, self.address);
            });
        }

        fn uncount(&self) {
            with_held(|held| {
                let count = &mut held[self.level as usize].0;
                *count = count.saturating_sub(1);
            });
        }

        /// Runs `work`, during which the caller has let go of the lock.
        pub(in crate::sync) fn released<T>(&mut self, work: impl FnOnce() -> T) -> T {
            struct Retake<'a>(&'a LockRecord);
            impl Drop for Retake<'_> {
                fn drop(&mut self) {
                    self.0.count();
                }
            }
            self.uncount();
            let _retake = Retake(self);
            work()
        }
    }

    impl Drop for LockRecord {
        fn drop(&mut self) {
            self.uncount();
        }
    }

    /// Runs a backend's or a user's code under one of our locks. That code may itself be built on
    /// other devices of this layer, whose locks have an order of their own.
    pub(crate) fn unranked<T>(work: impl FnOnce() -> T) -> T {
        struct Restore(Option<HeldLocks>);
        impl Drop for Restore {
            fn drop(&mut self) {
                with_held(|held| *held = self.0.unwrap_or(NONE));
            }
        }
        let _restore = Restore(with_held(|held| Some(std::mem::replace(held, NONE))));
        work()
    }
}

#[cfg(all(test, debug_assertions, not(hal_shuttle)))]
mod tests {
    use super::{Hazards, Pool, Queue, unranked};
    use crate::sync::{Mutex, SpinMutex};

    #[test]
    #[should_panic(expected = "a Pool lock is taken under a Queue lock")]
    fn an_outer_lock_under_an_inner_one_is_caught() {
        let (pool, queue) = (Mutex::<(), Pool>::default(), Mutex::<(), Queue>::default());
        drop((pool.lock(), queue.lock()));
        let _queue = queue.lock();
        let _pool = pool.lock();
    }

    #[test]
    #[should_panic(expected = "a Hazards lock is taken under a Hazards lock")]
    fn locks_of_one_rank_must_be_taken_by_address() {
        let [low, high] = &<[SpinMutex<u8, Hazards>; 2]>::default();
        let _high = high.lock();
        let _low = low.lock();
    }

    #[test]
    #[should_panic(expected = "a Pool lock is taken under a Queue lock")]
    fn a_lock_counts_again_after_a_pause() {
        let (pool, queue) = (Mutex::<(), Pool>::default(), SpinMutex::<(), Queue>::default());
        let mut queue = queue.lock();
        let taken_in_pauses = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            queue.unlocked(|| drop(pool.lock()));
            unranked(|| drop(pool.lock()));
        }));
        assert!(taken_in_pauses.is_ok());
        let _pool = pool.lock();
    }
}
