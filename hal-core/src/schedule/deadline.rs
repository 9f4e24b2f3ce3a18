//! When a wait gives up, and why.

use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind};
use crate::sync::{Condvar, SpinGuard};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Deadline {
    /// Only look.
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        match timeout {
            Some(Duration::ZERO) => Self::Now,
            Some(timeout) => Instant::now().checked_add(timeout).map_or(Self::Never, Self::At),
            None => Self::Never,
        }
    }

    pub(crate) fn remaining(self) -> Option<Duration> {
        match self {
            Self::Now => Some(Duration::ZERO),
            Self::At(instant) => Some(instant.saturating_duration_since(Instant::now())),
            Self::Never => None,
        }
    }

    /// Waits for a notification, or says at once that the time is up.
    pub(crate) fn sleep<T>(self, on: &Condvar, guard: &mut SpinGuard<'_, T>) -> Result<(), Stall> {
        match self.remaining() {
            Some(Duration::ZERO) => return Err(Stall::TimedOut),
            Some(remaining) => on.wait_for(guard, remaining),
            None => on.wait(guard),
        }
        Ok(())
    }
}

/// Why a wait returned before its work was over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    TimedOut,
    WouldDeadlock,
    /// The work belongs to the process that this one was forked from.
    Forked,
}

impl From<Stall> for Error {
    #[cold]
    fn from(stall: Stall) -> Self {
        match stall {
            Stall::TimedOut => Self::new(ErrorKind::Timeout, "the work has not ended yet"),
            Stall::WouldDeadlock => Self::new(
                ErrorKind::WouldDeadlock,
                "the work cannot end until the calling callback has returned",
            ),
            Stall::Forked => Self::new(
                ErrorKind::DeviceLost,
                "the device was opened before this process was forked, and a fork inherits none of \
                 its threads; open the device again in this process",
            ),
        }
    }
}
