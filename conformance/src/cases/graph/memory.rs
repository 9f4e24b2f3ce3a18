//! What a graph keeps alive, and its temporaries.

use anyhow::{Result, ensure};
use hal_core::{Buffer, DeviceHandle, ErrorKind, MemoryKind, Refused, StreamHandle};

use super::{AREA, REPLAYS, launch_over};
use crate::case::cases;
use crate::support::{
    Arena, Context, Gate, eventually, expect_error, expect_same, noise, on_threads, record,
};

cases! { AREA;
    keeps_its_buffers_and_kernels: GraphLifetime;
    dropped_with_replays_in_flight: GraphLifetime, DropInFlight;
    lets_go_of_a_rebound_buffer: GraphLifetime, Rebinding;
    outlives_its_device_handle: GraphLifetime, CleanExit;
    temporaries_share_a_block: Temporaries;
    temporaries_of_two_streams: Temporaries, ReplayOrder;
    temporaries_of_many_threads: Temporaries, AnyThread;
    kept_buffers_are_no_temporaries: Temporaries;
    no_room_for_the_temporaries: Temporaries, OutOfMemory;
}

const WORDS: usize = 256;

/// Takes whatever blocks are free, and overwrites them as soon as the layer allows.
fn scribble(device: &DeviceHandle) -> Result<()> {
    let stream = device.stream()?;
    let taken = (0..4).map(|_| stream.zeros::<u32>(WORDS));
    Ok(taken.collect::<hal_core::Result<Vec<_>>>().map(drop)?)
}

fn live_bytes(device: &DeviceHandle) -> usize {
    device.memory_stats(MemoryKind::Device).live
}

fn keeps_its_buffers_and_kernels(cx: &Context) -> Result<()> {
    let (source, device) = (cx.source_with(&["add_one"])?, cx.fresh()?);
    let (mut out, data) = (Arena::new(&device, 4 * WORDS)?, noise::<u32>(WORDS));
    let graph = record(&device, |stream| {
        let state = device.blocking(|stream| stream.upload(&data))?;
        let add_one = device.load(&source)?.kernel("add_one")?;
        (0..2).try_for_each(|_| launch_over(stream, &add_one, &state))?;
        Ok(stream.copy(&state, &out.all()?)?)
    })?;
    let stream = device.stream()?;
    out.expect(0, &data);
    for replay in 0..REPLAYS {
        device.clear_module_cache();
        device.trim();
        scribble(&device)?;
        stream.replay(&graph)?;
        out.expect_added(0, WORDS, 2);
        out.check(format_args!("replay {replay} of a graph that is their only owner"))?;
    }
    Ok(())
}

/// The replays are with the driver when the graph goes, or else have not got there yet.
fn dropped_with_replays_in_flight(cx: &Context) -> Result<()> {
    let (source, device) = (cx.source_with(&["add_one"])?, cx.fresh()?);
    for is_held in [false, true] {
        let (mut out, data) = (Arena::new(&device, 4 * WORDS)?, noise::<u32>(WORDS));
        let graph = record(&device, |stream| {
            let state = device.blocking(|stream| stream.upload(&data))?;
            let temporary = stream.duplicate(&state)?;
            launch_over(stream, &device.load(&source)?.kernel("add_one")?, &temporary)?;
            stream.copy(&temporary, &state)?;
            Ok(stream.copy(&temporary, &out.all()?)?)
        })?;
        let stream = device.stream()?;
        let gate =
            if is_held { Some(Gate::hold(&stream)?) } else { cx.stall(&stream).map(|()| None)? };
        let before = live_bytes(&device);
        (0..2).try_for_each(|_| stream.replay(&graph))?;
        drop(graph);
        device.clear_module_cache();
        scribble(&device)?;
        drop(gate);
        out.expect_words(0, WORDS, |i, _| data[i].wrapping_add(2));
        out.check(format_args!("two replays of a dropped graph (held: {is_held})"))?;
        let is_released = || live_bytes(&device) + 2 * 4 * WORDS <= before;
        eventually("whether its buffer and its temporary are released", &true, is_released)?;
    }
    Ok(())
}

