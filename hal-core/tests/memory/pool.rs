//! The pool on one stream.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hal_core::*;

use crate::rig::{GROWTHS, MIB, open, open_with, stats, touched};

#[test]
fn freed_neighbours_merge_and_split_again() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        let stream = device.stream()?;
        let first = touched(&stream, 24 * MIB)?.address();
        let before = stats(&device);
        let parts = [(); 6].map(|()| touched(&stream, 4 * MIB).unwrap());
        assert_eq!(parts[5].address(), first + 20 * MIB as u64);
        drop(parts);
        assert_eq!(touched(&stream, 24 * MIB)?.address(), first);
        assert_eq!(stats(&device).driver_allocations, before.driver_allocations);
        assert_eq!(
            device.pool(MemoryKind::Device)?.grows_in_place(),
            in_place && cfg!(target_os = "linux")
        );
    }
    Ok(())
}

#[test]
fn one_stream_needs_no_event() -> Result<()> {
    for in_place in GROWTHS {
        let (device, books) = open_with(in_place, 1024 * MIB, |_| {});
        let stream = device.stream()?;
        let mut kept = Vec::new();
        // Outgrown segments go back to the driver, and only an event can say when they may.
        let may_rise = in_place && cfg!(target_os = "linux");
        for step in 1..60 {
            touched(&stream, if may_rise { step } else { 60 - step } * MIB)?;
            kept.push(touched(&stream, step * 3000)?);
        }
        assert_eq!(books.events.load(SeqCst), 0);
    }
    Ok(())
}

#[test]
fn a_warm_loop_never_asks_the_driver() -> Result<()> {
    for (in_place, seed) in GROWTHS.into_iter().flat_map(|g| (0..20).map(move |seed| (g, seed))) {
        let device = open(in_place);
        let stream = device.stream()?;
        let round = || {
            let (mut random, mut live) = (fastrand::Rng::with_seed(seed), Vec::new());
            let sizes = [(); 12].map(|()| 2f64.powf(4.0 + 21.0 * random.f64()) as usize);
            for _ in 0..80 {
                live.push(touched(&stream, sizes[random.usize(..12)])?);
                while !live.is_empty() && random.u8(..100) < 45 {
                    live.swap_remove(random.usize(..live.len()));
                }
            }
            stream.synchronize().map(|()| stats(&device).driver_allocations)
        };
        let warm_up =
            if device.capabilities().has(Feature::GrowInPlace) && in_place { 1 } else { 3 };
        let counts = (0..10).map(|_| round()).collect::<Result<Vec<_>>>()?;
        assert_eq!(counts[warm_up - 1], counts[9], "seed {seed}, {in_place}: {counts:?}");
    }
    Ok(())
}

#[test]
fn a_large_pinned_buffer_costs_less_than_two_mebibytes_more() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        let buffer = device.alloc_pinned::<u8>(257 * MIB)?;
        assert_eq!(device.memory_stats(MemoryKind::Pinned).reserved, 258 * MIB);
        drop(buffer);
        device.trim();
        assert_eq!(device.memory_stats(MemoryKind::Pinned).reserved, 0);
    }
    Ok(())
}

#[test]
fn trimming_returns_the_gaps_and_they_fill_again() -> Result<()> {
    for in_place in GROWTHS {
        let (device, books) = open_with(in_place, 1024 * MIB, |_| {});
        let stream = device.stream()?;
        let [low, gap, high] = [(); 3].map(|()| stream.alloc::<u8>(40 * MIB).unwrap());
        drop(gap);
        device.trim();
        assert_eq!((stats(&device).reserved, books.held.load(SeqCst)), (80 * MIB, 80 * MIB));
        let again = stream.alloc::<u8>(40 * MIB)?;
        for buffer in [&low, &again, &high] {
            stream.fill(&buffer.slice(..1)?, 1)?;
            stream.fill(&buffer.slice(40 * MIB - 1..)?, 1)?;
        }
        stream.synchronize()?;
        assert_eq!(stats(&device).reserved, 120 * MIB);
    }
    Ok(())
}

#[test]
fn a_full_driver_gets_the_cache_back_before_the_request_fails() -> Result<()> {
    for in_place in GROWTHS {
        let (device, books) = open_with(in_place, 64 * MIB, |_| {});
        let stream = device.stream()?;
        let small: Vec<_> = (0..700).map(|_| touched(&stream, 60_000)).collect::<Result<_>>()?;
        drop((small, stream.workspace().alloc::<u8>(10 * MIB)?));
        let large = touched(&stream, 62 * MIB)?;

        let error = stream.alloc::<u8>(40 * MIB).unwrap_err();
        assert_eq!((error.kind(), error.requested()), (ErrorKind::OutOfMemory, Some(40 << 20)));
        assert_eq!(error.memory().unwrap().live, 62 * MIB);
        touched(&stream, MIB)?;
        drop((large, stream));
        device.synchronize()?;
        device.trim();
        assert_eq!(books.held.load(SeqCst), 0);
    }
    Ok(())
}

