//! The pool, users' allocators and the accounts, over the backend's memory.

use std::sync::Arc;

use anyhow::{Result, ensure};
use hal_core::{AllocOptions, DeviceHandle, ErrorKind, Feature, Grid, MemoryKind, Pool};

use crate::case::cases;
use crate::support::{
    Arena, Context, Counting, Gate, expect_eq, expect_error, expect_same, expect_usable, noise,
    skip,
};

cases! { "pool";
    reuse_on_one_stream: Pool, InOrder;
    reuse_on_another_stream: Pool, StreamWait;
    warm_loop: Pool;
    merged_blocks: Pool;
    grows_as_claimed: Capabilities, Pool;
    gaps_are_trimmed_and_filled_again: Pool, Release;
    neighbours_survive_trims_and_growth: Disjoint, Pool, Release;
    capped_pool_gathers_all_streams: Pool, OutOfMemory;
    work_after_out_of_memory: OutOfMemory;
    launch_after_out_of_memory: OutOfMemory;
    trim_returns_everything: Release;
    trim_spares_work_in_flight: Release, DropInFlight;
    large_pinned_buffer: Release;
    accounts_follow_allocations: Release;
    workspace: Pool;
    allocator_on_a_device: Allocators;
    allocator_on_a_stream: Allocators;
}

const MIB: usize = 1 << 20;
const DEVICE: MemoryKind = MemoryKind::Device;

fn reuse_on_one_stream(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (stream, mut out) = (device.stream()?, Arena::new(&device, 8 * 1024)?);
    let (gate, mut addresses) = (Gate::hold(&stream)?, Vec::new());
    for round in 0..8 {
        let temporary = stream.alloc::<u8>(1024)?;
        stream.fill(&temporary, round as u8)?;
        stream.copy(&temporary, &out.view(round * 1024, 1024)?)?;
        out.expect(round * 1024, &[round as u8; 1024]);
        addresses.push(temporary.address());
    }
    gate.open();
    expect_eq("the addresses of temporaries on a held stream", vec![addresses[0]; 8], addresses)?;
    out.check("copies from one reused block")
}

/// The cap leaves only the block that the busy stream has yet to read.
fn reuse_on_another_stream(cx: &Context) -> Result<()> {
    let (device, size) = (cx.fresh()?, 6 * MIB);
    let (first, second) = (device.stream()?, device.stream()?);
    let mut out = Arena::new(&device, 4096)?;
    cx.stall(&first)?;
    let pool = Arc::new(Pool::new(device.driver_allocator(DEVICE)?));
    pool.set_cap(Some(size + 2 * MIB));
    device.set_allocator(DEVICE, Some(pool))?;
    let (old, data) = (first.alloc::<u8>(size)?, noise::<u8>(4096));
    first.write(&data, &old.slice(..4096)?)?;
    first.copy(&old.slice(..4096)?, &out.all()?)?;
    drop(old);
    let new = second.alloc::<u8>(size)?.slice(..4096)?;
    second.fill(&new, 1)?;
    out.expect(0, &data);
    out.check("the old owner's copy")?;
    expect_same("the new owner's fill", &[1; 4096], &second.download(&new)?)
}

fn warm_loop(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let stream = device.stream()?;
    let step = || -> Result<u64> {
        let buffers =
            [100, 70_000, cx.scaled(3 * MIB, 9000), 512].map(|size| stream.zeros::<u8>(size));
        buffers.into_iter().try_for_each(|buffer| buffer.map(drop))?;
        Ok(device.memory_stats(DEVICE).driver_allocations)
    };
    let warm = step().and_then(|_| step())?;
    (0..30).try_for_each(|_| expect_eq("the driver's allocations in a warm loop", warm, step()?))
}

