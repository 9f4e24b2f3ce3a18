//! The one way in which operations queue work.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::native::{Command, Stream, Transfer};
use crate::resource::{DeviceHandle, StreamHandle, View};
use crate::schedule::{IndirectStep, TimedEvent, Timepoint, Use};
use crate::source::Access;

/// Takes validated, lowered work, in order. Operations are written once against this trait, and
/// know nothing of when the work runs. A stream implements it by queueing each piece at once, and a
/// graph by keeping the commands for its replays.
///
/// A method that returns an error has queued nothing, unless it says otherwise.
pub(crate) trait Encoder: Clone + PartialEq {
    /// The device whose backend will get the commands.
    fn device(&self) -> &DeviceHandle;

    /// Fails if new work would be refused. An operation that has nothing to queue answers this.
    fn check(&self) -> Result<()>;

    /// Fails if this use of `view` would be refused. An operation asks before it queues anything.
    fn check_use(&self, view: &View, access: Access) -> Result<()> {
        view.check_usable(access)
    }

    /// Device memory for the operation's own use. It lives until the work on it has ended.
    fn scratch(&self, size: usize) -> Result<View>;

    /// As [`Self::scratch`], in pinned memory.
    fn pinned_scratch(&self, size: usize) -> Result<View>;

    /// Makes this encoder the only user of scratch memory that a helper has used too. Its next
    /// operation can then reuse that memory at once, where it would otherwise need more.
    fn take_back<'a>(&self, scratch: impl Iterator<Item = &'a View>);

    /// Copies `bytes` to host memory that commands can read, and has `queue` add those commands.
    fn stage(&self, bytes: &[u8], queue: impl FnOnce(&View) -> Result<()>) -> Result<()>;

    /// Adds a command, behind all work that conflicts with `uses`.
    ///
    /// # Safety
    /// The command suits the backend, and `uses` covers all the memory that it touches.
    unsafe fn command(&self, uses: &[Use], command: &Command) -> Result<()>;

    /// Adds a launch whose group counts are in memory.
    ///
    /// # Safety
    /// As for [`Self::command`], with any counts within its limits, and for the copy of the counts.
    unsafe fn indirect_launch(&self, uses: &[Use], launch: IndirectStep) -> Result<()>;

    /// Adds a copy that the backend can only make while its stream is idle.
    ///
    /// # Safety
    /// As for [`Self::command`].
    unsafe fn blocking_copy(&self, uses: &[Use], copy: Transfer) -> Result<()>;

    /// Adds a task that runs on the host once earlier work and its conflicts have ended. It is
    /// skipped if that work, or anything that it reads, has failed. Its own error fails it as a
    /// command's would. A trace shows it as `name`.
    ///
    /// # Safety
    /// `uses` covers all the tracked memory that the task touches.
    unsafe fn host_task(
        &self,
        name: &'static str,
        uses: &[Use],
        task: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()>;

    /// Whether [`Self::command_and_wait`] may be called now.
    fn can_wait(&self) -> bool;

    /// Adds a command that touches the caller's own memory, and returns once it has ended. An
    /// error is the command's refusal or its failure, and either way the memory is free again.
    ///
    /// # Safety
    /// As for [`Self::command`], except for memory that the caller keeps alive and free of
    /// conflicts during the call. [`Self::can_wait`] has just answered true.
    unsafe fn command_and_wait(&self, uses: &[Use], command: &Command) -> Result<()>;

    /// Lets `work` queue a native library's work on the backend's stream, on this thread. An error
    /// from `work` fails the stream.
    ///
    /// # Safety
    /// `uses` covers all the tracked memory that `work` has the stream touch.
    unsafe fn native_work<R>(
        &self,
        uses: &[Use],
        work: impl FnOnce(&mut dyn Stream) -> Result<R>,
    ) -> Result<R>;

    /// Adds the user's callback, which runs whatever the outcome of the work before it.
    fn add_callback(
        &self,
        callback: impl FnOnce(Result<()>) -> Result<()> + Send + 'static,
    ) -> Result<()>;

    /// Adds an event, and gives its place. With `timed`, a native event that notes the time is put
    /// there when the backend reaches that place.
    fn add_event(&self, timed: Option<Arc<TimedEvent>>) -> Result<Timepoint>;

    /// Makes later work follow `point` and share its failure, or expire after `timeout`.
    fn add_wait(&self, point: &Timepoint, timeout: Option<Duration>) -> Result<()>;

    /// The place of the last piece of work so far.
    fn tail(&self) -> Timepoint;

    /// This encoder's helper on another device, for the part of an operation that runs there.
    /// `purpose` labels a new one.
    fn peer(&self, device: &DeviceHandle, purpose: &str) -> Result<Self>;

    /// The stream on which the user's own code can queue work in this encoder's order.
    fn stream(&self) -> Result<&StreamHandle>;

    /// Makes `written` failed results, after an operation was refused with some of its commands
    /// already added. Nobody then reads a mix of old and new bytes as good. Returns `refusal`.
    fn poison(&self, written: impl Iterator<Item = impl Borrow<View>>, refusal: Error) -> Error;
}
