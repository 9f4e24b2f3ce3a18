//! What a program does with a stream.

use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;

use crate::alloc::{AllocOptions, Allocator};
use crate::error::Result;
use crate::graph::{self, Call, Draft, Graph, RangeGuard, refuse_if_recording};
use crate::interop::{self, ForeignWork};
use crate::kernel::{self, Arg, Args, IndirectGrid, KernelHandle};
use crate::memory::{Buffer, BufferUse, Workspace, allocate};
use crate::native::{Lender, Side, Timing};
use crate::ops::{
    Download, Encoder, EventHandle, HostBuffers, Rows, batch, copy, download, event, fill,
    host_task, host_transfer, strided_copy, synchronize,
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
        refuse_if_recording(self, "a change of allocator")?;
        interop::set_stream_allocator(self, allocator)
    }
}

/// # Copies and fills
impl StreamHandle {
    /// Copies a slice to a buffer of the same length. The slice is free again on return, which
    /// beyond 4 MiB may mean waiting for the stream.
    pub fn write<T: Pod>(&self, src: &[T], dst: &Buffer<T>) -> Result<()> {
        let src = bytemuck::cast_slice(src);
        match Draft::of(self) {
            Some(draft) => draft.record(Call::write(src, &dst.view)),
            None => host_transfer::write(self, src, &dst.view),
        }
    }

    /// Waits for the stream, and copies a buffer to a slice of the same length. After an error the
    /// slice's contents are unspecified.
    pub fn read<T: Pod>(&self, src: &Buffer<T>, dst: &mut [T]) -> Result<()> {
        refuse_if_recording(self, "a read")?;
        host_transfer::read(self, &src.view, bytemuck::cast_slice_mut(dst))
    }

    /// Waits for the stream, and gives a copy of the buffer.
    pub fn download<T: Pod>(&self, src: &Buffer<T>) -> Result<Vec<T>> {
        refuse_if_recording(self, "a download")?;
        host_transfer::download(self, src)
    }

    /// Queues a copy of the buffer to the host, and returns at once. The result is what the buffer
    /// holds at this place in the stream, whatever is queued afterwards.
    ///
    /// ```
    /// # let stream = hal_host::open()?.stream()?;
    /// let token = stream.upload(&[7u32])?;
    /// let download = stream.download_async(&token)?;
    /// stream.fill(&token, 8)?; // the next step does not wait for the host
    /// assert_eq!(download.wait()?, [7]); // or `download.await?`
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn download_async<T: Pod>(&self, src: &Buffer<T>) -> Result<Download<T>> {
        refuse_if_recording(self, "a download")?;
        download::start(self, src)
    }

    /// Copies one buffer to another of the same length. Each may be any kind of memory, of any
    /// device and backend. If they overlap, the destination gets the source's old contents.
    pub fn copy<T: Pod>(&self, src: &Buffer<T>, dst: &Buffer<T>) -> Result<()> {
        match Draft::of(self) {
            Some(draft) => draft.record(Call::copy(&src.view, &dst.view)),
            None => copy::copy(self, &src.view, &dst.view),
        }
    }

    /// Copies rows between any two buffers, as [`Self::copy`] does. The gaps between the
    /// destination's rows keep their contents.
    ///
    /// Each side may be tracked as one range, gaps included. A failed result anywhere in it can
    /// then fail the copy, unless it is in a destination without gaps.
    pub fn copy_2d<T: Pod>(&self, src: &Buffer<T>, dst: &Buffer<T>, rows: Rows) -> Result<()> {
        match Draft::of(self) {
            Some(draft) => draft.record(Call::copy_2d(&src.view, &dst.view, rows, size_of::<T>())),
            None => strided_copy::copy_2d(self, &src.view, &dst.view, rows, size_of::<T>()),
        }
    }

