//! Copies and fills.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use hal_runtime::{Buffer, Result, Rows, Side, StreamHandle};

use crate::boundary::{Options, array, array_mut, call, convert_all, decode, null, read_options};
use crate::buffer::hal_buffer_t;
use crate::device::hal_device_t;
use crate::status::hal_status_t;
use crate::stream::hal_stream_t;

/// The shape of a 2-D copy, in bytes.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_rows_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The bytes that are copied of each row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// Where the source's first row starts.
    pub src_offset: usize,
    /// The bytes from one source row's start to the next, or 0 for the width.
    pub src_pitch: usize,
    /// Where the destination's first row starts.
    pub dst_offset: usize,
    /// The bytes from one destination row's start to the next, or 0 for the width.
    pub dst_pitch: usize,
}

// SAFETY: it has only numbers.
unsafe impl Options for hal_rows_t {}

/// One copy of a batch.
#[repr(C)]
pub struct hal_copy_t<'a> {
    /// The source.
    pub src: Option<&'a hal_buffer_t>,
    /// Where the bytes start in the source.
    pub src_offset: usize,
    /// The destination.
    pub dst: Option<&'a hal_buffer_t>,
    /// Where they go in the destination.
    pub dst_offset: usize,
    /// The number of bytes.
    pub size: usize,
}

impl hal_copy_t<'_> {
    fn views(&self) -> Result<(Buffer, Buffer)> {
        let Self { src, src_offset, dst, dst_offset, size } = *self;
        Ok((need!(src).part(src_offset, size)?, need!(dst).part(dst_offset, size)?))
    }
}

/// Where managed memory should be.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum hal_side_t {
    /// With the host.
    HAL_SIDE_HOST = 0,
    /// With the device.
    HAL_SIDE_DEVICE = 1,
}

meanings!(hal_side_t => Side {
    HAL_SIDE_HOST => Side::Host,
    HAL_SIDE_DEVICE => Side::Device,
});

/// # Safety
/// `src` is null or has `size` bytes.
unsafe fn write(
    stream: &StreamHandle,
    src: *const c_void,
    dst: Option<&hal_buffer_t>,
    offset: usize,
    size: usize,
) -> Result<()> {
    let dst = need!(dst).part(offset, size)?;
    // SAFETY: the caller's promise.
    stream.write(unsafe { array(src.cast(), size, "src") }?, &dst)
}

/// # Safety
/// `dst` is null or has `size` bytes.
unsafe fn read(
    stream: &StreamHandle,
    src: Option<&hal_buffer_t>,
    offset: usize,
    dst: *mut c_void,
    size: usize,
) -> Result<()> {
    let src = need!(src).part(offset, size)?;
    // SAFETY: the caller's promise.
    stream.read(&src, unsafe { array_mut(dst.cast(), size, "dst") }?)
}

/// Queues a copy of `size` bytes from the host. `src` is free again on return, which beyond 4 MiB
/// may mean waiting for the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_write(
    stream: Option<&hal_stream_t>,
    src: *const c_void,
    dst: Option<&hal_buffer_t>,
    dst_offset: usize,
    size: usize,
) -> hal_status_t {
    // SAFETY: `src` is null or has `size` bytes.
    call(|| unsafe { write(&need!(stream).0, src, dst, dst_offset, size) })
}

/// Waits for the stream, and copies `size` bytes to the host. To read without waiting, copy to a
/// pinned buffer, and map that later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_read(
    stream: Option<&hal_stream_t>,
    src: Option<&hal_buffer_t>,
    src_offset: usize,
    dst: *mut c_void,
    size: usize,
) -> hal_status_t {
    // SAFETY: `dst` is null or has `size` bytes.
    call(|| unsafe { read(&need!(stream).0, src, src_offset, dst, size) })
}

/// Queues a copy between two buffers. Each may be any kind of memory, of any device and backend. If
/// they overlap, the destination gets the source's old contents.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_copy(
    stream: Option<&hal_stream_t>,
    src: Option<&hal_buffer_t>,
    src_offset: usize,
    dst: Option<&hal_buffer_t>,
    dst_offset: usize,
    size: usize,
) -> hal_status_t {
    call(|| {
        let (src, dst) = hal_copy_t { src, src_offset, dst, dst_offset, size }.views()?;
        need!(stream).0.copy(&src, &dst)
    })
}

