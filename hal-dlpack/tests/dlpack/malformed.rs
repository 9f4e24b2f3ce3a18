//! Tensors that are refused.

use hal_dlpack::{CopyPolicy, DataType, Tensor};
use hal_runtime::{ErrorKind, Result};

use crate::support::{Offer, Producer, host};

#[test]
fn a_malformed_tensor_is_refused_and_stays_the_callers() {
    use ErrorKind::{InvalidArgument, TooLarge, Unsupported};
    type Flaw = fn(&mut Offer);
    let flaws: [(ErrorKind, &str, Flaw); 19] = [
        (Unsupported, "DLPack 2.1", |it| it.version.major = 2),
        (Unsupported, "flags", |it| it.flags = 1 << 40),
        (Unsupported, "device type 2", |it| it.tensor.device.device_type = 2),
        (Unsupported, "device type -1", |it| it.tensor.device.device_type = -1),
        (Unsupported, "type code 200", |it| it.tensor.dtype.code = 200),
        (InvalidArgument, "0 bits", |it| it.tensor.dtype.bits = 0),
        (InvalidArgument, "0 lanes", |it| it.tensor.dtype.lanes = 0),
        (InvalidArgument, "code 17", |it| it.tensor.dtype.code = 17),
        (InvalidArgument, "-1 dimensions", |it| it.tensor.ndim = -1),
        (TooLarge, "dimensions", |it| it.tensor.ndim = i32::MAX),
        (InvalidArgument, "shape is null", |it| it.shape = None),
        (InvalidArgument, "negative", |it| it.shape = Some(vec![2, -2])),
        (TooLarge, "shape", |it| it.shape = Some(vec![1 << 32, 1 << 32])),
        (TooLarge, "strides", |it| it.strides = Some(vec![i64::MAX, 1])),
        (TooLarge, "strides", |it| it.strides = Some(vec![i64::MIN, i64::MIN])),
        (InvalidArgument, "wrap around", |it| it.strides = Some(vec![-1 << 58, 1])),
        (InvalidArgument, "wrap around", |it| it.tensor.byte_offset = u64::MAX),
        (InvalidArgument, "data is null", |it| it.tensor.data = std::ptr::null_mut()),
        (InvalidArgument, "no NPU -1", |it| {
            (it.tensor.device.device_type, it.tensor.device.device_id) = (12, -1)
        }),
    ];
    let device = host();
    for (kind, words, flaw) in flaws {
        let mut offer = Producer::new(0..4).offer(0, 0).with_layout(&[2, 2], &[2, 1]);
        flaw(&mut offer);
        let refused = Tensor::import(&device, offer.versioned(), CopyPolicy::IfNeeded).unwrap_err();
        assert!(refused.error.kind() == kind && refused.to_string().contains(words), "{refused}");
        assert_eq!(offer.deletions(), 0);
        drop(refused);
        assert_eq!(offer.deletions(), 1);
    }
}

#[test]
fn a_tensor_must_lie_within_its_buffer() -> Result<()> {
    let buffer = host().alloc::<u32>(6)?;
    let make = |shape: &[i64], strides: &[i64], offset| {
        Tensor::strided(&buffer, DataType::U32, shape, Some(strides), offset)
            .map_err(|it| it.kind())
    };
    assert!(make(&[2, 3], &[-3, 1], 12).is_ok() && make(&[0], &[1], 24).is_ok());
    assert_eq!(make(&[2, 3], &[-3, 1], 8).unwrap_err(), ErrorKind::OutOfBounds);
    assert_eq!(make(&[2, 3], &[3, 1], 1).unwrap_err(), ErrorKind::OutOfBounds);
    assert_eq!(make(&[], &[], usize::MAX).unwrap_err(), ErrorKind::OutOfBounds);
    assert_eq!(make(&[2, 3], &[1], 0).unwrap_err(), ErrorKind::InvalidArgument);
    Ok(())
}
