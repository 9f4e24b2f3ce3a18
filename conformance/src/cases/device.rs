//! What a device says about itself, and its life.

use anyhow::{Context as _, Result, ensure};
use hal_core::backend::Status;
use hal_core::{DeviceHandle, ErrorKind, Grid, MemoryKind, StreamOptions, Timing};

use crate::case::cases;
use crate::support::{
    Arena, Context, expect_eq, expect_error, expect_usable, noise, on_threads, skip,
};

cases! { "device";
    opens_as_listed: Identity;
    opens_twice: Identity;
    limits_are_sound: Limits;
    memory_figures_come_first: AnyThread;
    idle_native_stream: Completion, EventScope;
    timing_is_as_claimed: Capabilities;
    oversized_allocation: Limits;
    large_binding: Limits, Binding;
    copies_on_new_threads: AnyThread;
    launches_on_new_threads: AnyThread;
    one_stream_on_many_threads: AnyThread, InOrder;
    dropped_in_any_order: CleanExit, DropInFlight;
}

fn opens_as_listed(cx: &Context) -> Result<()> {
    let (listed, info) = (cx.backend.devices()?, cx.device.info());
    expect_eq("the listed device", Some(info), listed.get(info.index))?;
    expect_eq("the backend's name", cx.backend.name(), &info.backend)?;
    ensure!(!info.name.is_empty(), "expected a name, found none");
    if let Some((listed, total)) = info.memory.zip(cx.device.memory().total) {
        expect_eq("the listed memory", total, listed)?;
    }
    let original = info.duplicate_of.map(|index| listed.get(index).map(|it| it.duplicate_of));
    ensure!(
        matches!(original, None | Some(Some(None))),
        "expected a duplicate to name its original"
    );
    let beyond = cx.backend.open(listed.len());
    ensure!(beyond.is_err(), "expected no device {}, found one that opens", listed.len());
    Ok(())
}

fn opens_twice(cx: &Context) -> Result<()> {
    let (kept, second) = (Arena::new(&cx.device, 4096)?, cx.fresh()?);
    expect_eq("the limits", cx.device.limits(), second.limits())?;
    expect_usable(&second)?;
    drop(second);
    kept.check("the first opening's memory, after the second has closed")?;
    expect_usable(&cx.device)
}

fn limits_are_sound(cx: &Context) -> Result<()> {
    let limits = cx.device.limits();
    for (what, least, found) in [
        ("alignment", 64, limits.alignment),
        ("max_value_bytes", 256, limits.max_value_bytes),
        ("max_binding", 1, limits.max_binding),
        ("max_allocation, which must cover max_binding", limits.max_binding, limits.max_allocation),
        ("max_group_items", 1, limits.max_group_items as usize),
        ("queue_depth", 1, limits.queue_depth),
    ] {
        ensure!(found >= least, "{what}: expected at least {least}, found {found}");
    }
    Ok(())
}

/// Asking about memory before any other call has gone wrong in llama.cpp.
fn memory_figures_come_first(cx: &Context) -> Result<()> {
    let native = cx.open_native()?;
    on_threads(1, |_| {
        let memory = native.memory();
        let fits = memory.free.zip(memory.total).is_none_or(|(free, total)| free <= total);
        ensure!(
            fits && memory.total != Some(0),
            "expected real or unknown figures, found {memory:?}"
        );
        Ok(())
    })
}

/// `hal-core` answers for an idle stream by itself, so this goes to the backend's traits.
fn idle_native_stream(cx: &Context) -> Result<()> {
    let native = cx.open_native()?;
    let options = StreamOptions::new();
    let (mut first, mut second) =
        (native.create_stream(&options)?, native.create_stream(&options)?);
    first.finish().map_err(|fault| fault.error)?;
    let early = first.record(Timing::Off)?;
    // A backend may leave waits to the host.
    let _ = second.wait_event(&early);
    let late = second.record(Timing::Off)?;
    late.wait().and(second.finish()).and(first.finish()).map_err(|fault| fault.error)?;
    drop((first, second, native));
    for status in [early.query(), late.wait_timeout(std::time::Duration::ZERO)] {
        ensure!(
            matches!(status, Status::Succeeded),
            "expected an event to stay done, found {status:?}"
        );
    }
    Ok(())
}

