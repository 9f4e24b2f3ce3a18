//! Counting, tracing or refusing whatever makes a launch slower than its call suggests.

use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::file::Trace;
use crate::error::{Error, Result};
use crate::switch::is_switched_on;
use crate::sync::log;

/// A cost that a launch can have beside its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SlowPath {
    /// The kernel runs on the host in the device's place.
    Fallback,
    /// An argument is copied, because the kernel cannot use it where it is.
    StagedArgument,
    /// Code is built during the launch.
    LateCompilation,
}

impl SlowPath {
    /// The name in traces and errors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fallback => "fallback",
            Self::StagedArgument => "staged argument",
            Self::LateCompilation => "late compilation",
        }
    }
}

impl Display for SlowPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The slow paths of one device and of its fallback hosts.
pub(crate) struct SlowPaths {
    /// Indexed by [`SlowPath`].
    counts: [AtomicU64; 3],
    staged_bytes: AtomicU64,
    is_strict: AtomicBool,
    /// The trace, and the device's number in it.
    trace: Option<(&'static Trace, u64)>,
}

impl SlowPaths {
    pub(crate) fn new(trace: Option<(&'static Trace, u64)>) -> Self {
        let is_strict = is_switched_on("HAL_STRICT").into();
        Self { counts: Default::default(), staged_bytes: AtomicU64::new(0), is_strict, trace }
    }

    pub(crate) fn count(&self, path: SlowPath) -> u64 {
        self.counts[path as usize].load(Ordering::Relaxed)
    }

    pub(crate) fn staged_bytes(&self) -> u64 {
        self.staged_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn set_strict(&self, is_strict: bool) {
        self.is_strict.store(is_strict, Ordering::Relaxed);
    }

    /// As [`Self::report`], for an argument of `size` bytes that is about to be copied.
    pub(crate) fn report_staged(&self, size: usize, what: &dyn Display) -> Result<()> {
        self.report(SlowPath::StagedArgument, what)?;
        self.staged_bytes.fetch_add(size as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Notes that `what` is about to take the path, or refuses that in strict mode.
    pub(crate) fn report(&self, path: SlowPath, what: &dyn Display) -> Result<()> {
        if self.is_strict.load(Ordering::Relaxed) {
            return Err(Error::unsupported(format!("strict mode refuses a {path}: {what}")));
        }
        self.counts[path as usize].fetch_add(1, Ordering::Relaxed);
        log(|| tracing::debug!(%what, "{path}"));
        if let Some((trace, device)) = self.trace {
            trace.slow_path(device, path.name(), &what.to_string());
        }
        Ok(())
    }
}
