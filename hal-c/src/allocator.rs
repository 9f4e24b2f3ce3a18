//! A program's own allocators, and the library's that they draw from.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use hal_runtime::{Allocator, Block, Error, Pool, Request, Result};

use crate::block::hal_block_t;
use crate::boundary::{
    self, Options, UserData, answer_pointer, call, create, decode, null, read_options, with_release,
};
use crate::buffer::hal_memory_kind_t;
use crate::device::hal_device_t;
use crate::library::hal_release_fn_t;
use crate::pool::bound;
use crate::status::{hal_status_t, run_callback};
use crate::stream::hal_stream_t;

/// A source of one kind of memory on one device: the driver, a pool, or the program's own policy.
/// Allocators stack: one takes blocks from another, splits and merges them, and hands them on.
pub struct hal_allocator_t(Arc<dyn Allocator>);

/// The stream that a block is wanted for, and its hints. It lasts only during the `allocate` call.
pub struct hal_request_t(pub(crate) Request);

/// A program's own allocator. Any threads may call its functions at once.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_allocator_callbacks_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The first argument of each function.
    pub user_data: *mut c_void,
    /// Stores a block of at least that size and alignment, which it has from another allocator. With
    /// no room it returns `HAL_ERROR_OUT_OF_MEMORY`, and may be asked again after a trim.
    pub allocate: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            request: *const hal_request_t,
            size: usize,
            alignment: usize,
            block: *mut *mut hal_block_t,
        ) -> MaybeUninit<hal_status_t>,
    >,
    /// Takes a block back, which queued work may still be using. It may be NULL.
    pub deallocate: Option<unsafe extern "C" fn(user_data: *mut c_void, block: *mut hal_block_t)>,
    /// Gives up cached blocks, and trims the allocator below. It may be NULL.
    pub trim: Option<unsafe extern "C" fn(user_data: *mut c_void)>,
    /// Runs when nothing uses the allocator any more. It may be NULL.
    pub release: hal_release_fn_t,
}

// SAFETY: it has only a number, a raw pointer and optional function pointers.
unsafe impl Options for hal_allocator_callbacks_t {}

type Allocate = unsafe extern "C" fn(
    *mut c_void,
    *const hal_request_t,
    usize,
    usize,
    *mut *mut hal_block_t,
) -> MaybeUninit<hal_status_t>;

/// The functions are sound to call, as the caller of [`hal_allocator_create`] has promised.
struct Callbacks {
    user_data: Arc<UserData>,
    allocate: Allocate,
    deallocate: Option<unsafe extern "C" fn(*mut c_void, *mut hal_block_t)>,
    trim: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Allocator for Callbacks {
    fn allocate(&self, request: &Request) -> Result<Block> {
        let (Request { size, align, .. }, mut block) = (*request, std::ptr::null_mut());
        let (user_data, request) = (self.user_data.pointer(), hal_request_t(*request));
        // SAFETY: the request outlives the call, which on success stores null or gives up a block.
        unsafe {
            run_callback("an allocator", || {
                (self.allocate)(user_data, &request, size, align, &mut block)
            })?;
            hal_block_t::take(block).ok_or_else(|| Error::invalid("an allocator gave no block"))
        }
    }

    fn free(&self, block: Block) {
        if let Some(deallocate) = self.deallocate {
            // SAFETY: the function takes the block over.
            unsafe { deallocate(self.user_data.pointer(), hal_block_t::give(block)) };
        }
    }

    fn trim(&self) {
        if let Some(trim) = self.trim {
            // SAFETY: the user data has not been released.
            unsafe { trim(self.user_data.pointer()) };
        }
    }
}

/// Makes an allocator from the program's functions. The library checks each block that it gives,
/// so no mistake of policy can make buffers overlap or reuse memory too early.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_allocator_create(
    callbacks: *const hal_allocator_callbacks_t,
    allocator: Option<&mut *mut hal_allocator_t>,
) -> hal_status_t {
    // SAFETY: the callbacks are null or start with their size, and are sound to call.
    create(allocator, || unsafe {
        let hal_allocator_callbacks_t { user_data, allocate, deallocate, trim, release, .. } =
            read_options(callbacks)?;
        let allocate = allocate.ok_or_else(|| null("the callback `allocate`"))?;
        with_release(release, user_data, |user_data| {
            Ok(hal_allocator_t(Arc::new(Callbacks { user_data, allocate, deallocate, trim })))
        })
    })
}

