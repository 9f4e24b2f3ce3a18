//! The driver's memory, of every kind.

use anyhow::{Result, ensure};
use hal_core::{
    AllocOptions, Bandwidth, DeviceHandle, ErrorKind, Feature, Grid, MemoryKind, PagePolicy,
    Pinning, Side,
};

use crate::case::cases;
use crate::support::{
    Arena, Context, KINDS, expect_eq, expect_error, expect_same, expect_usable, noise, skip,
};

cases! { "memory";
    driver_allocations_are_disjoint: Disjoint;
    pooled_allocations_are_disjoint: Disjoint, Pool;
    alignments: Alignment;
    offsets_beyond_four_gibibytes: WideOffsets;
    more_than_the_device_has: OutOfMemory;
    page_policies_and_bandwidth: Pages;
    huge_pages_are_as_claimed: Capabilities, Pages;
    host_and_device_take_turns: HostMemory;
    host_write_waits_for_an_upload: HostMemory, Staging;
    prefetches: HostMemory;
    kernels_between_prefetches: HostMemory;
    registered_memory: HostMemory;
    kernels_on_registered_memory: HostMemory, Binding;
    pointers: PointerQuery;
}

fn keep_their_contents(cx: &Context, device: &DeviceHandle) -> Result<()> {
    let (mut rng, mut live) = (fastrand::Rng::with_seed(cx.options.seed), Vec::new());
    for step in 0..cx.scaled(90, 24) {
        let size = rng.usize(..1 << [4, 9, 14, cx.scaled(21, 15)][step % 4]);
        live.push(Arena::of_kind(device, KINDS[step % 3], size)?);
        if step % 5 == 4 {
            live.swap_remove(rng.usize(..live.len())).check("an allocation before its drop")?;
        }
    }
    live.iter().try_for_each(|arena| arena.check("an allocation after others were written"))
}

fn driver_allocations_are_disjoint(cx: &Context) -> Result<()> {
    keep_their_contents(cx, &cx.unpooled()?)
}

fn pooled_allocations_are_disjoint(cx: &Context) -> Result<()> {
    keep_their_contents(cx, &cx.device)
}

fn alignments(cx: &Context) -> Result<()> {
    for device in [cx.device.clone(), cx.unpooled()?] {
        let mut kept = Vec::new();
        for (kind, align) in
            KINDS.into_iter().flat_map(|kind| [1, 512, 1 << 16, 2 << 20].map(|a| (kind, a)))
        {
            let buffer =
                device.alloc_with::<u8>(777, &AllocOptions::new().kind(kind).align(align))?;
            let align = align.max(device.limits().alignment) as u64;
            let found = (buffer.kind(), buffer.size(), buffer.address() % align);
            expect_eq(
                format_args!("kind, size and address modulo {align}"),
                (kind, 777, 0),
                found,
            )?;
            kept.push(Arena::over(buffer)?);
        }
        kept.iter().try_for_each(|arena| arena.check("an aligned allocation"))?;
    }
    Ok(())
}

/// Offsets past 32 bits have gone wrong in llama.cpp.
fn offsets_beyond_four_gibibytes(cx: &Context) -> Result<()> {
    const PAGE: usize = 4096;
    cx.require_full_run()?;
    let device = cx.fresh()?;
    let size = ((4 << 30) + 2 * PAGE as u64).min(device.limits().max_allocation as u64) as usize;
    let whole = match device.alloc::<u8>(size) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => return skip(error),
        whole => whole?,
    };
    // With 32-bit offsets, the last two pages are the first two again.
    let mut first = Arena::over(whole.slice(..2 * PAGE)?)?;
    let mut last = Arena::over(whole.slice(size - 2 * PAGE..)?)?;
    first.check("the first pages, after a write to the last")?;
    let stream = device.stream()?;
    stream.fill(&last.view(0, 100)?, 7u8)?;
    stream.copy::<u8>(&first.view(512, 100)?, &last.view(1024, 100)?)?;
    stream.copy::<u8>(&last.view(2048, 100)?, &first.view(3072, 100)?)?;
    last.expect(0, &[7u8; 100]);
    last.expect(1024, &first.model::<u8>(512, 100));
    first.expect(3072, &last.model::<u8>(2048, 100));
    first.check("the first pages").and(last.check("the last pages"))
}

