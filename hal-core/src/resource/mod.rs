//! The state behind devices, streams and buffers. The operations on it are in the layers above.
//!
//! Ownership runs towards the device. A [`View`] shares an [`Allocation`], which keeps the
//! [`MemorySource`] that it goes back to, which keeps its [`DeviceHandle`]. A stream keeps its
//! device too. The device knows its streams only weakly, so it closes when the last buffer, stream
//! and module is dropped. These types name each other, which makes this folder a cycle of imports.

mod alias;
mod allocation;
mod current_timeline;
mod device;
mod fallback_hosts;
mod heaps;
mod memory_source;
mod module_cache;
mod reuse_cache;
mod stream;
mod view;

pub(crate) use alias::Alias;
pub use alias::AliasSet;
pub(crate) use allocation::{Allocation, AllocationId, Recorder};
pub(crate) use current_timeline::CurrentTimeline;
pub use device::{DeviceHandle, WeakDevice};
pub(crate) use fallback_hosts::Fallback;
pub(crate) use heaps::{ALL_KINDS, ALLOCATED_KINDS, DeviceHeaps};
pub(crate) use memory_source::MemorySource;
pub(crate) use module_cache::{BuiltModule, SharedBuild};
pub(crate) use reuse_cache::{CachedAllocation, Lookup};
pub use stream::StreamHandle;
pub(crate) use stream::StreamKind;
pub(crate) use view::View;
