//! Error scopes, timeouts and the loss of a device.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hal_runtime::fault::{Injection, Injector};
use hal_runtime::{DeviceHandle, ErrorKind};
use pollster::block_on;
use wgpu::*;

use crate::gpu::{Gpu, READBACK, STORAGE, everywhere};

fn mistake(gpu: &Gpu, label: &str) {
    let usage = BufferUsages::empty();
    let desc = BufferDescriptor { label: Some(label), size: 4, usage, mapped_at_creation: false };
    drop(gpu.device.create_buffer(&desc));
}

fn faulty_host() -> (Gpu, Injector) {
    let (info, injector) = (hal_runtime::open("host").unwrap().info().clone(), Injector::new());
    let native = injector.wrap(hal_runtime::registry().open_native(&info).unwrap());
    (Gpu::on(&DeviceHandle::new(native).unwrap()), injector)
}

fn watch_loss(gpu: &Gpu) -> mpsc::Receiver<(DeviceLostReason, String)> {
    let (lost, losses) = mpsc::channel();
    gpu.device.set_device_lost_callback(move |reason, text| {
        lost.send((reason, text)).unwrap_or_default()
    });
    losses
}

#[test]
fn an_error_goes_to_the_innermost_scope_of_its_kind_and_thread() {
    everywhere(|gpu| {
        let (uncaptured, errors) = mpsc::channel();
        gpu.device.on_uncaptured_error(Arc::new(move |it: Error| {
            uncaptured.send(it.to_string()).unwrap()
        }));
        let outer = gpu.device.push_error_scope(ErrorFilter::Validation);
        let inner = gpu.error(ErrorFilter::Validation, || {
            assert!(gpu.error(ErrorFilter::OutOfMemory, || mistake(gpu, "first")).is_none());
            mistake(gpu, "second");
        });
        std::thread::scope(|scope| scope.spawn(|| mistake(gpu, "third")).join().unwrap());
        assert!(inner.unwrap().to_string().contains("first"));
        assert!(block_on(outer.pop()).is_none());
        assert!(matches!(&Vec::from_iter(errors.try_iter())[..], [it] if it.contains("third")));
    });
}

#[test]
fn an_error_that_nothing_handles_stops_the_thread() {
    everywhere(|gpu| {
        let panic = catch_unwind(AssertUnwindSafe(|| mistake(gpu, "unhandled"))).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().starts_with("wgpu error"));
        assert_eq!(gpu.download::<u32>(&gpu.buffer(4, STORAGE)), [0]);
    });
}

#[test]
fn compilation_info_gives_the_place_of_a_mistake() {
    everywhere(|gpu| {
        let (text, mut module) = ("// é\nfn f() { let é = 1 ^ nowhere; }", None);
        gpu.refuses("shader.wgsl:2:22", || module = Some(gpu.shader(text)));
        let messages = block_on(module.unwrap().get_compilation_info()).messages;
        let SourceLocation { line_number, offset, length, .. } = messages[0].location.unwrap();
        assert_eq!((line_number, &text[offset as usize..][..length as usize]), (2, "nowhere"));
        assert!(block_on(gpu.shader("fn f() {}").get_compilation_info()).messages.is_empty());
    });
}

#[test]
fn only_a_plain_label_names_a_shaders_file() {
    let (gpu, text) = (Gpu::host(), "\nfn f() { nowhere(); }");
    for (label, file) in
        [("ops/sum 2.wgsl", "ops/sum 2.wgsl"), ("", "shader.wgsl"), ("a:9:9\n", "shader.wgsl")]
    {
        let source = ShaderSource::Wgsl(text.into());
        let (desc, mut module) = (ShaderModuleDescriptor { label: Some(label), source }, None);
        let create = || module = Some(gpu.device.create_shader_module(desc));
        gpu.refuses(&format!("{file}:2:10"), create);
        let messages = block_on(module.unwrap().get_compilation_info()).messages;
        assert_eq!(messages[0].location.unwrap().line_number, 2);
    }
}

#[test]
fn a_destroyed_device_says_so_once_and_then_does_nothing() {
    everywhere(|gpu| {
        let (losses, buffer) = (watch_loss(gpu), gpu.buffer(4, READBACK));
        gpu.device.destroy();
        assert!(losses.try_recv().is_err());
        gpu.wait();
        assert_eq!(losses.try_recv().unwrap().0, DeviceLostReason::Destroyed);
        mistake(gpu, "unreported");
        assert_eq!(gpu.map(buffer.slice(..), MapMode::Read).try_recv(), Ok(false));
        gpu.device.destroy();
        assert!(losses.try_recv().is_err());
    });
}

