//! Calls that keep the host from waiting: a download's future, `try_read`, `wait_any` and `flush`.
//!
//! Most cases make the call behind a gate, where one that waited would hang.

use std::pin::pin;
use std::task::{self, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use hal_core::{Download, ErrorKind, EventHandle, MemoryKind};

use crate::case::cases;
use crate::support::{
    Arena, Brake, CAUSE, Context, Gate, KINDS, Tap, block_on, expect_cause, expect_eq,
    expect_error, expect_same, fail, noise, on_threads, poll_for, poll_until,
};

cases! { "nonblocking";
    downloads_keep_their_place: Downloads;
    download_behind_a_gate: Downloads;
    download_of_any_memory: Downloads;
    large_download: Downloads;
    download_is_dropped_or_outlives_all: Downloads, DropInFlight;
    try_read_and_write: TryAccess;
    try_read_is_polled: TryAccess, Completion, Progress;
    failures_are_reported: Downloads, TryAccess, WaitAny, Sticky;
    first_of_several_events: WaitAny;
    first_event_has_really_ended: WaitAny, Completion;
    flush_waits_for_nothing: Flush;
    flush_starts_a_batch: Flush, Progress;
}

const SIZE: usize = 1024;

type Collect = fn(Download<u8>) -> hal_core::Result<Vec<u8>>;

/// The ways to get a download's result.
const COLLECTORS: [Collect; 3] = [block_on, Download::wait, |download| {
    poll_until(|| download.event().is_done())?;
    download.wait()
}];

/// As a decoder reads each token while the next step is queued. The last is collected first.
fn downloads_keep_their_place(cx: &Context) -> Result<()> {
    let (stream, other, mut arena) =
        (cx.device.stream()?, cx.device.stream()?, Arena::new(&cx.device, SIZE)?);
    let mut pending = Vec::new();
    cx.stall(&stream)?;
    for round in 0..2 * COLLECTORS.len() {
        arena.refresh(if round % 3 == 2 { &other } else { &stream })?;
        pending.push((stream.download_async(&arena.all()?)?, arena.model(0, SIZE)));
    }
    arena.refresh(&other)?;
    for (round, (download, expected)) in pending.into_iter().enumerate().rev() {
        expect_same(
            format_args!("download {round}"),
            &expected,
            &COLLECTORS[round % 3](download)?,
        )?;
    }
    Ok(())
}

/// The future is first polled here, and must then wake the thread that it has moved to.
fn download_behind_a_gate(cx: &Context) -> Result<()> {
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, SIZE)?);
    let gate = Gate::hold(&stream)?;
    arena.refresh(&stream)?;
    let mut download = stream.download_async::<u8>(&arena.all()?)?;
    let poll = pin!(&mut download).poll(&mut task::Context::from_waker(Waker::noop()));
    ensure!(poll.is_pending(), "expected a held download to be pending, found it ready");
    expect_eq("whether its event is done", false, download.event().is_done()?)?;
    let (download, gate) =
        (parking_lot::Mutex::new(Some(download)), parking_lot::Mutex::new(Some(gate)));
    on_threads(2, |_| {
        let Some(download) = download.lock().take() else {
            drop(gate.lock().take());
            return Ok(());
        };
        expect_same("the download", arena.bytes(0, SIZE), &block_on(download)?)
    })
}

fn download_of_any_memory(cx: &Context) -> Result<()> {
    let (stream, other) = (cx.device.stream()?, cx.fresh()?);
    let places =
        KINDS.map(|kind| (&cx.device, kind)).into_iter().chain([(&other, MemoryKind::Device)]);
    for (device, kind) in places {
        let arena = Arena::of_kind(device, kind, SIZE)?;
        for (offset, len) in [(0, 0), (3, 1), (5, 77), (64, 128)] {
            let found = stream.download_async::<[u8; 3]>(&arena.view(offset, len)?)?.wait()?;
            let what = format_args!("{len} triples at offset {offset} of {kind:?} memory");
            expect_same(what, &arena.model(offset, len), &found)?;
        }
    }
    Ok(())
}

