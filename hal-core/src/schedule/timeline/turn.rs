//! Foreign work, which runs on its caller's thread when the backlog reaches it.

use std::sync::Arc;

use super::Timeline;
use super::host_block::{BlockedWait, as_callback};
use super::step::Step;
use super::wait::Until;
use crate::error::{Error, Result};
use crate::native::Stream;
use crate::schedule::deadline::Deadline;
use crate::sync::catch_panic;

impl Timeline {
    /// Waits until step `count`, a [`Step::Turn`], is the backlog's first, and lets `work` use the
    /// native stream on this thread. An error from `work` fails the stream, since what it should
    /// have written is missing.
    pub(in crate::schedule) fn take_turn<R>(
        self: &Arc<Self>,
        count: u64,
        work: impl FnOnce(&mut dyn Stream) -> Result<R>,
    ) -> Result<R> {
        let waited = self.wait_for_turn(count);
        let mut queue = self.queue.lock();
        if let Err(error) = waited {
            let place = self.backlog_up_to(&queue, count).len() - 1;
            queue.backlog[place] = Step::Empty;
            self.fail(&mut queue, count, error.clone());
            self.start_draining(&mut queue);
            return Err(error);
        }
        while queue.is_lent() {
            self.changed.wait(&mut queue);
        }
        let result = self
            .lend_native(&mut queue, |native| {
                catch_panic("foreign work", || as_callback(self.at(0), || work(native)))?
            })
            .flatten()
            .map_err(|error| self.device.observe(error));
        if let Err(error) = &result {
            self.fail(&mut queue, count, error.clone());
        }
        self.finish_step(&mut queue, true);
        self.start_draining(&mut queue);
        result
    }

    /// Gives up when the stream fails, since an expired launch before the turn may never end.
    fn wait_for_turn(self: &Arc<Self>, count: u64) -> Result<(), Error> {
        let _shown = BlockedWait::on(&self.at(count), Until::Ended, Deadline::Never)?;
        let mut queue = self.queue.lock();
        while self.issued() + 1 < count && !self.has_failed_by(count) {
            self.changed.wait(&mut queue);
        }
        self.check_step(count)
    }
}
