//! Timing a device's kernels, and ranges of a stream's work, from the program.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::properties::Feature;
use crate::resource::{DeviceHandle, StreamHandle};
use crate::schedule::{Deadline, Timeline};
use crate::trace::{Entry, Profile, Samples, Slice};

/// Times the kernels and ranges that are queued on a device while it lives.
///
/// ```
/// # let device = hal_host::open()?;
/// # let stream = device.stream()?;
/// let profiler = device.start_profile()?;
/// for _ in 0..3 {
///     let _range = stream.range("clear");
///     stream.zeros::<f32>(1 << 16)?;
/// }
/// let profile = profiler.finish()?;
/// assert_eq!(profile.range("clear").map(|entry| entry.count), Some(3));
/// println!("{profile}");
/// # Ok::<(), hal_core::Error>(())
/// ```
#[must_use = "a profile is only delivered by `finish`"]
pub struct Profiler {
    device: DeviceHandle,
    samples: Arc<Samples>,
}

impl Profiler {
    pub(crate) fn start(device: &DeviceHandle) -> Result<Self> {
        device.state().check()?;
        if !device.capabilities().has(Feature::EventTiming) {
            let error = Error::unsupported("the device has no event timing");
            return Err(error.with_feature(Feature::EventTiming));
        }
        Ok(Self { device: device.clone(), samples: device.state().profiles.open() })
    }

    /// Waits for the device's work, and sums up what was queued since the start. A range that has
    /// not ended is left out. So may be what a failed stream has skipped.
    pub fn finish(self) -> Result<Profile> {
        let state = self.device.state();
        state.check_process()?;
        state.profiles.close(&self.samples);
        for tail in state.tails() {
            tail.wait_decided(Deadline::Never)?;
            // A failure decides the outcome early, and a step is only timed once it has ended.
            tail.issued_part().wait_ended(Deadline::Never)?;
        }
        Ok(self.samples.take_profile())
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if !self.device.state().is_inherited() {
            self.device.state().profiles.close(&self.samples);
        }
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profiler({:?})", self.device)
    }
}

/// A range that has started on a stream, and ends when this is dropped.
pub(crate) struct QueuedRange {
    timeline: Arc<Timeline>,
    start: u64,
    /// Keeps the timeline open.
    _stream: StreamHandle,
}

impl QueuedRange {
    /// `None` if nobody times the stream.
    pub(crate) fn start(stream: &StreamHandle, slice: impl FnOnce() -> Slice) -> Option<Self> {
        let timeline =
            stream.device().state().is_timed().then(|| stream.timeline().into_owned())?;
        let start = timeline.enqueue_mark(Entry::RangeStart(slice())).ok()?;
        Some(Self { timeline, start, _stream: stream.clone() })
    }
}

impl Drop for QueuedRange {
    fn drop(&mut self) {
        // Only a forked child is refused, and the range is not its own.
        let _ = self.timeline.enqueue_mark(Entry::RangeEnd(self.start));
    }
}