/// A blocking download of this size takes turns with the stream, which this one must not do.
fn large_download(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let (stream, data) = (cx.device.stream()?, noise::<u8>(2 * hal_core::STAGING_LIMIT + 5));
    let buffer = stream.upload(&data)?;
    let gate = Gate::hold(&stream)?;
    let download = stream.download_async(&buffer)?;
    stream.fill(&buffer.slice(..SIZE)?, 0)?;
    gate.open();
    expect_same("the download", &data, &download.wait()?)
}

fn download_is_dropped_or_outlives_all(cx: &Context) -> Result<()> {
    let (device, data) = (cx.fresh()?, noise::<u8>(SIZE));
    let stream = device.stream()?;
    let source = stream.upload(&data)?;
    cx.stall(&stream)?;
    drop(stream.download_async(&source)?);
    // This may get the memory that the dropped download has yet to write.
    let next = Arena::over(device.alloc_pinned(SIZE)?)?;
    let kept = stream.download_async(&source)?;
    drop((source, stream, device));
    expect_same("a download whose handles were dropped", &data, &block_on(kept)?)?;
    next.check("pinned memory beside a dropped download")
}

fn try_read_and_write(cx: &Context) -> Result<()> {
    let (stream, on_device) = (cx.device.stream()?, cx.device.alloc::<u8>(SIZE)?);
    for kind in [MemoryKind::Pinned, MemoryKind::Managed] {
        let arena = || Arena::of_kind(&cx.device, kind, SIZE);
        let (src, dst) = (arena()?, arena()?);
        let (from, to) = (src.all::<u8>()?, dst.all::<u8>()?);
        let gate = Gate::hold(&stream)?;
        stream.copy(&from, &on_device)?;
        stream.copy(&on_device, &to)?;
        let granted = |it: &hal_core::Buffer| -> Result<_> {
            let can_read = it.try_read()?.is_some();
            Ok((can_read, it.try_write()?.is_some()))
        };
        expect_eq("reading and writing a held copy's source", (true, false), granted(&from)?)?;
        expect_eq("reading and writing its destination", (false, false), granted(&to)?)?;
        gate.open();
        poll_for(|| from.try_write())?.fill(0);
        expect_same(
            format_args!("{kind:?} memory"),
            src.bytes(0, SIZE),
            &poll_for(|| to.try_read())?,
        )?;
    }
    ensure!(on_device.try_read().is_err(), "expected no guard for device memory, found success");
    Ok(())
}

/// Nothing else asks about the work, so the polling alone must bring it to its end.
fn try_read_is_polled(cx: &Context) -> Result<()> {
    let (stream, mut src) = (cx.device.stream()?, Arena::new(&cx.device, SIZE)?);
    let pinned = cx.device.alloc_pinned::<u8>(SIZE)?;
    for round in 0..2 {
        cx.stall(&stream)?;
        src.refresh(&stream)?;
        stream.copy(&src.all()?, &pinned)?;
        let found = poll_for(|| pinned.try_read())?.to_vec();
        expect_same(format_args!("the first guard of round {round}"), src.bytes(0, SIZE), &found)?;
    }
    Ok(())
}

fn failures_are_reported(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (failing, held, reader) = (device.stream()?, device.stream()?, device.stream()?);
    let (spoilt, pinned) = (device.alloc::<u8>(SIZE)?, device.alloc_pinned::<u8>(SIZE)?);
    let (gate, _other_gate) = (Gate::hold(&failing)?, Gate::hold(&held)?);
    fail(&failing)?;
    failing.fill(&spoilt, 1)?;
    failing.copy(&spoilt, &pinned)?;
    let downloads = [failing.download_async(&spoilt)?, reader.download_async(&spoilt)?];
    let events = [held.record()?, failing.record()?];
    gate.open();
    let error =
        expect_error("a wait for any", ErrorKind::Execution, EventHandle::wait_any(&events))?;
    expect_eq("the event that it names", Some(1), error.index())?;
    expect_cause("`try_read`", CAUSE, poll_for(|| pinned.try_read()))?;
    let mut pairs = downloads.into_iter().zip(COLLECTORS);
    pairs.try_for_each(|(download, collect)| expect_cause("a download", CAUSE, collect(download)))
}

