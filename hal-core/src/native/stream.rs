//! A backend's queues and the markers in them.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::command::{Command, Transfer};
use crate::error::{Error, Result};

/// How a stream ranks against the device's others. It never changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Background work.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Work that should overtake the rest.
    High,
}

/// How to make a stream. All but the label are hints.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamOptions {
    /// The name in errors and traces.
    pub label: Option<String>,
    /// The rank against other streams.
    pub priority: Priority,
    /// Spend memory and set-up time to make launches cheaper.
    pub fast_launch: bool,
    /// Spend processor time to notice completion sooner.
    pub fast_sync: bool,
}

impl StreamOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the label.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Sets the priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Sets the hint for cheaper launches.
    pub fn fast_launch(self, fast_launch: bool) -> Self {
        Self { fast_launch, ..self }
    }

    /// Sets the hint for quicker waits.
    pub fn fast_sync(self, fast_sync: bool) -> Self {
        Self { fast_sync, ..self }
    }
}

/// Whether an event notes when it was reached, which can cost time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Timing {
    /// It only orders work.
    #[default]
    Off,
    /// It can also be asked for the time since another.
    On,
}

/// Names a command within its stream. Later commands have greater tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub(crate) step: u64,
    pub(crate) part: Option<usize>,
}

impl Ticket {
    #[inline]
    pub(crate) fn new(step: u64) -> Self {
        Self { step, part: None }
    }

    /// Names the command at `index` in the [list](super::CommandList) that has this ticket.
    #[inline]
    pub fn part(self, index: usize) -> Self {
        Self { part: Some(index), ..self }
    }
}

/// A failure of queued work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub error: Error,
    /// The first command that failed. Without it, all since the last good event count as failed.
    pub command: Option<Ticket>,
}

impl Fault {
    /// A failure of the command with that ticket.
    pub fn at(command: Ticket, error: Error) -> Self {
        Self { error, command: Some(command) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, command: None }
    }
}

/// The state of the work before an [`Event`].
#[derive(Clone, Debug)]
pub enum Status {
    /// Some of it may still run.
    Pending,
    /// All of it has ended, and the backend has checked that none of it failed.
    Succeeded,
    /// None of it will touch memory again, and some of it failed.
    Failed(Fault),
}

impl From<Result<()>> for Status {
    fn from(result: Result<()>) -> Self {
        result.map_or_else(|error| Self::Failed(error.into()), |()| Self::Succeeded)
    }
}

/// A backend's in-order queue. Programs hold a [`StreamHandle`](crate::StreamHandle) instead.
///
/// `hal-core` calls it from any thread, one call at a time, and drops it only when it is idle.
/// Except for `finish` and `copy_now`, calls should return without waiting for the device. One that
/// does wait holds up only this stream, since `hal-core` holds no lock meanwhile.
///
/// # Safety
/// - Each command sees all effects of the commands and waits before it, on the host too.
/// - A command reads and writes only its spans, with its declared access.
/// - A call that returns an error has left nothing queued that touches memory.
/// - An event and `finish` cover the waits before them too, even if no command follows those.
/// - A stream that has failed may skip its commands, but keeps its waits.
/// - A command, its spans and its clones are not used after `submit` has refused it, nor once an
///   event or `finish` has reported it as ended. That includes those of a stream that waited for it.
/// - If `finish` panics, no work is left that touches memory. A panic in any other call is safe:
///   `hal-core` catches it, and takes the stream's work as running until it has been waited for.
pub unsafe trait Stream: Any + Send {
    /// Queues a command.
    ///
    /// # Safety
    /// The command was made by `hal-core` for this stream's device. Until it ends, its memory
    /// stays alive and no unordered work conflicts with it.
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()>;

    /// An event for everything queued so far, all of which now runs without any further call.
    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>>;

    /// Makes all that follows wait for an event of another stream of this device, whether that
    /// event succeeds or fails. The event may be dropped right after the call.
    ///
    /// After an error, `hal-core` waits for the event on the host instead.
    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()>;

    /// Blocks until everything queued has ended. Called when `record` fails.
    fn finish(&mut self) -> Result<(), Fault>;

    /// Starts what is queued, for a device that [needs it](crate::backend::Constraints::needs_flush).
    /// A failure is reported by the next event.
    fn flush(&mut self) {}

    /// Copies before returning, while the stream is idle. Only called for copies that miss the
    /// device's [`copy_alignment`](crate::backend::Constraints::copy_alignment).
    ///
    /// # Safety
    /// As for [`Self::submit`].
    unsafe fn copy_now(&mut self, copy: &Transfer) -> Result<()> {
        let _ = copy;
        Err(Error::unsupported("the backend declares a copy alignment but has no blocking copy"))
    }

    /// Tells a driver that allocates on a stream's behalf to draw from `lender`, or to stop.
    fn set_lender(&mut self, lender: Option<Arc<dyn Lender>>) -> Result<()> {
        let _ = lender;
        Ok(())
    }

    /// The stream that this one is a wrapper around, if foreign work queued there is in order.
    fn wrapped(&mut self) -> Option<&mut dyn Stream> {
        None
    }
}

/// A marker in a [`Stream`]. It may outlive the stream, and many threads may use it at once.
/// Programs hold an [`EventHandle`](crate::EventHandle) instead.
///
/// # Safety
/// The status is `Pending` until all work before the event has stopped touching memory and its
/// writes are visible to the caller. A failure on the stream is reported by every later event.
pub unsafe trait Event: Any + Send + Sync {
    /// The status now. Calling this alone must be enough to see it change.
    fn query(&self) -> Status;

    /// Blocks until the work has ended.
    fn wait(&self) -> Result<(), Fault>;

    /// Blocks until the work has ended, or answers `Pending` after `timeout`. The default polls.
    fn wait_timeout(&self, timeout: Duration) -> Status {
        let start = Instant::now();
        loop {
            let status = self.query();
            let waited = start.elapsed();
            if !matches!(status, Status::Pending) || waited >= timeout {
                return status;
            }
            let pause = (waited / 8).clamp(Duration::from_micros(20), Duration::from_millis(2));
            std::thread::sleep(pause.min(timeout - waited));
        }
    }

    /// The device's time since `start`, an earlier event of the same stream. Both have succeeded
    /// and were recorded with [`Timing::On`].
    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let _ = start;
        Err(Error::unsupported("the device has no event timing"))
    }
}

/// Device memory for a driver's own use on one stream, from that stream's allocator.
///
/// # Safety
/// A loan is the device memory that [`Self::lend`] describes, and nothing else uses it meanwhile.
pub unsafe trait Lender: Send + Sync {
    /// At least `size` bytes that work queued on the stream from now on may use, close to the
    /// address `near` if possible. Must not be called from within a method of [`Stream`].
    fn lend(&self, size: usize, near: Option<u64>) -> Result<Box<dyn Loan>>;
}

/// Lent memory. After its drop it is reused only behind the work queued on the stream until then.
///
/// # Safety
/// The address is that of the memory which was lent.
pub unsafe trait Loan: Send + Sync {
    /// The device address.
    fn address(&self) -> u64;
}
