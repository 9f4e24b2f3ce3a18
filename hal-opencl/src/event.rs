//! A point in a stream.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use hal_core::backend::{Fault, Status};
use hal_core::{Error, Event, Result};
use ocl::ffi;

use crate::driver::gate;
use crate::driver::info::query;
use crate::driver::object::{ClEvent, Owned};
use crate::fault::Epoch;
use crate::queue::CommandQueue;

pub(crate) struct OpenClEvent {
    /// The last command before the point, or a marker.
    pub(crate) reached: Arc<Owned<ClEvent>>,
    /// A marker right behind it on a profiling queue, if the point is timed.
    pub(crate) timestamp: Option<Owned<ClEvent>>,
    pub(crate) position: u64,
    pub(crate) epoch: Epoch,
    pub(crate) queue: Arc<CommandQueue>,
}

impl OpenClEvent {
    pub(crate) fn of(event: &dyn Event) -> Result<&Self> {
        let foreign = || Error::invalid("the event is not an OpenCL device's");
        (event as &dyn Any).downcast_ref().ok_or_else(foreign)
    }

    fn last(&self) -> &Owned<ClEvent> {
        self.timestamp.as_ref().unwrap_or(&self.reached)
    }

    fn nanoseconds(&self) -> Result<u64> {
        let timestamp =
            self.timestamp.as_ref().ok_or_else(|| Error::invalid("the event has no timing"))?;
        // Its queue is another one, so its status can lag behind the stream's later events.
        timestamp.wait()?;
        // SAFETY: the event is alive.
        unsafe { query!(clGetEventProfilingInfo(timestamp.raw(), ffi::CL_PROFILING_COMMAND_END)) }
            .value()
    }
}

// SAFETY: the queue is in order, so a complete command follows all before it. `resolve_status`
// repeats earlier failures, and a failure is reported only once every queue has been drained.
unsafe impl Event for OpenClEvent {
    fn query(&self) -> Status {
        let _entry = gate::enter();
        match self.last().poll().map(|own| self.queue.resolve_status(self.position, own)) {
            None => Status::Pending,
            Some(Err(_)) if !self.queue.context.faults.poll(self.epoch) => Status::Pending,
            Some(verdict) => verdict.into(),
        }
    }

    fn wait(&self) -> Result<(), Fault> {
        let _entry = gate::enter();
        let verdict = self.queue.resolve_status(self.position, self.last().wait());
        Ok(verdict.inspect_err(|_| self.queue.context.faults.settle(self.epoch))?)
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let (start, end) = (Self::of(start)?.nanoseconds()?, self.nanoseconds()?);
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}
