//! Calls that a test keeps from returning, as a slow driver would.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::locks::hold;

struct Stalls {
    /// The calls that are waiting now.
    calls: usize,
    /// How often the waiting calls have been resumed.
    resumptions: u64,
}

static STALLS: Mutex<Stalls> = Mutex::new(Stalls { calls: 0, resumptions: 0 });
static RESUMED: Condvar = Condvar::new();

/// Blocks until the next [`resume`].
pub(crate) fn wait() {
    let mut stalls = hold(&STALLS);
    let seen = stalls.resumptions;
    stalls.calls += 1;
    let resumed = RESUMED.wait_while(stalls, |stalls| stalls.resumptions == seen);
    drop(resumed.unwrap_or_else(PoisonError::into_inner));
}

pub(crate) fn resume() {
    let mut stalls = hold(&STALLS);
    *stalls = Stalls { calls: 0, resumptions: stalls.resumptions + 1 };
    RESUMED.notify_all();
}

pub(crate) fn count() -> usize {
    hold(&STALLS).calls
}
