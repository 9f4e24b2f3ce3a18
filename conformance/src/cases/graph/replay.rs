//! What a replay computes.

use anyhow::Result;
use hal_core::{ErrorKind, Grid, MemoryKind, Rows, Side};

use super::{ABSENT, AREA, REPLAYS, launch_over};
use crate::case::cases;
use crate::support::{Arena, Context, Gate, KINDS, expect_error, expect_same, noise, record};

cases! { AREA;
    every_transfer: Replay;
    transfers_between_kinds_of_memory: Replay, HostMemory;
    each_command_sees_the_last: Replay, InOrder;
    shapes_of_launches: Replay, Groups;
    values_of_each_launch: Replay, Values;
    variables_of_a_module: Replay, Variables;
    large_write: Replay, Staging;
    memory_of_another_device: Replay, PeerCopy;
}

fn every_transfer(cx: &Context) -> Result<()> {
    /// Aligned, odd, and overlapping in each direction.
    const COPIES: [(usize, usize, usize); 4] =
        [(0, 512, 256), (3, 801, 77), (1024, 1040, 200), (1301, 1290, 99)];
    const BATCH: [(usize, usize, usize); 3] = [(0, 2560, 64), (2560, 2688, 64), (7, 2817, 5)];
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 4096)?);
    let (written, pattern) = (noise::<u8>(150), noise::<u8>(18));
    let graph = record(&cx.device, |stream| {
        let bytes = |offset, size| arena.view::<u8>(offset, size);
        let pair = |(from, to, size)| anyhow::Ok((bytes(from, size)?, bytes(to, size)?));
        for (src, dst) in COPIES.into_iter().map(pair).collect::<Result<Vec<_>>>()? {
            stream.copy(&src, &dst)?;
        }
        let rows = Rows::new(64, 3).src_pitch(128).dst_pitch(192);
        stream.copy_2d(&bytes(0, 320)?, &bytes(2048, 448)?, rows)?;
        let batch = BATCH.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
        stream.copy_batch(&batch.iter().map(|(src, dst)| (src, dst)).collect::<Vec<_>>())?;
        stream.fill(&arena.view(3072, 32)?, 0x0102_0304u32)?;
        stream.fill_bytes(&bytes(3203, 100)?, &pattern)?;
        // The graph keeps the bytes, and not the slice.
        let mut slice = written.clone();
        stream.write(&slice, &bytes(3585, 150)?)?;
        slice.fill(0);
        Ok(())
    })?;
    for replay in 0..REPLAYS {
        arena.refresh(&stream)?;
        stream.replay(&graph)?;
        let rows = (0..3).map(|row| (128 * row, 2048 + 192 * row, 64));
        for (from, to, size) in COPIES.into_iter().chain(rows).chain(BATCH) {
            arena.expect_copy(from, to, size);
        }
        arena.expect(3072, &[0x0102_0304u32; 32]);
        arena.expect(3203, &pattern.repeat(6)[..100]);
        arena.expect(3585, &written);
        arena.check(format_args!("replay {replay}"))?;
    }
    Ok(())
}

/// The host changes the source between replays, so an upload that was read once would show.
fn transfers_between_kinds_of_memory(cx: &Context) -> Result<()> {
    let (device, stream) = (&cx.device, cx.device.stream()?);
    let source = device.alloc_pinned::<u8>(320)?;
    // The last steps upload what the graph itself has just downloaded.
    let kinds = [KINDS[0], KINDS[2], KINDS[0], KINDS[1], KINDS[0]];
    let arenas = kinds.into_iter().map(|kind| Arena::of_kind(device, kind, 384));
    let mut arenas = arenas.collect::<Result<Vec<_>>>()?;
    let graph = record(device, |stream| {
        let mut last = source.clone();
        for arena in &arenas {
            let next = arena.view(64, 320)?;
            stream.copy(&last, &next)?;
            stream.fill(&arena.view(0, 16)?, 5u32)?;
            if next.kind() == MemoryKind::Managed {
                stream.prefetch(&next, Side::Host)?;
            }
            last = next;
        }
        Ok(())
    })?;
    for replay in 0..REPLAYS {
        let data = noise(320);
        source.copy_from_slice(&data)?;
        stream.replay(&graph)?;
        for (arena, kind) in arenas.iter_mut().zip(kinds) {
            arena.expect(0, &[5u32; 16]);
            arena.expect(64, &data);
            arena.check(format_args!("{kind:?} memory in replay {replay}"))?;
        }
    }
    Ok(())
}

/// Each command overlaps the one before it, and none starts where another does.
fn each_command_sees_the_last(cx: &Context) -> Result<()> {
    let (add_one, scale) = (cx.kernel("add_one")?, cx.kernel("scale")?);
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 1024)?);
    let graph = record(&cx.device, |stream| {
        launch_over(stream, &add_one, &arena.view(0, 64)?)?;
        launch_over(stream, &scale, &arena.view(4, 80)?)?;
        stream.copy::<u32>(&arena.view(64, 64)?, &arena.view(512, 64)?)?;
        stream.fill(&arena.view(128, 16)?, 6u32)?;
        launch_over(stream, &add_one, &arena.view(100, 130)?)?;
        Ok(stream.copy::<u32>(&arena.view(576, 32)?, &arena.view(832, 32)?)?)
    })?;
    for replay in 0..REPLAYS {
        stream.replay(&graph)?;
        arena.expect_added(0, 64, 1);
        arena.expect_words(4, 80, |_, x| x.wrapping_mul(crate::kernels::FACTOR));
        arena.expect_copy(64, 512, 256);
        arena.expect(128, &[6u32; 16]);
        arena.expect_added(100, 130, 1);
        arena.expect_copy(576, 832, 128);
        arena.check(format_args!("replay {replay}"))?;
    }
    Ok(())
}

