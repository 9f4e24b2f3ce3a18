//! Counting the memory that a backend takes for its own use, and the slow paths that it takes.

use std::fmt;
use std::sync::{Arc, Weak};

use crate::alloc::{Pool, ReservedBytes, ReservedStats};
use crate::error::Result;
use crate::native::MemoryKind;
use crate::sync::unranked;
use crate::trace::{SlowPath, SlowPaths};

/// A device's accounts, in which a backend enters the memory that it takes from its driver for its
/// own use, such as staging and scratch buffers. [`Device::attach`](super::Device::attach) provides
/// them. The default counts nothing and has no cap.
///
/// No method waits for the device or calls a stream, so all can be used within a backend's calls.
#[derive(Clone, Default)]
pub struct Accounts {
    memory: Vec<Account>,
    slow_paths: Option<Arc<SlowPaths>>,
}

#[derive(Clone)]
struct Account {
    kind: MemoryKind,
    reserved: Arc<ReservedStats>,
    /// The pool keeps the backend alive, so the backend must not keep it.
    pool: Weak<Pool>,
}

/// An entry in the [`Accounts`], which lasts until this is dropped.
#[must_use = "the memory is counted only while this lives"]
pub struct Charge {
    size: usize,
    counted: Option<ReservedBytes>,
    /// The pool under whose cap it takes room, if any.
    pool: Weak<Pool>,
}

impl Accounts {
    pub(crate) fn new(slow_paths: &Arc<SlowPaths>) -> Self {
        Self { memory: Vec::new(), slow_paths: Some(Arc::clone(slow_paths)) }
    }

    pub(crate) fn add(
        &mut self,
        kind: MemoryKind,
        reserved: &Arc<ReservedStats>,
        pool: &Arc<Pool>,
    ) {
        self.memory.push(Account {
            kind,
            reserved: Arc::clone(reserved),
            pool: Arc::downgrade(pool),
        });
    }

    fn of(&self, kind: MemoryKind) -> Option<&Account> {
        self.memory.iter().find(|account| account.kind == kind)
    }

    fn pool(&self, kind: MemoryKind) -> Option<Arc<Pool>> {
        self.of(kind)?.pool.upgrade()
    }

    /// Counts `size` bytes as reserved, and against the cap of that kind's pool. Where the cap leaves
    /// no room for them, the answer is an [`OutOfMemory`](crate::ErrorKind::OutOfMemory) error.
    pub fn charge(&self, kind: MemoryKind, size: usize) -> Result<Charge> {
        let Some(pool) = self.pool(kind) else { return Ok(self.charge_uncapped(kind, size)) };
        unranked(|| pool.take_room(size))?;
        let mut charge = self.charge_uncapped(kind, size);
        charge.pool = Arc::downgrade(&pool);
        Ok(charge)
    }

    /// Counts `size` bytes as reserved, but takes no room from the program's buffers. It suits a
    /// cache, which the backend keeps within [`Self::room`] itself.
    pub fn charge_uncapped(&self, kind: MemoryKind, size: usize) -> Charge {
        let counted = self.of(kind).map(|account| account.reserved.add(size));
        Charge { size, counted, pool: Weak::new() }
    }

    /// The bytes by which that kind's pool is below its cap, or `None` if it has no cap.
    pub fn room(&self, kind: MemoryKind) -> Option<usize> {
        let pool = self.pool(kind)?;
        unranked(|| Some(pool.cap()?.saturating_sub(pool.reserved())))
    }

    /// Counts and traces a slow path that a launch is about to take, such as building a pipeline.
    /// `what` names the kernel and the cause. In [strict mode](crate::DeviceHandle::set_strict) the
    /// answer is an error, with which the backend refuses the launch.
    pub fn report_slow_path(&self, path: SlowPath, what: impl fmt::Display) -> Result<()> {
        self.slow_paths.as_ref().map_or(Ok(()), |paths| unranked(|| paths.report(path, &what)))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        // In this order the reserved bytes never exceed the cap.
        self.counted = None;
        unranked(|| self.pool.upgrade().map(|pool| pool.return_room(self.size)));
    }
}

impl fmt::Debug for Accounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accounts").finish_non_exhaustive()
    }
}

impl fmt::Debug for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Charge").field("size", &self.size).finish_non_exhaustive()
    }
}
