//! Other buffers, values and grids between replays.

use anyhow::Result;
use hal_core::{Arg, Grid, MemoryKind};

use super::{ABSENT, AREA, copying, launch_over, warm_up};
use crate::case::cases;
use crate::support::{Arena, Context, Gate, KINDS, noise, record};

cases! { AREA;
    new_values: Rebinding;
    new_bytes_for_transfers: Rebinding;
    new_grids: Rebinding;
    new_grid_that_is_split: Rebinding, Grid;
    new_buffers_of_any_kind: Rebinding;
    growing_cache: Rebinding, Binding;
    optional_buffer_comes_and_goes: Rebinding, Binding;
    parts_keep_their_place: Rebinding;
    buffers_change_places: Rebinding;
    copy_comes_to_overlap: Rebinding, Overlap;
    queued_replays_keep_their_bindings: Rebinding;
    order_follows_the_new_buffer: Rebinding, ReplayOrder;
}

fn new_values(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("echo_values")?, cx.device.stream()?);
    let mut out = Arena::new(&cx.device, 512)?;
    let mut graph = record(&cx.device, |stream| {
        [0, 256].into_iter().try_for_each(|offset| {
            let args = (out.view::<u32>(offset, 64)?, 0u32, 0f32, 0i32, [0u32; 61]);
            Ok(stream.launch(&kernel, Grid::items(64), args)?)
        })
    })?;
    stream.replay(&graph)?;
    out.expect(0, &[0u32; 128]);
    // Each change must last through the later ones, and leave the other launch alone.
    for (round, index) in [1, 0, 1].into_iter().enumerate() {
        let (word, table) = (!(round as u32), noise::<[u32; 61]>(1)[0]);
        let (name, at) = [("a", 0), ("a", 0), ("c", 8)][round];
        let bytes = word.to_ne_bytes();
        graph.rebind().arg(index, name, Arg::bytes(&bytes)).arg(index, "table", table).apply()?;
        stream.replay(&graph)?;
        out.expect(256 * index + at, &[word]);
        out.expect(256 * index + 12, &table);
        out.check(format_args!("a new `{name}` and `table` for launch {index}"))?;
    }
    Ok(())
}

fn new_bytes_for_transfers(cx: &Context) -> Result<()> {
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 128 * 3)?);
    let row = out.view::<u32>(0, 32)?;
    let mut graph = record(&cx.device, |stream| {
        stream.write(&[0; 16], &row.slice(..16)?)?;
        Ok(stream.fill(&row.slice(16..)?, 0)?)
    })?;
    let (slot, gate) = (graph.buffer_slot(&row)?, Gate::hold(&stream)?);
    for (index, period) in [4, 3, 16].into_iter().enumerate() {
        let (data, pattern, row) =
            (noise::<u8>(64), noise::<u8>(period), out.view(128 * index, 32)?);
        let rebinding = graph.rebind().buffer(&slot, &row).arg(0, "src", Arg::bytes(&data));
        rebinding.arg(1, "pattern", Arg::bytes(&pattern)).apply()?;
        stream.replay(&graph)?;
        out.expect(128 * index, &data);
        out.expect(128 * index + 64, &pattern.repeat(22)[..64]);
    }
    gate.open();
    out.check("held replays that each had their own bytes and pattern")
}

/// The launch is recorded without items, as that of a cache which is still empty.
fn new_grids(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("group_ids")?, cx.device.stream()?);
    let mut out = Arena::new(&cx.device, 4 * 200)?;
    let mut graph = record(&cx.device, |stream| {
        Ok(stream.launch(&kernel, Grid::items(0), out.all::<u32>()?)?)
    })?;
    stream.replay(&graph)?;
    out.check("a launch without items")?;
    for (items, size) in [(17, 32), (190, 32), (33, 32), (0, 32), (33, 7)] {
        graph.rebind().grid(0, Grid::items(items).group_size(size as u32)).apply()?;
        out.refresh(&stream)?;
        stream.replay(&graph)?;
        out.expect_words(0, items, |i, _| (1024 * (i / size) + i % size) as u32);
        out.check(format_args!("{items} items in groups of {size}"))?;
    }
    Ok(())
}

