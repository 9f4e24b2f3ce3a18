//! The ways in which work enters a timeline.

use std::sync::Arc;

use super::timeline::{Step, Timeline, Use};
use crate::error::Result;
use crate::native::{Command, Stream};

/// # Safety
/// As for [`Timeline::submit`].
#[inline]
pub(crate) unsafe fn command(to: &Arc<Timeline>, uses: &[Use], command: &Command) -> Result<u64> {
    // SAFETY: the caller's promise.
    unsafe { to.submit(uses, command) }
}

/// # Safety
/// As for [`Timeline::submit`].
pub(crate) unsafe fn step(to: &Arc<Timeline>, uses: &[Use], step: Step) -> Result<u64> {
    // SAFETY: the caller's promise.
    unsafe { to.enqueue(uses, step) }
}

pub(crate) fn untracked(to: &Arc<Timeline>, used: Use) -> Result<u64> {
    // SAFETY: the step queues nothing.
    unsafe { to.enqueue(&[used], Step::Untracked) }
}

/// # Safety
/// As for [`Timeline::take_turn`].
pub(crate) unsafe fn native_work<R>(
    to: &Arc<Timeline>,
    uses: &[Use],
    work: impl FnOnce(&mut dyn Stream) -> Result<R>,
) -> Result<R> {
    // SAFETY: the caller's promise.
    unsafe { to.take_turn(uses, work) }
}