/// Makes a caching pool over another allocator, which holds at most `cap` bytes of it.
#[unsafe(no_mangle)]
pub extern "C" fn hal_allocator_create_pool(
    upstream: Option<&hal_allocator_t>,
    cap: u64,
    pool: Option<&mut *mut hal_allocator_t>,
) -> hal_status_t {
    create(pool, || {
        let pool = Pool::new(Arc::clone(&need!(upstream).0));
        pool.set_cap(bound(cap));
        Ok(hal_allocator_t(Arc::new(pool)))
    })
}

/// A new handle to the allocator that the device's new buffers of one kind come from.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_allocator(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    allocator: Option<&mut *mut hal_allocator_t>,
) -> hal_status_t {
    // SAFETY: C passes a number.
    create(allocator, || need!(device).0.allocator(unsafe { decode(kind) }?).map(hal_allocator_t))
}

/// A new handle to the driver's own allocator, which caches nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_driver_allocator(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    allocator: Option<&mut *mut hal_allocator_t>,
) -> hal_status_t {
    create(allocator, || {
        // SAFETY: C passes a number.
        need!(device).0.driver_allocator(unsafe { decode(kind) }?).map(hal_allocator_t)
    })
}

/// Adds a reference to an allocator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_allocator_retain(allocator: *const hal_allocator_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(allocator) }
}

/// Gives up a reference to an allocator. It lives on while it is set anywhere or has buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_allocator_release(allocator: *mut hal_allocator_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(allocator) }
}

/// Makes the device's new buffers of one kind come from `allocator`, or with NULL from the default
/// pool again. Existing buffers go back to where they came from.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_set_allocator(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    allocator: Option<&hal_allocator_t>,
) -> hal_status_t {
    let allocator = allocator.map(|allocator| Arc::clone(&allocator.0));
    // SAFETY: C passes a number.
    call(|| need!(device).0.set_allocator(unsafe { decode(kind) }?, allocator))
}

/// Makes the stream's new device buffers come from `allocator`, or with NULL from the device's.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_set_allocator(
    stream: Option<&hal_stream_t>,
    allocator: Option<&hal_allocator_t>,
) -> hal_status_t {
    call(|| need!(stream).0.set_allocator(allocator.map(|allocator| Arc::clone(&allocator.0))))
}

/// Takes a block from an allocator. The size is a multiple of the device's alignment, and the
/// alignment a power of two. Pass on the `request` that your own allocator got, or else NULL.
#[unsafe(no_mangle)]
pub extern "C" fn hal_allocator_allocate(
    allocator: Option<&hal_allocator_t>,
    request: Option<&hal_request_t>,
    size: usize,
    alignment: usize,
    block: Option<&mut *mut hal_block_t>,
) -> hal_status_t {
    answer_pointer(block, || {
        let allocator = &need!(allocator).0;
        if size == 0 || !alignment.is_power_of_two() {
            return Err(Error::invalid(format!(
                "cannot allocate {size} bytes aligned to {alignment}"
            )));
        }
        let (roomy, limit) = (size.saturating_add(alignment), isize::MAX.cast_unsigned());
        if roomy > limit {
            return Err(Error::too_large(
                "the size with its alignment",
                roomy as u64,
                limit as u64,
            ));
        }
        let request = request.map_or(Request::new(size), |request| request.0.with_size(size));
        allocator.allocate(&request.with_align(alignment)).map(hal_block_t::give)
    })
}

/// Gives a block back to the allocator that it came from. On success the block is no longer yours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_allocator_deallocate(
    allocator: Option<&hal_allocator_t>,
    block: *mut hal_block_t,
) -> hal_status_t {
    call(|| {
        let allocator = &need!(allocator).0;
        // SAFETY: the caller gives up the block.
        let block = unsafe { hal_block_t::take(block) };
        allocator.free(need!(block));
        Ok(())
    })
}

/// Makes an allocator give up its cached memory.
#[unsafe(no_mangle)]
pub extern "C" fn hal_allocator_trim(allocator: Option<&hal_allocator_t>) -> hal_status_t {
    call(|| {
        need!(allocator).0.trim();
        Ok(())
    })
}
