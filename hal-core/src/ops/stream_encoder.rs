//! The [`Encoder`] that puts work on a stream's timeline.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use super::encoder::Encoder;
use crate::error::{Error, Result};
use crate::memory::{allocate, staging};
use crate::native::{Command, MemoryKind, Stream, StreamOptions, Transfer};
use crate::resource::{DeviceHandle, MemorySource, StreamHandle, View};
use crate::schedule::{
    Deadline, IndirectStep, Step, TimedEvent, Timeline, Timepoint, Use, enqueue, is_in_callback,
};
use crate::source::Access;

impl Encoder for StreamHandle {
    #[inline]
    fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.timeline().check()
    }

    fn scratch(&self, size: usize) -> Result<View> {
        allocate::scratch(self.memory_source()?, size, Some(self.id())).map(View::from)
    }

    fn pinned_scratch(&self, size: usize) -> Result<View> {
        let source = MemorySource::of_device(self.device(), MemoryKind::Pinned)?;
        allocate::scratch(source, size, Some(self.id())).map(View::from)
    }

    fn take_back<'a>(&self, scratch: impl Iterator<Item = &'a View>) {
        let uses: Vec<_> = scratch.map(|view| view.used(Access::Write)).collect();
        if !uses.is_empty() {
            // SAFETY: the step touches nothing. If it is refused, the memory is only reused later.
            let _ = unsafe { enqueue::step(&self.timeline(), &uses, Step::Empty) };
        }
    }

    fn stage(&self, bytes: &[u8], queue: impl FnOnce(&View) -> Result<()>) -> Result<()> {
        staging::stage(self, bytes, queue)
    }

    #[inline]
    unsafe fn command(&self, uses: &[Use], command: &Command) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { enqueue::command(&self.timeline(), uses, command) }.map(drop)
    }

    unsafe fn indirect_launch(&self, uses: &[Use], launch: IndirectStep) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { enqueue::step(&self.timeline(), uses, Step::Indirect(Box::new(launch))) }.map(drop)
    }

    unsafe fn blocking_copy(&self, uses: &[Use], copy: Transfer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { enqueue::step(&self.timeline(), uses, Step::BlockingCopy(copy)) }.map(drop)
    }

    unsafe fn host_task(
        &self,
        name: &'static str,
        uses: &[Use],
        task: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let step = Step::Host(name, Box::new(move |before| before.and_then(|()| task())));
        // SAFETY: the caller's promise.
        unsafe { enqueue::step(&self.timeline(), uses, step) }.map(drop)
    }

    /// Not where a wait may have to give up: in a callback, or behind an expired launch.
    fn can_wait(&self) -> bool {
        !self.device().state().may_have_overdue_work() && !is_in_callback()
    }

    unsafe fn command_and_wait(&self, uses: &[Use], command: &Command) -> Result<()> {
        let (timeline, _guard) = (self.timeline(), AbortOnUnwind(std::thread::panicking()));
        // SAFETY: the caller's memory stays borrowed until the command has ended. A wait with no
        // deadline gives up only in a callback, and `can_wait` said that this is none.
        let point = timeline.at(unsafe { enqueue::command(&timeline, uses, command)? });
        point.wait_ended(Deadline::Never).and_then(|()| point.wait(Deadline::Never))
    }

    unsafe fn native_work<R>(
        &self,
        uses: &[Use],
        work: impl FnOnce(&mut dyn Stream) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the caller's promise.
        unsafe { enqueue::native_work(&self.timeline(), uses, work) }
    }

    fn add_callback(
        &self,
        callback: impl FnOnce(Result<()>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.timeline().enqueue_observer(Step::Host("callback", Box::new(callback))).map(drop)
    }

    fn add_event(&self, timed: Option<Arc<TimedEvent>>) -> Result<Timepoint> {
        self.timeline().enqueue_observer(timed.map_or(Step::Event, Step::TimedEvent))
    }

    fn add_wait(&self, point: &Timepoint, timeout: Option<Duration>) -> Result<()> {
        self.timeline().follow(point, timeout)
    }

    fn tail(&self) -> Timepoint {
        self.timeline().tail()
    }

    fn peer(&self, device: &DeviceHandle, purpose: &str) -> Result<Self> {
        let mut peers = self.0.peers.lock();
        if let Some(known) = peers.iter().find(|stream| stream.device() == device) {
            return Ok(known.clone());
        }
        let label = format!("{purpose} for {}", self.device().info().id());
        let peer = Self::create(device, &StreamOptions::new().label(label))?;
        peer.timeline().make_helper();
        peers.push(peer.clone());
        Ok(peer)
    }

    fn stream(&self) -> Result<&StreamHandle> {
        Ok(self)
    }

    /// A timeline of its own takes the failure, which leaves this stream free to try again.
    #[cold]
    fn poison(&self, written: impl Iterator<Item = impl Borrow<View>>, refusal: Error) -> Error {
        let failure = refusal.clone().context("a call that wrote this was refused partway");
        let failed = Timeline::failed(self.device().state(), failure);
        for view in written.filter(|view| view.borrow().size > 0) {
            // Only a guard refuses this, and the guard's holder keeps what it sees.
            let _ = enqueue::untracked(&failed, view.borrow().used(Access::Write));
        }
        refusal
    }
}

/// Unwinding would hand a slice back while the device still uses it. Panics of backends and
/// subscribers are caught before they get here. The field says whether the thread was unwinding already.
struct AbortOnUnwind(bool);

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.0 {
            std::process::abort();
        }
    }
}
