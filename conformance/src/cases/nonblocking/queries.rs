//! `try_read`, a wait for the first of several events, and `flush`.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hal_core::{ErrorKind, EventHandle, MemoryKind};

use super::{AREA, SIZE};
use crate::case::cases;
use crate::support::{
    Arena, Brake, CAUSE, Context, Gate, Tap, block_on, expect_cause, expect_eq, expect_error,
    expect_same, fail, poll_for,
};

cases! { AREA;
    try_read_and_write: TryAccess;
    try_read_is_polled: TryAccess, Completion, Progress;
    failures_are_reported: Downloads, TryAccess, WaitAny, Sticky;
    first_of_several_events: WaitAny;
    first_event_has_really_ended: WaitAny, Completion;
    callbacks_wait_for_each_other: WaitAny, Callbacks;
    flush_waits_for_nothing: Flush;
    flush_starts_a_batch: Flush, Progress;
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
    let (own, others) = (failing.download_async(&spoilt)?, reader.download_async(&spoilt)?);
    let events = [held.record()?, failing.record()?];
    gate.open();
    let error =
        expect_error("a wait for any", ErrorKind::Execution, EventHandle::wait_any(&events))?;
    expect_eq("the event that it names", Some(1), error.index())?;
    expect_cause("`try_read`", CAUSE, poll_for(|| pinned.try_read()))?;
    expect_cause("a download's future", CAUSE, block_on(own))?;
    expect_cause("another stream's download", CAUSE, others.wait())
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

/// It queues nothing that uses memory, so a backend that ends the wait early fails and does not crash.
fn stopped_event_is_not_reported(cx: &Context) -> Result<()> {
    let (stream, brake) = (cx.device.stream()?, Brake::new(cx, &cx.device)?);
    if !brake.try_apply(&stream)? {
        return Ok(());
    }
    let glance = EventHandle::wait_any_timeout(&[stream.record()?], Duration::from_millis(20));
    let is_early = glance.is_ok() && brake.holds();
    if is_early {
        // The layer believes that the kernel has ended, and would free it.
        std::mem::forget(brake);
    }
    ensure!(!is_early, "expected a wait for a running kernel to time out, found its event done");
    Ok(())
}

/// Both events are the driver's. Where a brake holds, only the second can end.
fn first_event_has_really_ended(cx: &Context) -> Result<()> {
    stopped_event_is_not_reported(cx)?;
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

/// Each of two callbacks waits for any of some events behind the other. That can only end if one
/// more event is among them, which a third stream reaches later.
fn callbacks_wait_for_each_other(cx: &Context) -> Result<()> {
    for (behind_the_other, has_way_out) in [(1, false), (2, false), (1, true)] {
        let (streams, third) = ([cx.device.stream()?, cx.device.stream()?], cx.device.stream()?);
        let (gate, (answered, answers), mut starters) =
            (Gate::hold(&third)?, mpsc::channel(), Vec::new());
        for stream in &streams {
            let ((starter, events), answered) =
                (mpsc::channel::<Vec<EventHandle>>(), answered.clone());
            stream.callback(move |before| {
                let _ = answered.send(EventHandle::wait_any(&events.recv().unwrap_or_default()));
                before
            })?;
            starters.push(starter);
        }
        for (starter, other) in starters.iter().zip(streams.iter().rev()) {
            let awaited =
                std::iter::repeat_n(other, behind_the_other).chain(has_way_out.then_some(&third));
            starter
                .send(awaited.map(|stream| stream.record()).collect::<hal_core::Result<_>>()?)?;
        }
        if has_way_out {
            // Time for both to fall asleep. If they have not, the case only checks less.
            std::thread::sleep(Duration::from_millis(5));
        }
        gate.open();
        cx.progress_in("waiting for two callbacks that wait for each other");
        let errors: Vec<_> =
            answers.iter().take(2).filter_map(|it| Some(it.err()?.kind())).collect();
        ensure!(
            errors.is_empty() == has_way_out
                && errors.iter().all(|it| *it == ErrorKind::WouldDeadlock),
            "expected a deadlock only without a way out (there is one: {has_way_out}), found {errors:?}"
        );
    }
    Ok(())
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
