//! Streams. Each batches its own commands, and all submit to the device's one queue.

mod arguments;
mod batch;
mod binding;
mod clock;
mod dispatch;
mod indirect;
mod launch;
mod padding;
mod rows;
mod scratch;
mod shape;
mod statuses;
mod transfer;
mod upload;

use std::any::Any;
use std::sync::Arc;

use hal_core::backend::{Command, Direction, Fault, PitchedCopy, Span, Ticket, Transfer};
use hal_core::{Error, Event, Result, Stream, Timing};

use self::clock::Clock;
use self::dispatch::Dispatcher;
use self::transfer::Pitches;
use self::upload::HostRows;
use crate::event::WgpuEvent;
use crate::gate::{self, Guarded};
use crate::memory::Region;
use crate::queue::DeviceQueue;
use crate::toolkit::Toolkit;

pub(crate) struct WgpuStream {
    clock: Guarded<Clock>,
    dispatcher: Guarded<Dispatcher>,
}

impl WgpuStream {
    pub(crate) fn new(device_queue: Arc<DeviceQueue>, toolkit: Arc<Toolkit>) -> Self {
        Self {
            clock: Guarded::new(Clock::default()),
            dispatcher: Guarded::new(Dispatcher::new(device_queue, toolkit)),
        }
    }

    /// # Safety
    /// As for [`Stream::submit`].
    #[inline]
    unsafe fn encode(&mut self, command: &Command) -> Result<()> {
        match command {
            Command::Launch(launch) => self.dispatcher.launch(launch),
            Command::IndirectLaunch(launch) => self.dispatcher.launch_indirect(launch),
            // SAFETY: the caller makes the same promise.
            Command::Copy(copy) => unsafe { self.transfer(copy) },
            Command::Fill(fill) => {
                let bytes = fill.pattern();
                let pattern = std::array::from_fn(|index| bytes[index % bytes.len()]);
                self.dispatcher.fill(Region::of(&fill.dst)?, pattern)
            }
            // SAFETY: as for a plain copy.
            Command::PitchedCopy(copy) => unsafe { self.pitched_copy(copy) },
            _ => Err(Error::unsupported("wgpu does not take this command")),
        }
    }

    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn transfer(&mut self, Transfer { src, dst, direction, .. }: &Transfer) -> Result<()> {
        match direction {
            Direction::HostToDevice => {
                // SAFETY: the span is alive, and with eager uploads all writes to it have ended.
                let bytes = unsafe { std::slice::from_raw_parts(host(src)?, src.size()) };
                self.dispatcher.upload(HostRows::single(bytes), Region::of(dst)?)
            }
            // SAFETY: the spans have one size, and are ours until an event has reported the copy.
            Direction::DeviceToHost => unsafe {
                self.dispatcher.download(Region::of(src)?, host(dst)?)
            },
            Direction::DeviceToDevice => self.dispatcher.copy(Region::of(src)?, Region::of(dst)?),
            Direction::HostToHost => Err(Error::unsupported("wgpu does not copy within the host")),
        }
    }

    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn pitched_copy(&mut self, copy: &PitchedCopy) -> Result<()> {
        let Transfer { src, dst, direction, .. } = &copy.hull;
        let rows = Pitches {
            src_pitch: copy.src_pitch as u64,
            dst_pitch: copy.dst_pitch as u64,
            width: copy.width as u64,
            height: copy.height as u64,
        };
        match direction {
            Direction::DeviceToDevice => {
                self.dispatcher.copy_rows(Region::of(src)?, Region::of(dst)?, rows)
            }
            _ if self.dispatcher.prefers_single_rows(&rows) => copy.rows().try_for_each(|row| {
                self.dispatcher.batch.submit_if_full();
                // SAFETY: the row is a part of the command.
                unsafe { self.transfer(&row) }
            }),
            Direction::HostToDevice => {
                // SAFETY: as for a plain upload, since the command reads the whole hull.
                let bytes = unsafe { std::slice::from_raw_parts(host(src)?, src.size()) };
                self.dispatcher.upload_rows(bytes, Region::of(dst)?, rows)
            }
            // SAFETY: the rows lie in the span, which is ours until an event has reported the copy.
            Direction::DeviceToHost => unsafe {
                self.dispatcher.download_rows(Region::of(src)?, host(dst)?, rows)
            },
            Direction::HostToHost => Err(Error::unsupported("wgpu does not copy within the host")),
        }
    }

