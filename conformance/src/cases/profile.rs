//! Named ranges, and the summary of a profile.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use hal_core::{Feature, Grid, ProfileEntry, StreamHandle};

use crate::case::cases;
use crate::support::{
    Arena, CAUSE, Context, Gate, expect_cause, expect_eq, fail, on_threads, record, rust_kernel,
};

cases! { "profile";
    ranges_change_no_result: Ranges;
    launches_and_ranges_are_counted: Profiles, Ranges;
    split_grid_is_one_launch: Profiles, Grid;
    counted_on_many_threads: Profiles, AnyThread;
    range_covers_its_work: Profiles, Elapsed;
    kernel_time_is_its_own: Profiles, Elapsed;
    survives_a_failed_stream: Profiles, Sticky;
}

const PAUSE: Duration = Duration::from_millis(20);

fn counts(entries: &[ProfileEntry]) -> Vec<(&str, usize)> {
    let mut counts: Vec<_> = entries.iter().map(|it| (&*it.name, it.count)).collect();
    counts.sort_unstable();
    counts
}

fn named<'a>(entries: &'a [ProfileEntry], name: &str) -> Result<&'a ProfileEntry> {
    let found = entries.iter().find(|it| it.name == name);
    found.with_context(|| format!("expected `{name}` in {entries:?}"))
}

/// Ranges nest, cross, stay empty, and are open while a profile starts and ends.
fn ranges_change_no_result(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 64 * 9)?);
    let has_timing = cx.device.capabilities().has(Feature::EventTiming);
    let mut filled = 0;
    let mut step = || -> Result<()> {
        stream.copy::<u8>(&arena.view(64 * filled, 64)?, &arena.view(64 * filled + 64, 64)?)?;
        filled += 1;
        arena.expect_copy(0, 64 * filled, 64);
        Ok(())
    };
    let (gate, outer) = (Gate::hold(&stream)?, stream.range("outer"));
    step()?;
    let profiler = has_timing.then(|| cx.device.start_profile()).transpose()?;
    step()?;
    let crossing = stream.range("\"crossing\"\n");
    step()?;
    drop((outer, stream.range("")));
    step()?;
    gate.open();
    profiler.map(|profiler| profiler.finish()).transpose()?;
    step()?;
    drop(crossing);
    step()?;
    arena.check("copies among ranges")
}

fn launches_and_ranges_are_counted(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    let (add_one, churn, stream) =
        (cx.kernel("add_one")?, cx.kernel("churn")?, cx.device.stream()?);
    let (mut arena, one_group) = (Arena::new(&cx.device, 64)?, stream.upload(&[1u32; 3])?);
    let data = arena.all::<u32>()?;
    let step = |stream: &StreamHandle| {
        let _step = stream.range("step");
        for _ in 0..2 {
            let _layer = stream.range("layer");
            stream.launch(&add_one, Grid::items(16), &data)?;
        }
        Ok(stream.launch_indirect(&churn, &one_group, (&data, 0u32))?)
    };
    let graph = record(&cx.device, step)?;
    stream.replay(&graph)?;
    let (start, profiler) = (Instant::now(), cx.device.start_profile()?);
    step(&stream)?;
    stream.replay(&graph)?;
    cx.device.stream()?.replay(&graph)?;
    let (profile, took) = (profiler.finish()?, start.elapsed());
    stream.replay(&graph)?;

    expect_eq("the launches", vec![("add_one", 6), ("churn", 3)], counts(&profile.kernels))?;
    expect_eq(
        "the ranges",
        vec![("layer", 6), ("step", 3), (graph.label(), 2)],
        counts(&profile.ranges),
    )?;
    for it in profile.kernels.iter().chain(&profile.ranges) {
        // Steps on two streams can overlap, and a device's clock may run a little fast.
        ensure!(
            it.median <= it.total && it.total <= 3 * took,
            "expected times within {took:?}, found {it:?}"
        );
    }
    arena.expect_added(0, 16, 10);
    arena.check("steps before, in and after a profile")
}

