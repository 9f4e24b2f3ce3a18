//! Work that fails or runs out of time, and how far that reaches.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hal_core::fault::{Injection, Injector};
use hal_core::{
    Buffer, DeviceHandle, Error, ErrorKind, EventHandle, FaultScope, Feature, Grid, StreamHandle,
};

use crate::case::cases;
use crate::support::{
    Arena, CAUSE, Context, Gate, block_on, expect_cause, expect_error, expect_same, expect_usable,
    fail, launch_faulty, poll_until, skip,
};

cases! { "failure";
    kernel_fault_sticks: Sticky;
    every_way_of_asking: Sticky;
    kernel_fault_spreads: Spread, Sticky;
    failed_callback_spreads: Spread, Sticky;
    failed_command_spreads: Spread, Sticky;
    stream_wait_within_its_timeout: Expiry, StreamWait;
    stream_wait_expires: Expiry;
    launch_within_the_limit: Expiry;
    launch_outlasts_the_limit: Expiry;
}

const LONG: Duration = Duration::from_secs(600);

fn kernel_fault_sticks(cx: &Context) -> Result<()> {
    for polls in [false, true] {
        let stream = cx.fresh()?.stream()?;
        let (out, other) = (stream.zeros::<u32>(16)?, stream.alloc::<u32>(16)?);
        let gate = Gate::hold(&stream)?;
        launch_faulty(&stream, &out)?;
        stream.fill(&other, 1)?;
        let later = stream.record()?;
        gate.open();
        while polls && matches!(later.is_done(), Ok(false)) {
            std::thread::yield_now();
        }
        expect_cause("a later event", CAUSE, later.wait())?;
        expect_cause("the stream", CAUSE, stream.synchronize())?;
        expect_cause("the stream, asked again", CAUSE, stream.is_done())?;
        expect_cause("new work", CAUSE, stream.fill(&other, 2))?;
    }
    Ok(())
}

/// A way to learn how the work on a stream has ended, which includes writing the buffer.
type Question = fn(&StreamHandle, &Buffer<u32>, Gate) -> hal_core::Result<()>;

/// Opens the gate once `prepared` exists, so that nothing is known of the fault before then.
fn after<T>(prepared: hal_core::Result<T>, gate: Gate) -> hal_core::Result<T> {
    gate.open();
    prepared
}

const QUESTIONS: &[(&str, Question)] = &[
    ("a wait for an event", |stream, _, gate| after(stream.record(), gate)?.wait()),
    ("a timed wait for an event", |stream, _, gate| {
        after(stream.record(), gate)?.wait_timeout(LONG)
    }),
    ("short waits for an event", |stream, _, gate| {
        let event = after(stream.record(), gate)?;
        poll_until(|| match event.wait_timeout(Duration::from_micros(100)) {
            Err(error) if error.kind() == ErrorKind::Timeout => Ok(false),
            outcome => outcome.map(|()| true),
        })
    }),
    ("a query of an event", |stream, _, gate| {
        let event = after(stream.record(), gate)?;
        poll_until(|| event.is_done())
    }),
    ("a future", |stream, _, gate| block_on(after(stream.record(), gate)?)),
    ("the time between events", |stream, _, gate| {
        if !stream.device().capabilities().has(Feature::EventTiming) {
            return after(stream.record(), gate)?.wait();
        }
        let start = stream.record_timed()?;
        after(stream.record_timed(), gate)?.elapsed_since(&start).map(drop)
    }),
    ("a wait for the stream", |stream, _, gate| after(Ok(stream), gate)?.synchronize()),
    ("a timed wait for the stream", |stream, _, gate| {
        after(Ok(stream), gate)?.synchronize_timeout(LONG)
    }),
    ("a query of the stream", |stream, _, gate| {
        gate.open();
        poll_until(|| stream.is_done())
    }),
    ("a wait for the device", |stream, _, gate| after(Ok(stream.device()), gate)?.synchronize()),
    ("a timed wait for the device", |stream, _, gate| {
        after(Ok(stream.device()), gate)?.synchronize_timeout(LONG)
    }),
    ("a download", |stream, out, gate| after(Ok(stream.device()), gate)?.download(out).map(drop)),
    ("a download's future", |stream, out, gate| {
        block_on(after(stream.download_async(out), gate)?).map(drop)
    }),
    ("a wait for any event", |stream, _, gate| {
        EventHandle::wait_any(&[after(stream.record(), gate)?]).map(drop)
    }),
    ("a callback", |stream, _, gate| {
        let (sender, receiver) = mpsc::channel();
        after(stream.callback(move |before| sender.send(before).or(Ok(()))), gate)?;
        receiver.recv().map_err(|_| Error::invalid("the callback was dropped"))?
    }),
    ("another stream's wait", |stream, _, gate| {
        let waiter = stream.device().stream()?;
        after(waiter.wait_event(&stream.record()?), gate)?;
        waiter.synchronize()
    }),
    ("another stream's timed wait", |stream, _, gate| {
        let waiter = stream.device().stream()?;
        after(waiter.wait_event_timeout(&stream.record()?, LONG), gate)?;
        waiter.synchronize()
    }),
];

