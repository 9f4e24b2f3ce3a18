//! The bottom of every stack of allocators, which calls the backend and counts what it gives.

use std::sync::Arc;

use super::allocator::{Allocator, Request, Reservation};
use super::block::Block;
use super::returns::Returns;
use super::waiting::cautious_deadline;
use crate::error::{Error, ErrorKind, MemoryStats, Result};
use crate::properties::Properties;
use crate::schedule::DeviceState;
use crate::sync::{Mutex, rank};

/// So many bytes may always be on their way back to the driver without slowing a request.
const RETURNS_ALLOWED: usize = 32 << 20;

/// Counts what is held from a driver.
#[derive(Default)]
pub(crate) struct ReservedStats(Mutex<MemoryStats, rank::Leaf>);

impl ReservedStats {
    /// Counts one allocation of `size` bytes, until the result is dropped.
    pub(crate) fn add(self: &Arc<Self>, size: usize) -> ReservedBytes {
        let mut stats = self.0.lock();
        stats.reserved += size;
        stats.peak_reserved = stats.peak_reserved.max(stats.reserved);
        stats.driver_allocations += 1;
        ReservedBytes { stats: Arc::clone(self), size }
    }

    /// The statistics with only the driver's figures filled in.
    pub(crate) fn stats(&self) -> MemoryStats {
        *self.0.lock()
    }

    pub(crate) fn reset_peak(&self) {
        let mut stats = self.0.lock();
        stats.peak_reserved = stats.reserved;
    }
}

/// One of the driver's allocations in a [`ReservedStats`].
pub(crate) struct ReservedBytes {
    stats: Arc<ReservedStats>,
    size: usize,
}

impl Drop for ReservedBytes {
    fn drop(&mut self) {
        let mut stats = self.stats.0.lock();
        stats.reserved -= self.size;
        stats.driver_frees += 1;
    }
}

/// A backend's allocator. Its segments are counted, and marked so that no other device takes them.
#[derive(Clone)]
pub(crate) struct DriverAllocator {
    pub(crate) native: Arc<dyn Allocator>,
    pub(crate) properties: Arc<Properties>,
    /// Reserves a range for a pool to grow in.
    pub(crate) reserve_addresses: Arc<dyn Fn() -> Result<Reservation> + Send + Sync>,
    pub(crate) device_state: Arc<DeviceState>,
    pub(crate) reserved: Arc<ReservedStats>,
    pub(crate) returns: Arc<Returns>,
}

impl DriverAllocator {
    /// Makes a call that needs memory, twice if the first finds none.
    pub(super) fn call_with_retry<T>(&self, call: impl Fn() -> Result<T>) -> Result<T> {
        self.device_state.check()?;
        let answer = match call() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                // Segments that were dropped in flight are on their way back. A release may also
                // be waiting for a lock that the caller's allocator holds.
                self.device_state.finish_releases(cautious_deadline());
                call().inspect_err(|_| self.returns.note_refusal())
            }
            answer => answer,
        };
        answer.map_err(|error| self.device_state.observe(error))
    }

    pub(super) fn reserve(&self) -> Result<Reservation> {
        (self.reserve_addresses)().map_err(|error| self.device_state.observe(error))
    }

    fn take(&self, request: &Request, allocate: impl Fn() -> Result<Block>) -> Result<Block> {
        let Properties { limits, constraints, .. } = &*self.properties;
        let padding = 2 * constraints.tail_padding + limits.alignment;
        if request.size >= limits.max_allocation.saturating_add(padding) {
            let (size, limit) = (request.size as u64, limits.max_allocation as u64);
            return Err(Error::too_large("the segment's size", size, limit));
        }
        // Without a pool, a program that runs ahead of the device would hold all that it ever freed.
        self.returns.throttle(&self.device_state, |returning| {
            let kept = self.reserved.stats().reserved.saturating_sub(returning);
            returning > RETURNS_ALLOWED.max(kept.saturating_add(request.size) / 4 * 3)
        });
        let block = self.call_with_retry(allocate)?;
        block.set_provenance(self.device_state.id, || self.reserved.add(block.segment().size()));
        tracing::debug!(?block, "took memory from the driver");
        Ok(block)
    }
}

impl Allocator for DriverAllocator {
    fn allocate(&self, request: &Request) -> Result<Block> {
        self.take(request, || self.native.allocate(request))
    }

    fn allocate_near(&self, request: &Request, near: u64) -> Result<Block> {
        self.take(request, || self.native.allocate_near(request, near))
    }

    fn free(&self, block: Block) {
        self.returns.track(block, |block| self.native.free(block));
    }

    fn trim(&self) {
        self.native.trim();
    }
}
