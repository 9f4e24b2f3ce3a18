//! Rebindings that a direct call would not get away with.

use anyhow::{Result, ensure};
use hal_core::{ErrorKind, Grid};

use super::{AREA, copying};
use crate::case::cases;
use crate::support::{Arena, Context, expect_error, record};

cases! { AREA;
    refused_buffers: RebindingChecks;
    refused_values_and_grids: RebindingChecks;
    slots_belong_to_their_graph: RebindingChecks;
}

/// Each refused rebinding also has a good change, which must not take effect either.
fn refused_buffers(cx: &Context) -> Result<()> {
    use ErrorKind::{InvalidArgument, Misaligned, OutOfBounds, ReadOnly};
    let (combine, stream) = (cx.kernel("combine")?, cx.device.stream()?);
    let mut arena = Arena::new(&cx.device, 2048)?;
    let bytes = |offset, size| arena.view::<u8>(offset, size);
    let (out, input, copied, split) =
        (bytes(0, 64)?, bytes(256, 64)?, bytes(512, 64)?, bytes(768, 64)?);
    let mut graph = record(&cx.device, |stream| {
        // The launch has words and the slot has bytes, so the slot's type proves nothing.
        let words = input.cast::<u32>()?;
        stream.launch(&combine, Grid::items(16), (&out, &words, &words, 2u32))?;
        stream.copy(&out, &copied)?;
        Ok(stream.fill(&split.slice(32..)?, 9)?)
    })?;
    let slot = |buffer| graph.buffer_slot(buffer);
    let (out, input, copied, split) = (slot(&out)?, slot(&input)?, slot(&copied)?, slot(&split)?);
    let refusals = [
        ("an output that is read-only", &out, bytes(1024, 64)?.read_only(), ReadOnly),
        ("an input that overlaps the output", &input, bytes(32, 64)?, InvalidArgument),
        ("an input that is not aligned", &input, bytes(1025, 64)?, Misaligned),
        ("an input with half a word", &input, bytes(1024, 62)?, Misaligned),
        ("another device's memory", &input, cx.fresh()?.alloc(64)?, InvalidArgument),
        ("a copy's destination of another length", &copied, bytes(1024, 128)?, OutOfBounds),
        ("an output that no longer fits its copy", &out, bytes(1024, 32)?, OutOfBounds),
        ("a view too short for a part", &split, bytes(1024, 63)?, OutOfBounds),
    ];
    for (what, slot, buffer, kind) in refusals {
        expect_error(what, kind, graph.rebind().arg(0, "k", 100u32).buffer(slot, &buffer).apply())?;
        arena.refresh(&stream)?;
        stream.replay(&graph)?;
        let words = arena.model::<u32>(256, 16);
        arena.expect_words(0, 16, |i, _| words[i].wrapping_mul(3));
        arena.expect_copy(0, 512, 64);
        arena.expect(800, &[9u8; 32]);
        arena.check(format_args!("a replay after the refusal of {what}"))?;
    }
    Ok(())
}

fn refused_values_and_grids(cx: &Context) -> Result<()> {
    use ErrorKind::{InvalidArgument, NotFound, OutOfBounds, TooLarge};
    let (churn, mut arena) = (cx.kernel("churn")?, Arena::new(&cx.device, 256)?);
    let (data, other, grid) =
        (arena.view::<u32>(0, 16)?, arena.view::<u32>(128, 16)?, Grid::items(16));
    let mut graph = record(&cx.device, |stream| {
        stream.launch(&churn, grid, (&data, 1u32))?;
        Ok(stream.copy(&data, &arena.view(64, 16)?)?)
    })?;
    let slot = graph.buffer_slot(&data)?;
    let too_tall = Grid::groups_2d(1, usize::MAX);
    for (what, kind, outcome) in [
        ("a float for a word", InvalidArgument, graph.rebind().arg(0, "rounds", 2f32).apply()),
        ("a buffer for a value", InvalidArgument, graph.rebind().arg(0, "rounds", &other).apply()),
        ("a value for a buffer", InvalidArgument, graph.rebind().arg(0, "data", 2u32).apply()),
        ("an unknown name", NotFound, graph.rebind().arg(0, "turns", 2u32).apply()),
        ("a value for a copy", NotFound, graph.rebind().arg(1, "rounds", 2u32).apply()),
        ("a grid for a copy", InvalidArgument, graph.rebind().grid(1, grid).apply()),
        ("a command past the last", OutOfBounds, graph.rebind().grid(2, grid).apply()),
        ("shared memory", InvalidArgument, graph.rebind().grid(0, grid.shared_bytes(4)).apply()),
        ("a huge group", TooLarge, graph.rebind().grid(0, grid.group_size(u32::MAX)).apply()),
        ("a huge grid", TooLarge, graph.rebind().buffer(&slot, &other).grid(0, too_tall).apply()),
    ] {
        expect_error(what, kind, outcome)?;
    }
    // Changes that are never applied count for nothing either.
    drop(graph.rebind().buffer(&slot, &other).arg(0, "rounds", 2u32));
    cx.device.stream()?.replay(&graph)?;
    arena.expect_words(0, 16, |_, x| crate::kernels::churned(x, 1));
    arena.expect_copy(0, 64, 64);
    arena.check("a replay after the refusals")
}

fn slots_belong_to_their_graph(cx: &Context) -> Result<()> {
    let arena = || Arena::new(&cx.device, 64);
    let (src, mut dst, unused) = (arena()?, arena()?, arena()?);
    let (mut graph, mut twin, spare) =
        (copying(&src, &dst)?, copying(&src, &dst)?, unused.all::<u8>()?);
    ensure!(graph.buffer_slot(&spare).is_err(), "expected no slot for an unused buffer, found one");
    let foreign = twin.buffer_slot(&dst.all::<u8>()?)?;
    let outcome = graph.rebind().buffer(&foreign, &spare).apply();
    expect_error("another graph's slot", ErrorKind::InvalidArgument, outcome)?;
    twin.rebind().buffer(&foreign, &spare).apply()?;
    cx.device.stream()?.replay(&graph)?;
    dst.expect(0, src.bytes(0, 64));
    dst.check("a graph whose twin was rebound")?;
    unused.check("the twin's new destination")
}
