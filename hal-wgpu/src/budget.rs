//! Refuses device memory that does not fit, where the driver would page or lose the device.
//!
//! wgpu has such a check, but applies it to its staging buffers too. It looks for those in the
//! card's own memory, and loses the device when one is refused. So that check stays off.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytesize::ByteSize;
use hal_core::{DeviceMemory, Error, Result};
use parking_lot::Mutex;

use crate::gate::{self, Guarded};
use crate::hardware::{self, Usage};

/// What is left for staging buffers, pipelines and command buffers: this, or an eighth of all.
const HEADROOM: u64 = 64 << 20;

pub(crate) struct Budget {
    adapter: Guarded<wgpu::Adapter>,
    total: u64,
    may_overcommit: bool,
    /// The bytes of all claims. Some drivers give no usage, and some give it late.
    claimed: Arc<AtomicU64>,
    /// Held from a check until its allocation is made, so that two do not count on the same room.
    allocating: Mutex<()>,
}

/// Bytes that count against a [`Budget`] until this is dropped.
pub(crate) struct Claim {
    size: u64,
    claimed: Arc<AtomicU64>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claimed.fetch_sub(self.size, Ordering::Relaxed);
    }
}

impl Budget {
    pub(crate) fn new(adapter: wgpu::Adapter, total: u64) -> Self {
        let is_on = |value: std::ffi::OsString| {
            !["", "0", "false"].iter().any(|off| value.eq_ignore_ascii_case(off))
        };
        Self {
            adapter: Guarded::new(adapter),
            total,
            may_overcommit: std::env::var_os("HAL_WGPU_OVERCOMMIT").is_some_and(is_on),
            claimed: Arc::default(),
            allocating: Mutex::default(),
        }
    }

    fn usage(&self) -> Option<Usage> {
        let _call = gate::enter().ok()?;
        hardware::usage(&self.adapter)
    }

    pub(crate) fn memory(&self) -> DeviceMemory {
        let free = self.usage().map(|usage| usage.budget.saturating_sub(usage.used));
        DeviceMemory::new(free.map(|free| free.min(self.total)), Some(self.total))
    }

    /// Calls `allocate` if there is room for `size` more bytes.
    pub(crate) fn claim<T>(
        &self,
        size: u64,
        allocate: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Claim)> {
        let _allocating = self.allocating.lock();
        let Usage { used, budget } = self.usage().unwrap_or(Usage { used: 0, budget: self.total });
        let used = used.max(self.claimed.load(Ordering::Relaxed));
        let room = budget.saturating_sub(used + HEADROOM.min(budget / 8));
        if size > room && !self.may_overcommit {
            let error = Error::out_of_memory(size as usize);
            return Err(error.context(format_args!("the device has {} left", ByteSize(room))));
        }
        let allocated = allocate()?;
        self.claimed.fetch_add(size, Ordering::Relaxed);
        Ok((allocated, Claim { size, claimed: Arc::clone(&self.claimed) }))
    }
}
