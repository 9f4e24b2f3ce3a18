//! Modules, arguments and grids.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use hal_core::ErrorKind::{
    Expired, InvalidArgument, Misaligned, NotFound, ReadOnly, TooLarge, Unsupported,
};
use hal_core::{Arg, DeviceHandle, Grid, KernelHandle, ModuleSource, Result, Signature};
use hal_host::Kernels;
use hal_host::rayon::{self, prelude::*};

use crate::refused;

fn source(signature: Signature) -> ModuleSource {
    let kernels = Kernels::new().with("shift", |mut call| {
        let (out, x, by) = (call.output::<u32>()?, call.input::<u32>()?, call.value::<u32>()?);
        out.iter_mut().zip(x).for_each(|(out, x)| *out = x + by);
        Ok(())
    });
    ModuleSource::new("test", [signature]).code(kernels)
}

fn signature() -> Signature {
    Signature::new("shift").write::<u32>("out").read::<u32>("x").value::<u32>("by")
}

fn shift(device: &DeviceHandle) -> Result<KernelHandle> {
    device.load(&source(signature()))?.kernel("shift")
}

#[test]
fn a_bad_argument_is_named_and_nothing_runs() -> Result<()> {
    let (device, elsewhere) = (hal_host::open()?, hal_host::open()?);
    let (kernel, stream, grid) = (shift(&device)?, device.stream()?, Grid::items(4));
    let (out, x) = (stream.zeros::<u32>(4)?, stream.upload(&[5u32; 4])?);
    for (index, kind, outcome) in [
        (0, ReadOnly, stream.launch(&kernel, grid, (out.read_only(), &x, 1u32))),
        (1, InvalidArgument, stream.launch(&kernel, grid, (&out, x.cast::<f32>()?, 1u32))),
        (1, InvalidArgument, stream.launch(&kernel, grid, (&out, Arg::absent(), 1u32))),
        (1, InvalidArgument, stream.launch(&kernel, grid, (&out, &out, 1u32))),
        (1, InvalidArgument, stream.launch(&kernel, grid, (&out, out.slice(3..)?, 1u32))),
        (
            1,
            InvalidArgument,
            stream.launch(&kernel, grid, (&out, elsewhere.alloc::<u32>(4)?, 1u32)),
        ),
        (1, Misaligned, stream.launch(&kernel, grid, (&out, x.bytes().slice(1..5)?, 1u32))),
        (2, InvalidArgument, stream.launch(&kernel, grid, (&out, &x, 1.0f32))),
    ] {
        assert_eq!(refused(kind, outcome).index(), Some(index));
    }
    refused(InvalidArgument, stream.launch(&kernel, grid, (&out, &x)));
    refused(InvalidArgument, stream.launch(&kernel, grid, (&out, &x, 1u32, 2u32)));
    refused(InvalidArgument, stream.launch(&shift(&elsewhere)?, grid, (&out, &x, 1u32)));
    assert_eq!(stream.download(&out)?, [0; 4]);
    stream.launch(&kernel, grid, (&out, &x, 1u32))?;
    assert_eq!(stream.download(&out)?, [6; 4]);
    Ok(())
}

#[test]
fn a_kernel_with_shared_memory_needs_its_size() -> Result<()> {
    let device = hal_host::open()?;
    let kernel = device.load(&source(signature().shared_memory()))?.kernel("shift")?;
    let stream = device.stream()?;
    let (out, x) = (stream.alloc::<u32>(1)?, stream.upload(&[1u32])?);
    refused(InvalidArgument, stream.launch(&kernel, Grid::items(1), (&out, &x, 2u32)));
    stream.launch(&kernel, Grid::items(1).shared_bytes(0), (&out, &x, 2u32))?;
    assert_eq!(stream.download(&out)?, [3]);
    Ok(())
}

#[test]
fn grids_are_held_to_the_limits() -> Result<()> {
    let device = hal_host::open()?;
    let (kernel, stream) = (shift(&device)?, device.stream()?);
    let args = (stream.zeros::<u32>(4)?, stream.zeros::<u32>(4)?, 1u32);
    for (kind, grid) in [
        (InvalidArgument, Grid::items(4).group_size(0)),
        (InvalidArgument, Grid::items(4).shared_bytes(4)),
        (TooLarge, Grid::items(4).group_size(kernel.max_group_items() + 1)),
        (TooLarge, Grid::items(4).group_size_3d([64, 64, 64])),
        (TooLarge, Grid::groups(usize::MAX)),
    ] {
        refused(kind, stream.launch(&kernel, grid, &args));
    }
    let unchecked = device.load(&source(signature().unchecked()))?.kernel("shift")?;
    refused(InvalidArgument, stream.launch(&unchecked, Grid::items(4), &args));
    assert_eq!(stream.download(&args.0)?, [0; 4]);
    Ok(())
}