fn shapes_of_launches(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 2048)?);
    let (words, group_sum) =
        (|offset, len| arena.view::<u32>(offset, len), cx.kernel("group_sum")?);
    let has_shared_memory = group_sum.max_shared_bytes() >= 12;
    let graph = record(&cx.device, |stream| {
        let cube = Grid::items_3d(9, 3, 5).group_size_3d([4, 2, 2]);
        stream.launch(&cx.kernel("coordinates")?, cube, words(1024, 200)?)?;
        let in_place = (words(4, 50)?, words(4, 50)?, ABSENT, 7u32);
        stream.launch(&cx.kernel("combine")?, Grid::items(40), in_place)?;
        if has_shared_memory {
            let groups = Grid::groups(5).group_size(3).shared_bytes(12);
            stream.launch(&group_sum, groups, (words(516, 5)?, words(4, 15)?))?;
        }
        Ok(())
    })?;
    for replay in 0..REPLAYS {
        arena.refresh(&stream)?;
        stream.replay(&graph)?;
        arena.expect_words(1024, 135, |i, _| {
            (i % 9 + ((i / 9 % 3) << 10) + ((i / 27) << 20)) as u32
        });
        arena.expect_words(4, 40, |_, x| x.wrapping_mul(7));
        if has_shared_memory {
            let sum = |[a, b, c]: [u32; 3]| a.wrapping_add(b).wrapping_add(c);
            arena.expect(516, &arena.model(4, 5).into_iter().map(sum).collect::<Vec<_>>());
        }
        arena.check(format_args!("replay {replay}"))?;
    }
    Ok(())
}

fn values_of_each_launch(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("echo_values")?, cx.device.stream()?);
    let tables = noise::<[u32; 61]>(cx.scaled(300, 3));
    let mut out = Arena::new(&cx.device, 256 * tables.len())?;
    let graph = record(&cx.device, |stream| {
        for (index, table) in tables.iter().enumerate() {
            let args = (out.view::<u32>(256 * index, 64)?, index as u32, 0.5f32, -1i32, *table);
            stream.launch(&kernel, Grid::items(64), args)?;
        }
        Ok(())
    })?;
    for replay in 0..2 {
        // Direct launches in between use whatever space the backend has for values.
        out.refresh(&stream)?;
        let other = (out.all::<u32>()?, 0u32, 0f32, 0i32, [0u32; 61]);
        stream.launch(&kernel, Grid::items(64), other)?;
        stream.replay(&graph)?;
        for (index, table) in tables.iter().enumerate() {
            out.expect(256 * index, &[index as u32, 0.5f32.to_bits(), u32::MAX]);
            out.expect(256 * index + 12, table);
        }
        out.check(format_args!("the values that each launch saw in replay {replay}"))?;
    }
    Ok(())
}

fn variables_of_a_module(cx: &Context) -> Result<()> {
    let module = cx.device.load(cx.source()?)?;
    let (tally, counter) = (module.kernel("tally")?, module.variable::<u32>("counter")?);
    let (stream, out) = (cx.device.stream()?, cx.device.alloc::<u32>(1)?);
    let graph = record(&cx.device, |stream| launch_over(stream, &tally, &out))?;
    stream.fill(&counter, 40)?;
    (0..REPLAYS).try_for_each(|_| stream.replay(&graph))?;
    expect_same("the variable", &[43, 40, 40, 40], &cx.device.download(&counter)?)?;
    expect_same("the last launch's result", &[43], &cx.device.download(&out)?)
}

/// A direct write of this size would wait for the held stream.
fn large_write(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let data = noise::<u8>(hal_core::STAGING_LIMIT + 4099);
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, data.len())?);
    let graph = record(&cx.device, |stream| Ok(stream.write(&data, &out.all()?)?))?;
    let gate = Gate::hold(&stream)?;
    stream.replay(&graph)?;
    gate.open();
    out.expect(0, &data);
    out.check(format_args!("a recorded write of {} bytes", data.len()))
}

/// The bytes go there and come back. The host's own device memory is read as host memory is.
fn memory_of_another_device(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    for other in [cx.fresh()?, hal_host::open()?] {
        let (mut here, mut there) = (Arena::new(&cx.device, 512)?, Arena::new(&other, 256)?);
        let graph = record(&cx.device, |stream| {
            stream.copy::<u8>(&here.view(0, 256)?, &there.all()?)?;
            Ok(stream.copy::<u8>(&there.all()?, &here.view(256, 256)?)?)
        })?;
        let foreign = other.stream()?.replay(&graph);
        expect_error("a replay on that device", ErrorKind::InvalidArgument, foreign)?;
        for replay in 0..REPLAYS {
            here.refresh(&stream)?;
            stream.replay(&graph)?;
            there.expect(0, here.bytes(0, 256));
            here.expect_copy(0, 256, 256);
            there.check(format_args!("the memory of {} in replay {replay}", other.info().id()))?;
            here.check(format_args!("what came back from there in replay {replay}"))?;
        }
    }
    Ok(())
}
