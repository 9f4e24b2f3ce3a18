//! Host tasks, which get their buffers as slices in stream order.

use std::sync::mpsc;

use anyhow::{Result, ensure};
use hal_core::Access::{Read, ReadWrite, Write};
use hal_core::{Buffer, ErrorKind, Grid, StreamHandle};

use super::failure::spreads;
use crate::case::cases;
use crate::support::{
    Arena, CAUSE, Context, Gate, KINDS, expect_cause, expect_eq, expect_error, expect_same, fail,
    launch_faulty, noise, planted,
};

cases! { "task";
    gets_exactly_its_views: HostTasks;
    between_launches: HostTasks, InOrder;
    ordered_between_streams: HostTasks, Hazards;
    blocks_only_its_stream: HostTasks, DropInFlight;
    queues_a_reader_of_its_output: HostTasks, AnyThread;
    large_buffers: HostTasks;
    uses_that_overlap: HostTasks;
    keeps_to_its_declared_uses: HostTasks;
    error_spreads: TaskFailure, Spread;
    panic_spreads: TaskFailure, Spread;
    skipped_after_a_failure: TaskFailure;
    skipped_after_a_kernel_fault: TaskFailure;
}

/// Queues a task that writes the bytes of `src` to `dst` in reverse.
fn reverse(stream: &StreamHandle, src: &Buffer, dst: &Buffer) -> hal_core::Result<()> {
    stream.host_task(&[src.used_as(Read), dst.used_as(Write)], |buffers| {
        let (src, dst) = (buffers.input::<u8>(0)?, buffers.output::<u8>(1)?);
        dst.copy_from_slice(src);
        dst.reverse();
        Ok(())
    })
}

fn reversed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

fn gets_exactly_its_views(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    for (from, to) in KINDS.into_iter().flat_map(|from| KINDS.map(|to| (from, to))) {
        let src = Arena::of_kind(&cx.device, from, 512)?;
        let mut dst = Arena::of_kind(&cx.device, to, 512)?;
        for (offset, size) in [(0, 256), (259, 77), (8, 0)] {
            reverse(&stream, &src.view(offset, size)?, &dst.view(offset, size)?)?;
            dst.expect(offset, &reversed(src.bytes(offset, size)));
        }
        dst.check(format_args!("tasks from {from:?} to {to:?} memory"))?;
        src.check("their input")?;
    }
    Ok(())
}

/// The task changes only one word of its buffer, and the others must keep their contents.
fn between_launches(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let mut arena = Arena::new(&cx.device, 256)?;
    let data = arena.view::<u32>(4, 50)?;
    cx.stall(&stream)?;
    for round in 0..cx.scaled(10, 2) {
        stream.launch(&add_one, Grid::items(50), &data)?;
        stream.host_task(&[data.used_as(ReadWrite)], move |buffers| {
            let words = buffers.output::<u32>(0)?;
            words[round] = words[round].wrapping_mul(3);
            Ok(())
        })?;
        arena.expect_added(4, 50, 1);
        arena.expect_words(4 + 4 * round, 1, |_, x| x.wrapping_mul(3));
    }
    arena.check("launches and tasks in turn")
}

fn ordered_between_streams(cx: &Context) -> Result<()> {
    let (busy, stream, later) = (cx.device.stream()?, cx.device.stream()?, cx.device.stream()?);
    for kind in KINDS.into_iter().take(2) {
        let arena = |kind| Arena::of_kind(&cx.device, kind, 256);
        let (mut src, dst, mut saved, mut copied) =
            (arena(kind)?, arena(kind)?, arena(KINDS[0])?, arena(KINDS[0])?);
        cx.stall(&busy)?;
        src.refresh(&busy)?;
        busy.copy::<u8>(&dst.all()?, &saved.all()?)?;
        saved.expect(0, dst.bytes(0, 256));
        reverse(&stream, &src.all()?, &dst.all()?)?;
        copied.expect(0, &reversed(src.bytes(0, 256)));
        src.refresh(&later)?;
        later.copy::<u8>(&dst.all()?, &copied.all()?)?;
        copied.check(format_args!(
            "a task's result in {kind:?} memory, between two writes to its input"
        ))?;
        saved.check("a read of its output before it")?;
    }
    Ok(())
}