/// The layer remembers a fault once it has seen it, so each question is the first about a new one.
/// Where no kernel can be made to fault, the injector fails a command.
fn every_way_of_asking(cx: &Context) -> Result<()> {
    let native = cx.open_native()?;
    for (what, ask) in QUESTIONS {
        let injector = Injector::new();
        let native = if cx.runs_rust() { cx.open_native()? } else { injector.wrap(native.clone()) };
        let stream = DeviceHandle::new(native)?.stream()?;
        let (out, gate) = (stream.alloc::<u32>(16)?, Gate::hold(&stream)?);
        let cause = if cx.runs_rust() {
            launch_faulty(&stream, &out)?;
            CAUSE
        } else {
            injector.arm(Injection::FailedCommand.at(1));
            stream.fill(&out, 0)?;
            "injected"
        };
        expect_cause(what, cause, ask(&stream, &out, gate))?;
    }
    Ok(())
}

/// `fail` queues work that should write its buffer and fails instead.
pub(super) fn spreads(
    device: &DeviceHandle,
    fail: impl FnOnce(&StreamHandle, &Buffer<u32>) -> Result<()>,
) -> Result<()> {
    let (failing, waiter, reader) = (device.stream()?, device.stream()?, device.stream()?);
    let [spoilt, after_wait, copied] = [(); 3].map(|()| device.alloc::<u32>(16));
    let (spoilt, after_wait, copied) = (spoilt?, after_wait?, copied?);
    let bystander = Arena::new(device, 64)?;
    let gate = Gate::hold(&failing)?;
    fail(&failing, &spoilt)?;
    let event = failing.record()?;
    waiter.wait_event(&event)?;
    waiter.fill(&after_wait, 1)?;
    reader.copy(&spoilt, &copied)?;
    gate.open();

    let Err(original) = failing.synchronize() else {
        bail!("the stream: expected a failure, found success")
    };
    let cause = original.message();
    expect_cause("the event", cause, event.wait())?;
    expect_cause("the stream that waits for it", cause, waiter.synchronize())?;
    expect_cause("what that stream wrote", cause, device.download(&after_wait))?;
    expect_cause("the failed result", cause, device.download(&spoilt))?;
    expect_cause("a copy of the failed result", cause, device.download(&copied))?;
    if device.is_lost() {
        let scope = device.capabilities().fault_scope;
        ensure!(
            scope == FaultScope::Device,
            "expected a fault to take only its stream, found the device lost"
        );
        return Ok(());
    }
    bystander.check("memory that the failure never touched")?;
    device.write(&[3; 16], &spoilt)?;
    expect_same("the failed result, overwritten", &[3; 16], &device.download(&spoilt)?)?;
    expect_usable(device)
}

/// In IREE, a failure has not always reached a waiting stream.
fn kernel_fault_spreads(cx: &Context) -> Result<()> {
    spreads(&cx.fresh()?, launch_faulty)
}

