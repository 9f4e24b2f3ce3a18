//! Replays among other work, streams and threads.

use anyhow::Result;
use hal_core::{ErrorKind, Feature, MemoryKind, Rows};

use super::{AREA, copying, launch_over, warm_up};
use crate::case::cases;
use crate::kernels::FACTOR;
use crate::support::{Arena, Context, Gate, expect_error, on_threads, record};

cases! { AREA;
    follows_its_stream: ReplayOrder, InOrder;
    follows_other_streams: ReplayOrder, Hazards;
    other_streams_follow_it: ReplayOrder, Hazards;
    covered_by_an_event: ReplayOrder, Completion;
    passed_from_stream_to_stream: ReplayOrder;
    replayed_by_many_threads: ReplayOrder, AnyThread;
    replayed_by_a_callback: ReplayOrder, Callbacks;
    orders_only_what_conflicts: ReplayOrder;
    refused_beside_a_host_guard: ReplayOrder;
    host_guard_beyond_its_rows: ReplayOrder;
}

const SIZE: usize = 256;

fn arenas<const N: usize>(cx: &Context) -> Result<[Arena; N]> {
    let arenas = (0..N).map(|_| Arena::new(&cx.device, SIZE)).collect::<Result<Vec<_>>>()?;
    arenas.try_into().map_err(|_| anyhow::anyhow!("expected {N} arenas"))
}

/// The second round is on another stream than the one that a backend first saw the graph on.
fn follows_its_stream(cx: &Context) -> Result<()> {
    let [mut src, mut dst] = arenas(cx)?;
    let graph = copying(&src, &dst)?;
    for (round, stream) in [cx.device.stream()?, cx.device.stream()?].iter().enumerate() {
        warm_up(stream, &graph)?;
        cx.stall(stream)?;
        src.refresh(stream)?;
        stream.replay(&graph)?;
        dst.expect(0, src.bytes(0, SIZE));
        src.refresh(stream)?;
        dst.check(format_args!("a replay between two writes to its source, on stream {round}"))?;
    }
    Ok(())
}

fn follows_other_streams(cx: &Context) -> Result<()> {
    let (busy, stream) = (cx.device.stream()?, cx.device.stream()?);
    let [mut src, mut dst, mut saved] = arenas(cx)?;
    let graph = copying(&src, &dst)?;
    warm_up(&stream, &graph)?;
    cx.stall(&busy)?;
    src.refresh(&busy)?;
    stream.replay(&graph)?;
    dst.expect(0, src.bytes(0, SIZE));
    dst.check("a replay behind a write to its source")?;

    src.refresh(&stream)?;
    cx.stall(&busy)?;
    busy.copy::<u8>(&dst.all()?, &saved.all()?)?;
    saved.expect(0, dst.bytes(0, SIZE));
    stream.replay(&graph)?;
    saved.check("a read of the destination before a replay")
}

fn other_streams_follow_it(cx: &Context) -> Result<()> {
    let (busy, reader, writer) = (cx.device.stream()?, cx.device.stream()?, cx.device.stream()?);
    let [mut src, dst, mut copied] = arenas(cx)?;
    let graph = copying(&src, &dst)?;
    warm_up(&busy, &graph)?;
    src.refresh(&busy)?;
    cx.stall(&busy)?;
    busy.replay(&graph)?;
    copied.expect(0, src.bytes(0, SIZE));
    src.refresh(&writer)?;
    reader.copy::<u8>(&dst.all()?, &copied.all()?)?;
    copied.check("a replay's result, after a later write to its source")
}

fn covered_by_an_event(cx: &Context) -> Result<()> {
    let (stream, mut src) = (cx.device.stream()?, Arena::new(&cx.device, SIZE)?);
    let mut pinned = Arena::of_kind(&cx.device, MemoryKind::Pinned, SIZE)?;
    let graph = copying(&src, &pinned)?;
    for replay in 0..2 {
        cx.stall(&stream)?;
        src.refresh(&stream)?;
        stream.replay(&graph)?;
        stream.record()?.wait()?;
        pinned.expect(0, src.bytes(0, SIZE));
        pinned.check(format_args!("replay {replay}, which was reported as done"))?;
    }
    Ok(())
}

/// Adding and scaling do not commute, so any other order has another result.
fn passed_from_stream_to_stream(cx: &Context) -> Result<()> {
    let (add_one, scale) = (cx.kernel("add_one")?, cx.kernel("scale")?);
    let [mut arena] = arenas(cx)?;
    let (data, streams) =
        (arena.all()?, [cx.device.stream()?, cx.device.stream()?, cx.device.stream()?]);
    let graph =
        record(&cx.device, |stream| (0..3).try_for_each(|_| launch_over(stream, &add_one, &data)))?;
    cx.stall(&streams[0])?;
    for round in 0..cx.scaled(9, 3) {
        streams[round % 3].replay(&graph)?;
        launch_over(&streams[(round + 2) % 3], &scale, &data)?;
        arena.expect_words(0, SIZE / 4, |_, x| x.wrapping_add(3).wrapping_mul(FACTOR));
    }
    arena.check("replays and launches in turn on three streams")
}

