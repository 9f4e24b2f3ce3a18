//! Plain copies and fills.

use anyhow::Result;
use hal_core::{Buffer, MemoryKind, STAGING_LIMIT};

use crate::case::cases;
use crate::support::{Arena, Context, KINDS, expect_eq, expect_same, noise};

cases! { "copy";
    empty_transfers: Copy;
    few_bytes_at_odd_offsets: Copy;
    uploads: Copy;
    downloads: Copy;
    on_the_device: Copy;
    within_one_buffer: Copy;
    between_all_kinds: Copy, HostMemory;
    large_transfers: Copy;
    blocking_forms: Copy;
    special_floats_keep_their_bits: Copy;
    odd_sized_elements: Copy, Fill;
    overlapping: Overlap;
    overlapping_and_large: Overlap;
    slice_reused_at_once: Staging;
    downloads_to_one_place_keep_their_order: Copy, HostMemory;
    fill_patterns: Fill;
    fill_values: Fill;
    fill_large: Fill;
    fill_host_memory: Fill, HostMemory;
}

/// Around the word, cache-line and page sizes that drivers care about.
const OFFSETS: [usize; 7] = [0, 1, 2, 3, 4, 63, 64];
const LENGTHS: [usize; 9] = [1, 2, 3, 4, 7, 63, 64, 257, 4099];
const SLOT: usize = 4352;
const ALL_SLOTS: usize = OFFSETS.len() * LENGTHS.len() * SLOT;

/// Every offset with every length, each in a slot of its own.
fn pieces() -> impl Iterator<Item = (usize, usize)> {
    let pairs = OFFSETS.into_iter().flat_map(|offset| LENGTHS.map(|len| (offset, len)));
    pairs.enumerate().map(|(slot, (offset, len))| (slot * SLOT + offset, len))
}

/// Buffers and transfers of no bytes have gone wrong in cudarc.
fn empty_transfers(cx: &Context) -> Result<()> {
    let (stream, arena) = (cx.device.stream()?, Arena::new(&cx.device, 16)?);
    let live = cx.device.memory_stats(MemoryKind::Device).live;
    let empty = stream.upload::<u8>(&[])?;
    expect_eq("live bytes", live, cx.device.memory_stats(MemoryKind::Device).live)?;
    for view in [empty.clone(), arena.view(5, 0)?, arena.view(16, 0)?] {
        stream.write(&[], &view)?;
        stream.fill(&view, 7)?;
        stream.copy(&empty, &view)?;
        expect_same("an empty download", &[], &stream.download(&view)?)?;
    }
    arena.check("after empty transfers")
}

/// Transfers smaller than a word, off word boundaries, have gone wrong in CubeCL.
fn few_bytes_at_odd_offsets(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    let (mut first, mut second) = (Arena::new(&cx.device, 32)?, Arena::new(&cx.device, 32)?);
    for len in [1, 2, 3, 25] {
        for (from, to) in (0..16).map(|both| (both / 4, both % 4)) {
            let (data, what) = (noise::<u8>(len), format!("{len} bytes from {from} to {to}"));
            stream.write(&data, &first.view(from, len)?)?;
            stream.copy::<u8>(&first.view(from, len)?, &second.view(to, len)?)?;
            expect_same(&what, &data, &stream.download(&second.view(to, len)?)?)?;
            first.expect(from, &data);
            second.expect(to, &data);
            first.check(&what).and(second.check(&what))?;
        }
    }
    Ok(())
}

fn uploads(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, ALL_SLOTS)?);
    for (offset, len) in pieces() {
        let data = noise::<u8>(len);
        stream.write(&data, &arena.view(offset, len)?)?;
        arena.expect(offset, &data);
    }
    arena.check("uploads")
}

fn downloads(cx: &Context) -> Result<()> {
    let (stream, arena) = (cx.device.stream()?, Arena::new(&cx.device, ALL_SLOTS)?);
    for (offset, len) in pieces() {
        let mut found = noise::<u8>(len + 130);
        let mut expected = found.clone();
        expected[65..][..len].copy_from_slice(&arena.model(offset, len));
        stream.read(&arena.view(offset, len)?, &mut found[65..][..len])?;
        expect_same(format_args!("{len} bytes from {offset}, between guards"), &expected, &found)?;
    }
    arena.check("the source")
}