#[test]
fn a_bad_module_is_refused() -> Result<()> {
    let device = hal_host::open()?;
    refused(InvalidArgument, device.load(&source(signature().value::<u32>("by"))));
    refused(InvalidArgument, device.load(&source(signature().in_place("x", "out"))));
    let twice = signature().read::<u32>("other").in_place("out", "x").in_place("out", "other");
    refused(InvalidArgument, device.load(&source(twice)));
    refused(InvalidArgument, device.load(&source(signature()).constant("no name", 1u32)));
    refused(TooLarge, device.load(&source(signature().value::<[u32; 2048]>("table"))));
    let foreign = hal_core::Code::from_object(hal_core::Format::new("foreign"), ());
    refused(Unsupported, device.load(&ModuleSource::new("foreign", [signature()]).code(foreign)));
    let module = device.load(&source(signature()))?;
    assert!(refused(NotFound, module.kernel("shove")).message().contains("shift"));
    refused(NotFound, module.variable::<u32>("counter"));
    Ok(())
}

#[test]
fn a_module_is_built_once_and_kept_until_the_cache_is_cleared() -> Result<()> {
    let (device, witness) = (hal_host::open()?, Arc::new(()));
    let held = Arc::clone(&witness);
    let kernels = Kernels::new().with("idle", move |_| {
        let _captured = &held;
        Ok(())
    });
    let source = ModuleSource::new("cached", [Signature::new("idle")]).code(kernels);
    let [first, second] =
        [device.load(&source)?.kernel("idle")?, device.load(&source)?.kernel("idle")?];
    assert!(std::ptr::eq(first.signature(), second.signature()));
    drop((first, second, source));
    assert_eq!(Arc::strong_count(&witness), 2);
    device.clear_module_cache();
    device.synchronize()?;
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

fn kernel_of(
    device: &DeviceHandle,
    body: impl Fn(&mut [u32]) + Send + Sync + 'static,
) -> Result<KernelHandle> {
    let code = Kernels::new().with("test", move |mut call| call.output().map(&body));
    let source = ModuleSource::new("test", [Signature::new("test").read_write::<u32>("x")]);
    device.load(&source.code(code))?.kernel("test")
}

#[test]
fn kernels_run_in_parallel_while_all_of_rayons_global_pool_waits_for_them() -> Result<()> {
    let device = hal_host::open()?;
    let add_two = kernel_of(&device, |x| {
        hal_host::in_parallel(|| x.par_iter_mut().for_each(|x| *x += 1));
        hal_host::for_each_job(x.iter_mut(), usize::MAX, |x| *x += 1);
    })?;
    let all_busy = Barrier::new(rayon::current_num_threads());
    let results = rayon::broadcast(|_| {
        all_busy.wait();
        let stream = device.stream()?;
        let x = stream.zeros::<u32>(100)?;
        stream.launch(&add_two, Grid::items(100), &x)?;
        stream.download(&x)
    });
    results.into_iter().try_for_each(|x| x.map(|x| assert_eq!(x, [2; 100])))
}

#[test]
fn whatever_relies_on_an_expired_launch_fails_while_it_still_runs() -> Result<()> {
    let (device, release) = (hal_host::open()?, Arc::new(Barrier::new(2)));
    let gate = Arc::clone(&release);
    let stuck = kernel_of(&device, move |_| _ = gate.wait())?;
    let (stream, early, late) = (device.stream()?, device.stream()?, device.stream()?);
    let (x, copy) = (stream.zeros::<u32>(1)?, early.alloc::<u32>(1)?);
    let (start, held) = std::sync::mpsc::channel::<()>();
    stream.callback(move |before| held.recv().or(before))?;
    device.set_operation_timeout(Some(Duration::from_millis(1)))?;
    stream.launch(&stuck, Grid::items(1), &x)?;
    early.copy(&x, &copy)?;
    let elsewhere = hal_host::open()?.stream()?.duplicate(&x)?;
    drop(start);

    refused(Expired, early.synchronize());
    refused(Expired, device.download(&copy));
    refused(Expired, late.wait_event(&stream.record()?).and_then(|()| late.synchronize()));
    refused(Expired, elsewhere.device().download(&elsewhere));
    device.set_operation_timeout(None)?;
    refused(Expired, device.download(&x));
    refused(Expired, device.synchronize());
    release.wait();
    Ok(())
}
