//! Copies between any two buffers, reduced to the ones that a backend takes.

use super::encoder::Encoder;
use super::parts::write_parts;
use super::route::{
    Reach, copy_uses, direct_transfer, is_aligned, is_better_staged, lacks_memory, reach,
};
use crate::error::Result;
use crate::memory::allocate::pinned_scratch;
use crate::memory::check_same_size;
use crate::native::{Command, Direction, Span, Transfer};
use crate::resource::{DeviceHandle, View};
use crate::source::Access;
use crate::trace::inserted;

pub(crate) fn copy(encoder: &impl Encoder, src: &View, dst: &View) -> Result<()> {
    check_copy(encoder, src, dst)?;
    copy_checked(encoder, src, dst)
}

/// Finds whatever would refuse a copy, before any part of it is queued.
pub(super) fn check_copy(encoder: &impl Encoder, src: &View, dst: &View) -> Result<()> {
    check_same_size(src.size, dst.size)?;
    encoder.check_use(src, Access::Read)?;
    encoder.check_use(dst, Access::Write)
}

/// The views have one size, and the destination is writable.
pub(crate) fn copy_checked(encoder: &impl Encoder, src: &View, dst: &View) -> Result<()> {
    let device = encoder.device();
    let (Some(from), Some(to), false) = (src.span(), dst.span(), src.is_same(dst)) else {
        return encoder.check();
    };
    if src.overlaps(dst) {
        return copy_overlapping(encoder, src, dst);
    }
    if let Some(copy) = direct_transfer(device, src, dst) {
        if is_better_staged(device, src) != is_better_staged(device, dst)
            && copy.direction != Direction::HostToHost
        {
            let staged = relay(encoder, encoder, device, src, dst);
            if !lacks_memory(&staged) {
                return staged;
            }
        }
        return transfer(encoder, src, dst, copy);
    }
    match (reach(device, src), reach(device, dst)) {
        (Reach::Remote, _) | (_, Reach::Remote) => copy_across_devices(encoder, src, dst),
        (Reach::Local, _) | (_, Reach::Local) => relay(encoder, encoder, device, src, dst),
        _ => {
            let uses = copy_uses(device, src, dst, Direction::HostToHost);
            // SAFETY: the uses cover both spans, and so keep them alive and the task's alone when
            // it runs. They are host memory of one size, and do not overlap.
            unsafe { encoder.host_task("host copy", &uses, move || memcpy(from, to)) }
        }
    }
}

/// `copy` is between these two views, which do not overlap, and the backend can reach both.
fn transfer(encoder: &impl Encoder, src: &View, dst: &View, copy: Transfer) -> Result<()> {
    let uses = copy_uses(encoder.device(), src, dst, copy.direction);
    // SAFETY: the uses cover both spans, and a misaligned copy goes the blocking way.
    unsafe {
        if is_aligned(encoder.device(), &copy) {
            encoder.command(&uses, &Command::Copy(copy))
        } else {
            encoder.blocking_copy(&uses, copy)
        }
    }
}

/// Goes through scratch memory, starting at the end that the destination overwrites first.
fn copy_overlapping(encoder: &impl Encoder, src: &View, dst: &View) -> Result<()> {
    const PIECE: usize = 16 << 20;
    let scratch = encoder.scratch(src.size.min(PIECE))?;
    let copy_piece = |_, piece: &View| {
        let (src, scratch) =
            (src.part(piece.offset - dst.offset, PIECE), scratch.part(0, piece.size));
        inserted(|| copy_checked(encoder, &src, &scratch))?;
        copy_checked(encoder, &scratch, piece)
    };
    if dst.offset < src.offset {
        write_parts(encoder, dst.pieces(PIECE), copy_piece)
    } else {
        write_parts(encoder, dst.pieces(PIECE).rev(), copy_piece)
    }
}

/// At least one of the views is [`Reach::Remote`]. Without a direct link between the devices, a
/// helper on the other device does its side, between two waits that tie it to `encoder`.
fn copy_across_devices<E: Encoder>(encoder: &E, src: &View, dst: &View) -> Result<()> {
    // A helper would take its part before this encoder had a chance to refuse.
    encoder.check()?;
    let device = encoder.device();
    let (from, to) = (reach(device, src), reach(device, dst));
    let peer = match (from, to) {
        (Reach::Local, Reach::Remote) => Some(dst.device()),
        (Reach::Remote, Reach::Local) => Some(src.device()),
        _ => None,
    };
    // A driver's blocking copy need not cross between devices, so a misaligned copy is staged.
    if let (Some(peer), Some(src_span), Some(dst_span)) = (peer, src.span(), dst.span())
        && let copy = Transfer::new(src_span, dst_span, Direction::DeviceToDevice)
        && is_aligned(device, &copy)
        && device.0.native.enable_peer(&**peer.0.native)
    {
        return transfer(encoder, src, dst, copy);
    }

    let encoder_for = |view: &View, reach| match reach {
        Reach::Remote => encoder.peer(view.device(), "copies").map(Some),
        Reach::Local => Ok(Some(encoder.clone())),
        Reach::Host | Reach::Unpinned => Ok(None),
    };
    let sides = [encoder_for(src, from)?, encoder_for(dst, to)?];
    let helpers = || sides.iter().flatten().filter(|side| *side != encoder);
    let start = encoder.tail();
    helpers().try_for_each(|helper| helper.add_wait(&start, None))?;
    let queued = match &sides {
        [Some(reader), Some(writer)] if reader != writer => {
            let needs_pinned = !writer.device().constraints().pageable_copies;
            let pinning = if needs_pinned { writer.device() } else { reader.device() };
            relay(reader, writer, pinning, src, dst)
        }
        _ => helpers().take(1).try_for_each(|helper| copy_checked(helper, src, dst)),
    };
    queued.and(helpers().try_for_each(|helper| encoder.add_wait(&helper.tail(), None)))
}

/// Copies through `pinning`'s pinned memory, so that `reader` fills one piece while `writer`
/// empties another. The ordinary ordering between streams makes it a pipeline.
fn relay<E: Encoder>(
    reader: &E,
    writer: &E,
    pinning: &DeviceHandle,
    src: &View,
    dst: &View,
) -> Result<()> {
    // Few enough pieces that their steps fit in a queue, so the caller is not slowed.
    let piece = src.size.div_ceil(32).next_multiple_of(4 << 20).min(src.size);
    let ring = (0..src.size.div_ceil(piece).min(2))
        .map(|_| pinned_scratch(pinning, piece).map(View::from))
        .collect::<Result<Vec<_>>>()?;
    write_parts(writer, dst.pieces(piece), |index, dst| {
        let staged = ring[index % ring.len()].part(0, dst.size);
        inserted(|| copy_checked(reader, &src.part(index * piece, piece), &staged))?;
        copy_checked(writer, &staged, dst)
    })
}

/// # Safety
/// The spans are alive, have one size and do not overlap, and nothing conflicts with the copy.
unsafe fn memcpy(src: Span, dst: Span) -> Result<()> {
    if let (Some(from), Some(to)) = (src.host_ptr(), dst.host_ptr()) {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(from, to, src.size()) }
    }
    Ok(())
}
