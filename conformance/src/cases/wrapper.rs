//! The device behind a wrapper that passes on its claims, and refuses commands that it does not know.

use anyhow::{Result, ensure};
use hal_core::Grid;

use super::indirect::limits::check_limits;
use crate::case::cases;
use crate::random::{KERNELS, check, tour};
use crate::support::{Arena, Context, Gate, Tap, record};

cases! { "wrapper";
    refusal_within_the_call_or_later: Wrappers;
    every_feature: Wrappers;
    counts_past_the_limits: Wrappers, IndirectLimits;
}

/// Behind the gate the layer hears the refusal on a worker, with later work already queued. Each
/// round has a new device, since the layer may remember a refusal.
fn refusal_within_the_call_or_later(cx: &Context) -> Result<()> {
    let source = cx.source_with(&["add_one"])?;
    for is_held in [false, true] {
        let (device, refusals) = Tap::outdated(cx.open_native()?)?;
        let (add_one, stream) = (device.load(&source)?.kernel("add_one")?, device.stream()?);
        let (mut arena, counts) = (Arena::new(&device, 128)?, stream.upload(&[1u32; 3])?);
        let (data, copied) = (arena.view::<u32>(0, 16)?, arena.view::<u32>(64, 16)?);
        let graph = record(&device, |stream| {
            stream.launch(&add_one, Grid::items(16), &data)?;
            Ok(stream.copy(&data, &copied)?)
        })?;
        let gate = is_held.then(|| Gate::hold(&stream)).transpose()?;
        for _ in 0..2 {
            stream.replay(&graph)?;
            stream.launch_indirect(&add_one, &counts, &data)?;
        }
        stream.write(&[0; 3], &counts)?;
        drop((gate, graph));
        arena.expect_added(0, 16, 3);
        arena.expect_copy(0, 64, 64);
        arena.expect_added(0, 16, 1);
        arena.check(format_args!("replays and indirect launches (held: {is_held})"))?;
        ensure!(refusals.try_recv().is_ok(), "expected the wrapper to be asked, found no refusal");
    }
    Ok(())
}

fn every_feature(cx: &Context) -> Result<()> {
    let (device, _) = Tap::outdated(cx.open_native()?)?;
    let kernels = cx.source_with(KERNELS).ok().map(|source| device.load(&source)).transpose()?;
    check(&tour(kernels.is_some()), &device, kernels.as_ref())
}

fn counts_past_the_limits(cx: &Context) -> Result<()> {
    let (source, (device, _)) = (cx.source_with(&["add_one"])?, Tap::outdated(cx.open_native()?)?);
    check_limits(cx, &device.load(&source)?.kernel("add_one")?)
}
