//! What a program does with a device.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;

use crate::alloc::{AllocOptions, Allocator, LiveBuffer, MemoryScope, Pool, Recording};
use crate::backend::GrantedTimeout;
use crate::error::{MemoryStats, Result};
use crate::graph::GraphRecorder;
use crate::kernel::{self, ModuleHandle};
use crate::memory::{
    self, Buffer, Pinning, PointerInfo, Refused, Registered, allocate, allocators, stats,
};
use crate::native::{MemoryKind, Segment, Stream, StreamOptions};
use crate::ops::{Profiler, Rows, synchronize};
use crate::properties::DeviceMemory;
use crate::resource::{DeviceHandle, StreamHandle};
use crate::schedule::Deadline;
use crate::source::{CodePath, ModuleSource};
use crate::trace::SlowPath;

/// # Streams and waiting
impl DeviceHandle {
    /// A new stream.
    pub fn stream(&self) -> Result<StreamHandle> {
        self.stream_with(&StreamOptions::new())
    }

    /// A new stream with a label, a priority or other hints.
    pub fn stream_with(&self, options: &StreamOptions) -> Result<StreamHandle> {
        StreamHandle::create(self, options)
    }

    /// Puts the safe layer over a stream that a backend made from one of the application's.
    ///
    /// # Safety
    /// `native` works with this device's memory, modules and events as its own streams do.
    pub unsafe fn adopt_stream(&self, native: Box<dyn Stream>) -> StreamHandle {
        StreamHandle::adopt(self, native)
    }

    /// Runs `work` on a stream of its own and waits for it: the blocking form of any stream call.
    /// It follows earlier work on the buffers that it uses, and nothing else.
    pub fn blocking<R>(&self, work: impl FnOnce(&StreamHandle) -> Result<R>) -> Result<R> {
        synchronize::blocking(self, work)
    }

    /// Waits for everything queued on the device so far. Fails if one of its streams that has not
    /// been dropped has failed.
    pub fn synchronize(&self) -> Result<()> {
        synchronize::device(self, Deadline::Never)
    }

    /// As [`Self::synchronize`], or a [`Timeout`](crate::ErrorKind::Timeout) while the work goes on.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        synchronize::device(self, Deadline::after(Some(timeout)))
    }

    /// Limits the run time of each later launch, or lifts the limit. A launch that exceeds it
    /// fails its stream with [`Expired`](crate::ErrorKind::Expired), and keeps its memory until it ends.
    ///
    /// Where this is emulated, launches run one at a time while a limit is set, and transfers of
    /// slices are staged from then on, so that they can give up.
    pub fn set_operation_timeout(&self, limit: Option<Duration>) -> Result<GrantedTimeout> {
        synchronize::limit_launches(self, limit)
    }
}

/// # Graphs and profiles
impl DeviceHandle {
    /// Starts recording a [`Graph`](crate::Graph). `label` names it in errors and traces.
    pub fn record_graph(&self, label: &str) -> Result<GraphRecorder> {
        GraphRecorder::new(self, label)
    }

    /// Starts timing the kernels and [ranges](StreamHandle::range) on all the device's streams.
    /// That costs two events for each launch. Profiles may overlap.
    pub fn start_profile(&self) -> Result<Profiler> {
        Profiler::start(self)
    }
}

