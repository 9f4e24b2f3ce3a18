//! Safe devices, streams, events and memory over any accelerator backend.
//!
//! Programs hold handles: [`DeviceHandle`], [`StreamHandle`], [`EventHandle`] and [`Buffer`]. Work
//! that conflicts is ordered by itself, a buffer can be dropped while work still uses it, and a
//! failed result is never read as a good one.
//!
//! Backends implement [`Device`], [`Stream`], [`Event`] and [`Allocator`], with the types in
//! [`backend`]. Most programs depend on `hal-runtime`, which re-exports this crate and opens
//! devices by name.

// Lowest layer first. A module uses only those above it here, which `tests/memory/layers.rs` checks.
mod error;

mod visits;

mod switch;

mod sync;

mod source;

mod properties;

mod native;

mod trace;

mod schedule;

mod alloc;

pub mod backend;

mod resource;

mod memory;

mod ops;

mod interop;

mod kernel;

mod graph;

mod handle;

pub mod fault;

pub use alloc::{
    AllocOptions, Allocator, Bandwidth, Block, LiveBuffer, MemoryScope, PagePolicy, Pool,
    Recording, Request, ScopeReport,
};
pub use backend::{Backend, Device, GrantedTimeout, TimeoutScope};
pub use bytemuck::{self, Pod, Zeroable};
pub use error::{Error, ErrorKind, MemoryStats, Result};
pub use graph::{BufferSlot, Graph, GraphRecorder, RangeGuard, Rebinding};
pub use interop::{ForeignWork, HostAllocateFn, HostCallbacks, HostFreeFn};
pub use kernel::{Arg, Args, AsArg, IndirectGrid, KernelHandle, LibraryCall, ModuleHandle, Value};
pub use memory::{
    Buffer, BufferUse, External, Pinning, Place, PointerInfo, ReadGuard, Refused, Registered,
    Storage, Workspace, WriteGuard,
};
pub use native::{Event, MemoryKind, Priority, Segment, Side, Stream, StreamOptions, Timing};
#[doc(hidden)]
pub use ops::STAGING_LIMIT;
pub use ops::{Download, EventFuture, EventHandle, HostBuffers, Profiler, Rows};
pub use properties::{
    Capabilities, DeviceInfo, DeviceKind, DeviceMemory, FaultScope, Feature, Limits, Support,
};
pub use resource::{AliasSet, DeviceHandle, StreamHandle, WeakDevice};
pub use schedule::StreamId;
pub use source::{
    Access, Code, CodePath, Constant, Element, Format, Grid, ModuleSource, Signature,
};
#[cfg(not(hal_shuttle))]
pub use sync::wait_for_background_work;
pub use trace::{Profile, ProfileEntry, SlowPath};