/// In Burn, running out of memory has left the device useless.
fn more_than_the_device_has(cx: &Context) -> Result<()> {
    const HELD: usize = 8 << 20;
    cx.require_full_run()?;
    let device = cx.fresh()?;
    let size = device.limits().max_allocation;
    if device.memory().total.is_none_or(|total| total >= (size as u64).saturating_add(HELD as u64))
    {
        return skip("no single allocation is known to exhaust the device");
    }
    let held = Arena::new(&device, HELD)?;
    let attempt = device.alloc::<u8>(size);
    if attempt.is_ok() {
        return skip("the driver promises more memory than it has");
    }
    let error = expect_error("all of the device's memory", ErrorKind::OutOfMemory, attempt)?;
    expect_eq("the size in the error", Some(size as u64), error.requested())?;
    held.check("an earlier allocation").and(expect_usable(&device))
}

fn check_wish(cx: &Context, options: &AllocOptions) -> Result<()> {
    let mut arena = Arena::over(cx.device.alloc_with(cx.scaled(2 << 20, 4096) + 3, options)?)?;
    cx.device.stream()?.fill(&arena.view(1, 1000)?, 3u8)?;
    arena.expect(1, &[3u8; 1000]);
    arena.check(format_args!("memory from {options:?}"))
}

fn page_policies_and_bandwidth(cx: &Context) -> Result<()> {
    for options in KINDS.map(|kind| AllocOptions::new().kind(kind)) {
        check_wish(cx, &options.clone().pages(PagePolicy::HugeFirst).bandwidth(Bandwidth::High))?;
        check_wish(cx, &options.pages(PagePolicy::NormalOnly).bandwidth(Bandwidth::Low))?;
    }
    Ok(())
}

fn huge_pages_are_as_claimed(cx: &Context) -> Result<()> {
    let options = AllocOptions::new().pages(PagePolicy::HugeOnly);
    match cx.device.alloc_with::<u8>(2 << 20, &options) {
        attempt if !cx.device.capabilities().has(Feature::HugePages) => {
            expect_error("huge pages that are not claimed", ErrorKind::Unsupported, attempt)
                .map(drop)
        }
        Err(error) if error.kind() == ErrorKind::OutOfMemory => skip("no huge page is free"),
        attempt => Arena::over(attempt?)?.check("huge pages"),
    }
}

fn host_and_device_take_turns(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    for kind in [MemoryKind::Pinned, MemoryKind::Managed] {
        let (mut shared, middle) =
            (Arena::of_kind(&cx.device, kind, 2048)?, stream.alloc::<u8>(1024)?);
        for _ in 0..3 {
            let data = noise::<u8>(1024);
            shared.view(0, 1024)?.write()?.copy_from_slice(&data);
            stream.copy(&shared.view(0, 1024)?, &middle)?;
            stream.copy(&middle, &shared.view(1024, 1024)?)?;
            shared.expect(0, &data.repeat(2));
            shared.check(format_args!("{kind:?} memory, through the device and back"))?;
        }
    }
    Ok(())
}

/// In llama.cpp, an upload's source has changed while the upload was queued.
fn host_write_waits_for_an_upload(cx: &Context) -> Result<()> {
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 4096)?);
    let pinned = Arena::of_kind(&cx.device, MemoryKind::Pinned, 4096)?;
    cx.stall(&stream)?;
    stream.copy::<u8>(&pinned.all()?, &out.all()?)?;
    pinned.all::<u8>()?.write()?.fill(0);
    out.expect(0, &pinned.model::<u8>(0, 4096));
    out.check("an upload whose source is overwritten at once")
}