fn lets_go_of_a_rebound_buffer(cx: &Context) -> Result<()> {
    let (device, data) = (cx.fresh()?, noise::<u32>(WORDS));
    let (stream, mut out) = (device.stream()?, Arena::new(&device, 4 * WORDS)?);
    let (old, new) = (stream.upload(&data)?, stream.zeros::<u32>(WORDS)?);
    let mut graph = record(&device, |stream| Ok(stream.copy(&old, &out.all()?)?))?;
    let slot = graph.buffer_slot(&old)?;
    cx.stall(&stream)?;
    stream.replay(&graph)?;
    let before = live_bytes(&device);
    graph.rebind().buffer(&slot, &new).apply()?;
    drop((old, new));
    scribble(&device)?;
    out.expect(0, &data);
    out.check("a replay whose source was rebound and dropped")?;
    eventually("the live bytes", &(before - 4 * WORDS), || live_bytes(&device))?;
    stream.replay(&graph)?;
    out.expect(0, &[0u32; WORDS]);
    out.check("a replay whose new source was dropped")
}

/// The graph is the device's last owner, and goes on another thread.
fn outlives_its_device_handle(cx: &Context) -> Result<()> {
    let (device, data) = (cx.fresh()?, noise::<u32>(WORDS));
    let out = device.alloc::<u32>(WORDS)?;
    let graph = record(&device, |stream| Ok(stream.copy(&stream.upload(&data)?, &out)?))?;
    let stream = device.stream()?;
    drop(device);
    stream.replay(&graph)?;
    expect_same("a replay", &data, &stream.download(&out)?)?;
    stream.replay(&graph)?;
    drop((stream, out));
    let graph = parking_lot::Mutex::new(Some(graph));
    on_threads(1, |_| {
        drop(graph.lock().take());
        Ok(())
    })
}

/// Each layer has a temporary of another size, at most two of which are alive beside a lasting one.
fn temporaries_share_a_block(cx: &Context) -> Result<()> {
    const LARGEST: usize = 16 << 10;
    let (add_one, layers) = (cx.kernel("add_one")?, cx.scaled(24, 8));
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, 8 * WORDS)?);
    let (first, second) = (arena.view::<u32>(0, WORDS)?, arena.view::<u32>(4 * WORDS, WORDS)?);
    let graph = record(&cx.device, |stream| {
        let (lasting, mut last) = (stream.duplicate(&first)?, first.clone());
        for layer in 0..layers {
            // The zeros would wipe any live temporary that shared these bytes.
            let whole = stream.zeros::<u32>((LARGEST - 1024 * (layer % 3)) / 4)?;
            let next = whole.slice(64 * layer..64 * layer + WORDS)?;
            stream.copy(&last, &next)?;
            launch_over(stream, &add_one, &next)?;
            last = next;
        }
        stream.copy(&last, &first)?;
        Ok(stream.copy(&lasting, &second)?)
    })?;
    let found = graph.temporary_bytes();
    ensure!(
        (LARGEST..4 * LARGEST).contains(&found),
        "expected room for about two temporaries of {LARGEST} bytes, found {found} bytes"
    );
    for replay in 0..2 {
        stream.replay(&graph)?;
        arena.expect_copy(0, 4 * WORDS, 4 * WORDS);
        arena.expect_added(0, WORDS, layers);
        arena.check(format_args!("replay {replay}"))?;
    }
    Ok(())
}

/// A copy by way of a temporary, with a part in the middle that is no plain command.
fn copy_by_detour(stream: &StreamHandle, src: &Buffer<u32>, dst: &Buffer<u32>) -> Result<()> {
    let detour = stream.alloc::<u32>(WORDS + 16)?;
    let (front, back) = (detour.slice(..WORDS)?, detour.slice(16..)?);
    stream.copy(src, &front)?;
    stream.copy(&front, &back)?;
    Ok(stream.copy(&back, dst)?)
}