fn split_grid_is_one_launch(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    cx.require_full_run()?;
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let profiler = cx.device.start_profile()?;
    stream.launch(&add_one, Grid::groups(70_000).group_size(2), stream.zeros::<u32>(16)?)?;
    expect_eq("the launches", vec![("add_one", 1)], counts(&profiler.finish()?.kernels))
}

fn counted_on_many_threads(cx: &Context) -> Result<()> {
    const THREADS: usize = 3;
    cx.require(Feature::EventTiming)?;
    let (add_one, launches) = (cx.kernel("add_one")?, cx.scaled_once(100, 3));
    let profiler = cx.device.start_profile()?;
    on_threads(THREADS, |_| {
        // The stream is dropped with its work in flight.
        let stream = cx.device.stream()?;
        let (data, _range) = (stream.zeros::<u32>(16)?, stream.range("thread"));
        Ok((0..launches).try_for_each(|_| stream.launch(&add_one, Grid::items(16), &data))?)
    })?;
    let profile = profiler.finish()?;
    expect_eq("the launches", vec![("add_one", THREADS * launches)], counts(&profile.kernels))?;
    expect_eq("the ranges", vec![("thread", THREADS)], counts(&profile.ranges))
}

/// The calls take no time, and the stream takes the pause. The host's clock bounds it from above.
fn range_covers_its_work(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    let (stream, start, profiler) =
        (cx.device.stream()?, Instant::now(), cx.device.start_profile()?);
    let range = stream.range("pause");
    let data = stream.zeros::<u8>(64)?;
    stream.callback(|before| {
        thread::sleep(PAUSE);
        before
    })?;
    stream.fill(&data, 1)?;
    drop(range);
    let profile = profiler.finish()?;
    let (found, allowed) =
        (named(&profile.ranges, "pause")?.total, PAUSE / 2..=start.elapsed() * 2);
    ensure!(allowed.contains(&found), "expected {allowed:?}, found {found:?}");
    Ok(())
}

/// The launch waits in the driver behind another, whose time is not its own.
fn kernel_time_is_its_own(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    let slow = rust_kernel(cx, &cx.device, || {
        thread::sleep(PAUSE);
        Ok(())
    })?;
    let (stream, start, profiler) =
        (cx.device.stream()?, Instant::now(), cx.device.start_profile()?);
    let out = stream.alloc::<u32>(1)?;
    (0..4).try_for_each(|_| stream.launch(&slow, Grid::items(1), &out))?;
    let (profile, took) = (profiler.finish()?, start.elapsed());
    let found = named(&profile.kernels, "effect")?;
    ensure!(
        found.median >= PAUSE / 2 && (2 * PAUSE..=took * 3 / 2).contains(&found.total),
        "expected four launches of {PAUSE:?} within {took:?}, found {found:?}"
    );
    Ok(())
}

fn survives_a_failed_stream(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    let (source, device) = (cx.source_with(&["add_one"])?, cx.fresh()?);
    let (stream, profiler) = (device.stream()?, device.start_profile()?);
    let (add_one, data) = (device.load(&source)?.kernel("add_one")?, stream.zeros::<u32>(16)?);
    let (range, gate) = (stream.range("failed"), Gate::hold(&stream)?);
    (0..2).try_for_each(|_| stream.launch(&add_one, Grid::items(16), &data))?;
    fail(&stream)?;
    gate.open();
    expect_cause("the stream", CAUSE, stream.synchronize())?;
    drop((stream.range("refused"), range));
    stream.renew()?;
    let range = stream.range("renewed");
    stream.zeros::<u8>(64)?;
    drop(range);
    let profile = profiler.finish()?;
    expect_eq("the launches before the failure", vec![("add_one", 2)], counts(&profile.kernels))?;
    expect_eq("the ranges after the renewal", 1, named(&profile.ranges, "renewed")?.count)
}