fn prefetches(cx: &Context) -> Result<()> {
    let (stream, mut managed) =
        (cx.device.stream()?, Arena::of_kind(&cx.device, MemoryKind::Managed, 70_000)?);
    let parts = (0..70)
        .map(|index| managed.view::<u8>(index * 1000 + 1, 999))
        .collect::<Result<Vec<_>>>()?;
    let batch: Vec<_> = parts.iter().zip([Side::Device, Side::Host].into_iter().cycle()).collect();
    stream.prefetch(&managed.all::<u8>()?, Side::Device)?;
    stream.fill(&parts[3], 1)?;
    stream.prefetch_batch(&batch)?;
    stream.prefetch(&parts[3], Side::Host)?;
    stream.synchronize()?;
    managed.expect(3001, &[1u8; 999]);
    managed.check("managed memory after prefetches")
}

fn kernels_between_prefetches(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let mut managed = Arena::of_kind(&cx.device, MemoryKind::Managed, 8000)?;
    for side in [Side::Device, Side::Host] {
        let view = managed.all::<u32>()?;
        view.write()?[0] = 5;
        stream.prefetch(&view, side)?;
        stream.launch(&add_one, Grid::items(2000), &view)?;
        managed.expect_words(0, 2000, |i, x| if i == 0 { 6 } else { x.wrapping_add(1) });
        managed.check(format_args!("a launch after a prefetch to {side:?}"))?;
    }
    Ok(())
}

fn registered_memory(cx: &Context) -> Result<()> {
    let stream = cx.device.stream()?;
    let (copies, mapped) = (Pinning::Copies, Pinning::Mapped);
    for (len, pinning) in [(1001, copies), (1001, mapped), (300_001, copies), (300_001, mapped)] {
        let (mut expected, half) = (noise::<u8>(len), len / 2 - 100);
        let registered = cx.device.register(expected.clone(), pinning)?;
        let middle = stream.alloc::<u8>(half)?;
        cx.stall(&stream)?;
        stream.copy(&registered.buffer().slice(1..=half)?, &middle)?;
        stream.copy(&middle, &registered.buffer().slice(len - 64 - half..len - 64)?)?;
        expected.copy_within(1..=half, len - 64 - half);
        let vector = registered.unregister().map_err(|refused| refused.error)?;
        expect_same("the vector after its registration", &expected, &vector)?;
        // A driver refuses this if the first registration was not undone.
        cx.device.register(vector, pinning)?.unregister().map_err(|refused| refused.error)?;
    }
    Ok(())
}

fn kernels_on_registered_memory(cx: &Context) -> Result<()> {
    let add_one = cx.kernel("add_one")?;
    for pinning in [Pinning::Copies, Pinning::Mapped] {
        let registered = cx.device.register(vec![0u32; 50_000], pinning)?;
        let mut arena = Arena::over(registered.buffer().bytes())?;
        cx.device.stream()?.launch(&add_one, Grid::items(5000), arena.view::<u32>(4, 5000)?)?;
        arena.expect_words(4, 5000, |_, x| x.wrapping_add(1));
        arena.check(format_args!("a launch on registered memory, as {pinning:?}"))?;
    }
    Ok(())
}

fn pointers(cx: &Context) -> Result<()> {
    for kind in KINDS {
        let buffer = cx.device.alloc_with::<u8>(1000, &AllocOptions::new().kind(kind))?;
        for offset in [0, 999] {
            let info = cx.device.pointer_info(buffer.address() + offset);
            let found = info
                .map(|info| (info.kind, info.device, info.allocation.map(|a| (a.address, a.size))));
            let expected = (kind, cx.device.clone(), Some((buffer.address(), 1000)));
            expect_eq(format_args!("a pointer {offset} bytes in"), Some(expected), found)?;
        }
    }
    let stranger = Box::new(0u64);
    let found =
        cx.device.pointer_info(std::ptr::from_ref(&*stranger).addr() as u64).map(|info| info.kind);
    ensure!(
        matches!(found, None | Some(MemoryKind::Pageable)),
        "expected heap memory to be unknown, found {found:?}"
    );
    // The driver's refusal of that pointer must leave no error behind.
    expect_usable(&cx.device)
}