#[test]
fn the_whole_cap_can_be_used_and_no_more() -> Result<()> {
    for (in_place, cap) in [(true, 64 * MIB), (false, 64 * MIB), (true, MIB), (false, 4096)] {
        let device = open(in_place);
        device.pool(MemoryKind::Device)?.set_cap(Some(cap));
        let all: Vec<_> = (0..8).map(|_| device.alloc::<u8>(cap / 8)).collect::<Result<_>>()?;
        let error = device.alloc::<u8>(1).unwrap_err();
        assert_eq!((error.kind(), error.limit()), (ErrorKind::OutOfMemory, Some(cap as u64)));
        drop(all);
        device.alloc::<u8>(cap)?;
        assert_eq!(stats(&device).peak_reserved, cap);
    }
    Ok(())
}

#[test]
fn a_pool_that_is_off_keeps_nothing() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        let earlier = [device.alloc::<u8>(100)?, device.alloc::<u8>(MIB)?];
        device.pool(MemoryKind::Device)?.set_enabled(false);
        drop(earlier);
        let before = stats(&device);
        assert_eq!(before.reserved, 0);
        for _ in 0..3 {
            device.alloc::<u8>(4096)?;
        }
        let after = stats(&device);
        assert_eq!((after.reserved, after.driver_allocations), (0, before.driver_allocations + 3));
    }
    Ok(())
}

#[test]
fn a_page_policy_bypasses_the_pool() -> Result<()> {
    let device = open(true);
    let buffer =
        device.alloc_with::<u8>(4096, &AllocOptions::new().pages(PagePolicy::NormalOnly))?;
    assert_eq!((device.pool(MemoryKind::Device)?.reserved(), stats(&device).reserved), (0, 4096));
    drop(buffer);
    assert_eq!(stats(&device).reserved, 0);
    Ok(())
}

#[test]
fn no_segment_exceeds_the_largest_allocation() -> Result<()> {
    let (device, books) = open_with(false, 1024 * MIB, |p| p.limits.max_allocation = 3 * MIB);
    let own = Arc::new(Pool::new(device.driver_allocator(MemoryKind::Device)?));
    for allocator in [None, Some(own as _)] {
        device.set_allocator(MemoryKind::Device, allocator)?;
        let before = stats(&device).driver_allocations;
        let _all = [MIB, MIB, MIB, 3 * MIB].map(|size| device.alloc::<u8>(size).unwrap());
        assert_eq!(stats(&device).driver_allocations, before + 2);
    }
    assert_eq!(books.largest_segment.load(SeqCst), 3 * MIB);
    Ok(())
}

#[test]
fn a_hint_chooses_among_free_blocks() -> Result<()> {
    let device = open(true);
    let mut all: Vec<_> = (0..9).map(|_| device.alloc::<u8>(4096).ok()).collect();
    let gaps = [1, 4, 7].map(|index| all[index].take().unwrap().address());
    for gap in gaps {
        let near = device.alloc_with::<u8>(4096, &AllocOptions::new().near(gap - 4096))?;
        assert_eq!(near.address(), gap);
    }
    Ok(())
}

#[test]
fn blocks_may_come_back_split_dropped_or_to_the_wrong_pool() -> Result<()> {
    for (in_place, size) in [(true, 4096), (true, 4 * MIB), (false, 4 * MIB)] {
        let device = open(in_place);
        let lower = device.pool(MemoryKind::Device)?;
        let (upper, stranger) = (Pool::new(lower.clone()), Pool::new(lower.clone()));
        for pool in [&*lower, &upper] {
            let mut first = pool.allocate(&Request::new(size))?;
            let mut second = first.split_off(100)?;
            let mut third = second.split_off(1000)?;
            drop(third.split_off(7)?);
            pool.free(first);
            stranger.free(second);
            pool.free(third);
            let aligned = pool.allocate(&Request::new(64))?;
            assert_eq!(aligned.address() % 64, 0);
            pool.free(aligned);
        }
        assert_eq!(stranger.reserved(), 0);
        upper.trim();
        assert_eq!((upper.reserved(), lower.reserved(), stats(&device).reserved), (0, 0, 0));
    }
    Ok(())
}

#[test]
fn absurd_requests_are_refused() -> Result<()> {
    let pool = open(true).pool(MemoryKind::Device)?;
    let kind = |request| pool.allocate(&request).unwrap_err().kind();
    assert_eq!(kind(Request::new(64).with_align(48)), ErrorKind::InvalidArgument);
    assert_eq!(kind(Request::new(usize::MAX)), ErrorKind::OutOfMemory);
    assert_eq!(kind(Request::new(isize::MAX as usize)), ErrorKind::TooLarge);
    assert_eq!(pool.reserved(), 0);
    Ok(())
}

#[test]
fn the_workspace_is_reused_and_lies_apart() -> Result<()> {
    let device = open(true);
    let stream = device.stream()?;
    let call = || -> Result<_> {
        let workspace = stream.workspace();
        let first = workspace.alloc::<f32>(MIB)?.address();
        let second = workspace.alloc::<u8>(MIB)?;
        stream.fill(&second, 1)?;
        assert_eq!((workspace.size(), stats(&device).live), (5 * MIB, 5 * MIB));
        Ok((first, second.address(), stats(&device).driver_allocations))
    };
    assert_eq!(call()?, call()?);
    assert_eq!((stats(&device).live, device.pool(MemoryKind::Device)?.reserved()), (0, 0));
    stream.synchronize()?;
    device.trim();
    assert_eq!(stats(&device).reserved, 0);
    Ok(())
}
