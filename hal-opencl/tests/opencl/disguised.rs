//! The paths that only GPU drivers take, run in a child process over `disguise.c`.

use std::process::Command;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread::{scope, yield_now};

use anyhow::{Result, ensure};
use hal_core::backend::Status;
use hal_core::{
    Backend, DeviceHandle, DeviceKind, ErrorKind, Feature, Grid, MemoryKind, Pool, Priority,
    Request, Rows, StreamOptions, Timing,
};
use hal_opencl::{NativeDevice, OpenCl, SvmCallbacks, enqueue_native};
use libloading::Library;
use ocl::ffi;

use crate::support::{combine, in_child, is_child, open, optional};

fn build(path: &str) -> Result<()> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opencl/disguise.c");
    let libraries = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"];
    let output = Command::new("cc")
        .args(["-shared", "-fPIC", source, "-o", path])
        .args(libraries)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// In the parent, runs the test of that name in a child over the shim. Says whether this is the child.
fn over_the_shim(name: &str) -> Result<bool> {
    let path = format!("{}/lib{name}.so", env!("CARGO_TARGET_TMPDIR"));
    if !is_child() && optional("opencl", open().map_err(Into::into).and(build(&path))).is_none() {
        return Ok(false);
    }
    Ok(in_child(
        &format!("disguised::{name}"),
        &[("HAL_OPENCL_LIBRARY", &path), ("LD_PRELOAD", "")],
    )?)
}

/// One of the shim's switches and gauges.
fn switch(name: &str) -> &'static AtomicI32 {
    // SAFETY: the library is the shim, which is never closed, and each of these is an `int`.
    unsafe {
        let shim = Library::new(std::env::var_os("HAL_OPENCL_LIBRARY").unwrap()).unwrap();
        &**Box::leak(Box::new(shim)).get::<*const AtomicI32>(name.as_bytes()).unwrap()
    }
}

#[test]
fn a_gpu_driver_is_described_and_its_failures_are_typed() -> Result<()> {
    if !over_the_shim("a_gpu_driver_is_described_and_its_failures_are_typed")? {
        return Ok(());
    }
    let device = open()?;
    let info = device.info();
    assert_eq!((info.kind, info.uuid), (DeviceKind::DiscreteGpu, Some(*b"0123456789abcdef")));
    assert_eq!(info.pci_address.as_deref(), Some("0000:3b:02.1"));
    assert!(device.capabilities().is_native(Feature::StreamPriorities));
    let stream = device.stream_with(&StreamOptions::new().priority(Priority::Low))?;
    assert_eq!(switch("disguise_priority").load(SeqCst), 4);

    switch("disguise_is_full").store(1, SeqCst);
    let driver = device.driver_allocator(MemoryKind::Device)?;
    let error = driver.allocate(&Request::new(1 << 20)).unwrap_err();
    assert_eq!((error.kind(), error.driver_code()), (ErrorKind::OutOfMemory, Some(-4)));
    switch("disguise_is_full").store(0, SeqCst);

    // Here the hidden argument goes by value.
    let data = stream.upload(&[1u32, 2, 3, 4, 5])?;
    let (out, a) = (data.slice(3..)?, data.slice(1..3)?);
    stream.launch(&combine(&device)?, Grid::items(2), (&out, &a, &a, 10u32))?;
    assert_eq!(stream.download(&data)?, [1, 2, 3, 22, 33]);

    // An upload of downloaded bytes is held back until they are there.
    let pinned = device.alloc_pinned::<u32>(2)?;
    stream.copy(&out, &pinned)?;
    stream.copy(&pinned, &a)?;
    assert_eq!(stream.download(&a)?, [22, 33]);

    let gpu = OpenCl.open(0)?;
    assert!(gpu.properties().constraints.eager_uploads);
    let mut native = gpu.create_stream(&StreamOptions::new())?;
    let before = native.record(Timing::Off)?;
    // Only a wait makes writes visible, so a poll that succeeds must have made one.
    switch("disguise_waits").store(0, SeqCst);
    while matches!(before.query(), Status::Pending) {
        std::thread::yield_now();
    }
    assert!(switch("disguise_waits").load(SeqCst) > 0);
    switch("disguise_fails_next_marker").store(1, SeqCst);
    drop(native.record(Timing::Off)?);
    let fault = native.record(Timing::Off)?.wait().unwrap_err();
    assert_eq!((fault.error.kind(), fault.error.driver_code()), (ErrorKind::Execution, Some(-5)));
    assert!(matches!(before.query(), Status::Succeeded));
    assert!(native.record(Timing::On)?.wait().is_err() && native.finish().is_err());

    switch("disguise_fails_next_marker").store(1, SeqCst);
    stream.fill(&data, 0)?;
    assert_eq!(stream.synchronize().unwrap_err().driver_code(), Some(-5));
    assert!(device.is_lost() && device.download(&data).is_err());
    let reopened = open()?.stream()?;
    assert_eq!(reopened.download(&reopened.upload(&[6u8])?)?, [6]);
    Ok(())
}

