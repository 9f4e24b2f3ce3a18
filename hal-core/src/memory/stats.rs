//! What a device can say about its memory.

use bytemuck::Pod;

use super::buffer::Buffer;
use crate::alloc::{LiveBuffer, ReservedStats};
use crate::error::MemoryStats;
use crate::native::MemoryKind;
use crate::properties::DeviceMemory;
use crate::resource::{ALL_KINDS, DeviceHandle, DeviceHeaps};

/// What an address is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PointerInfo {
    /// The kind of memory.
    pub kind: MemoryKind,
    /// The device that it belongs to.
    pub device: DeviceHandle,
    /// The whole buffer that it lies in, unless only the driver knows the memory.
    pub allocation: Option<LiveBuffer>,
}

pub(crate) fn memory_stats(device: &DeviceHandle, kind: MemoryKind) -> MemoryStats {
    let mut stats = device.heaps().reserved(kind).map(ReservedStats::stats).unwrap_or_default();
    let live = device.heaps().live(kind);
    (stats.live, stats.peak_live) = live.live_and_peak();
    stats.budget = live.budget();
    if kind == MemoryKind::Device {
        let memory = device_memory(device);
        (stats.device_free, stats.device_total) = (memory.free, memory.total);
    }
    stats
}

/// The driver's figures. A forked child cannot ask its parent's driver.
pub(crate) fn device_memory(device: &DeviceHandle) -> DeviceMemory {
    if device.state().is_inherited() { DeviceMemory::default() } else { device.0.native.memory() }
}

pub(crate) fn reset_peaks(device: &DeviceHandle, kind: MemoryKind) {
    device.heaps().live(kind).reset_peak();
    if let Some(reserved) = device.heaps().reserved(kind) {
        reserved.reset_peak();
    }
}

pub(crate) fn pointer_info(device: &DeviceHandle, address: u64) -> Option<PointerInfo> {
    let DeviceHeaps { live, external, .. } = device.heaps();
    let mut lists = ALL_KINDS.iter().cycle().zip(live.iter().chain(external));
    let known = lists.find_map(|(kind, list)| Some((*kind, Some(list.find(address)?))));
    let (kind, allocation) =
        known.or_else(|| Some((device.0.native.pointer_kind(address)?, None)))?;
    Some(PointerInfo { kind, device: device.clone(), allocation })
}

impl<T: Pod> Buffer<T> {
    /// What this buffer is, and the whole allocation that it is a view of.
    pub fn info(&self) -> PointerInfo {
        let view = &self.view;
        let address = view.address() - view.place().map_or(0, |_| view.start() as u64);
        let allocation = LiveBuffer { label: view.label(), address, size: view.allocation.size };
        PointerInfo {
            kind: self.kind(),
            device: self.device().clone(),
            allocation: Some(allocation),
        }
    }
}
