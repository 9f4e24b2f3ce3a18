//! The ranges of memory that allocators pass to each other.

use hal_runtime::{Block, Error};

use crate::allocator::hal_request_t;
use crate::boundary::{answer, answer_pointer, call, describe, null, timeout};
use crate::status::hal_status_t;

/// A range of memory as allocators see it.
///
/// It has one owner and no count of references, and one thread uses it at a time. It remembers the
/// queued work that still uses it, and its next buffer is ordered behind that work.
pub struct hal_block_t(Block);

impl hal_block_t {
    pub(crate) fn give(block: Block) -> *mut Self {
        Box::into_raw(Box::new(Self(block)))
    }

    /// # Safety
    /// `block` is null, or a block that its owner gives up.
    pub(crate) unsafe fn take(block: *mut Self) -> Option<Block> {
        // SAFETY: a block is the box that `give` made.
        (!block.is_null()).then(|| unsafe { Box::from_raw(block) }.0)
    }
}

/// What a block is.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_block_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The size in bytes.
    pub size: usize,
    /// A number by which blocks can be ordered and aligned on every backend. It is not a pointer.
    pub position: u64,
}

/// Describes the block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_block_get_info(
    block: Option<&hal_block_t>,
    info: *mut hal_block_info_t,
) -> hal_status_t {
    let body = || {
        let block = &need!(block).0;
        Ok(hal_block_info_t { struct_size: 0, size: block.size(), position: block.address() })
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}

/// Keeps the first `size` bytes in `block`, and gives the rest. Neither part may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn hal_block_split(
    block: Option<&mut hal_block_t>,
    size: usize,
    rest: Option<&mut *mut hal_block_t>,
) -> hal_status_t {
    answer_pointer(rest, || need!(block).0.split_off(size).map(hal_block_t::give))
}

/// Absorbs `next` into `block`, if it starts where that ends in one of the driver's allocations.
/// Otherwise the call gives `HAL_ERROR_INVALID_ARGUMENT`, and both blocks are still yours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_block_merge(
    block: *mut hal_block_t,
    next: *mut hal_block_t,
) -> hal_status_t {
    // SAFETY: both are null or the caller's blocks. A block never precedes itself, so they are two.
    call(|| unsafe {
        let (first, second) = block.as_ref().zip(next.as_ref()).ok_or_else(|| null("a block"))?;
        let merged = first.0.precedes(&second.0)
            && hal_block_t::take(next).is_some_and(|next| (*block).0.merge(next).is_ok());
        merged.then_some(()).ok_or_else(|| Error::invalid("the blocks are not neighbours"))
    })
}

/// Says without blocking whether the request's stream could use the block without waiting for
/// another stream. With a NULL request, it says whether no work at all is left on the block.
#[unsafe(no_mangle)]
pub extern "C" fn hal_block_is_ready(
    block: Option<&hal_block_t>,
    request: Option<&hal_request_t>,
    is_ready: Option<&mut bool>,
) -> hal_status_t {
    answer(is_ready, || Ok(need!(block).0.poll_ready_for(request.and_then(|it| it.0.stream))))
}

/// Waits until no work is left on the block.
#[unsafe(no_mangle)]
pub extern "C" fn hal_block_synchronize(
    block: Option<&hal_block_t>,
    timeout_ns: u64,
) -> hal_status_t {
    call(|| need!(block).0.wait(timeout(timeout_ns)))
}

/// Gives up a block without naming its allocator. Its pool finds it again, or else the driver gets
/// the memory back once no block and no work is left on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_block_destroy(block: *mut hal_block_t) {
    call(|| {
        // SAFETY: the caller gives up the block.
        drop(unsafe { hal_block_t::take(block) });
        Ok(())
    });
}
