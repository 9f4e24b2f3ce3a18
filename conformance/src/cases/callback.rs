//! Host functions in stream order.

use std::sync::{Arc, Barrier, mpsc};

use anyhow::Result;
use hal_core::{ErrorKind, MemoryKind};

use super::module::broken_source;
use crate::case::cases;
use crate::support::{Arena, Context, expect_eq, expect_error, expect_same, noise};

cases! { "callback";
    sees_earlier_work: Callbacks, Completion;
    in_order_with_copies: Callbacks;
    block_independently: Callbacks;
    calls_back_into_the_device: Callbacks, AnyThread;
    beside_a_failing_compile: Callbacks, Compile;
}

fn sees_earlier_work(cx: &Context) -> Result<()> {
    let (stream, source, (sender, seen)) =
        (cx.device.stream()?, Arena::new(&cx.device, 4096)?, mpsc::channel());
    let pinned = Arena::of_kind(&cx.device, MemoryKind::Pinned, 4096)?.all::<u8>()?;
    cx.stall(&stream)?;
    stream.copy(&source.all()?, &pinned)?;
    stream.callback(move |before| {
        let _ = sender.send(pinned.read().map(|bytes| bytes.to_vec()));
        before
    })?;
    expect_same("a download, seen from the callback", &source.model(0, 4096), &seen.recv()??)
}

fn in_order_with_copies(cx: &Context) -> Result<()> {
    let (stream, (sender, calls)) = (cx.device.stream()?, mpsc::channel());
    let (count, mut out) = (cx.scaled(200, 10) as u32, Arena::new(&cx.device, 4)?);
    for index in 0..count {
        let sender = sender.clone();
        stream.fill(&out.all()?, index)?;
        stream.callback(move |before| before.map(|()| sender.send(index).unwrap_or_default()))?;
    }
    stream.synchronize()?;
    expect_same(
        "the callbacks' order",
        &Vec::from_iter(0..count),
        &Vec::from_iter(calls.try_iter()),
    )?;
    out.expect(0, &[count - 1]);
    out.check("the last fill")
}

/// Each callback returns only when all have started.
fn block_independently(cx: &Context) -> Result<()> {
    const STREAMS: usize = 6;
    let (barrier, mut out) =
        (Arc::new(Barrier::new(STREAMS)), Arena::new(&cx.device, STREAMS * 64)?);
    for index in 0..STREAMS {
        let (stream, barrier) = (cx.device.stream()?, Arc::clone(&barrier));
        stream.zeros::<u8>(64)?;
        stream.callback(move |before| {
            barrier.wait();
            before
        })?;
        stream.fill(&out.view(index * 64, 64)?, 1u8)?;
    }
    out.expect(0, &[1u8; STREAMS * 64]);
    out.check("the work behind the callbacks")
}

/// Runs `meanwhile` while a callback queries, drops, queues and waits.
fn reenter(cx: &Context, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    let (stream, data, (sender, answers)) =
        (cx.device.stream()?, noise::<u8>(100), mpsc::channel());
    let mut out = Arena::new(&cx.device, data.len())?;
    out.expect(0, &data);
    cx.stall(&stream)?;
    let (source, view, own) = (stream.upload(&data)?, out.all()?, stream.clone());
    let event = stream.record()?;
    stream.callback(move |_| {
        let elsewhere = own.device().download(&source)?;
        own.copy(&source, &view)?;
        drop(source);
        let _ = sender.send((event.is_done()?, elsewhere, own.synchronize()));
        Ok(())
    })?;
    meanwhile()?;
    let Ok((was_done, elsewhere, own_wait)) = answers.recv() else {
        stream.synchronize()?;
        anyhow::bail!("expected the callback to finish, found that it was dropped");
    };
    expect_eq("whether the event before the callback is done", true, was_done)?;
    expect_same("a download within the callback", &data, &elsewhere)?;
    expect_error("waiting for the callback's own stream", ErrorKind::WouldDeadlock, own_wait)?;
    out.check("the copy that the callback queued")
}

fn calls_back_into_the_device(cx: &Context) -> Result<()> {
    reenter(cx, || Ok(()))
}

/// Completion callbacks have deadlocked in wgpu.
fn beside_a_failing_compile(cx: &Context) -> Result<()> {
    let broken = broken_source(cx)?;
    reenter(cx, || {
        expect_error("broken code", ErrorKind::Compile, cx.device.load(&broken)).map(drop)
    })
}