/// Two of the threads share a stream.
fn replayed_by_many_threads(cx: &Context) -> Result<()> {
    const THREADS: usize = 4;
    let (add_one, replays) = (cx.kernel("add_one")?, cx.scaled(50, 3));
    let (mut all, shared) = (arenas::<3>(cx)?, cx.device.stream()?);
    let graph = record(&cx.device, |stream| {
        all.iter().try_for_each(|arena| launch_over(stream, &add_one, &arena.all()?))
    })?;
    on_threads(THREADS, |thread| {
        let stream = if thread < 2 { shared.clone() } else { cx.device.stream()? };
        Ok((0..replays).try_for_each(|_| stream.replay(&graph))?)
    })?;
    all.iter_mut().try_for_each(|arena| {
        arena.expect_added(0, SIZE / 4, THREADS * replays);
        arena.check(format_args!("{replays} replays by each of {THREADS} threads"))
    })
}

/// The replay lands behind the callback that makes it.
fn replayed_by_a_callback(cx: &Context) -> Result<()> {
    let (stream, [mut src, mut dst]) = (cx.device.stream()?, arenas(cx)?);
    let (graph, own) = (copying(&src, &dst)?, stream.clone());
    src.refresh(&stream)?;
    stream.callback(move |_| own.replay(&graph))?;
    stream.synchronize()?;
    dst.expect(0, src.bytes(0, SIZE));
    dst.check("the replay that a callback queued")
}

/// A held replay lets others read what it reads, and use what lies between its views.
fn orders_only_what_conflicts(cx: &Context) -> Result<()> {
    let (held, free) = (cx.device.stream()?, cx.device.stream()?);
    // Far enough apart for any device to track them apart.
    let step = cx.device.limits().alignment.max(SIZE);
    let ([src], mut dst) = (arenas(cx)?, Arena::new(&cx.device, 5 * step)?);
    let (from, at) = (src.all::<u8>()?, |index| dst.view(index * step, SIZE));
    let outer = record(&cx.device, |stream| {
        [0, 4].into_iter().try_for_each(|index| Ok(stream.copy(&from, &at(index)?)?))
    })?;
    let inner = record(&cx.device, |stream| Ok(stream.copy(&from, &at(2)?)?))?;
    let gate = Gate::hold(&held)?;
    held.replay(&outer)?;
    cx.progress_in("waiting for a replay beside a held one");
    free.replay(&inner)?;
    free.synchronize()?;
    gate.open();
    [0, 2, 4].into_iter().for_each(|index| dst.expect(index * step, src.bytes(0, SIZE)));
    dst.check("two replays that share only an input")
}

fn refused_beside_a_host_guard(cx: &Context) -> Result<()> {
    let (stream, [mut out]) = (cx.device.stream()?, arenas(cx)?);
    let pinned = cx.device.alloc_pinned::<u32>(16)?;
    let graph = record(&cx.device, |stream| {
        stream.fill(&out.view(0, 16)?, 1u32)?;
        Ok(stream.copy(&pinned, &out.view(64, 16)?)?)
    })?;
    let mut guard = pinned.write()?;
    expect_error("a replay that reads a guarded buffer", ErrorKind::Busy, stream.replay(&graph))?;
    out.check("a refused replay")?;
    guard.fill(2);
    drop(guard);
    stream.replay(&graph)?;
    out.expect(0, &[[1u32; 16], [2; 16]]);
    out.check("a replay after the guard's drop")
}

/// The call names the whole buffer and touches only a part. A profile has each call made anew.
fn host_guard_beyond_its_rows(cx: &Context) -> Result<()> {
    let (stream, [src]) = (cx.device.stream()?, arenas(cx)?);
    let mut pinned = Arena::of_kind(&cx.device, MemoryKind::Pinned, 4096)?;
    let rows = Rows::new(64, 2).src_pitch(64).dst_pitch(128);
    let graph = record(&cx.device, |stream| {
        Ok(stream.copy_2d::<u8>(&src.all()?, &pinned.all()?, rows)?)
    })?;
    let guard = pinned.view::<u8>(2048, 64)?.write()?;
    stream.replay(&graph)?;
    if cx.device.capabilities().has(Feature::EventTiming) {
        let _profiler = cx.device.start_profile()?;
        stream.replay(&graph)?;
    }
    drop(guard);
    (0..2).for_each(|row| pinned.expect(128 * row, src.bytes(64 * row, 64)));
    pinned.check("rows beside a guard")
}
