//! Small buffers that a stream keeps whole, for the next request of their size.

use hal_core::*;

use crate::rig::{Gate, MIB, open, stats};

const SIZE: usize = 4096;

/// Drops `buffer`, and gives the stream's next one, which must be in the same place.
fn reused(stream: &StreamHandle, buffer: Buffer) -> Result<Buffer> {
    let address = buffer.address();
    drop(buffer);
    let next = stream.alloc(SIZE)?;
    assert_eq!(next.address(), address);
    Ok(next)
}

#[test]
fn a_cached_buffer_passes_on_its_unfinished_work() -> Result<()> {
    let device = open(true);
    let (stream, other) = (device.stream()?, device.stream()?);
    let (old, seen) = (stream.upload(&[1u8; SIZE])?, stream.zeros::<u8>(8)?);
    let gate = Gate::in_kernel(&stream);
    stream.copy(&old.slice(8..16)?, &seen)?;
    other.fill(&reused(&stream, old)?, 2)?;
    assert!(!other.is_done()?);
    drop(gate);
    assert_eq!(stream.download(&seen)?, [1; 8]);
    Ok(())
}

#[test]
fn a_cached_buffer_passes_on_no_failure_or_label() -> Result<()> {
    let device = open(true);
    let (stream, failing) = (device.stream()?, device.stream()?);
    let old = stream.alloc::<u8>(SIZE)?.with_label("old");
    let gate = Gate::in_callback(&failing);
    failing.callback(|_| Err(Error::invalid("a slip")))?;
    failing.fill(&old.slice(..8)?, 1)?;
    drop(gate);
    assert!(device.download(&old).is_err());

    let new = reused(&stream, old)?;
    assert_eq!(device.live_buffers(MemoryKind::Device)[0].label, None);
    assert_eq!(stream.download(&new)?.len(), SIZE);
    Ok(())
}

#[test]
fn a_cached_buffer_is_not_live_and_keeps_the_budget() -> Result<()> {
    let device = open(true);
    let stream = device.stream()?;
    drop(stream.alloc::<u8>(SIZE)?);
    assert_eq!(stats(&device).live, 0);
    device.set_budget(MemoryKind::Device, Some(SIZE - 1));
    assert_eq!(stream.alloc::<u8>(SIZE).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(stats(&device).live, 0);
    Ok(())
}

#[test]
fn the_pool_takes_cached_buffers_back_before_it_grows_and_when_it_is_trimmed() -> Result<()> {
    let device = open(true);
    let streams: Vec<_> = (0..64).map(|_| device.stream()).collect::<Result<_>>()?;
    for stream in &streams {
        drop(stream.alloc::<u8>(64 << 10)?);
    }
    assert_eq!(stats(&device).peak_reserved, 2 * MIB);
    let pool = device.pool(MemoryKind::Device)?;
    pool.trim();
    assert_eq!(pool.reserved(), 0);
    Ok(())
}

#[test]
fn a_new_allocator_gets_the_next_request_whatever_is_cached() -> Result<()> {
    let device = open(true);
    let stream = device.stream()?;
    let driver = || device.driver_allocator(MemoryKind::Device).ok();
    let changes: [&dyn Fn(_) -> Result<()>; 2] =
        [&|new| stream.set_allocator(new), &|new| device.set_allocator(MemoryKind::Device, new)];
    for change in changes {
        let (cached, dropped_later) = (stream.alloc::<u8>(SIZE)?, stream.alloc::<u8>(SIZE)?);
        drop(cached);
        change(driver())?;
        let before = stats(&device).driver_allocations;
        drop((stream.alloc::<u8>(SIZE)?, dropped_later));
        drop(stream.alloc::<u8>(SIZE)?);
        assert_eq!(stats(&device).driver_allocations, before + 2);
        change(None)?;
    }
    Ok(())
}

#[test]
fn a_cached_buffer_does_not_keep_its_device_open() -> Result<()> {
    let device = open(true);
    let (stream, weak) = (device.stream()?, device.downgrade());
    let (cached, survivor) = (stream.alloc::<u8>(SIZE)?, stream.alloc::<u8>(2 * SIZE)?);
    drop((cached, stream, device, survivor));
    assert!(weak.upgrade().is_none());
    Ok(())
}

#[test]
fn the_pool_can_be_turned_off_beside_many_streams_on_a_small_stack() -> Result<()> {
    let device = open(true);
    let streams: Vec<_> = (0..300).map(|_| device.stream()).collect::<Result<_>>()?;
    streams.iter().try_for_each(|stream| stream.alloc::<u8>(64).map(drop))?;
    let pool = device.pool(MemoryKind::Device)?;
    let small = std::thread::Builder::new().stack_size(64 << 10);
    small.spawn(move || pool.set_enabled(false)).unwrap().join().unwrap();
    assert_eq!(stats(&device).reserved, 0);
    Ok(())
}
