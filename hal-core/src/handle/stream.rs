//! What a program does with a stream.

use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;

use crate::alloc::{AllocOptions, Allocator};
use crate::error::Result;
use crate::interop::{self, ForeignWork};
use crate::kernel::{self, Arg, Args, KernelHandle};
use crate::memory::{Buffer, BufferUse, Workspace, allocate};
use crate::native::{Lender, Side, Timing};
use crate::ops::{
    Encoder, EventHandle, Rows, batch, copy, event, fill, host_transfer, strided_copy, synchronize,
};
use crate::resource::StreamHandle;
use crate::schedule::Deadline;
use crate::source::Grid;

/// # Allocating
impl StreamHandle {
    /// Device memory with unspecified contents. It queues nothing, and may reuse memory that this
    /// stream's earlier work is still using. Any stream can use the buffer.
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        allocate::plain_on_stream(self, len)
    }

    /// As [`Self::alloc`], for memory of any kind, alignment or page size.
    pub fn alloc_with<T: Pod>(&self, len: usize, options: &AllocOptions) -> Result<Buffer<T>> {
        allocate::on_stream(self, len, options)
    }

    /// A new device buffer of zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        self.fill_bytes(&buffer, &[0]).map(|()| buffer)
    }

    /// A new device buffer with a copy of `data`.
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(data.len())?;
        self.write(data, &buffer).map(|()| buffer)
    }

    /// A new buffer in this device's memory with a copy of `src`, which may be anywhere.
    ///
    /// ```
    /// # let (here, there) = (hal_host::open()?.stream()?, hal_host::open()?.stream()?);
    /// let weights = here.upload(&[1.0f32, 2.0])?;
    /// let moved = there.duplicate(&weights)?;
    /// assert_eq!(moved.device(), there.device());
    /// assert_eq!(there.download(&moved)?, [1.0, 2.0]);
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn duplicate<T: Pod>(&self, src: &Buffer<T>) -> Result<Buffer<T>> {
        let buffer = self.alloc(src.len())?;
        self.copy(src, &buffer).map(|()| buffer)
    }

    /// Opens a scope of scratch memory for work on this stream. Scopes may nest and overlap.
    pub fn workspace(&self) -> Workspace {
        Workspace::new(self)
    }

    /// Makes this stream's new device buffers come from `allocator`, or with `None` from the
    /// device's again. A driver that allocates on the stream's behalf draws from it too. Existing
    /// buffers stay valid, and go back to where they came from.
    pub fn set_allocator(&self, allocator: Option<Arc<dyn Allocator>>) -> Result<()> {
        interop::set_stream_allocator(self, allocator)
    }
}

/// # Copies and fills
impl StreamHandle {
    /// Copies a slice to a buffer of the same length. The slice is free again on return, which
    /// beyond 4 MiB may mean waiting for the stream.
    pub fn write<T: Pod>(&self, src: &[T], dst: &Buffer<T>) -> Result<()> {
        host_transfer::write(self, bytemuck::cast_slice(src), &dst.view)
    }

    /// Waits for the stream, and copies a buffer to a slice of the same length. After an error the
    /// slice's contents are unspecified.
    pub fn read<T: Pod>(&self, src: &Buffer<T>, dst: &mut [T]) -> Result<()> {
        host_transfer::read(self, &src.view, bytemuck::cast_slice_mut(dst))
    }

    /// Waits for the stream, and gives a copy of the buffer.
    pub fn download<T: Pod>(&self, src: &Buffer<T>) -> Result<Vec<T>> {
        host_transfer::download(self, src)
    }

    /// Copies one buffer to another of the same length. Each may be any kind of memory, of any
    /// device and backend. If they overlap, the destination gets the source's old contents.
    pub fn copy<T: Pod>(&self, src: &Buffer<T>, dst: &Buffer<T>) -> Result<()> {
        copy::copy(self, &src.view, &dst.view)
    }