    /// Makes any number of copies, each from a pair's first buffer to its second, with the result
    /// of calling [`Self::copy`] on each in turn. If an entry is bad, nothing is copied and the
    /// error has its [index](crate::Error::index).
    pub fn copy_batch<T: Pod>(&self, entries: &[(&Buffer<T>, &Buffer<T>)]) -> Result<()> {
        let calls = entries.iter().map(|(src, dst)| Call::copy(&src.view, &dst.view));
        match Draft::of(self) {
            Some(draft) => draft.record_batch(calls.collect()),
            None => batch::copy_batch(self, entries),
        }
    }

    /// Moves managed memory to where it will be used next. It changes no result.
    pub fn prefetch<T: Pod>(&self, buffer: &Buffer<T>, to: Side) -> Result<()> {
        self.prefetch_batch(&[(buffer, to)])
    }

    /// As [`Self::prefetch`] for any number of buffers. If an entry is bad, nothing is moved and
    /// the error has its [index](crate::Error::index).
    pub fn prefetch_batch<T: Pod>(&self, entries: &[(&Buffer<T>, Side)]) -> Result<()> {
        let calls = entries.iter().map(|(buffer, to)| Call::prefetch(&buffer.view, *to));
        match Draft::of(self) {
            Some(draft) => draft.record_batch(calls.collect()),
            None => batch::prefetch_batch(self, entries),
        }
    }

    /// Sets every element to `value`.
    pub fn fill<T: Pod>(&self, dst: &Buffer<T>, value: T) -> Result<()> {
        self.fill_bytes(dst, bytemuck::bytes_of(&value))
    }

    /// Repeats `pattern` from the buffer's first byte on. The last repetition may be cut short.
    pub fn fill_bytes<T: Pod>(&self, dst: &Buffer<T>, pattern: &[u8]) -> Result<()> {
        match Draft::of(self) {
            Some(draft) => draft.record(Call::fill(&dst.view, pattern)),
            None => fill::fill(self, &dst.view, pattern),
        }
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
        if let Some(draft) = Draft::of(self) {
            return draft.record(Call::launch(kernel, *grid, args));
        }
        // SAFETY: the caller's promise.
        unsafe { kernel::launch(self, kernel, grid, args) }
    }

