use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use anyhow::Result;
use hal_core::{Access, ErrorKind, Grid, MemoryKind};
use hal_opencl::{NativeDevice, SvmCallbacks, enqueue_native};
use ocl::ffi;

use crate::support::{combine, device, svm_pool};

type Handle = *mut c_void;

unsafe extern "system" {
    fn clEnqueueSVMMemcpy(
        queue: Handle,
        blocking: u32,
        dst: Handle,
        src: *const c_void,
        size: usize,
        waits: u32,
        wait_list: *const Handle,
        event: *mut Handle,
    ) -> i32;
}

#[test]
fn kernels_and_pointers_see_the_same_memory() -> Result<()> {
    let device = device!();
    let Some(pool) = svm_pool(&device)? else { return Ok(()) };
    let stream = device.stream()?;
    stream.set_allocator(Some(pool))?;
    let data = stream.upload(&(0..100).collect::<Vec<u32>>())?;
    let (out, a) = (data.slice(61..64)?, data.slice(1..4)?);
    stream.launch(&combine(&device)?, Grid::items(3), (&out, &a, &a, 10u32))?;
    let mut found = [0u32; 3];
    let (dst, src) = (found.as_mut_ptr().cast(), out.address() as *const c_void);
    // SAFETY: the blocking copy reads the declared bytes.
    let status = unsafe {
        enqueue_native(&stream, &[out.used_as(Access::Read)], |work| {
            Ok(clEnqueueSVMMemcpy(work.queue(), ffi::CL_TRUE, dst, src, 12, 0, null(), null_mut()))
        })
    }?;
    assert_eq!((status, found), (ffi::CL_SUCCESS, [11, 22, 33]));
    Ok(())
}

#[test]
fn freed_memory_is_reused_only_after_its_event() -> Result<()> {
    let device = device!();
    let Some(pool) = svm_pool(&device)? else { return Ok(()) };
    let callbacks = SvmCallbacks::new(&device, Arc::clone(&pool))?;
    assert_eq!(SvmCallbacks::new(&device, Arc::clone(&pool)).unwrap_err().kind(), ErrorKind::Busy);
    let native = NativeDevice::of(&device)?;
    let (id, context, free) = (native.device(), native.context(), callbacks.free_fn());
    let allocate_fn = callbacks.allocate_fn();
    let allocate = |size, alignment| allocate_fn(size, alignment, id, context);
    let live = || device.memory_stats(MemoryKind::Device).live;

    let first = allocate(8192, 4096);
    assert!(!first.is_null() && first.addr().is_multiple_of(4096), "{:?}", callbacks.take_error());
    // SAFETY: the handles are alive, and each pointer is freed once.
    unsafe {
        let gate = ffi::clCreateUserEvent(context, null_mut());
        free(first, id, context, gate);
        let second = allocate(8192, 4096);
        let held = (live(), first.addr().abs_diff(second.addr()) >= 8192);
        ffi::clSetUserEventStatus(gate, ffi::CL_COMPLETE);
        ffi::clReleaseEvent(gate);
        assert_eq!(held, (2 * 8192, true));
        callbacks.collect();
        assert_eq!(live(), 8192);
        let driver_allocations = || device.memory_stats(MemoryKind::Device).driver_allocations;
        let before = driver_allocations();
        let third = allocate(8192, 4096);
        assert_eq!((third, driver_allocations()), (first, before));
        free(third, id, context, null_mut());

        for (size, alignment, kind) in
            [(usize::MAX, 0, ErrorKind::TooLarge), (8, 3, ErrorKind::InvalidArgument)]
        {
            assert!(allocate(size, alignment).is_null());
            assert_eq!(callbacks.take_error().map(|error| error.kind()), Some(kind));
        }
        assert!(allocate_fn(8, 0, id, null_mut()).is_null());
        free(null_mut(), id, context, null_mut());

        drop(callbacks);
        assert!(allocate(8, 0).is_null());
        free(second, id, context, null_mut());
    }
    assert_eq!(live(), 0);
    SvmCallbacks::new(&device, pool)?;
    Ok(())
}

#[test]
fn memory_without_addresses_is_not_lent() -> Result<()> {
    let device = device!();
    let callbacks = SvmCallbacks::new(&device, device.allocator(MemoryKind::Device)?)?;
    let native = NativeDevice::of(&device)?;
    assert!(callbacks.allocate_fn()(64, 0, native.device(), native.context()).is_null());
    assert_eq!(callbacks.take_error().map(|error| error.kind()), Some(ErrorKind::InvalidArgument));
    Ok(())
}
