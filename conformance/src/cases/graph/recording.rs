//! What a recording takes and refuses.

use std::time::Duration;

use anyhow::Result;
use hal_core::{Access, Buffer, ErrorKind, EventHandle, Grid, StreamHandle, Timing};

use super::{AREA, launch_over};
use crate::case::cases;
use crate::support::{Arena, Context, Gate, expect_eq, expect_error, record};

cases! { AREA;
    recording_runs_nothing: Recording;
    recording_waits_for_nothing: Recording;
    calls_that_cannot_be_recorded: Recording;
    bad_calls_leave_the_recording_usable: Recording;
    graphs_without_work: Recording, Replay;
}

fn recording_runs_nothing(cx: &Context) -> Result<()> {
    let (add_one, mut arena) = (cx.kernel("add_one")?, Arena::new(&cx.device, 256)?);
    let step = |stream: &StreamHandle| {
        stream.fill(&arena.view(0, 16)?, 7u32)?;
        stream.write(&[9u32; 16], &arena.view(64, 16)?)?;
        launch_over(stream, &add_one, &arena.view(32, 16)?)
    };
    let abandoned = cx.device.record_graph("abandoned")?;
    step(abandoned.stream())?;
    arena.check("during a recording")?;
    drop(abandoned);
    let graph = record(&cx.device, step)?;
    cx.device.synchronize()?;
    arena.check("after two recordings")?;

    cx.device.stream()?.replay(&graph)?;
    arena.expect(0, &[[7u32; 8], [8; 8], [10; 8], [9; 8]]);
    arena.check("the first replay")
}

/// A recording is no use of its buffers, so neither held work nor a guard stands in its way.
fn recording_waits_for_nothing(cx: &Context) -> Result<()> {
    let (held, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 64)?);
    let (pending, guarded) = (cx.device.alloc::<u32>(8)?, cx.device.alloc_pinned::<u32>(8)?);
    let (gate, mut guard) = (Gate::hold(&held)?, guarded.write()?);
    held.fill(&pending, 1)?;
    let graph = record(&cx.device, |stream| {
        stream.copy(&pending, &out.view(0, 8)?)?;
        Ok(stream.copy(&guarded, &out.view(32, 8)?)?)
    })?;
    guard.fill(2);
    drop((gate, guard));
    cx.device.stream()?.replay(&graph)?;
    out.expect(0, &[[1u32; 8], [2; 8]]);
    out.check("buffers that were written after the recording")
}

type Call = fn(&StreamHandle, &Buffer<u32>) -> hal_core::Result<()>;

const UNRECORDABLE: &[(&str, Call)] = &[
    ("a wait for the stream", |stream, _| stream.synchronize()),
    ("a timed wait", |stream, _| stream.synchronize_timeout(Duration::from_secs(600))),
    ("a query", |stream, _| stream.is_done().map(drop)),
    ("an event", |stream, _| stream.record().map(drop)),
    ("a wait for an event", |stream, _| stream.wait_event(&stream.device().stream()?.record()?)),
    ("a wait for a new event", |stream, _| stream.wait_event(&EventHandle::new(Timing::Off))),
    ("a download", |stream, data| stream.download(data).map(drop)),
    ("a download's future", |stream, data| stream.download_async(data).map(drop)),
    ("a callback", |stream, _| stream.callback(|before| before)),
    ("a host task", |stream, data| stream.host_task(&[data.used_as(Access::Read)], |_| Ok(()))),
    // SAFETY: the work queues nothing.
    ("foreign work", |stream, _| unsafe { stream.foreign(&[], |_| Ok(())) }),
    ("a replay", |stream, _| stream.replay(&stream.device().record_graph("inner")?.finish()?)),
    ("a renewal", |stream, _| stream.renew()),
    ("another allocator", |stream, _| stream.set_allocator(None)),
];

fn calls_that_cannot_be_recorded(cx: &Context) -> Result<()> {
    let mut out = Arena::new(&cx.device, 64 * UNRECORDABLE.len())?;
    let recorder = cx.device.record_graph("patient")?;
    let stream = recorder.stream().clone();
    for (index, (what, call)) in UNRECORDABLE.iter().enumerate() {
        let row = out.view(64 * index, 16)?;
        expect_error(what, ErrorKind::Unsupported, call(&stream, &row))?;
        expect_eq(format_args!("the commands after {what}"), index, recorder.len())?;
        stream.fill(&row, index as u32)?;
        out.expect(64 * index, &[index as u32; 16]);
    }
    let graph = recorder.finish()?;
    expect_eq(
        "whether a call after the end is refused",
        true,
        stream.fill(&out.all()?, 0u8).is_err(),
    )?;
    cx.device.stream()?.replay(&graph)?;
    out.check("the calls between the refused ones")
}

fn bad_calls_leave_the_recording_usable(cx: &Context) -> Result<()> {
    let (add_one, mut arena) = (cx.kernel("add_one")?, Arena::new(&cx.device, 256)?);
    let (first, second) = (arena.view::<u32>(0, 16)?, arena.view::<u32>(64, 16)?);
    let (short, grid) = (second.slice(1..)?, Grid::items(16));
    let graph = record(&cx.device, |stream| {
        use ErrorKind::{InvalidArgument, OutOfBounds, ReadOnly, TooLarge};
        launch_over(stream, &add_one, &first)?;
        for (what, kind, outcome) in [
            ("a copy of two lengths", OutOfBounds, stream.copy(&first, &short)),
            ("a fill of an input", ReadOnly, stream.fill(&first.read_only(), 0)),
            ("a surplus argument", InvalidArgument, stream.launch(&add_one, grid, (&first, 1u32))),
            ("a huge group", TooLarge, stream.launch(&add_one, grid.group_size(u32::MAX), &first)),
            (
                "a batch whose last entry is bad",
                OutOfBounds,
                stream.copy_batch(&[(&second, &first), (&first, &short)]),
            ),
        ] {
            expect_error(what, kind, outcome)?;
        }
        launch_over(stream, &add_one, &first)
    })?;
    expect_eq("the commands", 2, graph.len())?;
    cx.device.stream()?.replay(&graph)?;
    arena.expect_added(0, 16, 2);
    arena.check("the launches around the refused calls")
}

fn graphs_without_work(cx: &Context) -> Result<()> {
    let (stream, arena) = (cx.device.stream()?, Arena::new(&cx.device, 64)?);
    let nothing = arena.view::<u32>(8, 0)?;
    stream.replay(&record(&cx.device, |_| Ok(()))?)?;
    stream.replay(&record(&cx.device, |stream| {
        stream.fill(&nothing, 1)?;
        stream.write(&[], &nothing)?;
        Ok(stream.copy(&stream.zeros(0)?, &nothing)?)
    })?)?;
    stream.synchronize()?;
    arena.check("transfers of no bytes")
}
