//! Device memory of another framework, which a second device of ours allocates here.

use hal_dlpack::abi::{DLDevice, DLManagedTensor};
use hal_dlpack::{CopyPolicy, DataType, Tensor};
use hal_runtime::opencl::{self, NativeDevice};
use hal_runtime::{Buffer, DeviceHandle, ErrorKind, Result, acl};

use crate::support::{Offer, Producer, gate, host, import, open, step, words};

const OPENCL: DLDevice = DLDevice { device_type: DLDevice::OPENCL, device_id: 0 };
const NPU: DLDevice = DLDevice { device_type: DLDevice::EXT_DEV, device_id: 0 };

/// `offer` gives words of `theirs`, which holds zeros, by the first one's index and their number.
fn check_sharing(
    device: &DeviceHandle,
    theirs: &Buffer,
    offer: impl Fn(u64, i64) -> Offer,
) -> Result<()> {
    let (first, second, head, tail) =
        (device.stream()?, device.stream()?, offer(1, 3), offer(2, 3));
    let lasting = import(device, offer(0, 6).versioned())?;
    let gate = gate(&first);
    step(&first, &import(device, head.versioned())?, 1)?;
    step(&second, &import(device, tail.versioned())?, 10)?;
    assert_eq!((second.is_done()?, head.deletions()), (false, 0));
    drop(gate);
    device.synchronize()?;
    assert_eq!((head.awaited_deletions(), tail.awaited_deletions()), (1, 1));
    assert_eq!(words(&theirs.slice(..24)?)?, [0, 1, 11, 11, 1, 0]);
    assert_eq!(words(&lasting)?, [0, 1, 11, 11, 1, 0]);

    let refused = Tensor::import(&host(), head.versioned(), CopyPolicy::Never).unwrap_err();
    assert!(
        refused.error.kind() == ErrorKind::Unsupported
            && refused.to_string().contains("allow a copy")
    );
    Ok(())
}

#[test]
fn opencl_buffers_are_shared_within_their_context_and_copied_beyond_it() -> Result<()> {
    let (Some(owner), Some(stranger)) = (open("opencl"), open("opencl")) else { return Ok(()) };
    let (native, stream) = (NativeDevice::of(&owner)?, owner.stream()?);
    let (_before, theirs) = (stream.alloc::<u8>(1)?, stream.zeros::<u8>(1024)?);
    stream.synchronize()?;
    let (object, offset) = native.buffer_object(&theirs)?;
    assert!(object.mem() != object.root() && offset == 0);
    // SAFETY: the context and its device are alive.
    let device = unsafe { opencl::adopt_device(native.context(), native.device()) }?;
    // The same bytes come through a sub-buffer and through its parent by turns.
    check_sharing(&device, &theirs, |first, len| match first % 2 {
        0 => Offer::of(object.mem(), OPENCL, first, len),
        _ => Offer::of(object.root(), OPENCL, first + object.offset() as u64 / 4, len),
    })?;

    let beyond = Offer::of(object.mem(), OPENCL, 255, 2);
    assert_eq!(import(&device, beyond.versioned()).unwrap_err().kind(), ErrorKind::OutOfBounds);
    let offer = Offer::of(object.mem(), OPENCL, 1, 2);
    for other in [stranger, host()] {
        assert_eq!(import(&other, offer.versioned()).unwrap_err().kind(), ErrorKind::Unsupported);
        let copy = Tensor::import(&other, offer.versioned(), CopyPolicy::IfNeeded)?;
        assert_eq!((copy.buffer().device(), words(copy.buffer())?), (&other, vec![1, 11]));
    }
    assert_eq!(offer.deletions(), 4);
    Ok(())
}

#[test]
fn ascend_memory_is_exchanged_as_torch_npu_does_it() -> Result<()> {
    let (Some(owner), Some(device)) = (open("acl"), open("acl")) else { return Ok(()) };
    let theirs = owner.blocking(|stream| stream.zeros::<u8>(1024))?;
    let address = acl::address(&theirs)?;
    check_sharing(&device, &theirs, |first, len| Offer::of(address, NPU, first, len))?;

    let tensor = Tensor::strided(&theirs, DataType::U32, &[2], None, 8)?;
    let export = tensor.export::<DLManagedTensor>(CopyPolicy::Never)?;
    let exported = export.dl_tensor()?;
    assert_eq!(
        (exported.data, exported.byte_offset, exported.device),
        (address.wrapping_byte_add(8), 0, NPU)
    );
    assert_eq!(words(Tensor::import(&host(), export, CopyPolicy::IfNeeded)?.buffer())?, [11, 11]);

    // Any vendor may use this type of device.
    let mut other_vendor = Producer::new([0]).offer(0, 1);
    other_vendor.tensor.device = NPU;
    assert_eq!(
        import(&device, other_vendor.versioned()).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    Ok(())
}