/// Copies every piece, from offsets that agree with the destination's and from ones that do not.
fn copy_pieces(cx: &Context, src: &Arena, dst: &mut Arena) -> Result<()> {
    let (stream, size) = (cx.device.stream()?, dst.size());
    for shift in [0, 5] {
        for (offset, len) in pieces().filter(|(offset, _)| offset + SLOT <= size) {
            stream.copy::<u8>(&src.view(offset + shift, len)?, &dst.view(offset, len)?)?;
            dst.expect(offset, &src.model::<u8>(offset + shift, len));
        }
        let kinds = (src.all::<u8>()?, dst.all::<u8>()?);
        dst.check(format_args!("copies from {:?} to {:?}, shifted by {shift}", kinds.0, kinds.1))?;
    }
    src.check("the source")
}

fn on_the_device(cx: &Context) -> Result<()> {
    let src = Arena::new(&cx.device, ALL_SLOTS + SLOT)?;
    copy_pieces(cx, &src, &mut Arena::new(&cx.device, src.size())?)
}

fn within_one_buffer(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 4096)?);
    for (from, to, len) in
        [(0, 2048, 2048), (1024, 0, 1024), (1, 2, 1), (7, 10, 3), (3001, 130, 999)]
    {
        stream.copy::<u8>(&arena.view(from, len)?, &arena.view(to, len)?)?;
        arena.expect(to, &arena.model::<u8>(from, len));
        arena.check(format_args!("{len} bytes from {from} to {to}"))?;
    }
    Ok(())
}

fn between_all_kinds(cx: &Context) -> Result<()> {
    let size = (2 * LENGTHS.len() + 1) * SLOT;
    for from in KINDS {
        let src = Arena::of_kind(&cx.device, from, size)?;
        for to in KINDS {
            copy_pieces(cx, &src, &mut Arena::of_kind(&cx.device, to, size)?)?;
        }
    }
    Ok(())
}

fn large_transfers(cx: &Context) -> Result<()> {
    let (stream, len) = (cx.device.stream()?, cx.scaled(3 * STAGING_LIMIT, STAGING_LIMIT) + 13);
    let (mut first, mut second) =
        (Arena::new(&cx.device, len + 3)?, Arena::new(&cx.device, len + 3)?);
    for (from, to) in [(0, 0), (3, 1)] {
        let data = noise::<u8>(len);
        stream.write(&data, &first.view(from, len)?)?;
        stream.copy::<u8>(&first.view(from, len)?, &second.view(to, len)?)?;
        expect_same("the download", &data, &stream.download(&second.view(to, len)?)?)?;
        first.expect(from, &data);
        second.expect(to, &data);
    }
    first.check("the upload").and(second.check("the copy"))
}

fn blocking_forms(cx: &Context) -> Result<()> {
    let (device, data) = (&cx.device, noise::<u8>(1001));
    let (stream, middle) = (device.stream()?, device.alloc(data.len())?);
    let mut pinned = Arena::of_kind(device, MemoryKind::Pinned, 1024)?;
    cx.stall(&stream)?;
    stream.write(&data, &middle)?;
    device.copy(&middle, &pinned.view(3, data.len())?)?;
    pinned.expect(3, &data);
    pinned.check("a blocking copy behind a busy stream's write")?;
    expect_same("a blocking download", &data, &device.download(&middle)?)
}

/// In Burn, NaN, infinities and subnormals have differed between backends.
fn special_floats_keep_their_bits(cx: &Context) -> Result<()> {
    let signalling = f32::from_bits(0x7f80_0001);
    let data = [f32::NAN, signalling, f32::INFINITY, f32::NEG_INFINITY, -0.0, f32::from_bits(1)];
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 128)?);
    stream.copy(&stream.upload(&data)?, &arena.view(0, data.len())?)?;
    arena.expect(0, &data);
    for (index, value) in data.into_iter().enumerate() {
        stream.fill(&arena.view(32 + 16 * index, 4)?, value)?;
        arena.expect(32 + 16 * index, &[value; 4]);
    }
    arena.check("special floats")
}

fn odd_sized_elements(cx: &Context) -> Result<()> {
    type Quantised = [u8; 18];
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 18 * 100)?);
    let (blocks, all): (Vec<Quantised>, Buffer<Quantised>) = (noise(7), arena.all()?);
    stream.write(&blocks, &all.slice(1..8)?)?;
    stream.fill(&all.slice(11..98)?, blocks[0])?;
    arena.expect(18, &blocks);
    arena.expect(18 * 11, &[blocks[0]; 87]);
    arena.check("elements of 18 bytes")
}