/// On many devices the launch becomes several commands, and then one again.
fn new_grid_that_is_split(cx: &Context) -> Result<()> {
    const MOST: usize = 70_000;
    cx.require_full_run()?;
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let mut arena = Arena::new(&cx.device, 8 * MOST)?;
    let grid = |groups| Grid::groups(groups).group_size(2);
    let mut graph = record(&cx.device, |stream| {
        stream.launch(&add_one, grid(1), arena.all::<u32>()?)?;
        Ok(stream.copy::<u32>(&arena.view(8 * MOST - 64, 16)?, &arena.view(0, 16)?)?)
    })?;
    for groups in [10, MOST, 20] {
        graph.rebind().grid(0, grid(groups)).apply()?;
        stream.replay(&graph)?;
        arena.expect_added(0, 2 * groups, 1);
        arena.expect_copy(8 * MOST - 64, 0, 64);
        arena.check(format_args!("{groups} groups"))?;
    }
    Ok(())
}

/// A view in host memory or at an odd offset may need other commands than the recorded one.
fn new_buffers_of_any_kind(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let (first, mut out) = (Arena::new(&cx.device, 128)?, Arena::new(&cx.device, 128)?);
    let data = first.all::<u32>()?;
    let mut graph = record(&cx.device, |stream| {
        launch_over(stream, &add_one, &data)?;
        stream.copy(&data, &out.all()?)?;
        Ok(stream.fill(&data.slice(..16)?, 3)?)
    })?;
    let (slot, mut left_behind) = (graph.buffer_slot(&data)?, vec![first]);
    for (kind, offset) in KINDS.into_iter().zip([4, 64, 12]).chain([(MemoryKind::Device, 0)]) {
        let mut arena = Arena::of_kind(&cx.device, kind, 256)?;
        graph.rebind().buffer(&slot, &arena.view::<u32>(offset, 32)?).apply()?;
        stream.replay(&graph)?;
        arena.expect_added(offset, 32, 1);
        out.expect(0, arena.bytes(offset, 128));
        arena.expect(offset, &[3u32; 16]);
        out.check(format_args!("a copy of {kind:?} memory at offset {offset}"))?;
        left_behind.push(arena);
    }
    left_behind.iter().try_for_each(|arena| arena.check("a buffer that was bound at one time"))
}

/// The view always starts at one address, so only its length tells a backend of the change.
fn growing_cache(cx: &Context) -> Result<()> {
    let (add_one, lengths) = (cx.kernel("add_one")?, cx.kernel("lengths")?);
    let (mut cache, mut out) = (Arena::new(&cx.device, 4 * 300)?, Arena::new(&cx.device, 12)?);
    let (stream, first) = (cx.device.stream()?, cache.view::<u32>(0, 5)?);
    let mut graph = record(&cx.device, |stream| {
        stream.launch(&add_one, Grid::items(280), &first)?;
        Ok(stream.launch(&lengths, Grid::items(1), (out.all::<u32>()?, &first, ABSENT))?)
    })?;
    let slot = graph.buffer_slot(&first)?;
    for len in [5, 6, 65, 300, 1, 0, 64] {
        graph.rebind().buffer(&slot, &cache.view::<u32>(0, len)?).apply()?;
        stream.replay(&graph)?;
        cache.expect_added(0, len.min(280), 1);
        out.expect(0, &[3, len as u32, 0]);
        cache.check(format_args!("a view of {len} words"))?;
        out.check(format_args!("the length of a view of {len} words"))?;
    }
    Ok(())
}

fn optional_buffer_comes_and_goes(cx: &Context) -> Result<()> {
    let (lengths, stream) = (cx.kernel("lengths")?, cx.device.stream()?);
    let (input, mut out) = (cx.device.alloc::<u32>(9)?, Arena::new(&cx.device, 12)?);
    let mut graph = record(&cx.device, |stream| {
        Ok(stream.launch(&lengths, Grid::items(1), (out.all::<u32>()?, &input, ABSENT))?)
    })?;
    for len in [None, Some(4), None, Some(9)] {
        graph.rebind().arg(0, "b", len.map(|len| input.slice(..len)).transpose()?).apply()?;
        stream.replay(&graph)?;
        out.expect(0, &[3, 9, len.unwrap_or(0) as u32]);
        out.check(format_args!("the lengths with a third view of {len:?} words"))?;
    }
    Ok(())
}

fn parts_keep_their_place(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 2048)?);
    let (whole, beside) = (arena.view::<u32>(0, 64)?, arena.view::<u32>(256, 16)?);
    let mut graph = record(&cx.device, |stream| {
        stream.fill(&whole, 1)?;
        stream.fill(&whole.slice(..16)?, 2)?;
        stream.copy(&whole.slice(8..24)?, &whole.slice(48..)?)?;
        Ok(stream.copy(&whole.slice(4..20)?, &beside)?)
    })?;
    let slot = graph.buffer_slot(&whole)?;
    for (offset, len) in [(512, 100), (1028, 64)] {
        graph.rebind().buffer(&slot, &arena.view::<u32>(offset, len)?).apply()?;
        stream.replay(&graph)?;
        arena.expect_words(offset, len, |i, _| if i < 16 { 2 } else { 1 });
        arena.expect_copy(offset + 32, offset + 192, 64);
        arena.expect_copy(offset + 16, 256, 64);
        arena.check(format_args!("parts of a view of {len} words at offset {offset}"))?;
    }
    Ok(())
}

