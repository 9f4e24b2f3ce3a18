//! The order of work within and between streams.

use std::sync::mpsc;

use anyhow::{Result, ensure};
use hal_core::{Buffer, Grid, MemoryKind, Priority, StreamHandle, StreamOptions};

use crate::case::cases;
use crate::support::{Arena, Context, Gate, expect_eq, expect_same, noise};

cases! { "order";
    uploads_between_copies: InOrder;
    uploads_between_launches: InOrder;
    last_write_wins: InOrder;
    through_pinned_memory: InOrder, HostMemory;
    chain_of_launches: InOrder;
    explicit_wait: StreamWait;
    wait_for_several_streams: StreamWait;
    read_after_write: Hazards, StreamWait;
    write_after_read: Hazards, StreamWait;
    write_after_write: Hazards, StreamWait;
    launches_on_two_streams: Hazards, StreamWait;
    relay_around_streams: Hazards;
    neighbouring_bytes_on_two_streams: Hazards;
    unrelated_work_is_not_held: Callbacks;
    source_dropped_and_reused: DropInFlight, Hazards;
    stream_dropped_with_work: DropInFlight;
    module_dropped_with_work: DropInFlight;
    runs_without_polling: Progress;
    flood_of_copies: BackPressure;
    flood_of_launches: BackPressure;
    priorities_and_flags: StreamOptions;
    many_streams: InOrder;
}

const WORDS: usize = 256;

fn words(cx: &Context, count: usize) -> Result<Arena> {
    Arena::new(&cx.device, count * 4)
}

fn two_streams(cx: &Context) -> Result<(StreamHandle, StreamHandle)> {
    Ok((cx.device.stream()?, cx.device.stream()?))
}

/// Writes a new value to one buffer before each of several readers, with no wait in between.
fn interleave_uploads(
    cx: &Context,
    read: impl Fn(&StreamHandle, &Buffer<u32>, &Buffer<u32>) -> hal_core::Result<()>,
) -> Result<()> {
    let (stream, mut out) = (cx.device.stream()?, words(cx, 8 * WORDS)?);
    let x = stream.alloc(WORDS)?;
    for round in 0..8 {
        if round == 4 {
            cx.stall(&stream)?;
        }
        let data = noise::<u32>(WORDS);
        stream.write(&data, &x)?;
        read(&stream, &x, &out.view(round * WORDS * 4, WORDS)?)?;
        out.expect(round * WORDS * 4, &data);
    }
    out.check("what each reader saw of the upload before it")
}

fn uploads_between_copies(cx: &Context) -> Result<()> {
    interleave_uploads(cx, StreamHandle::copy)
}

/// Uploads have overtaken launches in CubeCL.
fn uploads_between_launches(cx: &Context) -> Result<()> {
    let combine = cx.kernel("combine")?;
    interleave_uploads(cx, |stream, x, out| {
        stream.launch(&combine, Grid::items(WORDS), (out, x, None::<&Buffer<u32>>, 1u32))
    })
}

fn last_write_wins(cx: &Context) -> Result<()> {
    let (stream, source, mut out) = (cx.device.stream()?, words(cx, WORDS)?, words(cx, 9 * WORDS)?);
    cx.stall(&stream)?;
    for slot in 0..9 {
        let (offset, view) = (slot * WORDS * 4, out.view::<u32>(slot * WORDS * 4, WORDS)?);
        for way in [slot / 3, slot % 3] {
            let data = noise::<u32>(WORDS);
            match way {
                0 => stream.write(&data, &view).map(|()| out.expect(offset, &data))?,
                1 => stream.fill(&view, data[0]).map(|()| out.expect(offset, &[data[0]; WORDS]))?,
                _ => {
                    stream.copy(&source.all()?, &view)?;
                    out.expect(offset, &source.model::<u32>(0, WORDS));
                }
            }
        }
    }
    out.check("each pair of upload, fill and copy to one place")
}

