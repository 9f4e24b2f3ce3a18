//! What the layer says about live buffers, and how it counts the memory that it takes for itself.

use std::ptr::NonNull;

use hal_core::*;

use crate::rig::{Gate, MIB, open, open_with};

#[test]
fn running_out_of_memory_names_the_largest_buffers() -> Result<()> {
    let causes: [fn(&DeviceHandle); 3] = [
        |_| {},
        |device| device.set_budget(MemoryKind::Device, Some(40 * MIB)),
        |device| device.pool(MemoryKind::Device).unwrap().set_cap(Some(40 * MIB)),
    ];
    for cause in causes {
        let (device, _) = open_with(false, 64 * MIB, |_| {});
        let labelled =
            |size, label: &str| device.alloc::<u8>(size).map(|new| new.with_label(label));
        let _small: Vec<_> = (1..=9).map(|size| labelled(size, "bias")).collect::<Result<_>>()?;
        let _large =
            [labelled(MIB, "keys\n")?, device.alloc(2 * MIB)?, labelled(3 * MIB, "weights")?];
        drop(labelled(4 * MIB, "gone")?);
        cause(&device);
        let message = device.alloc::<u8>(63 * MIB).unwrap_err().to_string();
        let expected = concat!(
            r#"the largest live buffers are "weights" (3.0 MiB), one without a label "#,
            r#"(2.0 MiB), "keys\n" (1.0 MiB), "bias" (9 B), "bias" (8 B)"#,
        );
        assert!(message.contains("no room for 63.0 MiB"), "{message}");
        assert!(message.contains("(6.0 MiB live, "), "{message}");
        assert!(message.starts_with("out of memory") && message.ends_with(expected), "{message}");
    }
    Ok(())
}

#[test]
fn queries_agree_with_the_buffers_as_they_come_and_go() -> Result<()> {
    let (device, mut random) = (open(true), fastrand::Rng::with_seed(1));
    let (stream, mut live) = (device.stream()?, Vec::<Buffer>::new());
    for _ in 0..30 {
        live.retain(|_| random.u8(..8) > 0);
        let (scope, older) = (device.memory_scope(MemoryKind::Device), live.len());
        for _ in 0..random.usize(..300) {
            live.push(stream.alloc(2f64.powf(18.0 * random.f64()) as usize)?);
        }
        assert_eq!(scope.stop().left_bytes(), live[older..].iter().map(Buffer::size).sum());
        for _ in 0..20 {
            let near = &live[random.usize(..live.len())];
            let offsets = [0, near.size() - 1, near.size()];
            let address = near.address() + offsets[random.usize(..3)] as u64;
            let holder =
                live.iter().find(|it| address.wrapping_sub(it.address()) < it.size() as u64);
            let found = device.pointer_info(address).and_then(|info| info.allocation);
            assert_eq!(found, holder.and_then(|buffer| buffer.info().allocation));
        }
    }
    Ok(())
}

#[test]
fn an_address_is_found_in_external_memory_that_encloses_other_external_memory() -> Result<()> {
    let (device, mut bytes) = (open(true), vec![0u8; 4096]);
    let start = NonNull::from(&mut bytes[..]).cast::<u8>();
    // SAFETY: both ranges lie in the vector, which outlives them, and nothing touches the bytes.
    let wrap = |offset, size| unsafe {
        let segment = Segment::new(MemoryKind::Pageable, size, ());
        device.wrap_segment(segment.with_host_ptr(start.add(offset)))
    };
    let (outer, _inner) = (wrap(0, 4096)?, wrap(64, 64)?);
    assert_eq!(device.pointer_info(outer.address() + 4095), Some(outer.info()));
    Ok(())
}

#[test]
fn staging_counts_as_reserved_and_stays_under_the_cap() -> Result<()> {
    const CAP: usize = 12 * MIB;
    let (device, _) = open_with(true, 256 * MIB, |it| it.constraints.pageable_copies = false);
    device.pool(MemoryKind::Pinned)?.set_cap(Some(CAP));
    let (stream, data) = (device.stream()?, vec![7u8; 40 * MIB]);
    let buffer = stream.upload(&data)?;
    for size in [100, 10_000, 100_000].into_iter().cycle().take(600) {
        stream.write(&data[..size], &buffer.slice(..size)?)?;
    }
    assert!(stream.download(&buffer)? == data);
    let stats = device.memory_stats(MemoryKind::Pinned);
    assert!((4 * MIB..=CAP).contains(&stats.peak_reserved) && stats.peak_live == 0, "{stats:?}");
    Ok(())
}

#[test]
fn the_staging_chunks_of_idle_streams_give_way_under_a_cap() -> Result<()> {
    let device = open(true);
    device.pool(MemoryKind::Pinned)?.set_cap(Some(MIB));
    let streams: Vec<_> = (0..40).map(|_| device.stream()).collect::<Result<_>>()?;
    for stream in &streams {
        assert_eq!(stream.download(&stream.upload(&[1u8; 8])?)?, [1; 8]);
    }
    assert_eq!(device.memory_stats(MemoryKind::Pinned).peak_reserved, MIB);
    Ok(())
}

#[test]
fn scratch_memory_counts_as_reserved_and_does_not_pile_up_behind_work() -> Result<()> {
    let device = open(false);
    let stream = device.stream()?;
    let buffer = stream.alloc::<u8>(32 * MIB)?;
    let (src, dst) = (buffer.slice(..MIB)?, buffer.slice(1..=MIB)?);
    device.pool(MemoryKind::Device)?.set_cap(Some(32 * MIB));
    assert_eq!(stream.copy(&src, &dst).unwrap_err().kind(), ErrorKind::OutOfMemory);
    device.pool(MemoryKind::Device)?.set_cap(None);
    let gate = Gate::in_kernel(&stream);
    (0..100).try_for_each(|_| stream.copy(&src, &dst))?;
    let stats = device.memory_stats(MemoryKind::Device);
    assert_eq!((stats.peak_live, stats.peak_reserved), (32 * MIB, 64 * MIB));
    drop(gate);
    stream.synchronize()
}