/// The task waits for the case, which meanwhile drops its buffers and reads its input elsewhere.
fn blocks_only_its_stream(cx: &Context) -> Result<()> {
    let (stream, other, data) = (cx.device.stream()?, cx.device.stream()?, noise::<u8>(256));
    let (input, ((started, start), (resume, resumed)), (sender, seen)) =
        (stream.upload(&data)?, (mpsc::channel(), mpsc::channel::<()>()), mpsc::channel());
    stream.host_task(&[input.used_as(Read)], move |buffers| {
        let _ = (started.send(()), resumed.recv());
        let _ = sender.send(buffers.input::<u8>(0)?.to_vec());
        Ok(())
    })?;
    start.recv()?;
    expect_same("a read beside the running task", &data, &other.download(&input)?)?;
    expect_eq("whether the task's stream is done", false, stream.is_done()?)?;
    drop(input);
    let _reused = (stream.zeros::<u8>(256)?, other.zeros::<u8>(256)?);
    drop(resume);
    expect_same("the task's dropped input", &data, &seen.recv()?)
}

/// The task may start while its own call is still queueing the copy that brings its output back.
fn queues_a_reader_of_its_output(cx: &Context) -> Result<()> {
    let (stream, other) = (cx.device.stream()?, cx.device.stream()?);
    let (output, mut copied) = (stream.zeros::<u32>(16)?, Arena::new(&cx.device, 64)?);
    for round in 1..=cx.scaled(20, 2) as u32 {
        let (other, src, dst) = (other.clone(), output.clone(), copied.all()?);
        stream.host_task(&[output.used_as(Write)], move |buffers| {
            other.copy(&src, &dst)?;
            buffers.output::<u32>(0)?.fill(round);
            Ok(())
        })?;
        stream.synchronize()?;
        copied.expect(0, &[round; 16]);
        copied.check(format_args!("the copy that task {round} queued"))?;
    }
    Ok(())
}

/// Larger than a staging buffer, and queued behind a gate, where a caller that waited would hang.
fn large_buffers(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let (stream, size) = (cx.device.stream()?, hal_core::STAGING_LIMIT + 4099);
    let (src, mut dst) = (Arena::new(&cx.device, size)?, Arena::new(&cx.device, size)?);
    let gate = Gate::hold(&stream)?;
    reverse(&stream, &src.all()?, &dst.all()?)?;
    gate.open();
    dst.expect(0, &reversed(src.bytes(0, size)));
    dst.check(format_args!("a task on {size} bytes"))
}

fn uses_that_overlap(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    for kind in KINDS {
        let mut arena = Arena::of_kind(&cx.device, kind, 256)?;
        let (first, second, out) =
            (arena.view::<u8>(0, 60)?, arena.view::<u8>(30, 60)?, arena.view::<u8>(90, 60)?);
        for accesses in [[Read, Write], [ReadWrite, Read], [Write, Write]] {
            let uses = [first.used_as(accesses[0]), second.used_as(accesses[1])];
            let outcome = stream.host_task(&uses, |_| Err(planted()));
            expect_error(
                format_args!("an overlap of {accesses:?}"),
                ErrorKind::InvalidArgument,
                outcome,
            )?;
        }
        // Inputs may overlap, and an output may touch them.
        stream.host_task(
            &[first.used_as(Read), second.used_as(Read), out.used_as(Write)],
            |buffers| {
                let (first, second) = (buffers.input::<u8>(0)?, buffers.input::<u8>(1)?);
                let terms = first.iter().zip(second);
                buffers
                    .output::<u8>(2)?
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(out, (a, b))| *out = a ^ b);
                Ok(())
            },
        )?;
        let expected: Vec<_> =
            (0..60).map(|at| arena.bytes(at, 1)[0] ^ arena.bytes(30 + at, 1)[0]).collect();
        arena.expect(90, &expected);
        arena.check(format_args!("overlapping inputs in {kind:?} memory"))?;
    }
    Ok(())
}

