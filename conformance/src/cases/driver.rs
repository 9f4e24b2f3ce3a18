//! Faults of a driver that the layer above it would hide from an ordinary case.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use hal_core::backend::{Fault, Status};
use hal_core::{
    Arg, DeviceHandle, Error, ErrorKind, FaultScope, Grid, MemoryKind, Request, StreamHandle,
};

use crate::case::cases;
use crate::support::{
    Arena, Brake, Context, Gate, Tap, expect_error, expect_same, planted, record, rust_kernel, skip,
};

cases! { "driver";
    work_starts_unasked: Progress;
    batched_work_is_flushed_unasked: Progress;
    timed_wait_gives_up: Timeout;
    native_timed_wait_gives_up: Timeout;
    fault_is_blamed_on_its_command: Spread;
    every_native_call_reports_a_fault: Sticky;
    freed_memory_can_be_had_again: Release;
}

/// Any wait or callback records an event, which would flush a batch that nothing else does.
fn work_starts_unasked(cx: &Context) -> Result<()> {
    let (started, starts) = mpsc::channel();
    let kernel = rust_kernel(cx, &cx.device, move || {
        started.send(()).map_err(|_| Error::invalid("the case is over"))
    })?;
    let (stream, out) = (cx.device.stream()?, cx.device.alloc::<u32>(1)?);
    for _ in 0..3 {
        stream.launch(&kernel, Grid::items(1), &out)?;
        starts.recv()?;
    }
    Ok(())
}

/// Most devices cannot show that work has started unless they are asked, and asking flushes them.
/// So this watches for the flush itself, which a timer in `hal-core` owes to a device that batches.
fn batched_work_is_flushed_unasked(cx: &Context) -> Result<()> {
    let (device, starts) = Tap::batching(cx.open_native()?)?;
    let (stream, src, mut dst) =
        (device.stream()?, Arena::new(&device, 64)?, Arena::new(&device, 64)?);
    let (from, to) = (src.all::<u8>()?, dst.all::<u8>()?);
    // The commands that filled the arenas have ended, and so were started.
    starts.try_iter().for_each(drop);
    let graph = record(&device, |stream| Ok(stream.copy(&from, &to)?))?;
    // A timer is started, kept going, left to lapse, and started again for work that was held.
    let rounds = [(0, false), (0, false), (30, false), (30, true)];
    for (replays, (pause, is_held)) in
        [false, true].into_iter().flat_map(|it| rounds.map(|round| (it, round)))
    {
        std::thread::sleep(Duration::from_millis(pause));
        let gate = is_held.then(|| Gate::hold(&stream)).transpose()?;
        if replays { stream.replay(&graph) } else { stream.copy(&from, &to) }?;
        drop(gate);
        cx.progress_in("waiting for a flush of one copy");
        while starts.recv()? == 0 {}
    }
    dst.expect(0, src.bytes(0, 64));
    dst.check("copies that nobody asked about")
}

fn timed_wait_gives_up(cx: &Context) -> Result<()> {
    check_timeout(cx, &cx.device, |stream| {
        let event = stream.record()?;
        Ok(move |timeout| match event.wait_timeout(timeout) {
            Err(error) if error.kind() == ErrorKind::Timeout => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        })
    })
}

/// `hal-core` keeps its callers' timeouts whatever the backend does, so it would hide this fault.
fn native_timed_wait_gives_up(cx: &Context) -> Result<()> {
    check_timeout(cx, &Tap::open(cx.open_native()?)?, |stream| {
        let event = Tap::record(stream, 1)?.pop().context("the driver has no room for an event")?;
        Ok(move |timeout| match event.wait_timeout(timeout) {
            Status::Pending => Ok(false),
            Status::Succeeded => Ok(true),
            Status::Failed(fault) => bail!("expected the copies to succeed, found {fault:?}"),
        })
    })
}

