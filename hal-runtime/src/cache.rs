//! The devices of one backend that are open.
//!
//! A forked child has only the thread that forked, so a lock that another thread held at that
//! moment stays locked. Each process therefore has a table of its own, which is reached without a
//! lock, and a child never looks into its parent's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;
use hal_core::{DeviceHandle, Result, WeakDevice};

#[derive(Default)]
pub(crate) struct DeviceCache {
    table: ArcSwap<Table>,
}

struct Table {
    process: u32,
    /// By index. A slot is locked while its device opens, which then delays no other device.
    slots: Mutex<HashMap<usize, Arc<Mutex<Option<WeakDevice>>>>>,
}

impl Default for Table {
    fn default() -> Self {
        Self { process: std::process::id(), slots: Mutex::default() }
    }
}

impl DeviceCache {
    /// The device with that index if it is open and not lost, or else the one that `open` gives.
    /// A failure is not remembered.
    pub(crate) fn get_or_open(
        &self,
        index: usize,
        open: impl FnOnce() -> Result<DeviceHandle>,
    ) -> Result<DeviceHandle> {
        let slot = Arc::clone(lock(&self.own_table().slots).entry(index).or_default());
        let mut slot = lock(&slot);
        let known = slot.as_ref().and_then(WeakDevice::upgrade);
        if let Some(device) = known.filter(|device| !device.is_lost()) {
            return Ok(device);
        }
        open().inspect(|device| *slot = Some(device.downgrade()))
    }

    fn own_table(&self) -> Arc<Table> {
        loop {
            let table = self.table.load_full();
            if table.process == std::process::id() {
                return table;
            }
            self.table.compare_and_swap(&table, Arc::default());
            // The fork may have caught it halfway through a change, so it is not even dropped.
            std::mem::forget(table);
        }
    }
}

/// A backend that panics while it opens a device leaves the slot as it was.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