fn keeps_to_its_declared_uses(cx: &Context) -> Result<()> {
    let (stream, arena, (sender, answers)) =
        (cx.device.stream()?, Arena::new(&cx.device, 256)?, mpsc::channel());
    let (input, output) = (arena.view::<u8>(0, 6)?, arena.view::<u8>(64, 8)?);
    let outcome = stream.host_task(&[input.read_only().used_as(Write)], |_| Err(planted()));
    expect_error("a write to a read-only view", ErrorKind::ReadOnly, outcome)?;
    stream.host_task(&[input.used_as(Read), output.used_as(ReadWrite)], move |buffers| {
        let _first = buffers.output::<u8>(1)?;
        let _ = sender.send([
            ("an input as an output", buffers.output::<u8>(0).is_ok()),
            ("six bytes as words", buffers.input::<u32>(0).is_ok()),
            ("an output a second time", buffers.output::<u8>(1).is_ok()),
            ("an output that is out, as an input", buffers.input::<u8>(1).is_ok()),
            ("a buffer past the last", buffers.input::<u8>(2).is_ok()),
        ]);
        Ok(())
    })?;
    for (what, was_given) in answers.recv()? {
        ensure!(!was_given, "{what}: expected a refusal, found a slice");
    }
    arena.check("a task that wrote nothing")
}

fn error_spreads(cx: &Context) -> Result<()> {
    spreads(&cx.fresh()?, |stream, out| {
        Ok(stream.host_task(&[out.used_as(Write)], |_| Err(planted()))?)
    })
}

fn panic_spreads(cx: &Context) -> Result<()> {
    spreads(&cx.fresh()?, |stream, out| {
        // Not `panic!`, whose hook would print.
        Ok(stream
            .host_task(&[out.used_as(ReadWrite)], |_| std::panic::resume_unwind(Box::new(CAUSE)))?)
    })
}

/// `spoil` fails a stream while it writes the buffer. One task follows it there, and one reads that.
fn is_skipped(
    cx: &Context,
    spoil: impl Fn(&StreamHandle, &Buffer<u32>) -> Result<()>,
) -> Result<()> {
    let device = cx.fresh()?;
    let (failing, reader, (ran, runs)) = (device.stream()?, device.stream()?, mpsc::channel());
    let (spoilt, out) = (device.alloc::<u32>(16)?, device.alloc_pinned::<u32>(16)?);
    let gate = Gate::hold(&failing)?;
    spoil(&failing, &spoilt)?;
    let reading = [spoilt.used_as(Read), out.used_as(Write)];
    for (stream, uses, what) in
        [(&failing, &[][..], "the next task"), (&reader, &reading, "the reader")]
    {
        let ran = ran.clone();
        stream.host_task(uses, move |_| ran.send(what).or(Ok(())))?;
    }
    drop((ran, gate));
    expect_cause("the reader's stream", CAUSE, reader.synchronize())?;
    expect_cause("its output", CAUSE, out.read())?;
    // The channel closes once both tasks have been dropped.
    expect_eq("the tasks that ran", Vec::<&str>::new(), runs.iter().collect())
}

fn skipped_after_a_failure(cx: &Context) -> Result<()> {
    is_skipped(cx, |stream, out| Ok(fail(stream).and_then(|()| stream.fill(out, 1))?))
}

fn skipped_after_a_kernel_fault(cx: &Context) -> Result<()> {
    is_skipped(cx, launch_faulty)
}