    /// Queues a kernel whose numbers of groups are read from a buffer when its turn comes, so that
    /// earlier work can compute them. `grid` is a buffer of three `u32`s, or an [`IndirectGrid`].
    ///
    /// A count of 0 runs nothing. A count past the kernel's limits runs nothing and fails the stream
    /// with [`TooLarge`](crate::ErrorKind::TooLarge), since an indirect grid is never split.
    pub fn launch_indirect<'a>(
        &self,
        kernel: &KernelHandle,
        grid: impl Into<IndirectGrid<'a>>,
        args: impl Args,
    ) -> Result<()> {
        kernel::check_is_safe(kernel)?;
        let IndirectGrid { counts, group } = grid.into();
        args.with_slice(|args| match Draft::of(self) {
            Some(draft) => draft.record(Call::indirect(kernel, &counts.view, group, args)),
            // SAFETY: whoever added the code promised that this kernel is sound for any launch.
            None => unsafe { kernel::launch_indirect(self, kernel, &counts.view, &group, args) },
        })
    }

    /// Queues a graph's commands, with the result of making their calls on this stream now.
    ///
    /// Replays of one graph never mix, whichever threads and streams they come from. If any of the
    /// graph's inputs has failed, all that it writes may fail.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        refuse_if_recording(self, "a replay")?;
        graph::replay(self, graph)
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
        refuse_if_recording(self, "an event")?;
        event::record(self, event)
    }

    /// Makes later work wait for `event`, which may be another device's, and fail if it fails.
    /// The calling thread does not wait.
    pub fn wait_event(&self, event: &EventHandle) -> Result<()> {
        refuse_if_recording(self, "a wait")?;
        event::wait(self, event, None)
    }

    /// As [`Self::wait_event`], but the stream fails with [`Expired`](crate::ErrorKind::Expired) if it has to
    /// wait for longer than `timeout` once its earlier work has ended.
    pub fn wait_event_timeout(&self, event: &EventHandle, timeout: Duration) -> Result<()> {
        refuse_if_recording(self, "a wait")?;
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
        refuse_if_recording(self, "a callback")?;
        self.add_callback(callback)
    }

    /// Runs `task` on another thread with the buffers in `uses` as slices, ordered like a kernel
    /// that uses them so. A written buffer may overlap no other. Memory that the host cannot reach
    /// is copied there and back.
    ///
    /// The task is skipped if earlier work or one of its inputs has failed, and its own error or
    /// panic fails the stream. It may block and queue work as a [callback](Self::callback) may.
    ///
    /// ```
    /// use hal_core::Access;
    ///
    /// # let stream = hal_host::open()?.stream()?;
    /// let (x, sum) = (stream.upload(&[1u32, 2, 3])?, stream.alloc::<u32>(1)?);
    /// stream.host_task(&[x.used_as(Access::Read), sum.used_as(Access::Write)], |buffers| {
    ///     buffers.output::<u32>(1)?[0] = buffers.input::<u32>(0)?.iter().sum();
    ///     Ok(())
    /// })?;
    /// assert_eq!(stream.download(&sum)?, [6]);
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn host_task(
        &self,
        uses: &[BufferUse<'_>],
        task: impl FnOnce(&mut HostBuffers<'_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        refuse_if_recording(self, "a host task")?;
        host_task::queue(self, uses, task)
    }

    /// Starts the queued work now, without waiting for it. A backend that gathers commands into
    /// batches would otherwise start it within a few milliseconds.
    pub fn flush(&self) -> Result<()> {
        if self.is_recording() { Ok(()) } else { self.timeline().flush_now() }
    }

    /// Waits for everything queued so far, and reports the stream's failure if it has one.
    pub fn synchronize(&self) -> Result<()> {
        refuse_if_recording(self, "a wait")?;
        synchronize::stream(self, Deadline::Never)
    }

    /// As [`Self::synchronize`], or a [`Timeout`](crate::ErrorKind::Timeout) while the work goes on.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        refuse_if_recording(self, "a wait")?;
        synchronize::stream(self, Deadline::after(Some(timeout)))
    }

    /// Whether everything queued so far has succeeded, without blocking.
    pub fn is_done(&self) -> Result<bool> {
        refuse_if_recording(self, "a query")?;
        synchronize::is_done(self)
    }
}

/// # Failure and profiling
impl StreamHandle {
    /// Lets a failed stream, and all its clones, take work again. It keeps its options and its
    /// allocator. Nothing happens to a stream that is not known to have failed.
    ///
    /// What failed stays failed: the events, and the buffers until they are overwritten. New work
    /// follows the old only where they share memory, as on two streams. A stream of a lost device
    /// cannot be renewed, and neither can an adopted one.
    ///
    /// ```
    /// # let stream = hal_host::open()?.stream()?;
    /// stream.callback(|_| Err(hal_core::Error::invalid("a bad request")))?;
    /// assert!(stream.synchronize().is_err());
    /// stream.renew()?;
    /// assert_eq!(stream.download(&stream.upload(&[1u8])?)?, [1]);
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn renew(&self) -> Result<()> {
        refuse_if_recording(self, "a renewal")?;
        interop::renew(self)
    }

    /// Names the work that is queued until the result is dropped, in the trace and in
    /// [profiles](crate::DeviceHandle::start_profile). While there is neither, it does nothing.
    /// Ranges nest, so the end of one also ends those that started within it.
    pub fn range(&self, name: &str) -> RangeGuard {
        RangeGuard::start(self, name)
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
        refuse_if_recording(self, "foreign work")?;
        // SAFETY: the caller's promise.
        unsafe { interop::foreign(self, uses, work) }
    }

    /// A source of device memory for a native library that queues work on this stream and
    /// allocates through callbacks.
    pub fn lender(&self) -> Result<Arc<dyn Lender>> {
        refuse_if_recording(self, "a native library's allocations")?;
        interop::lender(self)
    }
}