    /// Copies rows between any two buffers, as [`Self::copy`] does. The gaps between the
    /// destination's rows keep their contents.
    ///
    /// Each side may be tracked as one range, gaps included. A failed result anywhere in it can
    /// then fail the copy, unless it is in a destination without gaps.
    pub fn copy_2d<T: Pod>(&self, src: &Buffer<T>, dst: &Buffer<T>, rows: Rows) -> Result<()> {
        strided_copy::copy_2d(self, &src.view, &dst.view, rows, size_of::<T>())
    }

    /// Makes any number of copies, each from a pair's first buffer to its second, with the result
    /// of calling [`Self::copy`] on each in turn. If an entry is bad, nothing is copied and the
    /// error has its [index](crate::Error::index).
    pub fn copy_batch<T: Pod>(&self, entries: &[(&Buffer<T>, &Buffer<T>)]) -> Result<()> {
        batch::copy_batch(self, entries)
    }

    /// Moves managed memory to where it will be used next. It changes no result.
    pub fn prefetch<T: Pod>(&self, buffer: &Buffer<T>, to: Side) -> Result<()> {
        self.prefetch_batch(&[(buffer, to)])
    }

    /// As [`Self::prefetch`] for any number of buffers. If an entry is bad, nothing is moved and
    /// the error has its [index](crate::Error::index).
    pub fn prefetch_batch<T: Pod>(&self, entries: &[(&Buffer<T>, Side)]) -> Result<()> {
        batch::prefetch_batch(self, entries)
    }

    /// Sets every element to `value`.
    pub fn fill<T: Pod>(&self, dst: &Buffer<T>, value: T) -> Result<()> {
        self.fill_bytes(dst, bytemuck::bytes_of(&value))
    }

    /// Repeats `pattern` from the buffer's first byte on. The last repetition may be cut short.
    pub fn fill_bytes<T: Pod>(&self, dst: &Buffer<T>, pattern: &[u8]) -> Result<()> {
        fill::fill(self, &dst.view, pattern)
    }
}

/// # Kernels
impl StreamHandle {
    /// Queues a kernel. A grid with no items queues nothing.
    ///
    /// A written buffer may overlap no other argument, unless the signature lets it be
    /// [exactly one input](crate::Signature::in_place). Host memory that the device's kernels
    /// cannot reach is copied there and back around the launch.
    ///
    /// ```
    /// use hal_core::{Arg, Grid, ModuleSource, Signature};
    ///
    /// # let device = hal_host::open()?;
    /// # let stream = device.stream()?;
    /// # let code = hal_host::Kernels::new().with("add", |mut call| {
    /// #     let (x, amount) = (call.output::<u32>()?, call.value::<u32>()?);
    /// #     x.iter_mut().for_each(|x| *x += amount);
    /// #     Ok(())
    /// # });
    /// let signature = Signature::new("add").read_write::<u32>("x").value::<u32>("amount");
    /// let add = device.load(&ModuleSource::new("sums", [signature]).code(code))?.kernel("add")?;
    /// let x = stream.upload(&[1u32, 2])?;
    /// stream.launch(&add, Grid::items(2), (&x, 10u32))?;
    /// stream.launch(&add, Grid::items(2), vec![Arg::buffer(&x), Arg::value(&100u32)])?;
    /// assert_eq!(stream.download(&x)?, [111, 112]);
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    #[inline]
    pub fn launch(&self, kernel: &KernelHandle, grid: Grid, args: impl Args) -> Result<()> {
        kernel::check_is_safe(kernel)?;
        // SAFETY: whoever added the code promised that this kernel is sound for any launch.
        unsafe { self.launch_unchecked(kernel, grid, args) }
    }

