//! Room under a pool's cap for memory that is not one of its blocks.

use super::Pool;
use super::inner::BUSY_ATTEMPTS;
use crate::error::Result;

impl Pool {
    /// Counts `size` more bytes as reserved, after returning idle segments if the cap requires it.
    /// It never waits for work or calls a stream, so a backend can ask from within its own calls.
    pub(crate) fn take_room(&self, size: usize) -> Result<()> {
        let take = || {
            let mut state = self.inner.state.lock();
            if size > state.room() {
                return Err(state.over_cap(size));
            }
            state.reserved += size;
            Ok(())
        };
        take().or_else(|_| {
            self.inner.release_idle(BUSY_ATTEMPTS);
            take()
        })
    }

    /// Undoes [`Self::take_room`].
    pub(crate) fn return_room(&self, size: usize) {
        self.inner.state.lock().reserved -= size;
    }
}
