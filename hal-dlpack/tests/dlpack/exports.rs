//! Our buffers in another framework's hands.

use hal_dlpack::abi::{self, DLDevice, DLManagedTensor};
use hal_dlpack::{CopyPolicy, DataType, Managed, Tensor};
use hal_runtime::{Access, Error, ErrorKind, MemoryKind, Result};

use crate::support::{
    Offer, Versioned, every_device, gate, host, import, read_exported, step, words,
};

#[test]
fn an_export_waits_for_its_work_and_lasts_until_its_deleter_runs() -> Result<()> {
    for device in every_device() {
        let (stream, pinned) = (device.stream()?, device.alloc_pinned::<u32>(6)?);
        let gate = gate(&stream);
        stream.write(&[1, 2, 3, 4, 5, 6], &pinned)?;
        let tensor = Tensor::strided(&pinned, DataType::U32, &[2, 2], Some(&[-3, 1]), 16)?;
        let exporter = std::thread::spawn(move || tensor.export::<Versioned>(CopyPolicy::Never));
        drop(pinned);
        assert!(!exporter.is_finished());
        drop(gate);
        let managed = exporter.join().unwrap()?;
        let exported = managed.dl_tensor()?;
        // SAFETY: an export has a shape and strides for each dimension.
        let lists =
            unsafe { [exported.shape, exported.strides].map(|list| *list.cast::<[i64; 2]>()) };
        assert_eq!(
            (exported.ndim, lists, exported.dtype),
            (2, [[2, 2], [-3, 1]], DataType::U32.raw())
        );

        // The pool would hand the same memory out again if it were free.
        device.alloc_pinned::<u32>(6)?.write()?.fill(0);
        assert_eq!((read_exported(exported, 2), managed.flags()?), (vec![5, 6], 0));
        assert_eq!(device.memory_stats(MemoryKind::Pinned).live, 24);
        std::thread::spawn(move || drop(managed)).join().unwrap();
        assert_eq!(device.memory_stats(MemoryKind::Pinned).live, 0);
    }
    Ok(())
}

#[test]
fn an_export_of_device_memory_is_ready_for_a_writer() -> Result<()> {
    for device in every_device() {
        let stream = device.stream()?;
        let (x, copy) = (stream.upload(&[1u32])?, stream.alloc(1)?);
        let tensor = Tensor::new(&x, DataType::U32, &[1])?;
        if tensor.dl_device().is_some() {
            let gate = gate(&stream);
            stream.copy(&x, &copy)?;
            let copied = stream.record()?;
            let export = move || {
                tensor.export::<Versioned>(CopyPolicy::Never).and_then(|_| copied.is_done())
            };
            let exporter = std::thread::spawn(export);
            assert!(!exporter.is_finished());
            drop(gate);
            assert!(exporter.join().unwrap()?, "{device:?}");
        }
    }
    Ok(())
}

#[test]
fn a_failed_result_is_not_exported() -> Result<()> {
    for device in every_device() {
        for buffer in [device.alloc::<u32>(1)?, device.alloc_pinned(1)?] {
            let lose =
                |_: &mut hal_runtime::HostBuffers| Err(Error::new(ErrorKind::Execution, "lost"));
            let stream = device.stream()?;
            let gate = gate(&stream);
            stream.host_task(&[buffer.used_as(Access::Write)], lose)?;
            drop(gate);
            let exported =
                Tensor::new(&buffer, DataType::U32, &[])?.export::<Versioned>(CopyPolicy::IfNeeded);
            assert_eq!(exported.unwrap_err().kind(), ErrorKind::Execution);
        }
    }
    Ok(())
}