    /// As [`Self::launch`], for a kernel that [is unchecked](KernelHandle::is_unchecked).
    ///
    /// # Safety
    /// With this grid and these arguments, the kernel touches only its arguments, in bounds and
    /// with the declared access.
    #[inline]
    pub unsafe fn launch_unchecked(
        &self,
        kernel: &KernelHandle,
        grid: Grid,
        args: impl Args,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        args.with_slice(|args| unsafe { self.launch_slice(kernel, &grid, args) })
    }

    /// Not generic, so that the whole path of a launch is compiled once, in this crate.
    ///
    /// # Safety
    /// As for [`Self::launch_unchecked`].
    unsafe fn launch_slice(&self, kernel: &KernelHandle, grid: &Grid, args: &[Arg]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { kernel::launch(self, kernel, grid, args) }
    }
}

/// # Events and waiting
impl StreamHandle {
    /// A new event for everything queued so far.
    pub fn record(&self) -> Result<EventHandle> {
        let event = EventHandle::new(Timing::Off);
        self.record_into(&event).map(|()| event)
    }

    /// As [`Self::record`], for [`EventHandle::elapsed_since`].
    pub fn record_timed(&self) -> Result<EventHandle> {
        let event = EventHandle::new(Timing::On);
        self.record_into(&event).map(|()| event)
    }

    /// Makes `event` stand for everything queued so far.
    pub fn record_into(&self, event: &EventHandle) -> Result<()> {
        event::record(self, event)
    }

    /// Makes later work wait for `event`, which may be another device's, and fail if it fails.
    /// The calling thread does not wait.
    pub fn wait_event(&self, event: &EventHandle) -> Result<()> {
        event::wait(self, event, None)
    }

    /// As [`Self::wait_event`], but the stream fails with [`Expired`](crate::ErrorKind::Expired) if it has to
    /// wait for longer than `timeout` once its earlier work has ended.
    pub fn wait_event_timeout(&self, event: &EventHandle, timeout: Duration) -> Result<()> {
        event::wait(self, event, Some(timeout))
    }

    /// Runs `callback` on another thread once earlier work has ended, and holds later work back
    /// until it returns. It is told the earlier work's outcome, and its own error or panic fails
    /// the stream.
    ///
    /// A callback may block and may queue work. Waiting for work that is held back by the
    /// callback itself gives [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock).
    ///
    /// Its own calls count from when it makes them, not from when it was queued. So a guard that it
    /// takes sees work that was queued on the buffer meanwhile.
    pub fn callback(
        &self,
        callback: impl FnOnce(Result<()>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.add_callback(callback)
    }

    /// Waits for everything queued so far, and reports the stream's failure if it has one.
    pub fn synchronize(&self) -> Result<()> {
        synchronize::stream(self, Deadline::Never)
    }

    /// As [`Self::synchronize`], or a [`Timeout`](crate::ErrorKind::Timeout) while the work goes on.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        synchronize::stream(self, Deadline::after(Some(timeout)))
    }

    /// Whether everything queued so far has succeeded, without blocking.
    pub fn is_done(&self) -> Result<bool> {
        synchronize::is_done(self)
    }
}

/// # Native libraries
impl StreamHandle {
    /// Lets `work` queue a native library's work on this stream, ordered like a command that
    /// touches `uses`. It runs on the calling thread, which waits only while the stream is held
    /// by a callback or by another device. An error or a panic in it fails the stream, and so
    /// does a call from a callback that holds back what the work must follow.
    ///
    /// # Safety
    /// `work` queues only on this stream, in order, and leaves the native stream in place. What it
    /// queues touches this layer's memory only as `uses` declares. No [`Span`](crate::backend::Span) is kept beyond that.
    pub unsafe fn foreign<R>(
        &self,
        uses: &[BufferUse<'_>],
        work: impl FnOnce(&mut ForeignWork<'_>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the caller's promise.
        unsafe { interop::foreign(self, uses, work) }
    }

    /// A source of device memory for a native library that queues work on this stream and
    /// allocates through callbacks.
    pub fn lender(&self) -> Result<Arc<dyn Lender>> {
        interop::lender(self)
    }
}