/// One of the streams is another device's.
fn first_of_several_events(cx: &Context) -> Result<()> {
    let streams = [cx.device.stream()?, cx.fresh()?.stream()?, cx.device.stream()?];
    let (mut gates, mut events) = (Vec::new(), Vec::new());
    for stream in &streams {
        gates.push(Gate::hold(stream)?);
        stream.zeros::<u8>(SIZE)?;
        events.push(stream.record()?);
    }
    let glance = EventHandle::wait_any_timeout(&events, Duration::from_millis(2));
    expect_error("a wait for held events", ErrorKind::Timeout, glance)?;
    for index in [2, 1, 0] {
        gates.remove(index).open();
        let first = match index {
            1 => EventHandle::wait_any_timeout(&events, Duration::MAX)?,
            _ => EventHandle::wait_any(&events)?,
        };
        expect_eq("the first event", index, first)?;
        events.remove(index);
    }
    expect_error("a wait for no events", ErrorKind::InvalidArgument, EventHandle::wait_any(&events))
        .map(drop)
}

/// Both events are the driver's. Where a brake holds, only the second can end.
fn first_event_has_really_ended(cx: &Context) -> Result<()> {
    let (streams, brake) =
        ([cx.device.stream()?, cx.device.stream()?], Brake::new(cx, &cx.device)?);
    let (src, mut results, mut events) = (Arena::new(&cx.device, SIZE)?, Vec::new(), Vec::new());
    for _ in &streams {
        results.push(Arena::of_kind(&cx.device, MemoryKind::Pinned, SIZE)?);
    }
    cx.stall(&streams[1])?;
    brake.apply(cx, &streams[0])?;
    for (stream, result) in streams.iter().zip(&mut results) {
        stream.copy::<u8>(&src.all()?, &result.all()?)?;
        result.expect(0, src.bytes(0, SIZE));
        events.push(stream.record()?);
    }
    let first = EventHandle::wait_any(&events)?;
    ensure!(
        first == 1 || !brake.holds(),
        "expected the free stream's event, found the stopped one's"
    );
    expect_eq("whether that event is done", true, events[first].is_done()?)?;
    results[first].check("the work before the first event")
}

fn flush_waits_for_nothing(cx: &Context) -> Result<()> {
    let (device, _starts) = Tap::batching(cx.open_native()?)?;
    let (stream, brake) = (device.stream()?, Brake::new(cx, &device)?);
    let (src, mut dst) = (Arena::new(&device, SIZE)?, Arena::new(&device, 2 * SIZE)?);
    stream.flush()?;
    // A backend that runs the kernel within the launch has let the brake slip by now.
    let was_held = brake.try_apply(&stream)? && brake.holds();
    stream.copy::<u8>(&src.all()?, &dst.view(0, SIZE)?)?;
    stream.flush()?;
    expect_eq("whether a kernel still waits after a flush", was_held, brake.holds())?;
    brake.release();
    let gate = Gate::hold(&stream)?;
    stream.copy::<u8>(&src.all()?, &dst.view(SIZE, SIZE)?)?;
    stream.flush()?;
    gate.open();
    dst.expect(0, &src.bytes(0, SIZE).repeat(2));
    dst.check("copies that were flushed")
}

/// The timer would flush them too, but only after some milliseconds, and not in every round.
fn flush_starts_a_batch(cx: &Context) -> Result<()> {
    let (device, starts) = Tap::batching(cx.open_native()?)?;
    let (stream, mut arena) = (device.stream()?, Arena::new(&device, 64 * 9)?);
    starts.try_iter().for_each(drop);
    for round in 1..9 {
        stream.copy::<u8>(&arena.view(0, 64)?, &arena.view(64 * round, 64)?)?;
        stream.flush()?;
        expect_eq("the commands that a flush has started", 1, starts.try_iter().sum())?;
        arena.expect_copy(0, 64 * round, 64);
    }
    arena.check("copies that were flushed one by one")
}