fn slide(cx: &Context, arena: &mut Arena, from: usize, to: usize, len: usize) -> Result<()> {
    cx.device.copy::<u8>(&arena.view(from, len)?, &arena.view(to, len)?)?;
    arena.expect(to, &arena.model::<u8>(from, len));
    arena.check(format_args!("{len} bytes from {from} to {to}"))
}

fn overlapping(cx: &Context) -> Result<()> {
    for kind in KINDS {
        let mut arena = Arena::of_kind(&cx.device, kind, 9000)?;
        for (from, to) in [(0, 1), (1, 0), (0, 64), (4096, 0), (3, 4098), (5, 5)] {
            slide(cx, &mut arena, from, to, 4099)?;
        }
    }
    Ok(())
}

fn overlapping_and_large(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let len = (17 << 20) + 1;
    let mut arena = Arena::new(&cx.device, len + 4096)?;
    slide(cx, &mut arena, 0, 4096, len)?;
    slide(cx, &mut arena, 64, 0, len)
}

/// In llama.cpp, an upload's source has changed while the upload was queued.
fn slice_reused_at_once(cx: &Context) -> Result<()> {
    for len in [4, 70_000, STAGING_LIMIT + 64] {
        let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, len)?);
        let mut data = noise::<u8>(len);
        arena.expect(0, &data);
        cx.stall(&stream)?;
        stream.write(&data, &arena.all()?)?;
        data.fill(0);
        std::hint::black_box(&data);
        arena.check(format_args!("{len} bytes, overwritten after the call"))?;
    }
    Ok(())
}

fn downloads_to_one_place_keep_their_order(cx: &Context) -> Result<()> {
    let (stream, len) = (cx.device.stream()?, 1 << 20);
    let (short, long) = (stream.upload(&[1u8; 4])?, stream.upload(&vec![2u8; len])?);
    let mut arena = Arena::of_kind(&cx.device, MemoryKind::Pinned, len)?;
    arena.expect(0, &vec![2u8; len]);
    arena.expect(0, &[1u8; 4]);
    // Several rounds, since a timed flush can part the three.
    for _ in 0..cx.scaled(10, 1) {
        stream.copy(&short, &arena.view(0, 4)?)?;
        stream.copy(&long, &arena.view(0, len)?)?;
        stream.copy(&short, &arena.view(0, 4)?)?;
        arena.check("a short download, a long one over it, and the short one again")?;
    }
    Ok(())
}

fn fill(cx: &Context, arena: &mut Arena, pieces: &[(usize, usize)], period: usize) -> Result<()> {
    let stream = cx.device.stream()?;
    for &(offset, len) in pieces {
        let pattern = noise::<u8>(period);
        stream.fill_bytes::<u8>(&arena.view(offset, len)?, &pattern)?;
        arena.expect(offset, &pattern.repeat(len.div_ceil(period))[..len]);
    }
    arena.check(format_args!("fills with a pattern of {period} bytes"))
}

fn fill_patterns(cx: &Context) -> Result<()> {
    let (mut arena, pieces) = (Arena::new(&cx.device, ALL_SLOTS)?, pieces().collect::<Vec<_>>());
    [1, 2, 3, 4, 8, 16, 100]
        .into_iter()
        .try_for_each(|period| fill(cx, &mut arena, &pieces, period))
}

/// Whole, aligned repetitions, which are the ones that reach a driver's own fill.
fn fill_values(cx: &Context) -> Result<()> {
    let mut arena = Arena::new(&cx.device, 8192)?;
    for size in [1, 2, 4, 8, 16] {
        fill(cx, &mut arena, &[(size, size), (3 * size, 5 * size), (1024, 257 * size)], size)?;
    }
    cx.device.stream()?.fill(&arena.view(4, 2001)?, 0u32)?;
    arena.expect(4, &[0u32; 2001]);
    arena.check("a fill with zeros")
}

fn fill_large(cx: &Context) -> Result<()> {
    let len = cx.scaled(17 << 20, 80 << 10);
    let mut arena = Arena::new(&cx.device, len + 64)?;
    fill(cx, &mut arena, &[(16, len)], 4)?;
    fill(cx, &mut arena, &[(1, len + 2)], 1)?;
    fill(cx, &mut arena, &[(5, len)], 7)
}

fn fill_host_memory(cx: &Context) -> Result<()> {
    for kind in [MemoryKind::Pinned, MemoryKind::Managed] {
        let mut arena = Arena::of_kind(&cx.device, kind, 50_000)?;
        for period in [1, 4, 5] {
            fill(cx, &mut arena, &[(1, 3), (64, 40_000)], period)?;
        }
    }
    Ok(())
}