#[test]
fn failed_work_loses_the_device_and_its_results_are_never_mapped() {
    for injection in [Injection::FailedCommand, Injection::DeviceLoss] {
        let (gpu, injector) = faulty_host();
        let (losses, buffer) = (watch_loss(&gpu), gpu.buffer(4, READBACK));
        injector.arm(injection.at(1));
        gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None));
        let mapped = gpu.map(buffer.slice(..), MapMode::Read);
        gpu.wait();
        assert_eq!(mapped.try_recv(), Ok(false));
        let (reason, text) = losses.try_recv().unwrap();
        assert!(reason == DeviceLostReason::Unknown && text.contains("inject"), "{text}");
        assert_eq!(watch_loss(&gpu).try_recv(), Ok((reason, text)));
    }
}

#[test]
fn a_lack_of_memory_or_a_refused_command_leaves_the_device_usable() {
    let (gpu, injector) = faulty_host();
    injector.arm(Injection::OutOfMemory.at(1).onwards());
    let error = gpu.error(ErrorFilter::OutOfMemory, || gpu.buffer(1 << 20, STORAGE));
    let Some(Error::OutOfMemory { source }) = error else { panic!("{error:?}") };
    assert_eq!(source.downcast::<hal_runtime::Error>().unwrap().kind(), ErrorKind::OutOfMemory);
    injector.disarm();

    let buffer = gpu.upload(&[5u32], STORAGE);
    gpu.download::<u32>(&buffer);
    injector.arm(Injection::RefusedCommand.at(1));
    let clear = || gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None));
    assert!(gpu.error(ErrorFilter::Internal, clear).is_some());
    assert_eq!(gpu.download::<u32>(&buffer), [5]);
}

#[test]
fn a_mapping_waits_only_for_its_own_work_and_a_wait_can_time_out() {
    let (gpu, injector) = faulty_host();
    let [early, late] = [(); 2].map(|()| gpu.buffer(4, READBACK));
    let first = gpu.run(|encoder| encoder.clear_buffer(&early, 0, None));
    gpu.wait();
    // The test ends long before this work is seen to.
    injector.arm(Injection::Delay(Duration::from_secs(3600)).at(1));
    gpu.run(|encoder| encoder.clear_buffer(&late, 0, None));
    let [early, late] = [&early, &late].map(|buffer| gpu.map(buffer.slice(..), MapMode::Read));
    let wait =
        |submission_index, timeout| gpu.device.poll(PollType::Wait { submission_index, timeout });
    assert_eq!(wait(Some(first), None).unwrap(), PollStatus::WaitSucceeded);
    assert!(matches!(wait(None, Some(Duration::from_millis(1))), Err(PollError::Timeout)));
    assert_eq!((early.try_recv().ok(), late.try_recv().ok()), (Some(true), None));
    gpu.device.destroy();
    gpu.wait();
    assert_eq!(late.try_recv(), Ok(false));
}

#[test]
fn a_mapping_needs_no_poll_once_the_queue_is_dropped() {
    everywhere(|gpu| {
        let gpu = gpu.plain();
        let [before, after, dropped] = [(); 3].map(|()| gpu.upload(&[2u32], READBACK));
        let aborted = gpu.map(dropped.slice(..), MapMode::Read);
        drop(dropped);
        assert_eq!(aborted.try_recv(), Ok(false));
        let mapped = gpu.map(before.slice(..), MapMode::Read);
        drop(gpu);
        assert_eq!(mapped.try_recv(), Ok(true));
        after.map_async(MapMode::Read, .., |result| result.unwrap());
        assert_eq!(*after.get_mapped_range(..).unwrap(), [2, 0, 0, 0]);
    });
}

#[test]
fn dropping_everything_calls_the_last_callbacks_and_frees_the_stream() {
    let ((gpu, injector), (done, is_done)) = (faulty_host(), mpsc::channel());
    gpu.download::<u32>(&gpu.upload(&[1u32], STORAGE));
    gpu.queue.submit([]);
    let held = gpu.buffer(4, STORAGE);
    gpu.queue.on_submitted_work_done(move || done.send(held.size()).unwrap());
    drop(gpu);
    assert_eq!(is_done.try_recv(), Ok(4));
    // A worker releases it. Waiting for all workers would include those of other tests.
    let start = Instant::now();
    while injector.live_handles().streams > 0 {
        assert!(start.elapsed() < Duration::from_secs(60), "the stream has leaked");
        std::thread::yield_now();
    }
}
