//! Buffers that cover the same bytes without being views of one allocation.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hal_core::*;

use crate::rig::{Gate, open};

/// Host memory that only members of one set use.
struct Shared(Arc<Vec<std::sync::atomic::AtomicU8>>, AliasSet);

impl Shared {
    fn new(size: usize) -> Self {
        Self(Arc::new((0..size).map(|_| 0.into()).collect()), AliasSet::new())
    }

    fn external(&self, device: &DeviceHandle, range: Range<usize>) -> External {
        let (start, memory) = (NonNull::from(&self.0[range.clone()]).cast(), Arc::clone(&self.0));
        // SAFETY: the hook keeps the bytes, which may be written through a shared reference.
        let external = unsafe { External::from_raw(device, start, range.len()) };
        external.aliased(&self.1).on_release(move || drop(memory))
    }

    fn wrap(&self, device: &DeviceHandle, range: Range<usize>) -> Result<Buffer> {
        self.external(device, range).into_buffer()
    }
}

fn watched(external: External) -> Result<(Buffer, Arc<AtomicBool>)> {
    let is_released = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_released);
    Ok((external.on_release(move || flag.store(true, SeqCst)).into_buffer()?, is_released))
}

#[test]
fn members_of_a_set_are_ordered_where_they_overlap_and_nowhere_else() -> Result<()> {
    let (here, there, shared) = (open(true), open(true), Shared::new(12));
    let (head, middle) = (shared.wrap(&here, 0..6)?, shared.wrap(&there, 4..10)?);
    assert!(head.overlaps(&middle) && !head.slice(..4)?.overlaps(&middle) && !head.is_unique());
    let (slow, quick) = (here.stream()?, there.stream()?);
    let gate = Gate::in_kernel(&slow);
    slow.fill(&head, 1)?;
    quick.fill(&middle.slice(2..)?, 2)?;
    quick.synchronize()?;
    assert!(middle.try_read()?.is_none());
    let copy = quick.duplicate(&middle)?;
    assert!(!quick.is_done()?);
    drop(gate);
    assert_eq!(quick.download(&copy)?, [1, 1, 2, 2, 2, 2]);

    let _guard = head.write()?;
    assert_eq!(quick.fill(&middle, 3).unwrap_err().kind(), ErrorKind::Busy);
    Ok(())
}

#[test]
fn random_copies_and_graphs_over_members_match_a_model() -> Result<()> {
    const SIZE: usize = 200;
    let (device, shared, mut random) =
        (open(true), Shared::new(SIZE), fastrand::Rng::with_seed(19));
    let (streams, mut model) = ([device.stream()?, device.stream()?], vec![0; SIZE]);
    for round in 0..200 {
        let (recorder, stream) = (device.record_graph("copies")?, &streams[random.usize(..2)]);
        let target = if round % 2 == 0 { recorder.stream() } else { stream };
        for _ in 0..3 {
            let len = random.usize(1..80);
            let [src, dst, mark] = [len, len, 9].map(|len| random.usize(..SIZE - len));
            target.fill(&shared.wrap(&device, mark..mark + 9)?, round)?;
            model[mark..mark + 9].fill(round);
            target.copy(
                &shared.wrap(&device, src..src + len)?,
                &shared.wrap(&device, dst..dst + len)?,
            )?;
            model.copy_within(src..src + len, dst);
        }
        stream.replay(&recorder.finish()?)?;
    }
    assert_eq!(device.download(&shared.wrap(&device, 0..SIZE)?)?, model);
    Ok(())
}

#[test]
fn each_alias_is_released_after_its_own_work() -> Result<()> {
    let (device, shared) = (open(true), Shared::new(8));
    let (lasting, stream) = (shared.wrap(&device, 0..8)?, device.stream()?);
    for external in [shared.external(&device, 2..6), External::from_buffer(&device, &lasting)?] {
        let (alias, is_released) = watched(external)?;
        let gate = Gate::in_kernel(&stream);
        stream.fill(&alias, 5)?;
        drop(alias);
        assert!(!is_released.load(SeqCst));
        drop(gate);
        stream.synchronize()?;
        assert!(is_released.load(SeqCst));
    }
    assert_eq!(*lasting.read()?, [5; 8]);
    Ok(())
}

#[test]
fn a_failure_lasts_as_long_as_a_member_covers_its_bytes() -> Result<()> {
    let (device, shared) = (open(true), Shared::new(8));
    let (whole, head, stream) =
        (shared.wrap(&device, 0..8)?, shared.wrap(&device, 0..4)?, device.stream()?);
    stream.host_task(&[whole.used_as(Access::Write)], |_| Err(Error::invalid("no result")))?;
    assert!(stream.synchronize().is_err());
    drop(whole);
    assert_eq!(head.read().unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(*shared.wrap(&device, 4..8)?.read()?, [0; 4]);
    drop(head);
    assert_eq!(*shared.wrap(&device, 0..8)?.read()?, [0; 8]);
    Ok(())
}

#[test]
fn an_alias_of_a_buffer_keeps_it_and_follows_its_work() -> Result<()> {
    let (here, there) = (open(true), open(true));
    let (stream, numbers) = (here.stream()?, here.alloc::<u8>(300)?);
    let gate = Gate::in_kernel(&stream);
    stream.write(&(0..300).map(|index| index as u8).collect::<Vec<_>>(), &numbers)?;
    let own = External::from_buffer(&here, &numbers.slice(100..104)?.read_only())?.into_buffer()?;
    let other = External::from_buffer(&there, &own.slice(1..)?)?.into_buffer()?;
    assert_eq!((own.kind(), own.address()), (MemoryKind::Device, numbers.address() + 100));
    assert_eq!((other.kind(), other.device()), (MemoryKind::Pageable, &there));
    assert!(other.is_read_only() && other.try_read()?.is_none());
    drop((numbers, own));
    assert_eq!(here.memory_stats(MemoryKind::Device).live, 300);
    drop(gate);
    assert_eq!(*other.read()?, [101, 102, 103]);
    drop(other);
    stream.synchronize()?;
    assert_eq!(here.memory_stats(MemoryKind::Device).live, 0);
    Ok(())
}
