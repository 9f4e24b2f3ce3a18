//! 2-D copies and batches.

use anyhow::Result;
use hal_core::{Buffer, ErrorKind, MemoryKind, Rows};

use crate::case::cases;
use crate::support::{Arena, Context, KINDS, expect_eq, expect_error};

cases! { "shape";
    rows_on_the_device: Pitch;
    rows_between_all_kinds: Pitch, HostMemory;
    rows_within_one_buffer: Pitch, Overlap;
    rows_that_end_with_their_buffer: Pitch;
    many_rows: Pitch;
    rows_keep_stream_order: Pitch, InOrder;
    batches_of_any_length: Batch;
    batch_in_mixed_directions: Batch, HostMemory;
    batch_with_dependent_entries: Batch, InOrder;
    batch_with_a_bad_entry: Batch;
}

/// A 2-D copy in bytes. Each side is an offset and a pitch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) src: (usize, usize),
    pub(super) dst: (usize, usize),
}

pub(super) const fn shape(
    width: usize,
    height: usize,
    src: (usize, usize),
    dst: (usize, usize),
) -> Shape {
    Shape { width, height, src, dst }
}

const SHAPES: [Shape; 8] = [
    shape(64, 5, (0, 128), (0, 256)),
    shape(256, 3, (256, 512), (512, 256)),
    shape(5, 7, (64, 64), (128, 192)),
    shape(12, 9, (4, 20), (8, 12)),
    shape(3, 11, (1, 3), (2, 7)),
    shape(1, 40, (5, 9), (3, 2)),
    shape(100, 1, (0, 1000), (7, 500)),
    shape(0, 4, (0, 8), (0, 8)),
];

impl Shape {
    pub(super) fn rows(self) -> Rows {
        Rows::new(self.width, self.height).src_pitch(self.src.1).dst_pitch(self.dst.1)
    }

    pub(super) fn views(self, src: &Arena, dst: &Arena) -> Result<(Buffer, Buffer)> {
        Ok((src.all()?.slice(self.src.0..)?, dst.all()?.slice(self.dst.0..)?))
    }

    /// `source` is the whole of the source's arena.
    pub(super) fn expect(self, source: &[u8], dst: &mut Arena) {
        for row in 0..self.height {
            dst.expect(
                self.dst.0 + row * self.dst.1,
                &source[self.src.0 + row * self.src.1..][..self.width],
            );
        }
    }

    pub(super) fn check(self, cx: &Context, src: &Arena, dst: &mut Arena) -> Result<()> {
        let (from, to) = self.views(src, dst)?;
        cx.device.copy_2d(&from, &to, self.rows())?;
        self.expect(src.bytes(0, src.size()), dst);
        dst.check(format_args!("{self:?} from {:?} to {:?}", from.kind(), to.kind()))
    }
}

fn rows_between(cx: &Context, from: MemoryKind, to: MemoryKind) -> Result<()> {
    let (src, mut dst) =
        (Arena::of_kind(&cx.device, from, 2048)?, Arena::of_kind(&cx.device, to, 2048)?);
    SHAPES.into_iter().try_for_each(|shape| shape.check(cx, &src, &mut dst))
}

fn rows_on_the_device(cx: &Context) -> Result<()> {
    rows_between(cx, MemoryKind::Device, MemoryKind::Device)
}

fn rows_between_all_kinds(cx: &Context) -> Result<()> {
    KINDS
        .into_iter()
        .try_for_each(|from| KINDS.into_iter().try_for_each(|to| rows_between(cx, from, to)))
}

fn rows_within_one_buffer(cx: &Context) -> Result<()> {
    let mut arena = Arena::new(&cx.device, 4096)?;
    let (apart, interleaved) =
        (shape(64, 4, (0, 128), (2048, 192)), shape(64, 8, (0, 128), (64, 128)));
    for shape in [apart, interleaved, shape(30, 10, (0, 40), (45, 33))] {
        let (from, to) = shape.views(&arena, &arena)?;
        cx.device.stream()?.copy_2d(&from, &to, shape.rows())?;
        shape.expect(&arena.model(0, arena.size()), &mut arena);
        arena.check(format_args!("{shape:?}"))?;
    }
    Ok(())
}

/// Some drivers want a whole pitch after the last row, which the allocation does not have.
fn rows_that_end_with_their_buffer(cx: &Context) -> Result<()> {
    let device = cx.unpooled()?;
    let (pitch, size) = (8192, 2 * 8192 + 1024);
    for (from, to) in [(KINDS[0], KINDS[0]), (KINDS[0], KINDS[1]), (KINDS[1], KINDS[0])] {
        let (src, mut dst) =
            (Arena::of_kind(&device, from, size)?, Arena::of_kind(&device, to, size)?);
        let shape = shape(64, 3, (960, pitch), (960, pitch));
        let (source, destination) = shape.views(&src, &dst)?;
        device.copy_2d(&source, &destination, shape.rows())?;
        shape.expect(&src.model(0, size), &mut dst);
        dst.check(format_args!("{shape:?} from {from:?} to {to:?}"))?;
    }
    Ok(())
}