/// After the rebinding, the two replays have nothing in common but the temporary.
fn temporaries_of_two_streams(cx: &Context) -> Result<()> {
    let arena = || Arena::new(&cx.device, 4 * WORDS);
    let (sources, mut results) = ([arena()?, arena()?], [arena()?, arena()?]);
    let (src, dst) = (sources[0].all()?, results[0].all()?);
    let mut graph = record(&cx.device, |stream| copy_by_detour(stream, &src, &dst))?;
    let slots = [graph.buffer_slot(&src)?, graph.buffer_slot(&dst)?];
    let streams = [cx.device.stream()?, cx.device.stream()?];
    // Both start at one moment, and would then run side by side.
    cx.stall(&streams[0])?;
    streams[1].wait_event(&streams[0].record()?)?;
    for ((stream, source), result) in streams.iter().zip(&sources).zip(&mut results) {
        let (src, dst) = (source.all::<u32>()?, result.all::<u32>()?);
        graph.rebind().buffer(&slots[0], &src).buffer(&slots[1], &dst).apply()?;
        stream.replay(&graph)?;
        result.expect(0, source.bytes(0, 4 * WORDS));
    }
    results.iter().try_for_each(|result| result.check("one of two replays at once"))
}

/// No replay may write the temporary while another still needs it, or an addition would be lost.
fn temporaries_of_many_threads(cx: &Context) -> Result<()> {
    const THREADS: usize = 3;
    let (add_one, replays) = (cx.kernel("add_one")?, cx.scaled(30, 2));
    let mut arena = Arena::new(&cx.device, 4 * WORDS)?;
    let data = arena.all()?;
    let graph = record(&cx.device, |stream| {
        let temporary = stream.duplicate(&data)?;
        launch_over(stream, &add_one, &temporary)?;
        copy_by_detour(stream, &temporary, &data)
    })?;
    on_threads(THREADS, |_| {
        let stream = cx.device.stream()?;
        Ok((0..replays).try_for_each(|_| stream.replay(&graph))?)
    })?;
    arena.expect_added(0, WORDS, THREADS * replays);
    arena.check(format_args!("{replays} replays by each of {THREADS} threads"))
}

fn kept_buffers_are_no_temporaries(cx: &Context) -> Result<()> {
    let (stream, mut input) = (cx.device.stream()?, Arena::new(&cx.device, 4 * WORDS)?);
    let mut kept = Vec::new();
    let graph = record(&cx.device, |stream| {
        let temporary = stream.duplicate::<u32>(&input.all()?)?;
        // Only a part is kept, which is enough.
        kept.push(stream.duplicate(&temporary)?.slice(8..)?);
        drop(temporary);
        let workspace = stream.workspace();
        (0..2).try_for_each(|_| Ok(stream.fill(&workspace.alloc::<u32>(WORDS)?, 0)?))
    })?;
    for replay in 0..2 {
        input.refresh(&stream)?;
        stream.replay(&graph)?;
        let (expected, found) = (input.model(32, WORDS - 8), cx.device.download(&kept[0])?);
        expect_same(format_args!("the step's result in replay {replay}"), &expected, &found)?;
    }
    Ok(())
}

fn no_room_for_the_temporaries(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (src, mut dst) = (Arena::new(&device, 4 * WORDS)?, Arena::new(&device, 4 * WORDS)?);
    let recorder = device.record_graph("hungry")?;
    copy_by_detour(recorder.stream(), &src.all()?, &dst.all()?)?;
    device.set_budget(MemoryKind::Device, Some(live_bytes(&device)));
    let Err(Refused { error, value: recorder, .. }) = recorder.finish() else {
        anyhow::bail!("expected no room for the block within the budget, found success")
    };
    expect_error("a block beyond the budget", ErrorKind::OutOfMemory, Err::<(), _>(error))?;
    device.set_budget(MemoryKind::Device, None);
    device.stream()?.replay(&recorder.finish()?)?;
    dst.expect(0, src.bytes(0, 4 * WORDS));
    dst.check("a recording that was finished at the second attempt")
}
