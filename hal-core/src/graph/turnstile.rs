//! Letting one thread at a time queue a graph.
//!
//! A replay can take several steps, between which the temporaries must keep their contents. A
//! plain lock would not do, since its holder calls backends and libraries, and may wait for a
//! callback that wants the same graph.

use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::schedule::{Deadline, is_in_callback};
use crate::sync::{Condvar, SpinMutex, rank};

/// How long a callback waits for another thread's replay, which may be waiting for the callback.
const PATIENCE_IN_CALLBACKS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Turnstile {
    is_taken: SpinMutex<bool, rank::Leaf>,
    freed: Condvar,
}

pub(super) struct Turn<'a>(&'a Turnstile);

impl Turnstile {
    pub(super) fn enter(&self) -> Result<Turn<'_>> {
        let (mut is_taken, mut deadline) = (self.is_taken.lock(), None);
        while *is_taken {
            let deadline = deadline.get_or_insert_with(|| {
                Deadline::after(is_in_callback().then_some(PATIENCE_IN_CALLBACKS))
            });
            if deadline.sleep(&self.freed, &mut is_taken).is_err() {
                let message =
                    "another thread's replay of the graph may be waiting for this callback";
                return Err(Error::new(ErrorKind::WouldDeadlock, message));
            }
        }
        *is_taken = true;
        Ok(Turn(self))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut is_taken = self.0.is_taken.lock();
        *is_taken = false;
        self.0.freed.notify_all();
    }
}