fn many_rows(cx: &Context) -> Result<()> {
    let height = cx.scaled(3000, 100);
    let (src, mut dst) =
        (Arena::new(&cx.device, 64 * height)?, Arena::new(&cx.device, 128 * height)?);
    shape(20, height, (0, 64), (64, 128)).check(cx, &src, &mut dst)
}

fn rows_keep_stream_order(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    for shape in [SHAPES[0], SHAPES[4]] {
        let (src, mut dst) =
            (Arena::new(&cx.device, 2048)?, Arena::of_kind(&cx.device, MemoryKind::Pinned, 2048)?);
        let (from, to) = shape.views(&src, &dst)?;
        cx.stall(&stream)?;
        stream.fill(&src.all()?, 1u8)?;
        stream.copy_2d(&from, &to, shape.rows())?;
        stream.fill(&src.all()?, 2u8)?;
        shape.expect(&[1; 2048], &mut dst);
        dst.check("rows copied between two fills")?;
    }
    Ok(())
}

/// One copy of a batch: the index of an arena and an offset for each side, and a length.
type Entry = ((usize, usize), (usize, usize), usize);

pub(super) fn check_batch(cx: &Context, arenas: &mut [Arena], entries: &[Entry]) -> Result<()> {
    let mut views: Vec<(Buffer, Buffer)> = Vec::new();
    for &((src, from), (dst, to), len) in entries {
        views.push((arenas[src].view(from, len)?, arenas[dst].view(to, len)?));
        let data = arenas[src].model::<u8>(from, len);
        arenas[dst].expect(to, &data);
    }
    let pairs: Vec<_> = views.iter().map(|(src, dst)| (src, dst)).collect();
    cx.device.copy_batch(&pairs)?;
    arenas.iter().try_for_each(|arena| arena.check(format_args!("a batch of {}", entries.len())))
}

fn arenas_of_each_kind(cx: &Context, size: usize) -> Result<Vec<Arena>> {
    KINDS.into_iter().map(|kind| Arena::of_kind(&cx.device, kind, size)).collect()
}

fn batches_of_any_length(cx: &Context) -> Result<()> {
    for (src, dst) in [(1, 0), (0, 1), (0, 0)] {
        for count in [0, 1, 64, 65, cx.scaled(1100, 70)] {
            let entry = |i| ((src, 64 * i), (dst, 64 * (2 * count - 1 - i)), 1 + i % 64);
            let entries: Vec<_> = (0..count).map(entry).collect();
            check_batch(cx, &mut arenas_of_each_kind(cx, 128 * count)?, &entries)?;
        }
    }
    Ok(())
}

fn batch_in_mixed_directions(cx: &Context) -> Result<()> {
    let entry =
        |i: usize| ((i % 3, 128 * i + i % 2), (i / 3 % 3, 4096 + 128 * i + i % 5), i * 4 % 100);
    check_batch(cx, &mut arenas_of_each_kind(cx, 8192)?, &(0..27).map(entry).collect::<Vec<_>>())
}

fn batch_with_dependent_entries(cx: &Context) -> Result<()> {
    let chain = (0..10).map(|i| ((0, 64 * i), (0, 64 * (i + 1)), 64));
    let rewrites = [((1, 0), (0, 1024), 128), ((1, 256), (0, 1088), 128), ((0, 1024), (1, 0), 192)];
    check_batch(cx, &mut arenas_of_each_kind(cx, 2048)?, &chain.chain(rewrites).collect::<Vec<_>>())
}

fn batch_with_a_bad_entry(cx: &Context) -> Result<()> {
    let (src, dst) =
        (Arena::of_kind(&cx.device, MemoryKind::Pinned, 64)?, Arena::new(&cx.device, 6400)?);
    let (source, short) = (src.all::<u8>()?, dst.view(0, 63)?);
    let slots = (0..100).map(|slot| dst.view(64 * slot, 64)).collect::<Result<Vec<_>>>()?;
    let entries: Vec<_> = slots.iter().chain([&short]).map(|slot| (&source, slot)).collect();
    let error =
        expect_error("a short last entry", ErrorKind::OutOfBounds, cx.device.copy_batch(&entries))?;
    expect_eq("the entry's index", Some(100), error.index())?;
    dst.check("the destination of a refused batch")
}