/// `record` gives a timed wait for a stream's work so far, which says whether that has ended.
///
/// A busy machine can keep the waiter away until short work has ended. So the work doubles until
/// the waits give up, or one is later than a scheduler can make it.
fn check_timeout<Wait: Fn(Duration) -> Result<bool>>(
    cx: &Context,
    device: &DeviceHandle,
    record: impl Fn(&StreamHandle) -> Result<Wait>,
) -> Result<()> {
    const TIMEOUT: Duration = Duration::from_micros(200);
    const ANY_WAIT: Duration = Duration::from_secs(1);
    // A fast device ends even the most work within a second. This is still above a timer's tick.
    const LAST_WAIT: Duration = Duration::from_millis(20);
    const LONG_CALLS: Duration = Duration::from_millis(250);
    const MOST_BYTES: u64 = 32 << 30;

    let stream = device.stream()?;
    // Few copies, since a full queue would make the calls do the waiting.
    let largest = cx.scaled(256 << 20, 16 << 20).min(device.limits().max_allocation / 4);
    for bytes in (16..=MOST_BYTES.ilog2()).map(|bits| 1u64 << bits) {
        cx.progress();
        let (half, queuing) = (bytes.min(largest as u64) as usize, Instant::now());
        let data = stream.zeros::<u8>(2 * half)?;
        let (from, to) = (data.slice(..half)?, data.slice(half..)?);
        (0..bytes / half as u64).try_for_each(|_| stream.copy(&from, &to))?;
        let wait = record(&stream)?;
        if queuing.elapsed() > LONG_CALLS && stream.is_done()? {
            return skip("the work ends within the calls that queue it");
        }
        // One timeout proves little: it may have passed before the backend was even asked.
        let waiting = Instant::now();
        if !(wait(TIMEOUT)? || wait(TIMEOUT)? || wait(TIMEOUT)?) {
            return Ok(());
        }
        let waited = waiting.elapsed();
        ensure!(
            waited < if bytes == MOST_BYTES { LAST_WAIT } else { ANY_WAIT },
            "expected a timeout after {TIMEOUT:?}, found success after {waited:?}"
        );
    }
    skip("the work ends too soon to be waited for")
}

/// One event covers the failing command and a later one.
fn fault_is_blamed_on_its_command(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let faulty = rust_kernel(cx, &device, || Err(planted()))?;
    let (stream, earlier) = (device.stream()?, device.alloc::<u32>(4)?);
    let (spoilt, later) = (device.alloc::<u32>(4)?, device.alloc::<u32>(4)?);
    device.write(&[1; 4], &earlier)?;
    let gate = Gate::hold(&stream)?;
    stream.launch(&faulty, Grid::items(1), &spoilt)?;
    stream.fill(&later, 2)?;
    gate.open();
    expect_error("the stream", ErrorKind::Execution, stream.synchronize())?;
    if device.capabilities().fault_scope == FaultScope::Stream {
        expect_error("the failed result", ErrorKind::Execution, device.download(&spoilt))?;
        expect_same("an earlier result", &[1; 4], &device.download(&earlier)?)?;
    }
    Ok(())
}

/// `hal-core` remembers the first answer, so it could hide a call that does not know of the fault.
/// Each call comes first once, begins while the kernel still runs, and is followed by the others.
fn every_native_call_reports_a_fault(cx: &Context) -> Result<()> {
    #[derive(Clone, Copy, Debug)]
    enum Call {
        Query,
        Wait,
        TimedWait,
        Finish,
    }
    const CALLS: [Call; 4] = [Call::Query, Call::Wait, Call::TimedWait, Call::Finish];
    let outcome = |ask: &dyn Fn() -> Status| loop {
        match ask() {
            Status::Pending => std::thread::yield_now(),
            Status::Succeeded => return Ok(()),
            Status::Failed(fault) => return Err::<(), Fault>(fault),
        }
    };
    for first in 0..CALLS.len() {
        let device = Tap::open(cx.open_native()?)?;
        let faulty = rust_kernel(cx, &device, || {
            std::thread::sleep(Duration::from_millis(2));
            Err(planted())
        })?;
        let (stream, brake) = (device.stream()?, Brake::new(cx, &device)?);
        brake.try_apply(&stream)?;
        stream.launch(&faulty, Grid::items(1), (Arg::absent(),))?;
        let events = Tap::record(&stream, 2)?;
        brake.release();
        for event in &events {
            for call in CALLS.into_iter().cycle().skip(first).take(CALLS.len()) {
                let answer = match call {
                    Call::Query => outcome(&|| event.query()),
                    Call::Wait => event.wait(),
                    Call::TimedWait => outcome(&|| event.wait_timeout(Duration::from_secs(600))),
                    Call::Finish => Tap::finish(&stream)?,
                };
                ensure!(answer.is_err(), "the backend's {call:?}: expected a fault, found success");
            }
        }
    }
    Ok(())
}

/// The accounts count a segment as freed once it is dropped, whatever the driver then does.
fn freed_memory_can_be_had_again(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let Some(total) = cx.device.memory().total else { return skip("the capacity is unknown") };
    let size = (total / 16).min(cx.device.limits().max_allocation as u64) as usize & !4095;
    let request = Request::new(size).with_align(cx.device.limits().alignment);
    let driver = cx.device.driver_allocator(MemoryKind::Device)?;
    if let Err(error) = driver.allocate(&request) {
        return skip(error);
    }
    for earlier in 1..=total.div_ceil(size as u64) {
        let block = driver.allocate(&request);
        driver.free(block.with_context(|| format!("after {earlier} blocks that were all freed"))?);
        cx.progress();
    }
    Ok(())
}
