//! Host memory of another framework.

use hal_dlpack::abi::{self, DLDataType, DLDevice};
use hal_dlpack::{CopyPolicy, Tensor};
use hal_runtime::{ErrorKind, MemoryKind, Result};

use crate::support::{Producer, every_device, gate, host, import, step, words};

#[test]
fn a_kernel_changes_an_import_in_place_which_is_released_after_it() -> Result<()> {
    for device in every_device() {
        let (producer, stream) = (Producer::new([1, 2, 3, 4]), device.stream()?);
        let offer = producer.offer(1, 2);
        let tensor = Tensor::import(&device, offer.older(), CopyPolicy::IfNeeded)?;
        let gate = gate(&stream);
        step(&stream, tensor.buffer(), 10)?;
        drop(tensor);
        assert_eq!(offer.deletions(), 0);
        drop(gate);
        stream.synchronize()?;
        assert_eq!(
            (producer.words(), offer.awaited_deletions()),
            (vec![1, 21, 31, 4], 1),
            "{device:?}"
        );
    }
    Ok(())
}

#[test]
fn overlapping_imports_are_ordered_across_devices() -> Result<()> {
    for device in every_device() {
        for (first, second) in
            [((0, 4), (0, 4)), ((0, 4), (1, 2)), ((1, 2), (0, 4)), ((0, 3), (2, 2))]
        {
            let (producer, here, there) =
                (Producer::new([0; 4]), device.stream()?, host().stream()?);
            let [a, b] = [first, second].map(|(start, len)| producer.offer(start, len));
            let gate = gate(&here);
            step(&here, &import(&device, a.versioned())?, 1)?;
            step(&there, &import(there.device(), b.versioned())?, 10)?;
            assert!(!there.is_done()?);
            drop(gate);
            there.synchronize()?;
            here.synchronize()?;
            let covers = |(start, len), index| (start..start + len as u64).contains(&index);
            let after_first = |index| u32::from(covers(first, index));
            let expected = (0..4)
                .map(|i| if covers(second, i) { after_first(i) * 10 + 1 } else { after_first(i) });
            assert_eq!(producer.words(), expected.collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn an_import_is_released_while_others_of_its_bytes_live_on() -> Result<()> {
    let (device, producer) = (host(), Producer::new([5; 8]));
    let (lasting, brief) = (producer.offer(0, 8), producer.offer(2, 2));
    let whole = import(&device, lasting.versioned())?;
    for round in 1..=100 {
        assert!(import(&device, brief.versioned())?.overlaps(&whole));
        assert_eq!((brief.deletions(), lasting.deletions()), (round, 0));
    }
    let part = import(&device, brief.versioned())?;
    drop(whole);
    assert_eq!((lasting.deletions(), words(&part)?), (1, vec![5, 5]));
    Ok(())
}

#[test]
fn the_buffer_covers_exactly_the_elements_of_any_strides() -> Result<()> {
    let (device, producer, mut random) =
        (host(), Producer::new(0..400), fastrand::Rng::with_seed(19));
    for _ in 0..300 {
        let shape: Vec<_> = (0..random.usize(0..4)).map(|_| random.i64(1..5)).collect();
        let strides: Vec<_> = shape.iter().map(|_| random.i64(-20..=20)).collect();
        let offer = producer.offer(200, 0).with_layout(&shape, &strides);
        let tensor = Tensor::import(&device, offer.versioned(), CopyPolicy::Never)?;
        let mut elements = vec![200];
        for (extent, stride) in shape.iter().zip(&strides) {
            let row = |start: i64| (0..*extent).map(move |index| start + index * stride);
            elements = elements.into_iter().flat_map(row).collect();
        }
        let (lowest, highest) = (*elements.iter().min().unwrap(), *elements.iter().max().unwrap());
        assert_eq!(words(tensor.buffer())?, (lowest as u32..=highest as u32).collect::<Vec<_>>());
        assert_eq!((tensor.shape(), tensor.strides()), (&shape[..], &strides[..]));
        assert_eq!(tensor.byte_offset() as i64, 4 * (200 - lowest));
        assert_eq!(tensor.is_contiguous(), elements.into_iter().eq(lowest..=highest));
    }
    Ok(())
}

#[test]
fn small_types_are_packed_unless_the_flag_says_otherwise() -> Result<()> {
    let (device, mut offer) = (host(), Producer::new([0; 2]).offer(0, 5));
    offer.tensor.dtype = DLDataType { code: 17, bits: 4, lanes: 1 };
    assert_eq!(import(&device, offer.versioned())?.size(), 3);
    let older = Tensor::import(&device, offer.older(), CopyPolicy::Never);
    assert_eq!(older.unwrap_err().error.kind(), ErrorKind::Unsupported);
    offer.flags = abi::FLAG_IS_SUBBYTE_TYPE_PADDED;
    let padded = Tensor::import(&device, offer.versioned(), CopyPolicy::Never)?;
    assert_eq!(padded.buffer().size(), 5);
    assert_eq!(
        padded.export::<abi::DLManagedTensorVersioned>(CopyPolicy::Never)?.flags()?,
        offer.flags
    );
    let older = padded.export::<abi::DLManagedTensor>(CopyPolicy::Always);
    assert_eq!(older.unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn a_read_only_import_cannot_be_written_but_its_copy_can() -> Result<()> {
    let (stream, producer) = (host().stream()?, Producer::new([7]));
    let mut offer = producer.offer(0, 1);
    (offer.flags, offer.tensor.device.device_type) = (abi::FLAG_READ_ONLY, DLDevice::CUDA_HOST);
    let shared = import(stream.device(), offer.versioned())?;
    assert_eq!(step(&stream, &shared, 2).unwrap_err().kind(), ErrorKind::ReadOnly);
    let copy = Tensor::import(stream.device(), offer.versioned(), CopyPolicy::Always)?;
    assert_eq!((copy.buffer().kind(), offer.deletions()), (MemoryKind::Device, 1));
    step(&stream, copy.buffer(), 2)?;
    assert_eq!((words(copy.buffer())?, producer.words()), (vec![15], vec![7]));
    Ok(())
}

#[test]
fn an_empty_tensor_needs_no_data_and_stays_on_the_host() -> Result<()> {
    for device in every_device() {
        let mut offer = Producer::new([]).offer(0, 0).with_layout(&[3, 0], &[i64::MAX, 1]);
        offer.tensor.data = std::ptr::null_mut();
        let tensor = Tensor::import(&device, offer.older(), CopyPolicy::Never)?;
        assert_eq!(
            (tensor.shape(), tensor.buffer().size(), offer.deletions()),
            (&[3, 0][..], 0, 1)
        );
        let back = tensor.export::<abi::DLManagedTensor>(CopyPolicy::Never)?.dl_tensor()?;
        assert!(back.data.is_null() && back.device == offer.tensor.device);
    }
    Ok(())
}

#[test]
fn an_export_of_an_import_keeps_no_other_import_alive() -> Result<()> {
    let (device, offer) = (host(), Producer::new([1, 2]).offer(0, 2));
    let export = |tensor: Tensor| tensor.export::<abi::DLManagedTensorVersioned>(CopyPolicy::Never);
    let mut latest = export(Tensor::import(&device, offer.versioned(), CopyPolicy::Never)?)?;
    for round in 1..=1000 {
        latest = export(Tensor::import(&device, latest, CopyPolicy::Never)?)?;
        let next = export(Tensor::import(&device, offer.versioned(), CopyPolicy::Never)?)?;
        drop(std::mem::replace(&mut latest, next));
        assert_eq!(offer.deletions(), round);
    }
    Ok(())
}
