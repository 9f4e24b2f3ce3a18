//! Kernels that run on the host in a device's place.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hal_runtime::ErrorKind::{Busy, Execution, Expired, InvalidArgument};
use hal_runtime::fault::{Injection, Injector};
use hal_runtime::host::{Host, Kernels};
use hal_runtime::{
    Access, Arg, Buffer, DeviceHandle, Error, Grid, MemoryKind, ModuleSource, Signature, SlowPath,
};

use super::mock::Mock;
use super::{hold, load, refused};
use crate::trap::WATCHDOG;

/// `add` sets each item of `out` to `x + bias + amount`, and counts its launches in a variable.
/// It fails if the amount is 13.
fn source() -> ModuleSource {
    let add = Signature::new("add").write::<u32>("out").read::<u32>("x").read::<u32>("bias");
    let add = add.optional().variable::<u32>("launches", Access::ReadWrite).value::<u32>("amount");
    let code = Kernels::new().with("add", |mut call| {
        let (out, x) = (call.output::<u32>()?, call.input_unless_in_place::<u32>()?);
        let bias = call.input::<u32>()?.first().copied().unwrap_or(0);
        call.output::<u32>()?[0] += 1;
        let amount = call.value::<u32>()?;
        for (i, out) in out.iter_mut().enumerate().take(call.items()[0]) {
            *out = x.map_or(*out, |x| x[i]) + bias + amount;
        }
        if amount == 13 { Err(Error::new(Execution, "unlucky")) } else { Ok(()) }
    });
    let source = ModuleSource::new("sums", [add.in_place("out", "x")]).code(code);
    source.variable("launches", &[0u32]).fallback(Host)
}

const NO_BIAS: Option<&Buffer<u32>> = None;

#[test]
fn it_takes_every_kind_of_argument() {
    let device = Mock::bare().open();
    let (add, stream) = (load(&device, &source(), "add"), device.stream().unwrap());
    let all = stream.upload(&[9u32, 9, 9, 9, 1, 2, 3]).unwrap();
    let (out, x) = (all.slice(1..4).unwrap(), all.slice(4..).unwrap());
    stream.launch(&add, Grid::items(2), (&out, &x, NO_BIAS, 10u32)).unwrap();
    assert_eq!(stream.download(&all).unwrap(), [9, 11, 12, 9, 1, 2, 3]);
    assert_eq!((device.slow_path_count(SlowPath::StagedArgument), device.staged_bytes()), (3, 28));

    let bias = device.alloc_pinned::<u32>(1).unwrap();
    bias.write().unwrap().fill(100);
    stream.launch(&add, Grid::items(3), (&x, &x, &bias, 0u32)).unwrap();
    stream.launch(&add, Grid::items(1), (&bias, &x, x.slice(..0).unwrap(), 1u32)).unwrap();
    stream.launch(&add, Grid::items(0), (&x, &x, NO_BIAS, 1u32)).unwrap();
    assert_eq!(*bias.read().unwrap(), [102]);
    assert_eq!(stream.download(&x).unwrap(), [101, 102, 103]);
    assert_eq!(device.download(&add.module().variable::<u32>("launches").unwrap()).unwrap(), [3]);
    assert_eq!(device.slow_path_count(SlowPath::Fallback), 3);

    let guard = bias.read().unwrap();
    refused(Busy, &[], stream.launch(&add, Grid::items(1), (&bias, &x, NO_BIAS, 1u32)));
    let elsewhere = Mock::new().open().alloc::<u32>(3).unwrap();
    let launched = stream.launch(&add, Grid::items(1), (&x, &elsewhere, NO_BIAS, 1u32));
    refused(InvalidArgument, &["another device"], launched);
    drop(guard);
    stream.synchronize().unwrap();
}

#[test]
fn it_is_queued_in_order_and_the_caller_does_not_wait() {
    let device = Mock::bare().open();
    let (add, [first, second]) =
        (load(&device, &source(), "add"), [(); 2].map(|()| device.stream().unwrap()));
    let (x, y) = (first.zeros::<u32>(1000).unwrap(), first.zeros::<u32>(1000).unwrap());
    let gate = hold(&first);
    first.fill(&x, 5).unwrap();
    for _ in 0..20 {
        first.launch(&add, Grid::items(1000), (&x, &x, NO_BIAS, 1u32)).unwrap();
        second.launch(&add, Grid::items(1000), (&y, &x, NO_BIAS, 1u32)).unwrap();
        first.copy(&y, &x).unwrap();
    }
    assert!(!second.is_done().unwrap());
    drop((gate, add, first, x));
    assert_eq!(second.download(&y).unwrap(), [45; 1000]);
}