fn merged_blocks(cx: &Context) -> Result<()> {
    let (device, size) = (cx.fresh()?, cx.scaled(3 * MIB, 30_000));
    let pieces = (0..6).map(|_| Arena::new(&device, size)).collect::<Result<Vec<_>>>()?;
    drop(pieces);
    // Where the pool grows in place, every command here spans several of the driver's pieces.
    let (stream, mut merged) = (device.stream()?, Arena::new(&device, 5 * size)?);
    stream.copy::<u8>(&merged.view(0, 2 * size)?, &merged.view(3 * size, 2 * size)?)?;
    stream.fill(&merged.view(64, 2 * size)?, 6u8)?;
    merged.expect(3 * size, &merged.model::<u8>(0, 2 * size));
    merged.expect(64, &vec![6u8; 2 * size]);
    merged.check("a block merged from freed ones")
}

fn grows_as_claimed(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let _large = device.alloc::<u8>(24 * MIB)?;
    let claimed = device.capabilities().has(Feature::GrowInPlace);
    let grows = device.pool(DEVICE)?.grows_in_place();
    if claimed && !grows && cx.options.light {
        // Valgrind leaves a process few addresses, and earlier openings may hold them all.
        let size = device.memory().total.map_or(Ok(1 << 30), usize::try_from)?;
        let reserved = cx.open_native()?.reserve(DEVICE, size.saturating_mul(2));
        if reserved.is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) {
            return skip("the process has no addresses left to reserve");
        }
    }
    expect_eq("whether the pool grows in place", claimed, grows)
}

fn gaps_are_trimmed_and_filled_again(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let device = cx.fresh()?;
    let arena = || Arena::new(&device, 5 * MIB);
    let (before, gap, after) = (arena()?, [arena()?, arena()?], arena()?);
    drop(gap);
    device.trim();
    let refilled = [arena()?, arena()?];
    [before, after]
        .iter()
        .chain(&refilled)
        .try_for_each(|arena| arena.check("memory around a trim"))
}

/// Drivers map and unmap whole pages of 2 MiB. Each buffer here covers such pages exactly, so there
/// are live bytes right beside every page that comes or goes.
fn neighbours_survive_trims_and_growth(cx: &Context) -> Result<()> {
    const PAGE: usize = 2 * MIB;
    cx.require_full_run()?;
    let padding = cx.open_native()?.properties().constraints.tail_padding;
    for (device, kind) in
        [(cx.fresh()?, DEVICE), (cx.fresh()?, MemoryKind::Pinned), (cx.unpooled()?, DEVICE)]
    {
        let options = AllocOptions::new().kind(kind).align(PAGE);
        let pages = |count: usize| device.alloc_with::<u8>(count * PAGE - padding, &options);
        // Only the ends are written and compared, which is where a neighbour's page lies.
        let guarded = |count| -> Result<[Arena; 2]> {
            let (whole, end) = (pages(count)?, 128 << 10);
            Ok([Arena::over(whole.slice(..end)?)?, Arena::over(whole.slice(whole.len() - end..)?)?])
        };
        let check = |kept: &[Arena], when: &str| {
            kept.iter().try_for_each(|arena| arena.check(format_args!("{kind:?} memory {when}")))
        };
        let (mut kept, mut gaps) = (Vec::from(guarded(1)?), Vec::new());
        for count in [1, 2, 17] {
            gaps.push(pages(count)?);
            kept.extend(guarded(1)?);
        }
        check(&kept, "after the pool grew")?;
        drop(gaps);
        device.synchronize()?;
        device.trim();
        check(&kept, "after the gaps beside it were trimmed")?;
        for count in [17, 2, 1] {
            kept.extend(guarded(count)?);
        }
        check(&kept, "after the gaps were filled again")?;
    }
    Ok(())
}

