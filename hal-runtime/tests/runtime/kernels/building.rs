//! When code is built, and how often.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use hal_runtime::ErrorKind::{Compile, DeviceLost, InvalidArgument, TooLarge, Unsupported};
use hal_runtime::SlowPath::{LateCompilation, StagedArgument};
use hal_runtime::fault::{Injection, Injector};
use hal_runtime::host::Host;
use hal_runtime::{Arg, Backend, CodePath, DeviceHandle, Grid, ModuleSource, Signature};

use super::mock::Mock;
use super::{load, refused, two_kernels};
use crate::child;
use crate::trap::WATCHDOG;

/// A device that lists each kernel as it is built.
fn counting() -> (DeviceHandle, impl Fn() -> Vec<String>) {
    let built = Arc::new(Mutex::new(Vec::new()));
    let list = Arc::clone(&built);
    let on_kernel = Arc::new(move |name: &str| list.lock().unwrap().push(name.to_owned()));
    (Mock { on_kernel, ..Mock::new() }.open(), move || built.lock().unwrap().clone())
}

/// Holds each caller until a second one has come.
fn meeting() -> Arc<dyn Fn(&str) + Send + Sync> {
    let (arrived, changed) = (Mutex::new(0), Condvar::new());
    Arc::new(move |name| {
        let mut arrived = arrived.lock().unwrap();
        *arrived += 1;
        changed.notify_all();
        let waited = changed.wait_timeout_while(arrived, WATCHDOG, |arrived| *arrived < 2).unwrap();
        assert!(!waited.1.timed_out(), "`{name}` was built alone");
    })
}

#[test]
fn a_standard_kernel_is_built_once_and_only_if_it_is_asked_for() {
    let (device, built) = counting();
    let modules = [(); 2].map(|()| device.load(&two_kernels()).unwrap());
    assert!(built().is_empty());
    thread::scope(|scope| {
        for module in modules.iter().cycle().take(6) {
            scope.spawn(|| module.kernel("count").unwrap());
        }
    });
    drop(modules);
    load(&device, &two_kernels(), "count");
    assert_eq!(built(), ["count"]);
    load(&device, &two_kernels(), "scale");
    assert_eq!(built(), ["count", "scale"]);
}

#[test]
fn the_dialect_is_built_at_the_load() {
    let (device, built) = counting();
    let text = "@compute @workgroup_size(1) fn a() {} @compute @workgroup_size(1) fn b() {}";
    let signatures = ["a", "b"].map(|name| Signature::new(name).group_size(1));
    device.load(&ModuleSource::new("dialect", signatures).wgsl(text)).unwrap();
    assert_eq!(built(), ["a", "b"]);
}

#[test]
fn a_kernel_that_is_refused_spares_the_rest_of_its_module() {
    let text = "
        override width: u32;
        @compute @workgroup_size(width) fn unset() {}
        @compute @workgroup_size(1) fn fine() {}";
    let (device, built) = counting();
    let module = device.load(&hal_runtime::wgsl("part.wgsl", text).unwrap()).unwrap();
    for _ in 0..2 {
        refused(Compile, &["part.wgsl", "`width`"], module.kernel("unset"));
    }
    module.kernel("fine").unwrap();
    assert_eq!(built(), ["unset", "unset", "fine"]);

    let invalid = ModuleSource::new("bad.wgsl", [Signature::new("k")]).standard_wgsl("fn k( {}");
    refused(Compile, &["bad.wgsl"], device.load(&invalid));

    let mut narrow = Mock::new();
    narrow.properties.limits.max_buffers = 1;
    let module = narrow.open().load(&two_kernels()).unwrap();
    refused(TooLarge, &["buffers", "`scale`"], module.kernel("scale"));
    module.kernel("count").unwrap();
}

#[test]
fn two_modules_load_at_once() {
    let device = Mock { on_load: meeting(), ..Mock::new() }.open();
    let sources = [false, true].map(|is_checked| two_kernels().checked(is_checked));
    thread::scope(|scope| {
        for source in &sources {
            scope.spawn(|| load(&device, source, "count"));
        }
    });
}

#[test]
fn two_kernels_of_a_module_build_at_once() {
    let module = Mock { on_kernel: meeting(), ..Mock::new() }.open().load(&two_kernels()).unwrap();
    thread::scope(|scope| {
        for name in ["scale", "count"] {
            scope.spawn(|| module.kernel(name).unwrap());
        }
    });
}

