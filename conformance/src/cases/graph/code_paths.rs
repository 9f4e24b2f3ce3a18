//! Launches that are more than one command, between plain ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use hal_core::{
    Arg, CodePath, ErrorKind, Grid, KernelHandle, MemoryKind, ModuleSource, Signature, SlowPath,
};
use hal_host::Host;

use super::{AREA, launch_over};
use crate::case::cases;
use crate::support::{Arena, Context, expect_eq, expect_error, noise, record, skip};

cases! { AREA;
    library_between_launches: Replay, CodePaths;
    fallback_between_launches: Replay, CodePaths;
    checked_between_launches: Replay, CheckedMode;
    host_memory_as_arguments: Replay, HostMemory;
    uniforms_in_each_form: Replay, Uniforms;
    under_a_time_limit: Replay, Expiry;
}

const DOUBLE: &str = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
    @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) i: u32) { data[i] *= 2; }";

/// Replays a launch of `middle` between two of `add_one` twice. `effect` is what it makes of a word.
fn between_launches(cx: &Context, middle: &KernelHandle, effect: fn(u32) -> u32) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let mut arena = Arena::new(&cx.device, 128)?;
    let data = arena.view(4, 16)?;
    let graph = record(&cx.device, |stream| {
        launch_over(stream, &add_one, &data)?;
        stream.launch(middle, Grid::groups(1), &data)?;
        launch_over(stream, &add_one, &data)
    })?;
    arena.check("a recording")?;
    for _ in 0..2 {
        stream.replay(&graph)?;
        arena.expect_words(4, 16, |_, x| effect(x.wrapping_add(1)).wrapping_add(1));
    }
    arena.check(format_args!("two replays with a launch on the {} code path", middle.code_path()))
}

fn library_between_launches(cx: &Context) -> Result<()> {
    let calls = Arc::new(AtomicUsize::new(0));
    let (counted, add_one) = (Arc::clone(&calls), cx.kernel("add_one")?);
    let source = ModuleSource::new("vendor", [Signature::new("main").read_write::<u32>("data")]);
    let source = source.library(&cx.device.info().backend, "main", move |call| {
        counted.fetch_add(1, Ordering::Relaxed);
        let (stream, data) = (call.stream(), call.buffer::<u32>("data")?);
        let scratch = stream.duplicate(&data)?;
        (0..5).try_for_each(|_| stream.launch(&add_one, Grid::items(16), &scratch))?;
        stream.copy(&scratch, &data)
    });
    between_launches(cx, &cx.device.load(&source)?.kernel("main")?, |x| x.wrapping_add(5))?;
    expect_eq("the calls of the library in two replays", 2, calls.load(Ordering::Relaxed))
}

/// A replay hides no slow path: each one is counted, and strict mode refuses it.
fn fallback_between_launches(cx: &Context) -> Result<()> {
    if !cx.code_paths().contains(&CodePath::Fallback) {
        return skip("the host compiles no WGSL here");
    }
    let source = hal_wgsl::module("case.wgsl", DOUBLE)?.fallback(Host).only(CodePath::Fallback);
    let fallbacks = || cx.device.slow_path_count(SlowPath::Fallback);
    let (double, before) = (cx.device.load(&source)?.kernel("main")?, fallbacks());
    between_launches(cx, &double, |x| x.wrapping_mul(2))?;
    let expected = if cx.code_path() == CodePath::Fallback { 6 } else { 2 };
    expect_eq("the fallbacks of two replays", expected, fallbacks() - before)?;

    let arena = Arena::new(&cx.device, 64)?;
    let graph = record(&cx.device, |stream| launch_over(stream, &double, &arena.all()?))?;
    let stream = cx.device.stream()?;
    cx.device.set_strict(true);
    let replay = stream.replay(&graph);
    cx.device.set_strict(false);
    expect_error("a fallback in strict mode", ErrorKind::Unsupported, replay)?;
    arena.check("a refused replay")
}

fn checked_between_launches(cx: &Context) -> Result<()> {
    let double = cx.device.load(&cx.shader(DOUBLE)?.checked(true))?.kernel("main")?;
    between_launches(cx, &double, |x| x.wrapping_mul(2))
}

/// Most devices stage these, and must do so anew at each replay.
fn host_memory_as_arguments(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    for kind in [MemoryKind::Pinned, MemoryKind::Managed] {
        let mut arena = Arena::of_kind(&cx.device, kind, 256)?;
        let data = arena.view(4, 50)?;
        let graph = record(&cx.device, |stream| launch_over(stream, &add_one, &data))?;
        for replay in 0..2 {
            let words = noise::<u32>(50);
            data.copy_from_slice(&words)?;
            stream.replay(&graph)?;
            arena.expect_words(4, 50, |i, _| words[i].wrapping_add(1));
            arena.check(format_args!("{kind:?} memory in replay {replay}"))?;
        }
    }
    Ok(())
}

/// The uniform is too large for any device's by-value bytes, so a value is uploaded for it.
fn uniforms_in_each_form(cx: &Context) -> Result<()> {
    const WORDS: usize = 2048;
    let source = cx.shader(
        "@group(0) @binding(0) var<uniform> table: array<vec4u, 512>;
        @group(0) @binding(1) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(1) fn main() { out[0] = table[0].x; out[1] = table[511].w; }",
    )?;
    let (kernel, stream) = (cx.device.load(&source)?.kernel("main")?, cx.device.stream()?);
    let (mut table, mut out) = (Arena::new(&cx.device, 4 * WORDS)?, Arena::new(&cx.device, 16)?);
    let mut value = noise::<u8>(4 * WORDS);
    let mut graph = record(&cx.device, |stream| {
        let first = out.view::<u32>(0, 2)?;
        stream.launch(&kernel, Grid::groups(1), vec![Arg::bytes(&value), Arg::buffer(&first)])?;
        Ok(stream.launch(
            &kernel,
            Grid::groups(1),
            (table.all::<u32>()?, out.view::<u32>(8, 2)?),
        )?)
    })?;
    for replay in 0..2 {
        table.refresh(&stream)?;
        stream.replay(&graph)?;
        for (at, bytes) in [(0, &value[..]), (8, table.bytes(0, 4 * WORDS))] {
            out.expect(at, &[&bytes[..4], &bytes[4 * WORDS - 4..]].concat());
        }
        value = noise(4 * WORDS);
        graph.rebind().arg(0, "table", Arg::bytes(&value)).apply()?;
        out.check(format_args!("a value and a buffer in replay {replay}"))?;
    }
    Ok(())
}

/// The limit comes after the recording. It is lifted whatever happens, since it may be the process's.
fn under_a_time_limit(cx: &Context) -> Result<()> {
    let (source, device) = (cx.source_with(&["add_one"])?, cx.fresh()?);
    let (add_one, mut arena) = (device.load(&source)?.kernel("add_one")?, Arena::new(&device, 64)?);
    let (stream, data) = (device.stream()?, arena.all()?);
    let graph =
        record(&device, |stream| (0..3).try_for_each(|_| launch_over(stream, &add_one, &data)))?;
    stream.replay(&graph)?;
    device.set_operation_timeout(Some(Duration::from_secs(600)))?;
    let outcome = stream.replay(&graph).and_then(|()| stream.synchronize());
    device.set_operation_timeout(None)?;
    outcome?;
    stream.replay(&graph)?;
    arena.expect_added(0, 16, 9);
    arena.check("replays before, under and after a generous limit")
}