fn through_pinned_memory(cx: &Context) -> Result<()> {
    let (first, second) = two_streams(cx)?;
    for uploader in [&first, &second] {
        let (source, mut out) = (words(cx, WORDS)?, words(cx, WORDS)?);
        let pinned = Arena::of_kind(&cx.device, MemoryKind::Pinned, WORDS * 4)?.all::<u32>()?;
        cx.stall(&first)?;
        first.copy(&source.all()?, &pinned)?;
        uploader.copy(&pinned, &out.all()?)?;
        first.fill(&pinned, 0)?;
        out.expect(0, &source.model::<u32>(0, WORDS));
        out.check("an upload of what was just downloaded")?;
    }
    Ok(())
}

fn chain_of_launches(cx: &Context) -> Result<()> {
    let (add_one, scale) = (cx.kernel("add_one")?, cx.kernel("scale")?);
    let (stream, mut data) = (cx.device.stream()?, words(cx, WORDS)?);
    for _ in 0..cx.scaled(150, 10) {
        stream.launch(&add_one, Grid::items(WORDS), data.all::<u32>()?)?;
        stream.launch(&scale, Grid::items(WORDS), data.all::<u32>()?)?;
        data.expect_words(0, WORDS, |_, x| x.wrapping_add(1).wrapping_mul(crate::kernels::FACTOR));
    }
    data.check("additions and multiplications in turn")
}

/// The streams share no memory, so only the driver's wait can order them. The waiter's own event
/// is asked, and then the earlier one must be done.
fn waits_for(cx: &Context, count: usize) -> Result<()> {
    let (waiter, marker) = (cx.device.stream()?, cx.device.alloc::<u32>(WORDS)?);
    let mut events = Vec::new();
    for _ in 0..count {
        let busy = cx.device.stream()?;
        cx.stall(&busy)?;
        events.push(busy.record()?);
    }
    events.iter().try_for_each(|event| waiter.wait_event(event))?;
    waiter.fill(&marker, 1)?;
    waiter.synchronize()?;
    let done = events.iter().map(|event| event.is_done()).collect::<hal_core::Result<Vec<_>>>()?;
    expect_eq("whether the awaited events are done once the waiter is", vec![true; count], done)
}

fn explicit_wait(cx: &Context) -> Result<()> {
    (0..3).try_for_each(|_| waits_for(cx, 1))
}

fn wait_for_several_streams(cx: &Context) -> Result<()> {
    waits_for(cx, 3)
}

fn read_after_write(cx: &Context) -> Result<()> {
    let ((writer, reader), x, mut out) = (two_streams(cx)?, words(cx, WORDS)?, words(cx, WORDS)?);
    for value in [1u32, 2, 3] {
        cx.stall(&writer)?;
        writer.fill(&x.all()?, value)?;
        reader.copy::<u32>(&x.all()?, &out.all()?)?;
        out.expect(0, &[value; WORDS]);
        out.check("a copy of what a busy stream writes")?;
    }
    Ok(())
}

fn write_after_read(cx: &Context) -> Result<()> {
    let ((writer, reader), mut x, mut out) =
        (two_streams(cx)?, words(cx, WORDS)?, words(cx, WORDS)?);
    for _ in 0..3 {
        let next = noise::<u32>(WORDS);
        cx.stall(&reader)?;
        reader.copy::<u32>(&x.all()?, &out.all()?)?;
        writer.write(&next, &x.all()?)?;
        out.expect(0, &x.model::<u32>(0, WORDS));
        x.expect(0, &next);
        out.check("a busy stream's copy of what is overwritten next").and(x.check("the write"))?;
    }
    Ok(())
}

fn write_after_write(cx: &Context) -> Result<()> {
    let ((first, second), mut x) = (two_streams(cx)?, words(cx, WORDS)?);
    for value in [1u32, 2, 3] {
        cx.stall(&first)?;
        first.fill(&x.all()?, 0u32)?;
        second.fill(&x.all()?, value)?;
        cx.device.synchronize()?;
        x.expect(0, &[value; WORDS]);
        x.check("the later of two streams' writes")?;
    }
    Ok(())
}

