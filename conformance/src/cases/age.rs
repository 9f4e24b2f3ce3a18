//! Streams and events that have been in use for long enough to wrap a counter or a ring.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use hal_core::backend::Status;
use hal_core::{Arg, Buffer, Error, ErrorKind, Feature, Grid, MemoryKind};

use crate::case::cases;
use crate::support::{
    Arena, Brake, Context, Tap, expect_eq, expect_error, is_shortage, rust_kernel, skip,
};

cases! { "age";
    stream_after_many_commands: InOrder, Completion, StreamWait, Sticky;
    event_after_many_later_ones: EventScope, Completion;
    pending_event_among_many_later_ones: EventScope, Completion, StreamWait;
    timestamps_after_many_later_ones: Elapsed, EventScope;
    seconds_between_events: Elapsed;
}

/// A counter that wraps may mislead only while work from before the wrap is still pending. So the
/// commands come in rounds, each of which is pending as a whole, waited for and checked.
fn stream_after_many_commands(cx: &Context) -> Result<()> {
    const SLOT: usize = 64;
    const SHIFTS: usize = 7;
    let (device, wrap) = (cx.fresh()?, cx.scaled(1 << 16, 1 << 8));
    let per_round = (device.limits().queue_depth / 3).clamp(1, cx.scaled(1000, 100));
    let (stream, reader, brake) = (device.stream()?, device.stream()?, Brake::new(cx, &device)?);
    let (src, dst) =
        (Arena::new(&device, (per_round + SHIFTS) * SLOT)?, Arena::new(&device, per_round * SLOT)?);
    let mut seen = Arena::of_kind(&device, MemoryKind::Pinned, dst.size())?;
    let slots = |arena: &Arena| -> Result<Vec<Buffer>> {
        (0..arena.size()).step_by(SLOT).map(|at| arena.view(at, SLOT)).collect()
    };
    let (sources, destinations) = (slots(&src)?, slots(&dst)?);
    for round in 0..wrap / per_round + 2 {
        // Stalls are slow, so without a brake only the round that wraps the count has one.
        if !brake.try_apply(&stream)? && round == (wrap - 1) / per_round {
            cx.stall(&stream)?;
        }
        let shift = round % SHIFTS;
        (sources[shift..].iter().zip(&destinations))
            .try_for_each(|(src, dst)| stream.copy(src, dst))?;
        let event = stream.record()?;
        reader.copy::<u8>(&dst.all()?, &seen.all()?)?;
        let what = format!("after {} commands", (round + 1) * per_round);
        brake.expect_pending(&format!("an event {what}"), &event)?;
        brake.expect_pending(&format!("a reader {what}"), &reader.record()?)?;
        brake.release();
        event.wait()?;
        seen.expect(0, src.bytes(shift * SLOT, dst.size()));
        seen.check(format_args!("another stream's copy {what}"))?;
        cx.progress();
    }
    if cx.runs_rust() {
        let faulty = rust_kernel(cx, &device, || Err(Error::invalid("planted by the suite")))?;
        stream.launch(&faulty, Grid::items(1), (Arg::absent(),))?;
        expect_error("a fault on an old stream", ErrorKind::Execution, stream.synchronize())?;
    }
    Ok(())
}

/// `hal-core` remembers that an event is done and never asks again, so this asks the backend's.
fn event_after_many_later_ones(cx: &Context) -> Result<()> {
    let device = Tap::open(cx.open_native()?)?;
    let (stream, waiter, brake) = (device.stream()?, device.stream()?, Brake::new(cx, &device)?);
    let (count, mut out) =
        (cx.scaled(if cx.is_host() { 66_000 } else { 4200 }, 260), Arena::new(&device, 64)?);
    let per_round = (device.limits().queue_depth / 2).clamp(1, 500);
    stream.fill(&out.all()?, 1u8)?;
    let (old_handle, old) = (stream.record()?, Tap::record(&stream, 1)?.pop().context("no event")?);
    old.wait().map_err(|fault| fault.error)?;
    for later in (per_round..count + per_round).step_by(per_round) {
        brake.try_apply(&stream)?;
        let events = Tap::record(&stream, per_round)?;
        let status = old.query();
        ensure!(
            matches!(status, Status::Succeeded),
            "expected an event to stay done after {later} later ones, found {status:?}"
        );
        let is_pending = |event| matches!(hal_core::Event::query(event), Status::Pending);
        ensure!(
            !brake.holds() || events.iter().all(|event| is_pending(&**event)) || !brake.holds(),
            "expected the last of {later} events to wait for a running kernel, found one done"
        );
        brake.release();
        events.iter().try_for_each(|event| event.wait()).map_err(|fault| fault.error)?;
        stream.synchronize()?;
        cx.progress();
    }
    old.wait().map_err(|fault| fault.error)?;
    waiter.wait_event(&old_handle)?;
    waiter.fill(&out.view(0, 32)?, 2u8)?;
    out.expect(0, &[[2u8; 32], [1; 32]]);
    out.check("a fill behind an old event")
}

