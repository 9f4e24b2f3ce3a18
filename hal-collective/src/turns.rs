//! The order of a rank's calls.
//!
//! Ranks match their calls by counting them. So each call takes a number, and runs when all earlier
//! ones have ended, even on other streams. The layer's search for deadlocks cannot see these waits,
//! and an earlier call may be stuck behind a kernel that never ends, so both waits have a limit.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::per_device::PerDevice;

/// A shorter limit is meant for peers, and would expire on this rank's own changes of thread.
const LEAST_LIMIT: Duration = Duration::from_secs(1);

/// The order that all offloading providers of a device share.
pub(crate) static SHARED: PerDevice<Turns> = PerDevice::new();

#[derive(Default)]
pub(crate) struct Turns {
    numbers: Mutex<u64>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    current: u64,
    /// Counts the starts and the ends of work, so it is odd during some.
    activity: u64,
    /// The turns that ended early, each with what it has yet to do.
    ended: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

/// A place in the order, which must be [ended](Self::end).
pub(crate) struct Turn {
    turns: Arc<Turns>,
    number: u64,
}

impl Turn {
    /// Takes the next place. Keep the guard while the call is queued, since a step that is queued
    /// first must not wait for the turn of one that follows it.
    pub(crate) fn take(turns: &Arc<Turns>, limit: Duration) -> Result<(Self, MutexGuard<'_, u64>)> {
        let limit = limit.max(LEAST_LIMIT);
        let mut numbers = turns.numbers.try_lock_for(limit).ok_or_else(|| {
            let message = format!("another thread has been queueing a call for {limit:?}");
            Error::new(ErrorKind::Timeout, message)
        })?;
        let number = *numbers;
        *numbers += 1;
        Ok((Self { turns: Arc::clone(turns), number }, numbers))
    }

    /// Runs `work` in this turn. If no earlier call does anything for `limit`, or `work` panics,
    /// `give_up` gets an error, at a moment when no other call runs.
    pub(crate) fn run<R>(
        &self,
        limit: Duration,
        give_up: impl FnOnce(Error) -> Error,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let (Turns { state, changed, .. }, limit) = (&*self.turns, limit.max(LEAST_LIMIT));
        let mut state = state.lock();
        while state.current != self.number {
            let seen = (state.current, state.activity);
            let is_same = |state: &mut State| (state.current, state.activity) == seen;
            changed.wait_while_for(&mut state, is_same, limit);
            if is_same(&mut state) && state.activity.is_multiple_of(2) {
                let message = format!("an earlier call of this rank did not run within {limit:?}");
                return Err(give_up(Error::new(ErrorKind::Timeout, message)));
            }
        }
        state.activity += 1;
        let outcome = MutexGuard::unlocked(&mut state, || catch_unwind(AssertUnwindSafe(work)));
        state.activity += 1;
        outcome.unwrap_or_else(|panic| Err(give_up(Error::panicked("the provider", panic))))
    }

    /// Passes the turn on. `last_act` runs in this turn, which may be later and on another thread.
    pub(crate) fn end(&self, last_act: impl FnOnce() + Send + 'static) {
        let state = &mut *self.turns.state.lock();
        state.ended.insert(self.number, Box::new(last_act));
        while let Some(last_act) = state.ended.remove(&state.current) {
            last_act();
            state.current += 1;
        }
        self.turns.changed.notify_all();
    }
}
