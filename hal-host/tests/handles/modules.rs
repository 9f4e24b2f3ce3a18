//! Which builds a device keeps, and modules with many kernels, variables and parameters.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hal_core::ErrorKind::{Compile, InvalidArgument, NotFound, TooLarge};
use hal_core::backend::{Module, ParamKind, Properties};
use hal_core::{
    Access, Allocator, Backend, Code, Device, DeviceHandle, Grid, MemoryKind, ModuleSource, Result,
    Signature, Stream, StreamOptions,
};
use hal_host::{Host, Kernels};

use crate::refused;

/// The number of unused builds that a device keeps.
const KEPT: u32 = 1024;

/// The host, counting its builds. It panics on a module named "panics".
struct Counting(Arc<dyn Device>, AtomicUsize);

// SAFETY: it passes every call on.
unsafe impl Device for Counting {
    fn properties(&self) -> &Properties {
        self.0.properties()
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.0.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        self.0.create_stream(options)
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        assert_ne!(source.name(), "panics");
        self.0.load(source, code)
    }
}

fn open() -> Result<DeviceHandle> {
    DeviceHandle::new(Arc::new(Counting(Host.open(0)?, AtomicUsize::new(0))))
}

/// The builds since the last call.
fn take_builds(device: &DeviceHandle) -> usize {
    device.native::<Counting>().unwrap().1.swap(0, Ordering::Relaxed)
}

/// The kernel `idle`, which holds a share of `witness`.
fn idle(witness: &Arc<()>) -> Kernels {
    let held = Arc::clone(witness);
    Kernels::new().with("idle", move |_| {
        let _captured = &held;
        Ok(())
    })
}

/// Makes a distinct source of each number.
fn variants() -> impl Fn(u32) -> ModuleSource + Sync {
    let source = ModuleSource::new("m", [Signature::new("idle")]).code(idle(&Arc::new(())));
    move |number| source.clone().constant("C", number)
}

#[test]
fn modules_in_use_take_no_room_from_unused_builds() -> Result<()> {
    let (device, variant) = (open()?, variants());
    let held = (0..2 * KEPT).map(|at| device.load(&variant(at))).collect::<Result<Vec<_>>>()?;
    take_builds(&device);
    (0..100).try_for_each(|_| device.load(&variant(u32::MAX)).map(drop))?;
    assert_eq!(take_builds(&device), 1);
    device.clear_module_cache();
    (0..2 * KEPT).try_for_each(|at| device.load(&variant(at)).map(drop))?;
    assert_eq!(take_builds(&device), 0);
    drop(held);
    Ok(())
}

#[test]
fn only_the_least_recently_used_build_is_evicted() -> Result<()> {
    let (device, variant) = (open()?, variants());
    let builds = |numbers: &[u32]| {
        numbers.iter().for_each(|&number| drop(device.load(&variant(number)).unwrap()));
        take_builds(&device)
    };
    let all: Vec<_> = (0..KEPT).collect();
    assert_eq!((builds(&all), builds(&all)), (all.len(), 0));
    assert_eq!(builds(&[0, KEPT]), 1);
    assert_eq!((builds(&all[2..]), builds(&[0, KEPT])), (0, 0));
    assert_eq!(builds(&[1]), 1);
    Ok(())
}

#[test]
fn threads_that_load_and_drop_one_source_build_it_once() -> Result<()> {
    let (device, variant) = (open()?, variants());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200).for_each(|at| drop(device.load(&variant(at % 20)).unwrap())));
        }
    });
    assert_eq!(take_builds(&device), 20);
    Ok(())
}

#[test]
fn a_build_that_fails_or_panics_leaves_nothing_behind() -> Result<()> {
    let (device, witness) = (open()?, Arc::new(()));
    let source = ModuleSource::new("m", ["idle", "missing"].map(Signature::new));
    refused(Compile, device.load(&source.code(idle(&witness))));
    assert_eq!(Arc::strong_count(&witness), 1);
    let source = ModuleSource::new("panics", [Signature::new("idle")]).code(idle(&witness));
    let outcome = catch_unwind(AssertUnwindSafe(|| device.load(&source)));
    assert!(!matches!(outcome, Ok(Ok(_))));
    drop(source);
    assert_eq!((Arc::strong_count(&witness), take_builds(&device)), (1, 2));
    Ok(())
}

#[test]
fn each_of_many_kernels_binds_its_own_variable() -> Result<()> {
    let (device, numbers) = (open()?, 0..200u32);
    let signatures = numbers.clone().map(|at| {
        Signature::new(format!("k{at}")).variable::<u32>(&format!("v{at}"), Access::ReadWrite)
    });
    let (mut source, mut kernels) = (ModuleSource::new("m", signatures), Kernels::new());
    for at in numbers.clone() {
        source = source.variable(&format!("v{at}"), &[1000 * at]);
        kernels = kernels
            .with(&format!("k{at}"), move |mut call| call.output::<u32>().map(|v| v[0] += at));
    }
    let (module, stream) = (device.load(&source.code(kernels))?, device.stream()?);
    for at in numbers {
        stream.launch(&module.kernel(&format!("k{at}"))?, Grid::items(1), ())?;
        assert_eq!(stream.download(&module.variable::<u32>(&format!("v{at}"))?)?, [1001 * at]);
    }
    for error in
        [refused(NotFound, module.kernel("k")), refused(NotFound, module.variable::<u8>("v"))]
    {
        assert!(error.message().ends_with("] and 168 more"), "{error}");
    }
    Ok(())
}

#[test]
fn names_are_found_anywhere_in_a_long_signature() -> Result<()> {
    let long = (0..1000).fold(Signature::new("idle"), |signature, at| {
        let (output, input) = (format!("out{at}"), format!("in{at}"));
        signature.read::<u32>(&input).write::<u32>(&output).in_place(&output, &input)
    });
    for (position, param) in long.params().iter().enumerate() {
        let ParamKind::Buffer(buffer) = &param.kind else { panic!("{param:?}") };
        assert_eq!(buffer.in_place_of, (position % 2 == 1).then(|| position - 1));
    }
    let device = open()?;
    let load = |long| device.load(&ModuleSource::new("m", [long]).code(idle(&Arc::new(()))));
    for name in ["in0", "out15", "in16", "out999"] {
        let error = refused(InvalidArgument, load(long.clone().value::<u32>(name)));
        assert!(error.message().contains("repeated"), "{error}");
    }
    refused(TooLarge, load(long));
    Ok(())
}