/// One event stays pending while another stream uses many up, as in a pool that all streams share.
fn pending_event_among_many_later_ones(cx: &Context) -> Result<()> {
    const PER_ROUND: usize = 300;
    let device = cx.fresh()?;
    let (slow, busy, brake) = (device.stream()?, device.stream()?, Brake::new(cx, &device)?);
    let (mut out, other) = (Arena::new(&device, 64)?, device.alloc::<u32>(16)?);
    brake.apply(cx, &slow)?;
    slow.fill(&out.all()?, 1u8)?;
    let old = slow.record()?;
    for round in 1..=cx.scaled(14, 1) {
        for value in 0..PER_ROUND {
            busy.fill(&other, value as u32)?;
            busy.record()?;
        }
        brake.expect_pending(&format!("an event before {} others", round * PER_ROUND), &old)?;
        // Without a brake that holds, the old event is done by now.
        if !brake.holds() {
            break;
        }
    }
    busy.wait_event(&old)?;
    busy.fill(&out.view(0, 32)?, 2u8)?;
    brake.expect_pending("a stream that waits for the old event", &busy.record()?)?;
    brake.release();
    device.synchronize()?;
    out.expect(0, &[[2u8; 32], [1; 32]]);
    out.check("a fill behind an old event")
}

fn timestamps_after_many_later_ones(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    let (device, outer) = (cx.fresh()?, Instant::now());
    let (stream, count) =
        (device.stream()?, cx.scaled(if cx.is_host() { 66_000 } else { 1100 }, 20));
    let start = stream.record_timed()?;
    cx.stall(&stream)?;
    let end = stream.record_timed()?;
    let before = end.elapsed_since(&start)?;
    let later = (0..count).map(|_| stream.record_timed()).collect::<hal_core::Result<Vec<_>>>()?;
    stream.synchronize()?;
    expect_eq(
        format_args!("the time after {count} later events"),
        before,
        end.elapsed_since(&start)?,
    )?;
    let (mut least, most) = (before, 2 * outer.elapsed());
    for (index, event) in later.iter().enumerate() {
        let found = match event.elapsed_since(&start) {
            // The driver had only so many events.
            Err(error) if is_shortage(&error) => continue,
            found => found?,
        };
        ensure!(
            (least..=most).contains(&found),
            "the time to event {index}: expected {least:?} to {most:?}, found {found:?}"
        );
        least = found;
    }
    Ok(())
}

/// Nanoseconds wrap 32 bits after 4.3 seconds. The first event is as old as the shared device, so
/// in a whole run that time has passed already.
fn seconds_between_events(cx: &Context) -> Result<()> {
    const LEAST: Duration = Duration::from_millis(4400);
    cx.require(Feature::EventTiming)?;
    cx.require_full_run()?;
    let Some(opening) = &cx.opening else { return skip("the first timed event was refused") };
    std::thread::sleep(LEAST.saturating_sub(opening.recorded.end.elapsed()));
    opening.stream.zeros::<u8>(64)?;
    let least = opening.recorded.end.elapsed() / 2;
    let found = opening.stream.record_timed()?.elapsed_since(&opening.event)?;
    let most = opening.recorded.start.elapsed() * 2;
    ensure!((least..=most).contains(&found), "expected {least:?} to {most:?}, found {found:?}");
    Ok(())
}
