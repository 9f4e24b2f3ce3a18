//! Points in a stream that hosts, streams and executors can wait for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::encoder::Encoder;
use crate::error::{Error, ErrorKind, Result};
use crate::native::Timing;
use crate::schedule::{Deadline, TimedEvent, Timepoint};
use crate::sync::{Mutex, rank};

/// A point in a stream. It succeeds or fails with the work before it.
///
/// An event can be recorded again, on any stream. A wait is for the recording that was the latest
/// when the wait began, and an event that was never recorded counts as done. `event.await` works
/// under any executor.
///
/// ```
/// # let stream = hal_host::open()?.stream()?;
/// let start = stream.record_timed()?;
/// stream.zeros::<f32>(1 << 16)?;
/// let end = stream.record_timed()?;
/// println!("the fill took {:?}", end.elapsed_since(&start)?);
/// assert!(start.is_done()? && end.is_done()?);
/// # Ok::<(), hal_core::Error>(())
/// ```
#[derive(Clone)]
pub struct EventHandle(Arc<EventInner>);

struct EventInner {
    timing: Timing,
    latest: Mutex<Option<RecordedEvent>, rank::Handle>,
}

#[derive(Clone)]
struct RecordedEvent {
    point: Timepoint,
    timed: Option<Arc<TimedEvent>>,
}

impl EventHandle {
    /// An event for [`StreamHandle::record_into`](crate::StreamHandle::record_into).
    pub fn new(timing: Timing) -> Self {
        Self(Arc::new(EventInner { timing, latest: Mutex::new(None) }))
    }

    pub(super) fn point(&self) -> Option<Timepoint> {
        self.0.latest.lock().as_ref().map(|recording| recording.point.clone())
    }

    /// Whether the work before the event has succeeded, without blocking.
    pub fn is_done(&self) -> Result<bool> {
        self.point().map_or(Ok(true), |point| Ok(point.poll().transpose()?.is_some()))
    }

    /// Blocks until the work before the event has succeeded or failed.
    pub fn wait(&self) -> Result<()> {
        self.point().map_or(Ok(()), |point| point.wait(Deadline::Never))
    }

    /// As [`Self::wait`], or a [`Timeout`](ErrorKind::Timeout) while the work goes on.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.point().map_or(Ok(()), |point| point.wait(Deadline::after(Some(timeout))))
    }

    /// Waits for this event, and gives the device's time since `start`. Both must be timed, and
    /// recorded in that order on one stream.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let timed = |event: &Self| match event.0.latest.lock().clone() {
            Some(RecordedEvent { point, timed: Some(native) }) => Ok((point, native)),
            _ => Err(Error::invalid("the event was not recorded with timing")),
        };
        let ((start, start_native), (end, end_native)) = (timed(start)?, timed(self)?);
        if start.stream() != end.stream() || start.count > end.count {
            return Err(Error::invalid("the events are not in order on one stream"));
        }
        start.wait(Deadline::Never).and_then(|()| end.wait(Deadline::Never))?;
        match (start_native.get(), end_native.get()) {
            _ if start == end => Ok(Duration::ZERO),
            (Some(start), Some(end)) => end.elapsed_since(&***start),
            _ => Err(Error::new(ErrorKind::Exhausted, "the driver had no event to time with")),
        }
    }
}

impl fmt::Debug for EventHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.point() {
            Some(point) => write!(f, "Event(step {} of stream {})", point.count, point.stream().0),
            None => f.write_str("Event(never recorded)"),
        }
    }
}

/// Makes `event` stand for everything that `encoder` has so far.
pub(crate) fn record(encoder: &impl Encoder, event: &EventHandle) -> Result<()> {
    let timed = (event.0.timing == Timing::On).then(Arc::default);
    let point = encoder.add_event(timed.clone())?;
    let _previous = event.0.latest.lock().replace(RecordedEvent { point, timed });
    Ok(())
}

/// Makes the later work of `encoder` follow the event's latest recording.
pub(crate) fn wait(
    encoder: &impl Encoder,
    event: &EventHandle,
    timeout: Option<Duration>,
) -> Result<()> {
    event.point().map_or_else(|| encoder.check(), |point| encoder.add_wait(&point, timeout))
}