#[test]
fn a_fault_is_reported_only_once_every_queue_is_idle() -> Result<()> {
    if !over_the_shim("a_fault_is_reported_only_once_every_queue_is_idle")? {
        return Ok(());
    }
    for is_polled in [true, false] {
        let gpu = OpenCl.open(0)?;
        let mut failing = gpu.create_stream(&StreamOptions::new())?;
        let device = DeviceHandle::new(gpu)?;
        let (other, late) = (device.stream()?, device.stream()?);
        let (data, spare) = (other.zeros::<u32>(4)?, late.zeros::<u32>(1024)?);
        device.synchronize()?;
        // The backend learns of this failure only when it first asks about the event.
        switch("disguise_fails_next_marker").store(1, SeqCst);
        let event = failing.record(Timing::Off)?;
        // SAFETY: the context is alive.
        let gate =
            unsafe { ffi::clCreateUserEvent(NativeDevice::of(&device)?.context(), null_mut()) };
        let mut write = null_mut();
        // SAFETY: the fill covers the declared bytes, on the given queue.
        unsafe {
            enqueue_native(&other, &[data.used_as(hal_core::Access::Write)], |work| {
                let (view, seven) = (work.buffer(0)?, [7u8].as_ptr().cast());
                let (queue, mem, at) = (work.queue(), view.mem(), view.offset());
                Ok(ffi::clEnqueueFillBuffer(queue, mem, seven, 1, at, 16, 1, &gate, &raw mut write))
            })
        }?;
        let write = write.expose_provenance();
        let has_written = || {
            let (mut status, name) = (-1, ffi::CL_EVENT_COMMAND_EXECUTION_STATUS);
            let event = std::ptr::with_exposed_provenance_mut(write);
            // SAFETY: the event is alive, and its status is an `int`.
            unsafe { ffi::clGetEventInfo(event, name, 4, (&raw mut status).cast(), null_mut()) };
            status == ffi::CL_COMPLETE
        };

        let finishes = switch("disguise_finishes");
        finishes.store(0, SeqCst);
        scope(|scope| -> Result<()> {
            let reporter = scope.spawn(|| {
                while is_polled && matches!(event.query(), Status::Pending) {
                    yield_now();
                }
                let has_failed = is_polled || event.wait().is_err();
                (has_failed, has_written())
            });
            while finishes.load(SeqCst) == 0 && !reporter.is_finished() {
                yield_now();
            }
            // While the gate is shut, queries return, and new commands do not reach the driver.
            let is_pending = (0..1000).all(|_| matches!(event.query(), Status::Pending));
            let fills = switch("disguise_fills").load(SeqCst);
            let queued = late.fill(&spare, 1);
            let is_skipped = switch("disguise_fills").load(SeqCst) == fills;
            // SAFETY: the event is alive.
            unsafe { ffi::clSetUserEventStatus(gate, ffi::CL_COMPLETE) };
            assert_eq!((is_pending, is_skipped), (true, true));
            assert_eq!(reporter.join().unwrap(), (true, true));
            Ok(queued?)
        })?;
        assert!(matches!(event.query(), Status::Failed(_)));
        assert_eq!(late.synchronize().unwrap_err().driver_code(), Some(-5));
    }
    Ok(())
}