    /// Gives a library an encoder of its own, so that its mistakes discard none of our commands.
    #[cfg(feature = "wgpu-31")]
    pub(crate) fn encode_foreign<R>(
        &mut self,
        commands: impl FnOnce(&mut wgpu::CommandEncoder) -> R,
    ) -> Result<R> {
        self.flush();
        let batch = &mut self.dispatcher.batch;
        let device_queue = Arc::clone(&batch.device_queue);
        device_queue.await_start(batch.latest)?;
        // Opened first, so that even after an error or a panic the stream's next event covers what
        // the library has sent to the queue itself.
        batch.encoder();
        let (answer, recorded) = device_queue.context.scoped(|| {
            let mut encoder =
                device_queue.context.device.create_command_encoder(&Default::default());
            (commands(&mut encoder), Guarded::new(encoder.finish()))
        })?;
        batch.submit_foreign(recorded);
        Ok(answer)
    }

    fn event(&mut self) -> WgpuEvent {
        self.flush();
        let batch = &self.dispatcher.batch;
        let failure = batch.failure.clone().or_else(|| batch.context().check().err());
        WgpuEvent {
            device_queue: Arc::clone(&batch.device_queue),
            submission: batch.latest,
            fault: failure.map(Fault::from),
            late_fault: Arc::clone(&batch.late_fault),
            stamp: None,
        }
    }
}

fn host(span: &Span) -> Result<*mut u8> {
    span.host_ptr().ok_or_else(|| Error::invalid("not host memory"))
}

// SAFETY: wgpu runs a queue's commands in order, with barriers between those that share a buffer.
// Kernels are confined to their views, and the kernels of `bytes.wgsl` put back the bytes that
// they must not change while nothing else runs on that buffer. The same goes for a view's padding.
// Uploads read the host at once, and downloads reach it before their events end. A command that fails after a part of it was recorded
// is accepted, and fails the stream.
unsafe impl Stream for WgpuStream {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        let _call = gate::enter()?;
        self.dispatcher.batch.context().check()?;
        self.dispatcher.batch.ticket = Some(ticket);
        let before = self.dispatcher.batch.recorded;
        // SAFETY: the caller makes the same promise.
        let encoded = unsafe { self.encode(command) };
        let batch = &mut self.dispatcher.batch;
        match encoded {
            Err(error) if batch.recorded == before => return Err(error),
            Err(error) => batch.fail(error),
            Ok(()) => batch.submit_if_full(),
        }
        Ok(())
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        let _call = gate::enter()?;
        let stamp = match timing {
            Timing::On => Some(self.clock.stamp(&mut self.dispatcher.batch)?),
            Timing::Off => None,
        };
        Ok(Arc::new(WgpuEvent { stamp, ..self.event() }))
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        // The event's work is already in the queue, ahead of all that this stream submits. Only
        // its downloads are not, and an upload waits on the host for writes to its source.
        match (&**event as &dyn Any).downcast_ref::<WgpuEvent>() {
            Some(event)
                if Arc::ptr_eq(&event.device_queue, &self.dispatcher.batch.device_queue) =>
            {
                self.dispatcher.batch.follow(event.submission);
                Ok(())
            }
            _ => Err(Error::invalid("the event belongs to another device")),
        }
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.event().wait()
    }

    fn flush(&mut self) {
        match gate::enter() {
            Ok(_call) => self.dispatcher.batch.submit(),
            Err(error) => self.dispatcher.batch.fail(error),
        }
    }
}
