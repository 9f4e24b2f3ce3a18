//! The pool between streams.

use std::sync::atomic::Ordering::SeqCst;

use hal_core::*;

use crate::rig::{GROWTHS, Gate, MIB, open, open_with, overlap, stats, touched};

#[test]
fn a_stalled_stream_keeps_its_blocks_and_delays_no_other() -> Result<()> {
    for (in_place, size) in [(true, 4096), (true, 3 * MIB), (false, 3 * MIB)] {
        let device = open(in_place);
        let (stalled, other) = (device.stream()?, device.stream()?);
        let gate = Gate::in_kernel(&stalled);
        let busy = touched(&stalled, size)?.address();
        for _ in 0..20 {
            assert_eq!(touched(&stalled, size)?.address(), busy);
            assert!(!overlap((busy, size), &touched(&other, size)?));
            other.synchronize()?;
        }
        assert!(stats(&device).driver_allocations <= 2);
        drop(gate);
    }
    Ok(())
}

#[test]
fn finished_work_frees_a_block_for_every_stream() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        let streams = [device.stream()?, device.stream()?];
        for stream in streams.iter().cycle().take(8) {
            touched(stream, 32 * MIB)?;
            stream.synchronize()?;
        }
        assert_eq!(stats(&device).peak_reserved, 32 * MIB);
    }
    Ok(())
}

#[test]
fn a_producer_that_runs_ahead_does_not_grow_the_pool_without_bound() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        let (producer, consumer) = (device.stream()?, device.stream()?);
        let total = consumer.zeros::<u8>(200)?;
        let gate = Gate::in_kernel(&consumer);
        for index in 0..200 {
            let item = producer.alloc::<u8>(8 * MIB)?.slice(..1)?;
            producer.fill(&item, index as u8)?;
            consumer.copy(&item, &total.slice(index..=index)?)?;
        }
        assert!(stats(&device).peak_reserved <= 128 * MIB, "{:?}", stats(&device));
        drop(gate);
        assert_eq!(consumer.download(&total)?, (0..200).collect::<Vec<u8>>());
    }
    Ok(())
}

#[test]
fn a_full_pool_gives_an_unfinished_block_behind_its_work() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        device.pool(MemoryKind::Device)?.set_cap(Some(8 * MIB));
        let (first, second) = (device.stream()?, device.stream()?);
        let (old, seen) = (first.alloc::<u8>(8 * MIB)?.slice(..1)?, device.alloc_pinned::<u8>(1)?);
        first.fill(&old, 7)?;
        let gate = Gate::in_kernel(&first);
        first.copy(&old, &seen)?;
        drop(old);
        let _new = touched(&second, 8 * MIB)?;
        assert!(!second.is_done()?);
        drop(gate);
        assert_eq!(*seen.read()?, [7]);
    }
    Ok(())
}

#[test]
fn memory_behind_a_callback_is_neither_reused_nor_waited_for_forever() -> Result<()> {
    let device = open(true);
    device.pool(MemoryKind::Device)?.set_cap(Some(8 * MIB));
    let (held, other) = (device.stream()?, device.stream()?);
    let gate = Gate::in_callback(&held);
    touched(&held, 8 * MIB)?;
    assert_eq!(other.alloc::<u8>(8 * MIB).unwrap_err().kind(), ErrorKind::OutOfMemory);
    drop(gate);
    held.synchronize()?;
    other.alloc::<u8>(8 * MIB).map(drop)
}

#[test]
fn a_capped_pool_gathers_the_blocks_of_all_streams() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        device.pool(MemoryKind::Device)?.set_cap(Some(64 * MIB));
        let streams = [device.stream()?, device.stream()?];
        let sizes = [100, 5 * MIB, 60_000, MIB + 1, 9 * MIB].into_iter().cycle().take(15);
        let all = sizes.zip(streams.iter().cycle()).map(|(size, stream)| touched(stream, size));
        drop(all.collect::<Result<Vec<_>>>()?);
        touched(&streams[0], 60 * MIB)?;
        assert!(stats(&device).peak_reserved <= 64 * MIB);
    }
    Ok(())
}

#[test]
fn trimming_leaves_busy_memory_until_its_work_has_ended() -> Result<()> {
    for in_place in GROWTHS {
        let (device, books) = open_with(in_place, 1024 * MIB, |_| {});
        let stream = device.stream()?;
        let gate = Gate::in_kernel(&stream);
        touched(&stream, 32 * MIB)?;
        device.trim();
        assert_eq!(books.held.load(SeqCst), 32 * MIB);
        drop(gate);
        stream.synchronize()?;
        assert_eq!((books.held.load(SeqCst), stats(&device).reserved), (0, 0));
    }
    Ok(())
}

#[test]
fn a_full_driver_is_asked_again_once_trimmed_memory_is_back() -> Result<()> {
    for in_place in GROWTHS {
        let (device, books) = open_with(in_place, 40 * MIB, |_| {});
        let stream = device.stream()?;
        let gate = Gate::in_kernel(&stream);
        touched(&stream, 32 * MIB)?;
        device.trim();
        std::thread::scope(|scope| {
            let request = scope.spawn(|| stream.alloc::<u8>(32 * MIB));
            while books.refusals.load(SeqCst) == 0 {
                std::thread::yield_now();
            }
            drop(gate);
            request.join().unwrap()
        })?;
    }
    Ok(())
}

#[test]
fn closing_the_device_returns_everything() -> Result<()> {
    for in_place in GROWTHS {
        let (device, books) = open_with(in_place, 1024 * MIB, |_| {});
        let buffers = [device.alloc::<u8>(100)?, device.alloc(MIB)?, device.alloc_pinned(MIB)?];
        drop(device);
        assert!(books.held.load(SeqCst) > 0);
        drop(buffers);
        assert_eq!(books.held.load(SeqCst), 0);
    }
    Ok(())
}

#[test]
fn a_tensor_can_be_regrown_on_a_stream_that_waits_for_the_caller() -> Result<()> {
    for (is_pooled, gate) in [(true, Gate::in_kernel as fn(&_) -> _), (false, Gate::in_callback)] {
        let device = open(false);
        device.pool(MemoryKind::Device)?.set_enabled(is_pooled);
        let stream = device.stream()?;
        let mut old = touched(&stream, 1)?;
        let gate = gate(&stream);
        for size in (30..40).map(|step| step * MIB) {
            let new = stream.alloc(size)?;
            stream.copy(&old.slice(..1)?, &new.slice(..1)?)?;
            old = new;
        }
        drop(gate);
        assert_eq!(stream.download(&old.slice(..1)?)?, [1]);
    }
    Ok(())
}

#[test]
fn a_full_pool_finds_its_memory_however_many_streams_have_used_it() -> Result<()> {
    for in_place in GROWTHS {
        let device = open(in_place);
        device.pool(MemoryKind::Device)?.set_cap(Some(64 * MIB));
        let streams: Vec<_> = (0..100).map(|_| device.stream()).collect::<Result<_>>()?;
        drop(streams.iter().map(|stream| touched(stream, MIB / 2)).collect::<Result<Vec<_>>>()?);
        device.alloc::<u8>(64 * MIB)?;
    }
    Ok(())
}