fn failed_callback_spreads(cx: &Context) -> Result<()> {
    spreads(&cx.fresh()?, |stream, out| {
        fail(stream)?;
        Ok(stream.fill(out, 1)?)
    })
}

/// In IREE, a failure has not always reached a waiting stream.
fn failed_command_spreads(cx: &Context) -> Result<()> {
    let injector = Injector::new();
    spreads(&DeviceHandle::new(injector.wrap(cx.open_native()?))?, |stream, out| {
        injector.arm(Injection::FailedCommand.at(1));
        Ok(stream.fill(out, 0)?)
    })
}

fn stream_wait_within_its_timeout(cx: &Context) -> Result<()> {
    let (busy, waiter) = (cx.device.stream()?, cx.device.stream()?);
    cx.stall(&busy)?;
    let event = busy.record()?;
    waiter.wait_event_timeout(&event, LONG)?;
    waiter.download(&waiter.zeros::<u8>(64)?)?;
    ensure!(event.is_done()?, "expected the awaited work to be done, found it running");
    Ok(())
}

fn stream_wait_expires(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (held, waiter, mut late) = (device.stream()?, device.stream()?, Arena::new(&device, 64)?);
    let gate = Gate::hold(&held)?;
    held.fill(&late.all()?, 1u8)?;
    waiter.wait_event_timeout(&held.record()?, Duration::from_millis(5))?;
    expect_error("the waiting stream", ErrorKind::Expired, waiter.synchronize())?;
    gate.open();
    late.expect(0, &[1u8; 64]);
    late.check("the awaited work, which goes on")
}

/// Runs `work` on a new opening under a limit, with the limit that was granted. The limit is
/// lifted whatever happens, since it may be the whole process's.
fn with_limit(
    cx: &Context,
    limit: Duration,
    work: impl FnOnce(&StreamHandle, &hal_core::KernelHandle, Duration) -> Result<()>,
) -> Result<()> {
    let (source, device) = (&cx.source_with(&["churn"])?, cx.fresh()?);
    let (churn, stream) = (device.load(source)?.kernel("churn")?, device.stream()?);
    let outcome = match device.set_operation_timeout(Some(limit))?.limit {
        Some(granted) => work(&stream, &churn, granted),
        None => Err(anyhow::anyhow!("expected a limit near {limit:?}, found none")),
    };
    cx.device.set_operation_timeout(None)?;
    outcome
}

fn launch_within_the_limit(cx: &Context) -> Result<()> {
    with_limit(cx, LONG, |stream, churn, _| {
        let mut data = Arena::new(stream.device(), 256)?;
        (0..3).try_for_each(|_| {
            stream
                .launch(churn, Grid::items(64), (data.all::<u32>()?, 10u32))
                .map_err(anyhow::Error::from)
        })?;
        data.expect_words(0, 64, |_, x| crate::kernels::churned(x, 30));
        data.check("launches under a generous limit")
    })
}

/// Launches grow until one is stopped.
fn launch_outlasts_the_limit(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    with_limit(cx, Duration::from_millis(1), |stream, churn, granted| {
        if granted > Duration::from_secs(1) {
            return skip(format_args!("the shortest limit on run time is {granted:?}"));
        }
        for items in (0..10).map(|step| 64 << (2 * step)) {
            let (data, start) = (stream.zeros::<u32>(items)?, Instant::now());
            let outcome = stream
                .launch(churn, Grid::items(items), (&data, 60_000u32))
                .and_then(|()| stream.synchronize());
            if outcome.is_err() {
                let error = expect_error("a long launch", ErrorKind::Expired, outcome)?;
                return expect_cause(
                    "its result",
                    error.message(),
                    stream.device().download(&data),
                );
            }
            let took = start.elapsed();
            ensure!(
                took < 5 * granted + Duration::from_secs(10),
                "expected an end at {granted:?}, found success after {took:?}"
            );
        }
        skip("no launch ran long enough")
    })
}
