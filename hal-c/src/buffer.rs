//! Buffers and their views.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use hal_runtime::{
    AllocOptions, Bandwidth, Buffer, Error, ErrorKind, MemoryKind, PagePolicy, Result,
};

use crate::boundary::{
    self, Options, answer, check_flags, create, decode, describe, encode, optional_text,
    read_options,
};
use crate::device::hal_device_t;
use crate::status::hal_status_t;
use crate::stream::hal_stream_t;

/// A view of bytes in device or host memory.
///
/// The memory lives until its last view is released and the last work on it has ended. The contents
/// of a new buffer are unspecified.
pub struct hal_buffer_t(pub(crate) Buffer);

impl hal_buffer_t {
    /// A handle for C code in the same program, whose pointer is that of the `Arc`.
    pub fn from_rust(buffer: Buffer) -> Arc<Self> {
        Arc::new(Self(buffer))
    }

    pub(crate) fn part(&self, offset: usize, size: usize) -> Result<Buffer> {
        let overflow = || {
            Error::new(ErrorKind::OutOfBounds, format!("offset {offset} and size {size} overflow"))
        };
        self.0.slice(offset..offset.checked_add(size).ok_or_else(overflow)?)
    }
}

/// Where memory lives, and so who can reach it.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_memory_kind_t {
    /// On the device. The host reaches it by copies.
    HAL_MEMORY_DEVICE = 0,
    /// On the host, where the device copies to and from it directly.
    HAL_MEMORY_PINNED = 1,
    /// Used by both the host and kernels.
    HAL_MEMORY_MANAGED = 2,
    /// The program's own host memory, made known to the driver. It cannot be allocated.
    HAL_MEMORY_REGISTERED = 3,
    /// The program's own host memory, unknown to the driver. It cannot be allocated.
    HAL_MEMORY_PAGEABLE = 4,
}

meanings!(hal_memory_kind_t => MemoryKind {
    HAL_MEMORY_DEVICE => MemoryKind::Device,
    HAL_MEMORY_PINNED => MemoryKind::Pinned,
    HAL_MEMORY_MANAGED => MemoryKind::Managed,
    HAL_MEMORY_REGISTERED => MemoryKind::Registered,
    HAL_MEMORY_PAGEABLE => MemoryKind::Pageable,
});

/// The size of the pages behind an allocation. Any but the first bypasses the pool.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_pages_t {
    /// Whatever the backend finds best.
    HAL_PAGES_ANY = 0,
    /// Huge pages if there are any, and otherwise normal ones.
    HAL_PAGES_HUGE_FIRST = 1,
    /// Huge pages or an error.
    HAL_PAGES_HUGE_ONLY = 2,
    /// Never huge pages.
    HAL_PAGES_NORMAL_ONLY = 3,
}

meanings!(hal_pages_t => PagePolicy {
    HAL_PAGES_ANY => PagePolicy::Any,
    HAL_PAGES_HUGE_FIRST => PagePolicy::HugeFirst,
    HAL_PAGES_HUGE_ONLY => PagePolicy::HugeOnly,
    HAL_PAGES_NORMAL_ONLY => PagePolicy::NormalOnly,
});

/// A hint for devices that have heaps of different speeds. Any but the first bypasses the pool.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_bandwidth_t {
    /// Whatever the backend finds best.
    HAL_BANDWIDTH_ANY = 0,
    /// The fast memory.
    HAL_BANDWIDTH_HIGH = 1,
    /// The slow memory.
    HAL_BANDWIDTH_LOW = 2,
}

meanings!(hal_bandwidth_t => Bandwidth {
    HAL_BANDWIDTH_ANY => Bandwidth::Any,
    HAL_BANDWIDTH_HIGH => Bandwidth::High,
    HAL_BANDWIDTH_LOW => Bandwidth::Low,
});

/// How to allocate a buffer.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_alloc_options_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The name in errors, or NULL.
    pub label: *const c_char,
    /// An alignment beyond the device's, as a power of two up to 2 MiB, or 0.
    pub alignment: usize,
    /// Device, pinned or managed memory.
    pub kind: MaybeUninit<hal_memory_kind_t>,
    /// The size of pages.
    pub pages: MaybeUninit<hal_pages_t>,
    /// The speed of memory.
    pub bandwidth: MaybeUninit<hal_bandwidth_t>,
    /// No flags exist yet, so this is 0.
    pub flags: u32,
}

// SAFETY: it has only numbers and a raw pointer.
unsafe impl Options for hal_alloc_options_t {}

/// # Safety
/// The options are null or start with their size, and the label is null or a string.
unsafe fn alloc_options(options: *const hal_alloc_options_t) -> Result<AllocOptions> {
    // SAFETY: the caller's promise.
    unsafe {
        let given = read_options(options)?;
        check_flags(given.flags, 0)?;
        let mut options = AllocOptions::new()
            .kind(decode(given.kind)?)
            .pages(decode(given.pages)?)
            .bandwidth(decode(given.bandwidth)?);
        options.label = optional_text(given.label, "label")?.map(Into::into);
        options.align = Some(given.alignment).filter(|alignment| *alignment != 0);
        Ok(options)
    }
}

