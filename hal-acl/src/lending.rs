//! A stream's allocator behind the C callbacks that ACL's graph engine calls.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::Arc;

use hal_core::Result;
use hal_core::backend::{Lender, Loan};
use parking_lot::Mutex;

use crate::call::{Callbacks, Raw, is_unsupported};
use crate::owned::Queue;
use crate::sys::{aclrtAllocator, aclrtAllocatorAddr, aclrtAllocatorBlock};

/// The object of a stream's allocator descriptor.
///
/// The engine may keep calling it after it is unregistered, until the stream is destroyed, so a
/// stream has one for life. Each block owns its loan, and can be freed whoever lends by then.
#[derive(Default)]
pub(crate) struct Lending {
    lender: Mutex<Option<Arc<dyn Lender>>>,
}

/// What a block handle points to.
type BoxedLoan = Box<dyn Loan>;

/// The objects of adopted streams that have been given back, by ACL's stream. The graph engine may
/// call them for as long as the application keeps its stream, so they are never freed. The next
/// adoption of the stream takes one over, so that they do not pile up.
static KEPT: Mutex<BTreeMap<u64, Vec<Arc<Lending>>>> = Mutex::new(BTreeMap::new());

impl Lending {
    /// An object without a lender.
    pub(crate) fn for_queue(queue: &Queue) -> Arc<Self> {
        let kept =
            queue.borrowed().and_then(|stream| KEPT.lock().get_mut(&stream.address())?.pop());
        kept.unwrap_or_default()
    }

    /// Keeps the object for the next adoption of `stream`.
    pub(crate) fn keep_for(self: Arc<Self>, stream: Raw) {
        // A lender that ACL refused to unregister would keep its device alive.
        let _lender = self.lender.lock().take();
        KEPT.lock().entry(stream.address()).or_default().push(self);
    }

    /// Registers or removes the queue's lender. A product with no such table has nobody to lend to.
    ///
    /// # Safety
    /// `self` stays where it is for as long as ACL's stream lives.
    pub(crate) unsafe fn set(
        &self,
        queue: &Arc<Queue>,
        lender: Option<Arc<dyn Lender>>,
    ) -> Result<()> {
        let object = Raw(std::ptr::from_ref(self).cast_mut().cast());
        let callbacks = Callbacks { object, allocate, allocate_near, free, address };
        let previous = std::mem::replace(&mut *self.lender.lock(), lender.clone());
        let outcome = match (&lender, &previous) {
            (Some(_), _) => {
                // SAFETY: `run` holds the stream open, and the caller keeps the object in place.
                queue.run(|api, stream| unsafe { api.register_allocator(stream, &callbacks) })
            }
            (None, Some(_)) => queue.unregister_allocator(),
            // An adopted stream may have an allocator of the application's, which is not ours.
            (None, None) => Ok(()),
        };
        match outcome {
            Err(error) if !is_unsupported(&error) => {
                *self.lender.lock() = previous;
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

/// A user's allocator may panic, and that must not unwind into C.
fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// # Safety
/// `object` is a live [`Lending`].
unsafe extern "C" fn allocate(object: aclrtAllocator, size: usize) -> aclrtAllocatorBlock {
    // SAFETY: the caller makes the same promise.
    unsafe { allocate_near(object, size, null_mut()) }
}

/// # Safety
/// `object` is a live [`Lending`].
unsafe extern "C" fn allocate_near(
    object: aclrtAllocator,
    size: usize,
    near: aclrtAllocatorAddr,
) -> aclrtAllocatorBlock {
    // SAFETY: the caller vouches for the object.
    let lender = unsafe { &*object.cast::<Lending>() }.lender.lock().clone();
    let Some(lender) = lender else { return null_mut() };
    let near = (!near.is_null()).then(|| Raw(near).address());
    let loan = contained(move || lender.lend(size.max(1), near)).and_then(|loan| {
        loan.inspect_err(|error| tracing::warn!(%error, "no memory for ACL's graph engine")).ok()
    });
    loan.map_or(null_mut(), |loan| Box::into_raw(Box::<BoxedLoan>::new(loan)).cast())
}

/// # Safety
/// `block` is NULL, or came from [`allocate_near`] and is not used again.
unsafe extern "C" fn free(_object: aclrtAllocator, block: aclrtAllocatorBlock) {
    if !block.is_null() {
        // SAFETY: the caller vouches for the block.
        contained(|| drop(unsafe { Box::from_raw(block.cast::<BoxedLoan>()) }));
    }
}

/// # Safety
/// `block` is NULL, or came from [`allocate_near`] and was not freed.
unsafe extern "C" fn address(block: aclrtAllocatorBlock) -> aclrtAllocatorAddr {
    // SAFETY: the caller vouches for the block.
    let loan = unsafe { block.cast::<BoxedLoan>().as_ref() };
    loan.and_then(|loan| contained(|| Raw::at(loan.address()).0)).unwrap_or(null_mut())
}
