//! Room under the cap that a thread holds while it asks the allocator below for memory.
//!
//! A segment is larger than the request for which it is fetched. Until it arrives, the pool looks
//! fuller than it is, so another thread that is refused meanwhile has reason to try again.

use std::time::Duration;

use super::state::PoolState;
use crate::sync::{Condvar, Mutex, SpinMutex, rank};

/// How long a refused thread waits for another, whose call to the driver may have stalled.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Reservations {
    counts: SpinMutex<Counts, rank::Leaf>,
    ended: Condvar,
}

#[derive(Default)]
struct Counts {
    open: usize,
    filled: u64,
}

impl Reservations {
    /// How many have been filled so far.
    pub(super) fn filled(&self) -> u64 {
        self.counts.lock().filled
    }

    /// Waits for an open one to end. Says whether there was any, or more than `seen` were filled.
    pub(super) fn await_others(&self, seen: u64) -> bool {
        let mut counts = self.counts.lock();
        let is_any_open = counts.open > 0;
        if is_any_open && counts.filled == seen {
            self.ended.wait_for(&mut counts, PATIENCE);
        }
        is_any_open || counts.filled > seen
    }

    fn end(&self, is_filled: bool) {
        let mut counts = self.counts.lock();
        counts.open -= 1;
        counts.filled += u64::from(is_filled);
        self.ended.notify_all();
    }
}

/// It gives its room back when dropped, since the allocator below may fail or panic.
pub(super) struct CapReservation<'a> {
    reservations: &'a Reservations,
    pool: &'a Mutex<PoolState, rank::Pool>,
    size: usize,
}

impl<'a> CapReservation<'a> {
    /// The caller has locked `pool`, and `state` is what it holds.
    pub(super) fn new(
        reservations: &'a Reservations,
        pool: &'a Mutex<PoolState, rank::Pool>,
        state: &mut PoolState,
        size: usize,
    ) -> Self {
        state.reserved += size;
        reservations.counts.lock().open += 1;
        Self { reservations, pool, size }
    }

    /// Gives the room back to a caller that has the memory, and adds it before it unlocks `state`.
    pub(super) fn fill(self, state: &mut PoolState) {
        let this = std::mem::ManuallyDrop::new(self);
        state.reserved -= this.size;
        this.reservations.end(true);
    }
}

impl Drop for CapReservation<'_> {
    fn drop(&mut self) {
        self.pool.lock().reserved -= self.size;
        self.reservations.end(false);
    }
}