/// Queues a copy of rows. The gaps between the destination's rows keep their contents.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_copy_2d(
    stream: Option<&hal_stream_t>,
    src: Option<&hal_buffer_t>,
    dst: Option<&hal_buffer_t>,
    rows: *const hal_rows_t,
) -> hal_status_t {
    call(|| {
        // SAFETY: `rows` starts with its size.
        let given = if rows.is_null() { Err(null("rows")) } else { unsafe { read_options(rows) } }?;
        let pitch = |pitch| if pitch == 0 { given.width } else { pitch };
        let rows = Rows::new(given.width, given.height)
            .src_pitch(pitch(given.src_pitch))
            .dst_pitch(pitch(given.dst_pitch));
        let (src, dst) =
            (need!(src).0.slice(given.src_offset..)?, need!(dst).0.slice(given.dst_offset..)?);
        need!(stream).0.copy_2d(&src, &dst, rows)
    })
}

/// Queues `count` copies, with the result of making them in turn. If an entry is bad, nothing is
/// copied, and `hal_last_error_info` has its index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_copy_batch(
    stream: Option<&hal_stream_t>,
    copies: *const hal_copy_t,
    count: usize,
) -> hal_status_t {
    call(|| {
        // SAFETY: the array has `count` entries.
        let views = convert_all(unsafe { array(copies, count, "copies") }?, hal_copy_t::views)?;
        let entries: Vec<_> = views.iter().map(|(src, dst)| (src, dst)).collect();
        need!(stream).0.copy_batch(&entries)
    })
}

/// Queues a fill of `size` bytes with a pattern of any length. The last repetition may be cut short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_fill(
    stream: Option<&hal_stream_t>,
    dst: Option<&hal_buffer_t>,
    offset: usize,
    size: usize,
    pattern: *const c_void,
    pattern_size: usize,
) -> hal_status_t {
    call(|| {
        // SAFETY: the pattern is null or has that size.
        let pattern = unsafe { array(pattern.cast(), pattern_size, "pattern") }?;
        need!(stream).0.fill_bytes(&need!(dst).part(offset, size)?, pattern)
    })
}

/// Moves managed memory to where it will be used next. It changes no result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_prefetch(
    stream: Option<&hal_stream_t>,
    buffer: Option<&hal_buffer_t>,
    to: MaybeUninit<hal_side_t>,
) -> hal_status_t {
    // SAFETY: C passes a number.
    call(|| need!(stream).0.prefetch(&need!(buffer).0, unsafe { decode(to) }?))
}

/// The blocking form of `hal_stream_write`. It follows earlier work on those bytes, and no other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_write(
    device: Option<&hal_device_t>,
    src: *const c_void,
    dst: Option<&hal_buffer_t>,
    dst_offset: usize,
    size: usize,
) -> hal_status_t {
    // SAFETY: `src` is null or has `size` bytes.
    call(|| need!(device).0.blocking(|stream| unsafe { write(stream, src, dst, dst_offset, size) }))
}

/// As `hal_stream_read`, behind only the work that writes those bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_read(
    device: Option<&hal_device_t>,
    src: Option<&hal_buffer_t>,
    src_offset: usize,
    dst: *mut c_void,
    size: usize,
) -> hal_status_t {
    // SAFETY: `dst` is null or has `size` bytes.
    call(|| need!(device).0.blocking(|stream| unsafe { read(stream, src, src_offset, dst, size) }))
}

/// The blocking form of `hal_stream_copy`.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_copy(
    device: Option<&hal_device_t>,
    src: Option<&hal_buffer_t>,
    src_offset: usize,
    dst: Option<&hal_buffer_t>,
    dst_offset: usize,
    size: usize,
) -> hal_status_t {
    call(|| {
        let (src, dst) = hal_copy_t { src, src_offset, dst, dst_offset, size }.views()?;
        need!(device).0.copy(&src, &dst)
    })
}
