//! Keeping other people's panics out of our threads and our state.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::rank::unranked;
use crate::error::{Error, Result};

/// Runs a user's or a backend's code, and turns its panic into an error that names `what` it was.
#[inline(always)]
pub(crate) fn catch_panic<R>(what: impl Display, work: impl FnOnce() -> R) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| Error::panicked(what, payload))
}

/// Emits a `tracing` event from a place where a subscriber's panic would strand queued work.
#[cold]
pub(crate) fn log(event: impl FnOnce()) {
    let _ = unranked(|| catch_panic("a subscriber", event));
}
