//! Transfers to and from the caller's slices, which no queued command may go on borrowing.

use std::ptr::NonNull;

use bytemuck::Pod;

use super::copy::copy_checked;
use super::encoder::Encoder;
use super::parts::write_parts;
use super::route::{Reach, lacks_memory, reach};
use super::synchronize;
use crate::error::{Error, Result};
use crate::memory::allocate::pinned_scratch;
use crate::memory::{Buffer, check_same_size};
use crate::native::{Command, Direction, MemoryKind, Segment, Span, Transfer};
use crate::resource::{StreamHandle, View};
use crate::schedule::Deadline;
use crate::source::Access;

/// The bytes up to which writing a slice stages it and returns. A larger write may block.
pub const STAGING_LIMIT: usize = 4 << 20;

pub(crate) fn write(encoder: &impl Encoder, src: &[u8], dst: &View) -> Result<()> {
    check_same_size(src.len(), dst.size)?;
    encoder.check_use(dst, Access::Write)?;
    write_checked(encoder, src, dst)
}

/// `dst` is writable and has the slice's size.
pub(super) fn write_checked(encoder: &impl Encoder, src: &[u8], dst: &View) -> Result<()> {
    if src.is_empty() {
        return encoder.check();
    }
    let staged = || {
        write_parts(encoder, dst.pieces(STAGING_LIMIT), |index, piece| {
            let bytes = &src[index * STAGING_LIMIT..][..piece.size];
            encoder.stage(bytes, |staged| copy_checked(encoder, staged, piece))
        })
    };
    if src.len() <= STAGING_LIMIT || !can_borrow_for(encoder, dst) {
        return staged();
    }
    // SAFETY: the slice is borrowed for the call, only read, and has the view's size.
    let borrowed = || unsafe { transfer_borrowed(encoder, NonNull::from(src), dst, Access::Write) };
    staged_if_preferred(encoder, staged).unwrap_or_else(borrowed)
}

/// The outcome of `staged`, unless the backend is to get the caller's slice after all.
fn staged_if_preferred(
    encoder: &impl Encoder,
    staged: impl FnOnce() -> Result<()>,
) -> Option<Result<()>> {
    let is_preferred = encoder.device().constraints().prefers_pinned_copies;
    is_preferred.then(staged).filter(|outcome| !lacks_memory(outcome))
}

pub(crate) fn download<T: Pod>(stream: &StreamHandle, src: &Buffer<T>) -> Result<Vec<T>> {
    let zeroed = bytemuck::allocation::try_zeroed_vec(src.len());
    let mut data = zeroed.map_err(|()| Error::out_of_memory(src.size()))?;
    read(stream, &src.view, bytemuck::cast_slice_mut(&mut data)).map(|()| data)
}

/// The caller waits for the result, so this needs a stream and not just any encoder.
pub(crate) fn read(stream: &StreamHandle, src: &View, dst: &mut [u8]) -> Result<()> {
    check_same_size(src.size, dst.len())?;
    src.check_usable(Access::Read)?;
    // From the stream's own callback, the wait is refused before anything is queued.
    if dst.is_empty() || stream.timeline().is_blocked_by_caller() {
        return synchronize::stream(stream, Deadline::Never);
    }
    if !can_borrow_for(stream, src) {
        return read_staged(stream, src, dst);
    }
    let staged = staged_if_preferred(stream, || read_staged(stream, src, dst));
    // SAFETY: the slice is borrowed exclusively for the call, and has the view's size.
    staged.unwrap_or_else(|| unsafe { transfer_borrowed(stream, dst.into(), src, Access::Read) })
}

/// One piece is on its way while the one before it is copied out.
fn read_staged(stream: &StreamHandle, src: &View, dst: &mut [u8]) -> Result<()> {
    let mut arriving = None;
    for (index, piece) in dst.chunks_mut(STAGING_LIMIT).enumerate() {
        let staged = pinned_scratch(stream.device(), piece.len())?.into();
        copy_checked(stream, &src.part(index * STAGING_LIMIT, piece.len()), &staged)?;
        stream.add_event(None)?;
        arriving.replace((staged, piece)).map_or(Ok(()), copy_out)?;
    }
    arriving.map_or(Ok(()), copy_out)
}

fn copy_out((staged, piece): (View, &mut [u8])) -> Result<()> {
    piece.copy_from_slice(&Buffer::<u8>::from_view(staged).read()?);
    Ok(())
}

/// Whether the backend can use a slice directly. That commits the caller to waiting until the copy
/// has ended.
fn can_borrow_for(encoder: &impl Encoder, view: &View) -> bool {
    let constraints = encoder.device().constraints();
    constraints.pageable_copies
        && constraints.copy_alignment == 1
        && reach(encoder.device(), view) == Reach::Local
        && encoder.can_wait()
}

/// Copies from `view` or to it, as `access` says, and waits.
///
/// # Safety
/// `slice` has the view's size and may be used that way during the call, and [`can_borrow_for`]
/// has answered true in this call.
unsafe fn transfer_borrowed(
    encoder: &impl Encoder,
    slice: NonNull<[u8]>,
    view: &View,
    access: Access,
) -> Result<()> {
    let Some(span) = view.span() else { return Ok(()) };
    // SAFETY: the segment is gone when this returns, and the caller lends the bytes until then.
    let segment =
        unsafe { Segment::new(MemoryKind::Pageable, slice.len(), ()).with_host_ptr(slice.cast()) };
    // SAFETY: the span is the whole segment, which outlives the wait below.
    let host = unsafe { Span::new(&segment, 0, slice.len()) };
    let copy = match access {
        Access::Read => Transfer::new(span, host, Direction::DeviceToHost),
        _ => Transfer::new(host, span, Direction::HostToDevice),
    };
    // SAFETY: the view is tracked, the slice stays borrowed, and the encoder can wait.
    unsafe { encoder.command_and_wait(&[view.used(access)], &Command::Copy(copy)) }
}
