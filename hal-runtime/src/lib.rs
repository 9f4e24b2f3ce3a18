//! One safe interface to Ascend, OpenCL, wgpu and the host, chosen at run time.
//!
//! This is the crate that a framework depends on. It re-exports all of `hal-core`, and each
//! backend is a cargo feature: `host`, `opencl`, `wgpu` and `acl`. The feature `wgsl` adds
//! standard WGSL and its compiler for the host.
//!
//! ```
//! let device = hal_runtime::open("acl, host")?;
//! let stream = device.stream()?;
//! let numbers = stream.upload(&[1u32, 2, 3, 4])?;
//! stream.fill(&numbers.slice(1..3)?, 0)?;
//! assert_eq!(stream.download(&numbers)?, [1, 0, 0, 4]);
//! # Ok::<(), hal_runtime::Error>(())
//! ```
//!
//! # Selectors
//!
//! | Selector | Opens |
//! |---|---|
//! | `auto` | What `HAL_DEVICE` selects, if it is set. Otherwise the best real accelerator, else the host, and never a software imitation of one. |
//! | `gpu` | The best real GPU, through whichever backend has it. |
//! | `gpu:1` | The second best of the [physical](Listing::physical_devices) GPUs. |
//! | `opencl` | That backend's best device. |
//! | `wgpu:1` | That device. |
//! | `acl,wgpu,host` | The first of these that opens. |
//!
//! Letter case and spaces do not matter, and `cpu`, `npu` and `ascend` are understood.

mod cache;
mod listing;
mod registry;
mod selector;

#[cfg(feature = "acl")]
pub use hal_acl as acl;
#[doc(hidden)]
pub use hal_core::STAGING_LIMIT;
#[cfg(not(hal_shuttle))]
pub use hal_core::wait_for_background_work;
pub use hal_core::{
    Access, AliasSet, AllocOptions, Allocator, Arg, Args, AsArg, Backend, Bandwidth, Block, Buffer,
    BufferSlot, BufferUse, Capabilities, Code, CodePath, Constant, Device, DeviceHandle,
    DeviceInfo, DeviceKind, DeviceMemory, Download, Element, Error, ErrorKind, Event, EventFuture,
    EventHandle, External, FaultScope, Feature, ForeignWork, Format, GrantedTimeout, Graph,
    GraphRecorder, Grid, HostAllocateFn, HostBuffers, HostCallbacks, HostFreeFn, IndirectGrid,
    KernelHandle, LibraryCall, Limits, LiveBuffer, MemoryKind, MemoryScope, MemoryStats,
    ModuleHandle, ModuleSource, PagePolicy, Pinning, Place, Pod, PointerInfo, Pool, Priority,
    Profile, ProfileEntry, Profiler, RangeGuard, ReadGuard, Rebinding, Recording, Refused,
    Registered, Request, Result, Rows, ScopeReport, Segment, Side, Signature, SlowPath, Storage,
    Stream, StreamHandle, StreamId, StreamOptions, Support, TimeoutScope, Timing, Value,
    WeakDevice, Workspace, WriteGuard, Zeroable, backend, bytemuck, fault,
};
#[cfg(feature = "host")]
pub use hal_host as host;
#[cfg(feature = "opencl")]
pub use hal_opencl as opencl;
#[cfg(feature = "wgpu")]
pub use hal_wgpu as wgpu;
pub use listing::{Listing, Unavailable};
pub use registry::Registry;

/// The registry behind [`open`], [`devices`] and [`register_backend`].
pub fn registry() -> &'static Registry {
    // Nobody waits for another thread here, since a forked child would wait forever.
    static GLOBAL: once_cell::race::OnceBox<Registry> = once_cell::race::OnceBox::new();
    GLOBAL.get_or_init(|| Box::new(Registry::with_built_in_backends()))
}

/// Opens the device that a [selector](crate#selectors) names. Opening a device again gives an equal
/// handle, unless it has been lost. A forked child never gets its parent's handle.
pub fn open(selector: &str) -> Result<DeviceHandle> {
    registry().open(selector)
}

/// Every device, and why each other backend has none. It opens nothing.
pub fn devices() -> Listing {
    registry().devices()
}

/// Adds a backend, which selectors then know by its name and aliases.
pub fn register_backend(backend: impl Backend + 'static) -> Result<()> {
    registry().register(backend)
}

/// A module from standard WGSL, as written for wgpu or a browser, which runs on every device.
///
/// Each compute entry point is a kernel. Its parameters are the bindings that it uses, in the order
/// of group and binding. `name` is the file name in errors. A device that cannot compile WGSL has
/// the [host run it](ModuleSource::fallback).
///
/// ```
/// use hal_runtime::Grid;
///
/// let source = hal_runtime::wgsl("add.wgsl", "
///     @group(0) @binding(0) var<storage, read_write> x: array<u32>;
///     @group(0) @binding(1) var<uniform> amount: u32;
///     @compute @workgroup_size(64) fn add(@builtin(global_invocation_id) id: vec3u) {
///         if id.x < arrayLength(&x) { x[id.x] += amount; }
///     }")?;
/// let device = hal_runtime::open("auto")?;
/// let (add, stream) = (device.load(&source)?.kernel("add")?, device.stream()?);
/// let x = stream.upload(&[1u32, 2])?;
/// stream.launch(&add, Grid::items(2), (&x, 10u32))?;
/// assert_eq!(stream.download(&x)?, [11, 12]);
/// # Ok::<(), hal_runtime::Error>(())
/// ```
#[cfg(feature = "wgsl")]
pub fn wgsl(name: &str, text: &str) -> Result<ModuleSource> {
    Ok(hal_wgsl::module(name, text)?.fallback(hal_host::Host))
}

/// The manual's examples run as tests.
#[cfg(all(doctest, feature = "wgsl"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/getting-started.md")]
    struct GettingStarted;
    #[doc = include_str!("../../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../../docs/porting.md")]
    struct Porting;
    #[doc = include_str!("../../docs/tuning.md")]
    struct Tuning;
    #[doc = include_str!("../../docs/debugging.md")]
    struct Debugging;
    #[doc = include_str!("../../docs/memory.md")]
    struct Memory;
    #[doc = include_str!("../../docs/graphs.md")]
    struct Graphs;
    #[doc = include_str!("../../docs/streams.md")]
    struct Streams;
    #[doc = include_str!("../../docs/native-kernels.md")]
    struct NativeKernels;
    #[doc = include_str!("../../docs/backends.md")]
    struct Backends;
    #[doc = include_str!("../../docs/writing-a-backend.md")]
    struct WritingABackend;
}
