//! Foreign work and adopted devices.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use hal_core::{Access, Buffer, DeviceHandle, ErrorKind, Grid, Result, StreamHandle};
use hal_wgpu::native::{self, wgpu};
use wgpu::BufferUsages;

use crate::kernels::{OUT, kernel, writing_out};
use crate::open;

fn ready<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("wgpu's native futures are ready at once"),
    }
}

/// An application's device, with no optional feature and otherwise WebGPU's default limits.
pub(crate) fn adopt_with_binding_limit(bytes: u64) -> Option<DeviceHandle> {
    open()?;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapter = ready(instance.request_adapter(&Default::default())).unwrap();
    let required_limits =
        wgpu::Limits { max_storage_buffer_binding_size: bytes, ..Default::default() };
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = ready(adapter.request_device(&descriptor)).unwrap();
    Some(native::adopt(&device, &queue).unwrap())
}

/// The place of a view's first word, for reading it behind the layer's back.
pub(crate) struct Peek(native::BufferRange);

impl Peek {
    pub(crate) fn new(stream: &StreamHandle, view: &Buffer<u32>) -> Result<Self> {
        // SAFETY: the work does nothing.
        unsafe { stream.foreign(&[view.used_as(Access::Read)], |work| native::range(work, 0)) }
            .map(Self)
    }

    /// The view is alive, and the device is idle.
    pub(crate) fn word(&self, device: &DeviceHandle) -> Result<u32> {
        let stream = device.stream()?;
        let copy = stream.upload(&[u32::MAX])?;
        let target = Self::new(&stream, &copy)?.0;
        let relay = native::device(device)?.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage: BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        // SAFETY: the work writes the declared word, and reads one that nothing else uses now.
        unsafe {
            stream.foreign(&[copy.used_as(Access::Write)], |work| {
                native::encode(work, |encoder| {
                    encoder.copy_buffer_to_buffer(&self.0.buffer, self.0.offset, &relay, 0, 4);
                    encoder.copy_buffer_to_buffer(&relay, 0, &target.buffer, target.offset, 4);
                })
            })?;
        }
        Ok(stream.download(&copy)?[0])
    }
}

const ADD_ONE: [&str; 3] = [OUT, "", "if id.x < arrayLength(&out) { out[id.x] += 1; }"];

#[test]
fn foreign_work_is_ordered_between_kernels_of_other_streams() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let add_one = kernel(&device, writing_out(), ADD_ONE)?;
    let (first, middle, last) = (device.stream()?, device.stream()?, device.stream()?);
    let queue = native::queue(&device)?;
    let data = first.zeros::<u32>(4)?;
    first.launch(&add_one, Grid::items(4), &data)?;
    middle.launch(&add_one, Grid::items(4), &data)?;
    // SAFETY: the work writes two of the declared words.
    unsafe {
        middle.foreign(&[data.slice(1..)?.used_as(Access::ReadWrite)], |work| {
            let range = native::range(work, 0)?;
            native::encode(work, |encoder| {
                queue.write_buffer(&range.buffer, range.offset + 4, &7u32.to_ne_bytes());
                encoder.clear_buffer(&range.buffer, range.offset, Some(4));
            })
        })?;
    }
    last.launch(&add_one, Grid::items(4), &data)?;
    assert_eq!(last.download(&data)?, [3, 1, 8, 3]);
    Ok(())
}

#[test]
fn invalid_foreign_work_is_an_error_that_loses_nothing_else() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let stream = device.stream()?;
    let (kept, target) = (stream.upload(&[5u32])?, stream.alloc::<u32>(1)?);
    // SAFETY: the work touches only the declared buffer.
    let refused = unsafe {
        stream.foreign(&[target.used_as(Access::Write)], |work| {
            let range = native::range(work, 0)?;
            native::encode(work, |it| it.clear_buffer(&range.buffer, range.offset, Some(3)))
        })
    };
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Driver);
    assert_eq!(device.stream()?.download(&kept)?, [5]);
    Ok(())
}

#[test]
fn an_applications_buffer_is_used_in_place_and_survives() -> Result<()> {
    let Some(device) = adopt_with_binding_limit(1 << 20) else { return Ok(()) };
    let buffer = |size, usage| {
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        native::device(&device).unwrap().create_buffer(&descriptor)
    };
    // SAFETY: every buffer is this device's, and its view is idle and dropped before its next use.
    let wrap = |buffer: &wgpu::Buffer| unsafe { native::wrap(&device, buffer) };
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    assert_eq!(wrap(&buffer(6, usage)).unwrap_err().kind(), ErrorKind::Misaligned);
    let unusable = wrap(&buffer(8, BufferUsages::STORAGE));
    assert_eq!(unusable.unwrap_err().kind(), ErrorKind::InvalidArgument);

    let (own, stream) = (buffer(8, usage), device.stream()?);
    native::queue(&device)?.write_buffer(&own, 0, hal_core::bytemuck::bytes_of(&[10u32, 20]));
    let add_one = kernel(&device, writing_out(), ADD_ONE)?;
    for expected in [[11, 21], [12, 22]] {
        let view = wrap(&own)?.cast::<u32>()?;
        stream.launch(&add_one, Grid::items(2), &view)?;
        assert_eq!(stream.download(&view)?, expected);
    }
    Ok(())
}

#[test]
fn the_longest_view_binds_at_any_offset() -> Result<()> {
    let Some(device) = adopt_with_binding_limit(1 << 20) else { return Ok(()) };
    let (stream, add_one) = (device.stream()?, kernel(&device, writing_out(), ADD_ONE)?);
    let length = device.limits().max_binding / 4;
    let all = stream.zeros::<u32>(4 * length)?;
    let mut model = vec![0; all.len()];
    for start in [0, 63, length + 1, 3 * length] {
        stream.launch(&add_one, Grid::items(length), &all.slice(start..start + length)?)?;
        model[start..start + length].iter_mut().for_each(|word| *word += 1);
    }
    assert!(stream.download(&all)? == model);
    Ok(())
}
