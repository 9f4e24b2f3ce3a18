//! Putting a failed stream back to work.

use std::time::Duration;

use anyhow::{Result, ensure};
use hal_core::fault::{Injection, Injector};
use hal_core::{
    Buffer, DeviceHandle, ErrorKind, FaultScope, Priority, StreamHandle, StreamOptions,
};

use crate::case::cases;
use crate::support::{
    Arena, CAUSE, Context, Counting, Gate, Tap, eventually, expect_cause, expect_eq, expect_error,
    fail, launch_faulty, on_threads, record,
};

cases! { "renewal";
    after_a_failed_callback: Renewal;
    after_a_kernel_fault: Renewal;
    after_a_failed_command: Renewal;
    keeps_its_options_and_allocator: Renewal, Allocators;
    healthy_stream_is_left_alone: Renewal;
    after_an_expired_wait: Renewal, Expiry, Hazards;
    by_many_threads: Renewal, AnyThread;
    leaves_no_handles_behind: Renewal;
}

/// Fails a stream, and waits until that is known.
fn fail_now(stream: &StreamHandle) -> Result<()> {
    fail(stream)?;
    expect_cause("the stream", CAUSE, stream.synchronize())
}

/// `spoil` queues work that should write its buffer and fails instead.
fn renews(
    device: &DeviceHandle,
    spoil: impl Fn(&StreamHandle, &Buffer<u32>) -> Result<()>,
) -> Result<()> {
    let (stream, spoilt) = (device.stream()?, device.alloc::<u32>(16)?);
    let (clone, mut src, mut dst) =
        (stream.clone(), Arena::new(device, 64)?, Arena::new(device, 64)?);
    let graph = record(device, |stream| {
        Ok(stream.copy::<u8>(&stream.duplicate(&src.all()?)?, &dst.all()?)?)
    })?;
    for round in 0..2 {
        let (id, gate) = (stream.id(), Gate::hold(&stream)?);
        spoil(&stream, &spoilt)?;
        stream.replay(&graph)?;
        let event = stream.record()?;
        gate.open();
        let failure = expect_error("the stream", ErrorKind::Execution, stream.synchronize())?;
        if device.capabilities().fault_scope == FaultScope::Device && device.is_lost() {
            return expect_error(
                "a renewal on a lost device",
                ErrorKind::DeviceLost,
                stream.renew(),
            )
            .map(drop);
        }
        stream.renew()?;
        ensure!(clone.id() != id, "expected a new identity, found {id:?} again");
        device.synchronize()?;
        expect_cause("an event from before", failure.message(), event.wait())?;
        expect_cause("a result from before", failure.message(), device.download(&spoilt))?;
        src.refresh(&clone)?;
        clone.replay(&graph)?;
        clone.record()?.wait()?;
        dst.expect(0, src.bytes(0, 64));
        dst.check(format_args!("a replay after renewal {round}"))?;
    }
    expect_error(
        "that stream's own read of a failed result",
        ErrorKind::Execution,
        stream.download(&spoilt),
    )
    .map(drop)
}

fn after_a_failed_callback(cx: &Context) -> Result<()> {
    renews(&cx.fresh()?, |stream, out| Ok(fail(stream).and_then(|()| stream.fill(out, 1))?))
}

fn after_a_kernel_fault(cx: &Context) -> Result<()> {
    renews(&cx.fresh()?, launch_faulty)
}

fn after_a_failed_command(cx: &Context) -> Result<()> {
    let injector = Injector::new();
    renews(&DeviceHandle::new(injector.wrap(cx.open_native()?))?, |stream, out| {
        injector.arm(Injection::FailedCommand.at(1));
        Ok(stream.fill(out, 0)?)
    })
}

fn keeps_its_options_and_allocator(cx: &Context) -> Result<()> {
    let (device, new_streams) = Tap::watching_streams(cx.open_native()?)?;
    let options = StreamOptions::new().label("decode").priority(Priority::High).fast_launch(true);
    let (stream, counting) = (device.stream_with(&options)?, Counting::over(&device)?);
    stream.set_allocator(Some(counting.clone()))?;
    let _before = stream.zeros::<u8>(5000)?;
    fail_now(&stream)?;
    new_streams.try_iter().for_each(drop);
    stream.renew()?;
    let _after = stream.zeros::<u8>(5000)?;
    stream.synchronize()?;
    expect_eq(
        "the options of the new native stream",
        Some(options),
        new_streams.try_iter().next(),
    )?;
    counting.expect_out("from before and after the renewal", 2)
}

/// Its failure is still to come, so the renewal must neither wait for that nor hide it.
fn healthy_stream_is_left_alone(cx: &Context) -> Result<()> {
    let stream = cx.fresh()?.stream()?;
    let (id, gate) = (stream.id(), Gate::hold(&stream)?);
    fail(&stream)?;
    stream.renew()?;
    expect_eq("its identity", id, stream.id())?;
    gate.open();
    expect_cause("the stream", CAUSE, stream.synchronize())
}

/// The stream fails while the work that it waited for is stuck, with a use of that work's buffer
/// queued behind the wait. The renewed stream is free of both, except where it uses that buffer.
fn after_an_expired_wait(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (stuck, stream) = (device.stream()?, device.stream()?);
    let (mut shared, mut unrelated) = (Arena::new(&device, 64)?, Arena::new(&device, 64)?);
    let (data, gate, own_gate) = (shared.all::<u32>()?, Gate::hold(&stuck)?, Gate::hold(&stream)?);
    stuck.fill(&data, 1)?;
    stream.wait_event_timeout(&stuck.record()?, Duration::from_millis(1))?;
    stream.fill(&data, 2)?;
    own_gate.open();
    expect_error("the stream", ErrorKind::Expired, stream.synchronize())?;
    cx.progress_in("using a renewed stream whose old work is stuck");
    stream.renew()?;
    unrelated.refresh(&stream)?;
    unrelated.check("the renewed stream's unrelated write")?;

    stream.fill(&data, 3)?;
    let glance = stream.synchronize_timeout(Duration::from_millis(2));
    expect_error("a write behind the stuck one", ErrorKind::Timeout, glance)?;
    gate.open();
    shared.expect(0, &[3u32; 16]);
    shared.check("the renewed stream's write to the shared buffer")
}

/// Every thread that meets the failure renews the stream, and none may lose another's new work.
fn by_many_threads(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let stream = device.stream()?;
    for _ in 0..cx.scaled(10, 1) {
        fail_now(&stream)?;
        on_threads(4, |thread| {
            let mut arena = Arena::new(&device, 64)?;
            stream.renew()?;
            arena.refresh(&stream)?;
            stream.synchronize()?;
            arena.check(format_args!("the write of thread {thread}"))
        })?;
    }
    Ok(())
}

fn leaves_no_handles_behind(cx: &Context) -> Result<()> {
    let injector = Injector::new();
    let stream = DeviceHandle::new(injector.wrap(cx.open_native()?))?.stream()?;
    let (data, before) = (stream.zeros::<u32>(16)?, injector.live_handles().streams);
    for value in 0..cx.scaled(20, 2) {
        fail_now(&stream)?;
        stream.renew()?;
        stream.fill(&data, value as u32)?;
    }
    fail_now(&stream)?;
    injector.arm(Injection::Exhausted.at(1).onwards());
    expect_error("a renewal without a native stream", ErrorKind::Exhausted, stream.renew())?;
    injector.disarm();
    expect_cause("the stream after that", CAUSE, stream.synchronize())?;
    stream.renew()?;
    drop(data);
    eventually("the native streams", &before, || injector.live_handles().streams)
}
