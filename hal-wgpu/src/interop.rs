//! The functions of the public module `native`.

use std::sync::Arc;

use hal_core::{Buffer, DeviceHandle, Error, ErrorKind, External, ForeignWork, Result};

use crate::adapter::device_info;
use crate::context::Context;
use crate::device::WgpuDevice;
use crate::hardware::Facts;
use crate::memory::{Memory, Region, WORD};
use crate::stream::WgpuStream;

/// The part of a wgpu buffer that holds one of the layer's views. The rest belongs to others.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BufferRange {
    /// The buffer, which has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub buffer: wgpu::Buffer,
    /// Where the view starts, in bytes. For a whole allocation it suits any binding.
    pub offset: u64,
    /// The view's size in bytes.
    pub size: u64,
}

fn context(device: &DeviceHandle) -> Result<&Context> {
    let native = device.native::<WgpuDevice>();
    let foreign = || Error::invalid(format!("{} is not a wgpu device", device.info().id()));
    Ok(&native.ok_or_else(foreign)?.device_queue.context)
}

/// The wgpu device behind `device`.
pub fn device(device: &DeviceHandle) -> Result<&wgpu::Device> {
    Ok(&context(device)?.device)
}

/// The queue that all streams of `device` submit to. wgpu runs its callbacks within the layer's own
/// calls, so they must not call the layer.
pub fn queue(device: &DeviceHandle) -> Result<&wgpu::Queue> {
    Ok(&context(device)?.queue)
}

/// The memory of the foreign work's declared use with that index.
pub fn range(work: &ForeignWork<'_>, index: usize) -> Result<BufferRange> {
    let span = work.span(index)?;
    let Region { memory, offset, size } = Region::of(&span)?;
    Ok(BufferRange { buffer: wgpu::Buffer::clone(&memory.buffer), offset, size })
}

/// Submits what `commands` records, behind the stream's earlier work. Anything that `commands`
/// sends to the [`queue`] itself is ordered likewise, and runs before the encoder's commands.
///
/// wgpu's errors are returned, and the encoder's commands then do not run.
pub fn encode<R>(
    work: &mut ForeignWork<'_>,
    commands: impl FnOnce(&mut wgpu::CommandEncoder) -> R,
) -> Result<R> {
    work.stream::<WgpuStream>()?.encode_foreign(commands)
}

/// Runs the layer on an application's device, with the features and limits that it was opened
/// with. The application's error handler and device-lost callback stay in place. None of its
/// wgpu callbacks may call the layer, whose own calls run them.
///
/// Each call makes a device with a pool of its own, whose index is 0.
pub fn adopt(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<DeviceHandle> {
    if device.limits().max_compute_workgroups_per_dimension == 0 {
        return Err(Error::unsupported("the device's limits allow no compute shaders"));
    }
    let info = device_info(0, &device.adapter_info(), Facts::default());
    DeviceHandle::new(Arc::new(WgpuDevice::new(info, device.clone(), queue.clone(), None)?))
}

/// A view of the whole of an application's buffer, which the layer never destroys. The buffer
/// needs the usages `STORAGE`, `COPY_SRC` and `COPY_DST`, and a size that is a multiple of 4.
///
/// # Safety
/// The buffer was made on `device`'s wgpu device, is not one of the layer's, and is not wrapped
/// twice. Until the last work on the view has ended, other uses of it are declared foreign work.
pub unsafe fn wrap(device: &DeviceHandle, buffer: &wgpu::Buffer) -> Result<Buffer<u8>> {
    // SAFETY: the caller makes the same promise.
    unsafe { external(device, buffer) }?.into_buffer()
}

/// As [`wrap`], with the chance to add a [release hook](External::on_release).
///
/// # Safety
/// As for [`wrap`].
pub unsafe fn external(device: &DeviceHandle, buffer: &wgpu::Buffer) -> Result<External> {
    context(device)?;
    let missing = Memory::USAGE - buffer.usage();
    if !missing.is_empty() {
        return Err(Error::invalid(format!("the buffer lacks the usages {missing:?}")));
    }
    let size = buffer.size();
    if !size.is_multiple_of(WORD) {
        let message = format!("the buffer's size, {size}, is not a multiple of {WORD}");
        return Err(Error::new(ErrorKind::Misaligned, message));
    }
    let size = usize::try_from(size)
        .map_err(|_| Error::too_large("the buffer", size, usize::MAX as u64))?;
    // SAFETY: the buffer has that size, and the caller promises that it is this device's and in no
    // other segment.
    Ok(unsafe { External::from_segment(device, Memory::wrap(buffer.clone()).into_segment(size)) })
}