/// # Allocating
impl DeviceHandle {
    /// Device memory for no stream in particular. [`StreamHandle::alloc`] reuses memory sooner.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, &AllocOptions::new())
    }

    /// Host memory that the device copies to and from without staging or blocking.
    pub fn alloc_pinned<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, &AllocOptions::new().kind(MemoryKind::Pinned))
    }

    /// Memory that both the host and kernels use.
    pub fn alloc_managed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, &AllocOptions::new().kind(MemoryKind::Managed))
    }

    /// Memory of any kind, alignment or page size.
    pub fn alloc_with<T: Pod>(&self, len: usize, options: &AllocOptions) -> Result<Buffer<T>> {
        allocate::on_device(self, len, options)
    }

    /// A buffer over memory that this layer does not own. The segment is dropped after the last
    /// view and the last work on it.
    ///
    /// # Safety
    /// The segment is one that this device's backend can use, or is `Pageable`.
    pub unsafe fn wrap_segment(&self, segment: Segment) -> Result<Buffer<u8>> {
        // SAFETY: the caller's promise.
        unsafe { allocate::wrap_segment(self, segment) }
    }

    /// Pins a vector's elements where they are. Whatever the driver cannot do with this memory is
    /// done through staged copies, with the same results.
    pub fn register<T: Pod + Send + Sync>(
        &self,
        data: Vec<T>,
        pinning: Pinning,
    ) -> Result<Registered<T>, Refused<Vec<T>>> {
        memory::register(self, data, pinning)
    }

    /// The allocator that new buffers of this kind come from.
    pub fn allocator(&self, kind: MemoryKind) -> Result<Arc<dyn Allocator>> {
        self.heaps().allocator(kind)
    }

    /// The default allocator of this kind, which can be capped and turned off.
    pub fn pool(&self, kind: MemoryKind) -> Result<Arc<Pool>> {
        self.heaps().pool(kind).cloned()
    }

    /// The driver's own allocator, with no cache: the bottom of any stack.
    pub fn driver_allocator(&self, kind: MemoryKind) -> Result<Arc<dyn Allocator>> {
        Ok(Arc::clone(self.heaps().driver(kind)?) as _)
    }

    /// Makes a backend's further source of memory, such as OpenCL's shared virtual memory, the
    /// bottom of a stack. Its segments count as this device's.
    ///
    /// # Safety
    /// The segments of `native` work on this device as its own of that kind do.
    pub unsafe fn adopt_allocator(
        &self,
        kind: MemoryKind,
        native: Arc<dyn Allocator>,
    ) -> Result<Arc<dyn Allocator>> {
        // SAFETY: the caller's promise.
        unsafe { allocators::adopt(self, kind, native) }
    }

    /// Makes new buffers of this kind come from `allocator`, or with `None` from the default
    /// again. Existing buffers go back to where they came from.
    pub fn set_allocator(
        &self,
        kind: MemoryKind,
        allocator: Option<Arc<dyn Allocator>>,
    ) -> Result<()> {
        self.heaps().set_allocator(kind, allocator)
    }

    /// Gives the driver back all cached memory: at once, or when the work on it has ended.
    pub fn trim(&self) {
        allocators::trim(self);
    }
}

/// # Statistics of memory
impl DeviceHandle {
    /// The driver's figures for the device's memory.
    pub fn memory(&self) -> DeviceMemory {
        stats::device_memory(self)
    }

    /// The accounts of one kind of memory.
    pub fn memory_stats(&self, kind: MemoryKind) -> MemoryStats {
        stats::memory_stats(self, kind)
    }

    /// Lowers the peaks of this kind to the present figures.
    pub fn reset_peaks(&self, kind: MemoryKind) {
        stats::reset_peaks(self, kind);
    }

    /// Refuses allocations that would take this kind's live bytes past `budget`.
    pub fn set_budget(&self, kind: MemoryKind, budget: Option<usize>) {
        self.heaps().live(kind).set_budget(budget);
    }

    /// Starts watching the peak and the leftovers of some work.
    pub fn memory_scope(&self, kind: MemoryKind) -> MemoryScope {
        self.heaps().live(kind).start_scope()
    }

    /// Writes this kind's live buffers, and then each allocation and free, to a new CSV file that
    /// `hal alloc-replay` reads. `HAL_ALLOC_TRACE=FILE` does this for a program's device memory.
    pub fn record_allocations(
        &self,
        kind: MemoryKind,
        path: impl AsRef<Path>,
    ) -> Result<Recording> {
        self.heaps().live(kind).start_recording(path.as_ref())
    }

