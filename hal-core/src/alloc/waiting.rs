//! The ways in which an allocator waits for the work on freed memory.

use std::time::Duration;

use crate::schedule::{Deadline, Timepoint, is_in_callback};
use crate::sync::{Mutex, rank};

/// The end of a wait for work that may itself be waiting for the caller.
pub(super) fn cautious_deadline() -> Deadline {
    Deadline::after(Some(Duration::from_secs(1)))
}

/// Waits for the work on freed memory. Work behind a callback may time out, and then stays
/// unfinished.
pub(super) fn wait_for_frees<'a>(work: impl Iterator<Item = &'a Timepoint>) {
    let deadline = cautious_deadline();
    for point in work {
        let _ = point.wait_ended(if point.is_issued() { Deadline::Never } else { deadline });
    }
}

/// Asks the driver how far each stream has come, up to its first point that has not ended.
pub(super) fn poll_work<'a>(work: impl Iterator<Item = &'a Timepoint>) {
    let mut work: Vec<_> = work.filter(|point| !point.has_ended()).collect();
    work.sort_unstable_by_key(|point| (point.stream(), point.count));
    for stream in work.chunk_by(|a, b| a.stream() == b.stream()) {
        stream.iter().all(|point| point.poll_ended());
    }
}

/// Slows a program that frees memory faster than the device finishes with it.
///
/// Such a wait only saves memory, and the request can succeed without it. So it has a deadline,
/// and once that is missed nothing waits again until the late work has ended.
#[derive(Default)]
pub(super) struct Throttle {
    late: Mutex<Option<Timepoint>, rank::Leaf>,
}

impl Throttle {
    /// Says whether the point has ended.
    pub(super) fn wait(&self, point: &Timepoint) -> bool {
        let late = self.late.lock().clone();
        if is_in_callback() || late.is_some_and(|late| !late.poll_ended()) {
            return point.poll_ended();
        }
        let has_ended = point.wait_ended(cautious_deadline()).is_ok();
        let _earlier =
            std::mem::replace(&mut *self.late.lock(), (!has_ended).then(|| point.clone()));
        has_ended
    }
}
