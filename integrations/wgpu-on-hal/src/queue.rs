//! The queue: writes, submissions, and callbacks for their end.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hal_runtime::{Error, Result};
use wgpu::custom::*;
use wgpu::{BufferAddress, BufferSize, BufferUsages, WriteOnly};

use crate::buffer::Buffer;
use crate::command::Commands;
use crate::context::Context;
use crate::graphics::{Unsupported, unsupported};
use crate::progress::Waiter;

#[derive(Debug)]
pub(crate) struct Queue(pub(crate) Arc<Context>);

impl Queue {
    fn check_write<'a>(
        &self,
        buffer: &'a DispatchBuffer,
        offset: u64,
        size: u64,
    ) -> Result<(&'a Buffer, Range<u64>)> {
        self.0.require_not_lost()?;
        let buffer = self.0.get::<Buffer>(buffer.as_custom())?;
        buffer.require_available()?;
        Ok((buffer, buffer.transfer_range(BufferUsages::COPY_DST, offset, Some(size))?))
    }

    /// Commands reach the stream only when they are submitted, so a write that goes there at once
    /// comes before the next submission, as wgpu promises.
    fn write(&self, buffer: &DispatchBuffer, offset: u64, data: &[u8]) -> Result<()> {
        let _order = self.0.order.lock();
        let (buffer, range) = self.check_write(buffer, offset, data.len() as u64)?;
        buffer.note_use(self.0.progress.submitted() + 1);
        buffer.overwrite(range, |view| self.0.stream.write(data, view))
    }

    /// Runs none of the command buffers unless all are valid.
    fn run(&self, submitted: &[DispatchCommandBuffer]) -> Result<()> {
        self.0.require_not_lost()?;
        let lists = submitted.iter().map(|it| self.0.get::<Commands>(it.as_custom()));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        lists.iter().try_for_each(|list| list.require_available())?;
        lists.iter().try_for_each(|list| list.run(&self.0))
    }
}

impl Drop for Queue {
    /// As in wgpu, this calls every callback. One that holds a buffer would otherwise keep the device
    /// alive for good.
    fn drop(&mut self) {
        self.0.is_queue_dropped.store(true, Ordering::SeqCst);
        self.0.call_last_waiters();
    }
}

impl QueueInterface for Queue {
    fn write_buffer(&self, buffer: &DispatchBuffer, offset: BufferAddress, data: &[u8]) {
        self.0.report("Queue::write_buffer", "", self.write(buffer, offset, data));
    }

    fn validate_write_buffer(
        &self,
        buffer: &DispatchBuffer,
        offset: BufferAddress,
        size: BufferSize,
    ) -> Option<()> {
        let checked = self.check_write(buffer, offset, size.get()).map(drop);
        self.0.report("Queue::write_buffer_with", "", checked)
    }

    fn create_staging_buffer(&self, size: BufferSize) -> Option<DispatchQueueWriteBuffer> {
        let (size, mut bytes) = (usize::try_from(size.get()).unwrap_or(usize::MAX), Vec::new());
        let reserved = bytes.try_reserve_exact(size).map_err(|_| Error::out_of_memory(size));
        self.0.report("Queue::write_buffer_with", "", reserved)?;
        bytes.resize(size, 0);
        Some(DispatchQueueWriteBuffer::custom(StagedWrite(bytes)))
    }

    fn write_staging_buffer(
        &self,
        buffer: &DispatchBuffer,
        offset: BufferAddress,
        staged: &DispatchQueueWriteBuffer,
    ) {
        let written = match staged.as_custom() {
            Some(StagedWrite(bytes)) => self.write(buffer, offset, bytes),
            None => Err(Error::invalid("the staging buffer belongs to another device")),
        };
        self.0.report("Queue::write_buffer_with", "", written);
    }

    fn submit(&self, command_buffers: &mut dyn Iterator<Item = DispatchCommandBuffer>) -> u64 {
        // The iterator runs the program's code, which may call the device.
        let submitted: Vec<_> = command_buffers.collect();
        let order = self.0.order.lock();
        let (queued, ended) = (self.run(&submitted), self.0.end_submission());
        let index = self.0.progress.submitted();
        drop(order);
        self.0.report("Queue::submit", "", queued.and(ended));
        if self.0.progress.has_waiters() {
            self.0.poll(wgpu::wgt::PollType::Poll).ok();
        }
        index
    }

    fn on_submitted_work_done(&self, callback: BoxSubmittedWorkDoneCallback) {
        self.0.progress.add_waiter(self.0.progress.submitted(), Waiter::WorkDone(callback));
    }

    /// Timestamps count nanoseconds.
    fn get_timestamp_period(&self) -> f32 {
        1.0
    }

    fn write_texture(
        &self,
        _: wgpu::TexelCopyTextureInfo<'_>,
        _: &[u8],
        _: wgpu::TexelCopyBufferLayout,
        _: wgpu::Extent3d,
    ) {
        self.0.report::<()>("Queue::write_texture", "", Err(unsupported("textures")));
    }

    fn compact_blas(&self, _: &DispatchBlas) -> (Option<u64>, DispatchBlas) {
        self.0.report::<()>("Queue::compact_blas", "", Err(unsupported("ray tracing")));
        (None, DispatchBlas::custom(Unsupported(Arc::clone(&self.0))))
    }

    fn present(&self, _: &DispatchSurfaceOutputDetail) {
        self.0.report::<()>("Queue::present", "", Err(unsupported("surfaces")));
    }
}

/// What `Queue::write_buffer_with` lets the program fill.
#[derive(Debug)]
struct StagedWrite(Vec<u8>);

impl QueueWriteBufferInterface for StagedWrite {
    fn len(&self) -> usize {
        self.0.len()
    }

    unsafe fn write_slice(&mut self) -> WriteOnly<'_, [u8]> {
        WriteOnly::from_mut(&mut self.0[..])
    }
}
