//! Holding other threads back until one has finished something.

use std::sync::Arc;

use super::lock::{Condvar, SpinMutex};
use super::rank;

#[derive(Default)]
pub(crate) struct Latch {
    is_open: SpinMutex<bool, rank::Leaf>,
    opened: Condvar,
}

/// Opens its latch when it is dropped, so that no error or panic leaves that closed.
pub(crate) struct Opener(Arc<Latch>);

impl Latch {
    pub(crate) fn closed() -> (Arc<Self>, Opener) {
        let latch = Arc::<Self>::default();
        (Arc::clone(&latch), Opener(latch))
    }

    pub(crate) fn wait(&self) {
        let mut is_open = self.is_open.lock();
        while !*is_open {
            self.opened.wait(&mut is_open);
        }
    }
}

impl Drop for Opener {
    fn drop(&mut self) {
        let mut is_open = self.0.is_open.lock();
        *is_open = true;
        self.0.opened.notify_all();
    }
}
