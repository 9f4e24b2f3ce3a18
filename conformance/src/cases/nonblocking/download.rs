//! Downloads that return a future.

use std::pin::Pin;
use std::task::{self, Waker};

use anyhow::{Result, ensure};
use hal_core::{Download, MemoryKind};

use super::{AREA, SIZE};
use crate::case::cases;
use crate::support::{
    Arena, Context, Gate, KINDS, block_on, expect_eq, expect_same, noise, on_threads, poll_until,
};

cases! { AREA;
    downloads_keep_their_place: Downloads;
    download_behind_a_gate: Downloads;
    download_of_any_memory: Downloads;
    large_download: Downloads;
    download_is_dropped_or_outlives_all: Downloads, DropInFlight;
}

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
    let poll = Pin::new(&mut download).poll(&mut task::Context::from_waker(Waker::noop()));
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