/// In RMM, free memory has been stranded on another stream.
fn capped_pool_gathers_all_streams(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    device.pool(DEVICE)?.set_cap(Some(64 * MIB));
    let (streams, mut live) = ([device.stream()?, device.stream()?], Vec::new());
    let sizes = [1000, 3 * MIB, 70_000, 7 * MIB, MIB].into_iter().cycle().take(20);
    for (size, stream) in sizes.zip(streams.iter().cycle()) {
        let buffer = stream.alloc::<u8>(size)?;
        stream.fill(&buffer.slice(..1000)?, 1)?;
        live.push(buffer);
        if live.len() > 3 {
            live.remove(0);
        }
    }
    drop(live);
    let large = streams[0].alloc::<u8>(60 * MIB)?;
    Arena::over(large.slice(60 * MIB - 4096..)?)?.check("the end of the large buffer")
}

/// A device whose pool has just refused a request.
fn out_of_memory(cx: &Context) -> Result<DeviceHandle> {
    let device = cx.fresh()?;
    device.pool(DEVICE)?.set_cap(Some(16 * MIB));
    let error =
        expect_error("more than the cap", ErrorKind::OutOfMemory, device.alloc::<u8>(17 * MIB))?;
    expect_eq("the size in the error", Some(17 * MIB as u64), error.requested())?;
    ensure!(error.memory().is_some(), "expected the accounts in the error, found {error}");
    Ok(device)
}

fn work_after_out_of_memory(cx: &Context) -> Result<()> {
    expect_usable(&out_of_memory(cx)?)
}

/// In Burn, running out of memory has left the device useless.
fn launch_after_out_of_memory(cx: &Context) -> Result<()> {
    let (source, device) = (&cx.source_with(&["add_one"])?, out_of_memory(cx)?);
    let (kernel, mut data) = (device.load(source)?.kernel("add_one")?, Arena::new(&device, MIB)?);
    device.stream()?.launch(&kernel, Grid::items(100), data.all::<u32>()?)?;
    data.expect_words(0, 100, |_, x| x.wrapping_add(1));
    data.check("a launch after a refused allocation")
}

fn expect_all_returned(device: &DeviceHandle, kind: MemoryKind) -> Result<()> {
    device.synchronize()?;
    device.trim();
    let stats = device.memory_stats(kind);
    expect_eq(
        format_args!("live and reserved {kind:?} bytes"),
        (0, 0),
        (stats.live, stats.reserved),
    )?;
    expect_eq("the driver's frees", stats.driver_allocations, stats.driver_frees)
}

/// In Burn, cached memory has failed to go back to the driver.
fn trim_returns_everything(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (stream, mut pieces) = (device.stream()?, Vec::new());
    for size in [12 * MIB, 100, 4 * MIB].into_iter().cycle().take(cx.scaled(48, 3)) {
        let piece = stream.alloc::<u8>(size)?;
        stream.write(&[1; 100], &piece.slice(..100)?)?;
        pieces.push(piece);
    }
    drop(pieces);
    expect_all_returned(&device, DEVICE).and(expect_all_returned(&device, MemoryKind::Pinned))
}

fn trim_spares_work_in_flight(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (stream, mut out) = (device.stream()?, Arena::of_kind(&device, MemoryKind::Pinned, 4096)?);
    cx.stall(&stream)?;
    let (data, source) =
        (noise::<u8>(4096), stream.alloc::<u8>(24 * MIB)?.slice(12 * MIB..)?.slice(..4096)?);
    stream.write(&data, &source)?;
    stream.copy(&source, &out.all()?)?;
    drop(source);
    device.trim();
    out.expect(0, &data);
    out.check("a copy from memory that was dropped and trimmed")
}

/// PyTorch has rounded pinned sizes up to a power of two.
fn large_pinned_buffer(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let device = cx.fresh()?;
    // Just past a power of two: 257 MiB, where the device allows that.
    let size = (1 << (device.limits().max_allocation / 2).ilog2().min(28)) + MIB;
    let buffer = device.alloc_pinned::<u8>(size)?;
    let reserved = device.memory_stats(MemoryKind::Pinned).reserved;
    ensure!(
        (size..=size + 2 * MIB).contains(&reserved),
        "expected {size} bytes and at most 2 MiB more, found {reserved}"
    );
    drop(buffer);
    expect_all_returned(&device, MemoryKind::Pinned)
}