/// What a buffer is.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_buffer_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The size of the view in bytes.
    pub size: usize,
    /// Where the host reaches the first byte, or NULL if it cannot. Use it only while no queued
    /// work conflicts, which `hal_buffer_map` makes sure of.
    pub host_pointer: *mut c_void,
    /// Where kernels reach the first byte, or 0 on a device whose memory has no addresses. Use it
    /// only in `hal_stream_enqueue_native`.
    pub device_address: u64,
    /// The kind of memory.
    pub kind: hal_memory_kind_t,
    /// Whether writing through this view is refused.
    pub is_read_only: bool,
    /// Whether nothing but this reference holds any of the allocation, so that an operator may reuse
    /// it for its output. Queued work does not count.
    pub is_unique: bool,
}

/// Allocates `size` bytes. It queues nothing, and may reuse memory that the stream's earlier work
/// is still using. Any stream can use the buffer. `options` may be NULL, for device memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_alloc(
    stream: Option<&hal_stream_t>,
    size: usize,
    options: *const hal_alloc_options_t,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(buffer, || {
        // SAFETY: the options are null or valid.
        need!(stream).0.alloc_with(size, &unsafe { alloc_options(options) }?).map(hal_buffer_t)
    })
}

/// As `hal_stream_alloc`, for no stream in particular. It reuses only memory whose work has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_alloc(
    device: Option<&hal_device_t>,
    size: usize,
    options: *const hal_alloc_options_t,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(buffer, || {
        // SAFETY: the options are null or valid.
        need!(device).0.alloc_with(size, &unsafe { alloc_options(options) }?).map(hal_buffer_t)
    })
}

/// Allocates an operator's scratch memory, from a pool of its own that leaves no gaps between
/// long-lived buffers. Release it as soon as the operator's work is queued.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_alloc_workspace(
    stream: Option<&hal_stream_t>,
    size: usize,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(buffer, || need!(stream).0.workspace().alloc(size).map(hal_buffer_t))
}

/// Adds a reference to a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_buffer_retain(buffer: *const hal_buffer_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(buffer) }
}

/// Gives up a reference to a buffer. It never waits, and is safe while work still uses the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_buffer_release(buffer: *mut hal_buffer_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(buffer) }
}

/// Makes a view of `size` bytes from `offset` on, which may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn hal_buffer_slice(
    buffer: Option<&hal_buffer_t>,
    offset: usize,
    size: usize,
    view: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(view, || need!(buffer).part(offset, size).map(hal_buffer_t))
}

/// Makes a view through which nothing can be written, nor through the views made from it.
#[unsafe(no_mangle)]
pub extern "C" fn hal_buffer_as_read_only(
    buffer: Option<&hal_buffer_t>,
    view: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(view, || Ok(hal_buffer_t(need!(buffer).0.read_only())))
}

/// Describes the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_buffer_get_info(
    buffer: *const hal_buffer_t,
    info: *mut hal_buffer_info_t,
) -> hal_status_t {
    // SAFETY: it is null or a live handle.
    let (buffer, is_unshared) =
        unsafe { (buffer.as_ref(), !buffer.is_null() && boundary::has_one_reference(buffer)) };
    let body = || {
        let buffer = &need!(buffer).0;
        let (host_pointer, device_address) = addresses(buffer);
        Ok(hal_buffer_info_t {
            struct_size: 0,
            size: buffer.size(),
            host_pointer,
            device_address,
            kind: encode(buffer.kind())?,
            is_read_only: buffer.is_read_only(),
            is_unique: is_unshared && buffer.is_unique(),
        })
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}

/// The real addresses of the first byte. `Buffer::address` would make one up for opaque memory.
fn addresses(buffer: &Buffer) -> (*mut c_void, u64) {
    let Some((segment, offset)) = buffer.segment() else { return (std::ptr::null_mut(), 0) };
    let host = segment.host_ptr().map(|start| start.as_ptr().wrapping_add(offset).cast());
    (host.unwrap_or_default(), segment.device_address().map_or(0, |start| start + offset as u64))
}

/// A new handle to the buffer's device.
#[unsafe(no_mangle)]
pub extern "C" fn hal_buffer_get_device(
    buffer: Option<&hal_buffer_t>,
    device: Option<&mut *mut hal_device_t>,
) -> hal_status_t {
    create(device, || Ok(hal_device_t::new(need!(buffer).0.device().clone())))
}

/// Whether two buffers have a byte in common.
#[unsafe(no_mangle)]
pub extern "C" fn hal_buffer_overlaps(
    buffer: Option<&hal_buffer_t>,
    other: Option<&hal_buffer_t>,
    overlaps: Option<&mut bool>,
) -> hal_status_t {
    answer(overlaps, || Ok(need!(buffer).0.overlaps(&need!(other).0)))
}