/// Halfway through a swap the output would be an input, so only the outcome may be checked.
fn buffers_change_places(cx: &Context) -> Result<()> {
    let (combine, stream) = (cx.kernel("combine")?, cx.device.stream()?);
    let mut arena = Arena::new(&cx.device, 512)?;
    let halves = [arena.view::<u32>(0, 64)?, arena.view(256, 64)?];
    let mut graph = record(&cx.device, |stream| {
        let args = (&halves[1], &halves[0], &halves[0], 2u32);
        Ok(stream.launch(&combine, Grid::items(64), args)?)
    })?;
    let (input, output) = (graph.buffer_slot(&halves[0])?, graph.buffer_slot(&halves[1])?);
    for round in 0..5 {
        let (from, to) = (round % 2, 1 - round % 2);
        graph.rebind().buffer(&input, &halves[from]).buffer(&output, &halves[to]).apply()?;
        stream.replay(&graph)?;
        let old = arena.model::<u32>(256 * from, 64);
        arena.expect_words(256 * to, 64, |i, _| old[i].wrapping_mul(3));
    }
    arena.check("five replays between two buffers")
}

fn copy_comes_to_overlap(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 1024)?);
    let (src, dst) = (arena.view::<u8>(128, 256)?, arena.view::<u8>(512, 256)?);
    let mut graph = record(&cx.device, |stream| Ok(stream.copy(&src, &dst)?))?;
    let slot = graph.buffer_slot(&dst)?;
    for to in [192, 67, 128, 701, 512] {
        graph.rebind().buffer(&slot, &arena.view::<u8>(to, 256)?).apply()?;
        arena.refresh(&stream)?;
        stream.replay(&graph)?;
        arena.expect_copy(128, to, 256);
        arena.check(format_args!("256 bytes from offset 128 to {to}"))?;
    }
    Ok(())
}

/// As a decoder does. The first replays wait in the driver, and the others in the layer.
fn queued_replays_keep_their_bindings(cx: &Context) -> Result<()> {
    let (combine, stream, tokens) = (cx.kernel("combine")?, cx.device.stream()?, cx.scaled(12, 4));
    let (input, mut out) = (Arena::new(&cx.device, 64)?, Arena::new(&cx.device, 64 * tokens)?);
    let (first, words) = (out.view::<u32>(0, 16)?, input.model::<u32>(0, 16));
    let mut graph = record(&cx.device, |stream| {
        Ok(stream.launch(&combine, Grid::items(0), (&first, input.all::<u32>()?, ABSENT, 0u32))?)
    })?;
    let (slot, mut gate) = (graph.buffer_slot(&first)?, None);
    cx.stall(&stream)?;
    for token in 0..tokens {
        if token == tokens / 2 {
            gate = Some(Gate::hold(&stream)?);
        }
        let (row, k, items) = (out.view::<u32>(64 * token, 16)?, token as u32 + 2, token + 1);
        graph.rebind().buffer(&slot, &row).arg(0, "k", k).grid(0, Grid::items(items)).apply()?;
        stream.replay(&graph)?;
        out.expect_words(64 * token, items, |i, _| words[i].wrapping_mul(k));
    }
    drop(gate);
    out.check("replays that each had their own buffer, value and grid")
}

fn order_follows_the_new_buffer(cx: &Context) -> Result<()> {
    let (held, busy, stream) = (cx.device.stream()?, cx.device.stream()?, cx.device.stream()?);
    let arena = || Arena::new(&cx.device, 256);
    let (old, mut new, mut out) = (arena()?, arena()?, arena()?);
    let mut graph = copying(&old, &out)?;
    warm_up(&stream, &graph)?;
    let slot = graph.buffer_slot(&old.all::<u8>()?)?;
    graph.rebind().buffer(&slot, &new.all::<u8>()?).apply()?;
    cx.stall(&busy)?;
    new.refresh(&busy)?;
    let _gate = Gate::hold(&held)?;
    held.fill(&old.all()?, 0u8)?;
    cx.progress_in("waiting for a replay while its former source is held");
    stream.replay(&graph)?;
    out.expect(0, new.bytes(0, 256));
    out.check("a replay behind a write to its new source")
}