fn timing_is_as_claimed(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    let elapsed = stream.record_timed().and_then(|start| {
        stream.zeros::<u8>(64)?;
        stream.record_timed()?.elapsed_since(&start)
    });
    if cx.device.capabilities().has(hal_core::Feature::EventTiming) {
        return Ok(elapsed.map(drop)?);
    }
    expect_error("timing that is not claimed", ErrorKind::Unsupported, elapsed).map(drop)
}

/// Sizes past the limit have gone wrong in llama.cpp.
fn oversized_allocation(cx: &Context) -> Result<()> {
    let limit = cx.device.limits().max_allocation;
    let oversized = cx.device.alloc::<u8>(limit.checked_add(1).context("the limit is not real")?);
    let error = expect_error("one byte more than the limit", ErrorKind::TooLarge, oversized)?;
    expect_eq("the limit in the error", Some(limit as u64), error.limit())?;
    expect_usable(&cx.device)
}

/// The default limits of wgpu are far below the hardware's.
fn large_binding(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let (source, device) = (&cx.source_with(&["touch_last"])?, cx.fresh()?);
    let (kernel, stream) = (device.load(source)?.kernel("touch_last")?, device.stream()?);
    let (limits, most) = (device.limits(), kernel.max_binding());
    // An odd start, since the limit holds wherever a view begins.
    let len = most.min(640_000_000).min(limits.max_allocation - 8) / 4;
    let whole = match stream.alloc::<u32>(len + 2) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => return skip(error),
        whole => whole?,
    };
    let end = whole.slice(len - 1..)?;
    stream.write(&[10, 20, 30], &end)?;
    stream.launch(&kernel, Grid::items(1), whole.slice(1..=len)?)?;
    expect_eq("the words around the view's last", vec![10, 21, 30], stream.download(&end)?)?;
    if whole.size() > limits.max_binding {
        let launch = stream.launch(&kernel, Grid::items(1), &whole);
        expect_error("a binding beyond the limit", ErrorKind::TooLarge, launch)?;
        let parts = whole.bindable_rows(1)?;
        parts.iter().try_for_each(|part| stream.launch(&kernel, Grid::items(1), part))?;
        expect_eq("the last part's last word", 31, stream.download(&end)?[2])?;
    }
    Ok(())
}

/// Threads without a context have gone wrong in torch_npu.
fn copies_on_new_threads(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    on_threads(4, |_| (0..cx.scaled(10, 2)).try_for_each(|_| expect_usable(&device)))?;
    let leftovers =
        parking_lot::Mutex::new(Some((device.stream()?, device.alloc_pinned::<u8>(64)?, device)));
    on_threads(1, |_| {
        drop(leftovers.lock().take());
        Ok(())
    })
}

/// Threads without a context have gone wrong in torch_npu.
fn launches_on_new_threads(cx: &Context) -> Result<()> {
    let (source, device) = (&cx.source_with(&["add_one"])?, cx.fresh()?);
    on_threads(4, |thread| {
        let (add_one, mut data) =
            (device.load(source)?.kernel("add_one")?, Arena::new(&device, 400)?);
        device.stream()?.launch(&add_one, Grid::items(100), data.all::<u32>()?)?;
        data.expect_words(0, 100, |_, x| x.wrapping_add(1));
        data.check(format_args!("the launch of thread {thread}"))
    })
}

fn one_stream_on_many_threads(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    on_threads(4, |thread| {
        let mut out = Arena::new(&cx.device, 256)?;
        for _ in 0..cx.scaled(100, 5) {
            let data = noise::<u8>(256);
            stream.copy(&stream.upload(&data)?, &out.all()?)?;
            out.expect(0, &data);
        }
        out.check(format_args!("the last copy of thread {thread}"))
    })
}

fn dropped_in_any_order(cx: &Context) -> Result<()> {
    for first in 0..cx.scaled(4, 1) {
        let device: DeviceHandle = cx.fresh()?;
        let (stream, mut kept) =
            (device.stream()?, Arena::of_kind(&device, MemoryKind::Pinned, 4096)?);
        let source = stream.alloc::<u8>(4096)?;
        cx.stall(&stream)?;
        stream.fill(&source, 9)?;
        stream.copy(&source, &kept.all()?)?;
        let event = stream.record()?;
        let mut handles: [Box<dyn Send>; 4] =
            [Box::new(device), Box::new(stream), Box::new(source), Box::new(event)];
        handles.rotate_left(first);
        drop(handles);
        kept.expect(0, &[9u8; 4096]);
        kept.check("work whose handles were dropped")?;
    }
    Ok(())
}