/// Users of wgpu have had no way to see their memory use.
fn accounts_follow_allocations(cx: &Context) -> Result<()> {
    let (device, size) = (cx.fresh()?, cx.scaled(64 * MIB, MIB));
    let (before, scope) = (device.memory_stats(DEVICE), device.memory_scope(DEVICE));
    let kept = device.alloc_with::<u8>(size, &AllocOptions::new().label("weights"))?;
    drop(device.alloc::<u8>(1000)?);
    let (after, report) = (device.memory_stats(DEVICE), scope.stop());
    expect_eq("live bytes", before.live + size, after.live)?;
    ensure!(
        after.reserved >= before.reserved + size,
        "expected {size} more reserved, found {after:?}"
    );
    expect_eq(
        "the scope's peak and leftovers",
        (size + 1000, size),
        (report.peak, report.left_bytes()),
    )?;
    expect_eq(
        "the live buffer's label",
        kept.label(),
        device.live_buffers(DEVICE)[0].label.clone(),
    )?;
    let known = |stats: hal_core::MemoryStats| (stats.device_total, stats.device_free.is_some());
    expect_eq(
        "the driver's total, and whether it knows what is free",
        known(before),
        known(after),
    )?;
    device.set_budget(DEVICE, Some(size));
    expect_error("a byte beyond the budget", ErrorKind::OutOfMemory, device.alloc::<u8>(1))?;
    expect_eq(
        "the driver's allocations",
        after.driver_allocations,
        device.memory_stats(DEVICE).driver_allocations,
    )
}

fn workspace(cx: &Context) -> Result<()> {
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 4 * 2000)?);
    let mut addresses = Vec::new();
    cx.stall(&stream)?;
    for call in 0..4 {
        let (scope, data) = (stream.workspace(), noise::<u8>(2000));
        let (first, second) = (scope.alloc::<u8>(2000)?, scope.alloc::<u8>(2000)?);
        stream.write(&data, &first)?;
        stream.copy(&first, &second)?;
        stream.copy(&second, &out.view(call * 2000, 2000)?)?;
        out.expect(call * 2000, &data);
        addresses.push(first.address().min(second.address()));
    }
    expect_eq("the scratch memory of each call", vec![addresses[0]; 4], addresses)?;
    out.check("results that went through scratch memory")
}

fn allocator_on_a_device(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let counting = Counting::over(&device)?;
    device.set_allocator(DEVICE, Some(counting.clone()))?;
    let first = device.stream()?.alloc::<u8>(5000)?;
    let second = device.alloc_with::<u8>(5000, &AllocOptions::new().near(first.address()))?;
    device.set_allocator(DEVICE, None)?;
    let _default = device.alloc::<u8>(5000)?;
    counting.expect_out("after its removal", 2)?;
    [Arena::over(first)?, Arena::over(second)?]
        .iter()
        .try_for_each(|arena| arena.check("its buffer"))?;
    counting.expect_out("after their drop", 0)
}

fn allocator_on_a_stream(cx: &Context) -> Result<()> {
    let (own, other, counting) =
        (cx.device.stream()?, cx.device.stream()?, Counting::over(&cx.device)?);
    for _ in 0..2 {
        own.set_allocator(Some(counting.clone()))?;
        let (mut arena, _default) = (Arena::over(own.alloc(5000)?)?, other.alloc::<u8>(5000)?);
        cx.stall(&other)?;
        own.wait_event(&other.record()?)?;
        own.fill(&arena.view(0, 100)?, 8u8)?;
        own.set_allocator(None)?;
        counting.expect_out("after its removal", 1)?;
        arena.expect(0, &[8u8; 100]);
        arena.check("a buffer that outlives its allocator's removal")?;
    }
    counting.expect_out("after their drop", 0)
}