/// Writes the group's size and the words of its shared memory.
fn sized() -> ModuleSource {
    let text = "
        var<storage, read_write> out: array<u32>;
        var<workgroup> words: array<u32, SHARED_BYTES / 4>;
        @compute @workgroup_size(GROUP_SIZE) fn sizes(@builtin(local_invocation_index) i: u32) {
            words[i] = 1u;
            if i == 0u { out[0] = GROUP_SIZE * words[0]; }
        }";
    let sizes = Signature::new("sizes").write::<u32>("out").shared_memory();
    ModuleSource::new("sizes", [sizes]).wgsl(text).fallback(Host)
}

fn check_prepared_groups(device: &DeviceHandle) {
    let (sizes, stream) = (load(device, &sized(), "sizes"), device.stream().unwrap());
    let out = stream.zeros::<u32>(1).unwrap();
    let grid = || Grid::groups(1).group_size(24).shared_bytes(100);
    device.set_strict(sizes.code_path() != CodePath::Fallback);
    if sizes.code_path() != CodePath::Fallback {
        refused(Unsupported, &["late compilation"], stream.launch(&sizes, grid(), &out));
    }
    sizes.prepare(grid(), &out).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [0]);
    stream.launch(&sizes, grid(), &out).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [24]);
    assert_eq!(device.slow_path_count(LateCompilation), 0);
    refused(InvalidArgument, &["`sizes`", "shared"], sizes.prepare(Grid::groups(1), &out));
    refused(InvalidArgument, &["`sizes`", "`out`"], sizes.prepare(grid(), (1u32,)));
}

/// Two of three pairs are in place, and a buffer stands for a small uniform.
fn check_prepared_arguments(device: &DeviceHandle) {
    let mut text = String::from("@group(1) @binding(0) var<uniform> step: u32;");
    for (binding, name) in ["a", "b", "c", "x", "y", "z"].into_iter().enumerate() {
        text += &format!("@group(0) @binding({binding}) var<storage, read_write> {name}: u32;");
    }
    text += "@compute @workgroup_size(1) fn add() { a = x + step; b = y + step; c = z + step; }";
    let pairs = |add: Signature| add.in_place("a", "x").in_place("b", "y").in_place("c", "z");
    let source = hal_runtime::wgsl("pairs.wgsl", &text).unwrap().refine("add", pairs);
    let (add, stream) = (load(device, &source, "add"), device.stream().unwrap());
    let [a, b, c, z, step] = [1u32, 2, 0, 3, 10].map(|word| stream.upload(&[word]).unwrap());
    let args = [&a, &b, &c, &a, &b, &z, &step].map(Arg::buffer);
    add.prepare(Grid::groups(1), args).unwrap();
    stream.launch(&add, Grid::groups(1), args).unwrap();
    assert_eq!([a, b, c].map(|out| stream.download(&out).unwrap()[0]), [11, 12, 13]);
    assert_eq!(device.slow_path_count(LateCompilation), 0);
    assert!(add.code_path() == CodePath::Fallback || device.slow_path_count(StagedArgument) == 0);
}

#[test]
fn a_prepared_launch_builds_nothing_on_any_backend() {
    if !child::is_child() {
        let run = |backend| child::expect_exit(&mut child::command(backend), 0);
        return child::backends().into_iter().for_each(run);
    }
    let device = hal_runtime::open("auto").unwrap();
    check_prepared_groups(&device);
    check_prepared_arguments(&device);
}

#[test]
fn preparing_passes_through_the_fault_injector_and_a_lost_device_builds_nothing() {
    let injector = Injector::new();
    let device = DeviceHandle::new(injector.wrap(Host.open(0).unwrap())).unwrap();
    check_prepared_groups(&device);

    let module = device.load(&two_kernels()).unwrap();
    let (count, total) = (module.kernel("count").unwrap(), device.alloc::<u32>(1).unwrap());
    injector.arm(Injection::DeviceLoss.at(1));
    refused(DeviceLost, &[], device.stream());
    refused(DeviceLost, &[], module.kernel("scale"));
    refused(DeviceLost, &[], count.prepare(Grid::items(1), &total));
}