fn launches_on_two_streams(cx: &Context) -> Result<()> {
    let (add_one, scale) = (cx.kernel("add_one")?, cx.kernel("scale")?);
    let ((first, second), mut data) = (two_streams(cx)?, words(cx, WORDS)?);
    for _ in 0..3 {
        cx.stall_with_kernel(&first)?;
        first.launch(&add_one, Grid::items(WORDS), data.all::<u32>()?)?;
        second.launch(&scale, Grid::items(WORDS), data.all::<u32>()?)?;
        data.expect_words(0, WORDS, |_, x| x.wrapping_add(1).wrapping_mul(crate::kernels::FACTOR));
    }
    data.check("an addition on a busy stream, then a multiplication on another")
}

fn relay_around_streams(cx: &Context) -> Result<()> {
    const HOPS: usize = 60;
    let streams = [cx.device.stream()?, cx.device.stream()?, cx.device.stream()?];
    let mut track = words(cx, (HOPS + 1) * 16)?;
    cx.stall(&streams[0])?;
    for (hop, stream) in (0..HOPS).zip(streams.iter().cycle()) {
        stream.copy::<u8>(&track.view(hop * 64, 64)?, &track.view((hop + 1) * 64, 64)?)?;
        track.expect((hop + 1) * 64, &track.model::<u8>(0, 64));
    }
    track.check("a value handed from stream to stream")
}

/// A backend that updates whole words behind the scenes loses one stream's bytes here.
fn neighbouring_bytes_on_two_streams(cx: &Context) -> Result<()> {
    let ((even, odd), mut bytes) = (two_streams(cx)?, Arena::new(&cx.device, 200)?);
    for (at, stream) in (0..200).zip([&even, &odd].into_iter().cycle()) {
        stream.fill(&bytes.view(at, 1)?, at as u8)?;
        bytes.expect(at, &[at as u8]);
    }
    bytes.check("alternate bytes from two streams")
}

fn unrelated_work_is_not_held(cx: &Context) -> Result<()> {
    let (held, free) = two_streams(cx)?;
    let (shared, mut out) = (words(cx, WORDS)?, Arena::new(&cx.device, 1 << 17)?);
    let far = 1 << 16;
    let gate = Gate::hold(&held)?;
    held.copy::<u32>(&shared.all()?, &out.view(0, WORDS)?)?;
    free.copy::<u32>(&shared.all()?, &out.view(far, WORDS)?)?;
    let data = shared.model::<u32>(0, WORDS);
    expect_same("a second reader's copy", &data, &free.download(&out.view(far, WORDS)?)?)?;
    expect_eq("whether the held stream is done", false, held.is_done()?)?;
    gate.open();
    out.expect(0, &data);
    out.expect(far, &data);
    out.check("both copies")
}

/// A known trap in PyTorch: dropping a buffer that another stream has yet to read.
fn source_dropped_and_reused(cx: &Context) -> Result<()> {
    let (owner, reader) = two_streams(cx)?;
    for len in [WORDS, cx.scaled(1 << 20, 1 << 12)] {
        let (data, mut out) = (noise::<u32>(len), words(cx, len)?);
        let x = owner.upload(&data)?;
        cx.stall(&reader)?;
        reader.copy(&x, &out.all()?)?;
        drop(x);
        let _successors = [owner.zeros::<u32>(len)?, owner.zeros(len)?];
        out.expect(0, &data);
        out.check("a late copy of a dropped buffer")?;
    }
    Ok(())
}

fn stream_dropped_with_work(cx: &Context) -> Result<()> {
    let (stream, mut out, data) = (cx.device.stream()?, words(cx, WORDS)?, noise::<u32>(WORDS));
    cx.stall(&stream)?;
    stream.copy(&stream.upload(&data)?, &out.all()?)?;
    drop(stream);
    cx.device.trim();
    out.expect(0, &data);
    out.check("the work of a dropped stream")
}

fn module_dropped_with_work(cx: &Context) -> Result<()> {
    cx.require(hal_core::Feature::Constants)?;
    let scale =
        cx.device.load(&cx.source_with(&["scale"])?.constant("FACTOR", 11u32))?.kernel("scale")?;
    let (stream, mut data) = (cx.device.stream()?, words(cx, WORDS)?);
    cx.stall(&stream)?;
    stream.launch(&scale, Grid::items(WORDS), data.all::<u32>()?)?;
    drop(scale);
    cx.device.clear_module_cache();
    data.expect_words(0, WORDS, |_, x| x.wrapping_mul(11));
    data.check("a launch of a dropped kernel")
}