#[test]
fn a_call_that_blocks_in_the_driver_stops_no_other_stream() -> Result<()> {
    if !over_the_shim("a_call_that_blocks_in_the_driver_stops_no_other_stream")? {
        return Ok(());
    }
    let device = open()?;
    let (combine, step) = (combine(&device)?, device.limits().alignment / 4);
    // There are more streams than a kernel has instances, so some prefer the same one.
    let streams = (0..18).map(|_| device.stream()).collect::<Result<Vec<_>, _>>()?;
    for (round, name) in ["disguise_stalls_launch", "disguise_stalls_sub_buffer"].iter().enumerate()
    {
        // The pool cuts these from one segment.
        let buffers = streams.iter().map(|stream| stream.upload(&vec![1u32; 4 * step]));
        let (buffers, state) = (buffers.collect::<Result<Vec<_>, _>>()?, switch(name));
        device.synchronize()?;
        let work = |index: usize| -> Result<()> {
            // Each round cuts sub-buffers of a size that the one before did not.
            let view = buffers[index].slice(..=round * step)?;
            let (stream, none) = (&streams[index], view.slice(..0)?);
            stream.launch(&combine, Grid::items(1), (&view, &view, &none, 5u32))?;
            ensure!(stream.download(&view)?[0] == 5);
            Ok(())
        };
        state.store(1, SeqCst);
        scope(|scope| {
            let stalled = scope.spawn(|| work(0));
            while state.load(SeqCst) != 2 {
                yield_now();
            }
            let others = (1..streams.len()).try_for_each(work);
            state.store(0, SeqCst);
            others.and(stalled.join().unwrap())
        })?;
    }
    Ok(())
}

#[test]
fn a_platform_without_devices_is_named_and_asked_again() -> Result<()> {
    if !over_the_shim("a_platform_without_devices_is_named_and_asked_again")? {
        return Ok(());
    }
    switch("disguise_hides_devices").store(1, SeqCst);
    let error = OpenCl.devices().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    let says = |text| error.message().contains(text);
    assert!(says("the platform \"") && says("CL_OUT_OF_RESOURCES") && !says("install"), "{error}");
    switch("disguise_hides_devices").store(0, SeqCst);
    open()?;
    Ok(())
}

#[test]
fn work_in_one_call_does_not_grow_with_what_is_outstanding() -> Result<()> {
    if !over_the_shim("work_in_one_call_does_not_grow_with_what_is_outstanding")? {
        return Ok(());
    }
    let device = open()?;
    // Rows with two pitches in one sub-buffer are copied one by one, a batch at a time.
    let (stream, rows) = (device.stream()?, 5 * 4096 + 1);
    let data = stream.upload(&(0..5 * rows).map(|at| (at % 251) as u8).collect::<Vec<_>>())?;
    let (src, dst) = data.split_at(2 * rows - 1)?;
    stream.synchronize()?;
    switch("disguise_waits").store(0, SeqCst);
    stream.copy_2d(&src, &dst, Rows::new(1, rows).src_pitch(2).dst_pitch(3))?;
    stream.synchronize()?;
    assert!(switch("disguise_waits").load(SeqCst) >= 4);
    let copied = stream.download(&dst)?;
    assert!((0..rows).all(|row| copied[3 * row] == (2 * row % 251) as u8));

    let native = NativeDevice::of(&device)?;
    let Some(svm) = optional("svm", native.svm_allocator()) else { return Ok(()) };
    let callbacks = SvmCallbacks::new(&device, Arc::new(Pool::new(svm)))?;
    let (id, context, live) =
        (native.device(), native.context(), || device.memory_stats(MemoryKind::Device).live);
    let before = live();
    let loans: Vec<_> = (0..200).map(|_| callbacks.allocate_fn()(64, 0, id, context)).collect();
    // SAFETY: the handles are alive, and each pointer is freed once.
    let queries = unsafe {
        let gate = ffi::clCreateUserEvent(context, null_mut());
        switch("disguise_event_queries").store(0, SeqCst);
        loans.iter().for_each(|&loan| callbacks.free_fn()(loan, id, context, gate));
        let queries = switch("disguise_event_queries").load(SeqCst);
        ffi::clSetUserEventStatus(gate, ffi::CL_COMPLETE);
        queries
    };
    assert!(queries <= 200 * 8, "{queries}");
    callbacks.collect();
    assert_eq!(live(), before);
    Ok(())
}