#[test]
fn a_kernel_without_buffers_keeps_its_place_and_the_time_limit() {
    let (log, (release, gate)) = (Arc::new(Mutex::new(Vec::new())), channel::<()>());
    let (kernel_log, gate) = (Arc::clone(&log), Mutex::new(gate));
    let code = Kernels::new().with("note", move |mut call| {
        match call.value::<u32>()? {
            0 => _ = gate.lock().unwrap().recv_timeout(WATCHDOG),
            entry => kernel_log.lock().unwrap().push(entry),
        }
        Ok(())
    });
    let source = ModuleSource::new("log", [Signature::new("note").value::<u32>("entry")]);
    let (source, device) = (source.code(code).fallback(Host), Mock::bare().open());
    let (note, stream) = (load(&device, &source, "note"), device.stream().unwrap());
    let held = hold(&stream);
    for entry in [1u32, 3] {
        let log = Arc::clone(&log);
        stream.callback(move |before| before.map(|()| log.lock().unwrap().push(entry))).unwrap();
        stream.launch(&note, Grid::items(1), (entry + 1,)).unwrap();
    }
    drop(held);
    device.synchronize().unwrap();
    assert_eq!(*log.lock().unwrap(), [1, 2, 3, 4]);

    // The limit holds both for a host that is open already and for one that opens later.
    let later = Mock::bare().open();
    for device in [device, later] {
        device.set_operation_timeout(Some(Duration::from_millis(5))).unwrap();
        let stream = device.stream().unwrap();
        stream.launch(&load(&device, &source, "note"), Grid::items(1), (0u32,)).unwrap();
        refused(Expired, &["longer than its limit"], stream.synchronize());
    }
    drop(release);
}

#[test]
fn failures_pass_through_it_and_no_further() {
    let device = Mock::bare().open();
    let (add, stream) = (load(&device, &source(), "add"), || device.stream().unwrap());
    let [x, out, next] = [1u32, 0, 0].map(|value| stream().upload(&[value]).unwrap());
    let failing = stream();
    let gate = hold(&failing);
    failing.launch(&add, Grid::items(1), (&out, &x, NO_BIAS, 13u32)).unwrap();
    drop(gate);
    refused(Execution, &["unlucky"], failing.synchronize());
    refused(Execution, &["unlucky"], device.download(&out));
    assert_eq!(device.download(&x).unwrap(), [1]);

    // Another load, whose variable has not failed.
    let add = || load(&device, &source(), "add");
    let read =
        device.blocking(|own| own.launch(&add(), Grid::items(1), (&next, &out, NO_BIAS, 1u32)));
    refused(Execution, &["unlucky"], read);
    device.blocking(|own| own.launch(&add(), Grid::items(1), (&out, &x, NO_BIAS, 1u32))).unwrap();
    assert_eq!(device.download(&out).unwrap(), [2]);
}

#[test]
fn threads_share_a_stream() {
    let device = Mock::bare().open();
    let (source, stream) = (source(), device.stream().unwrap());
    std::thread::scope(|scope| {
        for amount in 1..4u32 {
            let (add, stream) = (load(&device, &source, "add"), &stream);
            scope.spawn(move || {
                let x = stream.zeros::<u32>(2).unwrap();
                let args = [Arg::buffer(&x), Arg::buffer(&x), Arg::absent(), Arg::value(&amount)];
                (0..100).for_each(|_| stream.launch(&add, Grid::items(1), args).unwrap());
                assert_eq!(stream.download(&x).unwrap(), [100 * amount, 0]);
            });
        }
    });
}

#[test]
fn queued_launches_share_the_memory_for_their_copies() {
    let device = Mock::bare().open();
    let (add, stream) = (load(&device, &source(), "add"), device.stream().unwrap());
    let [out, x] = [(); 2].map(|()| stream.zeros::<u32>(1 << 17).unwrap());
    let launch = || stream.launch(&add, Grid::items(1), (&out, &x, NO_BIAS, 1u32)).unwrap();
    let (gate, reserved) = (hold(&stream), || device.memory_stats(MemoryKind::Pinned).reserved);
    (0..2).for_each(|_| launch());
    let before = reserved();
    (0..40).for_each(|_| launch());
    assert_eq!(reserved(), before);
    drop(gate);
    assert_eq!(stream.download(&out).unwrap()[..2], [1, 0]);
}

#[test]
fn no_injected_fault_gives_a_wrong_result() {
    use Injection::{DeviceLoss, Exhausted, FailedCommand, OutOfMemory, RefusedCommand};
    for injection in [OutOfMemory, Exhausted, RefusedCommand, FailedCommand, DeviceLoss] {
        for nth in 1.. {
            let injector = Injector::new();
            let device = DeviceHandle::new(injector.wrap(Arc::new(Mock::bare()))).unwrap();
            let (add, stream) = (load(&device, &source(), "add"), device.stream().unwrap());
            let [out, x] = [7u32, 1].map(|value| stream.upload(&[value; 1 << 16]).unwrap());
            stream.synchronize().unwrap();
            device.trim();
            injector.arm(injection.at(nth).onwards());
            let launched = stream.launch(&add, Grid::items(1 << 16), (&out, &x, NO_BIAS, 1u32));
            let _ = stream.synchronize();
            let strikes = injector.strikes();
            injector.disarm();
            match device.download(&out) {
                Ok(out) => {
                    let expected = if launched.is_ok() { 2 } else { 7 };
                    assert!(out.iter().all(|&word| word == expected), "{injection:?} at {nth}");
                }
                Err(error) => assert!(strikes > 0, "{error}"),
            }
            if strikes == 0 {
                assert!(nth > 1 && launched.is_ok(), "{injection:?} never struck");
                break;
            }
        }
    }
}