fn runs_without_polling(cx: &Context) -> Result<()> {
    let (stream, (sender, receiver)) = (cx.device.stream()?, mpsc::channel());
    let mut out = words(cx, WORDS)?;
    stream.fill(&out.all()?, 5u32)?;
    stream.callback(move |before| sender.send(before).or(Ok(())))?;
    receiver.recv()??;
    out.expect(0, &[5u32; WORDS]);
    out.check("the work before the callback")
}

/// Runs `step` many times, and checks that staging memory does not pile up meanwhile.
fn flood(
    cx: &Context,
    steps: usize,
    mut step: impl FnMut(u32) -> hal_core::Result<()>,
) -> Result<()> {
    const ALLOWANCE: usize = 128 << 20;
    let reserved = |kind| cx.device.memory_stats(kind).reserved;
    let total = || reserved(MemoryKind::Pinned) + reserved(MemoryKind::Device);
    let before = total();
    for index in 0..steps {
        step(index as u32)?;
        if index % 1000 == 999 {
            cx.progress();
            let grown = total().saturating_sub(before);
            ensure!(grown <= ALLOWANCE, "expected at most {ALLOWANCE} more bytes, found {grown}");
        }
    }
    Ok(())
}

fn flood_of_copies(cx: &Context) -> Result<()> {
    const LEN: usize = 8192;
    let (stream, mut out) = (cx.device.stream()?, words(cx, LEN)?);
    let (view, mut data) = (out.all()?, noise::<u32>(LEN));
    cx.stall(&stream)?;
    flood(cx, cx.scaled(6000, 100), |index| {
        data[0] = index;
        stream.write(&data, &view)
    })?;
    out.expect(0, &data);
    out.check("the last of many uploads")
}

/// In wgpu, queues have grown without bound.
fn flood_of_launches(cx: &Context) -> Result<()> {
    let (combine, stream) = (cx.kernel("combine")?, cx.device.stream()?);
    let (mut sum, term) = (words(cx, 1)?, stream.alloc::<u32>(1)?);
    let (view, steps) = (sum.all::<u32>()?, cx.scaled(66_000, 100));
    cx.stall_with_kernel(&stream)?;
    flood(cx, steps, |index| {
        stream.write(&[index], &term)?;
        stream.launch(&combine, Grid::items(1), (&view, &view, &term, 3u32))
    })?;
    sum.expect_words(0, 1, |_, x| {
        (0..steps as u32).fold(x, |x, i| x.wrapping_mul(3).wrapping_add(i))
    });
    sum.check("a sum over many uploads and launches")
}

fn priorities_and_flags(cx: &Context) -> Result<()> {
    let options = StreamOptions::new;
    let all = [
        options().priority(Priority::Low),
        options().priority(Priority::High).label("a \"label\"\0 of any text"),
        options().fast_launch(true),
        options().fast_sync(true),
        options().priority(Priority::High).fast_launch(true).fast_sync(true),
    ];
    let mut track = words(cx, (all.len() + 1) * 16)?;
    for (hop, options) in all.iter().enumerate() {
        let stream = cx.device.stream_with(options)?;
        if hop == 0 {
            cx.stall(&stream)?;
        }
        stream.copy::<u8>(&track.view(hop * 64, 64)?, &track.view((hop + 1) * 64, 64)?)?;
        track.expect((hop + 1) * 64, &track.model::<u8>(0, 64));
    }
    track.check("a value handed from a low stream to higher ones")
}

/// More streams in turn than a driver allows at once, so that a leaked one shows.
fn many_streams(cx: &Context) -> Result<()> {
    let mut out = words(cx, 16 * 16)?;
    for round in 0..cx.scaled(70, 2) as u32 {
        let streams = (0..16).map(|_| cx.device.stream()).collect::<hal_core::Result<Vec<_>>>()?;
        for (index, stream) in streams.iter().enumerate() {
            stream.fill(&out.view(index * 64, 16)?, round)?;
        }
        out.expect(0, &[round; 16 * 16]);
        out.check("one fill on each of 16 streams")?;
    }
    Ok(())
}
