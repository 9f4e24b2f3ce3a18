//! Checking a call and turning it into plain commands, with the code that does so for a stream.

use std::any::Any;
use std::borrow::Borrow;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::call::{Action, Call};
use super::uses::KeptUse;
use crate::error::{Error, Result};
use crate::kernel::{self, LaunchKind};
use crate::memory::{Buffer, allocate};
use crate::native::{Command, Direction, Stream, Transfer};
use crate::ops::Encoder;
use crate::resource::{DeviceHandle, StreamHandle, View};
use crate::schedule::{IndirectStep, TimedEvent, Timeline, Timepoint, Use};
use crate::source::Access;

/// A command that the backend can take as it is, at any time.
pub(super) struct PlainCommand {
    pub(super) command: Arc<Command>,
    /// They keep the command's memory alive. The call keeps its kernel.
    pub(super) uses: Vec<KeptUse>,
}

pub(super) type PlainCommands = SmallVec<[PlainCommand; 1]>;

/// Fails if a stream would refuse the call for what it is. Says whether it may be plain.
pub(super) fn check(device: &DeviceHandle, call: &Call) -> Result<bool> {
    let (Action::Launch(kernel, grid) | Action::IndirectLaunch(kernel, grid)) = &call.action else {
        return lower(device, call).map(|plain| plain.is_some());
    };
    // Trying to lower any other launch would count its slow paths as taken.
    kernel::check_device(kernel, device)?;
    let (args, counts) = call.args();
    let kind = kernel::prepare(kernel, grid, &args)?;
    match (&call.action, counts) {
        (Action::Launch(..), _) => Ok(kind == LaunchKind::Plain),
        (_, Some(counts)) => kernel::check_indirect(kernel, counts, call.outputs()).map(|()| false),
        (_, None) => Err(call.wrong_operands()),
    }
}

/// The call's commands, or `None` if it needs more than commands.
pub(super) fn lower(device: &DeviceHandle, call: &Call) -> Result<Option<PlainCommands>> {
    if call.action.kernel().is_some() && !check(device, call)? {
        return Ok(None);
    }
    let commands = RefCell::new(Some(PlainCommands::new()));
    // SAFETY: this encoder runs nothing. Whoever replays the commands answers for the kernel.
    let made = unsafe { call.make(&Lowering { device, commands: &commands }) };
    commands.into_inner().map(|commands| made.map(|()| commands)).transpose()
}

/// The [`Encoder`] that keeps commands, and gives up at anything else.
#[derive(Clone)]
struct Lowering<'a> {
    device: &'a DeviceHandle,
    /// `None` once it has given up.
    commands: &'a RefCell<Option<PlainCommands>>,
}

impl PartialEq for Lowering<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.commands, other.commands)
    }
}

impl Lowering<'_> {
    /// The error only ends the operation. Nobody sees it.
    fn give_up<T>(&self) -> Result<T> {
        self.commands.take();
        Err(Error::unsupported("the call is more than plain commands"))
    }
}

impl Encoder for Lowering<'_> {
    fn device(&self) -> &DeviceHandle {
        self.device
    }

    fn check(&self) -> Result<()> {
        self.device.state().check()
    }

    /// A guard matters only at a replay.
    fn check_use(&self, view: &View, access: Access) -> Result<()> {
        view.check_writable(access).and_then(|()| view.device().state().check())
    }

    fn stage(&self, bytes: &[u8], queue: impl FnOnce(&View) -> Result<()>) -> Result<()> {
        let constant = allocate::pinned_scratch(self.device, bytes.len())?;
        let constant = Buffer::<u8>::from_view(constant.into());
        constant.copy_from_slice(bytes).and_then(|()| queue(&constant.view))
    }

    unsafe fn command(&self, uses: &[Use], command: &Command) -> Result<()> {
        // Such a backend would read what the call stages before its first command had run.
        if self.device.constraints().eager_uploads
            && matches!(command, Command::Copy(copy) if copy.direction == Direction::HostToHost)
        {
            return self.give_up();
        }
        let keep = |used: &Use| {
            let view = (used.buffer as &dyn Any).downcast_ref::<View>()?;
            let view = View { ignores_failure: used.ignores_failure, ..view.clone() };
            Some(KeptUse { view, access: used.access, is_eager: used.is_eager })
        };
        let Some(uses) = uses.iter().map(keep).collect() else { return self.give_up() };
        let mut command = command.clone();
        if let Command::Launch(launch) = &mut command {
            launch.set_recorded();
        }
        if let Some(commands) = &mut *self.commands.borrow_mut() {
            commands.push(PlainCommand { command: Arc::new(command), uses });
        }
        Ok(())
    }

    fn can_wait(&self) -> bool {
        false
    }

    /// Nothing has been queued.
    fn poison(&self, _: impl Iterator<Item = impl Borrow<View>>, refusal: Error) -> Error {
        refusal
    }

    fn take_back<'a>(&self, _: impl Iterator<Item = &'a View>) {}

    fn tail(&self) -> Timepoint {
        Timeline::failed(self.device.state(), Error::invalid("nothing is queued")).tail()
    }

    fn scratch(&self, _: usize) -> Result<View> {
        self.give_up()
    }

    fn pinned_scratch(&self, _: usize) -> Result<View> {
        self.give_up()
    }

    unsafe fn indirect_launch(&self, _: &[Use], _: IndirectStep) -> Result<()> {
        self.give_up()
    }

    unsafe fn blocking_copy(&self, _: &[Use], _: Transfer) -> Result<()> {
        self.give_up()
    }

    unsafe fn host_task(
        &self,
        _: &'static str,
        _: &[Use],
        _: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.give_up()
    }

    unsafe fn command_and_wait(&self, _: &[Use], _: &Command) -> Result<()> {
        self.give_up()
    }

    unsafe fn native_work<R>(
        &self,
        _: &[Use],
        _: impl FnOnce(&mut dyn Stream) -> Result<R>,
    ) -> Result<R> {
        self.give_up()
    }

    fn add_callback(
        &self,
        _: impl FnOnce(Result<()>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.give_up()
    }

    fn add_event(&self, _: Option<Arc<TimedEvent>>) -> Result<Timepoint> {
        self.give_up()
    }

    fn add_wait(&self, _: &Timepoint, _: Option<Duration>) -> Result<()> {
        self.give_up()
    }

    fn peer(&self, _: &DeviceHandle, _: &str) -> Result<Self> {
        self.give_up()
    }

    fn stream(&self) -> Result<&StreamHandle> {
        self.give_up()
    }
}