#[test]
fn memory_that_cannot_be_shared_is_copied_only_if_that_is_allowed() -> Result<()> {
    for device in every_device() {
        let tensor = Tensor::new(&device.stream()?.upload(&[1u32, 2])?, DataType::U32, &[2])?;
        let expected = match device.info().backend.as_str() {
            "host" => Some(DLDevice::CPU),
            "opencl" => Some(DLDevice::OPENCL),
            "acl" => Some(DLDevice::EXT_DEV),
            _ => None,
        };
        let shared = tensor.export::<Versioned>(CopyPolicy::Never).and_then(|it| it.dl_tensor());
        let found = shared.map(|it| it.device.device_type).map_err(|error| error.kind());
        assert_eq!(found, expected.ok_or(ErrorKind::Unsupported));
        let is_on_host = expected == Some(DLDevice::CPU);
        assert_eq!(tensor.export_to_host::<Versioned>(CopyPolicy::Never).is_ok(), is_on_host);

        let on_host = tensor.export_to_host::<Versioned>(CopyPolicy::IfNeeded)?;
        assert_eq!(read_exported(on_host.dl_tensor()?, 2), [1, 2]);
        assert_eq!(on_host.flags()?, if is_on_host { 0 } else { abi::FLAG_IS_COPIED });
        let copy = import(&device, tensor.export(CopyPolicy::Always)?)?;
        assert!(!copy.overlaps(tensor.buffer()) && words(&copy)? == [1, 2]);
    }
    Ok(())
}

#[test]
fn only_the_versioned_form_shares_a_read_only_tensor() -> Result<()> {
    let buffer = hal_runtime::External::from_vec(&host(), vec![9u32]).into_buffer()?;
    let tensor = Tensor::new(&buffer.read_only(), DataType::U32, &[1])?;
    let shared = tensor.export::<Versioned>(CopyPolicy::Never)?;
    assert_eq!(shared.flags()?, abi::FLAG_READ_ONLY);
    let refused = tensor.export::<DLManagedTensor>(CopyPolicy::Never).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unsupported);
    let copy = tensor.export::<DLManagedTensor>(CopyPolicy::IfNeeded)?;
    assert_ne!(copy.dl_tensor()?.data, shared.dl_tensor()?.data);
    assert_eq!(read_exported(copy.dl_tensor()?, 1), [9]);

    // A consumer that ignores the flag would hand the memory back as writable.
    let back = Offer::of(shared.dl_tensor()?.data, shared.dl_tensor()?.device, 0, 1);
    assert!(import(buffer.device(), back.versioned())?.is_read_only());
    Ok(())
}

#[test]
fn a_part_of_an_export_that_comes_back_is_ordered_with_its_buffer() -> Result<()> {
    for device in every_device() {
        let (first, second) = (device.stream()?, device.stream()?);
        for buffer in [device.alloc::<u32>(100)?, device.alloc_pinned(100)?] {
            let (buffer, tensor) =
                (buffer.slice(1..)?, Tensor::new(&buffer.slice(1..)?, DataType::U32, &[99])?);
            let Ok(export) = tensor.export::<Versioned>(CopyPolicy::Never) else { continue };
            let exported = export.dl_tensor()?;
            let part = Offer::of(exported.data, exported.device, exported.byte_offset / 4 + 70, 2);
            let gate = gate(&first);
            first.fill(&buffer, 4)?;
            step(&second, &import(&device, part.versioned())?, 10)?;
            assert_eq!((second.is_done()?, part.deletions()), (false, 0));
            drop(gate);
            second.synchronize()?;
            assert_eq!(
                (device.download(&buffer.slice(69..73)?)?, part.awaited_deletions()),
                (vec![4, 41, 41, 4], 1)
            );
        }
    }
    Ok(())
}

#[test]
fn round_trips_build_no_chain() -> Result<()> {
    let device = host();
    let original = device.alloc::<u32>(4)?;
    let mut tensor = Tensor::new(&original, DataType::U32, &[4])?;
    for _ in 0..100 {
        let managed: Managed = tensor.export(CopyPolicy::Never)?;
        tensor = Tensor::import(&device, managed, CopyPolicy::Never)?;
    }
    assert!(tensor.buffer().is_same_view(&original));
    drop(tensor);
    assert!(original.is_unique());
    Ok(())
}

#[test]
fn an_export_of_what_came_back_keeps_no_other_import_alive() -> Result<()> {
    for device in every_device() {
        let tensor = Tensor::new(&device.alloc::<u32>(4)?, DataType::U32, &[4])?;
        let Ok(original) = tensor.export::<Versioned>(CopyPolicy::Never) else { continue };
        let (exported, mut latest) = (original.dl_tensor()?, None);
        let part = Offer::of(exported.data, exported.device, exported.byte_offset / 4, 1);
        for round in 0..20 {
            let back = Tensor::import(&device, part.versioned(), CopyPolicy::Never)?;
            latest.replace(back.export::<Versioned>(CopyPolicy::Never)?);
            assert_eq!(part.deletions(), round);
        }
    }
    Ok(())
}
