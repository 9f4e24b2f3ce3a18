//! An allocator as the two plain functions that C libraries take.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::alloc::{AllocOptions, Allocator};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::allocate::{buffer, scratch};
use crate::native::MemoryKind;
use crate::resource::{DeviceHandle, MemorySource, View};
use crate::schedule::Deadline;
use crate::sync::{StaticMutex, log, rank};

/// `void *allocate(size_t size, size_t alignment)`.
pub type HostAllocateFn = extern "C" fn(size: usize, alignment: usize) -> *mut c_void;

/// `void free(void *pointer)`. The caller no longer uses the memory.
pub type HostFreeFn = unsafe extern "C" fn(pointer: *mut c_void);

/// The functions carry no user data, so each of them stands for one slot.
const ALLOCATE: [HostAllocateFn; 16] = {
    macro_rules! for_slots {
        ($($slot:literal)*) => { [$(allocate::<$slot>),*] };
    }
    for_slots!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
};

static SLOTS: StaticMutex<[Option<Arc<MemorySource>>; ALLOCATE.len()], rank::Handle> =
    StaticMutex::new([const { None }; ALLOCATE.len()]);

/// By address. Libraries free from their caches at any time, also after a slot is gone.
static LENT: StaticMutex<BTreeMap<usize, View>, rank::Handle> = StaticMutex::new(BTreeMap::new());

/// Lends host memory to a C library, such as oneDNN. Each loan is a live buffer in the device's
/// accounts, and counts against its budget.
///
/// A process has up to 16 of these at once. After a drop, loans stay valid and can be freed, and
/// the allocating function answers null until a later `HostCallbacks` is given the same one.
pub struct HostCallbacks {
    slot: usize,
}

impl HostCallbacks {
    /// Callbacks that draw from the device's present allocator of that kind. The host must reach
    /// the memory: it is pinned or managed, or the device is the host.
    pub fn new(device: &DeviceHandle, kind: MemoryKind) -> Result<Self> {
        Self::with_allocator(device, kind, device.heaps().allocator(kind)?)
    }

    /// Callbacks that draw from any allocator of the device's memory of that kind.
    pub fn with_allocator(
        device: &DeviceHandle,
        kind: MemoryKind,
        allocator: Arc<dyn Allocator>,
    ) -> Result<Self> {
        let source = Arc::new(MemorySource::new(device, kind, allocator));
        // The functions can only answer null, so what can be known now is reported now.
        host_ptr(&scratch(Arc::clone(&source), 1, None)?.into())?;
        let mut slots = SLOTS.lock();
        let Some(slot) = slots.iter().position(Option::is_none) else {
            let message = format!("all {} pairs of host callbacks are in use", slots.len());
            return Err(Error::new(ErrorKind::Exhausted, message).with_limit(slots.len() as u64));
        };
        slots[slot] = Some(source);
        Ok(Self { slot })
    }

    /// The allocating function. An alignment of 0 means the device's. It answers null when memory
    /// is short or the alignment is no power of two up to 2 MiB.
    pub fn allocate_fn(&self) -> HostAllocateFn {
        ALLOCATE[self.slot]
    }

    /// The freeing function. It ignores null and every other pointer that is not on loan.
    pub fn free_fn(&self) -> HostFreeFn {
        free
    }
}

impl Drop for HostCallbacks {
    fn drop(&mut self) {
        // The allocator may be the user's, so it is dropped after the lock.
        let _supply = SLOTS.lock()[self.slot].take();
    }
}

impl fmt::Debug for HostCallbacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostCallbacks({})", self.slot)
    }
}

fn host_ptr(view: &View) -> Result<*mut u8> {
    let pointer = view.span().and_then(|span| span.host_ptr());
    pointer.ok_or_else(|| Error::invalid("the host cannot reach this memory; use pinned memory"))
}

fn lend(slot: usize, size: usize, alignment: usize) -> Result<*mut u8> {
    let source = SLOTS.lock()[slot].clone();
    let source = source.ok_or_else(|| Error::invalid("the host callbacks were dropped"))?;
    let options = AllocOptions::new().label("lent to a native library").align(alignment.max(1));
    let view = buffer::<u8>(source, size.max(1), None, &options)?.view;
    let pointer = host_ptr(&view)?;
    // The library writes at once, so the work of the memory's earlier owners must be over.
    view.pending_work()?.wait_ended(Deadline::Never)?;
    LENT.lock().insert(pointer.addr(), view);
    Ok(pointer)
}

extern "C" fn allocate<const SLOT: usize>(size: usize, alignment: usize) -> *mut c_void {
    let lent = catch_unwind(|| lend(SLOT, size, alignment));
    match lent.unwrap_or_else(|payload| Err(Error::panicked("the allocator", payload))) {
        Ok(pointer) => pointer.cast(),
        Err(error) => {
            log(|| tracing::warn!(%error, size, alignment, "a native library gets no memory"));
            std::ptr::null_mut()
        }
    }
}

extern "C" fn free(pointer: *mut c_void) {
    let loan = LENT.lock().remove(&pointer.addr());
    if catch_unwind(AssertUnwindSafe(|| drop(loan))).is_err() {
        log(|| tracing::warn!("an allocator panicked as a native library freed memory"));
    }
}