    /// The buffers of this kind that are alive, largest first.
    pub fn live_buffers(&self, kind: MemoryKind) -> Vec<LiveBuffer> {
        self.heaps().live(kind).since(0)
    }

    /// What `address` is, if it is this device's.
    pub fn pointer_info(&self, address: u64) -> Option<PointerInfo> {
        stats::pointer_info(self, address)
    }
}

/// # Blocking copies
impl DeviceHandle {
    /// The blocking form of [`StreamHandle::write`].
    pub fn write<T: Pod>(&self, src: &[T], dst: &Buffer<T>) -> Result<()> {
        self.blocking(|stream| stream.write(src, dst))
    }

    /// As [`StreamHandle::read`], behind only the work that writes `src`.
    pub fn read<T: Pod>(&self, src: &Buffer<T>, dst: &mut [T]) -> Result<()> {
        self.blocking(|stream| stream.read(src, dst))
    }

    /// As [`StreamHandle::download`], behind only the work that writes `src`.
    pub fn download<T: Pod>(&self, src: &Buffer<T>) -> Result<Vec<T>> {
        self.blocking(|stream| stream.download(src))
    }

    /// The blocking form of [`StreamHandle::copy`].
    pub fn copy<T: Pod>(&self, src: &Buffer<T>, dst: &Buffer<T>) -> Result<()> {
        self.blocking(|stream| stream.copy(src, dst))
    }

    /// The blocking form of [`StreamHandle::copy_2d`].
    pub fn copy_2d<T: Pod>(&self, src: &Buffer<T>, dst: &Buffer<T>, rows: Rows) -> Result<()> {
        self.blocking(|stream| stream.copy_2d(src, dst, rows))
    }

    /// The blocking form of [`StreamHandle::copy_batch`].
    pub fn copy_batch<T: Pod>(&self, entries: &[(&Buffer<T>, &Buffer<T>)]) -> Result<()> {
        self.blocking(|stream| stream.copy_batch(entries))
    }
}

/// # Modules
impl DeviceHandle {
    /// Loads a module, and chooses the best [`CodePath`] for each kernel. Within a code path it takes
    /// the first of the device's [formats](Self::formats). The same code is built only once.
    ///
    /// A kernel that has no code path is an error when it is asked for, or now if none has one.
    /// Standard WGSL is only validated here, and [`ModuleHandle::kernel`] builds each of its kernels.
    pub fn load(&self, source: &ModuleSource) -> Result<ModuleHandle> {
        kernel::load(self, source)
    }

    /// The code paths that `source` has and allows for that kernel here, best first. It builds
    /// nothing, so it also lists a code path whose code would not build.
    pub fn code_paths(&self, source: &ModuleSource, kernel: &str) -> Vec<CodePath> {
        kernel::code_paths(self, source, kernel)
    }

    /// Drops the builds that no module or kernel handle uses.
    pub fn clear_module_cache(&self) {
        self.0.modules.evict_unused();
        self.0.fallback_hosts.all().iter().for_each(Self::clear_module_cache);
    }

    /// How often launches on this device have taken that path. The trace shows each time.
    pub fn slow_path_count(&self, path: SlowPath) -> u64 {
        self.0.slow_paths.count(path)
    }

    /// The sizes of the arguments that this layer has staged, added up. Each counts once for a
    /// launch, even if it is copied both ways. A backend's own staging is left out.
    pub fn staged_bytes(&self) -> u64 {
        self.0.slow_paths.staged_bytes()
    }

    /// In strict mode, a launch that would take a [`SlowPath`] gives an
    /// [`Unsupported`](crate::ErrorKind::Unsupported) error that names the cause. `HAL_STRICT=1`
    /// opens every device in that mode.
    pub fn set_strict(&self, is_strict: bool) {
        self.0.slow_paths.set_strict(is_strict);
    }
}
